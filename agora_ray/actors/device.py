"""The processor that an actor's networks run on."""

from typing import Any

import ray


def claim_device(threads: int) -> dict[str, Any]:
    """Readies this process for torch. Says where it is, and which `device` to use."""
    from agora_ray.inference.runtime import prepare_process

    prepare_process(threads=threads)
    import torch

    gpus = [str(gpu) for gpu in ray.get_gpu_ids()]
    device = "cuda" if gpus and torch.cuda.is_available() else "cpu"
    return {"node": ray.get_runtime_context().get_node_id(), "gpus": gpus, "device": device}
