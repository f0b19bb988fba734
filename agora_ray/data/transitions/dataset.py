"""Builds the table of transitions that the dynamics are trained and scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agora_ray.data.transitions.parents import find_parents
from agora_ray.data.transitions.replay import RecordedTick, replay
from agora_ray.models.dynamics.game import game_of
from agora_ray.models.dynamics.senses import PROBES, SURROUNDINGS, look_again, sense
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.transitions import Transitions
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import ANGLE, HEALTH, MODE, Schema
from agora_ray.world.entities.trajectory import Trajectory
from agora_ray.world.records import concatenate, take

STEADY = 0.05  # A change that is within this share of the last one repeats it.
_MAX_BYTES = 1300 << 20
_NEIGHBOUR_BYTES, _CONTACT_BYTES = 20, 60
_GROUP_ROWS = 2_000_000  # Of trajectories that are walked side by side.
_SENSE_BYTES = 8 << 20  # Of rows and maps, in one call to `sense`.
_STEERED = 0.1  # The share of agents' rows that are shown as if a script had asked for what they did.


@dataclass(frozen=True)
class TransitionDataset:
    """A world here is one tick of one episode. Where there are too many, quiet ticks are thinned, and weigh more."""

    transitions: Transitions
    children: np.ndarray  # [births, columns]
    episode: np.ndarray  # By world.
    weight: np.ndarray
    recorded: int  # How many rows the episodes have.

    @property
    def is_thinned(self) -> bool:
        return bool((self.weight > 1).any())

    @cached_property
    def previous(self) -> np.ndarray:
        """By row, the same entity's last row before it, or its own if there is none."""
        life = self.episode[self.transitions.world].astype(np.int64) << 32 | self.transitions.rows["id"]
        order = np.argsort(life, kind="stable")
        previous, same = np.arange(len(life), dtype=np.int32), np.flatnonzero(np.diff(life[order]) == 0)
        previous[order[same + 1]] = order[same]
        return previous


class TickSampler:
    """Draws datasets from the same episodes. Unless they are thinned, each has every tick."""

    def __init__(self, schema: Schema, statistics: Statistics, trajectories: Sequence[Trajectory]) -> None:
        self._schema, self._trajectories = schema, trajectories
        self._lineages = find_parents(schema, statistics, trajectories)
        self._chances = _chances(schema, statistics, trajectories)

    def sample(self, statistics: Statistics, seed: int) -> TransitionDataset:
        schema, trajectories, rng = self._schema, self._trajectories, np.random.default_rng(seed)
        parts: list[tuple[Transitions, np.ndarray, np.ndarray]] = []
        weights = []
        for group in groups_of(trajectories):
            pending: list[RecordedTick] = []
            size = 0
            table = np.zeros((len(trajectories[group]), max(map(len, trajectories[group]))))
            for own, each in zip(table, self._chances[group], strict=True):
                own[: len(each)] = each
            for recorded in replay(schema, statistics, trajectories[group], self._lineages[group]):
                chance = table[recorded.episodes, recorded.tick]
                if (kept := rng.random(len(chance)) < chance).any():
                    pending.append(_select(schema, recorded, kept))
                    weights.append(1 / chance[kept])
                    size += pending[-1].tiles.nbytes + pending[-1].rows.nbytes
                if size > _SENSE_BYTES:
                    parts.append(_sense(schema, statistics, pending, group.start, rng))
                    pending, size = [], 0
            if pending:
                parts.append(_sense(schema, statistics, pending, group.start, rng))
        batches, children, episodes = zip(*parts, strict=True)
        return TransitionDataset(
            _joined(batches),
            np.concatenate(children),
            np.concatenate(episodes),
            np.concatenate(weights),
            sum(len(each.id) for each in trajectories),
        )


def groups_of(trajectories: Sequence[Trajectory]) -> Iterator[slice]:
    first = rows = 0
    for end, each in enumerate(trajectories, 1):
        rows += len(each.id)
        if rows > _GROUP_ROWS or end == len(trajectories):
            yield slice(first, end)
            first, rows = end, 0


def _chances(schema: Schema, statistics: Statistics, trajectories: Sequence[Trajectory]) -> list[np.ndarray]:
    """By tick, of being kept. It grows with the rarity of what happens on that tick or, for near misses, the next."""
    events = [_events(schema, statistics, each) for each in trajectories]
    ticks = sum(map(len, trajectories))
    counts = np.bincount(np.concatenate([event for _, event in events]))
    worth = []
    for each, (tick, event) in zip(trajectories, events, strict=True):
        own = np.ones(len(each) + 1)
        np.maximum.at(own, tick, np.sqrt(ticks / counts[event]))
        worth.append(np.maximum(own[:-1], own[1:]))
    row_bytes = schema.row.itemsize + 4 * (schema.columns + statistics.child_kinds) + _CONTACT_BYTES
    row_bytes += _NEIGHBOUR_BYTES * int(statistics.neighbours[0])
    row_bytes += statistics.solid.shape[1] and 4 * SURROUNDINGS + 2 * PROBES * statistics.solid.shape[1]
    sizes, worths = row_bytes * np.concatenate([each.counts for each in trajectories]), np.concatenate(worth)
    scale = 1.0
    while sizes @ np.minimum(scale * worths, 1) > _MAX_BYTES:
        scale *= 0.95
    return [np.minimum(scale * own, 1) for own in worth]


