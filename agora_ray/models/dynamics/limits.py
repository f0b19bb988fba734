"""Holds a tick to what the real game was always seen to keep to: ranges, walls and the room between bodies."""

import numpy as np

from agora_ray.compiling import jitable, kernel
from agora_ray.models.dynamics.game import GameTables
from agora_ray.models.dynamics.statistics import SAME_STEP, Statistics
from agora_ray.models.dynamics.tiles import DIRECTIONS, cell_of, is_blocked, room
from agora_ray.models.dynamics.transitions import Transitions, TransitionView
from agora_ray.models.dynamics.vectors import length, point
from agora_ray.models.dynamics.wraps import wrapped_places
from agora_ray.world.entities.rows import arrays_of, fields_of
from agora_ray.world.entities.schema import FRAME, MODE, Schema, X, Y


@jitable
def within_range(game: GameTables, kind: int, mode: int, column: int, value: float) -> float:
    """Nothing was learned of a frame that its mode lacks, so an entity that reached one could stay in it for ever."""
    if column == FRAME:
        animation = game.animations[kind, min(max(mode, 0), game.animations.shape[1] - 1)]
        value = animation[1] if value > animation[0] else value
    return min(max(value, game.limits[kind, column].floor), game.limits[kind, column].ceiling)


def wrap(schema: Schema, statistics: Statistics, batch: Transitions, index: np.ndarray) -> None:
    if statistics.wrap.any() and len(index := index[statistics.wrap[batch.rows["kind"][index]].any(1)]):
        moves = batch.rows["kind"][index], batch.rows["values"][index], batch.outcome[index, :2].astype(float)
        batch.outcome[index, :2] = wrapped_places(schema, statistics.wrap_rules, *moves)


@kernel
def keep_in_bounds(game: GameTables, batch: TransitionView, rows: np.ndarray) -> None:
    """Holds new places to where their kinds have been seen to stop, and stops what would creep on for ever."""
    for index in rows:
        own, start = fields_of(batch.rows, index), point(arrays_of(batch.rows, index).values)
        step = point(batch.outcome[index]) - start
        if length(step) < game.kinds[own.kind].slowest and length(step - own.steps[0]) < SAME_STEP * game.pixel:
            batch.outcome[index, X], batch.outcome[index, Y] = start.real, start.imag
        for axis in range(2):
            limit = game.limits[own.kind, axis]
            batch.outcome[index, axis] = min(max(batch.outcome[index, axis], limit.floor), limit.ceiling)


def raise_flags(statistics: Statistics, batch: Transitions, index: np.ndarray) -> None:
    """The captures show an enemy wake only at the edge of its range, so one that missed that tick might sleep on."""
    if statistics.flag_range.any():
        index = index[batch.neighbours[index, 0] >= 0]
        distance = np.hypot(*(batch.outcome[index, :2] - batch.outcome[batch.neighbours[index, 0], :2]).T)
        row, column = np.nonzero(distance[:, None] < statistics.flag_range[batch.rows["kind"][index]])
        batch.outcome[index[row], column] = 1


def end_standstills(statistics: Statistics, batch: Transitions, index: np.ndarray) -> None:
    """One that missed the tick on which to stop is in a state that was never recorded, and would run on the spot."""
    if statistics.standstills[..., 0].max() < 0:
        return
    before, columns = batch.rows["values"][index], [X, Y, MODE]
    longest, following = statistics.standstills[batch.rows["kind"][index], before[:, MODE].astype(int)].T
    stood = batch.rows["since_change"][index[:, None], columns].min(1)
    ends = (longest >= 0) & (stood >= longest) & (batch.outcome[index][:, columns] == before[:, columns]).all(1)
    batch.outcome[index[ends], MODE] = following[ends]


def keep_apart(schema: Schema, statistics: Statistics, batch: Transitions, index: np.ndarray) -> None:
    """Steps are drawn at once, so two bodies that never overlap may take the same place. The later row waits."""
    if not statistics.spacing.any():
        return
    kind, before, after = batch.rows["kind"], batch.rows["values"][:, :2], batch.outcome[:, :2]
    index = index[statistics.spacing[kind[index]].any(1)]
    if not len(movers := index[(after[index] != before[index]).any(1)]):
        return
    first, end = (np.searchsorted(batch.world[index], batch.world[movers], side) for side in ("left", "right"))
    row, slot = np.nonzero(np.arange((end - first).max()) < (end - first)[:, None])
    own, other = movers[row], index[first[row] + slot]
    least = np.minimum(statistics.spacing[kind[own], kind[other]], np.abs(before[own] - before[other]).max(1))
    while True:  # One that waits may hold up the next.
        moved = (after != before).any(1)
        yields = moved[own] & (~moved[other] | (own > other))
        waits = own[yields & (np.abs(after[own] - after[other]).max(1) < least - 0.1 * schema.pixel)]
        if not len(waits):
            break
        after[waits] = before[waits]


@kernel
def keep_out_of_walls(game: GameTables, batch: TransitionView, rows: np.ndarray, maps: np.ndarray) -> None:
    """What has always gone at a wall goes, if the network missed that. The rest are held back."""
    for index in rows:
        number, outcome, tiles = fields_of(batch.rows, index).kind, batch.outcome[index], maps[batch.world[index]]
        kind, solid, start, place = (
            game.kinds[number],
            game.solid[number],
            point(arrays_of(batch.rows, index).values),
            point(outcome),
        )
        if outcome[batch.rows.columns] or place == start or not kind.has_walls:
            continue
        if kind.brittle and is_blocked(solid, tiles, cell_of(place, game.tile)):
            outcome[batch.rows.columns] = 1
            continue
        for option in (place, complex(place.real, start.imag), complex(start.real, place.imag), start):
            if not is_blocked(solid, tiles, cell_of(option, game.tile)):
                place = option
                for way in range(4):
                    depth = -room(kind, solid, tiles, game.tile, game.pixel, option, way)[0]
                    place -= depth * (depth > 0.1 * game.pixel) * DIRECTIONS[way]
                break
        outcome[X], outcome[Y] = place.real, place.imag
