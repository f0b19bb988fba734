"""Tells the network how far two bodies are from touching."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.world.entities.schema import Schema

UNIT = 10  # Pixels, in which the weights are kept.
SCALES = (1.0, 3.0, 12.0)  # Pixels.
FINEST = 0.15


class Contact(nn.Module):
    """Each pair of kinds has a box and a circle, which train with the network, for contacts that are not hits."""

    width = 6 * len(SCALES) + 5

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        half = torch.tensor(schema.half_size / schema.pixel, dtype=torch.float32)
        sizes = (half[:, None] + half).flatten(0, 1) / UNIT
        self.boxes = nn.Parameter(torch.cat([0 * sizes, sizes, sizes.mean(1, keepdim=True)], 1))  # With a shift first.

    def forward(self, kinds: Tensor, gaps: Tensor) -> Tensor:
        """From the two kinds' token, and `Inputs.pair_gaps`."""
        shift, half, radius = (UNIT * F.embedding(kinds, self.boxes)).split([2, 2, 1], -1)
        gap = gaps[:, :2] - shift
        box, circle = gap.abs() - half, (gap.square().sum(-1, keepdim=True) + 1e-6).sqrt() - radius
        distances = torch.cat([box, box.amax(-1, keepdim=True), circle, gaps[:, 2:4]], -1)
        # These are 0 for the many pairs that do not touch.
        touching = 2 * torch.sigmoid(gaps[:, 2:] / -FINEST)
        return torch.cat([*(torch.tanh(distances / scale) for scale in SCALES), touching], -1)
