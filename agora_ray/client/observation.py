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
    if isinstance(spec, EntitySpec):
        return observe_game(spec, state, 0 * slots if worlds is None else worlds, slots)
    if worlds is None:
        return _observe(tables_of(spec), state, slots)
    return np.concatenate(
        [_observe(tables_of(spec), state[world], slot[None]) for world, slot in zip(worlds, slots, strict=True)]
    )


def _observe(tables: Tables, state: State, slot: np.ndarray) -> np.ndarray:
    """[slots, features] for a single world. All zeros for a body that is dead or absent."""
    observation = sense(tables, state, np.zeros_like(slot), slot)
    position = to_tiles(state.position[0])
    team, health = tables.team[state.kind[0]], state.health[0] / tables.health[state.kind[0]]
    others = state.present[0] & (np.arange(state.slots) != slot[:, None])
    allied = team == team[slot, None]

    def on_screen(directions: np.ndarray) -> np.ndarray:
        return tables.spec.to_screen(np.stack([directions.real, directions.imag], -1))

    def nearest(points: np.ndarray, among: np.ndarray, count: int, features: np.ndarray) -> np.ndarray:
        """From `points` [N], the mask `among` [slots, N] and `features` [N, F], gives [slots, count * (3 + F)]."""
        offset = points - position[slot, None]
        pick = np.argsort(np.where(among, np.abs(offset), np.inf), 1, kind="stable")[:, :count]
        offset, found = np.take_along_axis(offset, pick, 1), np.take_along_axis(among, pick, 1)
        rows = np.concatenate([on_screen(offset), 1 / (1 + np.abs(offset))[..., None], features[pick]], -1)
        return (rows * found[..., None]).reshape(len(slot), -1)

    hostile = (state.shot_kind[0] != NONE) & (state.shot_team[0] != team[slot, None])
    exits = np.broadcast_to(tables.prop_reach[state.prop_kind[0, :LASTING_PROPS]] > 0, (len(slot), LASTING_PROPS))
    parts = [
        np.stack([np.ones(len(slot)), observation.health, observation.busy], 1),
        on_screen(tables.facing_direction[state.facing[0, slot]]),
        observation.ready,
        observation.kind[:, None] == np.arange(len(tables.spec.kinds)),
        observation.walled,
        nearest(position, others & ~allied, FOES, health[:, None]),
        nearest(position, others & allied, FRIENDS, health[:, None]),
        nearest(to_tiles(state.prop_position[0, :LASTING_PROPS]), exits, 1, np.ones((LASTING_PROPS, 1))),
        nearest(to_tiles(state.shot_position[0]), hostile, SHOTS, on_screen(state.shot_heading[0])),
    ]
    return (np.concatenate(parts, 1).clip(-1, 1) * state.present[0, slot, None]).astype(np.float32)
