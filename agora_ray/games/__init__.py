"""Loads source games, which the networks learn from and are scored against. Serving never imports them."""

import importlib
import inspect
import runpy
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from agora_ray import adapter
from agora_ray.errors import AgoraError
from agora_ray.world.game import Game
from agora_ray.world.spec import WorldSpec

ENTRY_POINTS = "agora_ray.games"
BUILT_IN = {
    "cinderkeep": "agora_ray.games.cinderkeep.game:Cinderkeep",
    "cinderkeep-large": "agora_ray.games.cinderkeep.game:LargeCinderkeep",
}


def installed_games() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS)} | BUILT_IN


def load_game(name: str) -> Game:
    """A game that is built on the world's own rules, not an adapter, and so can be put into any state."""
    game = find_game(name)
    if not isinstance(game.spec, WorldSpec):
        raise AgoraError(f"{name} has an adapter, which can record it but cannot stand in for the learned world")
    return game


def find_game(name: str) -> Any:
    """By a name that is built in or that a package gives as an entry point, `module:Class` or `file.py:Class`."""
    named = installed_games()
    source, _, attribute = named.get(name, name).rpartition(":")
    if name.endswith(".py"):
        raise AgoraError(f"name the class too, as {name}:Class")
    if not source:
        raise AgoraError(
            f"there is no game {name!r}: give {', '.join(sorted(named))}, module:Class, file.py:Class or a folder"
        )
    if source.endswith(".py") and not Path(source).is_file():
        raise AgoraError(f"there is no file {source}")
    if name not in named:  # It may import the files beside it, as a script does.
        sys.path.append(str(Path(source).absolute().parent))
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except ImportError as error:
        ours = source.startswith(__name__)  # Each of these has an extra of its own name.
        cure = f": pip install 'agora-ray[{source.rpartition('.')[2]}]'" if ours else ""
        raise AgoraError(f"cannot import the game {name!r} ({error}){cure}") from error
    if attribute not in names:
        raise AgoraError(f"{source} has no class {attribute!r}")
    try:
        inspect.signature(names[attribute]).bind()
    except TypeError:
        raise AgoraError(f"{attribute} must be a class that takes no arguments") from None
    game = names[attribute]()
    if not isinstance(getattr(game, "spec", None), WorldSpec | adapter.Spec):
        raise AgoraError(f"{attribute} needs a `spec`, which is an agora_ray.adapter.Spec")
    return game
