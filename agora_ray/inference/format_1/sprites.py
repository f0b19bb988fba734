"""Composites learned sprites, a patch of features per pose, on a canvas that the renderer reads.

The canvas has one cell per 2x2 pixels. A picture can lie between two cells, so each of its four offsets has a learned
filter over a sprite's cell and those to the left and above.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from agora_ray.inference.format_1.prefix import COVER, LOOK, X, Y
from agora_ray.inference.format_1.windows import WINDOW
from agora_ray.world.state import NONE
from agora_ray.world.tables import Tables

GRAIN = 2
GROUP = 32  # Cells of the int8 atlas that share a scale.
_WIDTH, _HEIGHT = WINDOW[0] // GRAIN, WINDOW[1] // GRAIN
_FAINT = 0.01  # Sprites lose the margins that are less opaque than this.


def atlas_cells(tables: Tables) -> np.ndarray:
    """How many each look takes up."""
    return (-(-tables.look_size // GRAIN)).prod(1) * tables.look_facings * tables.look_frames


class Format1Sprites:
    def __init__(self, tables: Tables, tensors: Mapping[str, np.ndarray]) -> None:
        self._tables, self._atlas = tables, tensors["stamps.atlas"]  # Features, then the logit of opacity.
        self._scales = tensors["stamps.atlas_steps"].astype(np.float32)
        self._filters = tensors["stamps.filters"].astype(np.float32)
        self._first = np.cumsum(atlas_cells(tables)) - atlas_cells(tables)
        self._patch, self._ground = lru_cache(4096)(self._make_patch), lru_cache(32)(self._make_ground)

    def canvases(self, prefix: np.ndarray) -> np.ndarray:
        """[T, H / 2, W / 2, C]. Both ticks have the ground of the last."""
        grounds, things = zip(*map(self._draw_lists, prefix), strict=True)
        ground = self._ground(grounds[-1].tobytes())
        return np.stack([self._composite(ground.copy(), rows) for rows in things])

    def _draw_lists(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One tick's ground and things, from back to front, as rows of look, facing, frame, left and top."""
        token, cover = np.nonzero(tokens[:, [LOOK, COVER]] != NONE)
        rows = tokens[token]
        poses = np.where(cover[:, None], rows[:, COVER:X], rows[:, LOOK:COVER])
        layer = self._tables.look_layer[poses[:, 0]]
        order = np.lexsort((token, rows[:, X], rows[:, Y], cover * (layer == 0), layer))
        drawn = np.hstack([poses, rows[:, X:] - self._tables.look_anchor[poses[:, 0]]])[order]
        return drawn[layer[order] == 0], drawn[layer[order] > 0]

    def _make_ground(self, rows: bytes) -> np.ndarray:
        empty = np.zeros((_HEIGHT, _WIDTH, len(self._atlas) - 1), np.float32)
        return self._composite(empty, np.frombuffer(rows, int).reshape(-1, 5))

    def _composite(self, canvas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        for look, facing, frame, x, y in rows.tolist():
            features, transparency, left, top = self._patch(look, facing, frame, x % GRAIN + y % GRAIN * GRAIN)
            x, y = x // GRAIN + left, y // GRAIN + top
            inside = np.s_[max(-y, 0) : max(_HEIGHT - y, 0), max(-x, 0) : max(_WIDTH - x, 0)]
            region = canvas[max(y, 0) : max(y + features.shape[0], 0), max(x, 0) : max(x + features.shape[1], 0)]
            region *= transparency[inside]
            region += features[inside]
        return canvas

    def _make_patch(self, look: int, facing: int, frame: int, offset: int) -> tuple[np.ndarray, np.ndarray, int, int]:
        """Premultiplied features, 1 - alpha, and the margins that were cut from the left and the top."""
        width, height = -(-self._tables.look_size[look] // GRAIN)
        start = self._first[look] + (facing * self._tables.look_frames[look] + frame) * width * height
        cells = start + np.arange(width * height).reshape(1, 1, height, width)
        taps = np.empty((len(self._atlas), 2, 2, height, width), np.float32)
        taps[:] = self._atlas[:, cells] * self._scales[:, cells // GROUP]
        taps[:, :, 1, :, 1:] = taps[:, :, 0, :, :-1]
        taps[:, 1, :, 1:] = taps[:, 0, :, :-1]
        patch = (taps.reshape(-1, height * width).T @ self._filters[offset].T).reshape(height, width, -1)
        opacity = 0.5 + 0.5 * np.tanh(patch[..., -1:] / 2)
        rows, columns, _ = np.nonzero(opacity > _FAINT)
        left, top = int(columns.min(initial=width)), int(rows.min(initial=height))
        box = np.s_[top : rows.max(initial=0) + 1, left : columns.max(initial=0) + 1]
        # numpy is slow to broadcast along a short last axis.
        return patch[box][..., :-1] * opacity[box], np.repeat(1 - opacity[box], len(self._atlas) - 1, -1), left, top
