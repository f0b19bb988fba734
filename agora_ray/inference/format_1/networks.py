"""The forward passes of the renderer and the decoder, for one window of N cells, which are counted row by row."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.inference.format_1.parts import (
    BASE,
    BLOCKS,
    HINT,
    KEPT,
    LEVELS,
    PACKET,
    SPREAD,
    Format1CodecConfig,
    Format1RendererConfig,
)
from agora_ray.inference.format_1.windows import CELL, WINDOW
from agora_ray.world.view import TICKS_PER_UPDATE

ROWS, COLUMNS = WINDOW[1] // CELL, WINDOW[0] // CELL
_CELLS = ROWS * COLUMNS  # Also how many packets a window has to share out.


class _Latent(NamedTuple):
    base: Tensor  # [N, BASE]
    blocks: Tensor  # [R]: those that get a packet.
    sent: Tensor  # bool [R, LEVELS]
    packets: Tensor  # [R, LEVELS, PACKET], zero where nothing is sent.

    def spread(self) -> Tensor:
        """[N, SPREAD]: each packet at the cell that it describes."""
        packets = self.packets.new_zeros(_CELLS * BLOCKS, LEVELS, PACKET).index_copy_(0, self.blocks, self.packets)
        return torch.cat([self.base, packets.view(_CELLS, -1)], 1)


class _Layers:
    """Applies layers by the names of their tensors."""

    def __init__(self, tensors: Mapping[str, np.ndarray], device: torch.device) -> None:
        self.weights = {key: torch.tensor(each, dtype=torch.float32, device=device) for key, each in tensors.items()}

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def gated(self, name: str, x: Tensor) -> Tensor:
        y = _normed(x)
        return x + self.linear(f"{name}.out", F.silu(self.linear(f"{name}.gate", y)) * self.linear(f"{name}.value", y))

    def temporal(self, name: str, x: Tensor, history: Tensor) -> Tensor:
        """Each cell attends to its own history [N, A, KEPT], or to nothing."""
        query = self.linear(f"{name}.query", _normed(x)).unflatten(1, (-1, KEPT))
        score = history @ query.mT * KEPT**-0.5 + self.weights[f"{name}.recency"]
        weight = score.clamp(max=30).exp() * history[..., -1:]
        weight = weight / (1 + weight.sum(1, keepdim=True))
        return x + self.linear(f"{name}.out", (weight.mT @ history).flatten(1))


class Format1Sampler(_Layers):
    """A flow-matching transformer, which predicts the clean latent at each Euler step."""

    def __init__(self, config: Format1RendererConfig, tensors: Mapping[str, np.ndarray], device: torch.device) -> None:
        super().__init__({key: each for key, each in tensors.items() if not key.startswith("stamps.")}, device)
        self.config = config
        # The same noise on every update, so that what the prefix leaves open does not flicker.
        self._noise = torch.randn(_CELLS, SPREAD, generator=torch.Generator().manual_seed(0), device="cpu").to(device)
        self._middles = torch.cartesian_prod(torch.arange(ROWS), torch.arange(COLUMNS)).flip(1).to(device) + 0.5
        self._rates = math.pi / 2 * torch.logspace(0, -1.5, config.head_width // 4, device=device)

    def __call__(self, history: Tensor, canvases: Tensor, poses: Tensor, places: Tensor, motions: Tensor) -> _Latent:
        """From a history [N, A, KEPT], the sprites' canvases and the tokens that are shown."""
        cut = canvases.unflatten(2, (COLUMNS, 2, -1)).unflatten(1, (ROWS, 2, -1))
        blocks = cut.permute(1, 4, 2, 5, 0, 3, 6, 7).reshape(_CELLS * BLOCKS, -1)
        cells = F.silu(self.linear("stem.0.block", blocks)).view(_CELLS, -1)
        stem = self.gated("stem.1", self.linear("stem.0.cell", cells))
        prefix = _normed(self.weights["tokens.pose.weight"][poses].flatten(1) + self.linear("tokens.motion", motions))
        angles = (torch.cat([self._middles, places])[..., None] * self._rates).flatten(1)[:, None]
        turns = torch.complex(angles.cos(), angles.sin())

        latent = self._write(self._attend(stem, prefix, turns, history), blocks)
        noisy, steps = self._noise, self.config.steps
        for step in range(1, steps):
            noisy = torch.lerp(noisy, latent.spread(), 1 / (steps - step + 1))
            time = noisy.new_full((_CELLS, 1), step / steps)
            x = stem + self.linear("noisy", torch.cat([noisy * time, time, time * time], 1))
            latent = self._write(self._attend(x, prefix, turns, history), blocks)
        return latent

    def _attend(self, x: Tensor, prefix: Tensor, turns: Tensor, history: Tensor) -> Tensor:
        """`turns` are the rotary angles of the cells and then of the prefix, as unit complex numbers."""
        for index in range(self.config.blocks):
            if index in self.config.temporal:
                x = self.temporal(f"temporal.{index}", x, history)
            name, heads = f"blocks.{index}", self.config.heads
            own = self.linear(f"{name}.qkv", _normed(x)).unflatten(1, (3, heads, -1))
            given = self.linear(f"{name}.prefix", prefix).unflatten(1, (2, heads, -1))
            key, value = torch.cat([own[:, 1:], given]).unbind(1)
            inputs = _rotated(own[:, 0], turns[:_CELLS]), _rotated(key, turns), value
            query, key, value = (each.transpose(0, 1)[None] for each in inputs)
            mixed = F.scaled_dot_product_attention(query, key, value)
            x = self.gated(f"{name}.mlp", x + self.linear(f"{name}.out", mixed[0].transpose(0, 1).flatten(1)))
        return x

    def _write(self, tokens: Tensor, blocks: Tensor) -> _Latent:
        """A quick look at every block finds the neediest, and a closer one finds which packets are worth most."""
        normed = _normed(tokens)
        around = self.linear("need.cell", normed).view(len(blocks), -1)
        need = self.linear("need.out", F.silu(self.linear("need.block", self._energy("need", blocks)) + around))
        offered = need[:, 0].topk(_CELLS).indices
        hints = self.linear("writer.cell", normed).view(-1, HINT)[offered]
        rows = torch.cat([blocks[offered], hints], 1)
        features = torch.cat([self._energy("worth", rows), hints, need[offered]], 1)
        made = self.linear("worth.mlp.second", F.silu(self.linear("worth.mlp.first", features)))
        # Worth falls from each packet to the next, so that a later one is never sent alone.
        worth = made[:, :1] - (F.softplus(made[:, 1:]) + 1e-3).cumsum(1)
        sent = torch.zeros_like(worth, dtype=torch.bool)
        sent.view(-1)[worth.flatten().topk(_CELLS).indices] = True
        kept = sent[:, 0]
        packets = 2 * self.linear("writer.block", rows[kept]).tanh().view(-1, LEVELS, PACKET) * sent[kept, :, None]
        return _Latent(2 * self.linear("writer.head", tokens).tanh(), offered[kept], sent[kept], packets)

    def _energy(self, name: str, x: Tensor) -> Tensor:
        return (self.linear(f"{name}.energy", x).square().unflatten(1, (-1, 4)).sum(2) + 0.01).log()


