"""How tall each kind is drawn. A spec's box holds all of its poses, and so may reach far above its head."""

import numpy as np

from agora_ray.models.sprite_layer.scene_layout import SceneLayout
from agora_ray.models.sprite_layer.sprites import Sprites

_SAMPLE = 64  # Of each kind's pictures.
_OPAQUE = 0.3 * 255  # Of their mean, in which the specks of rare poses fade.


def drawn_heights(sprites: Sprites) -> dict[int, int]:
    """By kind, how many pixels the mean of its pictures rises above its anchor, if it is upright and shows at all."""
    layout, packed, heights = sprites.layout, sprites.packed(), {}
    assert isinstance(layout, SceneLayout)
    boxes = packed["boxes"]
    starts = np.cumsum([0, *(boxes[:, 2:] - boxes[:, :2]).prod(1)])
    for kind, (pictures, anchor) in layout.upright_pictures().items():
        sample = pictures[:: len(pictures) // _SAMPLE + 1]
        total = np.zeros(layout.sizes[sample].max(0, initial=0)[::-1])
        for picture, (left, top, right, bottom) in zip(sample, boxes[sample], strict=True):
            shown = total[top:bottom, left:right]
            shown += packed["atlas"][starts[picture] : starts[picture + 1], 3].reshape(shown.shape)
        if len(rows := np.flatnonzero((total > _OPAQUE * len(sample)).any(1))):
            heights[kind] = max(round(anchor - rows[0]), 0)
    return heights
