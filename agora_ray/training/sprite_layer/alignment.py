"""Finds how a game rounds its entities' places to pixels. A picture that is off by one on half its frames blurs."""

import dataclasses
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agora_ray.models.sprite_layer.placements import Shown
from agora_ray.models.sprite_layer.scene_layout import NEAREST, KindLook, SceneLayout, snapped

ROUNDINGS = np.arange(16) / 16
_PAD = 2  # Pixels by which one rounding may differ from another.
_LEAST, _MOST = 12, 150  # Sightings.
# A kind is drawn between pixels if its pictures move by this share of its place's fraction. One that is not may still
# move by some, if a part such as an eye is rounded on its own.
_BETWEEN = 0.8
_EDGE = 8  # Levels.
_GAIN = 0.99  # Of the variance, for which another rounding is taken.


class _Sighting(NamedTuple):
    kind: int
    pose: int
    place: np.ndarray
    lost: np.ndarray  # What rounding took from the camera.
    crop: np.ndarray  # Around the nearest pixel to its place.


def fit_rounding(layout: SceneLayout, frames: Sequence[tuple[Shown, np.ndarray]]) -> tuple[KindLook, ...]:
    """The right one makes the crops of a kind's commonest pose most alike. `frames` have grey pixels."""
    seen = []
    for shown, pixels in frames:
        sprites = layout.posed(shown)
        whole = np.all((sprites.corner >= _PAD) & (sprites.corner + sprites.size + _PAD <= layout.spec.view), axis=1)
        sprites = sprites.take(whole & sprites.are_entities(layout.spec.schema.world_kind) & np.isnan(sprites.turn))
        starts, ends = sprites.bounds()
        for row, ((left, top), (right, bottom)) in enumerate(zip(starts - _PAD, ends + _PAD, strict=True)):
            place = shown.values[sprites.source[row], :2] @ layout.projection
            lost = layout.origin(shown.camera) - layout.corner(shown)
            seen.append(
                _Sighting(sprites.group[row], sprites.picture[row], place, lost, pixels[top:bottom, left:right])
            )
    on_screen = _rounds_on_screen(seen)
    looks = [dataclasses.replace(each, on_screen=on_screen) for each in layout.config.kinds]
    for kind in {each.kind for each in seen}:
        pose = np.bincount([each.pose for each in seen if each.kind == kind]).argmax()
        if len(own := [each[2:] for each in seen if each.pose == pose]) >= _LEAST:
            places, lost, crops = map(np.array, zip(*own[:: len(own) // _MOST + 1], strict=True))
            looks[kind] = _fit_kind(looks[kind], places, lost, crops.astype(np.float32))
    return tuple(looks)


def _rounds_on_screen(seen: Sequence[_Sighting]) -> bool:
    """By which makes more of the edges equal in two sightings of any pose.

    A kind's commonest pose may not tell, since it often stands on whole pixels under a camera that is at rest.
    """
    equal = np.zeros(2)
    for one, other in pairwise(sorted(seen, key=lambda each: each.pose)):
        shifts = [snapped(each.place - each.lost, NEAREST) - snapped(each.place, NEAREST) for each in (one, other)]
        x, y = shift = (shifts[1] - shifts[0]).astype(int)
        if one.pose == other.pose and shift.any() and np.abs(one.place - other.place).max() > len(one.crop):
            is_edge = np.abs(one.crop.astype(int) - np.roll(one.crop, 1, 1)) > _EDGE
            equal += [
                np.sum(is_edge & (one.crop == each)) for each in (other.crop, np.roll(other.crop, (-y, -x), (0, 1)))
            ]
    return bool(equal[1] > 1.2 * equal[0] + 100)


def _fit_kind(look: KindLook, places: np.ndarray, lost: np.ndarray, crops: np.ndarray) -> KindLook:
    windows = np.lib.stride_tricks.sliding_window_view(crops, np.subtract(crops.shape[1:], 2 * _PAD), (1, 2))

    def aligned(exact: np.ndarray, rounding: np.ndarray) -> np.ndarray:
        x, y = (snapped(exact, rounding) - snapped(places, NEAREST) + _PAD).astype(int).T
        return windows[np.arange(len(x)), y, x]

    least, best = (
        _GAIN * aligned(places - lost * look.on_screen, np.array(NEAREST)).var(0).mean(),
        (np.array(NEAREST), look.on_screen),
    )
    for on_screen in (False, True)[: 1 + bool(np.ptp(lost, 0).any())]:
        rounding = np.array(NEAREST)
        for axis in (0, 1, 0):
            # Of those that do equally well, the first is taken: rounding to the nearest, and then down.
            options = [np.where(np.arange(2) == axis, each, rounding) for each in (0.5, *ROUNDINGS)]
            errors = [aligned(places - lost * on_screen, each).var(0).mean() for each in options]
            rounding = options[np.argmin(errors)]
        if min(errors) < least:
            least, best = _GAIN * min(errors), (rounding, on_screen)

    rounding, on_screen = best
    exact = places - lost * on_screen
    pictures, fraction = aligned(exact, rounding), exact - snapped(exact, rounding)
    slopes = np.stack(np.gradient(pictures.mean(0))[::-1])
    # What drawing between pixels would add to each, to first order.
    expected = -np.tensordot(fraction - fraction.mean(0), slopes, 1)
    between = (expected * (pictures - pictures.mean(0))).sum() > _BETWEEN * np.square(expected).sum() > 0
    between &= fraction.std(0).max() > 0.1
    return dataclasses.replace(look, rounding=None if between else tuple(rounding.tolist()), on_screen=on_screen)
