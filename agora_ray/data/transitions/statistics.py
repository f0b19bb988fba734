"""Measures speeds, ranges, walls and changes of tiles from trajectories, and from those the sizes of a learned game."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from agora_ray.data.transitions.animations import measure_animations, measure_standstills
from agora_ray.data.transitions.walls import find_walls
from agora_ray.data.transitions.wraps import fit_wraps
from agora_ray.errors import AgoraError
from agora_ray.models.dynamics.game import DRIVES, SPRING
from agora_ray.models.dynamics.statistics import EIGHTH, POSE_TICKS, POSES, TIMINGS, WRAP_SHARE, Statistics
from agora_ray.models.dynamics.tiles import padded
from agora_ray.world.entities.rows import points, wrapped
from agora_ray.world.entities.schema import ANGLE, CAMERA_X, FRAME, HEALTH, MODE, Schema, Y
from agora_ray.world.entities.spec import MAX_SLOTS, EntitySpec, Observed
from agora_ray.world.entities.state import Starts
from agora_ray.world.entities.trajectory import Trajectory, filled
from agora_ray.world.state import BODIES, SEATS

MAX_NEW_TILES = 32
UNBOUNDED = 1e30
_NEIGHBOURS = 6, 10  # In a game of few kinds, and of many.
_LEAP_LENGTHS = 3
_LEAST_TURNS = 20
_SAMPLE = 600_000  # Rows, for what needs no more.
_MAX_STARTS, _MAX_START_BYTES = 512, 8 << 20


def measure(schema: Schema, trajectories: Sequence[Trajectory]) -> Statistics:
    kinds, stride = schema.world_kind + 1, sum(len(each.id) for each in trajectories) // _SAMPLE + 1
    lengths: list[list[np.ndarray]] = [[np.zeros(0)] for _ in range(kinds)]
    low, high = (np.full((len(trajectories), kinds, schema.columns), bound) for bound in (np.inf, -np.inf))
    extremes = np.zeros((2, *low.shape))  # How many rows lie on their own episode's least and greatest.
    totals, falls = np.zeros(kinds), np.zeros((kinds, schema.columns), bool)
    for number, each in enumerate(trajectories):
        for kind in np.unique(each.kind).tolist():
            rows = np.flatnonzero(each.kind == kind)
            values = filled(schema, each.kind[rows], each.values[rows])
            low[number, kind], high[number, kind] = values.min(0), values.max(0)
            counted = (each.following[rows] >= 0)[:, None] | (
                np.arange(schema.columns) > Y
            )  # What goes has not stopped.
            extremes[:, number, kind] = [(counted & (values == bound[number, kind])).sum(0) for bound in (low, high)]
            totals[kind] += len(rows)
            rows = rows[each.following[rows] >= 0]
            changes = each.values[each.following[rows]] - each.values[rows]
            falls[kind] |= (changes < 0).any(0)
            steps = np.abs(points(changes))
            lengths[kind].append(steps[steps > 0.01 * schema.pixel][::stride])

    bounds = []
    for by_episode, counts, pick, sign in ((low, extremes[0], np.min, -1), (high, extremes[1], np.max, 1)):
        bound = pick(by_episode, 0)
        there = np.isclose(by_episode, bound, 1e-6, 0.01 * schema.pixel)
        rows_there = (counts * there).sum(0)
        stops = (there.sum(0) >= 3) & (rows_there >= 30)
        # A score may have several episodes end on the same value by chance, and must be free to pass it.
        stops[:, CAMERA_X:] &= (rows_there >= 0.02 * totals[:, None])[:, CAMERA_X:] & (falls[:, CAMERA_X:] | (sign < 0))
        stops[:, ANGLE], stops[:, [MODE, FRAME]], stops[-1, :2] = False, True, False
        bound = np.where(np.isfinite(bound), bound, np.arange(schema.columns) == HEALTH)
        bounds += [
            bound,
            np.where(stops & (totals[:, None] > 0) | (np.arange(schema.columns) == MODE), bound, sign * UNBOUNDED),
        ]
    least, floor, most, ceiling = bounds
    least[:, ANGLE], most[:, ANGLE] = 0, 360
    floor[:, HEALTH] = np.minimum(least[:, HEALTH], most[:, HEALTH])  # Only a removal ends a life.
    least[-1, :2], most[-1, :2] = least[schema.is_player, :2].min(0), most[schema.is_player, :2].max(0)

    steps = [np.concatenate(each) for each in lengths]
    speed, fastest = np.array(
        [np.quantile(each, (0.9, 0.98)) if len(each) else (schema.pixel,) * 2 for each in steps]
    ).T
    speed[-1], fastest[-1] = speed[schema.is_player].max(), fastest[schema.is_player].max()
    teleport = np.maximum(3 * np.minimum(fastest, 3 * speed), schema.body)
    neighbours = np.clip([max(each.counts.max() for each in trajectories) - 2], 2, np.clip(kinds // 2, *_NEIGHBOURS))
    walls = find_walls(schema, trajectories, stride)
    wraps = fit_wraps(schema, trajectories, teleport, least[:, :2], most[:, :2])
    shortest_wrap = WRAP_SHARE * np.where(wraps[0] > 0, wraps[0], np.inf).min(1)
    long_steps = (each[(each > teleport[kind]) & (each < shortest_wrap[kind])] for kind, each in enumerate(steps))
    leaps = np.array([_has_few_lengths(each / schema.pixel) for each in long_steps])
    ranges = least, most, floor, ceiling, *measure_animations(schema, trajectories)
    standstills = measure_standstills(schema, trajectories)
    measured = speed, teleport, leaps, *wraps, *ranges, standstills, *walls, *_new_tiles(schema, trajectories)
    shapes = (
        (0, 2),
        (kinds, POSES, POSE_TICKS, TIMINGS),
        kinds,
        (kinds, kinds),
        (kinds, DRIVES),
        (kinds, kinds, SPRING),
        kinds,
        kinds,
        (kinds, schema.columns),
    )
    unfitted = (np.zeros(shape, np.uint8) for shape in shapes)
    return Statistics(
        *[*measured, neighbours, _turns_first(schema, trajectories), *unfitted, np.full(kinds, UNBOUNDED)]
    )


def _has_few_lengths(pixels: np.ndarray) -> bool:
    counts = np.sort(np.unique(pixels.round(), return_counts=True)[1])
    return bool(counts[-_LEAP_LENGTHS:].sum() >= 0.8 * len(pixels) + 2 * _LEAP_LENGTHS)


def _turns_first(schema: Schema, trajectories: Sequence[Trajectory]) -> np.ndarray:
    """One that also turns on the spot does not just face the way that it went. A player's turns are its controls'."""
    counts = np.zeros((4, schema.world_kind + 1))
    for each in trajectories:
        angle = np.nan_to_num(each.values[:, ANGLE])
        rows = np.flatnonzero((each.following >= 0) & (angle[each.following] != angle))
        after = each.values[each.following[rows]]
        step = points(after) - points(each.values[rows])
        is_along = np.abs(wrapped(np.angle(step, deg=True) - after[:, ANGLE])) < EIGHTH / 4
        for count, cases in zip(
            counts, (step == 0, step != 0, (step != 0) & is_along, after[:, ANGLE] % EIGHTH != 0), strict=True
        ):
            count += np.bincount(each.kind[rows[cases]], minlength=len(count))
    standing, walking, along, between = counts
    return (
        (np.minimum(standing, walking) >= _LEAST_TURNS) & (along > 0.75 * walking) & (between == 0) & ~schema.is_player
    )


def _new_tiles(schema: Schema, trajectories: Sequence[Trajectory]) -> tuple[np.ndarray, np.ndarray]:
    seen = Counter[tuple[int, int, int]]()
    for each in trajectories:
        tiles = each.tiles.copy()
        for _, layer, y, x, tile in each.tile_changes.tolist():
            seen[layer, tile, int(tiles[layer, y, x])] += 1
            tiles[layer, y, x] = tile
    new = list(dict.fromkeys(key[:2] for key, _ in seen.most_common()))[:MAX_NEW_TILES]
    old = np.zeros((len(new), schema.outside_tile + 1), bool)
    for layer, tile, replaced in seen:
        if (layer, tile) in new:
            old[new.index((layer, tile)), replaced] = True
    return np.array(new, int).reshape(-1, 2), old


def fit_spec(
    schema: Schema, trajectories: Sequence[Trajectory], statistics: Statistics, spare: float = 1.5
) -> EntitySpec:
    """The table gets `spare` times the slots that the most crowded scene needs."""
    players = [np.bincount(each.tick[schema.is_player[each.kind]], minlength=1) for each in trajectories]
    given = np.zeros((schema.world_kind + 1, schema.columns), bool)
    for each in trajectories:
        np.logical_or.at(given, each.kind[each.new], ~np.isnan(each.values[each.new]))
    observed = tuple(
        Observed(bool(own[ANGLE]), bool(own[FRAME]), float(most[HEALTH]) if own[HEALTH] else None)
        for own, most in zip(given[:-1], statistics.high, strict=False)
    )
    crowd = max(int(each.counts.max()) for each in trajectories)
    layers, height, width = np.max([each.tiles.shape for each in trajectories], 0).tolist()
    walls = statistics.solid[schema.is_player].any((0, 1))[: schema.empty_tile]
    spec = EntitySpec(
        schema.spec,
        slots=min(max(SEATS + int(crowd * spare), BODIES), MAX_SLOTS),
        seats=schema.spec.seats or max(int(each.max()) for each in players),
        least_players=max(min(int(each[0]) for each in players), 1),
        observed=observed,
        players_return=any((each.new & schema.is_player[each.kind])[each.counts[0] :].any() for each in trajectories),
        map_shape=(layers, height, width),
        walls=tuple(np.flatnonzero(walls).tolist()),
    )
    return replace(spec, foes=_foes_to_beat(spec, trajectories))


def _foes_to_beat(spec: EntitySpec, trajectories: Sequence[Trajectory]) -> tuple[int, ...]:
    """The other teams' kinds that have health, if games have ended without any of those, and none has gone on."""
    teams = {kind.team for kind in spec.kinds if kind.name in spec.playable}
    foes = tuple(
        index for index, kind in enumerate(spec.kinds) if spec.observed[index].health and kind.team not in teams
    )
    counts = [np.bincount(each.tick[np.isin(each.kind, foes)], minlength=len(each)) for each in trajectories]
    endings = [each.over and own[:-1].all() for each, own in zip(trajectories, counts, strict=True) if not own.all()]
    return foes if endings and all(endings) else ()


