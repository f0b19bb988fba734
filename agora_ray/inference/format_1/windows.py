"""The camera of format 1: a window on a grid of cells is drawn or stored, and each tick's view is cropped from it."""

from typing import NamedTuple

import numpy as np

from agora_ray.world.state import State, to_tiles
from agora_ray.world.tables import Tables
from agora_ray.world.view import CameraTarget

CELL = 16  # In pixels.
WINDOW = (320, 240)
VIEW = (296, 216)  # The slack is a cell for the snapping and half a cell for one tick's move.

_FEET = np.array(VIEW) // 2 + (0, 14)  # In the view. The camera centres on a body's chest.
_SLACK = np.subtract(WINDOW, VIEW) - CELL


class Format1Camera(NamedTuple):
    """In the pixels of the whole map."""

    origin: np.ndarray  # [2]: the window's corner, for both ticks.
    crops: np.ndarray  # [T, 2]: each tick's view within the window.

    def crop(self, windows: np.ndarray, scale: int = 1) -> list[np.ndarray]:
        """Each tick's view, as a slice of windows [T, H, W, 3] that have `scale` pixels to each of the map's."""
        width, height = VIEW[0] * scale, VIEW[1] * scale
        corners = (self.crops * scale).tolist()
        return [window[y : y + height, x : x + width] for window, (x, y) in zip(windows, corners, strict=True)]


Camera = Format1Camera


def project(tables: Tables, points: np.ndarray) -> np.ndarray:
    """Whole pixels [..., 2] of points on the ground."""
    return np.rint(np.asarray(points, complex)[..., None].view(float) @ tables.projection).astype(int)


def focus(tables: Tables, ticks: State, target: CameraTarget) -> np.ndarray:
    """[T, 2]: the pixel that the camera looks at."""
    if isinstance(target, complex):
        return project(tables, np.full(len(ticks), target))
    if tables.spec.camera:
        return project(tables, np.full(len(ticks), complex(*tables.spec.camera))) + _FEET - np.array(VIEW) // 2
    return project(tables, to_tiles(ticks.position[:, target]))


def follow(tables: Tables, ticks: State, target: CameraTarget) -> Camera:
    """The camera over one update. If its body jumps, the window goes where it lands."""
    corners = focus(tables, ticks, target) - _FEET
    corners = corners.clip(corners[-1] - _SLACK, corners[-1] + _SLACK)
    origin = corners.min(0) // CELL * CELL
    return Camera(origin, corners - origin)
