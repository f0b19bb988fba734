"""Renders on a CPU, with Numba for the pixels and ONNX Runtime for the networks. A GPU machine needs neither."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from agora_ray.inference import pixel_kernels
from agora_ray.inference.backends import UpdateNetwork
from agora_ray.inference.compositor import tint_matrices, turned
from agora_ray.inference.fused_network import fuse
from agora_ray.models.sprite_layer.placements import Placements
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.models.tokens import Prefix
from agora_ray.models.window import CELLS, Window
from agora_ray.world.compositing import GroundCache
from agora_ray.world.view import box_at


class _Atlas:
    def __init__(self, sprites: Sprites) -> None:
        self._layout, packed = sprites.layout, sprites.packed()
        self._depths, self._pixels, boxes = (
            packed["depths"].copy(),
            packed["atlas"].view(np.uint32).ravel(),
            packed["boxes"],
        )
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        self._boxes = np.column_stack([np.cumsum(areas) - areas, boxes]).astype(np.int64)

    def composite(self, canvas: np.ndarray, placed: Placements) -> None:
        order = placed.order(self._depths)
        boxes, (least, most), done = self._boxes[placed.picture[order]], placed.bounds(), 0
        for stop in (*np.flatnonzero(~np.isnan(placed.turn[order])).tolist(), len(order)):
            pixel_kernels.composite(canvas, self._pixels, boxes[done:stop], least[order[done:stop]])
            if (done := stop + 1) <= len(order):
                row, (first, left, top, right, bottom) = order[stop], boxes[stop]
                picture = np.zeros(placed.size[row, ::-1], np.uint32)
                shown = picture[top:bottom, left:right]
                shown[:] = self._pixels[first : first + shown.size].reshape(shown.shape)
                picture = turned(picture[..., None].view(np.uint8), placed, row, least[row], most[row])
                whole = np.array([(0, 0, 0, *picture.shape[1::-1])])
                pixel_kernels.composite(canvas, picture.view(np.uint32).flatten(), whole, least[row, None])

    def ground(self, key: Any, corner: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        self.composite(canvas := np.zeros(size[::-1], np.uint32), self._layout.ground(key, box_at(corner, size)))
        return canvas


class CpuBackend:
    """It takes a view at a time, which then stays in the processor's cache."""

    batch, dtype = 1, torch.float32

    def __init__(self, sprites: Sprites, network: UpdateNetwork | None) -> None:
        """With no `network`, the sprites are the whole picture."""
        self._layout, self._atlas, self._tints = sprites.layout, _Atlas(sprites), tint_matrices(sprites)
        self._ground = GroundCache(self._atlas.ground)
        self._network = fuse(network) if network else None

    def composite(self, shown: Any) -> np.ndarray:
        layout = self._layout
        key, placed = layout.foreground(shown)
        canvas = np.zeros(layout.view[::-1], np.uint32) if key is None else np.empty(layout.view[::-1], np.uint32)
        if key is not None:
            self._ground.fill(canvas, key, layout.corner(shown))
        self._atlas.composite(canvas, placed)
        for tint in layout.tints(shown):
            tinted = Image.fromarray(pixel_kernels.to_rgb(canvas)).convert("RGB", self._tints[tint])
            canvas = np.frombuffer(bytearray(tinted.tobytes("raw", "RGBX")), np.uint32).reshape(canvas.shape)
        return canvas

    def generate(
        self, histories: Sequence[Tensor], noises: Sequence[np.ndarray], prefixes: Sequence[Prefix]
    ) -> list[tuple[np.ndarray, Tensor]]:
        """A decoded window is the decoder's points as `apply_light` takes them, for each tick."""
        assert self._network
        points, history = self._network(histories[0].numpy(), noises[0], *prefixes[0])
        return [(points, torch.from_numpy(history))]

    def finish(
        self, canvases: Sequence[np.ndarray], points: np.ndarray | None, window: Window, half: bool, planes: bool
    ) -> list[np.ndarray]:
        """Lays the points over the canvases. Gives RGB, or YUV `planes`, at `half` size if that divides evenly."""
        stride, views = np.zeros(2, int), window.views
        if points is not None:
            stride = CELLS * window.cell // points.shape[3:1:-1]
        if half and not (stride % 2).any() and not np.remainder(self._layout.view, 4).any():
            stride, views, canvases = stride // 2, (views + 1) // 2, list(map(pixel_kernels.halve, canvases))
        for canvas, own, view in zip(canvases, points, views, strict=True) if points is not None else ():
            pixel_kernels.apply_light(canvas, own, view, stride)
        return list(map(pixel_kernels.to_planes if planes else pixel_kernels.to_rgb, canvases))
