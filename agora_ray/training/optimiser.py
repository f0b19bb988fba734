"""Muon for weight matrices and Adam for the rest. In short runs that is worth about 1 dB over Adam alone."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from agora_ray.models.stamps import Stamps

_MOMENTUM, _DECAY = 0.9, 0.02


class Rates(NamedTuple):
    """Learning rates, at their peak."""

    muon: float = 0.008  # With 0, AdamW takes the matrices too.
    adam: float = 0.004
    stamps: float = 0.04


def _orthogonalised(update: Tensor, dtype: torch.dtype) -> Tensor:
    """Newton-Schulz steps with the coefficients published with Muon."""
    x = update.flatten(1)
    tall = x.shape[0] > x.shape[1]
    x = ((x.T if tall else x) / (x.norm() + 1e-12)).to(dtype)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.T if tall else x).reshape(update.shape)


class Optimiser:
    """Its moments span a few hundred steps, so a resumed run rebuilds them during its warm-up."""

    def __init__(self, modules: Iterable[nn.Module], rates: Rates, dtype: torch.dtype) -> None:
        self.rates, self.dtype = rates, dtype
        self.matrices: list[Tensor] = []
        stamps: list[Tensor] = []
        rest: list[Tensor] = []
        for module in (each for root in modules for each in root.modules()):
            for weight in module.parameters(recurse=False):
                dense = isinstance(module, nn.Linear | nn.Conv2d) and weight.ndim > 1
                matrix = dense and min(weight.flatten(1).shape) >= 32
                atlas = isinstance(module, Stamps) and weight is module.atlas
                (self.matrices if matrix else stamps if atlas else rest).append(weight)
        decayed, self.matrices = ([], self.matrices) if rates.muon else (self.matrices, [])
        self.momenta = [torch.zeros_like(weight) for weight in self.matrices]
        groups = [
            {"params": rest, "peak": rates.adam},
            {"params": decayed, "peak": rates.adam, "weight_decay": _DECAY},
            {"params": stamps, "peak": rates.stamps, "eps": 1e-9},
        ]
        self.adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Applies and clears the gradients. `rate` scales every learning rate."""
        for group in self.adam.param_groups:
            group["lr"] = group["peak"] * rate
        self.adam.step()
        self.adam.zero_grad()
        for weight, momentum in zip(self.matrices, self.momenta, strict=True):
            if weight.grad is not None:
                update = weight.grad.add_(momentum.mul_(_MOMENTUM).add_(weight.grad), alpha=_MOMENTUM)
                weight.mul_(1 - _DECAY * self.rates.muon * rate)
                weight.sub_(_orthogonalised(update, self.dtype), alpha=self.rates.muon * rate)
                weight.grad = None
