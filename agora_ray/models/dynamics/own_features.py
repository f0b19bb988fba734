"""What a row knows of itself and of the tiles around it."""

import math
from typing import Any

import numpy as np

from agora_ray.compiling import jitable
from agora_ray.models.dynamics.blocking import intended_step, obstacles, slid
from agora_ray.models.dynamics.game import GameTables
from agora_ray.models.dynamics.hits import Contacts, count_victims, foreseen, pose_of
from agora_ray.models.dynamics.inputs import put, put_bits, put_log, put_squashed, put_token, put_vector, squash
from agora_ray.models.dynamics.phases import Phase, has_moved, is_decided, known_move
from agora_ray.models.dynamics.senses import IN_SIGHT, ROUTE
from agora_ray.models.dynamics.statistics import EIGHTH, TIMING_STEPS, WOUNDS
from agora_ray.models.dynamics.terms import TERMS, UNITS
from agora_ray.models.dynamics.tiles import DIRECTIONS
from agora_ray.models.dynamics.transitions import TransitionView
from agora_ray.models.dynamics.vectors import facing, length, nearest_eighth, point
from agora_ray.world.entities.rows import SINCE_CHANGE, RowView, arrays_of, fields_of, wrapped
from agora_ray.world.entities.schema import ANGLE, ATTRIBUTES, FRAME, HEALTH, MODE, X, Y

_SIGHTS = 1.5 ** np.arange(1, 9)  # Bodies.
_WOUND_SECONDS = 2  # For which a Markov kind remembers one.
_VICTIMS = 2 * (TERMS - UNITS)


@jitable
def moment_of(game: GameTables, rows: RowView, index: int) -> tuple[int, int, int]:
    """Of a row's animation, as an index of `Statistics.timing`. A pose that is overdue stays at its last moment."""
    kind, (values, _, timers) = fields_of(rows, index).kind, arrays_of(rows, index)
    pose = pose_of(values)
    return kind, pose, min(timers[SINCE_CHANGE + MODE], timers[SINCE_CHANGE + FRAME], game.durations[kind, pose] - 1)


@jitable
def own_step(kind: Any, batch: TransitionView, index: int, phase: int) -> tuple[complex, float]:
    """As `foreseen`. For one that turns first, the guess is a full step the way that it faces."""
    if kind.turns_first and phase <= Phase.TURNING:
        angle = np.float64(
            (batch.outcome[index] if phase == Phase.MOTION else arrays_of(batch.rows, index).values)[ANGLE]
        )
        return kind.speed * facing(angle), angle
    return foreseen(kind, batch, index, phase > Phase.MOTION, phase > Phase.TURNING)


