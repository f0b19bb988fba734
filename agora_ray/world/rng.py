"""Counter-based random draws, keyed by seed, tick, entity and purpose, so batching and forking change nothing."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from agora_ray.compiling import jitable


class Purpose(IntEnum):
    LEVEL = 1
    PLACE = 2
    NOISE = 3
    VARIANT = 4
    PLAY = 5
    DYNAMICS = 6
    FLICKER = 7
    LATENT = 8


def draw(purpose: Purpose, *keys: ArrayLike) -> np.ndarray:
    """Uniform in [0, 1), broadcast over integer keys, with at least one axis. The mix is SplitMix64's."""
    bits = np.array([purpose], np.uint64)
    for key in keys:
        bits = mix(bits, np.asarray(key).astype(np.uint64))
    return uniform(bits)


@jitable
def mix(bits: Any, key: Any) -> Any:
    """Both are uint64."""
    bits = (bits + key + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jitable
def uniform(bits: Any) -> Any:
    return (bits >> np.uint64(11)) * 2.0**-53
