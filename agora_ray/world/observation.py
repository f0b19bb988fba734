"""Computes agents' observations. Scripted experts and learned policies see these and nothing else."""

from typing import NamedTuple

import numpy as np

from agora_ray.world.geometry import depth_in_tile, occlusion
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import NONE, State, to_tiles
from agora_ray.world.tables import Tables

DECIDE_EVERY = 4
RANGE = 7.0  # Nothing further away is observed.
RAYS = np.exp(2j * np.pi * np.arange(16) / 16)
_NOISE_TICKS = 48


class Observation(NamedTuple):
    """One row per agent. Offsets are complex, and 0 where there is nothing in range."""

    kind: np.ndarray
    health: np.ndarray  # 0 to 1
    ready: np.ndarray  # bool [N, buttons]
    busy: np.ndarray
    foe: np.ndarray  # The nearest body of another team.
    foe_gap: np.ndarray  # From edge to edge; RANGE without one.
    foe_seen: np.ndarray
    friend: np.ndarray  # The nearest body of its own team.
    leader: np.ndarray  # The nearest player of its own team.
    home: np.ndarray
    noise: np.ndarray  # A random point in the unit disc that changes now and then. In a traced game, its last step.
    walled: np.ndarray  # [N, 16]: 1 where a wall is close along a ray, 0.5 where one is a little further.
    draws: np.ndarray  # [N, 2], uniform from 0 to 1: a traced game's policies sample their actions with these.


class Decision(NamedTuple):
    """One row per agent: the controls that it holds until it decides again."""

    move: np.ndarray
    aim: np.ndarray
    buttons: np.ndarray


def deciding(spec: WorldSpec, state: State) -> tuple[np.ndarray, np.ndarray]:
    """World and slot of the agents whose turn it is to decide."""
    due = state.tick % (1 if spec.traced else DECIDE_EVERY) == 0
    world, agent = np.nonzero(state.present[:, state.first_agent :] & due[:, None])
    return world, agent + state.first_agent


def sense(tables: Tables, state: State, world: np.ndarray, slot: np.ndarray) -> Observation:
    body, rows = (world, slot), np.arange(len(world))
    kind, position = state.kind[body], to_tiles(state.position[body])
    offset = to_tiles(state.position[world]) - position[:, None]
    distance = np.abs(offset)
    in_range = state.present[world] & (np.arange(state.slots) != slot[:, None]) & (distance < RANGE)
    allied = tables.team[state.kind[world]] == tables.team[kind][:, None]

    def nearest(among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        which = np.where(among, distance, np.inf).argmin(1)
        return offset[rows, which] * among.any(1), which

    foe, foe_slot = nearest(in_range & ~allied)
    foe_gap = np.abs(foe) - tables.radius[kind] - tables.radius[state.kind[world, foe_slot]]
    reach = tables.radius[kind][:, None] + np.array([0.12, 0.45])
    probes = (position[:, None, None] + reach[..., None] * RAYS).reshape(len(rows), 2 * len(RAYS))
    wall_close, wall_further = np.hsplit(depth_in_tile(tables, state, world, probes) > -0.08, 2)
    # The offset by slot keeps agents' noise from all changing on one tick.
    period = (state.tick[world] + 13 * slot) // (1 if tables.spec.traced else _NOISE_TICKS)
    draws = draw(Purpose.NOISE, state.seed[world], period, state.id[body], np.arange(2)[:, None])
    last_step = to_tiles(state.past_steps[world, slot, 0]) / tables.speed[kind] if tables.spec.traced else None
    return Observation(
        kind=kind,
        health=state.health[body] / tables.health[kind],
        ready=(state.cooldown[body] == 0) & (tables.ability[kind, :-1] != NONE),
        busy=state.action[body] != NONE,
        foe=foe,
        foe_gap=np.where(foe != 0, foe_gap, RANGE),
        foe_seen=(foe != 0) & (occlusion(tables, state, world, position, position + foe) < 0),
        friend=nearest(in_range & allied)[0],
        leader=nearest(in_range & allied & (np.arange(state.slots) < state.first_agent))[0],
        home=to_tiles(state.home[body]) - position,
        noise=draws[0] * np.exp(2j * np.pi * draws[1]) if last_step is None else last_step,
        walled=np.maximum(wall_close, 0.5 * wall_further),
        draws=draws.T,
    )
