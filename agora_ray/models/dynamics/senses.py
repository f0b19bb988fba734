"""Finds what each row senses before a tick: its neighbours, its parent, the tiles around it and the way to a player."""

import math
from typing import Any

import numpy as np

from agora_ray.compiling import jitable, kernel
from agora_ray.models.dynamics.game import GameTables, likely_step
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.tiles import (
    DIRECTIONS,
    SEARCHED,
    blocked_length,
    cell_of,
    is_in_sight,
    room,
    tile_at,
    way_round,
)
from agora_ray.models.dynamics.transitions import Transitions, TransitionView
from agora_ray.models.dynamics.vectors import facing, length, point, unit
from agora_ray.world.entities.rows import SINCE_CHANGE, RowView, arrays_of, fields_of
from agora_ray.world.entities.schema import ANGLE, X, Y

PATCH = 9  # The first probes: the tile that it is on, and those around.
AHEAD = PATCH + 2  # The probe that lies one more step on.
PROBES = AHEAD + 9
# Of a row's surroundings. First comes its `room` each way. The rest are towards the nearest player: whether it can go
# straight there, how much blocks the sight of it, the first step of the shortest way, and how much longer that is.
# The last two are whether it is in sight after its likely step, and after its real one.
ROUTE, IN_SIGHT, SURROUNDINGS = 8, 13, 15
_SIGHT = 1.5  # Typical bodies. Past the nearest player and one other, what is further away is not seen.
_CROWD = 24  # The nearest, from which neighbours are picked.
_SECOND = 0.5  # Typical bodies, by which one counts as further for each of its kind that is nearer.
_NEVER = 1e30


def sense(
    game: GameTables, statistics: Statistics, rows: np.ndarray, world: np.ndarray, timers: np.ndarray, tiles: np.ndarray
) -> Transitions:
    """`tiles` has each world's map. This changes `rows`: the world's stands where its first player does."""
    count, layers = len(rows), game.solid.shape[1]
    if tiles.shape[:2] != (len(timers), layers):
        raise ValueError(f"each world needs a map of {layers} layers")
    transitions = Transitions(
        rows,
        world.astype(np.int32),
        np.ascontiguousarray(timers, np.int16),
        np.full((count, int(statistics.neighbours[0])), -1, np.int32),
        np.full(count, -1, np.int32),
        np.zeros(len(timers), np.int32),
        np.ones((count, 2), bool),
        np.zeros(count, np.float32),
        np.zeros((count, PROBES, layers), np.uint16),
        np.zeros((count, SURROUNDINGS * bool(layers)), np.float32),
        np.zeros((count, game.limits.shape[1] + 1 + statistics.child_kinds), np.float32),
    )
    bodies, crowd = np.empty((np.diff(transitions.starts).max(), 7)), np.empty((_CROWD + 1, 3))
    maps, search = np.ascontiguousarray(tiles, np.uint16), np.empty((2, SEARCHED**2), np.int64)
    _sense(game, transitions.view, transitions.leader, maps, bodies, crowd, search)
    return transitions


@kernel
def look_again(game: GameTables, batch: TransitionView, maps: np.ndarray) -> None:
    """Once the tick's steps are known."""
    for index in range(len(batch.outcome) * bool(maps.shape[1])):
        player = _watched_player(game, batch, index)
        if player >= 0:
            start, end = point(arrays_of(batch.rows, index).values), point(batch.outcome[player])
            is_seen = is_in_sight(game.solid[-1], maps[batch.world[index]], game.tile, start, end)
            batch.surroundings[index, IN_SIGHT + 1] = is_seen


@jitable
def _watched_player(game: GameTables, batch: TransitionView, index: int) -> int:
    """Its nearest, or -1."""
    kind = game.kinds[fields_of(batch.rows, index).kind]
    is_looking = kind.has_walls and not (kind.is_player or kind.is_world or _is_asleep(game, batch, index))
    return int(batch.neighbours[index, 0]) if is_looking else -1


