"""What every row knows of its whole world."""

import math

import numpy as np

from agora_ray.compiling import jitable
from agora_ray.models.dynamics.game import GameTables
from agora_ray.models.dynamics.inputs import put, put_log, put_token, put_vector, squash
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.transitions import TransitionView
from agora_ray.models.dynamics.vectors import facing, length, point
from agora_ray.world.entities.rows import arrays_of, fields_of
from agora_ray.world.entities.schema import HEALTH, MODE

# What is summed by kind: how many there are, go and teleport, where those that go are, and the nearest to each edge.
_PRESENT, _GONE, _TELEPORTS, _PLACE, _EDGES, SUMS = 0, 1, 2, 3, 5, 9


@jitable
def write_world(
    game: GameTables,
    batch: TransitionView,
    phase: int,
    world: int,
    is_markov: bool,
    sums: np.ndarray,
    dense: np.ndarray,
    tokens: np.ndarray,
) -> tuple[int, int]:
    """Returns how many of each it wrote. A Markov row gets no counts or timers. `sums` [kinds, SUMS] is scratch."""
    rows, first, last = batch.rows, batch.starts[world], batch.starts[world + 1] - 1
    is_whole = Phase.WORLD <= phase <= Phase.ENDING
    sums[:, :_EDGES], sums[:, _EDGES:] = 0, 1e9
    for index in range(first, first if is_markov else last):
        number, values, outcome = fields_of(rows, index).kind, arrays_of(rows, index).values, batch.outcome[index]
        own, kind, limits = sums[number], game.kinds[number], game.limits[number]
        own[_PRESENT] += 1
        if phase > Phase.REMOVAL and outcome[rows.columns]:
            own[_GONE] += 1
            for axis in range(2):
                own[_PLACE + axis] += (values[axis] - limits[axis].middle) * limits[axis].scale
        elif is_whole:
            own[_TELEPORTS] += length(point(outcome) - point(values)) > kind.teleport
            for axis in range(2):
                low, high = _EDGES + axis, _EDGES + 2 + axis
                own[low] = min(own[low], (outcome[axis] - limits[axis].low) / kind.speed)
                own[high] = min(own[high], (limits[axis].high - outcome[axis]) / kind.speed)

    at = token = 0
    for number in range(len(sums) - 1):
        own, timers, is_told = sums[number], batch.timers[world, :, number], int(not is_markov)
        for count in (int(own[_PRESENT]), timers[0] * is_told, timers[1] * is_told):
            at, token = put_log(dense, at, count), put_token(tokens, token, count)
        if phase > Phase.REMOVAL:
            at, token = put(dense, at, own[_GONE]), put_token(tokens, token, own[_GONE])
            at = put(dense, at, own[_PRESENT] > own[_GONE])
            at = put_vector(dense, at, complex(own[_PLACE], own[_PLACE + 1]) * (1 / max(own[_GONE], 1)))
        if is_whole:
            at = put(dense, at, own[_TELEPORTS])
            for edge in own[_EDGES:]:
                at = put(dense, put(dense, at, squash(edge - 1)), squash(edge / 8))
    clock, values = fields_of(rows, last).age + 0, arrays_of(rows, last).values
    at = put_log(dense, at, clock * (not is_markov))
    for count in (clock, clock % 12, clock % 20):
        token = put_token(tokens, token, count * (not is_markov))
    for column in game.world_attributes:
        limit = game.limits[-1, column]
        at, token = (
            put(dense, at, (values[column] - limit.middle) * limit.scale),
            put_token(tokens, token, values[column]),
        )
    if game.day:
        hour = facing(360 * clock / game.day)
        at = put_vector(dense, put_vector(dense, at, hour), hour * hour)
    return _write_consequences(game, batch, first, last, dense, at) if is_whole else at, token


@jitable
def _write_consequences(
    game: GameTables, batch: TransitionView, first: int, last: int, dense: np.ndarray, at: int
) -> int:
    """What the tick has done to the entities' values, and how many children they have had."""
    rows, goes = batch.rows, batch.rows.columns
    for column in range(MODE, goes):
        if MODE < column < HEALTH:
            continue
        change, above, below = 0.0, math.inf, math.inf
        for index in range(first, last):
            number, after = fields_of(rows, index).kind, batch.outcome[index, column]
            if batch.outcome[index, goes] or (column == MODE and not game.kinds[number].is_player):
                continue
            change += after - arrays_of(rows, index).values[column]
            if game.kinds[number].is_player:
                limit = game.limits[number, column]
                above, below = min(above, after - limit.low), min(below, limit.high - after)
        for value in (change, above, below):
            at = put(dense, at, squash(value))
    for column in range(goes + 1, batch.outcome.shape[1]):
        count = 0.0
        for index in range(first, last):
            count += batch.outcome[index, column]
        at = put(dense, at, squash(count / 2))
    return at
