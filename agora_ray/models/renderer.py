"""The part named `renderer`: the learned sprites, and the transformer that adds what they cannot draw."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.errors import AgoraError
from agora_ray.models.sprite_layer.layout import Layout
from agora_ray.models.sprite_layer.rule_layout import RuleLayout
from agora_ray.models.sprite_layer.scene_layout import SceneLayout, SpriteConfig
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.models.transformer import Transformer, TransformerConfig
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.view import Viewport
from agora_ray.world.worlds import AnySpec

GAIN_MAP = (30, 40)


@dataclass(frozen=True)
class RendererConfig:
    transformer: TransformerConfig
    with_sprites: bool = True
    viewport: Viewport | None = None  # For a world with rule tables.
    sprites: SpriteConfig | None = None  # For a game that is learned whole.


def layout_of(config: RendererConfig, spec: AnySpec) -> Layout:
    if isinstance(spec, EntitySpec) and config.sprites:
        return SceneLayout(spec, config.sprites)
    if not isinstance(spec, EntitySpec) and config.viewport:
        return RuleLayout(spec, config.viewport)
    raise AgoraError("it has no layout for this kind of world")


class Renderer(nn.Module):
    # The baseline of `psnr_sprites_only`, which serving never reads: for each value of the roster's token, the best
    # gain over the screen for the sprites alone.
    gain_map: Tensor

    def __init__(self, config: RendererConfig, spec: AnySpec, sprites: Sprites | None = None) -> None:
        super().__init__()
        self.config, self.spec = config, spec
        self.layout = sprites.layout if sprites else layout_of(config, spec)
        self.sprites = sprites or Sprites(self.layout) if config.with_sprites else None
        self.transformer = Transformer(config.transformer, self.layout)
        self.register_buffer("gain_map", torch.ones(self.layout.contexts, 3, *GAIN_MAP))


def enlarged_gain(gain_map: Tensor, view: tuple[int, int]) -> np.ndarray:
    """One gain map [3, *GAIN_MAP] at each pixel of the view, as [height, width, 3]."""
    return F.interpolate(gain_map[None], view[::-1], mode="bilinear")[0].movedim(0, -1).contiguous().numpy()
