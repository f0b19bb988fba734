"""The arrays that networks and trees read, and the means of writing them one number after another."""

from typing import NamedTuple

import numpy as np

from agora_ray.compiling import jitable
from agora_ray.world.state import LONG_AGO

BUCKETS = 96  # The values that a token can take. They are exact up to `_EXACT`, and then grow in proportion.
_EXACT = 48
_GROWTH = np.log(LONG_AGO / _EXACT) / (BUCKETS - _EXACT - 1)
_COUNTS = np.arange(LONG_AGO + 1)
_BUCKET = np.minimum(_COUNTS, _EXACT + np.log(np.maximum(_COUNTS / _EXACT, 1)) / _GROWTH).astype(np.uint8)
_LOG = (np.log1p(_COUNTS) / 4).astype(np.float32)
PAIR_TOKENS, GAPS, VECTORS, RANKS = 3, 7, 11, 5


class Inputs(NamedTuple):
    dense: np.ndarray  # [rows, features]
    tokens: np.ndarray  # [rows, tokens]
    tiles: np.ndarray  # [rows, probes, layers]
    pair_rows: np.ndarray  # [pairs]: the row that sees each neighbour, in rising order.
    pair_dense: np.ndarray  # [pairs, features]
    pair_tokens: np.ndarray  # [pairs, PAIR_TOKENS]: the two kinds, and each one's pose.
    # [pairs, GAPS] in pixels after the move: the gap, and then what is negative for a touch. That is, of the
    # neighbour's body, of its reach, of each of those on the neighbour, and of the neighbour's body on an older entity.
    pair_gaps: np.ndarray
    pair_vectors: np.ndarray  # [pairs, VECTORS, 2]: along which a neighbour may push. Only motion has any.
    # [pairs, RANKS]: least for the first neighbour, the nearest, the one that is faced, the one in the way, and the one
    # that is about to strike. For trees.
    pair_ranks: np.ndarray


class Widths(NamedTuple):
    dense: int
    tokens: int
    probes: int
    layers: int
    pair_dense: int
    vectors: int

    def empty(self, rows: int, pairs: int) -> Inputs:
        return Inputs(
            np.empty((rows, self.dense), np.float32),
            np.empty((rows, self.tokens), np.int64),
            np.empty((rows, self.probes, self.layers), np.int64),
            np.empty(pairs, np.int64),
            np.empty((pairs, self.pair_dense), np.float32),
            np.empty((pairs, PAIR_TOKENS), np.int64),
            np.empty((pairs, GAPS), np.float32),
            np.empty((pairs, self.vectors, 2), np.float32),
            np.empty((pairs, RANKS), np.float32),
        )


@jitable
def squash(value: float) -> float:
    """Within 0.01 of tanh, and several times faster."""
    x = np.float32(min(max(value, -20.0), 20.0))
    sinh = x + x * x * x * np.float32(1 / 6)
    return np.float64(sinh / np.sqrt(np.float32(1) + sinh * sinh))


# Each of these writes at a place, and returns the next.


@jitable
def put(out: np.ndarray, at: int, value: float) -> int:
    out[at] = value
    return at + 1


@jitable
def put_vector(out: np.ndarray, at: int, vector: complex) -> int:
    out[at], out[at + 1] = vector.real, vector.imag
    return at + 2


@jitable
def put_squashed(out: np.ndarray, at: int, vector: complex, limit: float) -> int:
    out[at], out[at + 1] = limit * squash(vector.real / limit), limit * squash(vector.imag / limit)
    return at + 2


@jitable
def put_bits(out: np.ndarray, at: int, mask: int | np.int64, count: int) -> int:
    for bit in range(count):
        out[at + bit] = mask >> bit & 1
    return at + count


@jitable
def put_log(out: np.ndarray, at: int, count: int) -> int:
    out[at] = _LOG[min(max(count, 0), LONG_AGO)]
    return at + 1


@jitable
def put_token(out: np.ndarray, at: int, count: float) -> int:
    out[at] = _BUCKET[min(max(int(count + 0.5), 0), LONG_AGO)]
    return at + 1
