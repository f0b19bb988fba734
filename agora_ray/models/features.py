"""Extracts the simulation model's input features from a state: for each body, each shot and each pair of them.

Geometry is given in the frame of the intended move and at the size of a step. Along the world's axes, the same
network gets most blocked moves wrong.
"""

from typing import NamedTuple

import numpy as np

from agora_ray.world.geometry import Obstacles, bodies_near, occlusion, tile_underfoot, unit, walls_near
from agora_ray.world.outcome import aimed, intended_step, pairs, steered
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import HISTORY, NONE, UNIT, State, to_tiles
from agora_ray.world.tables import Tables

SIDE = 11
GRID = (np.linspace(-1, 1, SIDE) + 1j * np.linspace(-1, 1, SIDE)[:, None]).ravel()
AHEAD = GRID[GRID.real > -1e-9]
BODY_NUMBERS = 3 * HISTORY + 3
PAIR_NUMBERS = 6
_AGES = 8
_REACH = 4  # In steps. Beyond this, an obstacle gives all the probes 0 in float32.


class Features(NamedTuple):
    present: np.ndarray  # [S, BODIES]
    labels: np.ndarray  # [S, BODIES, L]: categories, each in its own range of one embedding.
    numbers: np.ndarray  # [S, BODIES, BODY_NUMBERS]
    movers: np.ndarray  # [M]: the bodies that intend a move, indexing S * BODIES.
    room: np.ndarray  # [M, `room_size`]: how near each probe is to an obstacle.
    shots: np.ndarray  # [K], indexing S * SHOTS.
    shot_kind: np.ndarray
    shot_room: np.ndarray  # [K, SIDE * SIDE]
    pair_shot: np.ndarray  # [P], indexing K.
    pair_body: np.ndarray  # [P], indexing S * BODIES.
    pair_numbers: np.ndarray  # [P, PAIR_NUMBERS]


def label_counts(spec: WorldSpec) -> list[int]:
    """How many values each of a body's labels takes, in the order of `observe`."""
    doing = [len(spec.kinds) + 1, len(spec.abilities) + 1, len(spec.buttons) + 1, _AGES + 1, _AGES + 1]
    return [*doing, len(spec.tiles), spec.facings + 1, spec.facings, *[len(spec.modes)] * HISTORY]


def room_size(looks_ahead: bool) -> int:
    """Either the probes `AHEAD` for any obstacle, or the whole `GRID` for walls and then again for bodies."""
    return len(AHEAD) if looks_ahead else 2 * len(GRID)


def observe(tables: Tables, state: State, looks_ahead: bool) -> Features:
    spec, position = tables.spec, to_tiles(state.position)
    step, speed = intended_step(tables, state), tables.speed[state.kind]
    ability = tables.ability[state.kind, state.action]
    steering = step if tables.free_steering else steered(tables, state)[0] * state.present
    labels = [
        state.kind + 1,
        ability + 1,
        np.frexp(state.buttons)[1] if spec.traced else state.action + 1,  # The highest button held, or the action.
        np.where(ability == NONE, _AGES, np.clip(state.action_age - tables.windup[ability] + _AGES // 2, 0, _AGES - 1)),
        np.minimum(state.hurt_age, _AGES),
        tile_underfoot(state),
        np.where(steering != 0, (tables.facing_of(steering) - state.facing) % spec.facings, spec.facings),
        (tables.facing_of(aimed(tables, state)) - state.facing) % spec.facings,
        *state.past_modes.transpose(2, 0, 1),
    ]
    counts = label_counts(spec)
    heading = np.where(step != 0, unit(step), tables.facing_direction[state.facing])
    past = (state.past_steps[..., 0] + 1j * state.past_steps[..., 1]) * (heading.conj() / UNIT / speed)[..., None]
    place = position[..., None] / spec.map_size
    numbers = [past.real, past.imag, past != 0, (np.abs(step) / speed)[..., None], place.real, place.imag]

    return Features(
        state.present.copy(),
        np.stack(labels, -1) + (np.cumsum(counts) - counts),
        np.concatenate(numbers, -1, dtype=np.float32),
        np.flatnonzero(step),
        _observe_room(tables, state, position, step, looks_ahead),
        *_observe_shots(tables, state, position),
    )


def _observe_room(
    tables: Tables, state: State, position: np.ndarray, step: np.ndarray, looks_ahead: bool
) -> np.ndarray:
    """0 in the open, so that only obstacles activate the network. Those that are too far to count are skipped."""
    world, slot = np.nonzero(step)
    step, radius = step[world, slot], tables.radius[state.kind[world, slot]]
    probes = AHEAD if looks_ahead else GRID
    room, size = np.zeros((len(step), room_size(looks_ahead)), np.float32), np.abs(step)
    near = walls_near(tables, state, world, position[world, slot]), bodies_near(tables, state, world, slot)
    obstacles = Obstacles(*map(np.hstack, zip(*near, strict=True))).grown(radius)
    gap = obstacles.gap()
    mover, which = np.nonzero(gap < _REACH * size[:, None])
    if len(mover):
        gaps = Obstacles(*(column[mover, which, None] for column in obstacles)).gaps(step[mover, None] * probes)[:, 0]
        gaps -= np.minimum(gap[mover, which, None], 0)  # An overlap that it already has counts as touching.
        closeness = 1 - np.tanh(gaps * (4 / size[mover, None]).astype(np.float32))
        row = mover if looks_ahead else 2 * mover + (which >= near[0].offset.shape[1])
        starts = np.flatnonzero(np.diff(row, prepend=-1))
        room.reshape(-1, len(probes))[row[starts]] = np.maximum.reduceat(closeness, starts)
    return room


def _observe_shots(tables: Tables, state: State, position: np.ndarray) -> tuple[np.ndarray, ...]:
    shots, flying = np.flatnonzero(state.shot_kind != NONE), np.nonzero(state.shot_kind != NONE)
    if not len(shots):
        return shots, shots, np.zeros((0, len(GRID)), np.float32), shots, shots, np.zeros((0, PAIR_NUMBERS), np.float32)
    kind = state.shot_kind[flying]
    point, heading = to_tiles(state.shot_position[flying]), state.shot_heading[flying]
    ahead = point + heading * tables.shot_speed[kind]
    gaps = walls_near(tables, state, flying[0], ahead, tall=True).gaps(heading[:, None] * GRID * 0.2).min(1)

    world, shot, slot = pairs(state)
    row = np.searchsorted(shots, world * state.shot_kind.shape[1] + shot)
    target, target_kind = position[world, slot], state.kind[world, slot]
    offset = (target - point[row]) * heading[row].conj()
    gap = np.abs(target - ahead[row]) - tables.radius[target_kind]
    cut = occlusion(tables, state, world, point[row], target)
    allied = tables.team[target_kind] == state.shot_team[world, shot]
    numbers = [offset.real / 2, offset.imag / 2, 3 * gap - 2, np.tanh(6 * gap - 1), np.tanh(20 * cut), 2 * allied - 1]
    bodies = world * state.present.shape[1] + slot
    return shots, kind.astype(np.intp), 1 - np.tanh(3 * gaps), row, bodies, np.stack(numbers, -1, dtype=np.float32)
