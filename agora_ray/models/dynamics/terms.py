"""The terms from which laws are made, such as the last step, the room up to a wall, or how many coins go."""

import math

import numpy as np

from agora_ray.compiling import inlined, jitable, kernel
from agora_ray.models.dynamics.blocking import intended_step, slid
from agora_ray.models.dynamics.game import GameTables
from agora_ray.models.dynamics.phases import Phase, has_moved, known_move
from agora_ray.models.dynamics.senses import ROUTE
from agora_ray.models.dynamics.tiles import cell_of
from agora_ray.models.dynamics.transitions import Asked, TransitionView
from agora_ray.models.dynamics.vectors import bearing, facing, length, nearest_eighth, point, unit
from agora_ray.world.entities.rows import arrays_of, fields_of, wrapped
from agora_ray.world.entities.schema import ANGLE, ATTRIBUTES, CAMERA_X, CAMERA_Y, HEALTH, X, Y

# Those before LENGTHS are special, and those from UNITS on have no unit.
ONE, LAST, ABSOLUTE, LENGTHS = range(4)
# The anchor is the way to the nearest player, or for a child to the one before it. For a player's attribute, it is what
# was carried by those who go nearest to that player, such as the amount in a heap of gold, but not a Markov kind's
# timers or another player's. For an ending, it is whether the last foe goes, of whatever kind: any but a player that
# has been seen to lose health.
ANCHOR, UNITS, TERMS = 9, 10, 19


@kernel
def write_all_terms(
    game: GameTables, batch: TransitionView, phase: int, asked: Asked, columns: np.ndarray, terms: np.ndarray
) -> None:
    for query in range(len(terms)):
        for head, column in enumerate(columns):
            write_terms(game, batch, phase, asked, query, column, terms[query, head])


@inlined
def value_before(batch: TransitionView, phase: int, index: int, column: int) -> float:
    """What a law's change is added to. For a child, that is its parent's new value."""
    if column >= batch.rows.columns:
        return 0.0
    return np.float64(
        batch.outcome[index, column] if phase == Phase.BIRTHS else arrays_of(batch.rows, index).values[column]
    )


@jitable
def write_terms(
    game: GameTables, batch: TransitionView, phase: int, asked: Asked, query: int, column: int, terms: np.ndarray
) -> None:
    rows, index = batch.rows, asked.rows[query]
    before, is_value = value_before(batch, phase, index, column), column < rows.columns
    terms[:] = 0
    terms[ONE], terms[ABSOLUTE] = 1, -before
    is_hidden = column >= ATTRIBUTES and game.kinds[fields_of(rows, index).kind].is_markov
    if is_value and phase != Phase.BIRTHS and not is_hidden:
        terms[LAST] = arrays_of(rows, index).changes[column]
    if column <= ANGLE:
        _write_moves(game, batch, phase, index, column, terms)
    elif CAMERA_X <= column <= CAMERA_Y:
        along = np.float64(batch.outcome[index, column - CAMERA_X]) - arrays_of(rows, index).values[column - CAMERA_X]
        terms[LENGTHS], terms[LENGTHS + 1] = -along, along - before
    if phase == Phase.BIRTHS:
        terms[ANCHOR] = (asked.elder[query, column] - before) * (asked.elder[query, -1] > 0)
    elif phase == Phase.ENDING:
        _write_endings(game, batch, index, terms)
    elif is_value and column >= ATTRIBUTES:  # For points: how many of each kind teleport, and go. Kinds share terms.
        world = batch.world[index]
        for other in range(batch.starts[world], batch.starts[world + 1] - 1):
            kind, outcome = fields_of(rows, other).kind, batch.outcome[other]
            respawns = phase > Phase.EFFECTS and outcome[rows.columns + len(game.kinds)] > 0
            if outcome[rows.columns]:
                terms[UNITS + kind % (TERMS - UNITS)] += 1
                health = game.limits[kind, HEALTH]
                is_body = game.kinds[kind].is_player or health.low < health.high
                is_taken = batch.neighbours[other, 0] == index and not is_body
                for carried in arrays_of(rows, other).values[ATTRIBUTES:]:
                    terms[ANCHOR] += carried * is_taken
            elif respawns or length(point(outcome) - point(arrays_of(rows, other).values)) > game.kinds[kind].teleport:
                terms[LENGTHS + kind % (ANCHOR - LENGTHS)] += 1


