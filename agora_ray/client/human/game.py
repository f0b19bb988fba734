"""Steps a real game by people's controls, draws their views, and writes each episode."""

import secrets
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from agora_ray import adapter
from agora_ray.client.envs.real_game import RealGame
from agora_ray.data.adapters import EpisodeCamera, Filming
from agora_ray.data.captures.folder import HUMAN, SceneCaptures
from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode, write_scene_episode
from agora_ray.world.entities.engine import PAUSE_SECONDS, TickOutcome
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.spec import MAX_SLOTS, EntitySpec
from agora_ray.world.entities.state import ANY_KIND, EntityState
from agora_ray.world.game import Split
from agora_ray.world.state import NONE, SEATS
from agora_ray.world.view import TICKS_PER_UPDATE

MAX_MINUTES = 15  # Of an episode, which is held in memory until it ends.
_STILL_SECONDS = 3


class RecordedGame(RealGame):
    """Seat `i` has the game's `i`th player. Those that nobody plays stand idle."""

    rules: EntityRules

    def __init__(self, game: adapter.Adapter, captures: SceneCaptures) -> None:
        super().__init__(game, None, None)
        self._captures, self.written = captures, 0
        self._seats: Collection[int] = ()
        self._ticks, self._is_open = 0, False
        self._midway: list[np.ndarray] = []
        self.state = EntityState.empty(self._spec)
        self.begin()

    @property
    def is_under_way(self) -> bool:
        return len(self._writer) > 1

    def begin(self) -> None:
        """Starts a new episode, and saves any that is under way."""
        self.finish()
        before = self.state
        self.restart(secrets.randbelow(2**29) * 4 + Split.TRAINING)
        self.state = state = EntityState.empty(self._spec)
        state.tick[:], state.stage[:] = before.tick, before.stage + 1
        self.rules.begin(state, everyone=True)
        rate = self._spec.game.tick_rate
        self._last_tick = round(60 * MAX_MINUTES * rate)
        filming = Filming(4, 2, 24, range(0, self._last_tick, round(_STILL_SECONDS * rate) or 1))
        self._camera = EpisodeCamera(self._source, filming, np.random.default_rng())

    def finish(self) -> None:
        if self._is_open:
            self._is_open = False
            frames = list(map(PackedFrame.of, self._camera.frames()))
            write_scene_episode(self._captures.next_played_path(), SceneEpisode(HUMAN, self._writer.finish(), frames))
            self.written += 1

    def update(self, seats: Collection[int]) -> tuple[EntityState, list[np.ndarray]]:
        """By the controls in `state`. Returns its two ticks, and each seat's frames of them."""
        if self.state.over[0] and self.state.waited[0] >= PAUSE_SECONDS * self._spec.tick_rate / TICKS_PER_UPDATE:
            self.begin()
        self.state.wishes[0] = [ANY_KIND if seat in seats else NONE for seat in range(SEATS)]
        self._seats, self._ticks, self._midway = seats, 0, []
        ticks = self._engine.update(self.state)
        self.state.over[0] |= len(self._writer) >= self._last_tick
        clips = self.views(seats)
        for clip, first in zip(clips, self._midway, strict=False):
            clip[0] = first[0]
        if self.state.over[0]:
            self.finish()
        return ticks, clips

    def views(self, seats: Collection[int]) -> list[np.ndarray]:
        return self.render("", EntityState.join([self.state] * TICKS_PER_UPDATE), list(seats))

    def _spec_for_start(self) -> EntitySpec:
        """A level may be larger than those that were tried."""
        slots = min(max(self._spec.slots, SEATS + 2 * len(self._writer.last_rows())), MAX_SLOTS)
        layers, height, width = map(max, self._spec.map_shape, self._writer.tiles.shape)
        return replace(self._spec, slots=slots, map_shape=(layers, height, width))

    def _tick(
        self, rows: np.ndarray, world: np.ndarray, timers: np.ndarray, tiles: np.ndarray, keys: np.ndarray
    ) -> TickOutcome:
        if self._ticks == (self._spec.update_ticks + 1) // 2:
            self._midway = self.views(self._seats)
        self._camera.shoot(len(self._writer) - 1, self._writer)
        self._is_open = False  # If the adapter fails, the writer holds half a tick.
        outcome = super()._tick(rows, world, timers, tiles, keys)
        self._ticks, self._is_open = self._ticks + 1, True
        return outcome
