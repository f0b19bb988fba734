"""Walks through trajectories side by side, and gives each tick's rows the history that they would have in play."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from agora_ray.data.transitions.parents import Lineage
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.tiles import padded
from agora_ray.models.dynamics.transitions import is_unseen
from agora_ray.world.entities.rows import advance, advance_timers, children, first_rows, points
from agora_ray.world.entities.schema import ANGLE, Schema
from agora_ray.world.entities.trajectory import CONTROLS, Trajectory, filled
from agora_ray.world.records import opaque, take
from agora_ray.world.state import LONG_AGO


class RecordedTick(NamedTuple):
    """The same tick of every trajectory that goes on after it. `tiles` changes as the walk goes on."""

    tick: int
    episodes: np.ndarray  # Each world's place among the trajectories.
    rows: np.ndarray
    world: np.ndarray
    timers: np.ndarray
    tiles: np.ndarray  # By episode, and not by world.
    reported: np.ndarray  # By row, whether its controls were recorded.
    values: np.ndarray  # On the next tick. What goes keeps its own.
    outcome: np.ndarray  # As in `Transitions`. The place and angle of what goes or respawns are a guess.
    children: np.ndarray  # [births, columns]: their first values, in the order of their parents and kinds.


def replay(
    schema: Schema, statistics: Statistics, trajectories: Sequence[Trajectory], lineages: Sequence[Lineage]
) -> Iterator[RecordedTick]:
    offsets = np.cumsum([0, *(len(each.id) for each in trajectories)])
    episode = np.repeat(np.arange(len(trajectories)), np.diff(offsets))
    names = "id", "kind", "values", "tick", "following"
    ids, kind, values, tick, following = (
        np.concatenate([getattr(each, name) for each in trajectories]) for name in names
    )
    following = np.where(following < 0, -1, following + offsets[episode])
    controls = np.zeros(len(ids), CONTROLS)
    for each, offset in zip(trajectories, offsets, strict=False):
        controls[each.controls["row"] + offset] = each.controls
        controls["row"][each.controls["row"] + offset] = 1  # Now it marks the rows that have any.
    parent, child_kind, child_row, child_place = map(np.concatenate, zip(*lineages, strict=True))
    shift = np.repeat(offsets[:-1], [len(each.parent) for each in lineages])
    parent, child_row = parent + shift, np.where(child_row < 0, -1, child_row + shift)
    changes = np.concatenate([np.insert(each.tile_changes, 1, number, 1) for number, each in enumerate(trajectories)])
    last = np.array([len(each) - 1 for each in trajectories])
    over = np.array([each.over for each in trajectories])
    # The last tick of an episode has no outcome.
    rows_by_tick = _by_tick(np.where(tick < last[episode], tick, last.max()), last.max() + 1)
    births_by_tick, changes_by_tick = _by_tick(tick[parent], last.max()), _by_tick(changes[:, 0] - 1, last.max())

    shape = (statistics.solid.shape[1], *np.max([each.tiles.shape[1:] for each in trajectories], 0))
    tiles = np.stack([padded(schema, each.tiles, shape) for each in trajectories])
    now = rows_by_tick[0]
    rows = first_rows(schema, kind[now], ids[now], filled(schema, kind[now], values[now]))
    timers = np.full((len(trajectories), 2, schema.world_kind + 1), LONG_AGO, np.int16)
    timers[episode[now], 0, kind[now]] = 0
    timers = timers[..., :-1]
    for number, births in enumerate(births_by_tick):
        is_world, after = kind[now] == schema.world_kind, following[now]
        episodes, world = episode[now[is_world]], np.cumsum(is_world) - is_world
        for name in ("move", "aim", "buttons"):
            rows[name] = controls[name][now]
        rows["move"] = schema.snap(kind[now], rows["move"])
        leader = np.minimum.reduceat(
            np.where(schema.is_player[kind[now]] | is_world, np.arange(len(now)), len(now)),
            np.searchsorted(world, np.arange(len(episodes))),
        )
        rows["values"][is_world, : ANGLE + 1] = rows["values"][leader, : ANGLE + 1]

        parents, born = np.searchsorted(now, parent[births]), child_kind[births]
        outcome = np.zeros((len(now), schema.columns + 1 + statistics.child_kinds), np.float32)
        np.add.at(outcome, (parents, schema.columns + 1 + born), 1)
        step, gone = points(values[after]) - points(rows["values"]), after < 0
        heading = np.where(np.abs(step) > 0.01 * schema.pixel, np.angle(step, deg=True) % 360, rows["values"][:, ANGLE])
        new = filled(schema, kind[now], values[after], heading)
        new[gone] = rows["values"][gone]
        outcome[:, : schema.columns], outcome[:, schema.columns] = new, gone
        guessed = is_unseen(schema, outcome)
        outcome[guessed, : ANGLE + 1] = rows["values"][guessed, : ANGLE + 1]
        outcome[guessed, :2] += rows["steps"][guessed, :1].view(np.float32)
        outcome[is_world, :2], outcome[is_world, ANGLE] = outcome[leader, :2], rows["values"][leader, ANGLE]
        new[is_world] = outcome[is_world, : schema.columns]
        outcome[is_world, schema.columns] = over[episodes] & (last[episodes] == number + 1)

        is_entity, first_values = born < schema.world_kind, outcome[parents, : schema.columns]
        first_values[:, :2] = child_place[births, None].view(float)
        first_values[born == schema.world_kind] = new[parents[born == schema.world_kind]]
        entities, turned = child_row[births][is_entity], outcome[parents[is_entity], ANGLE]
        first_values[is_entity] = filled(schema, kind[entities], values[entities], turned)
        reported = controls["row"][now] > 0
        yield RecordedTick(number, episodes, rows, world, timers[episodes], tiles, reported, new, outcome, first_values)

        if number + 1 == last.max():
            return
        rows = opaque(rows).copy().view(schema.row)
        new = np.where(gone[:, None], outcome[:, : schema.columns], new)  # A child remembers its parent's last step.
        advance(schema, rows, new, np.any(outcome[:, schema.columns + 1 :], axis=1), statistics.teleport)
        newborn = children(
            schema, take(rows, parents[is_entity]), kind[entities], ids[entities], first_values[is_entity]
        )
        timers = advance_timers(timers, (episode[entities], kind[entities]), (episode[now[gone]], kind[now[gone]]))
        _, changed, layer, y, x, tile = changes[changes_by_tick[number]].T
        tiles[changed, layer, y, x] = tile
        now, coming = rows_by_tick[number + 1], np.concatenate([after, entities])
        order = np.argsort(coming)
        rows = np.concatenate([opaque(rows), opaque(newborn)])[order[np.searchsorted(coming, now, sorter=order)]].view(
            schema.row
        )


def _by_tick(ticks: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(np.argsort(ticks, kind="stable"), np.cumsum(np.bincount(ticks, minlength=count))[:-1])