@kernel
def _sense(
    game: GameTables,
    batch: TransitionView,
    leaders: np.ndarray,
    maps: np.ndarray,
    bodies: np.ndarray,
    crowd: np.ndarray,
    search: np.ndarray,
) -> None:
    rows = batch.rows
    for world in range(len(leaders)):
        first, last = batch.starts[world], batch.starts[world + 1] - 1
        leader = first
        while leader < last and not game.kinds[fields_of(rows, leader).kind].is_player:
            leader += 1
        leaders[world] = leader
        _follow(rows, last, leader)
        for index in range(first, last + 1):
            own, values, outcome = fields_of(rows, index), arrays_of(rows, index).values, batch.outcome[index]
            for column in range(len(values)):
                outcome[column] = values[column]
            step, size, body = own.steps[0], game.kinds[own.kind].half_size, bodies[index - first]
            outcome[X], outcome[Y] = values[X] + step.real, values[Y] + step.imag
            body[0], body[1] = outcome[X], outcome[Y]
            body[2], body[3] = size[0] + abs(step.real), size[1] + abs(step.imag)
            body[4], body[5] = own.kind, own.id
        _measure_idleness(game, batch, first, last)
        for index in range(first, last):
            _find_kin(batch, bodies[: last - first + 1], first, index)
            neighbours, is_asleep = batch.neighbours[index], _is_asleep(game, batch, index)
            _find_neighbours(game, bodies[: last - first], first, index - first, is_asleep, crowd, neighbours)
        size = 0
        for slot in range(last - first):
            size = _insert(crowd, size, bodies[slot, 6], slot)
        for place in range(min(size, batch.neighbours.shape[1])):
            if crowd[place, 0] < (_NEVER if place < 2 else _SIGHT):
                batch.neighbours[last, place] = first + int(crowd[place, 1])
        for index in range(first, last + 1 if maps.shape[1] else first):
            if not _is_asleep(game, batch, index):
                _look_at_tiles(game, batch, maps[world], index, leader if index == last else index, search)


@jitable
def _measure_idleness(game: GameTables, batch: TransitionView, first: int, last: int) -> None:
    rows, ticks = batch.rows, min(game.tick_rate, fields_of(batch.rows, last).age)
    for index in range(first, last):
        values, _, timers = arrays_of(rows, index)
        is_idle = not game.kinds[fields_of(rows, index).kind].is_player
        for column in range(rows.columns):
            is_idle &= timers[SINCE_CHANGE + column] >= ticks
        nearest = _NEVER
        for player in range(first, last * is_idle):
            if game.kinds[fields_of(rows, player).kind].is_player:
                nearest = min(nearest, length(point(values) - point(arrays_of(rows, player).values)))
        batch.idle_distance[index] = max(nearest, game.pixel) * (nearest < _NEVER)


@jitable
def _is_asleep(game: GameTables, batch: TransitionView, index: int) -> bool:
    """As `Statistics.is_asleep`."""
    own = fields_of(batch.rows, index)
    return bool(batch.idle_distance[index] > game.kinds[own.kind].activation_range and not own.steered)


@jitable
def _follow(rows: RowView, index: int, leader: int) -> None:
    own, other = fields_of(rows, index), fields_of(rows, leader)
    for column in range(ANGLE + 1):
        arrays_of(rows, index).values[column] = arrays_of(rows, leader).values[column]
    for past in range(len(own.steps)):
        own.steps[past] = other.steps[past]
    own.move, own.aim, own.buttons, own.heading = other.move, other.aim, other.buttons, other.heading
    own.last_move, own.last_buttons = other.last_move, other.last_buttons


@jitable
def _find_kin(batch: TransitionView, bodies: np.ndarray, first: int, index: int) -> None:
    own = fields_of(batch.rows, index)
    for slot in range(len(bodies)):
        if own.parent > 0 and bodies[slot, 5] == own.parent:
            batch.parent[index] = first + slot
        if bodies[slot, 4] == own.kind and bodies[slot, 5] != own.id:
            batch.rank[index, int(bodies[slot, 5] < own.id)] = False


@jitable
def _find_neighbours(
    game: GameTables,
    bodies: np.ndarray,
    first: int,
    own: int,
    is_asleep: bool,
    crowd: np.ndarray,
    neighbours: np.ndarray,
) -> None:
    """By the gap between boxes, each grown by its step. A crowd of one kind must not hide a shot."""
    kind, player, to_player, size = game.kinds[int(bodies[own, 4])], -1, _NEVER, 0
    for slot in range(len(bodies)):
        other = game.kinds[int(bodies[slot, 4])]
        if slot == own or (is_asleep and not other.is_player):
            continue
        gap = max(_gap(bodies, own, slot, kind, other, 0), _gap(bodies, own, slot, kind, other, 1)) / game.body
        gap += (bodies[own, 4] == bodies[slot, 4]) + other.is_corpse  # These seldom matter.
        passed_over = slot
        if other.is_player and gap < to_player:
            passed_over, gap, player, to_player = player, to_player, slot, gap
        if passed_over >= 0 and (gap < _SIGHT or not size or gap < crowd[0, 0]):
            size = _insert(crowd, size, gap, passed_over)
    bodies[own, 6], neighbours[0] = to_player, first + player if player >= 0 else -1
    while size > 1 and crowd[size - 1, 0] >= _SIGHT:
        size -= 1
    for place in range(size):
        crowd[place, 2] = max(crowd[place, 0], 0)
        for nearer in range(place):
            crowd[place, 2] += _SECOND * (bodies[int(crowd[nearer, 1]), 4] == bodies[int(crowd[place, 1]), 4])
    for slot in range(1, min(size + 1, len(neighbours))):
        best = 0
        for place in range(size):
            best = place if crowd[place, 2] < crowd[best, 2] else best
        neighbours[slot], crowd[best, 2] = first + int(crowd[best, 1]), _NEVER


