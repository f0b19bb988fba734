"""Between a bundle's parts and torch modules."""

import dataclasses
from typing import Any

import torch
from torch import nn

from agora_ray.bundle import Bundle, Part
from agora_ray.bundle.folder import part_names
from agora_ray.errors import AgoraError
from agora_ray.models.codec import Codec, CodecConfig
from agora_ray.models.policy import Policy, PolicyConfig
from agora_ray.models.renderer import Renderer, RendererConfig
from agora_ray.models.simulation import Simulation, SimulationConfig
from agora_ray.models.tiers import Tier
from agora_ray.world.schema import build, check_ranges
from agora_ray.world.spec import Spec

_CONFIGS = {"simulation": SimulationConfig, "codec": CodecConfig, "renderer": RendererConfig}
_WIDTHS = (
    "width",
    "waves",
    *(f"{name}_width" for name in ("mlp", "head", "prefix", "stem", "encoder", "still", "detail")),
)
_COUNTS = ("layers", "still_layers", "detail_layers", "heads", "history", "steps", "stamp_channels")
# Wide enough for the reference tier, and narrow enough that a slip of the finger cannot fill the memory.
_RANGES = {
    **dict.fromkeys(_WIDTHS, (4, 8192)),
    **dict.fromkeys(_COUNTS, (1, 32)),
    "blocks": (0, 32),
    "memory": (0, 31),
    "scale": (1, 4),
}


def _network(config: object, spec: Spec) -> nn.Module:
    match config:
        case SimulationConfig():
            return Simulation(config, spec)
        case CodecConfig():
            return Codec(config)
        case RendererConfig():
            return Renderer(config, spec)
        case PolicyConfig():
            return Policy(config, spec)
    raise TypeError(config)


def random_networks(tier: Tier, spec: Spec) -> dict[str, Any]:
    return {name: _network(getattr(tier, name if name in _CONFIGS else "policy"), spec) for name in part_names(spec)}


def load_network(bundle: Bundle, name: str, device: torch.device) -> Any:
    part = bundle.parts[name]
    try:
        check_ranges(part.config, _RANGES, "config")
        network = _network(build(_CONFIGS.get(name, PolicyConfig), part.config, "config"), bundle.spec)
        network.load_state_dict({key: torch.tensor(tensor) for key, tensor in part.tensors.items()})
    except (AgoraError, RuntimeError, ValueError, IndexError) as error:
        cause = " ".join(str(error).split())[:300]
        raise AgoraError(
            f"cannot load the bundle {bundle.path}: its {name} does not fit its config ({cause})"
        ) from error
    return network.to(device)


def to_part(network: Any) -> Part:
    """In float16, which halves a bundle and changes no score."""
    tensors = {key: tensor.detach().half().cpu().numpy() for key, tensor in network.state_dict().items()}
    return Part(dataclasses.asdict(network.config), tensors)
