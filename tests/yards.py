"""Variants of the quarry with other games' steering and timing: turn-based on a grid, and tank controls."""

from dataclasses import replace

import numpy as np

from agora_ray.world.levels import Level
from agora_ray.world.outcome import Outcome, blocked, intended_step
from agora_ray.world.rules import Rules
from agora_ray.world.state import AGENTS, NONE
from tests.quarry import FLOOR, ROCK, SPEC

DIGGER, BEETLE = SPEC.kinds
STEPWISE = replace(
    SPEC,
    map_size=66,
    tick_rate=10,
    step_ticks=2,
    grid=True,
    kinds=(replace(DIGGER, speed=1, directions=4, aims=False, health=9), BEETLE),
)
TANKS = replace(SPEC, tick_rate=15, camera=(4.5, 4.5), kinds=(replace(DIGGER, tank=True, aims=False, health=1), BEETLE))


def yard(spec, start):
    """Bare ground inside a rim of rock, with one player."""
    tiles = np.pad(np.full((spec.map_size - 2,) * 2, FLOOR, np.uint8), 1, constant_values=ROCK)
    rules = Rules(spec, [Level(0, tiles, start, np.full(AGENTS, NONE), np.full(AGENTS, start))])
    state = rules.new_world(1)
    rules.join(state, 0)
    return rules, state


def walking(tables, state):
    """Physics in which a body faces the way it tries to go, and goes if there is room."""
    outcome, step = Outcome.blank(state), intended_step(tables, state)
    outcome.branch[:] = blocked(tables, state)
    outcome.facing[:] = np.where(step != 0, tables.facing_of(step), state.facing)
    return outcome
