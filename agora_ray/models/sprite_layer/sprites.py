"""The sprites as weights, and their differentiable compositing. inference/scene_renderer.py has the fast form."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from agora_ray.models.sprite_layer.layout import GROUND, STANDING, Layout, SpriteConfig, tint_count
from agora_ray.models.sprite_layer.placements import OVERLAY, Placements
from agora_ray.world.entities.spec import EntitySpec

_FAINT = 2  # Levels of opacity, up to which a pixel is stored as clear.
_SHIELD = 0.1  # The share of its gradient that ground gets in an entity's box, where errors are mostly the entity's.
# The gradient towards clear, for a pixel that changes the colour behind it by less than the second.
_THINNING, _IDLE = 0.15, 0.03
_THICKENING = 0.15  # The gradient towards opaque, as a share of that.
_TABLES = "tints", "depths", "splits", "drawn"


class Sprites(nn.Module):
    """Each picture is a parameter of its own, premultiplied RGBA [4, h, w], so that only those in view take a step."""

    depths: Tensor
    splits: Tensor
    drawn: Tensor

    def __init__(self, config: SpriteConfig, spec: EntitySpec) -> None:
        super().__init__()
        self.config, self.layout = config, Layout(spec, config)
        self.pictures = nn.ParameterList(torch.zeros(4, height, width) for width, height in self.layout.sizes.tolist())
        # Each is a colour matrix and an offset, less the identity. See `tints_of`.
        self.tints = nn.Parameter(torch.zeros(tint_count(spec), 3, 4))
        depths = [STANDING] * spec.schema.world_kind + [GROUND] * spec.map_shape[0] + [STANDING]
        depths.append(0)  # See `Placements.in_order`.
        self.register_buffer("depths", torch.tensor(depths, dtype=torch.float32))
        self.register_buffer("splits", torch.tensor(self.layout.variants.splits))
        self.register_buffer("drawn", torch.tensor(self.layout.drawn))

    def vary(self, splits: np.ndarray, drawn: np.ndarray) -> None:
        """Takes the arguments of `Layout.vary`. The picture of a split that is new starts as the one that it leaves."""
        roots, known = len(self.pictures) - len(self.splits), len(self.splits)
        kept = known if np.array_equal(splits[:known], self.layout.variants.splits) else 0
        self.layout.vary(splits.copy(), drawn.copy())
        self.splits, self.drawn = self.splits.new_tensor(splits), self.drawn.new_tensor(drawn)
        pictures = list(self.pictures)[: roots + kept]
        for parent in splits[kept:, 0].astype(int).tolist():
            pictures.append(nn.Parameter(pictures[parent].detach().clone(), pictures[parent].requires_grad))
        self.pictures = nn.ParameterList(pictures)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        """The number of pictures follows the weights that are loaded."""
        if f"{prefix}splits" in state_dict and f"{prefix}drawn" in state_dict:
            self.vary(*(state_dict[prefix + name].cpu().numpy() for name in ("splits", "drawn")))
        super()._load_from_state_dict(state_dict, prefix, *arguments)

    def forward(self, sprites: Placements, corner: np.ndarray, size: np.ndarray, tints: tuple[int, ...]) -> Tensor:
        """The crop [3, height, width] of a frame that starts at `corner`, from 0 to 1."""
        sprites = sprites.in_order(self.depths.cpu().numpy())
        least, most = sprites.bounds()
        patches = [self.pictures[index] for index in sprites.picture.tolist()]
        for row in np.flatnonzero(~np.isnan(sprites.turn)).tolist():
            patches[row] = resampled(patches[row], sprites.turn_matrix(row, least[row]), most[row] - least[row])
        is_entity = sprites.are_entities(self.layout.spec)
        shield = self.depths.new_tensor(np.where(sprites.take(is_entity).mask(corner, size), _SHIELD, 1))
        thinning = np.where(is_entity | (sprites.group == OVERLAY), _THINNING, _THINNING / 30).tolist()
        scales = [None if own else shield for own in is_entity]
        places = list(map(_Place, *(least - corner).T.tolist(), scales, thinning, sprites.group == OVERLAY))
        canvas = _Composite.apply(self.depths.new_zeros(3, *size[::-1]), places, *patches)
        for tint in tints:
            canvas = (
                canvas + torch.einsum("ij,jyx->iyx", self.tints[tint, :, :3], canvas) + self.tints[tint, :, 3:, None]
            )
        return canvas

    def as_bytes(self) -> list[np.ndarray]:
        """Each picture as uint8 [h, w, 4]."""
        pictures = [(each.detach() * 255).round().byte().permute(1, 2, 0).cpu().numpy() for each in self.pictures]
        return [each * (each[..., 3:] > _FAINT) for each in pictures]

    def packed(self) -> dict[str, np.ndarray]:
        """As a bundle stores them: the box around what each picture shows, and their RGBA bytes end to end."""
        boxes, parts = [], []
        for picture in self.as_bytes():
            boxes.append(box := Image.fromarray(picture[..., 3]).getbbox() or (0, 0, 0, 0))
            parts.append(picture[box[1] : box[3], box[0] : box[2]].reshape(-1, 4))
        tables = {name: getattr(self, name).detach().cpu().numpy() for name in _TABLES}
        return {"atlas": np.concatenate(parts), "boxes": np.array(boxes, np.int32), **tables}

    @classmethod
    def from_tensors(cls, config: SpriteConfig, spec: EntitySpec, tensors: Mapping[str, np.ndarray]) -> "Sprites":
        sprites, boxes = cls(config, spec), tensors["boxes"]
        sprites.load_state_dict({name: torch.tensor(tensors[name]) for name in _TABLES}, strict=False)
        atlas = torch.tensor(tensors["atlas"].astype(np.uint8, casting="equiv")) / 255
        parts = atlas.split((boxes[:, 2:] - boxes[:, :2]).prod(1).tolist())
        for picture, part, (left, top, right, bottom) in zip(sprites.pictures, parts, boxes.tolist(), strict=True):
            picture.data[:, top:bottom, left:right] = part.T.reshape(4, bottom - top, right - left)
        return sprites


def resampled(picture: Tensor, matrix: np.ndarray, size: np.ndarray) -> Tensor:
    """`matrix` [2, 3] takes each point of the result to one of `picture` [channels, h, w]."""
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    grid = np.stack([x, y, np.ones_like(x)], -1) @ matrix.T / picture.shape[:0:-1] * 2 - 1
    return F.grid_sample(picture[None], picture.new_tensor(grid)[None], align_corners=False)[0]


class _Place(NamedTuple):
    x: int
    y: int
    scale: Tensor | None  # Of the patch's gradient, at each pixel of the canvas.
    thinning: float
    is_overlay: bool


class _Composite(torch.autograd.Function):
    """Lays patches over a canvas in turn. Autograd would copy the whole canvas for each.

    On plain ground, any opacity fits as well as another. So the gradient also draws a pixel that changes nothing
    towards clear, and the others towards opaque.
    """

    @staticmethod
    def forward(context: Any, canvas: Tensor, places: list[_Place], *patches: Tensor) -> Tensor:
        canvas, (height, width), context.tape = canvas.clone(), canvas.shape[1:], []
        for place, patch in zip(places, patches, strict=True):
            x, y = place.x, place.y
            own = np.s_[:, max(-y, 0) : max(height - y, 0), max(-x, 0) : max(width - x, 0)]
            part, left, top = patch[own], max(x, 0), max(y, 0)
            box = np.s_[:, top : top + part.shape[1], left : left + part.shape[2]]
            under, clear = canvas[box].clone(), 1 - part[3]
            change = torch.addcmul(part[:3], under, part[3], value=-1)
            canvas[box].add_(change)
            context.tape.append((place, patch.shape, own, box, under, clear, change))
        return canvas

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient, by_patch = gradients[0].clone(), []
        for place, shape, own, box, under, clear, change in reversed(context.tape):
            whole, seen = gradient.new_zeros(shape), gradient[box]
            part = whole[own]
            part[:3], part[3] = seen, -(seen * under).sum(0)
            if place.scale is not None:
                part *= place.scale[box[1:]]
            if place.is_overlay:  # It lies over all, and would take up any error as a veil.
                pull = place.thinning * clear**2
            else:
                pull = torch.where(change.square().sum(0) < _IDLE**2, place.thinning, -place.thinning * _THICKENING)
            pull *= clear < 1
            part[:3].addcmul_(under, pull)
            part[3].add_(pull)
            seen *= clear
            by_patch.append(whole)
        return None, None, *reversed(by_patch)
