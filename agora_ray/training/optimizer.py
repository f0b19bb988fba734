"""Muon for weight matrices and Adam for the rest. Short runs get further than with Adam alone."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.02


class LearningRates(NamedTuple):
    """Learning rates, at their peak."""

    muon: float = 0.008  # With 0, AdamW takes the matrices too.
    adam: float = 0.004


def _orthogonalised(updates: Tensor, dtype: torch.dtype) -> Tensor:
    """Newton-Schulz steps on matrices [N, rows, columns], with the coefficients published with Muon."""
    tall = updates.shape[1] > updates.shape[2]
    x = ((updates.mT if tall else updates) / (updates.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Optimizer:
    """It is not checkpointed: its moments span a few hundred steps, so a resumed run rebuilds them as it warms up."""

    def __init__(self, modules: Iterable[nn.Module], rates: LearningRates, dtype: torch.dtype) -> None:
        self.rates, self.dtype = rates, dtype
        matrices: list[Tensor] = []
        rest: list[Tensor] = []
        for module in (each for root in modules for each in root.modules()):
            for weight in module.parameters(recurse=False):
                if isinstance(module, nn.Linear) and weight.ndim > 1 and min(weight.shape) >= 32:
                    matrices.append(weight)
                else:
                    rest.append(weight)
        self.momenta = {weight: torch.zeros_like(weight) for weight in matrices if rates.muon}
        groups = [
            {"params": rest, "peak": rates.adam},
            {"params": [] if rates.muon else matrices, "peak": rates.adam, "weight_decay": _WEIGHT_DECAY},
        ]
        self.adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)

    @torch.no_grad()
    def step(self, rate_scale: float) -> None:
        """Applies and clears the gradients. `rate_scale` multiplies the peak rates."""
        for group in self.adam.param_groups:
            group["lr"] = group["peak"] * rate_scale
        self.adam.step()
        self.adam.zero_grad()
        by_shape: dict[torch.Size, dict[Tensor, Tensor]] = defaultdict(dict)
        for weight, momentum in self.momenta.items():
            if weight.grad is not None:
                torch.add(weight.grad, momentum, alpha=_MOMENTUM, out=momentum)
                by_shape[weight.shape][weight] = weight.grad.add_(momentum, alpha=_MOMENTUM)  # Nesterov momentum.
                weight.grad = None
        muon_rate = self.rates.muon * rate_scale
        kept = 1 - _WEIGHT_DECAY * muon_rate
        for updates in by_shape.values():
            steps = _orthogonalised(torch.stack(list(updates.values())), self.dtype).float() * muon_rate
            for weight, step in zip(updates, steps, strict=True):
                weight.mul_(kept).sub_(step)
