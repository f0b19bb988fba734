"""Alpha compositing in whole numbers. A canvas is uint16 [height, width, 3], with levels from 0 to 255."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

_CHUNK = 256, 128
_CHUNKS = 512  # That are kept.


class Patch(NamedTuple):
    """A picture without its clear margins, in 8.8 fixed point."""

    left: int
    top: int
    colour: np.ndarray  # uint16 [h, w, 3], premultiplied.
    clear: np.ndarray | None  # Repeated for each channel, since numpy broadcasts slowly. None if it is opaque.

    @classmethod
    def of(cls, picture: np.ndarray) -> "Patch":
        """From premultiplied RGBA, uint8 [h, w, 4]."""
        rows, columns = (np.flatnonzero(picture[..., 3].any(axis)) for axis in (1, 0))
        left, top = int(columns.min(initial=picture.shape[1])), int(rows.min(initial=picture.shape[0]))
        picture = picture[top : rows.max(initial=0) + 1, left : columns.max(initial=0) + 1].astype(np.uint16)
        alpha = picture[..., 3:]
        if (alpha == 255).all():
            return cls(left, top, picture[..., :3].copy(), None)
        return cls(
            left, top, np.minimum(picture[..., :3], alpha) * 256 + 128, np.repeat((255 - alpha) * 256 // 255, 3, -1)
        )


def blend(canvas: np.ndarray, patch: Patch, x: int, y: int) -> None:
    """Lays the picture whose box begins at (x, y) over the canvas, in place."""
    left, top, colour, clear = patch
    x, y = x + left, y + top
    right, bottom = x + colour.shape[1], y + colour.shape[0]
    height, width, _ = canvas.shape
    if x < 0 or y < 0 or right > width or bottom > height:
        if right <= 0 or bottom <= 0 or x >= width or y >= height:
            return
        inside = np.s_[max(-y, 0) : height - y, max(-x, 0) : width - x]
        colour, clear, x, y = colour[inside], clear if clear is None else clear[inside], max(x, 0), max(y, 0)
    region = canvas[y:bottom, x:right]
    if clear is None:
        region[:] = colour
        return
    mixed = region * clear
    mixed += colour
    np.right_shift(mixed, 8, out=region)


class GroundCache:
    """Keeps a map's ground in chunks, which all its views share. `draw` gives one, from a key, a corner and a size."""

    def __init__(self, draw: Callable[[Any, np.ndarray, tuple[int, int]], np.ndarray]) -> None:
        self._chunk = lru_cache(_CHUNKS)(lambda key, x, y: draw(key, np.array([x, y]), _CHUNK))

    def fill(self, canvas: np.ndarray, key: Hashable, origin: np.ndarray) -> None:
        (left, top), (height, width) = origin.tolist(), canvas.shape[:2]
        for y in range(-(top % _CHUNK[1]), height, _CHUNK[1]):
            for x in range(-(left % _CHUNK[0]), width, _CHUNK[0]):
                part = self._chunk(key, left + x, top + y)[max(-y, 0) : height - y, max(-x, 0) : width - x]
                canvas[max(y, 0) : y + _CHUNK[1], max(x, 0) : x + _CHUNK[0]] = part
