"""Holds the state of a batch of worlds as arrays by slot, all in one buffer."""

from functools import cache
from typing import Annotated

import numpy as np

from agora_ray.world.records import Records
from agora_ray.world.spec import AGENTS, LARGE_SEATS, SEATS, WorldSpec

BODIES = SEATS + AGENTS  # In a world that is not large.
LASTING_PROPS = 16
HISTORY = 4
UNIT = 4096  # Fixed-point steps per tile.
NONE = -1
LONG_AGO = 30_000  # Where ages stop counting.

EVENT_TYPES = ("hit", "heal", "death", "spawn", "portal", "ability", "appear")
EVENTS, _SHOTS, _EFFECTS = 64, 32, 128
_LARGER = 3  # Times as many of those three in a large world.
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
    events: Annotated[np.ndarray, EVENT, "events"]  # A ring buffer.

    # By body, seats first. An empty slot has kind NONE. A dead body keeps its kind and is not present.
    kind: Annotated[np.ndarray, "<i2", "bodies"]
    id: Annotated[np.ndarray, "<i4", "bodies"]
    present: Annotated[np.ndarray, bool, "bodies"]
    position: Annotated[np.ndarray, "<i4", "bodies", 2]
    home: Annotated[np.ndarray, "<i4", "bodies", 2]
    health: Annotated[np.ndarray, "<i2", "bodies"]
    wait: Annotated[np.ndarray, "<i2", "bodies"]  # Ticks until it respawns.
    facing: Annotated[np.ndarray, "u1", "bodies"]
    mode: Annotated[np.ndarray, "u1", "bodies"]
    mode_age: Annotated[np.ndarray, "<i2", "bodies"]
    hurt_age: Annotated[np.ndarray, "<i2", "bodies"]
    action: Annotated[np.ndarray, "i1", "bodies"]  # The button whose ability is under way, or NONE.
    action_age: Annotated[np.ndarray, "<i2", "bodies"]
    cooldown: Annotated[np.ndarray, "<i2", "bodies", "buttons"]
    past_steps: Annotated[np.ndarray, "<i2", "bodies", HISTORY, 2]  # Newest first, like `past_modes`.
    past_modes: Annotated[np.ndarray, "u1", "bodies", HISTORY]
    move: Annotated[np.ndarray, "<c8", "bodies"]  # The controls held: directions on the ground, and a bit per button.
    aim: Annotated[np.ndarray, "<c8", "bodies"]
    buttons: Annotated[np.ndarray, "u1", "bodies"]

    shot_kind: Annotated[np.ndarray, "<i2", "shots"]
    shot_owner: Annotated[np.ndarray, "i1", "shots"]
    shot_team: Annotated[np.ndarray, "i1", "shots"]
    shot_position: Annotated[np.ndarray, "<i4", "shots", 2]
    shot_heading: Annotated[np.ndarray, "<c8", "shots"]
    shot_age: Annotated[np.ndarray, "<i2", "shots"]
    shot_struck: Annotated[np.ndarray, "bits", "shots"]  # A bit per body that it has hit.

    # Lasting props first, then transient effects.
    prop_kind: Annotated[np.ndarray, "<i2", "props"]
    prop_position: Annotated[np.ndarray, "<i4", "props", 2]
    prop_facing: Annotated[np.ndarray, "u1", "props"]
    prop_age: Annotated[np.ndarray, "<i2", "props"]

    @classmethod
    def empty(cls, spec: WorldSpec, count: int = 1) -> "State":
        state = cls(np.zeros(count, layout(spec)))
        for field in (state.kind, state.action, state.shot_kind, state.prop_kind):
            field[:] = NONE
        return state

    @property
    def seated(self) -> np.ndarray:
        return self.kind[:, : self.first_agent] != NONE

    @property
    def slots(self) -> int:
        return self.kind.shape[1]

    @property
    def first_agent(self) -> int:
        return SEATS if self.slots == BODIES else LARGE_SEATS

    @classmethod
    def from_bytes(cls, spec: WorldSpec, data: bytes) -> "State":
        return cls(np.frombuffer(bytearray(data), layout(spec)))


def layout(spec: WorldSpec) -> np.dtype:
    """The record that holds one world."""
    more = _LARGER if spec.large else 1
    counts = {"events": more * EVENTS, "shots": more * _SHOTS, "props": LASTING_PROPS + more * _EFFECTS}
    return _layout(map_size=spec.map_size, buttons=len(spec.buttons), bodies=spec.slots, **counts)


@cache
def _layout(**sizes: int) -> np.dtype:
    fields = []
    for name, annotation in State.__annotations__.items():
        dtype, *axes = annotation.__metadata__
        if dtype == "bits":
            dtype = "<u4" if sizes["bodies"] <= 32 else "<u8"
        fields.append((name, dtype, tuple(sizes.get(axis, axis) for axis in axes)))
    return np.dtype(fields, align=True)


def to_tiles(fixed: np.ndarray) -> np.ndarray:
    """Fixed-point pairs [..., 2] as complex points."""
    return np.multiply(fixed, 1 / UNIT, order="C").view(np.complex128)[..., 0]


def to_fixed(points: np.ndarray | complex) -> np.ndarray:
    """Complex points as fixed-point pairs [..., 2]."""
    return np.rint(np.asarray(points, np.complex128)[..., None].view(np.float64) * UNIT).astype(np.int32)
