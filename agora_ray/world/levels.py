"""Levels: choosing one, finding room for a body in one, and storing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.world.geometry import tile_centres, walls_near
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import NONE, UNIT, State, to_fixed, to_tiles
from agora_ray.world.tables import Tables

_TRIES = 48


@dataclass(frozen=True)
class Level:
    environment: int
    tiles: np.ndarray  # uint8 [y, x]
    start: complex  # Where players enter.
    kinds: np.ndarray  # [agents], NONE for an empty slot.
    posts: np.ndarray  # complex [agents]: where each agent spawns and keeps guard.


def pick_level(levels: Sequence[Level], environment: int, seed: int, stage: int) -> Level:
    choices = [level for level in levels if level.environment == environment]
    return choices[int(draw(Purpose.LEVEL, seed, stage)[0] * len(choices))]


def free_spot(tables: Tables, state: State, slot: int, near: complex) -> complex:
    """In a single world, a point close to `near`, and not across a wall from it, where a body overlaps least."""
    # The candidates lie on a golden-angle spiral, nearest first.
    phase = draw(Purpose.PLACE, state.seed[0], state.tick[0], slot)
    index = np.arange(_TRIES)
    spots = near + 0.22 * np.sqrt(index) * np.exp(2j * np.pi * (phase + index * 0.381966))
    spots = tile_centres(spots) if tables.spec.grid else spots
    paths = (near + (spots - near)[:, None] * np.array([0.33, 0.66, 1])).ravel()
    gaps = walls_near(tables, state, np.zeros(paths.size, int), paths).gap()[:, 0].reshape(_TRIES, -1)
    radius = tables.radius[state.kind[0]]
    others = state.present[0] & (np.arange(len(radius)) != slot)
    to_bodies = (np.abs(spots[:, None] - to_tiles(state.position[0, others])) - radius[others]).min(1, initial=1)
    to_walls = np.minimum(gaps[:, -1] - radius[slot], gaps.min(1))
    score = 10 * np.minimum(to_walls - 0.02, 0) + np.minimum(to_bodies - radius[slot] - 0.1, 0)
    return complex(spots[score.argmax()])


def pack_levels(levels: Sequence[Level]) -> dict[str, np.ndarray]:
    """As named arrays for a file, with points in fixed point."""
    return {
        "environment": np.array([level.environment for level in levels], np.int32),
        "tiles": np.array([level.tiles for level in levels], np.uint8),
        "start": to_fixed(np.array([level.start for level in levels])),
        "kinds": np.array([level.kinds for level in levels], np.int32),
        "posts": to_fixed(np.array([level.posts for level in levels])),
    }


def unpack_levels(spec: WorldSpec, arrays: Mapping[str, np.ndarray]) -> tuple[Level, ...]:
    """The inverse of `pack_levels`, which refuses levels that do not fit the spec."""
    size, count = spec.map_size, np.size(arrays.get("environment", ()))
    agents = spec.slots - spec.seats
    allowed = {
        "environment": ((), 0, len(spec.environments)),
        "tiles": ((size, size), 0, len(spec.tiles)),
        "start": ((2,), 0, size * UNIT),
        "kinds": ((agents,), NONE, len(spec.kinds)),
        "posts": ((agents, 2), 0, size * UNIT),
    }
    for name, (shape, low, high) in allowed.items():
        column = arrays.get(name, np.zeros(()))
        well_formed = column.shape == (count, *shape) and column.dtype.kind in "iu"
        if not well_formed or ((column < low) | (column >= high)).any():
            raise AgoraError(f"the levels' {name!r} does not fit the spec")
    if len(set(arrays["environment"])) < len(spec.environments):
        raise AgoraError("an environment has no level")
    starts, posts = to_tiles(arrays["start"]).tolist(), to_tiles(arrays["posts"])
    return tuple(map(Level, arrays["environment"].tolist(), arrays["tiles"], starts, arrays["kinds"], posts))
