"""The window: the part of the map that a latent covers.

It is a little larger than the view and lies on the map's own grid of cells. So still ground keeps its latents as the
camera moves, and two players' views share their cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

COLUMNS, ROWS, LATENT = 20, 15, 32
CELLS = np.array([COLUMNS, ROWS])
_SLACK = 16  # Pixels that the camera can move within an update.
_MULTIPLE = 6  # Of a cell's sides, so that a decoder's points divide them.


class Window(NamedTuple):
    origin: np.ndarray  # [2], in cells.
    cell: np.ndarray  # [2], in pixels.
    views: np.ndarray  # [T, 2]: where each tick's frame begins in it.

    @classmethod
    def around(cls, corners: Sequence[np.ndarray], view: tuple[int, int]) -> "Window":
        """From each frame's corner. If the camera jumps, the window goes where it lands."""
        cell = cell_size(view)
        near = np.minimum(np.maximum(corners, corners[-1] - _SLACK), corners[-1] + _SLACK)
        origin = near.min(0) // cell
        return cls(origin, cell, near - origin * cell)


def cell_size(view: tuple[int, int]) -> np.ndarray:
    return -(-np.add(view, _SLACK) // ((CELLS - 1) * _MULTIPLE)) * _MULTIPLE
