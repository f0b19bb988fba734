"""A flow-matching transformer: from a prefix and a view's history to the latent of its next two frames.

Nothing that conditions it sees the noisy latent or the flow time, so `condition` runs once per update, whatever the
number of solver steps, and `remember` runs once per latent.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.models.codec import LATENT
from agora_ray.models.layers import Mlp, Patches, normed
from agora_ray.models.stamps import GRAIN, Stamps
from agora_ray.models.tokens import TokenEmbedding, Tokens
from agora_ray.world.prefix import CELL, TICKS_PER_UPDATE
from agora_ray.world.spec import Spec


@dataclass(frozen=True)
class RendererConfig:
    width: int
    blocks: int
    temporal: tuple[int, ...]  # The blocks that also attend to the history.
    heads: int
    head_width: int
    mlp_width: int
    prefix_width: int
    stamp_channels: int
    stem_width: int
    history: int  # Latents kept per view.
    steps: int  # Of the solver.


class History(NamedTuple):
    """Earlier updates, newest first, moved so that each cell lies over the same ground as it does now."""

    memory: Tensor  # [B, h, w, A, M], from `Renderer.remember`.
    known: Tensor  # bool [B, h, w, A]


class Conditioning(NamedTuple):
    stem: Tensor  # [B, h, w, C]
    turns: Tensor  # The rotary angles of the image tokens.
    prefix: list[tuple[Tensor, Tensor]]  # Each block's keys and values.
    visible: Tensor | None  # Which keys are not padding.
    history: History


def _turns(place: Tensor, head_width: int) -> Tensor:
    """Rotary angles as unit complex numbers [..., 1, head_width / 2], for places [..., 2] in cells."""
    rates = math.pi / 2 * torch.logspace(0, -1.5, head_width // 4, device=place.device)
    angles = (place[..., None] * rates).flatten(-2)[..., None, :]
    return torch.complex(angles.cos(), angles.sin())


def _turned(x: Tensor, turns: Tensor) -> Tensor:
    """[B, N, heads, D] to [B, heads, N, D], rotated by place."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).to(x.dtype).transpose(1, 2)


class Temporal(nn.Module):
    """Each cell attends to its own past, or to nothing."""

    def __init__(self, config: RendererConfig) -> None:
        super().__init__()
        self.heads, inner = config.heads, config.heads * config.head_width
        self.query, self.out = nn.Linear(config.width, inner), nn.Linear(inner, config.width, bias=False)
        self.remember = nn.Linear(LATENT, 2 * inner)
        self.recency = nn.Parameter(torch.zeros(config.history, config.heads))

    def forward(self, x: Tensor, memory: Tensor, known: Tensor) -> Tensor:
        query = self.query(normed(x)).unflatten(-1, (1, self.heads, -1))
        key, value = memory.unflatten(-1, (2, self.heads, -1)).unbind(-3)
        score = (query * key).sum(-1) * query.shape[-1] ** -0.5 + self.recency
        weight = score.float().clamp(max=30).exp() * known[..., None]
        weight = weight / (1 + weight.sum(2, keepdim=True))
        return x + self.out((weight.to(value.dtype)[..., None] * value).sum(2).flatten(2))


class Block(nn.Module):
    def __init__(self, config: RendererConfig) -> None:
        super().__init__()
        self.heads, inner = config.heads, config.heads * config.head_width
        self.qkv, self.prefix = nn.Linear(config.width, 3 * inner), nn.Linear(config.prefix_width, 2 * inner)
        self.out, self.mlp = nn.Linear(inner, config.width), Mlp(config.width, config.mlp_width, config.width)

    def read(self, prefix: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        key, value = self.prefix(prefix).unflatten(-1, (2, self.heads, -1)).unbind(2)
        return _turned(key, turns), value.transpose(1, 2)

    def forward(self, x: Tensor, turns: Tensor, prefix: tuple[Tensor, Tensor], visible: Tensor | None) -> Tensor:
        query, key, value = self.qkv(normed(x)).unflatten(-1, (3, self.heads, -1)).unbind(2)
        key, value = torch.cat([_turned(key, turns), prefix[0]], 2), torch.cat([value.transpose(1, 2), prefix[1]], 2)
        mixed = F.scaled_dot_product_attention(_turned(query, turns), key, value, visible)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(normed(x))


class Renderer(nn.Module):
    def __init__(self, config: RendererConfig, spec: Spec) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.stamps = Stamps(spec, config.stamp_channels)
        self.stem = Patches(TICKS_PER_UPDATE * config.stamp_channels, CELL // GRAIN, config.stem_width, width)
        self.tokens = TokenEmbedding(spec, config.prefix_width)
        self.noisy = nn.Linear(LATENT + 2, width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.blocks))
        self.temporal = nn.ModuleDict({str(index): Temporal(config) for index in config.temporal})
        self.head = nn.Linear(width, LATENT)

    def remember(self, latent: Tensor) -> Tensor:
        """The keys and values [..., M] that every temporal block will read from latents [..., LATENT]."""
        return torch.cat([layer.get_submodule("remember")(latent) for layer in self.temporal.values()], -1)

    def condition(self, canvas: Tensor, tokens: Tokens, history: History) -> Conditioning:
        stem, head_width = self.stem(canvas), self.config.head_width
        rows, columns = (torch.arange(size, device=stem.device) + 0.5 for size in stem.shape[1:3])
        cells = torch.cartesian_prod(rows, columns).flip(1)
        prefix, turns = self.tokens(tokens), _turns(tokens.place, head_width)
        read = [block.read(prefix, turns) for block in self.blocks if isinstance(block, Block)]
        visible = F.pad(tokens.real, (len(cells), 0), value=True)[:, None, None]
        return Conditioning(stem, _turns(cells, head_width), read, visible, history)

    def forward(self, noisy: Tensor, time: Tensor, given: Conditioning) -> Tensor:
        """The clean latent, from one [B, h, w, LATENT] at flow times [B], where 0 is pure noise.

        Predicting the latent rather than the velocity is what lets one solver step do.
        """
        # Scaled by the time, since pure noise says nothing.
        time = time[:, None, None, None].expand(*noisy.shape[:3], 1)
        x = self.noisy(torch.cat([noisy * time, time, time * time], -1).to(given.stem.dtype))
        x = (x + given.stem).flatten(1, 2)
        memories = iter(given.history.memory.flatten(1, 2).chunk(len(self.temporal), -1))
        for index, block in enumerate(self.blocks):
            if str(index) in self.temporal:
                x = self.temporal[str(index)](x, next(memories), given.history.known.flatten(1, 2))
            x = block(x, given.turns, given.prefix[index], given.visible)
        return 2 * torch.tanh(self.head(x).float()).view_as(noisy)

    def sample(self, noise: Tensor, given: Conditioning) -> Tensor:
        """Euler steps along the flow."""
        latent, steps = noise, self.config.steps
        for step in range(steps):
            clean = self(latent, noise.new_full((len(noise),), step / steps), given)
            latent = torch.lerp(latent, clean, 1 / (steps - step))
        return latent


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
