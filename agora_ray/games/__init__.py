"""Source games: what is recorded, and what the networks are judged against. Serving never imports them."""

import importlib
import runpy
from pathlib import Path

from agora_ray.errors import AgoraError
from agora_ray.world.game import Game

BUILT_IN = {"cinderkeep": "agora_ray.games.cinderkeep.game:Cinderkeep"}


def load_game(name: str) -> Game:
    """By a built-in name, `module:Class` or `file.py:Class`."""
    source, _, attribute = BUILT_IN.get(name, name).rpartition(":")
    if not source:
        raise AgoraError(f"there is no game {name!r}: give {', '.join(BUILT_IN)}, module:Class or file.py:Class")
    if source.endswith(".py") and not Path(source).is_file():
        raise AgoraError(f"there is no file {source}")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except ImportError as error:
        raise AgoraError(f"cannot import the game {name!r}: {error}") from error
    if attribute not in names:
        raise AgoraError(f"{source} has no class {attribute!r}")
    return names[attribute]()
