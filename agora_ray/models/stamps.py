"""Tells the renderer where things are: a learned patch of features per pose, laid on a canvas in depth order.

A small transformer cannot place sprites from prefix tokens alone. Stamps start as noise and are fitted to captured
frames like any other weights. The canvas has one cell per 2x2 pixels.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.world.prefix import Pictures, blend, pictures
from agora_ray.world.spec import Spec
from agora_ray.world.tables import tables

GRAIN = 2
# The weight of a stamp's previous cell, at even and at odd pixels. Both blur alike, so a moving body does not pulse.
_LAG = (0.25, 0.75)


class _SumInFront(torch.autograd.Function):
    """For each entry, the sum of `values` over the entries of later groups that lie on the same cell."""

    @staticmethod
    def _run(values: Tensor, cells: Tensor, groups: list[int], total: int, order: int) -> Tensor:
        seen, result = values.new_zeros(total), torch.empty_like(values)
        parts = list(zip(values.split(groups), cells.split(groups), result.split(groups), strict=True))
        for value, cell, out in parts[::order]:
            torch.index_select(seen, 0, cell, out=out)
            seen.index_add_(0, cell, value)
        return result

    @staticmethod
    def forward(ctx: Any, values: Tensor, cells: Tensor, groups: list[int], total: int) -> Tensor:
        ctx.layout = cells, groups, total
        return _SumInFront._run(values, cells, groups, total, -1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        cells, groups, total = ctx.layout
        return _SumInFront._run(gradients[0].contiguous(), cells, groups, total, 1), None, None, None


class Stamps(nn.Module):
    def __init__(self, spec: Spec, channels: int) -> None:
        super().__init__()
        self.t, self.channels = tables(spec), channels
        self.size = -(-self.t.look_size // GRAIN)
        cells = self.size.prod(1) * self.t.look_facings * self.t.look_frames
        self._first = np.cumsum(cells) - cells
        # Features, then the logit of opacity.
        self.atlas = nn.Parameter(torch.randn(channels + 1, int(cells.sum())) * 0.05)
        self.atlas.data[-1] -= 1

    def start(self, look: Any, facing: Any, frame: Any) -> Any:
        """Where a pose's cells begin in the atlas."""
        return self._first[look] + (facing * self.t.look_frames[look] + frame) * self.size[look].prod(-1)

    def forward(self, prefix: np.ndarray, size: tuple[int, int]) -> Tensor:
        """Prefixes [B, T, TOKENS, FIELDS] to canvases [B, H / 2, W / 2, T * C], for windows of `size`."""
        batch, ticks = prefix.shape[:2]
        width, height = size[0] // GRAIN, size[1] // GRAIN
        source, lag, cells, groups = self._entries(_planes(self, prefix), width, height)
        taps = self.atlas.gather(1, source.flatten().expand(self.channels + 1, -1)).unflatten(1, source.shape)
        *features, logit = (taps * lag).sum(1)
        clear, total = F.logsigmoid(-logit), batch * (ticks + 1) * height * width
        weight = torch.sigmoid(logit) * _SumInFront.apply(clear, cells, groups, total).exp()
        sums = [logit.new_zeros(total).index_add(0, cells, row) for row in (*(f * weight for f in features), clear)]
        planes = torch.stack(sums, -1).view(batch, ticks + 1, height, width, -1)
        ground, things = planes[:, :1, ..., :-1], planes[:, 1:]
        return (things[..., :-1] + things[..., -1:].exp() * ground).permute(0, 2, 3, 1, 4).flatten(3)

    def _entries(self, shown: Pictures, width: int, height: int) -> tuple[Tensor, Tensor, Tensor, list[int]]:
        """One entry per visible cell of a picture: its four sources and their weights, and its cell on the canvases.

        They come in groups: every canvas's first picture, then every canvas's second, and so on.
        """
        rank = np.arange(len(shown.canvas)) - np.searchsorted(shown.canvas, shown.canvas)
        shown, rank = Pictures(*(column[np.argsort(rank, kind="stable")] for column in shown)), np.sort(rank)
        corner, pitch = shown.corner // GRAIN, self.size[shown.look, 0]
        skipped = np.maximum(-corner, 0)
        extent = np.maximum(np.minimum(self.size[shown.look], (width, height) - corner) - skipped, 0)
        area = extent.prod(1)
        start = self.start(shown.look, shown.facing, shown.frame)
        target = (shown.canvas * height + corner[:, 1]) * width + corner[:, 0]
        columns = np.stack(
            [np.cumsum(area) - area, extent[:, 0], *skipped.T, start, pitch, target, *(shown.corner % 2).T]
        )

        device = self.atlas.device
        picture = torch.repeat_interleave(torch.as_tensor(area, device=device))
        rows = (row.index_select(0, picture) for row in torch.as_tensor(columns, dtype=torch.int32, device=device))
        first, across, left, top, base, stride, origin, odd_x, odd_y = rows
        along = torch.arange(len(picture), dtype=torch.int32, device=device) - first
        down = ((along + 0.5) / across).int()
        x, y = along - down * across + left, down + top
        here, back, up = base + y * stride + x, x.clamp(max=1), y.clamp(max=1) * stride
        lag_x, lag_y = (_LAG[0] + odd * (_LAG[1] - _LAG[0]) for odd in (odd_x, odd_y))
        weights = torch.stack([(1 - lag_x) * (1 - lag_y), lag_x * (1 - lag_y), (1 - lag_x) * lag_y, lag_x * lag_y])
        sources = torch.stack([here, here - back, here - up, here - up - back]).long()
        return sources, weights, (origin + y * width + x).long(), np.bincount(rank, area).astype(int).tolist()