@jitable
def _write_moves(
    game: GameTables, batch: TransitionView, phase: int, index: int, column: int, terms: np.ndarray
) -> None:
    rows, player = batch.rows, batch.neighbours[index, 0]
    own, values, is_birth = fields_of(rows, index), arrays_of(rows, index).values, phase == Phase.BIRTHS
    kind, before = game.kinds[own.kind], batch.outcome[index] if is_birth else values
    step, place, move = point(batch.outcome[index]) - point(values), point(before), known_move(kind, phase, own)
    to_player = point(arrays_of(rows, player).values) - place if player >= 0 else 0j
    forward = backward = grid = 0j
    route = (point(batch.surroundings[index, ROUTE + 2 :]) if batch.surroundings.shape[1] else 0j) or to_player
    if column == ANGLE:
        moved = route if not has_moved(kind, phase) else step if length(step) > 0.01 * game.pixel else 0j
        for term, way in enumerate((moved, move, own.aim + 0j, to_player, own.heading + 0j)):
            if way != 0:
                terms[LENGTHS + term] = wrapped(
                    (nearest_eighth(way) if kind.turns_first and not is_birth else bearing(way)) - before[ANGLE]
                )
        terms[UNITS], terms[UNITS + 1] = move.real, move.imag
        return
    last, ahead = step if is_birth else own.steps[0] + 0j, facing(before[ANGLE])
    if kind.turns_first and batch.outcome[index, ANGLE] != before[ANGLE]:
        last, ahead = last * facing(batch.outcome[index, ANGLE] - before[ANGLE]), facing(batch.outcome[index, ANGLE])
    if batch.surroundings.shape[1]:
        around, (x, y) = batch.surroundings[index], cell_of(place + last, game.tile)
        forward, backward = complex(around[1], around[5]) + 0j, -complex(around[3], around[7]) + 0j
        grid = complex(x, y) * game.tile - place
    forced = _forced_step(game, batch, index) if phase == Phase.MOTION and kind.top_speed else 0j
    if phase == Phase.MOTION and batch.surroundings.shape[1] and (kind.turns_first or not kind.top_speed):
        forced = slid(game, batch, index, intended_step(game, batch, index, np.float64(batch.outcome[index, ANGLE])))
    # What a player carries moves by that player's controls.
    led = own.last_move + 0j if kind.is_player else fields_of(rows, player).move + 0j if player >= 0 else 0j
    lengths = (
        own.steps[1] + 0j,
        last * facing(arrays_of(rows, index).changes[ANGLE]),
        forward,
        backward,
        grid,
        forced,
        to_player,
    )
    signs = complex(np.sign(last.real), np.sign(last.imag))
    eighth = facing(nearest_eighth(route)) * (route != 0)
    units = ahead, move, led, own.heading + 0j, own.aim + 0j, 1j * ahead, signs, unit(to_player), eighth
    terms[LAST] = last.real if column == X else last.imag
    for term, vector in enumerate(lengths + units):
        terms[LENGTHS + term] = vector.imag if column == Y else vector.real


@jitable
def _forced_step(game: GameTables, batch: TransitionView, index: int) -> complex:
    """Of a body with drag, thrust and a top speed, which others push as springs would."""
    rows = batch.rows
    own, per_pixel = fields_of(rows, index), 1 / game.pixel
    kind = game.kinds[own.kind]
    step = kind.gains[0] * own.steps[0] * per_pixel + kind.gains[1] * own.move * kind.is_player
    step += kind.gains[2] * own.last_move + complex(kind.gains[3], kind.gains[4])
    for other in batch.neighbours[index]:
        if other < 0:
            continue
        their, gap = fields_of(rows, other), point(arrays_of(rows, other).values) - point(arrays_of(rows, index).values)
        spring = game.springs[own.kind, their.kind]
        softness = math.exp(spring[3])
        for tick, each in enumerate((gap, (gap - their.steps[0] + own.steps[0]) * (own.age > 0))):
            depth = (spring[2] - length(each) * per_pixel) / softness
            step -= spring[tick] * (max(depth, 0) + math.log1p(math.exp(-abs(depth)))) * softness * unit(each)
    return step * (min(kind.top_speed / max(length(step), 1e-9), 1) * game.pixel)


@jitable
def _write_endings(game: GameTables, batch: TransitionView, index: int, terms: np.ndarray) -> None:
    """Whether an attribute reaches an end of its range, and whether the last of a kind goes, or of the foes."""
    rows, gone, stay, foes, beaten = batch.rows, 0, 0, 0, 0
    for number, column in enumerate(game.world_attributes[: (UNITS - LENGTHS) // 2]):
        after, limit = batch.outcome[index, column], game.limits[-1, column]
        if after != arrays_of(rows, index).values[column]:
            terms[LENGTHS + 2 * number], terms[LENGTHS + 2 * number + 1] = after <= limit.low, after >= limit.high
    for other in range(batch.starts[batch.world[index]], index):
        kind, goes = fields_of(rows, other).kind, batch.outcome[other, rows.columns] > 0
        bit, health = 1 << kind % (TERMS - UNITS), game.limits[kind, HEALTH]
        gone, stay = (gone | bit, stay) if goes else (gone, stay | bit)
        if health.low < health.high and not game.kinds[kind].is_player:
            foes, beaten = foes + 1, beaten + goes
    terms[ANCHOR] = 0 < foes == beaten
    for term in range(TERMS - UNITS):
        terms[UNITS + term] = (gone & ~stay) >> term & 1
