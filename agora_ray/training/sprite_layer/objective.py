"""Fits a game's sprites to crops of its frames."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode
from agora_ray.models.sprite_layer.layout import GROUND, STANDING, Layout, tints_of
from agora_ray.models.sprite_layer.placements import Placements
from agora_ray.models.sprite_layer.sprites import Sprites

_CROPS, _CROPS_A_FRAME, _POOL = 4, 8, 4000
_DECODED = 0.1  # The share of draws for which a new frame is read.
_SIDES = 64, 192  # Of a crop, at least and at most.
_SCORED_FRAMES, _DEPTH_CROPS = 40, 20
_UNSEEN = 0.003  # An error that is added to all, so that gains which nobody could see take no training time.
_AVERAGE_SPAN = 0.1  # The share of a picture's steps that its moving average spans.

Filmed = tuple[SceneEpisode, PackedFrame]


class FrameCrop(NamedTuple):
    picture: int  # That of the sprite in its middle.
    sprites: Placements
    corner: np.ndarray
    tints: tuple[int, ...]
    pixels: np.ndarray  # uint8 [height, width, 3]


class FrameSet:
    """Recorded frames, each with the sprites that it shows."""

    def __init__(self, layout: Layout, filmed: Iterable[Filmed]) -> None:
        self.layout = layout
        shown = ((frame, episode.shown(layout.spec, frame)) for episode, frame in filmed)
        self.frames = [(frame, layout.draw_list(each), tints_of(layout.spec, each)) for frame, each in shown]
        pictures = [each.picture for _, each, _ in self.frames]
        picture = np.concatenate(pictures)
        self.counts = np.bincount(picture, minlength=len(layout.sizes))  # Of each picture's sightings.
        frame = np.repeat(np.arange(len(pictures)), [len(each) for each in pictures])
        self.showing = np.split(frame[np.argsort(picture, kind="stable")], np.cumsum(self.counts)[:-1])  # By picture.

    def crops(self, index: int, rng: np.random.Generator, wanted: int | None = None) -> Iterator[FrameCrop]:
        """Rare poses get more than their share, and entities more than ground. The first is of the `wanted` picture."""
        frame, sprites, tints = self.frames[index]
        view = np.array(self.layout.spec.view)
        pixels = frame.pixels(self.layout.spec.view)
        is_entity = sprites.are_entities(self.layout.spec)
        weights = self.counts[sprites.picture] ** -0.5
        for part in (is_entity, sprites.group < 0, ~is_entity & (sprites.group >= 0)):
            weights[part] /= weights[part].sum()
        least, most = sprites.bounds()
        rows = rng.choice(len(weights), _CROPS_A_FRAME, p=weights / weights.sum())
        if wanted is not None:
            rows[0] = rng.choice(np.flatnonzero(sprites.picture == wanted))
        for row in dict.fromkeys(rows.tolist()):
            size = np.minimum(np.clip(most[row] - least[row] + 8, *_SIDES), view)
            corner = np.clip((least[row] + most[row] - size) // 2 + rng.integers(-4, 5, 2), 0, view - size)
            cut = pixels[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]].copy()
            yield FrameCrop(int(sprites.picture[row]), sprites.within(corner, corner + size), corner, tints, cut)


def _errors(sprites: Sprites, crop: FrameCrop) -> Tensor:
    truth = sprites.depths.new_tensor(crop.pixels).permute(2, 0, 1) / 255
    return sprites(crop.sprites, crop.corner, np.array(crop.pixels.shape[1::-1]), crop.tints) - truth


class SpriteLayerObjective:
    """A picture is drawn the more often, the worse it looked last and the less it has been drawn."""

    def __init__(self, frames: FrameSet, sprites: Sprites, rng: np.random.Generator) -> None:
        self._frames, self._sprites, self._rng = frames, sprites, rng
        self.modules: list[nn.Module] = [sprites]
        counts = frames.counts
        self._pools = [deque[FrameCrop](maxlen=max(_POOL // len(counts), 2)) for _ in counts]
        self._errors, self._draws = np.full(len(counts), 0.01), np.zeros(len(counts))

    def losses(self) -> dict[str, Tensor]:
        rng, frames, losses = self._rng, self._frames, []
        priority = frames.counts**0.25 * np.sqrt((self._errors + 1e-5) / (1 + self._draws))
        for picture in rng.choice(len(priority), _CROPS, p=priority / priority.sum()).tolist():
            pool = self._pools[picture]
            # Decoding a frame costs as much as a step.
            if not pool or rng.random() < _DECODED * (len(pool) < frames.counts[picture]):
                for crop in frames.crops(int(rng.choice(frames.showing[picture])), rng, picture):
                    self._pools[crop.picture].append(crop)
            errors = _errors(self._sprites, pool[rng.integers(len(pool))])
            losses.append(F.smooth_l1_loss(errors, 0 * errors.detach(), reduction="sum", beta=0.1))
            self._errors[picture] += (errors.detach().square().mean().item() - self._errors[picture]) / 2
            self._draws[picture] += 1
        return {"pixels": torch.stack(losses).sum()}


class SpriteOptimizer:
    """Adam, in which each picture counts its own steps, so that a rare pose learns as much from each sighting.

    It keeps a moving `average` too, in which what one frame alone shows, such as a particle, leaves no mark.
    """

    def __init__(self, sprites: Sprites, average: Sprites) -> None:
        self._sprites, self._average = sprites, average
        self._moments: dict[Tensor, list[Tensor]] = {}
        self._steps: dict[Tensor, int] = {}

    def restart(self, pictures: Iterable[int]) -> None:
        for index in pictures:
            self._steps.pop(self._sprites.pictures[index], None)

    @torch.no_grad()
    def step(self, rate_scale: float) -> None:
        for weight, average in zip(self._sprites.parameters(), self._average.parameters(), strict=True):
            if (gradient := weight.grad) is None:
                continue
            weight.grad = None
            count = self._steps[weight] = self._steps.get(weight, 0) + 1
            if count == 1:
                self._moments[weight] = [torch.zeros_like(weight), torch.zeros_like(weight)]
            first, second = self._moments[weight]
            is_picture = weight is not self._sprites.tints
            first.lerp_(gradient, 0.3)
            second.lerp_(gradient.square_(), 0.03)
            rate = rate_scale * (0.25 * min(1, 2.4 / count**0.5) if is_picture else 0.004) / (1 - 0.7**count)
            weight.addcdiv_(first, (second / (1 - 0.97**count)).sqrt_().add_(0.05), value=-rate)
            if is_picture:
                weight.clamp_(0, 1)
                weight[3] = weight.amax(0)
            average.lerp_(weight, 1 / (1 + _AVERAGE_SPAN * count))


def scored_crops(layout: Layout, filmed: Sequence[Filmed]) -> list[FrameCrop]:
    """The same parts of the same frames, whatever variants the layout has."""
    rng, plain = np.random.default_rng(0), Layout(layout.spec, layout.config)
    picked = [filmed[index] for index in rng.permutation(len(filmed))[:_SCORED_FRAMES]]
    frames, crops = FrameSet(plain, picked), []
    for index, (episode, frame) in enumerate(picked):
        sprites = layout.draw_list(episode.shown(layout.spec, frame))
        for crop in frames.crops(index, rng):
            crops.append(crop._replace(sprites=sprites.within(crop.corner, crop.corner + crop.pixels.shape[1::-1])))
    return crops


@torch.no_grad()
def sprite_error(sprites: Sprites, crops: Sequence[FrameCrop]) -> float:
    """The mean squared error, over that of giving each crop its mean colour."""
    baseline = np.mean([(crop.pixels / 255).var((0, 1)).mean() for crop in crops])
    return float(
        np.mean([_errors(sprites, crop).square().mean().item() for crop in crops]) / (baseline + 1e-6) + _UNSEEN
    )


def _overlap(sprites: Placements, group: int | None) -> float:
    """How nearly a group's boxes coincide with those of others. With None, any boxes with those of their own group."""
    least, most = (sprites := sprites.take(sprites.group >= 0)).bounds()
    shared = (np.minimum(most[:, None], most) - np.maximum(least[:, None], least)).clip(min=0).prod(-1)
    shares = shared / np.maximum(shared.diagonal(), shared.diagonal()[:, None]) - np.eye(len(shared))
    same = sprites.group[:, None] == sprites.group
    return float((shares**2)[same if group is None else ~same & (sprites.group == group)].sum())


@torch.no_grad()
def fit_depths(sprites: Sprites, crops: Sequence[FrameCrop], group: int) -> None:
    """Moves one kind, or one layer of tiles, to the depth at which the crops come out best.

    The group after the last stands for the order within a depth.
    """
    is_order, is_kind = group == len(sprites.depths) - 1, group < sprites.layout.spec.schema.world_kind
    crops = sorted(crops, key=lambda crop: -_overlap(crop.sprites, None if is_order else group))[:_DEPTH_CROPS]
    present, errors = float(sprites.depths[group]), {}
    options = (0, 1) if is_order else range(STANDING - 1, STANDING + 3) if is_kind else (GROUND, STANDING + 3)
    for depth in {present, *options}:
        sprites.depths[group] = depth
        error = sum(_errors(sprites, crop).square().sum().item() for crop in crops)
        errors[depth] = error * (0.99 if depth == present else 1)
    sprites.depths[group] = min(errors, key=lambda depth: (errors[depth], depth != present))
