"""The noise from which a latent is sampled. It is keyed by the world's seed, the tick and the place on the map.

So all views of a spot get the same noise, and it changes smoothly with time.
"""

from functools import cache, lru_cache

import numpy as np

from agora_ray.models.window import CELLS, COLUMNS, LATENT, ROWS
from agora_ray.world.rng import Purpose, draw

_PERIOD = 6  # Ticks between independent draws.


def noise_field(seed: int, clock: int, origin: np.ndarray, grain: int) -> np.ndarray:
    """Standard normal [ROWS, COLUMNS, LATENT] for a window, interpolated between draws `grain` cells apart."""
    (knot, along), (left, top) = divmod(clock, _PERIOD), origin.tolist()
    angle = np.pi / 2 * along / _PERIOD
    before, after = (_draws(seed, knot + later, left // grain, top // grain, grain) for later in (0, 1))
    draws = np.float32(np.cos(angle)) * before + np.float32(np.sin(angle)) * after
    rows = _weights(top % grain, ROWS, grain) @ draws.reshape(len(draws), -1)
    return _weights(left % grain, COLUMNS, grain) @ rows.reshape(ROWS, -1, LATENT)


@lru_cache(256)
def _draws(seed: int, knot: int, left: int, top: int, grain: int) -> np.ndarray:
    width, height = CELLS // grain + 3
    y, x, channel = np.ogrid[top : top + height, left : left + width, : LATENT // 2]
    radius, angle = (draw(Purpose.LATENT, seed, knot, part, y, x, channel).astype(np.float32) for part in (0, 1))
    # The Box-Muller transform.
    radius, angle = np.sqrt(-2 * np.log(np.maximum(radius, 1e-9))), 2 * np.pi * angle
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)], -1)


@cache
def _weights(first: int, count: int, grain: int) -> np.ndarray:
    """[cells, draws] along one axis. Each row's squares add up to 1, which keeps the variance."""
    apart = np.abs((first + np.arange(count))[:, None] / grain - np.arange(count // grain + 3))
    return np.cos(np.pi / 2 * np.minimum(apart, 1)).astype(np.float32)
