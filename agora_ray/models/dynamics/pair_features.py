"""What a row knows of each of its neighbours."""

import numpy as np

from agora_ray.compiling import jitable
from agora_ray.models.dynamics.game import GameTables
from agora_ray.models.dynamics.hits import FAR, Contacts, foreseen, pose_of
from agora_ray.models.dynamics.inputs import Inputs, put, put_bits, put_squashed, put_vector, squash
from agora_ray.models.dynamics.own_features import moment_of, own_step
from agora_ray.models.dynamics.phases import Phase, has_moved, known_move
from agora_ray.models.dynamics.statistics import POSES, TIMING_STEPS, WOUNDS
from agora_ray.models.dynamics.tiles import cell_of
from agora_ray.models.dynamics.transitions import TransitionView
from agora_ray.models.dynamics.vectors import facing, length, point, unit
from agora_ray.world.entities.rows import SINCE_CHILD, arrays_of, fields_of
from agora_ray.world.entities.schema import ANGLE, HEALTH

_RANGES = 2.0 ** np.arange(-2, 3)  # Bodies. A box that is loose says little of how far a blow reaches.


@jitable
def write_pairs(
    game: GameTables, batch: TransitionView, contacts: Contacts, phase: int, index: int, inputs: Inputs, first: int
) -> tuple[int, int]:
    """From the pair `first` on. Returns where it stopped, and how many features a pair has."""
    pair, width = first, 0
    for order, other in enumerate(batch.neighbours[index]):
        if other < 0:
            continue
        seer, slot = index, order
        if Phase.WORLD <= phase <= Phase.ENDING:
            seer, slot = other, _nearest_player(game, batch, other)
        own = index if seer == index else batch.neighbours[other, slot]
        width = _write_pair(game, batch, contacts, phase, own, other, inputs, pair)
        gaps = inputs.pair_gaps[pair]
        gaps[2:], inputs.pair_ranks[pair, 0] = FAR, order
        if len(contacts.distances):
            for part in range(2):
                gaps[2 + part], gaps[4 + part] = contacts.distances[seer, slot, part], contacts.threats[other, part]
            gaps[6] = -FAR if contacts.touches[other, 0] < fields_of(batch.rows, own).id else FAR
        pair += 1
    return pair, width


@jitable
def _nearest_player(game: GameTables, batch: TransitionView, index: int) -> int:
    """The world sees each of its neighbours from that one's nearest player, of another kind if it can be."""
    for slot, other in enumerate(batch.neighbours[index]):
        kind = fields_of(batch.rows, other if other >= 0 else index).kind
        if game.kinds[kind].is_player and kind != fields_of(batch.rows, index).kind:
            return slot
    return 0


