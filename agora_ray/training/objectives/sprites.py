"""Fits a game's sprites to crops of its frames."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode
from agora_ray.errors import AgoraError
from agora_ray.models.sprite_layer.layout import (
    CHUNK,
    GROUND,
    MAX_BACKDROP,
    STANDING,
    Layout,
    Placements,
    SpriteConfig,
    day_phase,
)
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.world.entities.schema import FRAME
from agora_ray.world.entities.spec import EntitySpec

_CROPS, _CROPS_A_FRAME, _POOL = 4, 8, 1500
_SIDES = 64, 192  # Of a crop, at least and at most.
_SCORED_FRAMES = 24
_HAZE = 0.002  # What a pixel of opacity costs, so that a sprite stays clear where that makes no difference.
_UNSEEN = 0.003  # An error that is added to all, so that gains which nobody could see take no training time.
_MAX_PIXELS = 60_000_000


class FrameCrop(NamedTuple):
    sprites: Placements
    corner: np.ndarray
    phase: int
    pixels: np.ndarray  # uint8 [height, width, 3]


class FrameSet:
    """Recorded frames, each with the sprites that it shows."""

    def __init__(self, layout: Layout, episodes: Iterable[SceneEpisode]) -> None:
        self.layout = layout
        self.frames: list[tuple[PackedFrame, Placements]] = [
            (frame, layout.draw_list(episode.shown(layout.spec, frame)))
            for episode in episodes
            for frame in episode.frames
        ]
        self.poses, self._counts = np.unique(
            np.concatenate([[-1], *(each.pose for _, each in self.frames)]), return_counts=True
        )

    def crops(self, index: int, rng: np.random.Generator) -> Iterator[FrameCrop]:
        """Rare poses get more than their share, and entities more than ground."""
        frame, sprites = self.frames[index]
        view = np.array(self.layout.spec.view)
        pixels = frame.pixels(self.layout.spec.view)
        is_entity = (sprites.group >= 0) & (sprites.group < self.layout.spec.schema.world_kind)
        weights = self._counts[np.searchsorted(self.poses, sprites.pose)] ** -0.5
        for part in (is_entity, sprites.group < 0, ~is_entity & (sprites.group >= 0)):
            weights[part] /= weights[part].sum()
        least, most = sprites.bounds()
        for row in rng.choice(len(weights), _CROPS_A_FRAME, p=weights / weights.sum()):
            size = np.minimum(np.clip(most[row] - least[row] + 8, *_SIDES), view)
            corner = np.clip((least[row] + most[row] - size) // 2 + rng.integers(-4, 5, 2), 0, view - size)
            cut = pixels[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]].copy()
            yield FrameCrop(sprites.within(corner, corner + size), corner, day_phase(self.layout.spec, frame.tick), cut)


def untrained_sprites(spec: EntitySpec, episodes: Sequence[SceneEpisode]) -> Sprites:
    """With a picture for each pose that the frames show. All are clear but the backdrop, which is their median."""
    frames = np.array([max([1, *(mode.frames for mode in kind.modes)]) for kind in spec.schema.kinds] + [1])
    for each in episodes:
        np.maximum.at(frames, each.trajectory.kind, np.nan_to_num(each.trajectory.values[:, FRAME]).astype(int) + 1)
    layout = Layout(spec, SpriteConfig(tuple(frames[:-1].tolist())))
    shown = [episode.shown(spec, frame) for episode in episodes for frame in episode.frames]
    poses = np.unique(np.concatenate([layout.draw_list(each).pose for each in shown]))
    origins = np.array([layout.origin(each.camera) for each in shown], int)
    least, most = origins.min(0) - CHUNK, origins.max(0) + spec.view + CHUNK
    scrolls = not spec.game.tiles and np.ptp(origins, 0).any() and (most - least).max() <= MAX_BACKDROP
    backdrop = (*least.tolist(), *most.tolist()) if scrolls else None
    config = SpriteConfig(layout.config.frames, tuple(poses[poses >= 0].tolist()), backdrop)
    if (pixels := Layout(spec, config).sizes.prod(1).sum()) > _MAX_PIXELS:
        cure = "give smaller boxes, fewer facings, `rotates` or a lower `zoom`"
        raise AgoraError(f"the game's pictures would take {pixels:,} pixels, and may take {_MAX_PIXELS:,}: {cure}")
    sprites = Sprites(config, spec)
    filmed = [frame for episode in episodes for frame in episode.frames]
    median = np.median([frame.pixels(spec.view) for frame in filmed[:: len(filmed) // 15 + 1]], 0) / 255
    still = not np.ptp(origins, 0).any()
    chunks = sprites.layout.draw_list(shown[0])
    with torch.no_grad():
        for index in range(sprites.layout.chunks):
            sprites.pictures[index][:3] = torch.tensor(np.median(median, (0, 1)))[:, None, None]
            sprites.pictures[index][3] = 1
        for pose, (x, y) in zip(chunks.pose.tolist(), chunks.corner.astype(int).tolist(), strict=True):
            if pose < 0 and still:
                part = torch.tensor(median[y : y + CHUNK, x : x + CHUNK]).permute(2, 0, 1)
                sprites.pictures[~pose][:3, : part.shape[1], : part.shape[2]] = part
    return sprites


def _errors(sprites: Sprites, crop: FrameCrop) -> Tensor:
    truth = sprites.depths.new_tensor(crop.pixels).permute(2, 0, 1) / 255
    return sprites(crop.sprites, crop.corner, np.array(crop.pixels.shape[1::-1]), crop.phase) - truth


class SpriteLayerObjective:
    def __init__(self, frames: FrameSet, sprites: Sprites, rng: np.random.Generator) -> None:
        self._frames, self._sprites, self._rng = frames, sprites, rng
        self.modules: list[nn.Module] = [sprites]
        self._pool: list[FrameCrop] = []

    def losses(self) -> dict[str, Tensor]:
        rng = self._rng
        if len(self._pool) < 100 or rng.random() < 0.25:  # Decoding a frame costs as much as a step.
            self._pool += self._frames.crops(int(rng.integers(len(self._frames.frames))), rng)
            del self._pool[:-_POOL]
        errors = [_errors(self._sprites, self._pool[index]) for index in rng.integers(len(self._pool), size=_CROPS)]
        return {
            "pixels": torch.stack(
                [F.smooth_l1_loss(each, 0 * each.detach(), reduction="sum", beta=0.1) for each in errors]
            ).sum()
        }


class SpriteOptimizer:
    """Adam, in which each picture counts its own steps, so that a rare pose learns as much from each sighting."""

    def __init__(self, sprites: Sprites) -> None:
        self._sprites = sprites
        self._moments: dict[Tensor, list[Tensor]] = {}
        self._steps: dict[Tensor, int] = {}

    @torch.no_grad()
    def step(self, rate_scale: float) -> None:
        for weight in (self._sprites.tints, *self._sprites.pictures):
            if (gradient := weight.grad) is None:
                continue
            weight.grad = None
            count = self._steps[weight] = self._steps.get(weight, 0) + 1
            first, second = self._moments.setdefault(weight, [torch.zeros_like(weight), torch.zeros_like(weight)])
            is_picture = weight is not self._sprites.tints
            if is_picture:  # It thins the sprite's colour along with its opacity.
                gradient += _HAZE * weight / weight[3].clamp(min=0.02) * (gradient[:3] != 0).any(0)
            first.lerp_(gradient, 0.3)
            second.lerp_(gradient.square_(), 0.03)
            rate = rate_scale * (0.1 * min(1, 6 / count**0.5) if is_picture else 0.004) / (1 - 0.7**count)
            weight.addcdiv_(first, (second / (1 - 0.97**count)).sqrt_().add_(0.05), value=-rate)
            if is_picture:
                weight.clamp_(0, 1)
                weight[3] = weight.amax(0)


def scored_crops(frames: FrameSet) -> list[FrameCrop]:
    rng = np.random.default_rng(0)
    return [
        crop for index in rng.permutation(len(frames.frames))[:_SCORED_FRAMES] for crop in frames.crops(int(index), rng)
    ]


@torch.no_grad()
def sprite_error(sprites: Sprites, crops: Sequence[FrameCrop]) -> float:
    """The mean squared error, over that of giving each crop its mean colour."""
    baseline = np.mean([(crop.pixels / 255).var((0, 1)).mean() for crop in crops])
    return float(
        np.mean([_errors(sprites, crop).square().mean().item() for crop in crops]) / (baseline + 1e-6) + _UNSEEN
    )


@torch.no_grad()
def fit_depths(sprites: Sprites, crops: Sequence[FrameCrop], group: int) -> None:
    """Moves one kind, or one layer of tiles, to the depth at which the crops come out best."""
    crops = [
        crop for crop in crops if group in crop.sprites.group and len(set(crop.sprites.group.tolist()) - {-1}) > 1
    ][:40]
    present, errors = float(sprites.depths[group]), {}
    is_kind = group < sprites.layout.spec.schema.world_kind
    for depth in {present, *(range(STANDING - 1, STANDING + 3) if is_kind else (GROUND, STANDING + 3))}:
        sprites.depths[group] = depth
        errors[depth] = sum(_errors(sprites, crop).square().sum().item() for crop in crops) * (
            1 - 0.01 * (depth == present)
        )
    sprites.depths[group] = min(errors, key=lambda depth: (errors[depth], depth != present))
