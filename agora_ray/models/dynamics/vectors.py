"""Places and directions on the ground are complex numbers."""

import numpy as np


def as_pairs(vectors: np.ndarray) -> np.ndarray:
    """Complex [..., N] as real [..., 2N]."""
    return np.ascontiguousarray(vectors, complex).view(float)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.abs(vectors), 1e-30)


def direction(degrees: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.radians(degrees, dtype=float))
