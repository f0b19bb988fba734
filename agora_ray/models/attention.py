"""Attention from a window's cells to tokens that have places.

A score is the usual product of contents, plus a quadratic in the token's offset from the cell. The query gives its
coefficients, so each head looks through a Gaussian that it can move, stretch and turn. A head also reads back the mean
offset of what it saw, and its second moments. Both are linear in `moments`, so ordinary attention kernels do the work.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.models.window import COLUMNS, ROWS

MOMENTS = 6
UNIT = 4  # Cells.


def moments(place: Tensor) -> Tensor:
    """Places [..., 2] in cells, to x, y, xx, yy, xy and 1."""
    x, y = (place / UNIT).unbind(-1)
    return torch.stack([x, y, x * x, y * y, x * y, torch.ones_like(x)], -1)


def cell_places() -> Tensor:
    """[ROWS * COLUMNS, 2]: the x and y of their middles, from the window's."""
    return torch.cartesian_prod(*(torch.arange(size) + 0.5 - size / 2 for size in (ROWS, COLUMNS))).flip(1)


def recentring(place: Tensor) -> Tensor:
    """[N, MOMENTS, MOMENTS]: for each place, the matrix that takes a point's moments to those of its offset."""
    x, y = (place / UNIT).unbind(-1)
    matrix = torch.eye(MOMENTS).repeat(len(place), 1, 1)
    matrix[:, :5, 5] = torch.stack([-x, -y, x * x, y * y, x * y], 1)
    matrix[:, 2, 0], matrix[:, 3, 1], matrix[:, 4, 0], matrix[:, 4, 1] = -2 * x, -2 * y, -y, -x
    return matrix


class PlacedAttention(nn.Module):
    def __init__(self, width: int, prefix_width: int, heads: int, head_width: int, among_cells: bool) -> None:
        """With `among_cells`, the cells attend to each other as well as to the prefix."""
        super().__init__()
        self.heads, self.content = heads, head_width - MOMENTS
        self.query, self.out = nn.Linear(width, heads * head_width), nn.Linear(heads * head_width, width)
        self.prefix = nn.Linear(prefix_width, 2 * heads * self.content)
        self.cells = nn.Linear(width, 2 * heads * self.content) if among_cells else None
        # Heads start at different ranges, from about one cell to about five.
        self.query.bias.data.view(heads, -1)[:, -4:-2] = torch.linspace(2.2, -0.7, heads)[:, None]

    def keys(self, tokens: Tensor, own_moments: Tensor, layer: nn.Linear | None = None) -> Tensor:
        """The keys and values [2, B, heads, N, D] of tokens [B, N, C]: by default, of the prefix."""
        content = (layer or self.prefix)(tokens).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4).float()
        return torch.cat([content, own_moments[:, None].expand(*content.shape[:4], -1)], -1)

    def forward(self, x: Tensor, keys: Tensor, mask: Tensor, cells: tuple[Tensor, Tensor]) -> Tensor:
        """`x` is [B, N, C]. `mask` is added to the prefix's scores. `cells` has their moments and their recentring."""
        if self.cells:
            keys = torch.cat([self.keys(x, cells[0][None], self.cells), keys], 3)
            mask = F.pad(mask, (x.shape[1], 0))
        query = self.query(x).unflatten(-1, (self.heads, -1)).float()
        # Squared distances would lose too much in bfloat16.
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
            content, slope, sharpness, skew, level = query.split([self.content, 2, 2, 1, 1], -1)
            sharpness = sharpness.clamp(-4, 4)
            skew = 1.9 * skew.tanh() * sharpness.mean(-1, keepdim=True).exp()
            coefficients = torch.cat([2 * slope, -sharpness.exp(), skew, 2 * level], -1) @ cells[1]
            query = torch.cat([content * self.content**-0.5, coefficients], -1).transpose(1, 2)
            mixed = F.scaled_dot_product_attention(query, keys[0], keys[1], mask, scale=1).transpose(1, 2)
            content, seen = mixed.split([self.content, MOMENTS], -1)
            mixed = torch.cat([content, seen @ cells[1].transpose(-1, -2)], -1)
        return self.out(mixed.flatten(2).to(x.dtype))
