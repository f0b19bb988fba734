"""Holds the state of a batch of worlds as arrays by slot, all in one buffer."""

from functools import cache
from typing import Annotated

import numpy as np

from agora_ray.world.records import Records
from agora_ray.world.spec import AGENTS, SEATS, WorldSpec

BODIES = SEATS + AGENTS
SHOTS = 32
LASTING_PROPS = 16
PROPS = LASTING_PROPS + 128
HISTORY = 4
UNIT = 4096  # Fixed-point steps per tile.
NONE = -1
LONG_AGO = 30_000  # Where ages stop counting.

EVENT_TYPES = ("hit", "heal", "death", "spawn", "portal", "ability", "appear")
EVENTS = 64
# `slot` is who it happened to and `by` who did it. `value` is the health lost or gained, the kind that died or
# spawned, the new environment, the button used, or the lasting prop that appeared.
EVENT = np.dtype([("number", "<i4"), ("tick", "<i4"), ("type", "i1"), ("slot", "i1"), ("by", "i1"), ("value", "<i2")])


class State(Records):
    """Each annotation gives a field's dtype and other axes. Worlds are stored as raw records, so order matters too."""

    seed: Annotated[np.ndarray, "<u8"]
    tick: Annotated[np.ndarray, "<i4"]
    environment: Annotated[np.ndarray, "<i4"]
    stage: Annotated[np.ndarray, "<i4"]  # Portals taken.
    next_id: Annotated[np.ndarray, "<i4"]
    event_count: Annotated[np.ndarray, "<i4"]
    start: Annotated[np.ndarray, "<i4", 2]  # Where players enter the level.
    tiles: Annotated[np.ndarray, "u1", "map_size", "map_size"]  # [S, y, x]
    events: Annotated[np.ndarray, EVENT, EVENTS]  # A ring buffer.

    # By body, seats first. An empty slot has kind NONE. A dead body keeps its kind and is not present.
    kind: Annotated[np.ndarray, "<i2", BODIES]
    id: Annotated[np.ndarray, "<i4", BODIES]
    present: Annotated[np.ndarray, bool, BODIES]
    position: Annotated[np.ndarray, "<i4", BODIES, 2]
    home: Annotated[np.ndarray, "<i4", BODIES, 2]
    health: Annotated[np.ndarray, "<i2", BODIES]
    wait: Annotated[np.ndarray, "<i2", BODIES]  # Ticks until it respawns.
    facing: Annotated[np.ndarray, "u1", BODIES]
    mode: Annotated[np.ndarray, "u1", BODIES]
    mode_age: Annotated[np.ndarray, "<i2", BODIES]
    hurt_age: Annotated[np.ndarray, "<i2", BODIES]
    action: Annotated[np.ndarray, "i1", BODIES]  # The button whose ability is under way, or NONE.
    action_age: Annotated[np.ndarray, "<i2", BODIES]
    cooldown: Annotated[np.ndarray, "<i2", BODIES, "buttons"]
    past_steps: Annotated[np.ndarray, "<i2", BODIES, HISTORY, 2]  # Newest first, like `past_modes`.
    past_modes: Annotated[np.ndarray, "u1", BODIES, HISTORY]
    move: Annotated[np.ndarray, "<c8", BODIES]  # The controls held: two directions on the ground, and a bit per button.
    aim: Annotated[np.ndarray, "<c8", BODIES]
    buttons: Annotated[np.ndarray, "u1", BODIES]

    shot_kind: Annotated[np.ndarray, "<i2", SHOTS]
    shot_owner: Annotated[np.ndarray, "i1", SHOTS]
    shot_team: Annotated[np.ndarray, "i1", SHOTS]
    shot_position: Annotated[np.ndarray, "<i4", SHOTS, 2]
    shot_heading: Annotated[np.ndarray, "<c8", SHOTS]
    shot_age: Annotated[np.ndarray, "<i2", SHOTS]
    shot_struck: Annotated[np.ndarray, "<u4", SHOTS]  # A bit per body that it has hit.

    # Lasting props first, then transient effects.
    prop_kind: Annotated[np.ndarray, "<i2", PROPS]
    prop_position: Annotated[np.ndarray, "<i4", PROPS, 2]
    prop_facing: Annotated[np.ndarray, "u1", PROPS]
    prop_age: Annotated[np.ndarray, "<i2", PROPS]

    @classmethod
    def empty(cls, spec: WorldSpec, count: int = 1) -> "State":
        state = cls(np.zeros(count, layout(spec)))
        for field in (state.kind, state.action, state.shot_kind, state.prop_kind):
            field[:] = NONE
        return state

    @property
    def seated(self) -> np.ndarray:
        return self.kind[:, :SEATS] != NONE

    @classmethod
    def from_bytes(cls, spec: WorldSpec, data: bytes) -> "State":
        return cls(np.frombuffer(bytearray(data), layout(spec)))


def layout(spec: WorldSpec) -> np.dtype:
    """The record that holds one world."""
    return _layout(map_size=spec.map_size, buttons=len(spec.buttons))


@cache
def _layout(**sizes: int) -> np.dtype:
    fields = []
    for name, annotation in State.__annotations__.items():
        dtype, *axes = annotation.__metadata__
        fields.append((name, dtype, tuple(sizes.get(axis, axis) for axis in axes)))
    return np.dtype(fields, align=True)


def to_tiles(fixed: np.ndarray) -> np.ndarray:
    """Fixed-point pairs [..., 2] as complex points."""
    return np.multiply(fixed, 1 / UNIT, order="C").view(np.complex128)[..., 0]


def to_fixed(points: np.ndarray | complex) -> np.ndarray:
    """Complex points as fixed-point pairs [..., 2]."""
    return np.rint(np.asarray(points, np.complex128)[..., None].view(np.float64) * UNIT).astype(np.int32)
