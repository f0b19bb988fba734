"""The loops over pixels that serving on a CPU spends its time in, compiled by Numba. Tests hold them to the plain path.

A canvas is uint32 [height, width]: red in the lowest byte, then green, blue and one spare. Several channels are worked
on in one word, and the loops have plain indices, so that the compiler can use vector instructions.
"""

from functools import lru_cache

import numpy as np
from numpy import float32, int32, uint8, uint16, uint32, uint64
from PIL import Image

from agora_ray.compiling import eager_kernel

UNIT_GAIN, NO_OFFSET = 128, 64  # As bytes.
_PAIRS = uint32(0x00FF00FF)  # Red and blue, or after a shift green and the spare.


@eager_kernel("u4[:, ::1], u4[::1], i8[:, :], i8[:, :]")
def composite(canvas: np.ndarray, atlas: np.ndarray, boxes: np.ndarray, corners: np.ndarray) -> None:
    """Lays premultiplied pictures over the canvas in turn. A box is an offset in the atlas, and then its four sides."""
    for index in range(len(boxes)):
        first, left, top = boxes[index, 0], boxes[index, 1], boxes[index, 2]
        x, y, width = corners[index, 0] + left, corners[index, 1] + top, boxes[index, 3] - left
        start, stop = max(-x, 0), min(width, canvas.shape[1] - x)
        for row in range(max(-y, 0), min(boxes[index, 4] - top, canvas.shape[0] - y) * (start < stop)):
            above, below = atlas[first + row * width + start :], canvas[y + row, x + start :]
            for at in range(stop - start):
                colour, under = above[at], below[at]
                clear = uint32(255 - (colour >> 24))
                clear = uint32(clear + (clear >> 7))
                low = uint32(uint32((under & _PAIRS) * clear + 0x007F007F) >> 8) & _PAIRS
                high = uint32(uint32(under >> 8 & 0xFF) * clear + 0x7F) & 0xFF00
                below[at] = uint32((colour & 0x00FFFFFF) + low + high)


