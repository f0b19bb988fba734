"""Renders on a CPU, with Numba, which a GPU machine does not need."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from agora_ray.inference import pixel_kernels
from agora_ray.inference.backends import UpdateNetwork
from agora_ray.inference.compositor import tint_matrices, turned
from agora_ray.inference.fused_network import FusedNetwork
from agora_ray.models.sprite_layer.placements import Placements
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.models.tokens import Prefix
from agora_ray.models.window import Window, cell_size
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
        # A picture has four at half size, for its corner on an even or an odd pixel. Each is made when first drawn.
        sizes = np.repeat((boxes[:, 2:] - boxes[:, :2]).astype(np.int64) // 2 + 1, 4, 0)
        areas = sizes.prod(1)
        self._half_boxes = np.column_stack([np.cumsum(areas) - areas, 0 * sizes, sizes])
        self._halves, self._is_halved = np.empty(areas.sum(), np.uint32), np.zeros(len(sizes), bool)

    def composite(self, canvas: np.ndarray, placed: Placements) -> None:
        order = placed.order(self._depths)
        boxes, (least, most), done = self._boxes[placed.picture[order]], placed.bounds(), 0
        for stop in (*np.flatnonzero(~np.isnan(placed.turn[order])).tolist(), len(order)):
            pixel_kernels.composite(canvas, self._pixels, boxes[done:stop], least[order[done:stop]])
            if (done := stop + 1) <= len(order):
                row, (_, left, top, _, _) = order[stop], boxes[stop]
                picture = np.zeros(placed.size[row, ::-1], np.uint32)
                self._copy(placed.picture[row], picture[top:, left:])
                picture = turned(picture[..., None].view(np.uint8), placed, row, least[row], most[row])
                whole = np.array([(0, 0, 0, *picture.shape[1::-1])])
                pixel_kernels.composite(canvas, picture.view(np.uint32).flatten(), whole, least[row, None])

    def ground(self, key: Any, corner: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        self.composite(canvas := np.zeros(size[::-1], np.uint32), self._layout.ground(key, box_at(corner, size)))
        return canvas

    def half_ground(self, key: Any, corner: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return pixel_kernels.halve(self.ground(key, 2 * corner, (2 * size[0], 2 * size[1])))

    def composite_halved(self, canvas: np.ndarray, placed: Placements, shift: np.ndarray) -> None:
        """Upright sprites, each moved by `shift` pixels of the full size."""
        order = placed.order(self._depths)
        picture = placed.picture[order]
        corner = placed.corner.take(order, 0) + self._boxes.take(picture, 0)[:, 1:3] + shift
        which = 4 * picture + (corner[:, 0] & 1) + 2 * (corner[:, 1] & 1)
        for each in set(which[~self._is_halved[which]].tolist()):
            start, _, _, width, height = self._half_boxes[each]
            whole = np.zeros((2 * height, 2 * width), np.uint32)
            self._copy(each // 4, whole[each // 2 % 2 :, each % 2 :])
            self._halves[start : start + width * height] = pixel_kernels.halve(whole).ravel()
            self._is_halved[each] = True
        pixel_kernels.composite(canvas, self._halves, self._half_boxes.take(which, 0), corner >> 1)

    def _copy(self, picture: int, out: np.ndarray) -> None:
        """What it shows, to the top left corner."""
        first, left, top, right, bottom = self._boxes[picture]
        shown = out[: bottom - top, : right - left]
        shown[:] = self._pixels[first : first + shown.size].reshape(shown.shape)


class CpuBackend:
    """It takes a view at a time, which then stays in the processor's cache."""

    batch, dtype = 1, torch.float32

    def __init__(self, sprites: Sprites, network: UpdateNetwork | None) -> None:
        """With no `network`, the sprites are the whole picture."""
        self._layout, self._atlas, self._tints = sprites.layout, _Atlas(sprites), tint_matrices(sprites)
        self._ground, self._half_ground = GroundCache(self._atlas.ground), GroundCache(self._atlas.half_ground)
        self._lock = threading.Lock()  # Its activations are shared between calls.
        self._network = FusedNetwork(network) if network else None
        self._stride = cell_size(self._layout.view) // network.points if network else np.zeros(2, int)  # In pixels.
        self._can_halve = not (np.remainder(self._layout.view, 4).any() or (self._stride % 2).any())

    def composite(self, shown: Any, half: bool = False) -> np.ndarray:
        """At half size, cached ground scrolls by whole pixels, which also costs an encoder fewer bits.

        Other ground is halved once it is whole, since tiles that are halved apart show seams.
        """
        layout, (width, height), half = self._layout, self._layout.view, half and self._can_halve
        key, placed = layout.foreground(shown)
        if key is None:
            self._atlas.composite(canvas := np.zeros((height, width), np.uint32), placed)
            canvas = pixel_kernels.halve(canvas) if half else canvas
        elif half:
            corner, shift = np.divmod(layout.corner(shown), 2)
            self._half_ground.fill(canvas := np.empty((height // 2, width // 2), np.uint32), key, corner)
            self._atlas.composite_halved(canvas, placed, shift)
        else:
            self._ground.fill(canvas := np.empty((height, width), np.uint32), key, layout.corner(shown))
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
        with self._lock:
            points, history = self._network(histories[0].numpy(), noises[0], prefixes[0])
        return [(points, torch.from_numpy(history))]

    def finish(
        self, canvases: Sequence[np.ndarray], points: np.ndarray | None, window: Window, planes: bool
    ) -> list[np.ndarray]:
        for canvas, own, view in zip(canvases, points, window.views, strict=True) if points is not None else ():
            scale = self._layout.view[1] // len(canvas)
            pixel_kernels.apply_light(canvas, own, view // scale, self._stride // scale)
        return list(map(pixel_kernels.to_planes if planes else pixel_kernels.to_rgb, canvases))
