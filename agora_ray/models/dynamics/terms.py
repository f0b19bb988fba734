"""The terms from which laws are made, such as the last step, the room up to a wall, or how many coins go."""

import numpy as np
import torch

from agora_ray.models.dynamics.forces import bodies_of, forced_steps
from agora_ray.models.dynamics.phases import Phase, known_move
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.transitions import Queries, Transitions, respawning
from agora_ray.models.dynamics.vectors import as_pairs, direction, unit
from agora_ray.world.entities.rows import points, wrapped
from agora_ray.world.entities.schema import ANGLE, ATTRIBUTES, CAMERA_X, CAMERA_Y, Schema, X, Y
from agora_ray.world.records import take

# Those before LENGTHS are special, and those from UNITS on have no unit.
ONE, LAST, ABSOLUTE, LENGTHS = range(4)
# The anchor is the way to the nearest player, or for a child to the one before it.
FORCED, ANCHOR, UNITS, TERMS = 8, 9, 10, 18


def law_terms(
    schema: Schema, statistics: Statistics, phase: Phase, batch: Transitions, queries: Queries, columns: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The values [rows, columns] that the phase changes, and the terms [rows, columns, TERMS] of their laws."""
    index = queries.index
    rows, side = take(batch.rows, index), schema.spec.tile
    outcome = batch.outcome[index]
    before = np.zeros(outcome.shape)
    before[:, : schema.columns] = outcome[:, : schema.columns] if phase == Phase.BIRTHS else rows["values"]
    terms = np.zeros((len(rows), len(columns), TERMS))
    terms[..., ONE] = 1
    valued = columns < schema.columns
    terms[:, valued, ABSOLUTE] = -before[:, columns[valued]]
    if phase != Phase.BIRTHS:
        terms[:, valued, LAST] = rows["changes"][:, columns[valued]]
    head = {column: index for index, column in enumerate(columns.tolist())}
    step, place = points(outcome) - points(rows["values"]), points(before)
    move, aim, facing = known_move(schema, phase, rows), rows["aim"].astype(complex), direction(before[:, ANGLE])
    player = batch.neighbours[index, 0]
    to_player = (points(batch.rows["values"][player, :2]) - place) * (player >= 0)
    toward = unit(to_player)
    if X in head:
        last = step if phase == Phase.BIRTHS else rows["steps"][:, 0].astype(complex)
        gaps = batch.room[index, :, 1] if batch.room.shape[2] else np.zeros((len(rows), 4))
        grid = points(np.floor(as_pairs((place + last)[:, None]) / side) * side) - place
        lengths = [rows["steps"][:, 1], last * direction(rows["changes"][:, ANGLE])]
        lengths += [points(gaps[:, ::2]), -points(gaps[:, 1::2]), grid * bool(schema.spec.tiles)]
        lengths += [_forced(schema, statistics, batch, index) if phase == Phase.MOTION else 0 * last, to_player]
        # What a player carries moves by that player's controls.
        led = np.where(schema.is_player[rows["kind"]], rows["last_move"], batch.rows["move"][player] * (player >= 0))
        units = [facing, move, led, rows["heading"], aim, 1j * facing]
        vectors = np.stack([last, *lengths, *units, np.sign(last.real) + 1j * np.sign(last.imag), toward], 1)
        for column, part in ((X, vectors.real), (Y, vectors.imag)):
            terms[:, head[column], LAST], terms[:, head[column], LENGTHS:] = part[:, 0], part[:, 1:]
    if ANGLE in head:
        moved = step * (np.abs(step) > 0.01 * schema.pixel)
        directions = np.stack([moved, move, aim, toward, rows["heading"]], 1)
        turns = wrapped(np.angle(directions, deg=True) - before[:, ANGLE, None]) * (directions != 0)
        terms[:, head[ANGLE], LENGTHS:FORCED] = turns
        terms[:, head[ANGLE], UNITS : UNITS + 2] = as_pairs(move[:, None])
    for column, along in ((CAMERA_X, step.real), (CAMERA_Y, step.imag)):
        if column in head:
            terms[:, head[column], LENGTHS : LENGTHS + 2] = np.stack([-along, along - before[:, column]], 1)
    if queries.elder is not None:
        terms[..., ANCHOR] = (queries.elder[:, columns] - before[:, columns]) * (queries.elder[:, -1:] > 0)
    elif phase == Phase.ENDING:
        own = np.array([*schema.carried[-1].values()], int)[: (UNITS - LENGTHS) // 2]
        after = outcome[:, own].astype(np.float32)
        reached = np.stack([after <= statistics.low[-1, own], after >= statistics.high[-1, own]], -1)
        reached &= (after != rows["values"][:, own])[..., None]
        terms[..., LENGTHS : LENGTHS + 2 * len(own)] = reached.reshape(len(rows), 1, -1)
        terms[..., UNITS:] = _events(schema, statistics, batch)[1][batch.world[index], None]
    elif (attributes := valued & (columns >= ATTRIBUTES)).any():
        terms[:, attributes, LENGTHS:] = _events(schema, statistics, batch)[0][batch.world[index], None]
    return before[:, columns], terms


def _forced(schema: Schema, statistics: Statistics, batch: Transitions, index: np.ndarray) -> np.ndarray:
    steps, kind = np.zeros(len(index), complex), batch.rows["kind"][index]
    if len(own := np.flatnonzero(statistics.top_speed[kind])):
        bodies, kind = bodies_of(schema, batch, index[own]), kind[own]
        fitted = statistics.gains[kind], statistics.springs[kind[:, None], bodies.others], statistics.top_speed[kind]
        steps[own] = forced_steps(bodies, *map(torch.from_numpy, fitted)).numpy() * schema.pixel
    return steps


def _events(schema: Schema, statistics: Statistics, batch: Transitions) -> tuple[np.ndarray, np.ndarray]:
    """By world, terms for points: how many of each kind teleport, and go. And for an ending: whether the last goes.

    Many kinds share a term.
    """
    if "events" not in batch.cache:
        kind, goes = batch.rows["kind"], batch.outcome[:, schema.columns] > 0
        teleports = statistics.teleports(kind, points(batch.outcome) - points(batch.rows["values"]))
        teleports |= respawning(schema, batch.outcome)

        def count(rows: np.ndarray, terms: int) -> np.ndarray:
            key = (batch.world * terms + kind % terms)[rows & (kind != schema.world_kind)]
            return np.bincount(key, None, len(batch.timers) * terms).astype(np.uint16).reshape(-1, terms)

        gone, stay = (count(each, TERMS - UNITS) for each in (goes, ~goes))
        by_kind = np.concatenate([count(teleports & ~goes, UNITS - LENGTHS), gone], 1)
        batch.cache["events"] = by_kind, (gone > 0) & (stay == 0)
    return batch.cache["events"]
