"""Cinderkeep's pictures, all drawn by code.

They are drawn fully lit and at `ZOOM` times the size of their looks. Lighting is applied to the composited frame.
"""

from functools import cache

import numpy as np

from agora_ray.games.cinderkeep.art import bodies, effects, ground, projectiles, scenery
from agora_ray.games.cinderkeep.art.canvas import ZOOM, Canvas, Painter
from agora_ray.games.cinderkeep.spec import LOOKS

__all__ = ["ZOOM", "sprite"]

_LOOKS = {look.name: look for look in LOOKS}
_PAINTERS: dict[str, Painter] = (
    ground.PAINTERS | scenery.PAINTERS | bodies.PAINTERS | projectiles.PAINTERS | effects.PAINTERS
)


@cache
def sprite(look: str, facing: int, frame: int) -> np.ndarray:
    """Premultiplied RGBA, float32 [height, width, 4], shared between callers.

    Its size is the look's times `ZOOM`, rounded up, and its anchor is the look's times `ZOOM`, rounded down.
    """
    box = _LOOKS[look]
    if not (0 <= facing < box.facings and 0 <= frame < box.frames):
        raise ValueError(f"{look} has {box.facings} facings and {box.frames} frames: no ({facing}, {frame})")
    canvas = Canvas(box, facing, frame)
    _PAINTERS[look](canvas)
    pixels = np.clip(canvas.pixels, 0, 1).astype(np.float32)
    return np.minimum(pixels, pixels[..., 3:])
