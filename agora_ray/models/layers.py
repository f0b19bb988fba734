"""Layers that several networks share."""

from typing import Annotated

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

# For configs: wide enough for the reference tier, and narrow enough that a typo cannot fill the memory.
Width = Annotated[int, Field(ge=4, le=8192)]
Count = Annotated[int, Field(ge=1, le=32)]


def normed(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


class Mlp(nn.Module):
    def __init__(self, inputs: int, inner: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, inner), nn.Linear(inner, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(F.silu(self.first(x)))


class Residual(Mlp):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__(width, inner, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Gated(nn.Module):
    """A residual SwiGLU layer."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.gate, self.value, self.out = nn.Linear(width, inner), nn.Linear(width, inner), nn.Linear(inner, width)

    def forward(self, x: Tensor) -> Tensor:
        y = normed(x)
        return x + self.out(F.silu(self.gate(y)) * self.value(y))


class ConvBlock(nn.Module):
    """A residual depthwise convolution over cells [B, h, w, C], and then a gated layer, as in ConvNeXt."""

    def __init__(self, width: int, inner: int, kernel: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width, bias=False)
        self.conv.weight.data.mul_(0.3)
        self.mlp = Gated(width, inner)

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(x + self.conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
