"""Finds ways through a map, and places heroes and enemies on it."""

from functools import lru_cache

import numpy as np

Cell = tuple[int, int]  # x and y.
UNREACHED = 10_000
_PACKS, _PACK = 5, 3
_NEAREST_PACK, _FURTHEST_PACK = 9, 40  # Steps from the heroes.


def steps_from(is_open: np.ndarray, start: Cell) -> np.ndarray:
    """[y, x]: along the axes."""
    return _steps_from(is_open.tobytes(), is_open.shape, start)


@lru_cache(maxsize=512)
def _steps_from(cells: bytes, shape: tuple[int, int], start: Cell) -> np.ndarray:
    unvisited = np.pad(np.frombuffer(cells, bool).reshape(shape), 1).ravel()
    steps, width = np.full(unvisited.shape, UNREACHED, np.int16), shape[1] + 2
    front, count = np.array([(start[1] + 1) * width + start[0] + 1]), 0
    while len(front):
        steps[front], unvisited[front], count = count, False, count + 1
        front = np.unique(front[:, None] + (1, -1, width, -width))
        front = front[unvisited[front]]
    return steps.reshape(-1, width)[1:-1, 1:-1]


def place_bodies(is_open: np.ndarray, heroes: int, rng: np.random.Generator) -> tuple[list[Cell], list[Cell]]:
    """The heroes together, anywhere in the main part of the map, and then packs of enemies and one more."""
    free = is_open.copy()

    def pick(where: np.ndarray) -> Cell:
        y, x = rng.choice(np.argwhere(where)).tolist()
        return x, y

    def group(middle: Cell, count: int) -> list[Cell]:
        distance = np.where(free, steps_from(is_open, middle) + rng.uniform(0, 3, free.shape), np.inf)
        y, x = np.unravel_index(np.argsort(distance, None)[:count], free.shape)
        free[y, x] = False
        return list(zip(x.tolist(), y.tolist(), strict=True))

    starts = [pick(is_open) for _ in range(8)]
    start = max(starts, key=lambda each: int((steps_from(is_open, each) < UNREACHED).sum()))
    party, steps = group(start, heroes), steps_from(is_open, start)
    around = (steps >= _NEAREST_PACK) & (steps <= _FURTHEST_PACK)
    return party, [cell for count in (*[_PACK] * _PACKS, 1) for cell in group(pick(around), count)]
