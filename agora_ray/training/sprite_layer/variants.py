"""Reads from the errors of partly fitted sprites what more they need: variants of a picture, and an overlay for a HUD.

A variant is split off where some feature foretells a picture's errors, as in a regression tree (Breiman et al., 1984).
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import torch

from agora_ray.inference.compositor import Compositor
from agora_ray.models.sprite_layer.placements import Placements, Shown
from agora_ray.models.sprite_layer.scene_layout import CHUNK, SceneLayout
from agora_ray.models.sprite_layer.sprites import Sprites, resampled
from agora_ray.models.sprite_layer.variants import COUNTERS, tested
from agora_ray.training.sprite_layer.initial import MAX_PIXELS

_PERIODS = np.array([*range(2, 65), 72, 80, 90, 96, 100, 120])
_SKETCH, _COMPONENTS = 61, 12  # Numbers to which a sighting's errors are hashed, and then reduced.
_SIGHTINGS, _IN_A_FRAME, _LEAST_SIGHTINGS = 800, 2, 5
# A split must explain this many times the errors' largest variance, which the best of many random ones does not.
# A feature that has already split the same pose is one of few, and needs less.
_SIGNIFICANCE, _PROVEN_SIGNIFICANCE = 22, 6
_VISIBLE = 1.5  # Levels, on average over the picture.
# Levels. A frame that is further off at most pixels shows a flash or a change of light, which is no one picture's.
_WHOLLY_OFF = 4
_GROWTH = 2_000_000  # Pixels that may be added at once, or as many as there are.
_HUD_ERROR, _HUD_SHARE, _HUD_PIXELS = 40, 0.3, 12  # So many pixels are so many levels off in that share of frames.


_Seen = dict[int, list[tuple[np.ndarray, np.ndarray]]]  # By picture, the errors and features of each sighting.


class _Sightings(NamedTuple):
    errors: np.ndarray  # [sightings, _SKETCH]
    features: np.ndarray
    pixels: int  # Of the picture.


def needs(sprites: Sprites, frames: Iterable[tuple[Shown, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The arguments of `Sprites.vary`, from frames with their true pixels."""
    layout, compositor, rng = sprites.layout, Compositor(sprites), np.random.default_rng(0)
    assert isinstance(layout, SceneLayout)
    seen: _Seen = defaultdict(list)
    # A fixed backdrop with nothing on it but entities shows a HUD by itself.
    may_have_hud = bool(layout.spec.game.tiles) or any(
        any(each.travel) or each.period for each in layout.config.backdrops
    )
    wrong, count = np.zeros(layout.spec.view[::-1], np.int16), 0
    for shown, true in frames:
        errors = np.subtract(true, compositor.draw(shown).astype(np.int16))
        if np.median(np.abs(errors[::8, ::8]).max(-1)) > _WHOLLY_OFF:
            continue
        count += 1
        _observe(layout, shown, errors, seen, rng)
        if may_have_hud:
            wrong += reduce(np.maximum, np.abs(errors).transpose(2, 0, 1)) > _HUD_ERROR
    hud = wrong > max(_HUD_SHARE * count, _LEAST_SIGHTINGS)
    drawn = layout.drawn | [hud[y : y + CHUNK, x : x + CHUNK].sum() >= _HUD_PIXELS for x, y in layout.chunk_corners]
    sightings = {}
    for picture, own in seen.items():
        sketches, features = map(np.array, zip(*own, strict=True))
        sightings[picture] = _Sightings(sketches, features, int(layout.sizes[picture].prod()))
    return np.concatenate([layout.variants.splits, _splits(layout, sightings)]), drawn


def _observe(layout: SceneLayout, shown: Shown, errors: np.ndarray, seen: _Seen, rng: np.random.Generator) -> None:
    """Adds one frame's sightings to `seen`. It clears `errors` in entities' boxes, since those are not the ground's."""
    placed, in_frame = layout.draw_list(shown), Counter[int]()
    is_entity, features = placed.are_entities(layout.spec.schema.world_kind), layout.features(shown, placed)
    least, most = placed.bounds()

    def sight(rows: np.ndarray) -> None:
        for row, picture in zip(rows.tolist(), placed.picture[rows].tolist(), strict=True):
            in_frame[picture] += 1
            if in_frame[picture] <= _IN_A_FRAME and len(seen[picture]) < _SIGHTINGS / (1 + 2 * (placed.group[row] < 0)):
                seen[picture].append((_sketch(_cut(errors, placed, row, least[row], most[row])), features[row]))

    rows = rng.permutation(len(features))
    sight(rows[is_entity[rows]])
    errors[placed.take(is_entity).mask(0, layout.spec.view)] = 0
    sight(rows[~is_entity[rows]])


