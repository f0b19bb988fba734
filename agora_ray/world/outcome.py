"""The input of a tick's physics, which is intended steps and possible hits, and its output."""

from typing import NamedTuple

import numpy as np

from agora_ray.world.geometry import clearances, unit
from agora_ray.world.state import State, to_tiles
from agora_ray.world.tables import Tables

NEAR = 2.25  # Tiles within which a shot and a body are a pair to be judged.
_DEAD_ZONE = 0.3


class Outcome(NamedTuple):
    """All that a source game's physics, or the simulation model, decides in one tick."""

    branch: np.ndarray  # uint8 [S, BODIES]; means nothing where no move was intended.
    facing: np.ndarray  # uint8 [S, BODIES]
    mode: np.ndarray  # uint8 [S, BODIES]
    hit: np.ndarray  # bool [S, SHOTS, BODIES]; a pair that is False here was a near miss.
    stopped: np.ndarray  # bool [S, SHOTS]: a wall is in the shot's way.

    @classmethod
    def blank(cls, state: State) -> "Outcome":
        branch, facing, mode = np.zeros((3, *state.kind.shape), np.uint8)
        shots = state.shot_kind.shape
        return cls(branch, facing, mode, np.zeros((*shots, state.slots), bool), np.zeros(shots, bool))

    def take(self, rows: int | slice | np.ndarray) -> "Outcome":
        return Outcome(*(column[rows] for column in self))


def snapped(vectors: np.ndarray, directions: np.ndarray | int) -> np.ndarray:
    """Snaps to one of `directions` unit vectors, or to 0 inside the dead zone. With 0 directions, changes nothing."""
    sector = 2 * np.pi / np.maximum(directions, 1)
    nearest = np.exp(1j * sector * np.rint(np.angle(vectors) / sector)).round(12) * (np.abs(vectors) > _DEAD_ZONE)
    return np.where(directions, nearest, vectors)


def aimed(tables: Tables, state: State) -> np.ndarray:
    """Each body's unit aim [S, BODIES]. One that does not aim acts the way it faces."""
    aim = state.aim
    if not tables.free_steering:
        aim = snapped(aim, tables.directions[state.kind]) * tables.aims[state.kind]
    return np.where(aim != 0, unit(aim.astype(complex)), tables.facing_direction[state.facing])


def steered(tables: Tables, state: State) -> tuple[np.ndarray, np.ndarray]:
    """Where each body [S, BODIES] is steered, and the move that this asks for. They differ only for a tank."""
    if tables.free_steering:
        return state.move, state.move
    x_axis, y_axis = tables.projection @ (1, 1j)
    on_screen = unit(state.move.real * x_axis + state.move.imag * y_axis) * np.abs(state.move)
    ahead = 1j * snapped(on_screen, 8)  # Rotated so that up on the screen is 1.
    tank, facing = tables.tank[state.kind], tables.facing_direction[state.facing]
    move = snapped(state.move, tables.directions[state.kind])
    return np.where(tank, ahead * facing, move), np.where(tank, np.sign(ahead.real) * facing, move)


def intended_step(tables: Tables, state: State) -> np.ndarray:
    """The displacement [S, BODIES] that each body asks for."""
    ability = tables.ability[state.kind, state.action]
    dashing = (tables.dash[ability] > 0) & (state.action_age < tables.windup[ability])
    move = steered(tables, state)[1]
    intended = np.where(dashing, aimed(tables, state) * tables.dash[ability], move) if dashing.any() else move
    return intended * tables.speed[state.kind] * state.present


def blocked(tables: Tables, state: State) -> np.ndarray:
    """Which bodies [S, BODIES] ask for a step that would press into a wall or another body."""
    step = intended_step(tables, state)
    world, slot = np.nonzero(step)
    result = np.zeros(step.shape, bool)
    result[world, slot] = clearances(tables, state, world, slot, step[world, slot, None]).min(0)[:, 0] < 0
    return result


def pairs(state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """World, shot and body of every pair that could be a hit: near, and not struck by this shot before."""
    world, shot = np.nonzero(state.shot_kind >= 0)
    distance = np.abs(to_tiles(state.position[world]) - to_tiles(state.shot_position[world, shot])[:, None])
    not_struck = (state.shot_struck[world, shot, None] >> np.arange(state.slots, dtype=np.uint8)) & 1 == 0
    row, body = np.nonzero((distance < NEAR) & not_struck & state.present[world])
    return world[row], shot[row], body