@jitable
def write_own(
    game: GameTables,
    batch: TransitionView,
    contacts: Contacts,
    phase: int,
    index: int,
    dense: np.ndarray,
    tokens: np.ndarray,
    places: tuple[int, int],
) -> tuple[int, int]:
    """From `places` in each on. Returns where it stopped."""
    rows, (at, token) = batch.rows, places
    own, before, outcome = fields_of(rows, index), arrays_of(rows, index).values, batch.outcome[index]
    kind, limits, changes = game.kinds[own.kind], game.limits[own.kind], arrays_of(rows, index).changes
    (step, angle), moved = own_step(kind, batch, index, phase), has_moved(kind, phase)
    place, per_speed, ahead = point(before) + step, 1 / kind.speed, facing(before[ANGLE])
    token = put_token(tokens, token, own.kind)

    for axis, along in enumerate((place.real, place.imag)):
        scaled = (along - limits[axis].middle) * limits[axis].scale * (not kind.is_markov)
        slow = facing(360 * scaled)
        at = put_vector(dense, put_vector(dense, put(dense, at, min(max(scaled, -2), 2)), slow), facing(1260 * scaled))
        for edge in (along - limits[axis].low, limits[axis].high - along):
            for scale in (per_speed, per_speed / 6, 2 / game.pixel):
                at = put(dense, at, squash(edge * scale))
    for change in (changes[ANGLE] + 0.0, wrapped(angle - before[ANGLE])):
        at = put(dense, at, squash(change))
    at = put(dense, at, angle / 180 - 1)
    for column in range(MODE, rows.columns):
        limit, is_known = limits[column], is_decided(phase, column, kind.is_world, game.flags[column])
        value = outcome[column] if is_known else before[column]
        at = put(dense, at, min(max((value - limit.middle) * limit.scale, -2), 2))
        at = put(dense, at, squash(changes[column]) * (column < ATTRIBUTES or not kind.is_markov))
        at = put(dense, at, squash(value - before[column]) * (not game.flags[column]))
        if column >= HEALTH:
            at = put(dense, put(dense, at, value <= limit.low), value >= limit.high)
        if column >= HEALTH or column <= FRAME:
            token = put_token(tokens, token, value - min(limit.low, 0))
    token = put_token(tokens, token, before[MODE])

    last, earlier, drift = np.complex128(own.steps[0]), np.complex128(own.steps[1]), own.drift * (not kind.is_markov)
    for velocity in (step, last, earlier, own.steps[2] + 0j, drift + 0j, last * ahead.conjugate()):
        at = put_squashed(dense, at, velocity * per_speed, 3.0)
    for velocity, after in ((step, last), (last, earlier)):
        at = put_squashed(dense, at, velocity * (20 * per_speed), 1.0)
        at = put_squashed(dense, at, (velocity - after) * (4 * per_speed), 1.0)
        at = put(dense, at, 4 * squash(length(velocity) * per_speed / 2) - 2)
    at = put(dense, at, length(step) > kind.teleport)

    move, is_steered = known_move(kind, phase, own), own.steered and (not moved or phase == Phase.EFFECTS)
    for vector in (ahead, move * ahead.conjugate(), move, own.last_move + 0j, own.heading + 0j, own.aim + 0j):
        at = put_vector(dense, at, vector)
    at = put_squashed(dense, put_squashed(dense, at, 4 * move, 1.0), 4 * own.last_move + 0j, 1.0)
    at = put(dense, put_vector(dense, at, complex(abs(move.real), abs(move.imag))), is_steered)
    held: Any = np.int64(own.buttons) * (kind.is_player or kind.is_world or (is_steered and phase == Phase.EFFECTS))
    for mask in (held, np.int64(own.last_buttons), held & ~np.int64(own.last_buttons)):
        at = put_bits(dense, at, mask, rows.buttons)
    # Many games take one button at a time.
    token = put_token(tokens, token, math.log2(held & -held) + 1 if held else 0.0)

    player, apart, still = batch.neighbours[index, 0], 0j, 0
    if player >= 0 and not moved:
        apart = (point(arrays_of(rows, player).values) - point(before)) * (1 / game.body)
    elif player >= 0:
        apart = (point(batch.outcome[player]) - place) * (1 / game.body)
    # What follows from where the two stand would have happened when they came there.
    if player >= 0 and not kind.is_markov:
        still = min(_ticks_still(batch, moved, index), _ticks_still(batch, moved, player))
    at, token = put(dense, put_log(dense, at, still), squash(still / 2)), put_token(tokens, token, still)
    at, token = put(dense, at, squash(length(apart) / 8)), put_token(tokens, token, 8 * length(apart))
    blocks = abs(apart.real) + abs(apart.imag)  # Games wake and steer things by that.
    for sight in _SIGHTS:
        at = put(dense, at, squash(5 * (blocks / sight - 1)))
    at, token = put(dense, at, squash(2 * (abs(apart.real) - abs(apart.imag)))), put_token(tokens, token, blocks)
    token = put_token(tokens, token, abs(wrapped(nearest_eighth(apart) - angle)) / EIGHTH * kind.turns_first)

    at, token = _write_times(game, batch, index, dense, tokens, at, token)
    at = _write_relations(game, batch, contacts, phase, index, dense, at)
    if batch.surroundings.shape[1]:
        at = _write_surroundings(game, batch.surroundings[index], point(before), step, ahead, per_speed, dense, at)
        at = put(dense, at, 2 * batch.surroundings[index, IN_SIGHT + moved])
        at = _write_way_ahead(game, batch, index, intended_step(game, batch, index, angle) * (not moved), dense, at)
    return at, token


@jitable
def _ticks_still(batch: TransitionView, moved: bool, index: int) -> int:
    values, _, timers = arrays_of(batch.rows, index)
    if moved and point(batch.outcome[index]) != point(values):
        return 0
    return min(timers[SINCE_CHANGE + X], timers[SINCE_CHANGE + Y]) + 1


