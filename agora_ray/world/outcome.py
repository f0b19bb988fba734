"""What the physics is asked on each tick, and its answer."""

from typing import NamedTuple

import numpy as np

from agora_ray.world.geometry import bodies_near, unit, walls_near
from agora_ray.world.state import BODIES, SHOTS, State, to_tiles
from agora_ray.world.tables import Tables

NEAR = 2.25  # Tiles within which a shot and a body are a pair to be judged.


class Outcome(NamedTuple):
    """All that a source game's physics, or the simulation model, decides in one tick."""

    branch: np.ndarray  # uint8 [S, BODIES]; means nothing where no move was intended.
    facing: np.ndarray  # uint8 [S, BODIES]
    mode: np.ndarray  # uint8 [S, BODIES]
    hit: np.ndarray  # bool [S, SHOTS, BODIES]; a pair that is False here was a near miss.
    stopped: np.ndarray  # bool [S, SHOTS]: a wall is in the shot's way.

    @classmethod
    def blank(cls, worlds: int) -> "Outcome":
        branch, facing, mode = np.zeros((3, worlds, BODIES), np.uint8)
        return cls(branch, facing, mode, np.zeros((worlds, SHOTS, BODIES), bool), np.zeros((worlds, SHOTS), bool))

    def take(self, rows: int | slice | np.ndarray) -> "Outcome":
        return Outcome(*(column[rows] for column in self))


def aimed(t: Tables, state: State) -> np.ndarray:
    """Each body's unit aim [S, BODIES]. One that does not aim acts the way it faces."""
    return np.where(state.aim != 0, unit(state.aim.astype(complex)), t.facing_direction[state.facing])


def intended_step(t: Tables, state: State) -> np.ndarray:
    """The displacement [S, BODIES] that each body asks for."""
    ability = t.ability[state.kind, state.action]
    dashing = (t.dash[ability] > 0) & (state.action_age < t.windup[ability])
    wish = np.where(dashing, aimed(t, state) * t.dash[ability], state.move) if dashing.any() else state.move
    return wish * t.speed[state.kind] * state.present


def blocked(t: Tables, state: State) -> np.ndarray:
    """Which bodies [S, BODIES] ask for a step that would press into a wall or another body."""
    step = intended_step(t, state)
    world, slot = np.nonzero(step)
    radius, ahead = t.radius[state.kind[world, slot]], step[world, slot, None]
    walls = walls_near(t, state, world, to_tiles(state.position[world, slot])).grown(radius).room(ahead)
    result = np.zeros(step.shape, bool)
    result[world, slot] = np.minimum(walls, bodies_near(t, state, world, slot).grown(radius).room(ahead))[:, 0] < 0
    return result


def pairs(state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """World, shot and body of every pair that could be a hit: near, and not struck by this shot before."""
    world, shot = np.nonzero(state.shot_kind >= 0)
    apart = np.abs(to_tiles(state.position[world]) - to_tiles(state.shot_position[world, shot])[:, None])
    fresh = (state.shot_struck[world, shot, None] >> np.arange(BODIES)) & 1 == 0
    row, body = np.nonzero((apart < NEAR) & fresh & state.present[world])
    return world[row], shot[row], body
