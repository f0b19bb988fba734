"""The sprites as weights, and their differentiable compositing. inference/scene_renderer.py has the fast form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.models.sprite_layer.layout import (
    DAY_PHASES,
    GROUND,
    STANDING,
    Layout,
    Placements,
    SpriteConfig,
    in_order,
)
from agora_ray.world.entities.spec import EntitySpec


class Sprites(nn.Module):
    """Each picture is a parameter of its own, premultiplied RGBA [4, h, w], so that only those in view take a step."""

    depths: Tensor

    def __init__(self, config: SpriteConfig, spec: EntitySpec) -> None:
        super().__init__()
        self.config, self.layout = config, Layout(spec, config)
        self.pictures = nn.ParameterList(torch.zeros(4, height, width) for width, height in self.layout.sizes.tolist())
        # By the phase of the spec's day, a colour matrix and an offset, less the identity.
        self.tints = nn.Parameter(torch.zeros(DAY_PHASES if spec.game.day else 0, 3, 4))
        depths = [STANDING] * spec.schema.world_kind + [GROUND] * spec.map_shape[0] + [STANDING]
        self.register_buffer("depths", torch.tensor(depths, dtype=torch.float32))

    def forward(self, sprites: Placements, corner: np.ndarray, size: np.ndarray, phase: int) -> Tensor:
        """The crop [3, height, width] of a frame that starts at `corner`, from 0 to 1."""
        sprites = in_order(sprites, self.depths.cpu().numpy())
        patches, places = [], []
        least, most = sprites.bounds()
        for row, index in enumerate(self.layout.pictures_of(sprites.pose).tolist()):
            if index < 0:
                continue
            patch = self.pictures[index]
            if not np.isnan(sprites.turn[row]):
                patch = _turned(patch, turn_matrix(sprites, row, least[row]), most[row] - least[row])
            patches.append(patch)
            places.append((least[row] - corner).tolist())
        canvas = _Composite.apply(self.depths.new_zeros(3, *size[::-1]), places, *patches)
        if len(self.tints):
            canvas = (
                canvas
                + torch.einsum("ij,jyx->iyx", self.tints[phase, :, :3], canvas)
                + self.tints[phase, :, 3, None, None]
            )
        return canvas

    def packed(self) -> dict[str, np.ndarray]:
        """As a bundle stores them: every picture's RGBA bytes, end to end."""
        pixels = torch.cat([picture.detach().permute(1, 2, 0).flatten(0, 1) for picture in self.pictures])
        others = {"tints": self.tints.detach().cpu().numpy(), "depths": self.depths.cpu().numpy()}
        return {"atlas": (pixels * 255).round().byte().cpu().numpy(), **others}

    @classmethod
    def from_tensors(cls, config: SpriteConfig, spec: EntitySpec, tensors: Mapping[str, np.ndarray]) -> "Sprites":
        pictures = unpacked(Layout(spec, config), tensors["atlas"])
        weights = {
            f"pictures.{index}": torch.tensor(each).permute(2, 0, 1) / 255 for index, each in enumerate(pictures)
        }
        sprites = cls(config, spec)
        sprites.load_state_dict(weights | {name: torch.tensor(tensors[name]) for name in ("tints", "depths")})
        return sprites


def unpacked(layout: Layout, atlas: np.ndarray) -> list[np.ndarray]:
    """Each picture as uint8 [h, w, 4]."""
    parts = np.split(atlas.astype(np.uint8, casting="equiv"), np.cumsum(layout.sizes.prod(1))[:-1])
    return [part.reshape(height, width, 4) for part, (width, height) in zip(parts, layout.sizes.tolist(), strict=True)]


def turn_matrix(sprites: Placements, row: int, start: np.ndarray) -> np.ndarray:
    """[2, 3]: from a point of a patch that begins at `start` in the frame, to that of the picture."""
    cos, sin = np.cos(np.radians(sprites.turn[row])), np.sin(np.radians(sprites.turn[row]))
    back = np.array([[cos, sin], [-sin, cos]])
    return np.column_stack([back, back @ (start - sprites.corner[row] - sprites.pivot[row]) + sprites.pivot[row]])


def _turned(picture: Tensor, matrix: np.ndarray, size: np.ndarray) -> Tensor:
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    grid = np.stack([x, y, np.ones_like(x)], -1) @ matrix.T / picture.shape[:0:-1] * 2 - 1
    return F.grid_sample(picture[None], picture.new_tensor(grid)[None], align_corners=False)[0]


class _Composite(torch.autograd.Function):
    """Lays patches over a canvas in turn. Autograd would copy the whole canvas for each."""

    @staticmethod
    def forward(context: Any, canvas: Tensor, places: list[list[int]], *patches: Tensor) -> Tensor:
        canvas, (height, width), context.tape = canvas.clone(), canvas.shape[1:], []
        for (x, y), patch in zip(places, patches, strict=True):
            own = np.s_[:, max(-y, 0) : max(height - y, 0), max(-x, 0) : max(width - x, 0)]
            part, left, top = patch[own], max(x, 0), max(y, 0)
            box = np.s_[:, top : top + part.shape[1], left : left + part.shape[2]]
            under, clear = canvas[box].clone(), 1 - part[3]
            torch.addcmul(part[:3], under, clear, out=canvas[box])
            context.tape.append((patch.shape, own, box, under, clear))
        return canvas

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient, by_patch = gradients[0].clone(), []
        for shape, own, box, under, clear in reversed(context.tape):
            whole, seen = gradient.new_zeros(shape), gradient[box]
            whole[own][:3], whole[own][3] = seen, -(seen * under).sum(0)
            seen *= clear
            by_patch.append(whole)
        return None, None, *reversed(by_patch)
