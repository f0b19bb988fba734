"""Finds paths over a map by breadth-first search, for generating levels and for scripted players."""

from collections import deque
from functools import lru_cache

import numpy as np

from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.world.tables import tables

UNREACHED = 10_000


def steps_to(tiles: np.ndarray, goal: complex) -> np.ndarray:
    """From each cell [y, x] to the goal's, through open cells that share a side."""
    return _distance_field(tiles.tobytes(), len(tiles), int(goal.imag), int(goal.real))


@lru_cache(maxsize=512)
def _distance_field(tiles: bytes, size: int, row: int, column: int) -> np.ndarray:
    open_cells = (tables(SPEC).tile_half[np.frombuffer(tiles, np.uint8)] == 0).tolist()
    steps, queue = [UNREACHED] * size**2, deque([row * size + column])
    steps[queue[0]] = 0
    while queue:
        cell = queue.popleft()
        # The rim is solid, so an open cell has all four neighbours.
        for beside in (cell - 1, cell + 1, cell - size, cell + size):
            if 0 <= beside < size**2 and open_cells[beside] and steps[beside] == UNREACHED:
                steps[beside] = steps[cell] + 1
                queue.append(beside)
    return np.reshape(steps, (size, size))


def waypoint(tiles: np.ndarray, start: complex, goal: complex) -> complex:
    """The next point to head for."""
    steps, row, column = steps_to(tiles, goal), int(start.imag), int(start.real)
    if steps[row, column] <= 1:
        return goal
    beside = ((row, column + 1), (row + 1, column), (row, column - 1), (row - 1, column))
    row, column = min(beside, key=lambda cell: steps[cell])
    return complex(column + 0.5, row + 0.5)
