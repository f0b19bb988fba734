"""Patterns for ground tiles.

Whatever reaches a tile's edge repeats once per tile and is the same in every variant, so any mix is seamless.
"""

from collections.abc import Iterator

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import Canvas, Colour, ramp, rgb
from agora_ray.games.cinderkeep.art.noise import tiling_noise


def square(c: Canvas) -> np.ndarray:
    """The distance from the tile's middle, which is 0.5 all along its edge."""
    return np.maximum(np.abs(c.u), np.abs(c.v))


def shared(c: Canvas, cells: int, seed: int = 0) -> np.ndarray:
    """Noise that is the same in every variant."""
    return tiling_noise(c.u, c.v, cells, seed)


def own(c: Canvas, cells: int, seed: int = 0) -> np.ndarray:
    """Noise that differs between variants. Only grain too fine to show a seam may reach the edge."""
    return tiling_noise(c.u, c.v, cells, seed, 1 + c.facing, c.frame)


def varied(c: Canvas, cells: int, seed: int = 0) -> np.ndarray:
    """Noise that differs between variants but agrees at the edge, where it is fainter to hide that it repeats."""
    inner = ramp(square(c), 0.5, 0.32)
    return inner * own(c, cells, seed) + 0.6 * (1 - inner) * shared(c, cells, seed)


def relief(height: np.ndarray) -> np.ndarray:
    """How much a height field slopes towards the light, which is up and to the left."""
    down, right = np.gradient(height)
    return 0.8 * down + 0.7 * right


def strewn(c: Canvas, count: int, seed: int, margin: float = 0.12) -> Iterator[tuple[float, float, float, float]]:
    """About `count` places on the screen, the furthest first, each with two random numbers from 0 to 1.

    Those within `margin` tiles of the edge are the same in every variant, and come again beyond the opposite edge.
    """
    outer, inner = (np.random.default_rng(key).random((count, 4)) for key in (seed, [seed, 1 + c.facing, c.frame]))
    outer = outer[np.abs(outer[:, :2] - 0.5).max(1) > 0.5 - margin]
    inner = inner[np.abs(inner[:, :2] - 0.5).max(1) <= 0.5 - margin]
    marks = np.concatenate([inner, *(outer + np.array([i - 1, j - 1, 0, 0]) for i, j in np.ndindex(3, 3))])
    marks[:, :2] -= 0.5
    marks = marks[np.abs(marks[:, :2]).max(1) < 0.53 + margin]
    for u, v, first, second in marks[np.argsort(marks[:, 0] + marks[:, 1])].tolist():
        yield 40 * (u - v), 20 * (u + v), first, second


def plates(c: Canvas, across: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Ragged plates, `across` to a tile's side: the distance to the nearest crack, and a number from -1 to 1 each."""
    marks = np.random.default_rng(seed).uniform(-1, 1, (across, across, 3))
    marks[1:-1, 1:-1] = np.random.default_rng([seed, 1 + c.facing, c.frame]).uniform(-1, 1, (across - 2, across - 2, 3))
    marks = np.pad(marks, ((1, 1), (1, 1), (0, 0)), "wrap")
    us, vs = ((np.mgrid[-1 : across + 1, -1 : across + 1] + 0.5 + 0.42 * marks.T[:2].swapaxes(1, 2)) / across) - 0.5
    u, v = (axis + 0.016 * shared(c, 11, seed + i) for i, axis in enumerate((c.u, c.v)))
    distance = np.hypot(u[..., None] - us.ravel(), v[..., None] - vs.ravel())
    nearest = np.partition(distance, 1)
    return (nearest[..., 1] - nearest[..., 0]) / 2, marks[..., 2].ravel()[distance.argmin(-1)]


def pebble(c: Canvas, x: float, y: float, radius: float, colour: Colour) -> None:
    c.dot(x + 0.5, y + 0.6, radius * 1.1, "#14100c", 0.65, 0.45)
    c.dot(x, y, radius, rgb(colour) * 0.82, 0.7)
    c.dot(x - 0.2 * radius, y - 0.22 * radius, radius * 0.62, rgb(colour) * 1.08, 0.6)
