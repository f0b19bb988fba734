"""The parts of a tick. Each has a network, which sees only the outcomes of those before it."""

from enum import IntEnum
from typing import Any

from agora_ray.compiling import jitable
from agora_ray.world.entities.schema import HEALTH, MODE


class Phase(IntEnum):
    MOTION = 0
    TURNING = 1  # It comes before motion for a kind that `turns_first`.
    REMOVAL = 2
    HEALTH = 3  # And `markov_flags`.
    MODE = 4
    EFFECTS = 5  # On an entity's frame and attributes, and how many children it has.
    WORLD = 6
    ENDING = 7
    BIRTHS = 8  # Each child's first values.


@jitable
def is_decided(phase: int, column: int, is_world: bool, is_flag: bool) -> bool:
    """Whether an earlier phase gave a value after the angle."""
    if is_world:
        return phase > Phase.WORLD
    return phase > (Phase.HEALTH if column == HEALTH or is_flag else Phase.MODE if column == MODE else Phase.EFFECTS)


@jitable
def has_moved(kind: Any, phase: int) -> bool:
    """Whether a row of this kind is told of the tick's steps."""
    return bool(phase > Phase.TURNING or (phase == Phase.TURNING and not kind.turns_first))


@jitable
def known_move(kind: Any, phase: int, row: Any) -> complex:
    """A recorded agent's move is taken from its step, which would tell later phases that it survives."""
    return complex(row.move) if kind.is_player or kind.is_world or not has_moved(kind, phase) else 0j
