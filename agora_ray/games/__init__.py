"""Source games: what is recorded, and what the networks are judged against. Serving never imports them."""

import importlib
import runpy
from importlib.metadata import entry_points
from pathlib import Path

from agora_ray.errors import AgoraError
from agora_ray.world.game import Game

ENTRY_POINTS = "agora_ray.games"
BUILT_IN = {"cinderkeep": "agora_ray.games.cinderkeep.game:Cinderkeep"}


def load_game(name: str) -> Game:
    """By a name that is built in or that a package gives as an entry point, `module:Class` or `file.py:Class`."""
    named = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)} | BUILT_IN
    source, _, attribute = named.get(name, name).rpartition(":")
    if not source:
        raise AgoraError(f"there is no game {name!r}: give {', '.join(sorted(named))}, module:Class or file.py:Class")
    if source.endswith(".py") and not Path(source).is_file():
        raise AgoraError(f"there is no file {source}")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except ImportError as error:
        raise AgoraError(f"cannot import the game {name!r}: {error}") from error
    if attribute not in names:
        raise AgoraError(f"{source} has no class {attribute!r}")
    return names[attribute]()
