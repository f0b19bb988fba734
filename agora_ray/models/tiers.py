"""The size tiers: a config for each network."""

from dataclasses import dataclass, field, replace

from agora_ray.errors import AgoraError
from agora_ray.models.autoencoder import AutoencoderConfig
from agora_ray.models.dynamics.network import DynamicsConfig
from agora_ray.models.policy import PolicyConfig
from agora_ray.models.renderer import RendererConfig
from agora_ray.models.simulation import SimulationConfig


@dataclass(frozen=True)
class Tier:
    simulation: SimulationConfig
    policy: PolicyConfig
    codec: AutoencoderConfig
    renderer: RendererConfig
    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)  # Of a game that is learned whole.


_CPU = Tier(
    SimulationConfig(width=96, layers=2, heads=2, mlp_width=192, head_width=64),
    PolicyConfig(width=128, layers=2),
    AutoencoderConfig(
        scale=1, encoder_width=96, waves=384, lattice=16384, still_width=192, still_layers=2,
        detail_width=192, detail_layers=3,
    ),
    RendererConfig(
        width=96, blocks=1, temporal=(0,), heads=1, head_width=32, mlp_width=128,
        prefix_width=32, stamp_channels=8, stem_width=48, history=2, steps=1,
    ),
)  # fmt: skip
_GPU = Tier(
    SimulationConfig(width=256, layers=4, heads=4, mlp_width=1232, head_width=256),
    PolicyConfig(width=256, layers=3),
    AutoencoderConfig(
        scale=2, encoder_width=512, waves=2048, lattice=4096, still_width=1536, still_layers=3,
        detail_width=1024, detail_layers=6, backbone=384, memory=2,
    ),
    RendererConfig(
        width=512, blocks=8, temporal=(1, 4, 7), heads=8, head_width=64, mlp_width=1536,
        prefix_width=512, stamp_channels=8, stem_width=256, history=8, steps=2,
    ),
    DynamicsConfig(width=384, blocks=4, pair_width=128, token_width=64),
)  # fmt: skip
_REFERENCE_RENDERER = RendererConfig(
    width=2048, blocks=16, temporal=(2, 5, 8, 11, 14), heads=16, head_width=128, mlp_width=5504,
    prefix_width=2048, stamp_channels=8, stem_width=256, history=20, steps=5,
)  # fmt: skip
TIERS = {"cpu": _CPU, "gpu": _GPU, "reference": replace(_GPU, renderer=_REFERENCE_RENDERER)}


def tier_named(name: str) -> Tier:
    if name not in TIERS:
        raise AgoraError(f"{name!r} is not a tier: choose from {', '.join(TIERS)}")
    return TIERS[name]
