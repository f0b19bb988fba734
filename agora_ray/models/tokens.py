"""The prefix of up to 342 tokens that conditions the renderer: how it is chosen, batched and embedded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agora_ray.models.layers import normed
from agora_ray.models.sprite_layer.layout import Layout, Located
from agora_ray.models.window import CELLS, Window
from agora_ray.world.view import TICKS_PER_UPDATE, box_at

TILE_TOKENS, ENTITY_TOKENS = 144, 36 + 160  # Agora-2 keeps 36 for bodies and 160 for effects.
TOKENS = 2 + TILE_TOKENS + ENTITY_TOKENS  # The camera and the roster come first.
ROSTER = 1  # The token that has no place. A head attends to it when it sees nothing.
_TILE_REACH, _ENTITY_REACH = np.array([5, 3]), np.array([8, 4])  # Cells beyond the window, whose light may reach in.


class Prefix(NamedTuple):
    """Without its empty tokens."""

    rows: np.ndarray  # [P, T]: of the embedding, on each tick. 0 is for nothing; then come contexts, and then poses.
    place: np.ndarray  # [P, 2], in cells from the window's middle.
    motion: np.ndarray  # [P, 2], between the ticks.


class PrefixBatch(NamedTuple):
    rows: Tensor
    place: Tensor
    motion: Tensor

    @classmethod
    def of(cls, prefixes: Sequence[Prefix], device: torch.device, multiple: int = 1) -> "PrefixBatch":
        """Padded with empty tokens. Kernels are built for each shape, so the length is a `multiple`."""
        length = -(-max(len(each.rows) for each in prefixes) // multiple) * multiple
        columns = [np.zeros((len(prefixes), length, *each.shape[1:]), each.dtype) for each in prefixes[0]]
        for index, prefix in enumerate(prefixes):
            for column, own in zip(columns, prefix, strict=True):
                column[index, : len(own)] = own
        return cls(*(torch.as_tensor(column, device=device) for column in columns))


def tokenize(layout: Layout, shown: Sequence[Any], window: Window, floors: bool) -> Prefix:
    """Of an update's two frames. With no `floors`, a lowest layer of tiles is left to the sprites if there are more."""
    first_pose, middle = 1 + layout.contexts, (window.origin + CELLS / 2) * window.cell

    def nearest(all_of: Located, reach: np.ndarray, count: int) -> Located:
        place = (all_of.place - middle) / window.cell
        distance = np.maximum(*(np.abs(place) / (CELLS / 2 + reach)).T)
        kept = np.flatnonzero(distance < 1)
        if len(kept) > count:
            kept = kept[np.argsort(distance[kept], kind="stable")[:count]]
        return Located(first_pose + all_of.pose[kept], place.take(kept, 0), all_of.id[kept])

    box = box_at((window.origin - _TILE_REACH) * window.cell, (CELLS + 2 * _TILE_REACH) * window.cell)
    tiles = layout.tiles(shown[-1], box)
    if not floors and tiles.id.any():
        tiles = Located(*(column.compress(tiles.id, 0) for column in tiles))
    tiles = nearest(tiles, _TILE_REACH, TILE_TOKENS)

    before, after = (nearest(layout.entities(each), _ENTITY_REACH, ENTITY_TOKENS) for each in shown)
    now, then = np.nonzero(after.id[:, None] == before.id)
    step = after.place.take(now, 0) - before.place.take(then, 0)
    walked = np.maximum(*np.abs(step).T) < 1
    now, then = now[walked], then[walked]
    earlier_pose, is_gone = np.zeros_like(after.pose), np.ones(len(before.id), bool)
    earlier_pose[now], is_gone[then] = before.pose[then], False
    gone = np.flatnonzero(is_gone)[: ENTITY_TOKENS - len(after.id)]

    context = np.add(layout.context(shown[-1]), 1)
    camera = (window.views[-1] + np.divide(layout.view, 2)) / window.cell - CELLS / 2
    ticks = (
        (context, tiles.pose, earlier_pose, before.pose[gone]),
        (context, tiles.pose, after.pose, 0 * gone),
    )
    place = np.concatenate([[camera, (0, 0)], tiles.place, after.place, before.place[gone]], dtype=np.float32)
    motions = np.zeros_like(place)
    motions[2 + len(tiles.pose) + now] = step[walked]
    return Prefix(np.stack([np.concatenate(each) for each in ticks], 1), place, motions)


class TokenEmbedding(nn.Module):
    """A pose starts as its look or kind, so that a rare one still acts as that does."""

    family_of: Tensor

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        families = np.concatenate([np.arange(1 + layout.contexts), 1 + layout.contexts + layout.families])
        self.register_buffer("family_of", torch.tensor(families), persistent=False)
        self.family = nn.Embedding(int(families.max()) + 1, width // TICKS_PER_UPDATE)
        self.pose = nn.Embedding(len(families), width // TICKS_PER_UPDATE)
        self.family.weight.data.mul_(0.3)
        self.pose.weight.data.zero_()
        self.motion = nn.Linear(2, width, bias=False)
        self.motion.weight.data.zero_()

    def forward(self, tokens: PrefixBatch) -> Tensor:
        poses = (self.family(self.family_of[tokens.rows]) + self.pose(tokens.rows)).flatten(2)
        return normed(poses + self.motion(tokens.motion.to(poses.dtype)))
