"""Looks at the tiles around entities. What kernels call takes one row, and its own map."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from agora_ray.compiling import jitable
from agora_ray.models.dynamics.vectors import length
from agora_ray.world.entities.schema import Schema

DIRECTIONS = np.array([1, -1, 1j, -1j])
SEARCHED = 31  # The side, in tiles, of the square in which a way round walls is looked for.
_INSET = 0.05  # Pixels, so that a body which rests on a tile is not in it.
_UNREACHED, _WALL = 10_000, 10_001


def tiles_at(schema: Schema, tiles: np.ndarray, world: np.ndarray, places: np.ndarray) -> np.ndarray:
    """From maps [worlds, layers, y, x], the tiles [rows, ..., layers] under `places` [rows, ...]."""
    height, width = tiles.shape[2:]
    x, y = (np.floor(along / schema.spec.tile).astype(np.intp) for along in (places.real, places.imag))
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    found = tiles[world.reshape(-1, *[1] * (places.ndim - 1)), :, y * inside, x * inside]
    return np.where(inside[..., None], found, schema.outside_tile)


def is_solid(solid: np.ndarray, kind: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Whether any layer of tiles [rows, ..., layers] stops that row's kind."""
    return solid[kind.reshape(-1, *[1] * (found.ndim - 1)), np.arange(found.shape[-1]), found].any(-1)


def padded(schema: Schema, tiles: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A map [layers, y, x] in a larger shape. Further layers are empty, and further cells lie outside."""
    layers, height, width = tiles.shape
    larger = np.full(shape, schema.outside_tile, np.uint16)
    larger[:, :height, :width] = schema.empty_tile
    larger[:layers, :height, :width] = tiles[: shape[0], : shape[1], : shape[2]]
    return larger


@jitable
def cell_of(place: complex, side: float) -> tuple[int, int]:
    return math.floor(place.real / side), math.floor(place.imag / side)


@jitable
def tile_at(tiles: np.ndarray, layer: int, x: int, y: int, outside: int) -> int:
    return int(tiles[layer, y, x]) if 0 <= x < tiles.shape[2] and 0 <= y < tiles.shape[1] else outside


@jitable
def is_blocked(solid: np.ndarray, tiles: np.ndarray, cell: tuple[int, int]) -> bool:
    """`solid` [layers, tiles] is one kind's."""
    blocked = False
    for layer in range(len(solid)):
        blocked |= solid[layer, tile_at(tiles, layer, cell[0], cell[1], solid.shape[1] - 1)]
    return blocked


@jitable
def room(
    kind: Any, solid: np.ndarray, tiles: np.ndarray, side: float, pixel: float, place: complex, way: int
) -> tuple[float, float]:
    """How far a body can go in one of `DIRECTIONS`, up to a tile: along its middle, and with both its sides."""
    sign, inset, first_side = 1 - 2 * (way % 2), _INSET * pixel, 2 if way < 2 else 0
    along, across = (place.real, place.imag) if way < 2 else (place.imag, place.real)
    edge = along + kind.clearance[way] * sign
    nearest, middle, least = math.floor((edge + inset * sign) / side), side, side
    left, right = max(kind.clearance[first_side] - inset, 0), max(kind.clearance[first_side + 1] - inset, 0)
    for ray, offset in enumerate((0.0, left, -right)):
        beside = math.floor((across + offset) / side)
        for ahead in (nearest, nearest + sign):
            if is_blocked(solid, tiles, (ahead, beside) if way < 2 else (beside, ahead)):
                least = min(least, ((ahead + way % 2) * side - edge) * sign)
        if not ray:
            middle = least
    return middle, least


@jitable
def blocked_length(solid: np.ndarray, tiles: np.ndarray, side: float, start: complex, end: complex) -> float:
    """About how much of the line, in tiles, lies in solid ones. Many games see through a thin corner."""
    count, last, is_inside, blocked = int(4 * length(end - start) / side) + 1, cell_of(start, side), False, 0
    for step in range(1, count):
        cell = cell_of(start + (end - start) * (step / count), side)
        if cell != last:
            is_inside, last = is_blocked(solid, tiles, cell), cell
        blocked += is_inside
    return blocked / 4


@jitable
def is_in_sight(opaque: np.ndarray, tiles: np.ndarray, side: float, start: complex, end: complex) -> bool:
    """By a digital differential analyser, which tests one point in each row or column, as many games do."""
    cells = max(abs((end - start).real), abs((end - start).imag)) / side
    step = 1
    while step <= cells and not is_blocked(opaque, tiles, cell_of(start + (end - start) * (step / cells), side)):
        step += 1
    return step > cells


@jitable
def way_round(
    solid: np.ndarray, tiles: np.ndarray, start: tuple[int, int], goal: tuple[int, int], scratch: np.ndarray
) -> tuple[int, int, int]:
    """The next cell of the shortest way, as an offset, and the way's length, or zeros. `scratch` is [2, SEARCHED²]."""
    left, top = (start[0] + goal[0]) // 2 - SEARCHED // 2, (start[1] + goal[1]) // 2 - SEARCHED // 2
    steps, queue, own = scratch[0], scratch[1], (start[1] - top) * SEARCHED + start[0] - left
    steps[:] = _UNREACHED
    queue[0], taken, added = (goal[1] - top) * SEARCHED + goal[0] - left, 0, 1
    steps[queue[0]] = 0
    while taken < added and steps[own] == _UNREACHED:
        at, taken = queue[taken], taken + 1
        for beside in (at + 1, at - 1, at + SEARCHED, at - SEARCHED):
            if steps[beside] == _UNREACHED:
                y, x = beside // SEARCHED, beside % SEARCHED
                if min(x, y) == 0 or max(x, y) == SEARCHED - 1 or is_blocked(solid, tiles, (left + x, top + y)):
                    steps[beside] = _WALL
                else:
                    steps[beside], queue[added], added = steps[at] + 1, beside, added + 1
    best, least = (0, 0), steps[own]
    if least >= _UNREACHED:
        return 0, 0, 0
    for y in range(-1, 2):
        for x in range(-1, 2):
            if steps[own + y * SEARCHED + x] < least:
                best, least = (x, y), steps[own + y * SEARCHED + x]
    return best[0], best[1], int(steps[own])
