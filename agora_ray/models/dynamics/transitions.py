"""The rows of many worlds on one tick each, with what each row senses and what becomes of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from agora_ray.world.entities.rows import RowView, view_rows
from agora_ray.world.entities.schema import Schema


class TransitionView(NamedTuple):
    """`Transitions`, as kernels take them."""

    rows: RowView
    starts: np.ndarray
    world: np.ndarray
    timers: np.ndarray
    neighbours: np.ndarray
    parent: np.ndarray
    rank: np.ndarray
    idle_distance: np.ndarray
    tiles: np.ndarray
    surroundings: np.ndarray
    outcome: np.ndarray


@dataclass
class Transitions:
    """Rows are grouped by world, and each group ends with the world's own row. senses.py makes these."""

    rows: np.ndarray
    world: np.ndarray  # By row.
    timers: np.ndarray  # [worlds, 2, kinds]: see `advance_timers`.
    # [rows, neighbours]: the nearest player, and then the nearest others, or -1. The world's are near players.
    neighbours: np.ndarray
    parent: np.ndarray  # The row of what made it, or -1.
    leader: np.ndarray  # [worlds]: the row of its first player.
    rank: np.ndarray  # bool [rows, 2]: whether it is the newest of its kind, and whether the oldest.
    idle_distance: np.ndarray  # To the nearest player, if it has been still for a second, or since the start. Or 0.
    tiles: np.ndarray  # [rows, PROBES, layers]
    surroundings: np.ndarray  # [rows, SURROUNDINGS], or no columns in a game without tiles.
    # float32 [rows, columns + 1 + child kinds]: the next values, whether it goes, and how many children of each kind
    # it has. A world goes when its game is over. The phases fill this in turn.
    outcome: np.ndarray
    cache: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def starts(self) -> np.ndarray:
        """[worlds + 1]: each one's first row."""
        return np.searchsorted(self.world, np.arange(len(self.timers) + 1, dtype=self.world.dtype))

    @property
    def world_rows(self) -> np.ndarray:
        return self.starts[1:] - 1

    @cached_property
    def view(self) -> TransitionView:
        return TransitionView(view_rows(self.rows), *(getattr(self, name) for name in TransitionView._fields[1:]))


class Asked(NamedTuple):
    """`Queries`, as kernels take them. Except for births, all but `index` are empty."""

    rows: np.ndarray
    child: np.ndarray
    sibling: np.ndarray
    elder: np.ndarray


_NO_BIRTHS = np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 0))


@dataclass(frozen=True)
class Queries:
    """The rows that a phase is asked about. A birth's is its parent's."""

    index: np.ndarray
    child: np.ndarray | None = None  # The child's kind.
    sibling: np.ndarray | None = None  # How many of that kind its parent had before it, on this tick.
    # [births, columns + 1]: the values of the parent's child before it, and its kind plus 1. Zeros for the first.
    elder: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Queries":
        return Queries(
            self.index[rows], *(None if each is None else each[rows] for each in (self.child, self.sibling, self.elder))
        )

    @property
    def view(self) -> Asked:
        index = np.ascontiguousarray(self.index, np.int64)
        if self.child is None:
            return Asked(index, *_NO_BIRTHS)
        child, sibling = (np.ascontiguousarray(each, np.int64) for each in (self.child, self.sibling))
        return Asked(index, child, sibling, np.ascontiguousarray(self.elder, float))


def respawning(schema: Schema, outcome: np.ndarray) -> np.ndarray:
    return outcome[:, schema.columns + 1 + schema.world_kind] > 0


def is_unseen(schema: Schema, outcome: np.ndarray) -> np.ndarray:
    """By row, whether no scene shows how it moved on this tick, because it went or respawned."""
    return (outcome[:, schema.columns] > 0) | respawning(schema, outcome)
