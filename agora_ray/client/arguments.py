"""Converts callers' arguments into the plain values that are then validated."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from agora_ray.errors import AgoraError
from agora_ray.world.directing import check_body, check_point
from agora_ray.world.view import CameraTarget
from agora_ray.world.worlds import AnySpec, AnyState

MIN_SIDE, MAX_SIDE = 8, 2048  # Of a script's frames, in pixels.


def plain(value: object, depth: int = 4) -> Any:
    """Turns arrays, tensors, tuples, sets and numpy's numbers into JSON's lists and numbers."""
    if depth and isinstance(value, list | tuple | set | range):
        return [plain(item, depth - 1) for item in value]
    if depth and isinstance(value, Mapping):
        return {key: plain(item, depth - 1) for key, item in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def read_camera(spec: AnySpec, state: AnyState, camera: object) -> CameraTarget:
    value = plain(camera)
    return check_point(spec, value) if isinstance(value, list) else check_body(state, value)


def read_size(size: object) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = None if isinstance(size, set) else plain(size)
    if isinstance(sides, list) and len(sides) == 2 and all(type(s) is int and MIN_SIDE <= s <= MAX_SIDE for s in sides):
        return sides[0], sides[1]
    wanted = f"a width and a height, each a whole number from {MIN_SIDE} to {MAX_SIDE}, such as (160, 120)"
    raise AgoraError(f"size cannot be {size!r}: give {wanted}")


def name_camera(target: CameraTarget) -> int | tuple[float, float]:
    return (target.real, target.imag) if isinstance(target, complex) else target


def import_optional(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise AgoraError(f"this needs {module}: pip install 'agora-ray[notebook]'") from None
