"""One worker's share of a stage's optimizer steps: forward, backward, all-reduce and update."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from agora_ray.training.distributed.process_group import ProcessGroup
from agora_ray.training.objectives.base import Objective


class Stepper(Protocol):
    def step(self, rate_scale: float) -> None:
        """Applies and clears the gradients."""


class TrainStep:
    """Each batch of a step has its own objective and RNG, so the batches do not depend on the number of workers."""

    def __init__(
        self,
        objective: Callable[[np.random.Generator], Objective],
        optimizer: Callable[[list[nn.Module]], Stepper],
        group: ProcessGroup,
        seed: Sequence[int],
        accumulation: int = 1,
    ) -> None:
        self._accumulation = accumulation
        self._group = group
        rngs = [np.random.default_rng([*seed, batch]) for batch in range(group.rank, group.batches, group.size)]
        self._torch_seeds = [np.random.default_rng(rng.integers(2**63)) for rng in rngs]
        torch.manual_seed(seed[-1])  # An objective's auxiliary modules must start the same on every worker.
        self._objectives = list(map(objective, rngs))
        modules = self._objectives[0].modules
        self._weights = [weight for module in modules for weight in module.parameters()]
        self._optimizer = optimizer(modules)
        self._recent_losses: dict[str, list[Tensor]] = defaultdict(list)

    def mean_losses(self) -> dict[str, float]:
        """The means over all workers, since the last call."""
        recent, self._recent_losses = self._recent_losses, defaultdict(list)
        means = torch.stack([torch.stack(losses).float().mean() for losses in recent.values()])
        return dict(zip(recent, (self._group.all_reduce(means) / self._group.size).tolist(), strict=True))

    def __call__(self, rate_scale: float) -> None:
        for objective, seeds in zip(self._objectives, self._torch_seeds, strict=True):
            torch.manual_seed(seeds.integers(2**63))
            for _ in range(self._accumulation):
                losses = objective.losses()
                total = torch.stack(list(losses.values())).sum()
                (total / (self._accumulation * self._group.batches)).backward()
                for name, loss in losses.items():
                    self._recent_losses[name].append(loss.detach())
        self._group.all_reduce_gradients(self._weights)
        self._optimizer.step(rate_scale)
