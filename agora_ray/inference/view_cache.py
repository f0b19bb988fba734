"""The state that a renderer keeps for each view, and a cache of it for scripts' cameras."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from torch import Tensor

from agora_ray.models.history import scrolled
from agora_ray.world.view import TICKS_PER_UPDATE, CameraTarget
from agora_ray.world.worlds import AnyState

MAX_JUMP = 3  # A window that moves more cells than this in one update loses its history.
_CACHED_VIEWS = 128  # Scripts give no notice of their end, so the least recently used views are evicted.


@dataclass
class View:
    """Its history is dropped on a death, a respawn or a jump of the camera."""

    followed: tuple[int, bool] | None = None  # The id of the body followed, and whether it is alive.
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2, int))  # Of its window.
    history: Tensor | None = None

    def follow(self, ticks: AnyState, target: CameraTarget) -> None:
        followed = None if isinstance(target, complex) else (int(ticks.id[-1, target]), bool(ticks.present[-1, target]))
        if followed != self.followed:
            self.followed, self.history = followed, None

    def move(self, origin: np.ndarray) -> None:
        shift, self.origin = origin - self.origin, origin
        if self.history is not None:
            self.history = scrolled(self.history, *shift.tolist()) if np.abs(shift).max() <= MAX_JUMP else None


Job = tuple[View, Any, CameraTarget]  # A view to render, its two ticks, and what its camera follows.


class ViewCache:
    def __init__(self) -> None:
        self._view: Callable[[str, int], View] = lru_cache(_CACHED_VIEWS)(lambda history_key, index: View())

    def jobs(self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget]) -> Iterator[list[Job]]:
        """For each update. Views are keyed by their index in `targets`, so a camera that moves keeps its history."""
        for first in range(0, len(ticks), TICKS_PER_UPDATE):
            update = ticks[first : first + TICKS_PER_UPDATE]
            yield [(self._view(history_key, index), update, target) for index, target in enumerate(targets)]