@jitable
def _gap(bodies: np.ndarray, own: int, slot: int, kind: Any, other: Any, axis: int) -> float:
    """What is about to wrap may hit what is at the other edge."""
    apart = abs(bodies[own, axis] - bodies[slot, axis])
    apart = min(apart, abs(apart - kind.wrap[axis]), abs(apart - other.wrap[axis]))
    return apart - bodies[own, 2 + axis] - bodies[slot, 2 + axis]


@jitable
def _insert(crowd: np.ndarray, size: int, gap: float, slot: int) -> int:
    """Into rows that are sorted by their gap. Returns how many there now are."""
    place = size
    while place and crowd[place - 1, 0] > gap:
        crowd[place, 0], crowd[place, 1] = crowd[place - 1, 0], crowd[place - 1, 1]
        place -= 1
    crowd[place, 0], crowd[place, 1] = gap, slot
    return min(size + 1, _CROWD)


@jitable
def _look_at_tiles(
    game: GameTables, batch: TransitionView, tiles: np.ndarray, index: int, body: int, search: np.ndarray
) -> None:
    own, values, number = (
        fields_of(batch.rows, index),
        arrays_of(batch.rows, index).values,
        fields_of(batch.rows, body).kind,
    )
    kind, solid, side, place, found = (
        game.kinds[number],
        game.solid[number],
        game.tile,
        point(values),
        batch.tiles[index],
    )
    for probe in range(PROBES):
        if probe < PATCH:
            offset = complex(probe % 3 - 1, probe // 3 - 1) * side
        elif probe < AHEAD:  # Where it faces, and where it is asked to go. A cosine of 90° is not quite 0.
            ahead = facing(values[ANGLE]) if probe == PATCH else complex(own.move)
            offset = complex(round(ahead.real * 1e6), round(ahead.imag * 1e6)) * 1e-6 * side
        else:  # One step on: its middle, its edges and its corners.
            offset, corner = complex(own.steps[0]), probe - AHEAD - 5
            for way in range(4):
                if way == probe - AHEAD - 1 or (corner >= 0 and way in (corner // 2, 2 + corner % 2)):
                    offset += (kind.clearance[way] + game.pixel) * DIRECTIONS[way]
        x, y = cell_of(place + offset, side)
        for layer in range(len(tiles)):
            found[probe, layer] = tile_at(tiles, layer, x, y, solid.shape[1] - 1)
    if not kind.has_walls:
        batch.surroundings[index, :ROUTE] = side
        return
    around, player = batch.surroundings[index], batch.neighbours[index, 0]
    for way in range(4):
        around[2 * way], around[2 * way + 1] = room(kind, solid, tiles, side, game.pixel, place, way)
    goal = point(arrays_of(batch.rows, player).values) if player >= 0 and not kind.is_player else place
    if _watched_player(game, batch, index) >= 0:
        their = fields_of(batch.rows, player)
        around[IN_SIGHT] = is_in_sight(
            game.solid[-1], tiles, side, place, goal + likely_step(game.kinds[their.kind], their)
        )
    if 0 < length(goal - place) < (SEARCHED // 2 - 1) * side:
        ahead, is_straight = goal - place, not blocked_length(solid, tiles, side, place, goal)
        around[ROUTE] = is_straight
        if not is_straight:
            around[ROUTE + 1] = math.sqrt(min(blocked_length(game.solid[-1], tiles, side, place, goal), 4))
            start = cell_of(place, side)
            x, y, steps = way_round(solid, tiles, start, cell_of(goal, side), search)
            around[ROUTE + 4] = steps - (abs(ahead.real) + abs(ahead.imag)) / side if steps else SEARCHED
            ahead = complex(start[0] + x + 0.5, start[1] + y + 0.5) * side - place if steps else 0j
        around[ROUTE + 2], around[ROUTE + 3] = unit(ahead).real, unit(ahead).imag
