"""Turns rows of transitions into a network's inputs.

All is in float64, so that a world's future does not depend on which others share its batch.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from agora_ray.models.dynamics.hits import FAR, POSES, HitShapes, HitTester, angles_of, pose_of, steps_of
from agora_ray.models.dynamics.phases import Phase, known_move
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.terms import TERMS, UNITS, law_terms
from agora_ray.models.dynamics.transitions import Queries, Transitions
from agora_ray.models.dynamics.vectors import as_pairs, direction, unit
from agora_ray.world.entities.rows import points, pressed, wrapped
from agora_ray.world.entities.schema import ANGLE, ATTRIBUTES, FRAME, HEALTH, MODE, Schema
from agora_ray.world.records import take
from agora_ray.world.state import LONG_AGO

BUCKETS = 96  # The values that a token can take. They are exact up to `_EXACT`, and then grow in proportion.
_EXACT = 48
_GROWTH = np.log(LONG_AGO / _EXACT) / (BUCKETS - _EXACT - 1)
_COUNTS = np.arange(LONG_AGO + 1)
_BUCKET = np.minimum(_COUNTS, _EXACT + np.log(np.maximum(_COUNTS / _EXACT, 1)) / _GROWTH).astype(np.int16)
_CYCLE = 60  # An age modulo this shows most short periods.
_SIGHTS = 1.5 ** np.arange(1, 9)  # Bodies.
_SHOWN = 3  # Of its attributes, how many an entity shows to its neighbours.


class Inputs(NamedTuple):
    dense: np.ndarray  # [rows, features]
    tokens: np.ndarray  # [rows, tokens]
    tiles: np.ndarray  # [rows, probes, layers]
    pair_rows: np.ndarray  # [pairs]: the row that sees each neighbour, in rising order.
    pair_dense: np.ndarray  # [pairs, features]
    pair_tokens: np.ndarray  # [pairs, 3]: the two kinds, and each one's pose.
    # [pairs, 7] in pixels after the move: the gap, and then what is negative for a touch. That is, of the neighbour's
    # body, of its reach, of each of those on the neighbour, and of the neighbour's body on an older entity.
    pair_gaps: np.ndarray
    pair_vectors: np.ndarray  # [pairs, vectors, 2]: along which a neighbour may push. Only for motion.
    # [pairs, 4]: least for the first neighbour, the nearest, the one that is faced, and the one in the way. For trees.
    pair_ranks: np.ndarray

    def take(self, kept: np.ndarray) -> "Inputs":
        """The rows of a mask."""
        pairs = kept[self.pair_rows]
        pair_rows = (np.cumsum(kept) - 1)[self.pair_rows[pairs]]
        return Inputs(
            self.dense[kept], self.tokens[kept], self.tiles[kept], pair_rows, *(each[pairs] for each in self[4:])
        )


def bucket(counts: np.ndarray) -> np.ndarray:
    return _BUCKET[np.clip(counts, 0, LONG_AGO).astype(np.intp)]


def timers_of(rows: np.ndarray) -> np.ndarray:
    names = "age", "since_child", "since_teleport", "since_move", "since_change", "since_press", "since_release"
    return np.column_stack([rows[name] for name in names])


def _log(counts: np.ndarray) -> np.ndarray:
    return np.log1p(counts, dtype=float) / 4


class Featurizer:
    def __init__(self, schema: Schema, statistics: Statistics, shapes: HitShapes) -> None:
        self.hits = HitTester(schema, statistics, shapes)
        self._schema, self._statistics = schema, statistics
        self.terms = partial(law_terms, schema, statistics)
        self._middle = (statistics.low + statistics.high) / 2
        self._half_range = np.maximum((statistics.high - statistics.low) / 2, 1e-9)
        self._speed = float(statistics.speed.max())
        self._goes = schema.columns
        self._shown = np.array([[*own.values(), *[HEALTH] * _SHOWN][:_SHOWN] for own in schema.carried])

    def speed(self, kind: int) -> float:
        return float(self._statistics.speed[kind])

    def inputs(self, phase: Phase, batch: Transitions, queries: Queries) -> Inputs:
        index = queries.index
        rows = take(batch.rows, index)
        own_dense, own_tokens = self._own(phase, batch, index, rows)
        if phase not in batch.cache:
            batch.cache[phase] = self._context(phase, batch)
        world_dense, world_tokens, offspring = batch.cache[phase]
        world = batch.world[index]
        counts = [offspring[index]]
        if phase == Phase.EFFECTS:
            counts.append(self.hits.victims(batch, TERMS - UNITS)[index].reshape(len(index), -1))
        dense = np.concatenate(
            [*own_dense, world_dense[world], *(np.minimum(each, 4) / 2 for each in counts)], 1, dtype=float
        )
        if queries.sibling is not None and queries.elder is not None:
            own_tokens += [queries.sibling[:, None], queries.elder[:, -1:]]
        tokens = np.concatenate([bucket(np.concatenate(own_tokens, 1)), world_tokens[world]], 1)
        return Inputs(dense, tokens, batch.tiles[index], *self._neighbours(phase, batch, index))

    def _visible(self, phase: Phase, batch: Transitions, index: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The next values, as far as this phase may know them."""
        values = rows["values"].astype(float)
        if phase > Phase.EFFECTS:
            after = batch.outcome[index, : self._goes].astype(float)
            undecided = (rows["kind"] == self._schema.world_kind) & (phase == Phase.WORLD)
            after[undecided, ATTRIBUTES:] = values[undecided, ATTRIBUTES:]
            return after
        values[..., ANGLE] = angles_of(rows, batch.outcome[index, : ANGLE + 1] if phase > Phase.TURNING else None)
        if phase == Phase.MOTION:
            values[..., :2] += as_pairs(self._statistics.likely_step(rows["kind"], rows["steps"])[..., None])
        else:
            values[..., :2] = batch.outcome[index, :2]
        return values

    def _own(self, phase: Phase, batch: Transitions, index: np.ndarray, rows: np.ndarray) -> tuple[list, list]:
        schema, statistics, kind = self._schema, self._statistics, rows["kind"]
        speed = statistics.speed[kind, None]
        before, after = rows["values"].astype(float), self._visible(phase, batch, index, rows)
        step, steps = (points(after) - points(before))[:, None], rows["steps"].astype(complex)
        facing, move = direction(before[:, ANGLE, None]), known_move(self._schema, phase, rows)[:, None]
        scaled = (after - self._middle[kind]) / self._half_range[kind]
        to_low, to_high = after - statistics.low[kind], statistics.high[kind] - after
        edges = np.concatenate([to_low[:, :2], to_high[:, :2]], 1) / speed
        velocities = as_pairs(np.concatenate([step, steps, rows["drift"][:, None], steps[:, :1] / facing], 1)) / speed
        changes = as_pairs(np.concatenate([step - steps[:, :1], steps[:, :1] - steps[:, 1:2]], 1)) / speed
        controls = as_pairs(np.stack([move[:, 0], rows["last_move"], rows["heading"], rows["aim"]], 1))
        steered = rows["steered"] & (phase in (Phase.MOTION, Phase.EFFECTS))
        shown = steered & (phase == Phase.EFFECTS) | schema.is_player[kind] | (kind == schema.world_kind)
        held, last_held = pressed(schema, rows["buttons"] * shown), pressed(schema, rows["last_buttons"])
        timers = timers_of(rows)
        player = batch.neighbours[index, 0]
        seen = batch.rows["values"] if phase == Phase.MOTION else batch.outcome
        apart = np.abs(seen[player, :2] - seen[index, :2].astype(float)) / schema.body * (player >= 0)[:, None]
        blocks = apart.sum(1, keepdims=True)  # To the nearest player. Games wake and steer things by that.
        waves = scaled[:, :2, None] * (np.pi * np.array([2, 7]))
        dense = [
            np.clip(scaled, -2, 2),
            np.sin(waves).reshape(len(rows), -1),
            np.cos(waves).reshape(len(rows), -1),
            np.tanh(edges),
            np.tanh(edges / 6),
            np.tanh(edges * speed / schema.pixel * 2),
            to_low[:, HEALTH:] <= 0,
            to_high[:, HEALTH:] <= 0,
            3 * np.tanh(velocities / 3),
            np.tanh(20 * velocities[:, :4]),
            np.tanh(4 * changes),
            np.tanh(np.abs(np.concatenate([step, steps[:, :1]], 1)) / speed / 2) * 4 - 2,
            statistics.teleports(kind[:, None], step),
            as_pairs(np.concatenate([facing, move / facing], 1)),
            np.tanh(rows["changes"][:, ANGLE:]),
            np.tanh(wrapped(after[:, ANGLE, None] - before[:, ANGLE, None])),
            controls,
            np.tanh(4 * controls[:, :4]),
            np.abs(controls[:, :2]),
            held,
            last_held,
            held & ~last_held,
            steered[:, None],
            batch.rank[index],
            (batch.timers[batch.world[index], 0, kind % schema.world_kind] == rows["age"])[
                :, None
            ],  # The last to come.
            np.tanh(5 * (blocks / _SIGHTS - 1)),
            np.tanh(2 * (apart[:, :1] - apart[:, 1:])),
            _log(timers),
            2 * (timers[:, statistics.delays[:, 0]] == statistics.delays[:, 1]),
        ]
        if phase in (Phase.REMOVAL, Phase.EFFECTS):
            contacts = self.hits.contacts(batch, True)
            dense.append(np.tanh(np.column_stack([contacts.threats[index], contacts.unopposed[index]]) / 2.0))
        if phase > Phase.REMOVAL:
            dense.append(batch.outcome[index, self._goes, None] * (kind != schema.world_kind)[:, None])
        if schema.spec.tiles:
            within = np.concatenate([before[:, :2], after[:, :2]], 1) / schema.spec.tile % 1
            gaps = batch.room[index].astype(float)
            left = (gaps - as_pairs(step)[:, [0, 0, 1, 1], None] * np.array([[1], [-1], [1], [-1]])).reshape(
                len(rows), -1
            )
            gaps = gaps.reshape(len(rows), -1)
            dense += [2 * within - 1, np.sin(2 * np.pi * within), np.cos(2 * np.pi * within)]
            dense += [np.tanh(gaps / schema.pixel / 2 - 1), np.tanh(gaps / speed - 1), np.tanh(left / schema.pixel / 2)]
        cycles = np.stack([rows["age"], rows["since_change"][:, MODE]], 1) % _CYCLE
        # These are already below `BUCKETS`, but only the first `_EXACT` would stay exact, so they go in two parts.
        amounts = np.rint(np.column_stack([after[:, HEALTH:] - statistics.low[kind, HEALTH:].clip(max=0), blocks]))
        first_held = np.column_stack([np.zeros(len(rows), bool), held]).argmax(1)  # Many games take one at a time.
        tokens = [
            kind[:, None],
            after[:, [MODE, FRAME]],
            first_held[:, None],
            amounts,
            timers,
            cycles % 12,
            cycles % 20,
        ]
        return dense, tokens

    def _context(self, phase: Phase, batch: Transitions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What every row knows of its whole world. Also by row, its children and those of them that go."""
        schema, rows = self._schema, batch.rows
        worlds, kinds, own = len(batch.timers), schema.world_kind + 1, batch.world_rows
        kind, group = rows["kind"], batch.world * (schema.world_kind + 1) + rows["kind"]

        def by_kind(weights: np.ndarray | None) -> np.ndarray:
            return np.bincount(group, weights, worlds * kinds).reshape(worlds, kinds)[:, :-1]

        clock, values = rows["age"][own, None], rows["values"][own, HEALTH:].astype(float)
        counted = np.concatenate([by_kind(None), batch.timers.reshape(worlds, -1), clock], 1)
        dense = [_log(counted), (values - self._middle[-1, HEALTH:]) / self._half_range[-1, HEALTH:]]
        tokens = [counted, np.rint(values), clock % 12, clock % 20]
        if schema.spec.day:
            dense.append(as_pairs(np.exp(2j * np.pi * clock / schema.spec.day * (1, 2))))
        goes = batch.outcome[:, self._goes] * (kind != schema.world_kind) * (phase > Phase.REMOVAL)
        offspring = np.stack([np.bincount(batch.parent + 1, each, len(rows) + 1)[1:] for each in (None, goes)], 1)
        if phase > Phase.REMOVAL:
            place = (rows["values"][:, :2] - self._middle[kind, :2]) / self._half_range[kind, :2]
            gone = by_kind(goes)
            dense += [gone, by_kind(None) > gone, *(by_kind(goes * along) / np.maximum(gone, 1) for along in place.T)]
            tokens.append(gone)
        if phase in (Phase.WORLD, Phase.ENDING):
            dense += self._consequences(batch, group, goes > 0)
        stored = batch.outcome.dtype  # A dataset keeps float32.
        return np.concatenate(dense, 1, dtype=stored), bucket(np.concatenate(tokens, 1)), offspring.astype(np.uint8)

    def _consequences(self, batch: Transitions, group: np.ndarray, goes: np.ndarray) -> list[np.ndarray]:
        """By world, what the tick has done to its entities."""
        schema, statistics, rows, kind = self._schema, self._statistics, batch.rows, batch.rows["kind"]
        worlds, kinds = len(batch.timers), schema.world_kind + 1
        first = np.concatenate([[0], batch.world_rows[:-1] + 1])
        entity = kind != schema.world_kind
        stays, after = np.flatnonzero(entity & ~goes), batch.outcome
        speed = statistics.speed[kind[stays], None]
        edges = np.concatenate(
            [after[stays, :2] - statistics.low[kind[stays], :2], statistics.high[kind[stays], :2] - after[stays, :2]], 1
        )
        nearest = np.full((4, worlds * kinds), 1e9)
        for least, edge in zip(nearest, (edges / speed).T, strict=True):
            np.minimum.at(least, group[stays], edge)
        nearest = nearest.T.reshape(worlds, -1)
        changes = (after[:, HEALTH : self._goes] - rows["values"][:, HEALTH:]) * (entity & ~goes)[:, None]
        step = points(after) - points(rows["values"])
        teleports = np.bincount(group, statistics.teleports(kind, step) & ~goes & entity, worlds * kinds)
        players = (schema.is_player[kind] & ~goes)[:, None]
        above_low = np.where(players, after[:, HEALTH : self._goes] - statistics.low[kind, HEALTH:], 1e9)
        below_high = np.where(players, statistics.high[kind, HEALTH:] - after[:, HEALTH : self._goes], 1e9)
        return [
            np.tanh(nearest - 1),
            np.tanh(nearest / 8),
            teleports.reshape(worlds, -1),
            np.tanh(np.add.reduceat(changes, first)),
            np.tanh(np.add.reduceat((after[:, MODE, None] - rows["values"][:, MODE, None]) * players, first)),
            np.tanh(np.add.reduceat(after[:, self._goes + 1 :] * entity[:, None], first) / 2),
            np.tanh(np.minimum.reduceat(np.concatenate([above_low, below_high], 1), first)),
        ]

    def _neighbours(self, phase: Phase, batch: Transitions, index: np.ndarray) -> tuple[np.ndarray, ...]:
        pair_rows, slot = np.nonzero(batch.neighbours[index] >= 0)
        order = slot
        schema, other_index = self._schema, batch.neighbours[index[pair_rows], slot]
        seer = own_index = index[pair_rows]
        if phase in (Phase.WORLD, Phase.ENDING):
            # Each is paired with its nearest player, of another kind if it can be.
            kind, near = batch.rows["kind"], batch.neighbours[other_index]
            slot = (schema.is_player[kind[near]] & (kind[near] != kind[other_index, None]) & (near >= 0)).argmax(1)
            seer, own_index = other_index, batch.neighbours[other_index, slot]
        own, other = take(batch.rows, own_index), take(batch.rows, other_index)
        own_after, other_after = (
            self._visible(phase, batch, own_index, own),
            self._visible(phase, batch, other_index, other),
        )
        gap, next_gap = points(other["values"]) - points(own["values"]), points(other_after) - points(own_after)
        own_facing, other_facing = direction(own_after[..., ANGLE]), direction(other_after[..., ANGLE])
        own_steps, other_steps = own["steps"].astype(complex), other["steps"].astype(complex)
        own_step = points(own_after) - points(own["values"])
        other_step = points(other_after) - points(other["values"])
        last_gap = gap - other_steps[..., 0] + own_steps[..., 0]
        is_player = schema.is_player[other["kind"]]
        normal = unit(gap)

        gaps = [next_gap, next_gap / own_facing, -next_gap / other_facing, gap]
        gaps += [gap / direction(own["values"][..., ANGLE]), -gap / direction(other["values"][..., ANGLE])]
        gaps.append(gap - known_move(self._schema, phase, own) * self._statistics.speed[own["kind"]])
        near = np.stack(gaps, -1) / schema.body
        lengths = np.abs(np.stack([next_gap, gap, last_gap], -1))
        reach = schema.half_size.mean(1)
        touching = reach[own["kind"]] + reach[other["kind"]]
        apart = (lengths[:, 0] - touching) / schema.body
        velocities = np.stack([own_step, other_step, other_steps[..., 1], (other_step - own_step) * normal.conj()], -1)
        flags = [
            batch.parent[own_index] == other_index,
            batch.parent[other_index] == own_index,
            other["age"] == 0,
            self._statistics.teleports(other["kind"], other_step),
            batch.outcome[other_index, self._goes] * (phase > Phase.REMOVAL),
            np.minimum(other["values"][..., HEALTH] / self._statistics.high[other["kind"], HEALTH], 1),
            np.abs(near[..., -1]) < 0.25,
            np.tanh(other["since_child"] / 8) * is_player,
        ]
        shown = other["kind"][:, None], self._shown[other["kind"]]
        amounts = np.take_along_axis(other["values"], shown[1], 1).astype(float)
        dense = [
            np.clip((amounts - self._middle[shown]) / self._half_range[shown], -2, 2) * (shown[1] != HEALTH),
            (amounts <= self._statistics.low[shown]) * (shown[1] != HEALTH),
            2 * np.tanh(as_pairs(near) / 2),
            np.tanh((lengths - touching[:, None]) / schema.body * 4),
            np.tanh(lengths[..., :1] / schema.body / 8),
            as_pairs(np.stack([normal, other_facing, other_facing / own_facing, other["move"] * is_player], -1)),
            2 * np.tanh(as_pairs(velocities) / self._speed / 2),
            pressed(schema, other["buttons"] * is_player),
            pressed(schema, other["buttons"] * is_player & ~other["last_buttons"]),
            np.stack(flags, -1, dtype=float),
        ]
        kinds = own["kind"].astype(np.intp) * (schema.world_kind + 1) + other["kind"]
        poses = [each["kind"] * POSES + pose_of(each["values"]) for each in (own, other)]
        tokens = np.stack([kinds, *poses], -1)
        vectors = np.zeros((*gap.shape, 0), complex)
        if phase == Phase.MOTION:
            # A push is along the line between two bodies, and a bounce reverses the part of a velocity that is.
            normals = np.stack([normal, unit(next_gap), unit(last_gap)], -1)
            moving = np.stack([own_steps[:, 0], own_steps[:, 1], other_steps[:, 0]], -1)
            parts = (moving[..., None] * normals[..., None, :2].conj()).real * normals[..., None, :2]
            pushes = [normals * self._speed, moving[..., 2:], gap[..., None] / 4, parts[..., 0], parts[..., 1]]
            vectors = np.concatenate(pushes, -1) * (lengths[..., 1:2] < 4 * schema.body)
        known, moved = phase > Phase.TURNING, self.hits.shapes.moved[own["kind"], other["kind"], 0]
        met = gap - moved[:, 0] * steps_of(self._statistics, own, own_after if known else None)
        met += moved[:, 1] * steps_of(self._statistics, other, other_after if known else None)
        contacts = self.hits.contacts(batch, known)
        preceded = np.where(contacts.first_victim[other_index] < own["id"], -FAR, FAR)
        pair_gaps = np.column_stack(
            [
                np.clip(as_pairs(met[:, None]) / schema.pixel, -1e4, 1e4),
                contacts.distances[seer, slot],
                contacts.threats[other_index],
                preceded,
            ]
        )
        return (
            pair_rows,
            np.concatenate(dense, -1, dtype=float),
            tokens,
            pair_gaps,
            as_pairs(vectors).reshape(*vectors.shape, 2),
            np.stack([order, apart, np.abs(near[:, 4] - 1), np.abs(near[:, 6])], 1).round(4),
        )