@jitable
def _write_pair(
    game: GameTables,
    batch: TransitionView,
    contacts: Contacts,
    phase: int,
    index: int,
    other: int,
    inputs: Inputs,
    pair: int,
) -> int:
    rows, dense, at, per_body = batch.rows, inputs.pair_dense[pair], 0, 1 / game.body
    own, their = fields_of(rows, index), fields_of(rows, other)
    values, their_values = arrays_of(rows, index).values, arrays_of(rows, other).values
    kind, their_kind, limits = game.kinds[own.kind], game.kinds[their.kind], game.limits[their.kind]
    step, angle = own_step(kind, batch, index, phase)
    their_step, their_angle = foreseen(their_kind, batch, other, has_moved(kind, phase), phase > Phase.TURNING)
    faced, they_faced = facing(values[ANGLE]), facing(their_values[ANGLE])
    faces = faced if angle == values[ANGLE] else facing(angle)
    they_face = they_faced if their_angle == their_values[ANGLE] else facing(their_angle)
    gap = point(their_values) - point(values)
    next_gap, last_gap, normal = gap + their_step - step, gap - their.steps[0] + own.steps[0], unit(gap)
    asked = known_move(kind, phase, own) * kind.speed
    ahead, behind, blocking = gap * faced.conjugate(), -gap * they_faced.conjugate(), gap - asked

    for column in their_kind.shown:
        limit, is_shown = limits[column], column != HEALTH
        at = put(dense, at, min(max((their_values[column] - limit.middle) * limit.scale, -2), 2) * is_shown)
        at = put(dense, at, is_shown and their_values[column] <= limit.low)
    for near in (
        next_gap,
        next_gap * faces.conjugate(),
        -next_gap * they_face.conjugate(),
        gap,
        ahead,
        behind,
        blocking,
    ):
        at = put_squashed(dense, at, near * per_body, 2.0)
    touching = (kind.half_size[0] + kind.half_size[1] + their_kind.half_size[0] + their_kind.half_size[1]) / 2
    distance = length(next_gap)
    for each in (distance, length(gap), length(last_gap)):
        at = put(dense, at, squash((each - touching) * 4 * per_body))
    at = put(dense, at, squash(distance * per_body / 8))
    for reach in _RANGES:
        at = put(dense, at, squash(3 * (length(gap) * per_body / reach - 1)))
    moves = their.move + 0j if their_kind.is_player else 0j
    for vector in (normal, normal * faced.conjugate(), they_face, they_face * faces.conjugate(), moves):
        at = put_vector(dense, at, vector)
    for velocity in (step, their_step, their.steps[1] + 0j, (their_step - step) * normal.conjugate()):
        at = put_squashed(dense, at, velocity * (1 / game.fastest), 2.0)
    held = np.int64(their.buttons) * their_kind.is_player
    at = put_bits(dense, put_bits(dense, at, held, rows.buttons), held & ~np.int64(their.last_buttons), rows.buttons)

    goes = phase > Phase.REMOVAL and batch.outcome[other, rows.columns] > 0
    is_wounded = phase > Phase.HEALTH and batch.outcome[other, HEALTH] < their_values[HEALTH]
    kin = batch.parent[index] == other, batch.parent[other] == index, their.age == 0
    for flag in (*kin, length(their_step) > their_kind.teleport, goes, is_wounded, length(blocking) * per_body < 0.25):
        at = put(dense, at, flag)
    strikes = game.timing[moment_of(game, rows, other)][WOUNDS + kind.is_player] / TIMING_STEPS
    at = put(dense, put(dense, at, 2 * strikes), min(their_values[HEALTH] / limits[HEALTH].high, 1))
    at = put(dense, at, squash(arrays_of(rows, other).timers[SINCE_CHILD] / 8) * their_kind.is_player)
    if batch.surroundings.shape[1]:  # Many games let one body into a cell.
        cell, place = cell_of(point(their_values), game.tile), point(values)
        for way in (asked, step, faced * kind.speed):
            at = put(dense, at, cell_of(place + way, game.tile) == cell)
        x, y = cell_of(place, game.tile)
        at = put_vector(dense, at, complex(min(max(cell[0] - x, -2), 2), min(max(cell[1] - y, -2), 2)))

    tokens, ranks, gaps = inputs.pair_tokens[pair], inputs.pair_ranks[pair], inputs.pair_gaps[pair]
    tokens[0] = own.kind * len(game.kinds) + their.kind
    tokens[1], tokens[2] = own.kind * POSES + pose_of(values), their.kind * POSES + pose_of(their_values)
    ranks[1], ranks[2] = (distance - touching) * per_body, length(ahead * per_body - 1)
    ranks[3], ranks[4] = length(blocking) * per_body, distance * per_body + 1000 * (strikes == 0)
    moved = contacts.moved[own.kind, their.kind, 0]
    met = (gap - moved[0] * step + moved[1] * their_step) * (1 / game.pixel)
    gaps[0], gaps[1] = min(max(met.real, -1e4), 1e4), min(max(met.imag, -1e4), 1e4)

    if inputs.pair_vectors.shape[1]:
        # A push is along the line between two bodies, and a bounce reverses the part of a velocity that is.
        vectors, is_near, coming = inputs.pair_vectors[pair], length(gap) < 4 * game.body, unit(next_gap)
        pushes = (
            normal * game.fastest,
            coming * game.fastest,
            unit(last_gap) * game.fastest,
            their.steps[0] + 0j,
            gap * 0.25,
        )
        for number, push in enumerate(pushes):
            put_vector(vectors[number], 0, push * is_near)
        for number, velocity in enumerate((own.steps[0], own.steps[1], their.steps[0])):
            for which, line in enumerate((normal, coming)):
                put_vector(
                    vectors[len(pushes) + 2 * number + which], 0, (velocity * line.conjugate()).real * line * is_near
                )
    return at
