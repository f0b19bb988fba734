"""The interface between the training loop and a stage's loss."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from agora_ray.data.captures.folder import Captures


@dataclass
class TrainingContext:
    """What objectives and datasets are built from. Each objective gets a shallow copy with an RNG of its own."""

    captures: Captures
    networks: dict[str, Any]  # By the name of the part.
    average: dict[str, Any]  # Their moving averages, which ship.
    device: torch.device
    rng: np.random.Generator = field(default_factory=np.random.default_rng)

    @property
    def batch_scale(self) -> int:
        """A GPU takes a larger batch in about the same time."""
        return 1 if self.device.type == "cpu" else 4


class Objective(Protocol):
    modules: list[nn.Module]  # What it trains.

    def losses(self) -> dict[str, Tensor]:
        """The weighted losses of a new batch. The trainer minimises their sum."""
