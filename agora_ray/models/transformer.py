"""The flow-matching transformer: from a prefix and a view's history to the latent of its next two frames.

Its first blocks do not see the noisy latent, so they run once an update whatever the number of solver steps. They give
a first estimate, which the flow then corrects. The split is that of DDT (Wang et al., 2025).
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from agora_ray.errors import AgoraError
from agora_ray.models.attention import MOMENTS, PlacedAttention, cell_places, moments, recentring
from agora_ray.models.history import Temporal
from agora_ray.models.layers import ConvBlock, Count, Gated, Width, normed
from agora_ray.models.sprite_layer.layout import Layout
from agora_ray.models.tokens import ROSTER, PrefixBatch, TokenEmbedding
from agora_ray.models.window import COLUMNS, LATENT, ROWS

MAX_SOLVER_STEPS = 5
_Few = Annotated[int, Field(ge=0, le=32)]


@dataclass(frozen=True)
class TransformerConfig:
    width: Width
    blocks: Count
    flow_blocks: _Few  # How many of the last see the noisy latent. A gated layer always does.
    spatial: tuple[int, ...]  # The blocks in which image tokens attend to each other, as well as to the prefix.
    temporal: tuple[int, ...]  # Those that also attend to the history.
    heads: _Few  # With 0 there are only convolutions.
    head_width: Annotated[int, Field(gt=MOMENTS, le=512)]
    mlp_width: Width
    prefix_width: Width
    history: Count  # Latents kept per view.
    steps: Annotated[int, Field(ge=1, le=MAX_SOLVER_STEPS)]  # Of the solver, unless serving chooses.
    noise_grain: Count = 1  # Cells between independent draws of the noise.
    kernel: Annotated[int, Field(ge=1, le=9)] = 3

    def __post_init__(self) -> None:
        if self.flow_blocks > self.blocks or self.kernel % 2 == 0:
            raise AgoraError("it needs an odd kernel, and no more flow_blocks than blocks")


class Conditioning(NamedTuple):
    keys: list[Tensor]  # By block, the prefix's keys and values.
    mask: Tensor
    history: Tensor
    tokens: Tensor  # The image tokens [B, h, w, C], after the blocks that have run.
    estimate: Tensor  # [B, h, w, LATENT]

    def first(self, count: int) -> "Conditioning":
        """So many of the batch."""
        rest = self.history[:count], self.tokens[:count], self.estimate[:count]
        return Conditioning([each[:, :count] for each in self.keys], self.mask[:count], *rest)


class Block(nn.Module):
    def __init__(self, config: TransformerConfig, index: int) -> None:
        super().__init__()
        sizes = config.width, config.prefix_width, config.heads, config.head_width
        self.temporal = (
            Temporal(config.width, max(config.width // 128, 1), config.history) if index in config.temporal else None
        )
        self.attention = PlacedAttention(*sizes, index in config.spatial) if config.heads else None
        self.local = ConvBlock(config.width, config.mlp_width, config.kernel)

    def forward(self, x: Tensor, keys: Tensor, given: Conditioning, cells: tuple[Tensor, Tensor]) -> Tensor:
        flat = x.flatten(1, 2)
        if self.temporal:
            flat = self.temporal(flat, given.history.flatten(1, 2))
        if self.attention:
            flat = flat + self.attention(normed(flat), keys, given.mask, cells)
        return self.local(flat.view(x.shape))


class Transformer(nn.Module):
    places: Tensor
    cell_moments: Tensor
    recentring: Tensor

    def __init__(self, config: TransformerConfig, layout: Layout) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.tokens = TokenEmbedding(layout, config.prefix_width)
        self.splat, self.context = nn.Linear(config.prefix_width, width, False), nn.Linear(config.prefix_width, width)
        self.blocks = nn.ModuleList(Block(config, index) for index in range(config.blocks))
        self.estimate = nn.Linear(width, LATENT)
        self.noisy = nn.Linear(LATENT + 2, width)
        self.correction = nn.Sequential(Gated(width, width), nn.Linear(width, LATENT))
        for layer in (self.estimate, self.correction[-1]):
            layer.get_parameter("weight").data.mul_(0.1)
        self.log_spread = nn.Parameter(torch.full((LATENT,), -0.5))
        places = cell_places()
        for name, table in {
            "places": places,
            "cell_moments": moments(places),
            "recentring": recentring(places),
        }.items():
            self.register_buffer(name, table, persistent=False)

    @property
    def spread(self) -> Tensor:
        """The noise's standard deviation. Training keeps it at that of the first estimate's error."""
        return (4 * self.log_spread.float()).exp()

    def condition(self, tokens: PrefixBatch, history: Tensor) -> Conditioning:
        """`history` is [B, h, w, A, KEPT]."""
        prefix, real = self.tokens(tokens), (tokens.rows > 0).any(-1)
        placed = real & (torch.arange(real.shape[1], device=real.device) != ROSTER)
        own_moments = moments(tokens.place) * placed[..., None]
        keys = [block.attention.keys(prefix, own_moments) if block.attention else prefix for block in self.all_blocks()]
        mask = torch.zeros_like(real, dtype=torch.float32).masked_fill(~real, -torch.inf)[:, None, None]

        # Each token is also shared out among the four cells around it.
        across = F.relu(1 - (self.places[:COLUMNS, :1] - tokens.place[:, None, :, 0]).abs())
        down = F.relu(1 - (self.places[::COLUMNS, 1:] - tokens.place[:, None, :, 1]).abs()) * placed[:, None]
        shares = (down[:, :, None] * across[:, None]).flatten(1, 2).to(prefix.dtype)
        x = self.splat(shares @ prefix) + self.context(prefix[:, ROSTER, None])
        x = x.unflatten(1, (ROWS, COLUMNS))

        given = Conditioning(keys, mask, history, x, x)
        x = self._run(x, given, slice(self.config.blocks - self.config.flow_blocks))
        return given._replace(tokens=x, estimate=self.estimate(x).float())

    def forward(self, given: Conditioning, noisy: Tensor, time: Tensor) -> Tensor:
        """Predicts the clean latent. `time` [B] runs from 0, where `noisy` is `spread` times the noise, to 1."""
        time = time[:, None, None, None].expand(*noisy.shape[:3], 1)
        estimate, spread = given.estimate.detach(), self.spread.detach()
        # Scaled by the time, since pure noise says nothing.
        news = torch.cat([2 * time * (noisy - time * estimate) / spread, time, time * time], -1)
        x = normed(given.tokens) + self.noisy(news.to(self.noisy.weight.dtype))
        x = self._run(x, given, slice(self.config.blocks - self.config.flow_blocks, None))
        return estimate + spread * self.correction(x).float()

    def sample(self, given: Conditioning, noise: Tensor, steps: int) -> Tensor:
        """Euler steps. One gives the mean, and more let the noise through."""
        x = self.spread * noise
        for step in range(steps):
            # With no blocks of its own, the flow has nothing to add at time 0.
            skipped = not step and not self.config.flow_blocks
            clean = given.estimate if skipped else self(given, x, x.new_full(x.shape[:1], step / steps))
            x = torch.lerp(x, clean, 1 / (steps - step))
        return x

    def all_blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]

    def _run(self, x: Tensor, given: Conditioning, part: slice) -> Tensor:
        for block, keys in zip(self.all_blocks()[part], given.keys[part], strict=True):
            x = block(x, keys, given, (self.cell_moments, self.recentring))
        return x
