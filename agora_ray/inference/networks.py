"""Converts between a bundle's parts and torch modules."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.bundle import Bundle, Part
from agora_ray.bundle.folder import part_names
from agora_ray.errors import AgoraError
from agora_ray.models.autoencoder import Autoencoder, AutoencoderConfig
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.network import DynamicsConfig
from agora_ray.models.policy import PolicyConfig, PolicyNetwork
from agora_ray.models.renderer import Renderer, RendererConfig
from agora_ray.models.simulation import Simulation, SimulationConfig
from agora_ray.models.sprite_layer.layout import SpriteConfig
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.models.tiers import Tier
from agora_ray.validation import build
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.spec import WorldSpec

_ATLAS, _SCALES = "stamps.atlas", "stamps.atlas_steps"  # The learned sprites, and their quantization scales.
_GROUP = 32  # Cells that share a scale.
_NETWORKS: dict[str, tuple[type, Callable[[Any, WorldSpec], nn.Module]]] = {
    "simulation": (SimulationConfig, Simulation),
    "codec": (AutoencoderConfig, lambda config, spec: Autoencoder(config)),
    "renderer": (RendererConfig, Renderer),
}
_POLICY = PolicyConfig, PolicyNetwork  # For every other part.


def random_networks(tier: Tier, spec: WorldSpec) -> dict[str, Any]:
    networks = {}
    for name in part_names(spec):
        _, make = _NETWORKS.get(name, _POLICY)
        networks[name] = make(getattr(tier, name) if name in _NETWORKS else tier.policy, spec)
    return networks


def load_network(bundle: Bundle, name: str, device: torch.device) -> Any:
    part = bundle.parts[name]
    config_class, make = _NETWORKS.get(name, _POLICY)
    try:
        if isinstance(bundle.spec, EntitySpec):
            if name == "renderer":
                return Sprites.from_tensors(build(SpriteConfig, part.config, "config"), bundle.spec, part.tensors).to(
                    device
                )
            return Dynamics.from_tensors(
                build(DynamicsConfig, part.config, "config"), bundle.spec.schema, part.tensors
            ).to(device)
        network = make(build(config_class, part.config, "config"), bundle.spec)
        tensors = {key: torch.tensor(tensor) for key, tensor in part.tensors.items()}
        if _ATLAS in tensors:
            scales = tensors.pop(_SCALES).float().repeat_interleave(_GROUP, 1)
            tensors[_ATLAS] = tensors[_ATLAS] * scales[:, : tensors[_ATLAS].shape[1]]
        network.load_state_dict(tensors)
    except (AgoraError, RuntimeError, ValueError, TypeError, LookupError) as error:
        cause = " ".join(str(error).split())[:300]
        message = f"cannot load the bundle {bundle.path}: its {name} does not fit its config ({cause})"
        raise AgoraError(message) from error
    return network.to(device)


def to_part(network: Any) -> Part:
    """In float16, except for the learned sprites, which are most of a bundle and do as well in 8 bits."""
    if isinstance(network, Sprites):
        return Part(dataclasses.asdict(network.config), network.packed())
    state = network.state_dict()
    if isinstance(network, Dynamics):  # Its thresholds are a pixel sharp, which float16 would blur.
        weights = {key: tensor.cpu().numpy() for key, tensor in state.items()}
        return Part(dataclasses.asdict(network.config), weights | network.fitted())
    tensors = {key: tensor.half().cpu().numpy() for key, tensor in state.items()}
    if _ATLAS in state:
        tensors[_ATLAS], tensors[_SCALES] = _quantize(state[_ATLAS])
    return Part(dataclasses.asdict(network.config), tensors)


def _quantize(atlas: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Symmetric int8 quantization of [C, cells], with a scale for each group of cells."""
    groups = F.pad(atlas, (0, -atlas.shape[1] % _GROUP)).unflatten(1, (-1, _GROUP))
    scales = (groups.abs().amax(2) / 127).clamp(min=1e-4).half()
    counts = (groups / scales[..., None]).round().clamp(-127, 127).flatten(1)[:, : atlas.shape[1]]
    return counts.to(torch.int8).cpu().numpy(), scales.cpu().numpy()
