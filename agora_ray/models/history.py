"""Keeps a view's earlier latents, and attends to them causally.

A history [..., h, w, A, KEPT] holds A updates, newest first, moved so that each cell lies over the same ground as it
does now. An entry is the cell's latent and then a 1, or all zeros where nothing is known.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.models.layers import normed
from agora_ray.models.window import LATENT

KEPT = LATENT + 1


def entry(latent: Tensor) -> Tensor:
    return F.pad(latent, (0, 1), value=1)


def scrolled(cells: Tensor, x: int, y: int) -> Tensor:
    """What a window [h, w, ...] holds after it moves right by x cells and down by y, with zeros where it is new."""
    height, width = cells.shape[:2]
    if x == y == 0:
        return cells
    moved = torch.zeros_like(cells)
    if abs(x) < width and abs(y) < height:
        kept = cells[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
        moved[max(-y, 0) : height + min(-y, 0), max(-x, 0) : width + min(-x, 0)] = kept
    return moved


class Temporal(nn.Module):
    """Each cell attends to its own past, or to nothing.

    Keys and values would be linear in the entries, so their projections fold into the query and the output. The
    history is then its own cache, and no wider for a larger model.
    """

    def __init__(self, width: int, heads: int, length: int) -> None:
        super().__init__()
        self.query, self.out = nn.Linear(width, heads * KEPT), nn.Linear(heads * KEPT, width, bias=False)
        self.recency = nn.Parameter(torch.zeros(length, heads))

    def forward(self, x: Tensor, history: Tensor) -> Tensor:
        """Tokens [B, N, C] and their history [B, N, A, KEPT]."""
        query = self.query(normed(x)).unflatten(-1, (-1, KEPT))
        history = history.to(query.dtype)
        score = (query @ history.transpose(-1, -2)).float() * KEPT**-0.5 + self.recency.T
        weight = score.clamp(max=30).exp() * history[..., None, :, -1]
        weight = weight / (1 + weight.sum(-1, keepdim=True))
        return x + self.out((weight.to(query.dtype) @ history).flatten(2))
