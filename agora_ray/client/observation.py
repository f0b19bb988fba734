"""Encodes a body's surroundings as a vector, and defines the discrete actions. docs/learning.md lays both out."""

from typing import Any

import numpy as np

from agora_ray.client.game_observation import game_observation_size, observe_game
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.observation import RAYS, sense
from agora_ray.world.state import LASTING_PROPS, NONE, State, to_tiles
from agora_ray.world.tables import Tables
from agora_ray.world.tables import tables as tables_of
from agora_ray.world.worlds import AnySpec

FOES, FRIENDS, SHOTS = 4, 3, 3
# No direction, and then clockwise from the right of the screen.
DIRECTIONS = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])


def action_sizes(spec: AnySpec) -> list[int]:
    """The choices of move, aim and button."""
    return [len(DIRECTIONS), len(DIRECTIONS), len(spec.buttons) + 1]


def observation_size(spec: AnySpec) -> int:
    if isinstance(spec, EntitySpec):
        return game_observation_size(spec)
    return 5 + len(spec.buttons) + len(spec.kinds) + len(RAYS) + 4 * (FOES + FRIENDS + 1) + 5 * SHOTS


def observe(spec: AnySpec, state: Any, slots: np.ndarray, worlds: np.ndarray | None = None) -> np.ndarray:
    """[slots, features]. Without `worlds`, all are in the first."""
    worlds = 0 * slots if worlds is None else worlds
    if isinstance(spec, EntitySpec):
        return observe_game(spec, state, worlds, slots)
    return _observe(tables_of(spec), state, worlds, slots)


def _observe(tables: Tables, state: State, world: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """[bodies, features]. All zeros for one that is dead or absent."""
    observation, body = sense(tables, state, world, slot), (world, slot)
    position, here = to_tiles(state.position[world]), to_tiles(state.position[body])
    team, health = tables.team[state.kind[world]], (state.health[world] / tables.health[state.kind[world]])[..., None]
    others, own_team = state.present[world] & (np.arange(state.slots) != slot[:, None]), tables.team[state.kind[body]]
    allied = team == own_team[:, None]

    def on_screen(directions: np.ndarray) -> np.ndarray:
        return tables.spec.to_screen(np.stack([directions.real, directions.imag], -1))

    def nearest(points: np.ndarray, among: np.ndarray, count: int, features: np.ndarray) -> np.ndarray:
        """From `points` and the mask `among` [bodies, N] and `features` [bodies, N, F], [bodies, count * (3 + F)]."""
        offset = points - here[:, None]
        order = np.argsort(np.where(among, np.abs(offset), np.inf), 1, kind="stable")
        pick = np.arange(len(slot))[:, None], order[:, :count]
        rows = np.concatenate([on_screen(offset[pick]), 1 / (1 + np.abs(offset[pick]))[..., None], features[pick]], -1)
        return (rows * among[pick][..., None]).reshape(len(slot), -1)

    hostile = (state.shot_kind[world] != NONE) & (state.shot_team[world] != own_team[:, None])
    exits = tables.prop_reach[state.prop_kind[world, :LASTING_PROPS]] > 0
    parts = [
        np.stack([np.ones(len(slot)), observation.health, observation.busy], 1),
        on_screen(tables.facing_direction[state.facing[body]]),
        observation.ready,
        observation.kind[:, None] == np.arange(len(tables.spec.kinds)),
        observation.walled,
        nearest(position, others & ~allied, FOES, health),
        nearest(position, others & allied, FRIENDS, health),
        nearest(to_tiles(state.prop_position[world, :LASTING_PROPS]), exits, 1, np.ones((*exits.shape, 1))),
        nearest(to_tiles(state.shot_position[world]), hostile, SHOTS, on_screen(state.shot_heading[world])),
    ]
    return (np.concatenate(parts, 1).clip(-1, 1) * state.present[body][:, None]).astype(np.float32)
