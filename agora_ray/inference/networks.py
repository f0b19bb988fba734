"""Converts between a bundle's parts and torch modules."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from agora_ray.bundle import Bundle, Part
from agora_ray.inference.faults import faults_of
from agora_ray.models.autoencoder import Autoencoder, AutoencoderConfig
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.network import DynamicsConfig
from agora_ray.models.policy import PolicyConfig, PolicyNetwork
from agora_ray.models.renderer import Renderer, RendererConfig
from agora_ray.models.simulation import Simulation, SimulationConfig
from agora_ray.models.tiers import Tier
from agora_ray.models.window import cell_size
from agora_ray.validation import build
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.spec import WorldSpec
from agora_ray.world.view import Viewport

_SPRITES = "sprites."


def random_networks(tier: Tier, spec: WorldSpec, viewport: Viewport) -> dict[str, Any]:
    world: dict[str, Any] = {"simulation": Simulation(tier.simulation, spec)}
    world |= {role: PolicyNetwork(tier.policy, spec) for role in spec.roles}
    return world | picture_networks(tier, Renderer(RendererConfig(tier.transformer, tier.with_sprites, viewport), spec))


def picture_networks(tier: Tier, renderer: Renderer) -> dict[str, Any]:
    """The renderer, and an untrained autoencoder for it."""
    return {"codec": Autoencoder(tier.codec, cell_size(renderer.layout.view), tier.with_sprites), "renderer": renderer}


def load_network(bundle: Bundle, name: str, device: torch.device, frozen: bool = False) -> Any:
    """`frozen` is as in `Sprites.unpack`."""
    part, spec = bundle.parts[name], bundle.spec
    network: nn.Module
    with faults_of(bundle, name):
        if name == "renderer":
            network = Renderer(build(RendererConfig, part.config, "config"), spec)
        elif name == "codec":
            renderer = build(RendererConfig, bundle.parts["renderer"].config, "the renderer's config")
            config = build(AutoencoderConfig, part.config, "config")
            network = Autoencoder(config, cell_size(bundle.viewport.size), renderer.with_sprites)
        elif isinstance(spec, EntitySpec):
            sizes = build(DynamicsConfig, part.config, "config")
            return Dynamics.from_tensors(sizes, spec.schema, part.tensors).to(device)
        elif name == "simulation":
            network = Simulation(build(SimulationConfig, part.config, "config"), spec)
        else:
            network = PolicyNetwork(build(PolicyConfig, part.config, "config"), spec)
        load_weights(network, part.tensors, frozen)
    return network.to(device)


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    """Its state, with any sprites packed as bytes."""
    state = network.state_dict()
    weights = {key: each.cpu().contiguous().numpy() for key, each in state.items() if not key.startswith(_SPRITES)}
    if isinstance(network, Renderer) and network.sprites:
        weights |= {_SPRITES + key: each for key, each in network.sprites.packed().items()}
    return weights


def load_weights(network: nn.Module, weights: Mapping[str, np.ndarray], frozen: bool = False) -> None:
    """The inverse of `weights_of`."""
    state = {key: torch.tensor(each) for key, each in weights.items() if not key.startswith(_SPRITES)}
    if isinstance(network, Renderer) and network.sprites:
        network.sprites.unpack({key.removeprefix(_SPRITES): each for key, each in weights.items()}, frozen)
    missing, unexpected = network.load_state_dict(state, strict=False)
    if wrong := [key for key in (*missing, *unexpected) if not key.startswith(_SPRITES)]:
        raise ValueError(f"it lacks or has no use for {', '.join(wrong)}")


def to_part(network: Any) -> Part:
    weights = weights_of(network)
    if isinstance(network, Dynamics):  # Its thresholds are a pixel sharp, which float16 would blur.
        return Part(dataclasses.asdict(network.config), weights | network.fitted())
    return Part(dataclasses.asdict(network.config), rounded(weights))


def rounded(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """As a part stores them: in float16, but for the sprites."""
    return {key: each if key.startswith(_SPRITES) else each.astype(np.float16) for key, each in weights.items()}