def _events(schema: Schema, statistics: Statistics, trajectory: Trajectory) -> tuple[np.ndarray, np.ndarray]:
    """Their ticks and sorts. One of a kind appears, goes, teleports, turns, or changes its mode; its health or an
    attribute rises or falls; a tile changes; or it ends. A steady change, such as regeneration, is no event.
    """
    changes, gone = np.nan_to_num(trajectory.values[trajectory.following] - trajectory.values), trajectory.following < 0
    last = np.zeros_like(changes)
    last[trajectory.following[~gone]] = changes[~gone]
    sudden = changes * ~np.isclose(changes, last, STEADY, 0)
    changed = np.column_stack(
        [
            statistics.teleports(trajectory.kind, points(changes)),
            sudden[:, [ANGLE, MODE]] != 0,
            sudden[:, HEALTH:] > 0,
            sudden[:, HEALTH:] < 0,
        ]
    )
    happens = np.column_stack(
        [trajectory.new, gone & (trajectory.tick < len(trajectory) - 1), changed & ~gone[:, None]]
    )
    row, sort = np.nonzero(happens)
    tick = np.concatenate(
        [trajectory.tick[row] - (sort == 0), trajectory.tile_changes[:, 0] - 1, [len(trajectory) - 2]]
    )
    by_kind = schema.outside_tile + 1 + trajectory.kind[row].astype(int) * happens.shape[1] + sort
    return tick.clip(min=0), np.concatenate([by_kind, trajectory.tile_changes[:, 4], [schema.outside_tile]])


def _select(schema: Schema, recorded: RecordedTick, kept: np.ndarray) -> RecordedTick:
    """Some of the worlds, each with a copy of its map."""
    rows, episodes = kept[recorded.world], recorded.episodes[kept]
    born = np.repeat(rows, recorded.outcome[:, schema.columns + 1 :].sum(1).astype(int))
    world = (np.cumsum(kept) - 1)[recorded.world[rows]]
    by_world = recorded.timers[kept], recorded.tiles[episodes]
    by_row = recorded.reported[rows], recorded.values[rows], recorded.outcome[rows], recorded.children[born]
    return RecordedTick(recorded.tick, episodes, take(recorded.rows, rows), world, *by_world, *by_row)


def _sense(
    schema: Schema, statistics: Statistics, ticks: Sequence[RecordedTick], first_episode: int, rng: np.random.Generator
) -> tuple[Transitions, np.ndarray, np.ndarray]:
    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(each, name) for each in ticks])

    rows, outcome = concatenate([each.rows for each in ticks]), joined("outcome")
    is_world = rows["kind"] == schema.world_kind
    _steer_agents(schema, rows, outcome, joined("reported"), rng)
    world = (np.cumsum(is_world) - is_world).astype(np.int32)
    game, tiles = game_of(schema, statistics), np.ascontiguousarray(joined("tiles"), np.uint16)
    transitions = sense(game, statistics, rows, world, joined("timers"), tiles)
    transitions.outcome[:] = outcome
    look_again(game, transitions.view, tiles)
    return transitions, joined("children"), joined("episodes") + first_episode


def _steer_agents(
    schema: Schema, rows: np.ndarray, outcome: np.ndarray, reported: np.ndarray, rng: np.random.Generator
) -> None:
    """Hindsight relabelling: an agent without controls is taken to have asked for its step and for its children."""
    agent = ~schema.is_player[rows["kind"]] & (rows["kind"] != schema.world_kind)
    rows["steered"] = agent & (rng.random(len(rows)) < _STEERED)
    step = points(outcome) - points(rows["values"])
    guessed = agent & ~reported
    rows["move"] = np.where(guessed, step / np.maximum(np.abs(step), 1e-30), rows["move"]) * (rows["steered"] | ~agent)
    bore = np.delete(outcome[:, schema.columns + 1 :], schema.world_kind, 1).any(1) & bool(schema.spec.buttons)
    rows["buttons"] = np.where(guessed, bore, rows["buttons"]) * (rows["steered"] | ~agent)
    rows["aim"] *= ~agent


def _joined(batches: Sequence[Transitions]) -> Transitions:
    rows = np.cumsum([0, *(len(each.rows) for each in batches)]).tolist()
    worlds = np.cumsum([0, *(len(each.timers) for each in batches)]).tolist()

    def joined(name: str, offsets: Sequence[int] | None = None) -> np.ndarray:
        parts = [vars(each).pop(name) for each in batches]  # So that only one column is ever held twice.
        if offsets:
            parts = [
                np.where(part < 0, -1, part + offset).astype(np.int32)
                for part, offset in zip(parts, offsets, strict=False)
            ]
        return concatenate(parts) if name == "rows" else np.concatenate(parts)

    for each in batches:
        del each.view
    indices = {name: joined(name, rows) for name in ("neighbours", "parent", "leader")}
    others = {
        name: joined(name) for name in ("rows", "timers", "rank", "idle_distance", "tiles", "surroundings", "outcome")
    }
    return Transitions(world=joined("world", worlds), **indices, **others, cache={})
