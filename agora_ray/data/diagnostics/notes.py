"""A note says what looks wrong, and where to see it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from agora_ray.data.captures.scenes import PackedFrame
from agora_ray.world.entities.schema import Schema
from agora_ray.world.entities.trajectory import Trajectory


class Severity(IntEnum):
    NOTE = 0
    MISTAKE = 1  # Beyond doubt. In an engine's files it is a fault.
    FATAL = 2  # It leaves nothing to train on.


@dataclass(frozen=True, eq=False)
class NamedEpisode:
    """`name` and `first_tick` are what the user knows it by."""

    name: str
    first_tick: int
    trajectory: Trajectory
    frames: list[PackedFrame]


class SceneView(NamedTuple):
    """A decoded frame, with the scene that it should show."""

    episode: NamedEpisode
    tick: int
    player: int
    pixels: np.ndarray  # uint8 [height, width, 3]


@dataclass(frozen=True)
class Note:
    text: str
    kinds: tuple[str, ...] = ()
    episode: NamedEpisode | None = None
    tick: int = 0
    entity: int | None = None  # The id to mark.
    severity: Severity = Severity.NOTE
    view: SceneView | None = None  # The frame that shows it.
    region: np.ndarray | None = None  # [2, 2]: corners to mark, in the pixels of the spec's frame.

    def __str__(self) -> str:
        when = [f"tick {self.episode.first_tick + self.tick} of {self.episode.name}"] if self.episode else []
        where = ", on ".join(filter(None, [", ".join(self.kinds), *when]))
        return f"{where}: {self.text}" if where else self.text


def note_on_row(schema: Schema, episode: NamedEpisode, row: int, text: str, severity: Severity = Severity.NOTE) -> Note:
    trajectory = episode.trajectory
    tick = int(trajectory.tick[row])
    if trajectory.kind[row] == schema.world_kind:
        return Note(text, (), episode, tick, None, severity)
    return Note(text, (schema.kinds[trajectory.kind[row]].name,), episode, tick, int(trajectory.id[row]), severity)


def note_on_view(schema: Schema, view: SceneView, text: str, severity: Severity = Severity.NOTE) -> Note:
    """It marks the player whose view it is."""
    trajectory = view.episode.trajectory
    kind = schema.kinds[trajectory.kind[trajectory.id == view.player][0]]
    return Note(text, (kind.name,), view.episode, view.tick, view.player, severity, view)
