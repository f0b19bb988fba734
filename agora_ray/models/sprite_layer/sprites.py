"""The sprites as weights, and how a bundle packs them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from agora_ray.models.sprite_layer.layout import Layout
from agora_ray.models.sprite_layer.scene_layout import SceneLayout

_FAINT = 2  # Levels of opacity, up to which a pixel is stored as clear.


class Sprites(nn.Module):
    """Each picture is premultiplied RGBA [4, h, w]. training/sprite_layer/estimator.py fits them, with no gradients."""

    depths: Tensor
    splits: Tensor
    drawn: Tensor
    lit: Tensor  # Whether the game was found to have lighting, which is then kept out of the pictures.

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        # numpy's zeros take no memory until they are written.
        self.pictures = nn.ParameterList(
            torch.from_numpy(np.zeros((4, height, width), np.float32)) for width, height in layout.sizes.tolist()
        )
        self._frozen: tuple[np.ndarray, np.ndarray] | None = None  # The atlas and the boxes, in place of `pictures`.
        self.tints = nn.Parameter(torch.zeros(layout.tint_count, 3, 4))  # Colour matrices, less the identity.
        self.register_buffer("depths", torch.tensor(layout.depths, dtype=torch.float32))
        self.register_buffer("lit", torch.zeros(1))
        if isinstance(layout, SceneLayout):
            self.register_buffer("splits", torch.tensor(layout.variants.splits))
            self.register_buffer("drawn", torch.tensor(layout.drawn))
        self.requires_grad_(False)

    def vary(self, splits: np.ndarray, drawn: np.ndarray) -> None:
        """As `SceneLayout.vary`. The picture of a split that is new starts as the one that it leaves."""
        assert isinstance(self.layout, SceneLayout)
        roots, known = len(self.pictures) - len(self.splits), len(self.splits)
        kept = known if np.array_equal(splits[:known], self.layout.variants.splits) else 0
        self.layout.vary(splits.copy(), drawn.copy())
        self.splits, self.drawn = self.splits.new_tensor(splits), self.drawn.new_tensor(drawn)
        pictures = list(self.pictures)[: roots + kept]
        for parent in splits[kept:, 0].astype(int).tolist():
            pictures.append(nn.Parameter(pictures[parent].clone(), requires_grad=False))
        self.pictures = nn.ParameterList(pictures)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        """The number of pictures follows the weights that are loaded."""
        if f"{prefix}splits" in state_dict and f"{prefix}drawn" in state_dict:
            self.vary(*(state_dict[prefix + name].cpu().numpy() for name in ("splits", "drawn")))
        super()._load_from_state_dict(state_dict, prefix, *arguments)

    def _apply(self, *arguments: Any, **options: Any) -> "Sprites":
        """They are fitted and composited on the CPU, wherever the networks run."""
        return self

    def as_bytes(self) -> list[np.ndarray]:
        """Each picture as uint8 [h, w, 4]."""
        if self._frozen:
            return list(self._unpacked(*self._frozen))
        planes = (np.rint(each.numpy() * 255).astype(np.uint8) for each in self.pictures)
        return [np.stack(list(each * (each[3] > _FAINT)), -1) for each in planes]

    def packed(self) -> dict[str, np.ndarray]:
        """As a bundle stores them: the box around what each picture shows, and their RGBA bytes end to end."""
        tables = {name: each.numpy() for name, each in self._tables().items()}
        if self._frozen:
            return {"atlas": self._frozen[0], "boxes": self._frozen[1], **tables}
        boxes, parts = [], []
        for picture in self.as_bytes():
            boxes.append(box := Image.fromarray(picture[..., 3]).getbbox() or (0, 0, 0, 0))
            parts.append(picture[box[1] : box[3], box[0] : box[2]].reshape(-1, 4))
        return {"atlas": np.concatenate(parts), "boxes": np.array(boxes, np.int32), **tables}

    def unpack(self, tensors: Mapping[str, np.ndarray], frozen: bool = False) -> None:
        """The inverse of `packed`. If `frozen`, they stay as bytes, which can be drawn but not fitted."""
        self.load_state_dict({name: torch.tensor(tensors[name]) for name in self._tables()}, strict=False)
        atlas, boxes = tensors["atlas"].astype(np.uint8, "C", "equiv"), tensors["boxes"].astype(int, casting="safe")
        least, most, sizes = boxes[:, :2], boxes[:, 2:], self.layout.sizes
        # Compiled loops trust these, and a bundle may come from anyone.
        if most.shape != sizes.shape or not ((least >= 0) & (least <= most) & (most <= sizes)).all():
            raise ValueError("a sprite lies outside its box")
        if atlas.shape != ((most - least).prod(1).sum(), 4):
            raise ValueError("the atlas does not have the size of the sprites")
        if frozen:
            self._frozen = atlas, boxes
            return
        for picture, levels in zip(self.pictures, self._unpacked(atlas, boxes), strict=True):
            np.divide(np.moveaxis(levels, -1, 0), np.float32(255), out=picture.numpy())

    def _tables(self) -> dict[str, Tensor]:
        return {"tints": self.tints.data, **dict(self.named_buffers())}

    def _unpacked(self, atlas: np.ndarray, boxes: np.ndarray) -> Iterator[np.ndarray]:
        first = 0
        for (width, height), (left, top, right, bottom) in zip(self.layout.sizes.tolist(), boxes.tolist(), strict=True):
            picture = np.zeros((height, width, 4), np.uint8)
            shown = picture[top:bottom, left:right]
            shown[:] = atlas[first : (first := first + shown.size // 4)].reshape(shown.shape)
            yield picture


def resampled(picture: Tensor, matrix: np.ndarray, size: np.ndarray) -> Tensor:
    """`matrix` [2, 3] takes each point of the result to one of `picture` [channels, h, w]."""
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    grid = np.stack([x, y, np.ones_like(x)], -1) @ matrix.T / picture.shape[:0:-1] * 2 - 1
    return F.grid_sample(picture[None], picture.new_tensor(grid)[None], align_corners=False)[0]
