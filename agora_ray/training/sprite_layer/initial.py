"""Makes a game's untrained sprites, with all that can be measured from its frames at once."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np
import torch

from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode
from agora_ray.errors import AgoraError
from agora_ray.models.sprite_layer.placements import Shown
from agora_ray.models.sprite_layer.scene_layout import (
    CHUNK,
    MAX_BACKDROP,
    NEAREST,
    Backdrop,
    KindLook,
    SceneLayout,
    SpriteConfig,
    declared_looks,
)
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.training.sprite_layer.alignment import fit_rounding
from agora_ray.training.sprite_layer.parallax import GreyFrame, drifting_layers, following_layers
from agora_ray.world.entities.schema import ANGLE, FRAME
from agora_ray.world.entities.spec import EntitySpec

MAX_PIXELS = 60_000_000
_MAX_FACINGS, _SIGHTINGS = 72, 8  # A kind that turns in steps gets a picture for each, if frames show each so often.
_ALIGNED, _PAIRS, _PERIOD_FRAMES, _MEDIAN = 200, 24, 50, 15  # Frames.
_TICKS_APART = 30  # At most, between frames that show what scrolls by itself.
_MAP = (1, 1)  # The parallax of what scrolls with it.


def untrained_sprites(spec: EntitySpec, episodes: Sequence[SceneEpisode]) -> Sprites:
    """With a picture for each pose that the frames show. All are clear but the backdrop, which is their median."""
    frames = [frame for episode in episodes for frame in episode.frames]
    shown = [episode.shown(spec, frame) for episode in episodes for frame in episode.frames]
    layout = SceneLayout(spec, SpriteConfig(_looks(spec, episodes, shown)))
    origins = np.array([layout.origin(each.camera) for each in shown])

    @cache
    def grey(index: int) -> np.ndarray:
        return (frames[index].pixels(spec.view) @ np.full(3, 1 / 3, np.float32)).astype(np.uint8)

    def viewed(index: int) -> GreyFrame:
        posed = layout.posed(shown[index])
        covered = posed.take(posed.are_entities(spec.schema.world_kind)).mask(0, spec.view)
        return GreyFrame(origins[index], shown[index].clock, grey(index), covered)

    sample = range(0, len(frames), len(frames) // _ALIGNED + 1)
    layers = _layers(episodes, origins / spec.view, viewed, sample[:: len(sample) // _PERIOD_FRAMES + 1])
    rounding = next((each.rounding for each in layers if each.parallax == _MAP), NEAREST)
    config = dataclasses.replace(layout.config, backdrops=_backdrops(spec, layers, origins), rounding=rounding)
    aligned = [(shown[index], grey(index)) for index in sample]
    layout = SceneLayout(spec, dataclasses.replace(config, kinds=fit_rounding(SceneLayout(spec, config), aligned)))
    poses = np.unique(np.concatenate([layout.posed(each).picture for each in shown]))
    config = dataclasses.replace(
        layout.config, poses=tuple(poses.tolist()), standing_layers=_standing(layout, episodes)
    )
    layout = SceneLayout(spec, config)
    if (pixels := layout.sizes.prod(1).sum()) > MAX_PIXELS:
        cure = "give smaller boxes, fewer facings, `rotates` or a lower `zoom`"
        raise AgoraError(f"the game's pictures would take {pixels:,} pixels, and may take {MAX_PIXELS:,}: {cure}")
    sprites = Sprites(layout)
    still = not np.ptp(origins, 0).any() and not config.backdrops[0].period
    _paint_backdrop(sprites, layout, frames[:: len(frames) // _MEDIAN + 1], still)
    return sprites


def _standing(layout: SceneLayout, episodes: Sequence[SceneEpisode]) -> tuple[int, ...]:
    """The layers after the first that hold mostly tall tiles."""
    counts, stands = np.zeros((layout.spec.map_shape[0], 2)), np.append(layout.stands, [2, 2]).astype(int)
    for episode in episodes:
        for own, tiles in zip(counts, episode.trajectory.tiles, strict=False):
            own += np.bincount(stands[tiles].ravel(), minlength=3)[:2]
    return tuple(layer for layer, (flat, tall) in enumerate(counts) if layer and tall > flat)


def _looks(spec: EntitySpec, episodes: Sequence[SceneEpisode], shown: Sequence[Shown]) -> tuple[KindLook, ...]:
    looks = list(declared_looks(spec))
    frames = np.array([*(each.frames for each in looks), 1])
    for each in episodes:
        np.maximum.at(frames, each.trajectory.kind, np.nan_to_num(each.trajectory.values[:, FRAME]).astype(int) + 1)
    kind = np.concatenate([each.kind for each in shown])
    angle = np.concatenate([each.values[:, ANGLE] for each in shown])
    for index, look in enumerate(looks):
        if not look.facings and (facings := _steps_of_a_turn(angle[kind == index])):
            look = KindLook(facings=facings)
        looks[index] = dataclasses.replace(look, frames=int(frames[index]))
    return tuple(looks)


def _steps_of_a_turn(angles: np.ndarray) -> int:
    """0 if it turns freely. Games turn a picture without smoothing it, which one picture for all angles would blur."""
    for facings in range(4, _MAX_FACINGS + 1):
        steps = angles * facings / 360
        if (np.abs(steps - np.rint(steps)) < 0.01).all():
            sightings = np.bincount(np.rint(steps).astype(int) % facings, minlength=facings)
            return facings if sightings.min() >= _SIGHTINGS else 0
    return 0


def _layers(
    episodes: Sequence[SceneEpisode], cameras: np.ndarray, viewed: Callable[[int], GreyFrame], sample: range
) -> list[Backdrop]:
    """Frames are numbered across the episodes. `cameras` is by frame, in widths and heights of the view."""
    ticks = [frame.tick for episode in episodes for frame in episode.frames]

    def moved(one: int, other: int) -> float:
        share = np.abs(cameras[one] - cameras[other]).max()
        return share * (0.03 < share < 0.4)

    def waited(one: int, other: int) -> float:
        apart = ticks[other] - ticks[one]
        return apart * (apart <= _TICKS_APART and (cameras[one] == cameras[other]).all())

    apart, still = ([(viewed(one), viewed(other)) for one, other in _pairs(episodes, each)] for each in (moved, waited))
    following, drifting = following_layers(apart), drifting_layers(still, list(map(viewed, sample)))
    # Once the camera has been seen to move, what stayed with it is known better.
    return following + [each for each in drifting if each.period or not following]


def _pairs(episodes: Sequence[SceneEpisode], merit: Callable[[int, int], float]) -> list[tuple[int, int]]:
    """The best two frames of each of some episodes, if their merit is above 0."""
    pairs, first = list[tuple[int, int]](), 0
    for episode in episodes:
        own = combinations(range(first, first := first + len(episode.frames))[:_PAIRS], 2)
        if len(pairs) < _PAIRS and (best := max(own, key=lambda pair: merit(*pair), default=None)) and merit(*best):
            pairs.append(best)
    return pairs


def _backdrops(spec: EntitySpec, layers: Sequence[Backdrop], origins: np.ndarray) -> tuple[Backdrop, ...]:
    backdrops = []
    for layer in layers:
        scrolled = layer.scrolled(origins).astype(int)
        start, travel = tuple(scrolled.min(0).tolist()), tuple(np.ptp(scrolled, 0).tolist())
        if max(travel) <= MAX_BACKDROP and not (spec.game.tiles and layer.parallax == _MAP):
            backdrops.append(dataclasses.replace(layer, start=start, travel=travel))
    return tuple(backdrops) or (Backdrop(),)


@torch.no_grad()
def _paint_backdrop(sprites: Sprites, layout: SceneLayout, frames: Sequence[PackedFrame], still: bool) -> None:
    median = torch.tensor(np.median([frame.pixels(layout.spec.view) for frame in frames], 0) / 255).permute(2, 0, 1)
    for index in np.flatnonzero(layout.chunk_layers == 0).tolist():
        picture, (x, y) = sprites.pictures[index], layout.chunk_corners[index]
        picture[:3], picture[3] = median.flatten(1).median(1).values[:, None, None], 1
        if still:
            part = median[:, y : y + CHUNK, x : x + CHUNK]
            picture[:3, : part.shape[1], : part.shape[2]] = part
