"""The sizes at which the same classes are built."""

from dataclasses import dataclass

from agora_ray.errors import AgoraError
from agora_ray.models.codec import CodecConfig
from agora_ray.models.policy import PolicyConfig
from agora_ray.models.renderer import RendererConfig
from agora_ray.models.simulation import SimulationConfig


@dataclass(frozen=True)
class Tier:
    simulation: SimulationConfig
    policy: PolicyConfig
    codec: CodecConfig
    renderer: RendererConfig


_LARGE_SIMULATION = SimulationConfig(width=256, layers=4, heads=4, mlp_width=1232, head_width=256)
_LARGE_CODEC = CodecConfig(scale=2, encoder_width=512, stages=((768, -768, 3072, 3072), (384, -384, 1536), (128, -128)))

TIERS = {
    "cpu": Tier(
        SimulationConfig(width=96, layers=2, heads=2, mlp_width=192, head_width=64),
        PolicyConfig(width=128, layers=2),
        CodecConfig(scale=1, encoder_width=128, stages=((192, 384, 384), (96, -48, 192))),
        RendererConfig(
            width=128, blocks=2, temporal=(1,), heads=1, head_width=32, mlp_width=256,
            prefix_width=32, stamp_channels=4, stem_width=64, history=2, steps=1,
        ),
    ),
    "gpu": Tier(
        _LARGE_SIMULATION,
        PolicyConfig(width=256, layers=3),
        _LARGE_CODEC,
        RendererConfig(
            width=512, blocks=8, temporal=(1, 4, 7), heads=8, head_width=64, mlp_width=2048,
            prefix_width=512, stamp_channels=8, stem_width=256, history=8, steps=2,
        ),
    ),
    "reference": Tier(
        _LARGE_SIMULATION,
        PolicyConfig(width=256, layers=3),
        _LARGE_CODEC,
        RendererConfig(
            width=2048, blocks=16, temporal=(2, 5, 8, 11, 14), heads=16, head_width=128, mlp_width=8192,
            prefix_width=2048, stamp_channels=8, stem_width=256, history=20, steps=5,
        ),
    ),
}  # fmt: skip


def tier_named(name: str) -> Tier:
    if name not in TIERS:
        raise AgoraError(f"{name!r} is not a tier: choose from {', '.join(TIERS)}")
    return TIERS[name]
