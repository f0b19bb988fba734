"""Layouts, and putting bodies into them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agora_ray.world.chance import Purpose, draw
from agora_ray.world.geometry import walls_near
from agora_ray.world.state import State, to_tiles
from agora_ray.world.tables import Tables

_TRIES = 48


@dataclass(frozen=True)
class Level:
    environment: int
    tiles: np.ndarray  # uint8 [y, x]
    start: complex  # Where players enter.
    kinds: np.ndarray  # [AGENTS], NONE for an empty slot.
    posts: np.ndarray  # complex [AGENTS]: where each agent spawns and keeps guard.


def pick_level(levels: Sequence[Level], environment: int, seed: int, stage: int) -> Level:
    choices = [level for level in levels if level.environment == environment]
    return choices[int(draw(Purpose.LEVEL, seed, stage)[0] * len(choices))]


def free_spot(t: Tables, state: State, world: int, slot: int, near: complex) -> complex:
    """A point close to `near`, and not across a wall from it, where this body overlaps nothing if that can be."""
    turn = draw(Purpose.PLACE, state.seed[world], state.tick[world], slot)
    count = np.arange(_TRIES)
    spots = near + 0.22 * np.sqrt(count) * np.exp(2j * np.pi * (turn + count * 0.381966))
    on_the_way = near + (spots - near)[:, None] * np.array([0.33, 0.66, 1])
    gaps = walls_near(t, state, np.full(on_the_way.size, world), on_the_way.ravel()).gap()[:, 0].reshape(_TRIES, -1)
    radius = t.radius[state.kind[world]]
    others = state.present[world] & (np.arange(len(radius)) != slot)
    crowd = (np.abs(spots[:, None] - to_tiles(state.position[world, others])) - radius[others]).min(1, initial=1)
    walled = np.minimum(gaps[:, -1] - radius[slot], gaps.min(1))
    return complex(spots[np.argmax(10 * np.minimum(walled - 0.02, 0) + np.minimum(crowd - radius[slot] - 0.1, 0))])