def _cut(errors: np.ndarray, placed: Placements, row: int, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Those under a sprite, as its picture lies. What is out of the frame has none."""
    (left, top), (right, bottom) = least.clip(min=0), most
    part, patch = errors[top:bottom, left:right], np.zeros((*(most - least)[::-1], 3), np.float32)
    patch[top - least[1] :, left - least[0] :][: part.shape[0], : part.shape[1]] = part
    if np.isnan(placed.turn[row]):
        return patch
    matrix = np.linalg.inv(np.vstack([placed.turn_matrix(row, least), (0, 0, 1)]))[:2]
    return resampled(torch.from_numpy(patch).permute(2, 0, 1), matrix, placed.size[row]).numpy()


@cache
def _signs(count: int) -> np.ndarray:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), count)


def _sketch(errors: np.ndarray) -> np.ndarray:
    """A count sketch (Charikar et al., 2002), which keeps distances."""
    usable = errors.size // _SKETCH * _SKETCH
    return (errors.ravel()[:usable] * _signs(usable)).reshape(-1, _SKETCH).sum(0)


def _splits(layout: SceneLayout, sightings: dict[int, _Sightings]) -> np.ndarray:
    """Those that gain most come first."""
    pixels, splits = int(layout.sizes.prod(1).sum()), list[tuple[float, ...]]()
    room = min(max(pixels, _GROWTH), MAX_PIXELS - pixels)
    roots, proven = layout.variants.roots.tolist(), defaultdict[int, set[int]](set)  # Features, by pose.
    for parent, feature, period, _ in layout.variants.splits.astype(int).tolist():
        proven[roots[parent]] |= set() if period else {feature}
    queue = [
        (*best, picture) for picture, own in sightings.items() if (best := _best_split(own, proven[roots[picture]]))
    ]
    heapq.heapify(queue)
    while queue:
        _, feature, period, threshold, picture = heapq.heappop(queue)
        errors, features, size = sightings[picture]
        if (room := room - size) < 0:
            break
        above = tested(features[:, feature], np.array(period)) > threshold
        roots.append(root := roots[picture])
        proven[root] |= set() if period else {feature}
        for leaf, rows in ((picture, ~above), (len(layout.sizes) + len(splits), above)):
            sightings[leaf] = _Sightings(errors[rows], features[rows], size)
            if best := _best_split(sightings[leaf], proven[root]):
                heapq.heappush(queue, (*best, leaf))
        splits.append((picture, feature, period, threshold))
    return np.array(splits, np.float32).reshape(-1, 4)


def _best_split(sightings: _Sightings, proven: set[int]) -> tuple[float, int, int, float] | None:
    """Its gain, negated, and its feature, period and threshold."""
    count, columns = sightings.features.shape
    if count < 2 * _LEAST_SIGHTINGS:
        return None
    left, sizes, _ = np.linalg.svd(sightings.errors - sightings.errors.mean(0), full_matrices=False)
    chance, visible = sizes[0] ** 2 / count, _VISIBLE**2 * 3 * sightings.pixels * count
    if np.square(sizes).sum() <= visible:
        return None
    # Of features that split alike the first is taken, and a counter is the least likely to be the cause.
    feature = np.concatenate(
        [np.roll(np.arange(columns), -COUNTERS), np.tile(np.arange(COUNTERS)[::-1], len(_PERIODS))]
    )
    period = np.concatenate([np.zeros(columns, int), _PERIODS.repeat(COUNTERS)])
    values = tested(sightings.features[:, feature], period).T
    order = np.argsort(values, kind="stable")
    values, below = np.take_along_axis(values, order, 1), np.arange(1, count)
    sums = (left * sizes)[:, :_COMPONENTS][order].cumsum(1)[:, :-1]
    gains = np.square(sums).sum(-1) * count / (below * (count - below)) * np.where(period, 0.95, 1)[:, None]
    gains *= (np.diff(values) > 1e-3) & (np.minimum(below, count - below) >= _LEAST_SIGHTINGS)
    significance = np.where(np.isin(feature, list(proven)) & (period == 0), _PROVEN_SIGNIFICANCE, _SIGNIFICANCE)
    gains *= gains > np.maximum(significance * chance, visible)[:, None]
    row, at = np.unravel_index((gains > 0.999 * gains.max()).argmax(), gains.shape)
    if not gains[row, at]:
        return None
    return -float(gains[row, at]), int(feature[row]), int(period[row]), float(values[row, at : at + 2].mean())
