"""Tiny bundles, and copies of the shipped bundle that differ from it."""

import json
import shutil

import numpy as np

from agora_ray.bundle import SHIPPED, load_bundle, save_bundle
from agora_ray.inference.networks import to_part
from agora_ray.models.autoencoder import AutoencoderConfig
from agora_ray.models.policy import PolicyConfig
from agora_ray.models.simulation import SimulationConfig
from agora_ray.models.tiers import Tier
from agora_ray.models.transformer import TransformerConfig
from agora_ray.training.resume import seeded_networks
from tests.commands import QUARRY
from tests.quarry import Quarry

TINY = Tier(
    SimulationConfig(width=8, layers=1, heads=1, mlp_width=8, head_width=8),
    PolicyConfig(width=8, layers=1),
    AutoencoderConfig(points=2, encoder_width=8, encoder_layers=1, decoder_width=8, decoder_layers=1),
    TransformerConfig(
        width=8, blocks=1, flow_blocks=0, spatial=(), temporal=(0,), heads=1, head_width=16, mlp_width=8,
        prefix_width=16, history=2, steps=1,
    ),
)  # fmt: skip


def untrained(folder, spec, levels, viewport, tier="cpu", change=lambda networks: None):
    networks = seeded_networks(TINY, spec, viewport)
    change(networks)
    save_bundle(folder, tier, QUARRY, spec, levels, {name: to_part(each) for name, each in networks.items()})
    return load_bundle(folder)


def quarry_bundle(folder, change=lambda networks: None):
    """Untrained, but for what `change` does to its networks."""
    game = Quarry()
    return untrained(folder, game.spec, [game.level(0, np.random.default_rng(0))], game.viewport, change=change)


def edited(folder, source=SHIPPED, **keys):
    """With other values in its manifest, and so with another id."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    (folder / "bundle.json").write_text(json.dumps(json.loads((source / "bundle.json").read_text()) | keys))
    return folder


def too_wide(folder, source=SHIPPED):
    """Its files agree with its manifest, but its simulation's config does not fit them."""
    parts = json.loads((source / "bundle.json").read_text())["parts"]
    parts["simulation"]["config"]["width"] *= 2
    return edited(folder, source, parts=parts)