class Format1Decoder(_Layers):
    """Draws a still picture from the bases, and adds each tick's change to the blocks that got packets."""

    def __init__(self, config: Format1CodecConfig, tensors: Mapping[str, np.ndarray], device: torch.device) -> None:
        own = {key.removeprefix("decoder."): each for key, each in tensors.items() if key.startswith("decoder.")}
        super().__init__(own, device)
        self.config = config
        self._strides = torch.tensor([pow(2654435761, axis + 1, config.lattice) for axis in range(BASE)], device=device)
        # Each block's place on the window's grid of blocks, which has a spare one all round.
        grid = torch.arange((2 * ROWS + 2) * (2 * COLUMNS + 2), device=device).view(2 * ROWS + 2, -1)
        self._places = grid[1:-1, 1:-1].reshape(ROWS, 2, COLUMNS, 2).transpose(1, 2).flatten()
        self._grid, self._sides = grid, torch.tensor([-1, 1, -grid.shape[1], grid.shape[1]], device=device)

    def __call__(self, latent: _Latent, history: Tensor) -> Tensor:
        """uint8 [T, H, W, 3]. `history` is that of the earlier updates."""
        still = self._still(latent.base, history)
        under = still[latent.blocks, None]
        blocks = _levels(still)[:, None].repeat(1, TICKS_PER_UPDATE, 1)
        blocks[latent.blocks] = _levels(under + self._change(latent, under[:, 0]))
        side = CELL // 2 * self.config.scale
        cut = blocks.view(ROWS, COLUMNS, 2, 2, TICKS_PER_UPDATE, side, -1).permute(4, 0, 2, 5, 1, 3, 6)
        return cut.reshape(TICKS_PER_UPDATE, ROWS * 2 * side, -1, 3)

    def _still(self, base: Tensor, history: Tensor) -> Tensor:
        x = self.linear("direct", base) + self.linear("waves", self.linear("phases", 10 * base).sin())
        x = x + self._looked_up(base)
        if self.config.memory:
            x = self.temporal("temporal", x, history[:, : self.config.memory])
        for index in range(self.config.still_layers):
            x = self.gated(f"ground.{index}", x)
        return self.linear(f"ground.{self.config.still_layers}", x).view(_CELLS * BLOCKS, -1)

    def _looked_up(self, base: Tensor) -> Tensor:
        """A base lies in one simplex of a lattice. Its corners are hashed to rows, which are blended by nearness."""
        least = (8 * base).floor()
        # From the cube's least corner, step along each axis in turn: first the one that the base is furthest along.
        along, axes = (8 * base - least).sort(descending=True)
        rows = torch.cat([(least.long() * self._strides).sum(1, keepdim=True), self._strides[axes]], 1).cumsum(1)
        shares, table = F.pad(along, (1, 0), value=1) - F.pad(along, (0, 1)), self.weights["lattice.table"]
        return F.embedding_bag(rows % len(table), table, mode="sum", per_sample_weights=shares)

    def _change(self, latent: _Latent, under: Tensor) -> Tensor:
        news = (latent.packets - self.linear("expected", under).view_as(latent.packets)) * latent.sent[..., None]
        x = self.gated("detail.0", self.linear("read", torch.cat([news.flatten(1), latent.sent, under], 1)))
        places = self._places[latent.blocks]
        for index in range(self.config.detail_layers - 1):
            # Each block hears from the four beside it, so that they join up.
            told = self.linear(f"exchanges.{index}.tell", x)
            heard = told.new_zeros(self._grid.numel(), told.shape[1]).index_copy_(0, places, told)
            x = x + self.linear(f"exchanges.{index}.hear", heard[places[:, None] + self._sides].flatten(1))
            x = self.gated(f"detail.{index + 1}", x)
        return self.linear("change", x).unflatten(1, (TICKS_PER_UPDATE, -1))


def _normed(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:])


def _rotated(x: Tensor, turns: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns).flatten(-2)


def _levels(values: Tensor) -> Tensor:
    return (values * 127.5).add_(128).clamp_(0, 255).to(torch.uint8)
