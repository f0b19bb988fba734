"""Runs the one training loop on Ray Train's workers."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ray
from ray import train
from ray.train.torch import TorchTrainer, get_device
from ray.util.queue import Queue

from agora_ray.actors.calls import cause_of
from agora_ray.errors import AgoraError
from agora_ray.training.job import LOGS, Job

RESTARTS = 3


def _work(config: dict[str, Any]) -> None:
    """After a failure Ray Train runs this again, and the run resumes from the checkpoint in its folder."""
    job, news, context = replace(config["job"], device=str(get_device())), config["news"], train.get_context()
    try:
        job.run(news.put, context.get_world_rank(), context.get_world_size())
    except AgoraError as error:  # Another try would end the same way.
        news.put(error)


def train_on_ray(job: Job, workers: int, note: Callable[[str], None]) -> None:
    """Every node must find the job's folders at the same paths. The caller leaves Ray afterwards."""
    have = ray.cluster_resources()
    on_gpus = job.device.startswith("cuda") or (job.device == "auto" and "GPU" in have)
    needs = {"CPU": job.threads} | ({"GPU": 1} if on_gpus else {})
    for name, each in needs.items():
        if have.get(name, 0) < workers * each:
            note(f"waiting for {workers * each} {name}s, of which the cluster has {have.get(name, 0):g}")
    news = Queue(actor_options={"num_cpus": 0})
    trainer = TorchTrainer(
        _work,
        train_loop_config={"job": job, "news": news},
        scaling_config=train.ScalingConfig(num_workers=workers, use_gpu=on_gpus, resources_per_worker=needs),
        run_config=train.RunConfig(
            name=f"ray-{secrets.token_hex(4)}",
            storage_path=str(job.out / LOGS),
            failure_config=train.FailureConfig(max_failures=RESTARTS),
        ),
    )

    def fit() -> None:
        try:
            trainer.fit()
        except Exception as error:
            news.put(AgoraError(f"the workers kept failing ({cause_of(error)}); run again to resume"))
        else:
            news.put(None)

    # If one worker gives up, the others would wait for it for half an hour. So nothing waits for this thread.
    threading.Thread(target=fit, daemon=True).start()
    while (item := news.get()) is not None:
        if isinstance(item, AgoraError):
            raise item
        note(item)
