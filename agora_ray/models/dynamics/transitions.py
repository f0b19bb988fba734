"""The rows of many worlds on one tick each, with what each row senses and what becomes of it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.tiles import DIRECTIONS, room, tiles_at
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import ANGLE, Schema, X, Y

_PATCH = (np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]).ravel()
_CORNERS = np.array([[0, 2], [0, 3], [1, 2], [1, 3]])  # As pairs of directions.
PROBES = len(_PATCH) + 3 + len(DIRECTIONS) + len(_CORNERS)
AHEAD = len(_PATCH) + 2  # The probe that lies one more step on.
_FAR = 1 << 20
_INDEX_BITS = 11
_SIGHT = 1.5  # Typical bodies. Past the nearest player and one other, what is further away is not seen.
_CROWD = 24  # The nearest, from which neighbours are picked.
_INDEX = (1 << _INDEX_BITS) - 1
_NONE, _OUT_OF_SIGHT = np.int32((_FAR - 1) << _INDEX_BITS), int(1025 + 16 * _SIGHT) << _INDEX_BITS


@dataclass
class Transitions:
    """Rows are grouped by world, and each group ends with the world's own row."""

    rows: np.ndarray
    world: np.ndarray  # By row.
    timers: np.ndarray  # [worlds, 2, kinds]: see `advance_timers`.
    # [rows, neighbours]: the nearest player, and then the nearest others, or -1. The world's are near players.
    neighbours: np.ndarray
    parent: np.ndarray  # The row of what made it, or -1.
    leader: np.ndarray  # [worlds]: the row of its first player.
    rank: np.ndarray  # bool [rows, 2]: whether it is the newest of its kind, and whether the oldest.
    tiles: np.ndarray  # [rows, PROBES, layers]
    room: np.ndarray  # [rows, 4, 2]: along the middle, and the least of all three rays.
    # [rows, columns + 1 + child kinds]: the next values, whether it goes, and how many children of each kind it has.
    # A world goes when its game is over. The stages fill this in turn.
    outcome: np.ndarray
    cache: dict[Any, Any] = field(default_factory=dict)

    @property
    def world_rows(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.world, append=len(self.timers)))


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


def respawning(schema: Schema, outcome: np.ndarray) -> np.ndarray:
    return outcome[:, schema.columns + 1 + schema.world_kind] > 0


def is_unseen(schema: Schema, outcome: np.ndarray) -> np.ndarray:
    """By row, whether no scene shows how it moved on this tick, because it went or respawned."""
    return (outcome[:, schema.columns] > 0) | respawning(schema, outcome)


def sense(
    schema: Schema, statistics: Statistics, rows: np.ndarray, world: np.ndarray, timers: np.ndarray, tiles: np.ndarray
) -> Transitions:
    """`tiles` has each world's map. This changes `rows`: the world's stands where its first player does."""
    kind = rows["kind"]
    last = np.flatnonzero(kind == schema.world_kind)
    first = np.concatenate([[0], last[:-1] + 1])
    leader = np.minimum.reduceat(np.where(schema.is_player[kind], np.arange(len(rows)), last[world]), first)
    rows["values"][last, : ANGLE + 1] = rows["values"][leader, : ANGLE + 1]
    for name in ("steps", "move", "aim", "buttons", "last_move", "last_buttons", "heading"):
        rows[name][last] = rows[name][leader]

    place = points(rows["values"])
    outcome = np.zeros((len(rows), schema.columns + 1 + statistics.child_kinds))
    outcome[:, : schema.columns] = rows["values"]
    ahead = place + rows["steps"][:, 0]
    outcome[:, X], outcome[:, Y] = ahead.real, ahead.imag

    key = world.astype(np.int64) << 32
    order = np.argsort(key + rows["id"])
    found = order[np.searchsorted(key + rows["id"], key + rows["parent"], sorter=order) % len(rows)]
    parent = np.where((rows["id"][found] == rows["parent"]) & (world[found] == world) & (rows["parent"] > 0), found, -1)
    group = world * (schema.world_kind + 1) + kind
    newest, oldest = np.zeros(group.max() + 1, np.int32), np.full(group.max() + 1, 2**31 - 1, np.int32)
    np.maximum.at(newest, group, rows["id"])
    np.minimum.at(oldest, group, rows["id"])
    rank = np.stack([newest[group], oldest[group]], 1) == rows["id"][:, None]

    neighbours = _neighbours(schema, statistics, rows, ahead, world, first, last)
    body = kind.copy()
    body[last] = kind[leader]
    probes, gaps = _tiles(schema, statistics, rows, body, place, world, tiles)
    return Transitions(rows, world, timers, neighbours, parent, leader, rank, probes, gaps, outcome)


