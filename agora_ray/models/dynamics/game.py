"""What kernels know of a game: its schema and its statistics, as a few arrays whose types are the same for any game."""

from typing import Any, NamedTuple

import numpy as np

from agora_ray.compiling import jitable
from agora_ray.models.dynamics.statistics import JOLT, POSE_TICKS, POSES, TIMINGS, Statistics
from agora_ray.models.dynamics.vectors import length
from agora_ray.world.entities.schema import HEALTH, Schema

SHOWN = 3  # Of its attributes, how many an entity shows to its neighbours.
DRIVES = 5  # The last step, the move, the last move, and gravity along each axis.
SPRING = 4  # Its stiffness by this tick's gap and by the last's, its length, and the log of its softness.
_MOST_NEIGHBOURS = 32
_MEASURES = "speed", "teleport", "top_speed", "slowest", "activation_range"
_TRAITS = "brittle", "turns_first"
_KIND = np.dtype(
    [
        *((name, float) for name in _MEASURES),
        *((name, float, (count,)) for name, count in (("half_size", 2), ("wrap", 2), ("clearance", 4))),
        ("gains", float, (DRIVES,)),
        ("shown", np.int64, (SHOWN,)),
        *(
            (name, bool)
            for name in (*_TRAITS, "is_player", "is_world", "is_corpse", "is_markov", "rotates", "has_walls")
        ),
    ],
    align=True,
)
_LIMITS = np.dtype([(name, float) for name in ("low", "high", "floor", "ceiling", "middle", "scale")])


class GameTables(NamedTuple):
    kinds: np.ndarray  # Records.
    limits: np.ndarray  # Records [kinds, columns]. `scale` takes a distance from the middle into the range -1 to 1.
    animations: np.ndarray
    durations: np.ndarray
    solid: np.ndarray  # As `Statistics.solid`, and then `opaque`.
    springs: np.ndarray
    delays: np.ndarray
    timing: np.ndarray
    flags: np.ndarray  # See `markov_flags`.
    world_attributes: np.ndarray  # Their columns.
    pixel: float
    body: float
    tile: float
    day: int
    tick_rate: float
    fastest: float


def game_of(schema: Schema, statistics: Statistics) -> GameTables:
    """Raises `ValueError` for statistics of another game."""
    count = schema.world_kind + 1
    kinds, limits = np.zeros(count, _KIND), np.zeros((count, schema.columns), _LIMITS)
    for name in (*_MEASURES, *_TRAITS, "wrap", "clearance", "gains"):
        kinds[name] = getattr(statistics, name)
    kinds["half_size"], kinds["is_player"], kinds["rotates"] = schema.half_size, schema.is_player, schema.rotates
    kinds["shown"] = [[*own.values(), *[HEALTH] * SHOWN][:SHOWN] for own in schema.carried]
    kinds["is_world"][-1], kinds["has_walls"] = True, statistics.solid.any((1, 2))
    kinds["is_corpse"][:-1] = [kind.role == "corpse" for kind in schema.kinds]
    kinds["is_markov"][:-1] = [kind.markov for kind in schema.kinds]
    for name in ("low", "high", "floor", "ceiling"):
        limits[name] = getattr(statistics, name)
    limits["middle"] = (statistics.low + statistics.high) / 2
    limits["scale"] = 1 / np.maximum((statistics.high - statistics.low) / 2, 1e-9)
    solid = np.concatenate([statistics.solid, statistics.opaque[None]], dtype=bool)
    delays = statistics.delays.reshape(-1, 2).astype(np.int64)
    require_indices(delays[:, 0], schema.timers + 1)
    require_indices(statistics.durations - 1, POSE_TICKS)
    require_indices(statistics.neighbours - 1, _MOST_NEIGHBOURS)
    return GameTables(
        kinds,
        limits,
        statistics.animations.reshape(count, schema.modes, 2).astype(float),
        statistics.durations.reshape(count, POSES).astype(np.int64),
        solid.reshape(count + 1, solid.shape[1], schema.outside_tile + 1),
        statistics.springs.reshape(count, count, SPRING).astype(float),
        delays,
        statistics.timing.reshape(count, POSES, POSE_TICKS, TIMINGS).astype(np.uint8),
        markov_flags(schema, statistics),
        np.array([*schema.carried[-1].values()], np.int64),
        schema.pixel,
        schema.body,
        float(schema.spec.tile),
        schema.spec.day,
        float(schema.spec.tick_rate),
        float(statistics.speed.max()),
    )


def markov_flags(schema: Schema, statistics: Statistics) -> np.ndarray:
    """bool [columns]: the attributes from 0 to 1 that only Markov kinds have.

    A flag often starts a timer. Drawn at once, it could be raised without that, in a state that was never recorded.
    """
    carried, others = np.zeros((2, schema.columns), bool)
    for number, own in enumerate(schema.carried):
        columns, is_markov = list(own.values()), number < schema.world_kind and schema.kinds[number].markov
        carried[columns] = True
        others[columns] |= (
            (statistics.low[number, columns] < 0) | (statistics.high[number, columns] > 1) | (not is_markov)
        )
    return carried & ~others


def require_indices(indices: np.ndarray, count: int) -> None:
    if ((indices < 0) | (indices >= count)).any():
        raise ValueError(f"a table's indices must lie below {count}")


@jitable
def likely_step(kind: Any, row: Any) -> complex:
    """As `Statistics.likely_step`."""
    last = np.complex128(row.steps[0])
    change = last - row.steps[1]
    return complex(last + change if length(change) < JOLT * kind.speed else last)
