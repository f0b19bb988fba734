"""The base of both kinds of state: a batch of worlds in one buffer of numpy records."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np


def opaque(records: np.ndarray) -> np.ndarray:
    """A view that copies whole records. numpy copies others field by field, slowly, and leaves their padding unset."""
    return records.view(f"V{records.itemsize}")


def take(records: np.ndarray, index: Any) -> np.ndarray:
    return opaque(records)[index].view(records.dtype)


def concatenate(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([opaque(part) for part in parts]).view(parts[0].dtype)


class Records:
    """Each field is a view into `records`, with a leading axis S of worlds, or of ticks when it holds a trajectory."""

    def __init__(self, records: np.ndarray) -> None:
        self.records = records

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in type(self).__annotations__:
            raise AttributeError(name)
        view = self.__dict__[name] = self.records[name]
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.records,)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, rows: int | slice | np.ndarray) -> Self:
        """Some of the worlds, still with a leading axis. An int or a slice gives a view."""
        if isinstance(rows, int | np.integer):
            return type(self)(self.records[rows, None])
        return type(self)(self.records[rows] if isinstance(rows, slice) else take(self.records, rows))

    @classmethod
    def join(cls, states: Sequence[Self]) -> Self:
        return type(states[0])(concatenate([state.records for state in states]))

    def to_bytes(self) -> bytes:
        return opaque(self.records).tobytes()

    def copy(self) -> Self:
        return self.join([self])

    def events_since(self, number: int, world: int = 0) -> np.ndarray:
        """The events numbered `number` and up that the ring still holds, oldest first."""
        count, ring = int(self.event_count[world]), self.events[world]
        return ring[np.arange(max(number, count - len(ring), 0), count) % len(ring)]
