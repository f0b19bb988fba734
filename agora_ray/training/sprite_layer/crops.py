"""Cuts the crops of a game's frames that its sprites are fitted to and scored on."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from agora_ray.data.captures.footage import Filmed
from agora_ray.models.sprite_layer.layout import Layout
from agora_ray.models.sprite_layer.placements import Placements
from agora_ray.models.sprite_layer.scene_layout import GROUND, STANDING, SceneLayout
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.training.sprite_layer.estimator import ENTITIES, FrameCrop, SpriteEstimator

_CROPS_A_FRAME, _POOL = 8, 6000
_SIDES = 64, 192  # Of a crop, at least and at most.
_SCORED_FRAMES, _DEPTH_CROPS = 60, 20
_UNSEEN = 0.003  # An error that is added to all, so that gains which nobody could see take no training time.


class FrameSet:
    """Recorded frames, each with the sprites that it shows."""

    def __init__(self, layout: Layout, frames: Sequence[Filmed]) -> None:
        self.layout, self.frames, pictures = layout, frames, []
        # By picture: ENTITIES, or a number that the tiles and backdrops which are seen together share.
        self.regions = np.arange(len(layout.sizes))
        for each in frames:
            placed = layout.draw_list(each.shown())
            is_entity = placed.are_entities(layout.entity_groups)
            self.regions[placed.picture[is_entity]] = ENTITIES
            if len(together := np.unique(self.regions[placed.picture[~is_entity]])) > 1:
                self.regions[np.isin(self.regions, together)] = together[0]
            pictures.append(placed.picture.astype(np.int32))
        picture = np.concatenate(pictures)
        self.counts = np.bincount(picture, minlength=len(layout.sizes))  # Of each picture's sightings.
        frame = np.repeat(np.arange(len(pictures)), [len(each) for each in pictures])
        self.showing = np.split(frame[np.argsort(picture, kind="stable")], np.cumsum(self.counts)[:-1])  # By picture.

    def crops(self, index: int, rng: np.random.Generator, wanted: int | None = None) -> Iterator[FrameCrop]:
        """Rare poses get more than their share, and entities more than ground. The first is of the `wanted` picture."""
        shown, pixels, view = self.frames[index].shown(), self.frames[index].pixels(), np.array(self.layout.view)
        sprites, tints = self.layout.draw_list(shown), self.layout.tints(shown)
        is_entity = sprites.are_entities(self.layout.entity_groups)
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


class CropSampler:
    """A picture is drawn the more often, the worse it looked last and the less it has been drawn."""

    def __init__(self, frames: FrameSet, rng: np.random.Generator) -> None:
        self._frames, self._rng, counts = frames, rng, frames.counts
        # Reading a frame costs as much as fitting a crop, so its other crops wait here for their pictures' turns.
        self._pools = [deque[FrameCrop](maxlen=max(_POOL // len(counts), 2)) for _ in counts]
        self._errors, self._draws = np.full(len(counts), 0.01), np.zeros(len(counts))

    def sample(self, count: int) -> Iterator[FrameCrop]:
        rng, frames = self._rng, self._frames
        priority = frames.counts**0.15 * np.sqrt((self._errors + 1e-5) / (1 + self._draws))
        for picture in rng.choice(len(priority), count, p=priority / priority.sum()).tolist():
            if not self._pools[picture]:
                for crop in frames.crops(int(rng.choice(frames.showing[picture])), rng, picture):
                    self._pools[crop.picture].append(crop)
            yield self._pools[picture].pop()

    def report(self, crop: FrameCrop, error: float) -> None:
        self._errors[crop.picture] += (error - self._errors[crop.picture]) / 2
        self._draws[crop.picture] += 1


def scored_crops(layout: Layout, filmed: Sequence[Filmed]) -> list[FrameCrop]:
    """The same parts of the same frames, whatever variants the layout has."""
    assert isinstance(layout, SceneLayout)
    rng, plain = np.random.default_rng(0), SceneLayout(layout.spec, layout.config)
    picked = [filmed[index] for index in rng.permutation(len(filmed))[:_SCORED_FRAMES]]
    frames, crops = FrameSet(plain, picked), []
    for index, frame in enumerate(picked):
        sprites = layout.draw_list(frame.shown())
        for crop in frames.crops(index, rng):
            crops.append(crop._replace(sprites=sprites.within(crop.corner, crop.corner + crop.pixels.shape[1::-1])))
    return crops


def sprite_error(sprites: Sprites, crops: Sequence[FrameCrop]) -> float:
    """The squared error, over that of giving each crop its mean colour.

    Its mean over the crops is geometric, or the few that show what nothing foretells would hide all progress.
    """
    baseline = np.mean([(crop.pixels / 255).var((0, 1)).mean() for crop in crops])
    estimator = SpriteEstimator(sprites, np.random.default_rng(0), settled=True)
    errors = np.array([np.square(estimator.errors(crop)).mean() for crop in crops]) / (baseline + 1e-6)
    return float(np.exp(np.log(errors + _UNSEEN).mean()))


def _overlap(sprites: Placements, group: int | None) -> float:
    """How nearly a group's boxes coincide with those of others. With None, any boxes with those of their own group."""
    least, most = (sprites := sprites.take(sprites.group >= 0)).bounds()
    shared = (np.minimum(most[:, None], most) - np.maximum(least[:, None], least)).clip(min=0).prod(-1)
    shares = shared / np.maximum(shared.diagonal(), shared.diagonal()[:, None]) - np.eye(len(shared))
    same = sprites.group[:, None] == sprites.group
    return float((shares**2)[same if group is None else ~same & (sprites.group == group)].sum())


def fit_depths(sprites: Sprites, crops: Sequence[FrameCrop], group: int) -> None:
    """Moves one kind, or one layer of tiles, to the depth at which the crops come out best.

    The group after the last stands for the order within a depth.
    """
    is_order, is_kind = group == len(sprites.depths) - 1, group < sprites.layout.entity_groups
    crops = sorted(crops, key=lambda crop: -_overlap(crop.sprites, None if is_order else group))[:_DEPTH_CROPS]
    present, errors = float(sprites.depths[group]), {}
    options = (0, 1) if is_order else range(STANDING - 1, STANDING + 3) if is_kind else (GROUND, STANDING, STANDING + 3)
    estimator = SpriteEstimator(sprites, np.random.default_rng(0), settled=True)
    for depth in {present, *options}:
        sprites.depths[group] = depth
        error = sum(np.square(estimator.errors(crop)).sum() for crop in crops)
        errors[depth] = error * (0.99 if depth == present else 1)
    sprites.depths[group] = min(errors, key=lambda depth: (errors[depth], depth != present))
