"""The learned physics: an MLP on each of a world's bodies, or a transformer over them, that predicts one tick."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from agora_ray.errors import AgoraError
from agora_ray.models.decisions import outcome_of
from agora_ray.models.features import BODY_NUMBERS, GRID, PAIR_NUMBERS, Features, label_counts, observe, room_size
from agora_ray.models.layers import Count, Mlp, Width, normed
from agora_ray.world.outcome import Outcome
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State
from agora_ray.world.tables import tables


@dataclass(frozen=True)
class SimulationConfig:
    width: Width
    layers: Count
    heads: Annotated[int, Field(ge=0, le=32)]  # Of attention. With 0, a body knows of others only by its probes.
    mlp_width: Width
    head_width: Width  # Of the heads that classify hits and stopped shots.
    looks_ahead: bool = False  # See `room_size`.

    def __post_init__(self) -> None:
        if self.heads and self.width % self.heads:
            raise AgoraError("its width must be a multiple of its heads")


class Logits(NamedTuple):
    branch: Tensor  # [S, BODIES, branches]
    turn: Tensor  # [S, BODIES, facings]: the change of facing.
    mode: Tensor  # [S, BODIES, modes]
    hit: Tensor  # [P]
    stopped: Tensor  # [K]


class TransformerBlock(nn.Module):
    def __init__(self, config: SimulationConfig) -> None:
        super().__init__()
        self.heads, width = config.heads, config.width
        if self.heads:
            self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = Mlp(width, config.mlp_width, width)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        """Bodies [S, BODIES, C], and the attention mask [S, 1, BODIES, BODIES]."""
        if self.heads:
            query, key, value = self.qkv(normed(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            x = x + self.out(F.scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2))
        return x + self.mlp(normed(x))


class Simulation(nn.Module):
    def __init__(self, config: SimulationConfig, spec: WorldSpec) -> None:
        super().__init__()
        self.config, self.tables = config, tables(spec)
        width, inner = config.width, config.head_width
        self.labels, self.numbers = nn.Embedding(sum(label_counts(spec)), width), nn.Linear(BODY_NUMBERS, width)
        self.labels.weight.data *= 0.2
        self.room = Mlp(room_size(config.looks_ahead), config.mlp_width, width)
        self.layers = nn.ModuleList(TransformerBlock(config) for _ in range(config.layers))
        self._head_sizes = len(spec.branches), spec.facings, len(spec.modes), inner
        self.heads = nn.Linear(width, sum(self._head_sizes))

        self.shot_kind, self.shot_room = nn.Embedding(len(spec.shots) + 1, inner), nn.Linear(len(GRID), inner)
        self.stopped = Mlp(inner, inner, 1)
        self.pair = nn.Linear(PAIR_NUMBERS, inner)
        self.hit = nn.Sequential(nn.SiLU(), Mlp(inner, inner, 1))

    def observe(self, state: State) -> Features:
        return observe(self.tables, state, self.config.looks_ahead)

    def forward(self, features: Features) -> Logits:
        weight, device = self.heads.weight, self.heads.weight.device
        present, labels, numbers, movers, room, _, kind, shot_room, pair_shot, pair_body, pair_numbers = (
            torch.as_tensor(column, dtype=weight.dtype if column.dtype.kind == "f" else None, device=device)
            for column in features
        )
        x = F.embedding_bag(labels.flatten(0, 1), self.labels.weight, mode="sum") + self.numbers(numbers).flatten(0, 1)
        x = x.index_add(0, movers, self.room(room).to(x.dtype)).unflatten(0, present.shape)
        visible = (present[:, None] | torch.eye(present.shape[1], dtype=torch.bool, device=device))[:, None]
        for layer in self.layers:
            x = layer(x, visible)
        branch, turn, mode, target = self.heads(normed(x)).split(self._head_sizes, -1)

        shot = self.shot_kind(kind)
        pair = shot[pair_shot] + 0.1 * target.flatten(0, 1)[pair_body] + self.pair(pair_numbers)
        return Logits(branch, turn, mode, self.hit(pair)[:, 0], self.stopped(shot + self.shot_room(shot_room))[:, 0])

    @torch.inference_mode()
    def resolve(self, state: State) -> Outcome:
        """The likeliest outcome: this is the learned world's `Physics`."""
        features = self.observe(state)
        return outcome_of(state, features, [logits.cpu().numpy() for logits in self(features)])
