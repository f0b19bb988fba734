"""The size tiers: a config for each network."""

from dataclasses import dataclass, field, replace

from agora_ray.errors import AgoraError
from agora_ray.models.autoencoder import AutoencoderConfig
from agora_ray.models.dynamics.network import DynamicsConfig
from agora_ray.models.policy import PolicyConfig
from agora_ray.models.simulation import SimulationConfig
from agora_ray.models.transformer import TransformerConfig


@dataclass(frozen=True)
class Tier:
    simulation: SimulationConfig
    policy: PolicyConfig
    codec: AutoencoderConfig
    transformer: TransformerConfig
    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)  # Of a game that is learned whole.
    with_sprites: bool = True


_CPU = Tier(
    SimulationConfig(width=64, layers=1, heads=0, mlp_width=128, head_width=64, looks_ahead=True),
    PolicyConfig(width=128, layers=2),
    AutoencoderConfig(points=6, encoder_width=64, encoder_layers=1, decoder_width=48, decoder_layers=1),
    TransformerConfig(
        width=64, blocks=3, flow_blocks=0, spatial=(), temporal=(0,), heads=4, head_width=12, mlp_width=96,
        prefix_width=32, history=2, steps=2, noise_grain=4,
    ),
)  # fmt: skip
_GPU = Tier(
    SimulationConfig(width=256, layers=4, heads=4, mlp_width=1232, head_width=256),
    PolicyConfig(width=256, layers=3),
    AutoencoderConfig(
        points=0, encoder_width=512, encoder_layers=2, decoder_width=1024, decoder_layers=6, backbone=384, memory=2,
    ),
    TransformerConfig(
        width=512, blocks=8, flow_blocks=4, spatial=tuple(range(8)), temporal=(1, 4, 7), heads=8, head_width=64,
        mlp_width=1536, prefix_width=512, history=8, steps=2,
    ),
    DynamicsConfig(width=384, blocks=4, pair_width=128, token_width=64),
)  # fmt: skip
_REFERENCE = TransformerConfig(
    width=2048, blocks=16, flow_blocks=16, spatial=tuple(range(16)), temporal=(2, 5, 8, 11, 14), heads=16,
    head_width=128, mlp_width=5856, prefix_width=2048, history=20, steps=5,
)  # fmt: skip
TIERS = {"cpu": _CPU, "gpu": _GPU, "reference": replace(_GPU, transformer=_REFERENCE, with_sprites=False)}


def tier_named(name: str) -> Tier:
    if name not in TIERS:
        raise AgoraError(f"{name!r} is not a tier: choose from {', '.join(TIERS)}")
    return TIERS[name]
