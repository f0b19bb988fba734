"""Draws the views of a learned game, with Pillow. Tests hold it to `Sprites`, which training uses."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image

from agora_ray.bundle import Bundle
from agora_ray.inference.networks import load_network
from agora_ray.inference.view_cache import Job, View
from agora_ray.models.sprite_layer.layout import tints_of
from agora_ray.models.sprite_layer.placements import Shown
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.world.entities.scenes import camera_in
from agora_ray.world.entities.schema import HEALTH, MODE
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState
from agora_ray.world.prefix import CameraTarget
from agora_ray.world.records import take


def shown_in(spec: EntitySpec, state: EntityState, row: int, target: CameraTarget) -> Shown:
    slots, rows = np.flatnonzero(state.kind[row] >= 0), state.rows[row]
    slots = slots[np.argsort(state.id[row, slots])]
    if isinstance(target, complex):
        camera, target = np.array([target.real, target.imag]), 0
    else:
        camera = camera_in(spec, state, row, target)
    own, status = take(rows, slots), rows["values"][[target, -1], HEALTH:].ravel()
    entities = own["kind"], own["values"], own["age"], own["since_change"][:, MODE], own["steps"][:, 0]
    viewer = camera, status, int(rows["values"][target, MODE])
    return Shown(*entities, state.tiles[row], int(rows["age"][-1]), *viewer)


class SceneRenderer:
    """It has the members of `ViewRenderer` that the server uses. A view has no history."""

    backend = SimpleNamespace(batch=1)
    device = torch.device("cpu")

    def __init__(self, sprites: Sprites) -> None:
        self.layout = sprites.layout
        self.spec = self.layout.spec
        self.size = self.spec.view
        self._depths, self._tints = sprites.depths.cpu().numpy(), sprites.tints.detach().cpu().numpy() + np.eye(3, 4)
        self._tints[..., 3] *= 255
        self._premultiplied = [
            Image.frombytes("RGBa", each.shape[1::-1], each.tobytes()) for each in sprites.as_bytes()
        ]
        self._trimmed = list(
            map(_trimmed, self._premultiplied, self.layout.variants.roots < (self.layout.chunk_layers == 0).sum())
        )

    @classmethod
    def of(cls, bundle: Bundle) -> "SceneRenderer":
        return cls(load_network(bundle, "renderer", cls.device))

    def warm(self) -> None:
        self.render([(View(), EntityState.empty(self.spec, 2), 0)])

    def render(self, jobs: Sequence[Job]) -> list[np.ndarray]:
        """For each view, uint8 RGB [T, height, width, 3]."""
        return [np.stack(clip) for clip in self.render_for_encoder(jobs)]

    def render_for_encoder(self, jobs: Sequence[Job], half: bool = False) -> list[Sequence[np.ndarray]]:
        clips: list[Sequence[np.ndarray]] = []
        for _, ticks, target in jobs:
            assert isinstance(ticks, EntityState)
            rows = range(self.spec.step_ticks - 1, len(ticks), self.spec.step_ticks)
            frames = [self.draw(shown_in(self.spec, ticks, row, target)) for row in rows]
            clips.append([frame for frame in frames for _ in range(self.spec.step_ticks)])
        return clips

    def draw(self, shown: Shown) -> np.ndarray:
        sprites = self.layout.draw_list(shown).in_order(self._depths)
        canvas = Image.new("RGB", self.size)
        least, most = sprites.bounds()
        columns = sprites.picture.tolist(), least.tolist(), np.isnan(sprites.turn).tolist()
        for row, (index, (x, y), upright) in enumerate(zip(*columns, strict=True)):
            if upright:
                picture, mask, (left, top) = self._trimmed[index]
                canvas.paste(picture, (x + left, y + top), mask)
                continue
            size, matrix = (most[row] - least[row]).tolist(), sprites.turn_matrix(row, least[row]).ravel().tolist()
            picture = self._premultiplied[index].transform(
                size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
            )
            canvas.paste(picture := picture.convert("RGBA"), (x, y), picture)
        for tint in tints_of(self.spec, shown):
            canvas = canvas.convert("RGB", tuple(self._tints[tint].ravel().tolist()))
        return np.asarray(canvas)


def _trimmed(picture: Image.Image, is_furthest: bool) -> tuple[Image.Image, Image.Image | None, tuple[int, int]]:
    """What to paste, through what mask, and where in its box. The furthest backdrop lies on black, and has no mask."""
    if is_furthest or picture.getchannel("a").getextrema()[0] == 255:
        return Image.merge("RGB", picture.split()[:3]), None, (0, 0)
    straight = picture.convert("RGBA")
    left, top, *_ = box = straight.getbbox() or (0, 0, 1, 1)
    return (straight := straight.crop(box)), straight, (left, top)
