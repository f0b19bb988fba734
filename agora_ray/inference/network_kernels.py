"""The layers of the renderer's networks for one view on a CPU, compiled by Numba. Tests hold them to torch.

Activations are float32 [channels, PADDED], with a column for each cell, so every loop runs along vectors of cells.
No kernel checks a shape. It imports no torch, so that a server can compile it early.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numpy import float32, int32, uint64

from agora_ray.compiling import eager_kernel
from agora_ray.models.window import COLUMNS, ROWS

CELL_COUNT = ROWS * COLUMNS
_TILE_ROWS, _LANES = 6, 16  # Of a product. They fill 12 of AVX2's 16 registers.
PADDED = -(-CELL_COUNT // _LANES) * _LANES
_ZERO, _HALF, _ONE, _TWO = map(float32, (0, 0.5, 1, 2))

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract", "nnan", "nsz"}}
_compiled: Any = partial(eager_kernel, **_OPTIONS)


@intrinsic
def _multiply_tile(_: Any, weights: Any, bias: Any, inputs: Any, out: Any, add: Any, row: Any, column: Any) -> Any:
    """Numba's own loops would keep the sums in memory. Rows past the last repeat it."""

    def generate(context: Any, code: Any, signature: Any, values: Any) -> None:
        arrays = [
            context.make_array(kind)(context, code, each)
            for kind, each in zip(signature.args[:4], values[:4], strict=True)
        ]
        (add, row, column), vector = values[4:], ir.VectorType(ir.FloatType(), _LANES)
        count, depth = cgutils.unpack_tuple(code, arrays[0].shape)
        last = code.sub(count, row.type(1))
        rows = [code.add(row, row.type(each)) for each in range(_TILE_ROWS)]
        rows = [code.select(code.icmp_signed("<", each, last), each, last) for each in rows]

        def element(array: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, code, signature.args[array], arrays[array], index)

        def lanes(array: int, row: Any) -> Any:
            return code.bitcast(element(array, row, column), vector.as_pointer())

        def repeated(pointer: Any) -> Any:
            first = code.insert_element(vector(None), code.load(pointer), ir.IntType(32)(0))
            return code.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), _LANES)(None))

        starts = (code.select(add, code.load(lanes(3, each), align=4), vector(None)) for each in rows)
        sums = [
            cgutils.alloca_once_value(code, code.fadd(start, repeated(element(1, each))))
            for start, each in zip(starts, rows, strict=True)
        ]
        with cgutils.for_range(code, depth) as loop:
            given = code.load(lanes(2, loop.index), align=4)
            for total, each in zip(sums, rows, strict=True):
                product = code.fmul(repeated(element(0, each, loop.index)), given, flags=["contract"])
                code.store(code.fadd(code.load(total), product, flags=["contract"]), total)
        for total, each in zip(sums, rows, strict=True):
            code.store(code.load(total), lanes(3, each), align=4)

    return types.void(weights, bias, inputs, out, add, row, column), generate


@_compiled("f4[:, ::1], f4[::1], f4[:, ::1], f4[:, ::1], b1")
def multiply(weights: np.ndarray, bias: np.ndarray, inputs: np.ndarray, out: np.ndarray, add: bool) -> None:
    """Writes `weights @ inputs + bias` to `out`, or adds it."""
    for row in range(0, len(weights), _TILE_ROWS):
        for column in range(0, PADDED, _LANES):
            _multiply_tile(weights, bias, inputs, out, add, row, column)  # type: ignore[call-arg]


@register_jitable(forceinline=True, **_OPTIONS)
def _exp(x: float32) -> float32:
    """For -20 to 20, to which it clips. It makes no call, so that a loop over it can use vector instructions."""
    t = min(max(x, float32(-20)), float32(20)) * float32(1 / 32)
    power = _ONE + t * (_ONE + t * (_HALF + t * (float32(1 / 6) + t * float32(1 / 24))))
    for _ in range(5):
        power *= power
    return power


@_compiled("f4[:, ::1], f4[:, ::1], f4[:, ::1]")
def normalise(x: np.ndarray, out: np.ndarray, spare: np.ndarray) -> None:
    """A layer norm. `spare` has two rows."""
    mean, scale, share = spare[0], spare[1], float32(1 / len(x))
    for cell in range(PADDED):
        mean[cell] = scale[cell] = 0
    for channel in range(len(x)):
        for cell in range(PADDED):
            mean[cell] += x[channel, cell] * share
            scale[cell] += x[channel, cell] * x[channel, cell]
    for cell in range(PADDED):
        scale[cell] = _ONE / np.sqrt(max(scale[cell] * share - mean[cell] * mean[cell], _ZERO) + float32(1e-5))
    for channel in range(len(x)):
        for cell in range(PADDED):
            out[channel, cell] = (x[channel, cell] - mean[cell]) * scale[cell]


@_compiled("f4[:, ::1], f4[:, ::1]")
def gate(gates: np.ndarray, values: np.ndarray) -> None:
    """Multiplies the values by the gates' SiLU."""
    for channel in range(len(gates)):
        for cell in range(PADDED):
            values[channel, cell] *= gates[channel, cell] / (_ONE + _exp(-gates[channel, cell]))


