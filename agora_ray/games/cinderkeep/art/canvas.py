"""One sprite being painted, and the soft masks it is painted through."""

import copy
import math
from collections.abc import Callable
from functools import cache

import numpy as np

from agora_ray.world.spec import Look

ZOOM = 1.5  # Real pixels per pixel of a look's box. Painters measure in the latter.
SOFT = 0.7 / ZOOM  # Half the width of an edge.
TILE = 40 * math.sqrt(2)  # Pixels across the screen per tile of ground distance; half as many down it.
Colour = str | np.ndarray


@cache
def _parse(colour: str) -> np.ndarray:
    return np.array(list(bytes.fromhex(colour[1:])), np.float32) / 255


def rgb(colour: Colour) -> np.ndarray:
    return _parse(colour) if isinstance(colour, str) else colour


def ramp(value: np.ndarray, start: float, end: float) -> np.ndarray:
    """Eases from 0 at `start` to 1 at `end`, which may be the smaller."""
    t = np.clip((value - start) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)


def blend(value: np.ndarray, *colours: str) -> np.ndarray:
    """Spreads `colours` evenly over values from 0 to 1."""
    stops, table = np.linspace(0, 1, len(colours)), np.array([rgb(colour) for colour in colours])
    return np.stack([np.interp(value, stops, channel) for channel in table.T], -1)


def scatter(count: int, seed: float = 0.0) -> list[tuple[float, float]]:
    """Points spread evenly over the unit disc, like a sunflower's seeds."""
    polar = [(math.sqrt((i + 0.5) / count), 2.39996 * i + seed) for i in range(count)]
    return [(reach * math.cos(angle), reach * math.sin(angle)) for reach, angle in polar]


class Canvas:
    """Holds each pixel's place from the anchor: `x`, `y` on the screen and `u`, `v` on the ground, in tiles."""

    def __init__(self, look: Look, facing: int, frame: int) -> None:
        self.look, self.facing, self.frame = look, facing, frame
        self.heading = 45 + 360 * facing / look.facings  # Degrees from screen right towards the viewer.
        self.progress = frame / max(look.frames - 1, 1)
        width, height = (math.ceil(side * ZOOM) for side in look.size)
        left, top = (math.floor(place * ZOOM) for place in look.anchor)
        rows, columns = np.mgrid[:height, :width].astype(np.float32) + 0.5
        self.x, self.y = (columns - left) / ZOOM, (rows - top) / ZOOM
        self.u, self.v = self.y / 40 + self.x / 80, self.y / 40 - self.x / 80
        self.pixels = np.zeros((height, width, 4), np.float32)
        # Light and shadow have long tails, which would show the box if they were cut off at its edge.
        self._inside = ramp(np.minimum(np.minimum(columns, width - columns), np.minimum(rows, height - rows)), 0.5, 7)

    def around(self, x: float, y: float, radius: float) -> "Canvas":
        """A square of this canvas that shares its pixels. Small marks are far quicker to paint there."""
        column, row, reach = (x - self.x[0, 0]) * ZOOM, (y - self.y[0, 0]) * ZOOM, radius * ZOOM + 2
        square = tuple(slice(max(int(middle - reach), 0), max(int(middle + reach) + 1, 0)) for middle in (row, column))
        part = copy.copy(self)
        for name in ("x", "y", "u", "v", "pixels", "_inside"):
            setattr(part, name, getattr(self, name)[square])
        return part

    def read(self, field: np.ndarray, x: float, y: float) -> float:
        """What `field`, which has a value per pixel, holds at a place."""
        return float(field[np.searchsorted(self.y[:-1, 0], y), np.searchsorted(self.x[0, :-1], x)])

    def line(self, a: tuple[float, float], b: tuple[float, float], start: float, end: float, colour: Colour) -> None:
        part = self.around((a[0] + b[0]) / 2, (a[1] + b[1]) / 2, math.dist(a, b) / 2 + max(start, end))
        part.paint(part.stroke(a, b, start, end), colour)

    def dot(self, x: float, y: float, radius: float, colour: Colour, squash: float = 1, opacity: float = 1) -> None:
        part = self.around(x, y, radius * max(squash, 1))
        part.paint(opacity * part.disc(x, y, radius, squash), colour)

    def paint(self, mask: np.ndarray, colour: Colour) -> None:
        self.pixels *= 1 - mask[..., None]
        self.pixels[..., :3] += mask[..., None] * rgb(colour)
        self.pixels[..., 3] += mask

    def over(self, picture: np.ndarray) -> None:
        self.pixels = self.pixels * (1 - picture[..., 3:]) + picture

    def light(self, mask: np.ndarray, colour: Colour) -> None:
        """Brightens by a screen blend that raises alpha too, so that colour never exceeds alpha."""
        glow = (mask * self._inside).clip(0, 1)[..., None] * np.append(rgb(colour), rgb(colour).max())
        self.pixels += glow * (1 - self.pixels)

    def shadow(self, radius: float, strength: float = 0.42, x: float = 1.0) -> None:
        self.paint(strength * self._inside * ramp(np.hypot(self.x - x, 2 * self.y - 1) / radius, 1.2, 0.6), "#0c0a10")

    def haze(self, x: float, y: float, radius: float, squash: float = 1.0) -> np.ndarray:
        return ramp(np.hypot(self.x - x, (self.y - y) / squash), radius, 0)

    def disc(self, x: float, y: float, radius: float, squash: float = 1.0, soft: float = SOFT) -> np.ndarray:
        return ramp(np.hypot(self.x - x, (self.y - y) / squash), radius + soft, radius - soft)

    def stroke(self, a: tuple[float, float], b: tuple[float, float], start: float, end: float) -> np.ndarray:
        """A line whose radius goes from `start` at `a` to `end` at `b`."""
        x, y, dx, dy = self.x - a[0], self.y - a[1], b[0] - a[0], b[1] - a[1]
        t = np.clip((x * dx + y * dy) / (dx * dx + dy * dy + 1e-6), 0, 1)
        return ramp(np.hypot(x - t * dx, y - t * dy) - start - t * (end - start), SOFT, -SOFT)

    def star(self, x: float, y: float, radius: float) -> np.ndarray:
        return ramp((np.abs(self.x - x) ** 0.65 + np.abs(self.y - y) ** 0.65) / radius**0.65, 1.2, 0.85)

    def polar(self, height: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Distance in tiles and bearing in radians from +x, on the level plane `height` pixels above the ground."""
        u, v = self.u + height / 40, self.v + height / 40
        return np.hypot(u, v), np.arctan2(v, u)


Painter = Callable[[Canvas], None]