def halve(canvas: np.ndarray) -> np.ndarray:
    """The mean of each 2x2 pixels."""
    _halve(canvas.view(uint64), small := np.empty((canvas.shape[0] // 2, canvas.shape[1] // 2), uint32))
    return small


@eager_kernel("u8[:, ::1], u4[:, ::1]")
def _halve(pairs: np.ndarray, small: np.ndarray) -> None:
    for y in range(small.shape[0]):
        for x in range(small.shape[1]):
            upper, lower = pairs[2 * y, x], pairs[2 * y + 1, x]
            a, b, c, d = uint32(upper), uint32(upper >> uint64(32)), uint32(lower), uint32(lower >> uint64(32))
            low = uint32((a & _PAIRS) + (b & _PAIRS) + (c & _PAIRS) + (d & _PAIRS) + 0x00020002)
            high = uint32((a >> 8 & _PAIRS) + (b >> 8 & _PAIRS) + (c >> 8 & _PAIRS) + (d >> 8 & _PAIRS) + 0x00020002)
            small[y, x] = uint32((low >> 2 & _PAIRS) | (high << 6 & 0xFF00FF00))


def apply_light(canvas: np.ndarray, points: np.ndarray, corner: np.ndarray, stride: np.ndarray) -> None:
    """`points` are the offsets and the gains, uint16 [2, rows, columns, 4], each of which holds a byte.

    They are `stride` pixels apart, and the canvas begins at `corner` among them.
    """
    axes = zip(corner.tolist(), canvas.shape[::-1], stride.tolist(), points.shape[2:0:-1], strict=True)
    across, down = (_between(*axis) for axis in axes)
    lines = np.empty((2, 2, canvas.shape[1]), uint64)
    _apply_light(
        canvas.view(uint8), points.view(uint64).reshape(points.shape[:3]), across, down, lines, lines.view(np.uint16)
    )


@lru_cache(512)
def _between(first: int, pixels: int, stride: int, points: int) -> np.ndarray:
    """[pixels, 3]: the two points around each, and the second's weight out of 16."""
    place = np.rint((np.arange(first, first + pixels) + 0.5) * 16 / stride - 8).clip(0, 16 * (points - 1)).astype(int)
    return np.stack([place >> 4, np.minimum((place >> 4) + 1, points - 1), place & 15], 1).astype(uint64)


@eager_kernel("u1[:, ::1], u8[:, :, ::1], u8[:, ::1], u8[:, ::1], u8[:, :, ::1], u2[:, :, ::1]")
def _apply_light(
    levels: np.ndarray, points: np.ndarray, across: np.ndarray, down: np.ndarray, lines: np.ndarray, wide: np.ndarray
) -> None:
    """`lines` holds the last even row of points and the last odd one, interpolated across. `wide` is a view of it."""
    done = -1
    for y in range(len(levels)):
        above, below, second = int(int32(down[y, 0])), int(int32(down[y, 1])), uint16(down[y, 2])
        for row in range(max(done + 1, above), below + 1):
            offsets, gains, line = points[0, row], points[1, row], lines[row & 1]
            for x in range(len(across)):
                left, right, weight = across[x, 0], across[x, 1], across[x, 2]
                line[0, x] = offsets[left] * (uint64(16) - weight) + offsets[right] * weight
                line[1, x] = gains[left] * (uint64(16) - weight) + gains[right] * weight
        done, upper, lower, first = below, wide[above & 1], wide[below & 1], uint16(16 - second)
        # In 16 bits, with 64 to a level. Operators would widen them to 64 bits, which numpy's functions do not.
        for at in range(levels.shape[1]):
            gain = np.add(np.multiply(upper[1, at], first), np.multiply(lower[1, at], second))
            offset = np.add(np.multiply(upper[0, at], first), np.multiply(lower[0, at], second))
            scaled = np.add(np.multiply(uint16(levels[y, at]), uint16(128)), uint16(1))  # The 1 saves a shift.
            lit = uint16(np.right_shift(np.multiply(uint32(gain), uint32(scaled)), uint32(16)))
            level = np.right_shift(np.add(np.add(lit, np.right_shift(offset, uint16(2))), uint16(32)), uint16(6))
            levels[y, at] = min(uint16(max(level, uint16(NO_OFFSET)) - NO_OFFSET), uint16(255))


def to_rgb(canvas: np.ndarray) -> np.ndarray:
    return np.asarray(Image.frombytes("RGB", canvas.shape[::-1], canvas.data, "raw", "RGBX"))


def to_planes(canvas: np.ndarray) -> np.ndarray:
    """What `colour.to_yuv420` gives: BT.601 in the limited range."""
    planes, small = np.empty(canvas.size * 3 // 2, uint8), halve(canvas).ravel()
    _weighted(canvas.ravel(), planes, 0.2568, 0.5041, 0.0979, 16)
    _weighted(small, planes[canvas.size :], -0.1482, -0.2910, 0.4392, 128)
    _weighted(small, planes[canvas.size + len(small) :], 0.4392, -0.3678, -0.0714, 128)
    return planes.reshape(-1, canvas.shape[1])


@eager_kernel("u4[::1], u1[::1], f8, f8, f8, i8")
def _weighted(pixels: np.ndarray, out: np.ndarray, red: float, green: float, blue: float, zero: int) -> None:
    weights, start = (float32(red), float32(green), float32(blue)), float32(zero + 0.5)
    for at in range(len(pixels)):
        pixel = pixels[at]
        total = (
            float32(int32(pixel & 255)) * weights[0]
            + float32(int32(pixel >> 8 & 255)) * weights[1]
            + float32(int32(pixel >> 16 & 255)) * weights[2]
        )
        out[at] = uint8(int32(total + start))