def pick_starts(spec: EntitySpec, trajectories: Sequence[Trajectory]) -> Starts:
    schema = spec.schema
    fitting = [
        each.cut(0, 1)
        for each in trajectories
        if each.counts[0] <= spec.slots - SEATS and np.less_equal(each.tiles.shape, spec.map_shape).all()
    ]
    if not fitting:
        raise AgoraError(
            "every episode starts with a larger map or more entities than the bundle holds: give a new --out"
        )
    size = 2 * int(np.prod(spec.map_shape)) + max(each.values.nbytes for each in fitting)
    starts = fitting[: min(max(_MAX_START_BYTES // size, 1), _MAX_STARTS)]
    kind = np.concatenate([each.kind for each in starts])
    values = filled(schema, kind, np.concatenate([each.values for each in starts]))
    typical = filled(
        schema, np.arange(schema.world_kind + 1), np.zeros((schema.world_kind + 1, schema.columns), np.float32)
    )
    typical[:, HEALTH] = schema.health
    for each in trajectories[::-1]:
        rows = np.flatnonzero(each.new)[::-1]
        typical[each.kind[rows]] = filled(schema, each.kind[rows], each.values[rows])
    tiles = np.stack([padded(schema, each.tiles, spec.map_shape) for each in starts])
    return Starts(np.array([each.counts[0] for each in starts], np.int32), kind, values, tiles, typical)
