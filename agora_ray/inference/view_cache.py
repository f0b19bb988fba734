"""The state that a renderer keeps for each view, and a cache of it for scripts' cameras."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from agora_ray.models.history import scrolled
from agora_ray.world.prefix import CELL, TICKS_PER_UPDATE, CameraTarget
from agora_ray.world.state import State
from agora_ray.world.worlds import AnyState

if TYPE_CHECKING:
    from agora_ray.inference.fused_decoder import Stills

_JUMP = 3  # A window that moves more cells than this in one update loses its history.
_CACHED_VIEWS = 128  # Scripts give no notice of their end, so the least recently used views are evicted.


@dataclass
class View:
    """Its history is dropped on a death, a respawn or a jump of the camera."""

    followed: tuple[int, bool] | None = None  # The id of the body followed, and whether it is alive.
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    history: Tensor | None = None
    stills: "Stills | None" = None

    def move(self, ticks: State, target: CameraTarget, origin: np.ndarray) -> None:
        followed = None if isinstance(target, complex) else (int(ticks.id[-1, target]), bool(ticks.present[-1, target]))
        shift = (origin - self.origin) // CELL
        if self.history is not None:
            kept = followed == self.followed and np.abs(shift).max() <= _JUMP
            self.history = scrolled(self.history, *shift.tolist()) if kept else None
        self.followed, self.origin = followed, origin


Job = tuple[View, Any, CameraTarget]  # A view to render, its two ticks, and what its camera follows.


class ViewCache:
    def __init__(self) -> None:
        self._view: Callable[[str, int], View] = lru_cache(_CACHED_VIEWS)(lambda history_key, index: View())

    def jobs(self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget]) -> Iterator[list[Job]]:
        """For each update. Views are keyed by their index in `targets`, so a camera that moves keeps its history."""
        for first in range(0, len(ticks), TICKS_PER_UPDATE):
            update = ticks[first : first + TICKS_PER_UPDATE]
            yield [(self._view(history_key, index), update, target) for index, target in enumerate(targets)]