def _planes(stamps: Stamps, prefix: np.ndarray) -> Pictures:
    """Sorts pictures onto T + 1 canvases per update: the ground as it is on the last tick, then each tick's things."""
    ticks = prefix.shape[1]
    shown = pictures(stamps.t, prefix.reshape(-1, *prefix.shape[2:]))
    update, tick = np.divmod(shown.canvas, ticks)
    grounded = stamps.t.look_layer[shown.look] == 0
    shown = shown._replace(canvas=update * (ticks + 1) + np.where(grounded, 0, tick + 1))
    kept = np.flatnonzero(~grounded | (tick == ticks - 1))
    return Pictures(*(column[kept[np.argsort(shown.canvas[kept], kind="stable")]] for column in shown))


class FrozenStamps:
    """The same canvases, several times faster on a CPU, for weights that no longer change."""

    def __init__(self, stamps: Stamps) -> None:
        self._stamps, self._atlas = stamps, stamps.atlas.detach().float().cpu().numpy()
        self._patch = lru_cache(4096)(self._make_patch)
        self._ground = lru_cache(32)(self._make_ground)

    def __call__(self, prefix: np.ndarray, size: tuple[int, int]) -> Tensor:
        batch, ticks = prefix.shape[:2]
        shape = size[1] // GRAIN, size[0] // GRAIN, self._stamps.channels
        shown = _planes(self._stamps, prefix)
        rows = np.column_stack([shown.look, shown.facing, shown.frame, shown.corner])
        planes = iter(np.split(rows, np.searchsorted(shown.canvas, np.arange(1, batch * (ticks + 1)))))
        canvases = np.empty((batch, ticks, *shape), np.float32)
        for update in canvases:
            update[:] = self._ground(next(planes).tobytes(), shape)
            for canvas in update:
                self._lay(canvas, next(planes))
        return torch.from_numpy(canvases).permute(0, 2, 3, 1, 4).flatten(3)

    def _make_ground(self, rows: bytes, shape: tuple[int, int, int]) -> np.ndarray:
        return self._lay(np.zeros(shape, np.float32), np.frombuffer(rows, np.intp).reshape(-1, 5))

    def _lay(self, canvas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        for look, facing, frame, x, y in rows.tolist():
            blend(canvas, *self._patch(look, facing, frame, x % 2, y % 2), x // GRAIN, y // GRAIN)
        return canvas

    def _make_patch(self, look: int, facing: int, frame: int, odd_x: int, odd_y: int) -> tuple[np.ndarray, np.ndarray]:
        start, (width, height) = self._stamps.start(look, facing, frame), self._stamps.size[look]
        patch = self._atlas[:, start : start + width * height].T.reshape(height, width, -1).copy()
        patch[:, 1:] += _LAG[odd_x] * (patch[:, :-1] - patch[:, 1:])
        patch[1:] += _LAG[odd_y] * (patch[:-1] - patch[1:])
        opacity = np.repeat(0.5 + 0.5 * np.tanh(patch[..., -1:] / 2), self._stamps.channels, -1)
        return patch[..., :-1] * opacity, 1 - opacity