def _neighbours(
    schema: Schema,
    statistics: Statistics,
    rows: np.ndarray,
    ahead: np.ndarray,
    world: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
) -> np.ndarray:
    """By the gap between boxes, each grown by its step. Keys end in the index, so ties fall alike in any batch."""
    count, kind, step = int(statistics.neighbours[0]), rows["kind"], rows["steps"][:, 0]
    slot, width = np.arange(len(kind)) - first[world], max(int((last - first).max()) + 1, count)

    def padded(values: np.ndarray, fill: float) -> np.ndarray:
        table = np.full((len(first), width), fill, values.dtype)
        table[world, slot] = values
        return table

    scale = 16 / schema.body
    gap = np.full((len(first), width, width), -np.inf, np.float32)
    for axis, (along, speed) in enumerate(((ahead.real, step.real), (ahead.imag, step.imag))):
        sizes = along, schema.half_size[kind, axis] + np.abs(speed), statistics.wrap[kind, axis]
        middle, reach, wrap = (padded((each * scale).astype(np.float32), 0) for each in sizes)
        apart = np.abs(middle[:, None] - middle[..., None])
        if wrap.any():  # What is about to wrap may hit what is at the other edge.
            beyond = np.abs(apart - wrap[:, None])
            apart = np.minimum(apart, np.minimum(beyond, beyond.swapaxes(1, 2)))
        np.maximum(gap, apart - reach[:, None] - reach[..., None], out=gap)
    kinds = padded(kind, schema.world_kind)
    gap += (kinds[:, None] == kinds[..., None]) * np.float32(16)  # Its own kind seldom matters.
    distance = np.clip(gap + 1024, 0, _FAR - 2).astype(np.int32)
    unseen = (kinds == schema.world_kind)[:, None] | np.eye(width, dtype=bool)
    keys = np.where(unseen, _NONE, distance << _INDEX_BITS | np.arange(width, dtype=np.int32))
    player = np.where(schema.is_player[kinds][:, None], keys, _NONE).min(-1)
    keys[keys == player[..., None]] = _NONE
    nearest = np.concatenate([player[world, slot, None], _varied(keys[world, slot], kinds[world], count - 1)], -1)
    to_player = np.where((player == _NONE) | (kinds == schema.world_kind), _NONE, player >> _INDEX_BITS << _INDEX_BITS)
    nearest[last] = np.sort(to_player | np.arange(width, dtype=np.int32), -1)[:, :count]
    nearest[last, 2:] = np.where(nearest[last, 2:] < _OUT_OF_SIGHT, nearest[last, 2:], _NONE)
    return np.where(nearest >= _NONE, -1, first[world, None] + (nearest & _INDEX)).astype(np.int32)


def _varied(keys: np.ndarray, kinds: np.ndarray, count: int) -> np.ndarray:
    """Of each row's keys, the nearest of each kind come before the next of any. Or a crowd would hide a shot."""
    keys = np.sort(keys, -1)[:, :_CROWD]
    keys[:, 1:][keys[:, 1:] >= _OUT_OF_SIGHT] = _NONE
    if keys.shape[1] > count and len(crowded := np.flatnonzero(keys[:, count] < _NONE)):
        own = keys[crowded]
        kind = np.take_along_axis(kinds[crowded], own & _INDEX, 1)
        rank = np.tril(kind[:, None] == kind[..., None]).sum(-1) + _CROWD * (own == _NONE)
        keys[crowded] = np.take_along_axis(own, np.argsort(rank, kind="stable"), 1)
    return keys[:, :count]


def _tiles(
    schema: Schema,
    statistics: Statistics,
    rows: np.ndarray,
    kind: np.ndarray,
    place: np.ndarray,
    world: np.ndarray,
    tiles: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    if not tiles.shape[1]:
        return np.zeros((len(rows), PROBES, 0), np.uint16), np.zeros((len(rows), 4, 0), np.float32)
    side, step = schema.spec.tile, rows["steps"][:, :1]
    facing = np.exp(1j * np.radians(rows["values"][:, ANGLE, None].astype(float))).round(6)
    edges = (statistics.clearance[kind] + schema.pixel) * DIRECTIONS
    offsets = [np.broadcast_to(_PATCH * side, (len(rows), len(_PATCH))), facing * side, rows["move"][:, None] * side]
    offsets += [step, step + edges, step + edges[:, _CORNERS].sum(-1)]
    probes = tiles_at(schema, tiles, world, place[:, None] + np.concatenate(offsets, 1))
    gaps = room(schema, statistics, tiles, world, kind, place)
    return probes.astype(np.uint16), np.stack([gaps[..., 0], gaps.min(-1)], -1).astype(np.float32)
