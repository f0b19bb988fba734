"""Seeded noise, which is the same in every process."""

import numpy as np

_SIDE = 32
_LATTICE = np.random.default_rng(1).uniform(-1, 1, (_SIDE,) * 3).astype(np.float32)
# The eight corners of each cell side by side, so that one look-up fetches them all.
_CORNERS = np.stack([np.roll(_LATTICE, np.negative(shift), (0, 1, 2)).ravel() for shift in np.ndindex(2, 2, 2)])


def solid_noise(points: np.ndarray) -> np.ndarray:
    """Smooth values from -1 to 1 at `points` [3, ...], with features one unit across."""
    cell = np.floor(points)
    t = points - cell
    x, y, z = cell.astype(np.int32) & (_SIDE - 1)
    values = _CORNERS.take((x * _SIDE + y) * _SIDE + z, 1)
    for weight in t * t * (3 - 2 * t):
        low, high = values[: len(values) // 2], values[len(values) // 2 :]
        values = low + weight * (high - low)
    return values[0]


def billows(x: np.ndarray, y: np.ndarray, time: float) -> np.ndarray:
    """Noise in a plane with finer noise on top, for smoke and fire. It changes smoothly with `time`."""
    points = np.stack([x, y, np.full_like(x, time)])
    return solid_noise(points) + 0.5 * solid_noise(2.3 * points + 5)


def tiling_noise(u: np.ndarray, v: np.ndarray, cells: int, *seed: int) -> np.ndarray:
    """Smooth values from about -1 to 1 that repeat when `u` or `v` grows by 1, with `cells` features to a repeat."""
    # Waves in random directions, since noise on a lattice would show the lattice along the tiles' edges.
    rng = np.random.default_rng([cells, *seed])
    angles, lengths = (np.arange(24) + rng.random(24)) * np.pi / 24, cells * rng.uniform(0.35, 1, 24)
    waves = np.round([lengths * np.cos(angles), lengths * np.sin(angles)])
    turns = np.stack([u, v], -1) @ waves + rng.random(24)
    return np.sin((2 * np.pi * turns).astype(np.float32)).sum(-1) / 7