@_compiled("f4[:, ::1], f4[:, :, ::1], f4[:, ::1], f4[::1]")
def convolve(x: np.ndarray, weights: np.ndarray, inside: np.ndarray, line: np.ndarray) -> None:
    """Adds a depthwise convolution [channels, side, side]. `line` has margins of zeros.

    By a kernel's column, `inside` is 1 for the cells from which that lies in the window.
    """
    side = len(inside)
    middle = line[side // 2 * (COLUMNS + 1) :]
    for channel in range(len(x)):
        for cell in range(CELL_COUNT):
            middle[cell] = x[channel, cell]
        for down in range(side):
            for across in range(side):
                weight, shifted = weights[channel, down, across], line[down * COLUMNS + across :]
                for cell in range(PADDED):
                    x[channel, cell] += weight * inside[across, cell] * shifted[cell]


@_compiled("f4[:, ::1], f4[:, ::1], f4[:, ::1]")
def splat(tokens: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """Adds each token to the four cells around it."""
    for token in range(len(tokens)):
        x, y = places[token, 0] + (COLUMNS - 1) / 2, places[token, 1] + (ROWS - 1) / 2
        left, top = int(np.floor(x)), int(np.floor(y))
        for row in range(max(top, 0), min(top + 2, ROWS)):
            for column in range(max(left, 0), min(left + 2, COLUMNS)):
                share = float32((1 - abs(row - y)) * (1 - abs(column - x)))
                for channel in range(len(out)):
                    out[channel, row * COLUMNS + column] += share * tokens[token, channel]


_X, _Y, _XX, _YY, _XY, _MASS, _MOMENTS = range(0, 7 * PADDED, PADDED)  # Where each begins, and their length.


@_compiled("f4[:, ::1], f4[:, ::1]")
def write_gaussians(queries: np.ndarray, cells: np.ndarray) -> None:
    """Turns the ends of `queries` [heads, D * PADDED] into coefficients of the tokens' moments.

    `cells` has their x and y. This and `recentre` are the products with `attention.recentring`, written out.
    """
    for head in range(len(queries)):
        own = queries[head, -_MOMENTS:]
        for cell in range(PADDED):
            u, v, x, y = cells[0, cell], cells[1, cell], _TWO * own[_X + cell], _TWO * own[_Y + cell]
            across = _exp(_HALF * min(max(own[_XX + cell], float32(-4)), float32(4)))
            down = _exp(_HALF * min(max(own[_YY + cell], float32(-4)), float32(4)))
            skew = _ONE - _TWO / (_ONE + _exp(_TWO * own[_XY + cell]))
            xx, yy, xy = -across * across, -down * down, float32(1.9) * skew * across * down
            own[_X + cell], own[_Y + cell] = x - _TWO * xx * u - xy * v, y - _TWO * yy * v - xy * u
            own[_XX + cell], own[_YY + cell], own[_XY + cell] = xx, yy, xy
            own[_MASS + cell] = _TWO * own[_MASS + cell] + u * (xx * u + xy * v - x) + v * (yy * v - y)


@_compiled("f4[:, ::1], f4[:, ::1]")
def recentre(mixed: np.ndarray, cells: np.ndarray) -> None:
    """Turns the mean moments that end `mixed` [heads, D * PADDED] into those of the offsets from each cell."""
    for head in range(len(mixed)):
        own = mixed[head, -_MOMENTS:]
        for cell in range(PADDED):
            u, v, x, y, mass = cells[0, cell], cells[1, cell], own[_X + cell], own[_Y + cell], own[_MASS + cell]
            own[_X + cell], own[_Y + cell] = x - mass * u, y - mass * v
            own[_XX + cell] += u * (mass * u - _TWO * x)
            own[_YY + cell] += v * (mass * v - _TWO * y)
            own[_XY + cell] += u * (mass * v - y) - x * v


@_compiled("f4[:, :, ::1], f4[:, :, ::1], f4[:, :, ::1], f4[::1], f4[:, ::1], f4[:, ::1]")
def attend(
    queries: np.ndarray, keys: np.ndarray, values: np.ndarray, zeros: np.ndarray, scores: np.ndarray, spare: np.ndarray
) -> None:
    """Replaces `queries` [heads, D, PADDED] by what they read, from `keys` [heads, P, D] and `values` [heads, D, P]."""
    most, total, tokens = spare[0], spare[1], keys.shape[1]
    for head in range(len(queries)):
        own = queries[head]
        multiply(keys[head], zeros, own, scores, False)
        for cell in range(PADDED):
            most[cell] = scores[0, cell]
        for token in range(tokens):
            for cell in range(PADDED):  # In place, this would become a masked store, which is slow on AMD's processors.
                total[cell] = max(most[cell], scores[token, cell])
            most, total = total, most
        for cell in range(PADDED):
            total[cell] = 0
        for token in range(tokens):
            for cell in range(PADDED):
                scores[token, cell] = weight = _exp(scores[token, cell] - most[cell])
                total[cell] += weight
        multiply(values[head], zeros, scores, own, False)
        for channel in range(len(own)):
            for cell in range(PADDED):
                own[channel, cell] /= total[cell]


@register_jitable(forceinline=True, **_OPTIONS)
def _byte(level: float32) -> uint64:
    return uint64(int32(min(max(level + _HALF, _ZERO), float32(255))))


@_compiled("f4[:, :, :, ::1], u8[:, :, :, ::1], u8[::1]")
def write_points(levels: np.ndarray, points: np.ndarray, line: np.ndarray) -> None:
    """From `levels` [down, across, 3, PADDED] to uint64 [ROWS, down, COLUMNS, across], with 16 bits for each byte."""
    for down in range(levels.shape[0]):
        for across in range(levels.shape[1]):
            own = levels[down, across]
            for cell in range(PADDED):
                line[cell] = _byte(own[0, cell]) | _byte(own[1, cell]) << uint64(16) | _byte(own[2, cell]) << uint64(32)
            for row in range(ROWS):
                for column in range(COLUMNS):
                    points[row, down, column, across] = line[row * COLUMNS + column]
