"""Runs the models in the caller's own process: a bundle's networks, or for comparison its source game."""

import os
import sys
import threading
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from agora_ray.bundle import Bundle, load_bundle
from agora_ray.bundle.large import enlarged
from agora_ray.client.driver import Models
from agora_ray.errors import AgoraError
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.game import source_engine
from agora_ray.world.spec import WorldSpec as RuleSpec
from agora_ray.world.steering import SteeredRollout
from agora_ray.world.view import CameraTarget
from agora_ray.world.worlds import AnyState, join_states, rules_of

if TYPE_CHECKING:
    from agora_ray.inference.renderers import AnyRenderer
    from agora_ray.inference.view_cache import ViewCache

_shared: "weakref.WeakValueDictionary[tuple[str, str], Networks]" = weakref.WeakValueDictionary()


def _after_fork() -> None:
    """Vector environments fork. A child has none of its parent's threads, and would wait for them for ever."""
    _shared.clear()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


os.register_at_fork(after_in_child=_after_fork)


class _LocalModels:
    def __init__(self, bundle_id: str, engine: Any) -> None:
        self.bundle_id, self.rules, self.engine = bundle_id, engine.rules, engine

    def rollout(self, worlds: AnyState, steering: np.ndarray) -> AnyState:
        rollout = SteeredRollout(worlds, steering)
        for state, held in rollout:
            rollout.ticks.append(self.engine.update(state, held))
        return join_states(rollout.ticks)


class Networks(_LocalModels):
    def __init__(self, bundle: Bundle, device: str = "cpu") -> None:
        from agora_ray.inference.simulator import Simulator

        super().__init__(bundle.id, Simulator(bundle, device).engine)
        self._bundle, self._device = bundle, device
        self._rendering = threading.Lock()

    @classmethod
    def shared(cls, bundle: Bundle, device: str = "cpu") -> "Networks":
        """The one copy that all of a process's environments use."""
        networks = _shared[bundle.id, device] = _shared.get((bundle.id, device)) or cls(bundle, device)
        return networks

    def render(self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget]) -> list[np.ndarray]:
        with self._rendering:
            view_renderer, view_cache = self._renderer
            by_update = map(view_renderer.render, view_cache.jobs(history_key, ticks, targets))
            return [np.concatenate(frames) for frames in zip(*by_update, strict=True)]

    @cached_property
    def _renderer(self) -> "tuple[AnyRenderer, ViewCache]":
        from agora_ray.inference.renderers import renderer_of
        from agora_ray.inference.view_cache import ViewCache

        return renderer_of(self._bundle, self._device), ViewCache()


def source_models(game: Any, bundle: Bundle | None) -> Models:
    """`game` is a name that `agora record` takes, an adapter's class or an adapter."""
    from agora_ray.client.envs.real_game import RealGame
    from agora_ray.games import find_game

    source = find_game(game) if isinstance(game, str) else game() if isinstance(game, type) else game
    if not hasattr(source, "spec"):
        raise AgoraError(f"game cannot be {game!r}: give a game's name, an adapter's class or an adapter")
    if isinstance(source.spec, RuleSpec):
        bundle = bundle or load_bundle()
        return SourceGame(enlarged(bundle) if source.spec.large else bundle, source)
    if bundle is None:
        return RealGame(source, None, None)
    if not isinstance(bundle.spec, EntitySpec):
        raise AgoraError(f"{source.spec.name} has an adapter, and this bundle was not learned whole from one")
    return RealGame(source, bundle.spec, bundle.parts["simulation"].tensors["fitted.statistics.teleport"])


class SourceGame(_LocalModels):
    def __init__(self, bundle: Bundle, game: Any) -> None:
        self._game, self._viewport = game, bundle.viewport
        if game.spec != bundle.spec:
            raise AgoraError(f"{game.spec.name} is not the game of this bundle, which is of {bundle.spec.name}")
        rules: Any = rules_of(bundle.spec, bundle.levels)
        super().__init__(game.spec.name, source_engine(game, rules))

    def render(self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget]) -> list[np.ndarray]:
        return [np.stack([self._frame(ticks, row, target) for row in range(len(ticks))]) for target in targets]

    def _frame(self, ticks: AnyState, row: int, target: CameraTarget) -> np.ndarray:
        """As much of the game's view as the bundle's shows, at that one's size."""
        wanted, drawn = self._viewport, self._game.viewport
        margin = np.maximum(np.subtract(drawn.size, np.multiply(wanted.size, drawn.zoom / wanted.zoom)) / 2, 0)
        picture = Image.fromarray(self._game.draw(ticks, row, target))
        return np.asarray(picture.resize(wanted.size, Image.Resampling.BOX, (*margin, *(drawn.size - margin))))
