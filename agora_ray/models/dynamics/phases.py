"""The parts of a tick. Each has a network, which sees only the outcomes of those before it."""

from enum import IntEnum

import numpy as np

from agora_ray.world.entities.schema import Schema


class Phase(IntEnum):
    MOTION = 0
    TURNING = 1
    REMOVAL = 2
    EFFECTS = 3  # On an entity's pose and attributes, and how many children it has.
    WORLD = 4
    ENDING = 5
    BIRTHS = 6  # Each child's first values.


def known_move(schema: Schema, phase: Phase, rows: np.ndarray) -> np.ndarray:
    """A recorded agent's move is taken from its step, which would tell later phases that it survives."""
    shown = schema.is_player[rows["kind"]] | (rows["kind"] == schema.world_kind)
    return rows["move"].astype(complex) * (shown | (phase == Phase.MOTION))
