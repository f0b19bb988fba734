"""What a step gives back. The arrays are the caller's own."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agora_ray.world.spec import Spec
from agora_ray.world.state import NONE, UNIT, State
from agora_ray.world.tables import tables


class Event(NamedTuple):
    """`slot` is who it happened to and `by` who did it, or -1."""

    number: int
    tick: int
    type: str
    slot: int
    by: int
    value: int


@dataclass(frozen=True, eq=False)
class WorldState:
    """Arrays by slot, seats first."""

    tick: int
    environment: str
    position: np.ndarray  # [slots, 2], in tiles.
    health: np.ndarray  # From 0 to 1.
    id: np.ndarray  # Never reused; -1 for an empty slot.
    present: np.ndarray  # Alive and in the world.
    kind: np.ndarray  # A row of `spec.kinds`; -1 for an empty slot.
    tiles: np.ndarray  # [y, x]: rows of `spec.tiles`.


@dataclass(frozen=True, eq=False)
class Step:
    """One update: two ticks."""

    state: WorldState
    frames: dict[int, np.ndarray]  # By seat: uint8 RGB [2, height, width, 3]. Empty if nothing was rendered.
    events: list[Event]


def read_state(spec: Spec, state: State) -> WorldState:
    kind = state.kind[0]
    return WorldState(
        tick=int(state.tick[0]),
        environment=spec.environments[state.environment[0]],
        position=state.position[0] / UNIT,
        health=state.health[0] / tables(spec).health[kind],
        id=np.where(kind == NONE, NONE, state.id[0]),
        present=state.present[0].copy(),
        kind=kind.copy(),
        tiles=state.tiles[0].copy(),
    )
