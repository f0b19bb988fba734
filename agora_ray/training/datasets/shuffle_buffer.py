"""A rolling sample of the captures, so that memory does not grow with their size."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")
_FIRST = 8  # Episodes that are loaded on as many calls.


class ShuffleBuffer(Generic[T]):
    """Holds what `load` makes of up to `size` episodes. It loads one every so many calls: often until it is full."""

    def __init__(
        self,
        episodes: Sequence[Any],
        load: Callable[[Any], T],
        rng: np.random.Generator,
        size: int,
        swap_every: int,
        fill_every: int = 1,
    ) -> None:
        self._episodes, self._load, self._rng, self._swap_every = episodes, load, rng, swap_every
        self._size = min(size, len(episodes))
        self._held: deque[T] = deque(maxlen=size)
        self._waiting: list[int] = []
        self._calls, self._fill_every = 0, fill_every

    def sample(self, count: int) -> list[T]:
        self._calls += 1
        swap = self._calls % self._swap_every == 0 and len(self._episodes) > self._size
        if swap or len(self._held) < min(self._size, _FIRST + self._calls // self._fill_every):
            self._waiting = self._waiting or self._rng.permutation(len(self._episodes)).tolist()
            self._held.append(self._load(self._episodes[self._waiting.pop()]))
        return [self._held[index] for index in self._rng.integers(len(self._held), size=count)]
