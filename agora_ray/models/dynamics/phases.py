"""The parts of a tick. Each has a network, which sees only the outcomes of those before it."""

from enum import IntEnum
from typing import Any

from agora_ray.compiling import jitable
from agora_ray.world.entities.schema import HEALTH, MODE


class Phase(IntEnum):
    MOTION = 0
    TURNING = 1
    REMOVAL = 2
    HEALTH = 3
    MODE = 4
    EFFECTS = 5  # On an entity's frame and attributes, and how many children it has.
    WORLD = 6
    ENDING = 7
    BIRTHS = 8  # Each child's first values.


@jitable
def is_decided(phase: int, column: int, is_world: bool) -> bool:
    """Whether an earlier phase gave a value after the angle."""
    if is_world:
        return phase > Phase.WORLD
    return phase > (Phase.HEALTH if column == HEALTH else Phase.MODE if column == MODE else Phase.EFFECTS)


@jitable
def known_move(kind: Any, phase: int, row: Any) -> complex:
    """A recorded agent's move is taken from its step, which would tell later phases that it survives."""
    return complex(row.move) if kind.is_player or kind.is_world or phase == Phase.MOTION else 0j