@jitable
def _write_times(
    game: GameTables, batch: TransitionView, index: int, dense: np.ndarray, tokens: np.ndarray, at: int, token: int
) -> tuple[int, int]:
    """Where a timer only shows that something has not happened yet, a network takes it for the reason.

    An enemy that once failed to start would then stand for ever. So a Markov kind is told of its pose and wounds alone.
    """
    own, timers = fields_of(batch.rows, index), arrays_of(batch.rows, index).timers
    is_told, pose_ticks = int(not game.kinds[own.kind].is_markov), moment_of(game, batch.rows, index)[2]
    at, token = put_log(dense, at, own.age * is_told), put_token(tokens, token, own.age * is_told)
    recent = int(_WOUND_SECONDS * game.tick_rate)
    for timer in range(len(timers)):
        count = timers[timer] if is_told else min(timers[timer], recent) * (timer == SINCE_CHANGE + HEALTH)
        at, token = put_log(dense, at, count), put_token(tokens, token, count)
    for count in (own.age * is_told, timers[SINCE_CHANGE + MODE] * is_told):  # These show most short periods.
        token = put_token(tokens, put_token(tokens, token, count % 12), count % 20)
    for delay in game.delays:
        at = put(dense, at, 2.0 * is_told * ((timers[delay[0] - 1] if delay[0] else own.age) == delay[1]))
    at, token = put(dense, at, own.frame_step), put_token(tokens, token, pose_ticks)
    for chance in game.timing[moment_of(game, batch.rows, index)][:WOUNDS]:
        at = put(dense, at, 2 * chance / TIMING_STEPS)
    is_last_to_come = batch.timers[batch.world[index], 0, own.kind % batch.timers.shape[2]] == own.age
    for flag in (batch.rank[index, 0], batch.rank[index, 1], is_last_to_come):
        at = put(dense, at, flag * is_told)
    return at, token


@jitable
def _write_relations(
    game: GameTables, batch: TransitionView, contacts: Contacts, phase: int, index: int, dense: np.ndarray, at: int
) -> int:
    """What hits it, whether it goes, its children, how near a flag has just been raised, and what it has hit."""
    rows, world, children, gone = batch.rows, batch.world[index], 0, 0
    if Phase.REMOVAL <= phase <= Phase.EFFECTS and len(contacts.threats):
        for part in range(2):
            at = put(
                dense,
                put(dense, at, squash(contacts.threats[index, part] / 2)),
                squash(contacts.unopposed[index, part] / 2),
            )
    for other in range(batch.starts[world], batch.starts[world + 1] - 1):
        if batch.parent[other] == index:
            children += 1
            gone += phase > Phase.REMOVAL and batch.outcome[other, rows.columns] > 0
    at = put(dense, put(dense, at, min(children, 4) / 2), min(gone, 4) / 2)
    for column in range(ATTRIBUTES, rows.columns):  # An alarm, or a fire, spreads from one to the next.
        nearest, place = math.inf, point(arrays_of(rows, index).values)
        is_flag = game.limits[fields_of(rows, index).kind, column].high == 1
        for other in range(batch.starts[world], (batch.starts[world + 1] - 1) * is_flag):
            if arrays_of(rows, other).changes[column] > 0 and other != index:
                nearest = min(nearest, length(point(arrays_of(rows, other).values) - place))
        at = put(dense, at, 2 - 2 * squash(nearest / (2 * game.body)))
    if phase > Phase.REMOVAL:
        at = put(dense, at, batch.outcome[index, rows.columns] > 0 and index < batch.starts[world + 1] - 1)
    if Phase.REMOVAL < phase <= Phase.EFFECTS:
        victims = dense[at : at + _VICTIMS]
        victims[:] = 0
        count_victims(game, batch, contacts, index, victims)
        for count in victims:
            at = put(dense, at, min(count, 4) / 2)
    return at


@jitable
def _write_way_ahead(
    game: GameTables, batch: TransitionView, index: int, step: complex, dense: np.ndarray, at: int
) -> int:
    """Otherwise one that stands at the edge of a cell is taken to be blocked, as in the captures it mostly is."""
    found, free = obstacles(game, batch, index, step), slid(game, batch, index, step)
    at = put(dense, put_bits(dense, at, found, 2), found > 0)
    for along in (abs(free.real), abs(free.imag), length(free)):
        at = put(dense, at, 2.0 * (along > 0.01 * game.pixel))
    return at


@jitable
def _write_surroundings(
    game: GameTables,
    around: np.ndarray,
    place: complex,
    step: complex,
    ahead: complex,
    per_speed: float,
    dense: np.ndarray,
    at: int,
) -> int:
    for along in (place.real, place.imag, place.real + step.real, place.imag + step.imag):
        within = along / game.tile - math.floor(along / game.tile)
        at = put_vector(dense, put(dense, at, 2 * within - 1), facing(360 * within))
    for ray in range(ROUTE):
        gap = np.float64(around[ray])
        left = gap - (step * DIRECTIONS[ray // 2].conjugate()).real
        for value in (gap / game.pixel / 2 - 1, gap * per_speed - 1, left / game.pixel / 2):
            at = put(dense, at, squash(value))
    way = point(around[ROUTE + 2 :])
    for vector in (point(around[ROUTE:]), way, way * ahead.conjugate()):
        at = put_vector(dense, at, vector)
    return put(dense, at, squash(around[ROUTE + 4] / 8))
