"""A multiplayer game server whose physics, monsters and pixels come from trained networks."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from agora_ray.errors import AgoraError
from agora_ray.registration import register_when_imported

if TYPE_CHECKING:
    from agora_ray.client.clip import Clip
    from agora_ray.client.cluster import Cluster, connect
    from agora_ray.client.envs.environments import gym_env, parallel_env
    from agora_ray.client.envs.vector import vector_env
    from agora_ray.client.learned_game import LearnedGame
    from agora_ray.client.recording import Recording, Snapshot
    from agora_ray.client.results import Event, Step, WorldState
    from agora_ray.client.session import Session

__all__ = [
    "AgoraError",
    "Clip",
    "Cluster",
    "Event",
    "LearnedGame",
    "Recording",
    "Session",
    "Snapshot",
    "Step",
    "WorldState",
    "connect",
    "gym_env",
    "parallel_env",
    "vector_env",
]

_NEEDS_WSL = (
    "agora-ray runs on Linux and macOS. On Windows it needs WSL: run `wsl --install`, then install it inside WSL"
)

# The API's names, by their module in agora_ray.client. Each is imported on first use, because some load Ray or torch.
_MODULES = {
    "clip": ("Clip",),
    "cluster": ("Cluster", "connect"),
    "envs.environments": ("gym_env", "parallel_env"),
    "envs.vector": ("vector_env",),
    "learned_game": ("LearnedGame",),
    "recording": ("Recording", "Snapshot"),
    "results": ("Event", "Step", "WorldState"),
    "session": ("Session",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            if sys.platform == "win32":
                raise AgoraError(_NEEDS_WSL)
            return getattr(import_module(f"agora_ray.client.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_when_imported()
