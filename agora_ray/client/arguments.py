"""Converts callers' arguments into the plain values that are then validated."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from agora_ray.errors import AgoraError
from agora_ray.world.directing import check_body, check_point
from agora_ray.world.prefix import CameraTarget
from agora_ray.world.worlds import AnySpec, AnyState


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


def name_camera(target: CameraTarget) -> int | tuple[float, float]:
    return (target.real, target.imag) if isinstance(target, complex) else target


def import_optional(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise AgoraError(f"this needs {module}: pip install 'agora-ray[notebook]'") from None
