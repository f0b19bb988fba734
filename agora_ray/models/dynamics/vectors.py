"""Places and directions on the ground are complex numbers. The first two functions take arrays, and the rest one."""

import math

import numpy as np

from agora_ray.compiling import jitable
from agora_ray.models.dynamics.statistics import EIGHTH


def as_pairs(vectors: np.ndarray) -> np.ndarray:
    """Complex [..., N] as real [..., 2N]."""
    return np.ascontiguousarray(vectors, complex).view(float)


def direction(degrees: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.radians(degrees, dtype=float))


@jitable
def facing(degrees: float) -> complex:
    if not degrees:
        return 1 + 0j
    radians = degrees * (math.pi / 180)
    return complex(math.cos(radians), math.sin(radians))


@jitable
def length(vector: complex) -> float:
    return math.sqrt(vector.real * vector.real + vector.imag * vector.imag)


@jitable
def unit(vector: complex) -> complex:
    return vector * (1 / max(length(vector), 1e-30))


@jitable
def point(values: np.ndarray) -> complex:
    return complex(np.float64(values[0]), np.float64(values[1]))


@jitable
def bearing(vector: complex) -> float:
    """In degrees."""
    return math.degrees(math.atan2(vector.imag, vector.real))


@jitable
def nearest_eighth(vector: complex) -> float:
    """Its bearing, rounded to one of eight."""
    return float(EIGHTH * np.rint(bearing(vector) / EIGHTH))
