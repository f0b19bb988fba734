"""A multiplayer game server whose physics, monsters and pixels come from trained networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agora_ray.errors import AgoraError

if TYPE_CHECKING:
    from agora_ray.sdk.cluster import Cluster, connect
    from agora_ray.sdk.results import Event, Step, WorldState
    from agora_ray.sdk.session import Session

__all__ = ["AgoraError", "Cluster", "Event", "Session", "Step", "WorldState", "connect"]

# Loaded on first use, because they bring Ray with them.
_HOMES = {
    "Cluster": "cluster",
    "connect": "cluster",
    "Event": "results",
    "Step": "results",
    "WorldState": "results",
    "Session": "session",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"agora_ray.sdk.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
