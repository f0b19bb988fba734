"""Learned hit shapes. They tell the network how far two bodies are from touching."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.models.dynamics.features import POSES
from agora_ray.world.entities.schema import Schema

_UNIT = 10  # Pixels, in which the weights are kept.
_SCALES = (1.0, 3.0, 12.0)  # Pixels.
_FINEST = 0.15
_SIDES = 8
_TURN = 2 * math.pi / _SIDES


def _normals(like: Tensor) -> Tensor:
    angles = torch.arange(_SIDES, dtype=like.dtype, device=like.device) * _TURN
    return torch.stack([angles.cos(), angles.sin()])


def between_octagons(reach: Tensor, gaps: Tensor) -> Tensor:
    """By the separating axis theorem: the widest gap along the normal of any side of either.

    `reach` [pairs, 2, sides] is how far out each side lies, and `gaps` is `Inputs.pair_gaps`.
    """
    sides = (torch.stack([-gaps[:, 6:], gaps[:, 6:]], 1) + math.pi) / _TURN
    first, part = sides.floor().long() + torch.arange(_SIDES, device=gaps.device), sides - sides.floor()
    # Between the normals of two sides, a polygon reaches as far as their corner does.
    opposite = sum(
        reach.flip(1).gather(2, (first + step) % _SIDES) * (torch.sin(share * _TURN) / math.sin(_TURN))
        for step, share in ((0, 1 - part), (1, part))
    )
    return (gaps[:, 2:6].unflatten(1, (2, 2)) @ _normals(gaps) - reach - opposite).flatten(1).amax(1)


class Contact(nn.Module):
    """Each pair of kinds has a box and a circle, which train with the network. Each pose has an octagon."""

    octagons: Tensor
    width = 5 * len(_SCALES) + 1

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        half = torch.tensor(schema.half_size / schema.pixel, dtype=torch.float32)
        sizes = (half[:, None] + half).flatten(0, 1) / _UNIT
        self.boxes = nn.Parameter(torch.cat([0 * sizes, sizes, sizes.mean(1, keepdim=True)], 1))  # With a shift first.
        # In pixels. training/dynamics/hit_shapes.py fits them.
        self.register_buffer("octagons", (half[..., None] * _normals(half)).norm(dim=1).repeat_interleave(POSES, 0))

    def forward(self, tokens: Tensor, gaps: Tensor) -> Tensor:
        """From `Inputs.pair_tokens` and `Inputs.pair_gaps`."""
        shift, half, radius = (_UNIT * F.embedding(tokens[:, 0], self.boxes)).split([2, 2, 1], -1)
        gap = gaps[:, :2] - shift
        box, circle = gap.abs() - half, (gap.square().sum(-1, keepdim=True) + 1e-6).sqrt() - radius
        octagon = between_octagons(F.embedding(tokens[:, 1:], self.octagons), gaps)[:, None]
        distances = torch.cat([box, box.amax(-1, keepdim=True), circle, octagon], -1)
        return torch.cat([*(torch.tanh(distances / scale) for scale in _SCALES), 2 * torch.tanh(octagon / _FINEST)], -1)
