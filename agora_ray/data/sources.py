"""Opens a game by name for recording. Native games and games with an adapter get the same interface."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from agora_ray import adapter
from agora_ray.data.adapters import AdapterGame, Filming, episode_ticks
from agora_ray.data.captures import recorder
from agora_ray.data.captures.folder import AnyCaptures, Captures, SceneCaptures, create_captures, create_scene_captures
from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode, write_scene_episode
from agora_ray.data.controllers import RANDOM, VARIED, PlayerController, RandomController, VariedController
from agora_ray.errors import AgoraError
from agora_ray.games import find_game
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.game import Game, Split
from agora_ray.world.spec import WorldSpec
from agora_ray.world.worlds import AnySpec

_BOT = "bot"
_FILMED_EPISODES, _FILMING = 100, Filming(4, 2, 6)
_LATER_FRAMES = 8  # At most, in each later episode. Variants of a picture are found from frames that lie far apart.


class NativeSource:
    """A game that is built on the world's own rules, and so can be put into any state."""

    def __init__(self, name: str, game: Game) -> None:
        self.name, self.game = name, game
        self.segments = game.segments

    def has_spec(self, spec: AnySpec | adapter.Spec) -> bool:
        return spec == self.game.spec

    def open(self, path: Path) -> AnyCaptures:
        """Creates a folder of captures, or opens one of the same game."""
        return create_captures(path, self.name, self.game)

    def write(self, captures: AnyCaptures, seed: int, batch: recorder.Plan, learned: Any) -> Iterator[int]:
        """Yields each episode's number once it is written. `learned` is a bundle's engine, for DAgger."""
        assert isinstance(captures, Captures)
        return recorder.record_batch(self.game, captures, seed, batch, learned)


class AdapterSource:
    """A game with an adapter."""

    def __init__(self, name: str, game: adapter.Adapter) -> None:
        self.name, self.game = name, AdapterGame(game)
        self._spec = self.game.schema.spec
        self.segments = {VARIED: 0.45, RANDOM: 0.25} | ({_BOT: 0.3 * len(self.game.bots)} if self.game.bots else {})

    def has_spec(self, spec: AnySpec | adapter.Spec) -> bool:
        return (spec.game if isinstance(spec, EntitySpec) else spec) == self._spec

    def open(self, path: Path) -> AnyCaptures:
        return create_scene_captures(path, self.name, self._spec)

    def write(self, captures: AnyCaptures, seed: int, batch: recorder.Plan, learned: Any) -> Iterator[int]:
        """It ignores `learned`: such a game cannot be put into a learned world's state, so there is no DAgger."""
        assert isinstance(captures, SceneCaptures)
        bots, ticks = list(self.game.bots.values()), episode_ticks(self._spec)
        gap = math.ceil(ticks / _LATER_FRAMES)
        for number, (segment, stratum) in batch.items():

            def way(
                kind: adapter.Kind, rng: np.random.Generator, segment: str = segment, stratum: int = stratum
            ) -> PlayerController:
                if segment == RANDOM:
                    return RandomController(self._spec, kind, rng)
                return VariedController(self._spec, kind, rng, bots[stratum % len(bots)] if segment == _BOT else None)

            later = Filming(film=range(number % gap, ticks, gap))
            filming = _FILMING if number < _FILMED_EPISODES else later
            trajectory, frames = self.game.play(Split.TRAINING, (seed, number), way, filming)
            episode = SceneEpisode(segment, trajectory, list(map(PackedFrame.of, frames)))
            write_scene_episode(captures.episode_path(seed, number), episode)
            yield number


def open_source(name: str) -> NativeSource | AdapterSource:
    game = find_game(name)
    return NativeSource(name, game) if isinstance(game.spec, WorldSpec) else AdapterSource(name, game)


def check_source(source: NativeSource | AdapterSource, spec: AnySpec) -> None:
    """That a bundle of this spec was trained on it."""
    if isinstance(spec, WorldSpec) and spec.traced and isinstance(source, AdapterSource):
        raise AgoraError(
            "this bundle has format 1, which plays but cannot be compared with an adapter: record and train anew"
        )
    if not source.has_spec(spec):
        raise AgoraError(f"the bundle has the spec {spec.name} {spec.id}, and {source.name} has another")
