"""Plays episodes of a game through its adapter."""

import inspect
import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from agora_ray import adapter
from agora_ray.data.controllers import PlayerController, Way, bots_of
from agora_ray.errors import AgoraError
from agora_ray.world.entities.schema import checked, schema_of
from agora_ray.world.entities.trajectory import Trajectory, TrajectoryWriter
from agora_ray.world.game import Split

_SECONDS, _LEAST_TICKS, _MOST_TICKS = 30, 1000, 3600  # Of an episode that does not end by itself.
_METHODS = {"reset": ("seed",), "step": ("controls",), "scene": (), "frame": ("player",)}


class RecordedFrame(NamedTuple):
    tick: int
    player: int  # The id of whose view it is.
    pixels: np.ndarray  # uint8 [height, width, 3]


class Filming(NamedTuple):
    """Which ticks of an episode get a frame."""

    clips: int = 0  # Spread evenly over it.
    length: int = 1
    novelties: int = 0  # More single frames, each taken when a pose first shows.
    film: range = range(0)  # And these ticks, from the first player.


def episode_ticks(spec: adapter.Spec) -> int:
    return min(max(math.ceil(_SECONDS * spec.tick_rate), _LEAST_TICKS), _MOST_TICKS)


def check_frame(spec: adapter.Spec, frame: object) -> np.ndarray:
    pixels = np.asarray(frame)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        raise AgoraError(f"a frame must be uint8 [height, width, 3], and this is {pixels.dtype} {list(pixels.shape)}")
    check_shape(spec, pixels.shape[1], pixels.shape[0])
    return pixels[..., :3].copy()


def check_shape(spec: adapter.Spec, width: float, height: float) -> None:
    if not height or abs(width * spec.frame[1] / (height * spec.frame[0]) - 1) > 0.02:
        raise AgoraError(
            f"frames are {width:g}x{height:g}, which is another shape than the spec's {spec.frame[0]}x{spec.frame[1]}: "
            "they may be scaled, but not cropped or given borders"
        )


class AdapterGame:
    """Checks what the adapter gives. Its errors name the seed and the tick."""

    def __init__(self, game: adapter.Adapter) -> None:
        for method, arguments in _METHODS.items():
            try:
                inspect.signature(getattr(game, method)).bind(*arguments)
            except (AttributeError, TypeError):
                raise AgoraError(f"the adapter needs the method {method}({', '.join(['self', *arguments])})") from None
        self.game, self.schema, self.bots = game, schema_of(checked(game.spec)), bots_of(game)
        self.map_replaced = False  # Whether that has ended any episode.

    def play(
        self, split: Split, keys: tuple[int, ...], way: Way, filming: Filming | None = None
    ) -> tuple[Trajectory, list[RecordedFrame]]:
        """The episode that `keys` seed. No keys give an episode of one split the seed of another's."""
        rng, camera_rng = np.random.default_rng([split, *keys]).spawn(2)
        seed = int(rng.integers(2**29)) * 4 + split  # Games take seeds of 31 bits.
        writer, camera = TrajectoryWriter(self.schema), EpisodeCamera(self, filming or Filming(), camera_rng)
        controllers: dict[Hashable, PlayerController] = {}
        last, tick = episode_ticks(self.schema.spec), 0
        self.game.reset(seed)
        try:
            for tick in range(last + 1):
                scene = self.game.scene()
                writer.add_scene(scene)
                if writer.over and not tick:
                    raise AgoraError("the episode is over as it starts, or has no player")
                if writer.over or tick == last:
                    break
                camera.shoot(tick, writer)
                for player in writer.players:
                    if player not in controllers:
                        controllers[player] = way(writer.kind_of(player), rng)
                self.step(writer, {player: controllers[player](lambda: scene, player) for player in writer.players})  # noqa: B023
        except AgoraError as error:
            raise AgoraError(f"with seed {seed}, on tick {tick}: {error}") from error
        self.map_replaced |= writer.map_replaced
        return writer.finish(), camera.frames()

    def step(self, writer: TrajectoryWriter, controls: Mapping[Hashable, adapter.Controls]) -> None:
        writer.add_controls(controls)
        used = self.game.step(dict(controls))
        are_controls = isinstance(used, Mapping) and all(isinstance(each, adapter.Controls) for each in used.values())
        if used is not None and not are_controls:
            raise AgoraError("step() must return nothing, or a dict of Controls by id")
        writer.add_controls(used or {})


class EpisodeCamera:
    def __init__(self, source: AdapterGame, filming: Filming, rng: np.random.Generator) -> None:
        self._source, self._filming, self._rng = source, filming, rng
        self._clips: list[list[RecordedFrame]] = []
        self._novelties: list[RecordedFrame] = []
        self._open: tuple[list[RecordedFrame], Hashable] | None = None
        self._seen: set[tuple[float, ...]] = set()
        self._stretch = max(filming.length, math.ceil(source.schema.spec.tick_rate / 2))
        self._phase = int(rng.integers(self._stretch))

    def shoot(self, tick: int, writer: TrajectoryWriter) -> None:
        clips, length, novelties, film = self._filming
        if tick in film:
            self._novelties.append(self._frame(tick, writer, writer.players[0]))
        if not clips:
            return
        # Reservoir sampling, since the episode's length is not known until it ends.
        stretch, within = divmod(tick - self._phase, self._stretch)
        if (within == 0 or tick == 0) and not self._open:
            place = len(self._clips) if len(self._clips) < clips else self._rng.integers(stretch + 2)
            if place < clips:
                self._open = [], writer.players[self._rng.integers(len(writer.players))]
                self._clips[place : place + 1] = [self._open[0]]
        if self._open:
            clip, player = self._open
            if player in writer.players:
                clip.append(self._frame(tick, writer, player))
            if len(clip) == length or player not in writer.players:
                self._open = None
        elif len(self._novelties) < novelties and (new := writer.poses() - self._seen) and self._rng.random() < 0.3:
            self._seen |= new
            self._novelties.append(self._frame(tick, writer, writer.players[0]))

    def frames(self) -> list[RecordedFrame]:
        frames = [*self._novelties, *(frame for clip in self._clips for frame in clip)]
        return sorted(frames, key=lambda frame: frame.tick)

    def _frame(self, tick: int, writer: TrajectoryWriter, player: Hashable) -> RecordedFrame:
        return RecordedFrame(
            tick, writer.id_of(player), check_frame(self._source.schema.spec, self._source.game.frame(player))
        )
