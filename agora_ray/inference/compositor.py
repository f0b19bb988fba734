"""Composites learned sprites with numpy, in whole numbers. Tests hold it to the float form in which they are fitted."""

from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from agora_ray.models.sprite_layer.placements import Placements
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.world.compositing import GroundCache, Patch, blend
from agora_ray.world.view import box_at


class _Patches:
    def __init__(self, sprites: Sprites) -> None:
        self._layout, self._depths = sprites.layout, sprites.depths.numpy().copy()
        self._pictures = pictures = sprites.as_bytes()
        self._patch = cache(lambda index: Patch.of(pictures[index]))

    def composite(self, canvas: np.ndarray, placed: Placements) -> None:
        placed = placed.take(placed.order(self._depths))
        least, most = placed.bounds()
        columns = placed.picture.tolist(), least.tolist(), np.isnan(placed.turn).tolist()
        for row, (index, (x, y), upright) in enumerate(zip(*columns, strict=True)):
            if upright:
                blend(canvas, self._patch(index), x, y)
            else:
                blend(canvas, Patch.of(turned(self._pictures[index], placed, row, least[row], most[row])), x, y)

    def ground(self, key: Any, corner: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        self.composite(canvas := np.zeros((*size[::-1], 3), np.uint16), self._layout.ground(key, box_at(corner, size)))
        return canvas.astype(np.uint8)


class Compositor:
    """It keeps a copy of the weights as they are now."""

    def __init__(self, sprites: Sprites) -> None:
        self.layout, self._patches, self._tints = sprites.layout, _Patches(sprites), tint_matrices(sprites)
        self._ground = GroundCache(self._patches.ground)

    def draw(self, shown: Any) -> np.ndarray:
        """uint8 [height, width, 3]"""
        key, placed = self.layout.foreground(shown)
        canvas = np.zeros((*self.layout.view[::-1], 3), np.uint16)
        if key is not None:
            self._ground.fill(canvas, key, self.layout.corner(shown))
        self._patches.composite(canvas, placed)
        frame = canvas.astype(np.uint8)
        for tint in self.layout.tints(shown):
            frame = np.asarray(Image.fromarray(frame).convert("RGB", self._tints[tint]))
        return frame


def tint_matrices(sprites: Sprites) -> list[tuple[float, ...]]:
    """As Pillow takes them."""
    return [tuple(each.ravel().tolist()) for each in (sprites.tints.numpy() + np.eye(3, 4)) * (1, 1, 1, 255)]


def turned(picture: np.ndarray, placed: Placements, row: int, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """A premultiplied picture, uint8 [h, w, 4], as that sprite shows it between those bounds."""
    size, matrix = tuple((most - least).tolist()), placed.turn_matrix(row, least).ravel().tolist()
    premultiplied = Image.frombytes("RGBa", picture.shape[1::-1], picture.tobytes())
    resampled = premultiplied.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return np.frombuffer(resampled.tobytes(), np.uint8).reshape(size[1], size[0], 4)
