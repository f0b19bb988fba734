"""Layers that several parts share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def normed(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


def fold(x: Tensor, side: int) -> Tensor:
    """[B, H, W, C] to [B, H / side, W / side, side * side * C]."""
    batch, height, width, channels = x.shape
    rows = x.reshape(batch, height // side, side, width // side, side * channels)
    return rows.transpose(2, 3).flatten(3)


def unfold(x: Tensor, side: int) -> Tensor:
    """The inverse of `fold`."""
    batch, height, width, _ = x.shape
    return x.unflatten(3, (side, -1)).transpose(2, 3).reshape(batch, height * side, width * side, -1)


class Conv(nn.Conv2d):
    """A convolution over channels-last images, padded by one."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, padding=1)
        self.weight.data = self.weight.data.contiguous(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Mlp(nn.Module):
    """With `spatial`, its first layer also sees the eight cells around."""

    def __init__(self, inputs: int, inner: int, outputs: int, spatial: bool = False) -> None:
        super().__init__()
        self.first = Conv(inputs, inner) if spatial else nn.Linear(inputs, inner)
        self.second = nn.Linear(inner, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(F.silu(self.first(x)))


class Residual(Mlp):
    def __init__(self, width: int, inner: int, spatial: bool = False) -> None:
        super().__init__(width, inner, width, spatial)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Patches(nn.Module):
    """Takes an image to one token per latent cell, of `cell` of its pixels a side."""

    def __init__(self, channels: int, cell: int, inner: int, width: int) -> None:
        super().__init__()
        self.side = cell // 2
        self.layers = nn.Sequential(
            nn.Linear(channels * self.side**2, inner), Residual(inner, 2 * inner), Conv(inner, width, 4, 2)
        )

    def forward(self, image: Tensor) -> Tensor:
        return self.layers(fold(image, self.side))
