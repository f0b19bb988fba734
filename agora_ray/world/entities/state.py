"""Holds a batch of learned games, each as a table of entities by slot."""

from functools import cache
from typing import Annotated, NamedTuple

import numpy as np

from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.records import Records
from agora_ray.world.state import EVENT_TYPES, EVENTS, NONE, SEATS

EVENT = np.dtype([("number", "<i4"), ("tick", "<i4"), ("type", "i1"), ("slot", "<i2"), ("by", "<i2"), ("value", "<i4")])
ANY_KIND = -2  # What a seat's player asked for, if nothing.


class EntityState(Records):
    """Each annotation gives a field's dtype and its other axes."""

    seed: Annotated[np.ndarray, "<u8"]
    tick: Annotated[np.ndarray, "<i4"]  # Frames shown. The game's own clock is the age of the world's row.
    environment: Annotated[np.ndarray, "<i4"]  # Always 0.
    stage: Annotated[np.ndarray, "<i4"]  # Games finished.
    next_id: Annotated[np.ndarray, "<i4"]
    event_count: Annotated[np.ndarray, "<i4"]
    over: Annotated[np.ndarray, bool]
    waited: Annotated[np.ndarray, "<i4"]  # Updates since the game was over, or else since a seat had a body.
    wishes: Annotated[np.ndarray, "<i2", SEATS]  # The kind that each seat's player asked for, or NONE if it is empty.
    last_kinds: Annotated[np.ndarray, "<i2", SEATS]  # Of each seat's body, which a page shows after that has gone.
    timers: Annotated[np.ndarray, "<i2", 2, "kinds"]
    tiles: Annotated[np.ndarray, "<u2", "layers", "height", "width"]
    events: Annotated[np.ndarray, EVENT, EVENTS]  # A ring buffer.
    rows: Annotated[np.ndarray, "row", "rows"]  # Seats first, and the world's own last. An empty slot has kind NONE.

    @classmethod
    def empty(cls, spec: EntitySpec, count: int = 1) -> "EntityState":
        state = cls(np.zeros(count, layout(spec)))
        state.kind[:], state.wishes[:], state.rows["kind"][:, -1] = NONE, NONE, spec.schema.world_kind
        state.last_kinds[:] = spec.schema.is_player.argmax()
        return state

    first_agent = SEATS

    @property
    def kind(self) -> np.ndarray:
        return self.rows["kind"][:, :-1]

    @property
    def id(self) -> np.ndarray:
        return self.rows["id"][:, :-1]

    @property
    def values(self) -> np.ndarray:
        return self.rows["values"][:, :-1]

    @property
    def move(self) -> np.ndarray:
        return self.rows["move"][:, :-1]

    @property
    def aim(self) -> np.ndarray:
        return self.rows["aim"][:, :-1]

    @property
    def buttons(self) -> np.ndarray:
        return self.rows["buttons"][:, :-1]

    @property
    def present(self) -> np.ndarray:
        return self.kind != NONE

    @property
    def seated(self) -> np.ndarray:
        return self.wishes != NONE

    def log_event(self, world: int, kind: str, slot: int, by: int, value: int) -> None:
        number = int(self.event_count[world])
        value = min(value, 2**31 - 1)
        self.events[world, number % EVENTS] = number, self.tick[world], EVENT_TYPES.index(kind), slot, by, value
        self.event_count[world] += 1


@cache
def layout(spec: EntitySpec) -> np.dtype:
    """The record that holds one world."""
    sizes = dict(zip(("layers", "height", "width"), spec.map_shape, strict=True))
    sizes |= {"kinds": spec.schema.world_kind, "rows": spec.slots + 1}
    fields = []
    for name, annotation in EntityState.__annotations__.items():
        dtype, *axes = annotation.__metadata__
        fields.append(
            (name, spec.schema.row if name == "rows" else dtype, tuple(sizes.get(axis, axis) for axis in axes))
        )
    return np.dtype(fields, align=True)


class Starts(NamedTuple):
    """The first scenes of recorded episodes. Each new game begins as one of them."""

    counts: np.ndarray  # [starts]: how many rows each has, with the world's last.
    kind: np.ndarray
    values: np.ndarray  # [rows, columns]
    tiles: np.ndarray  # [starts, layers, y, x]
    typical: np.ndarray  # [kinds, columns]: the values of one that a script adds.
