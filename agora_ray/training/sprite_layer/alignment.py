"""Finds how a game rounds its entities' places to pixels. A picture that is off by one on half its frames blurs."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from agora_ray.models.sprite_layer.placements import Shown
from agora_ray.models.sprite_layer.scene_layout import NEAREST, KindLook, SceneLayout, snapped

ROUNDINGS = np.arange(16) / 16
_PAD = 2  # Pixels by which one rounding may differ from another.
_LEAST, _MOST = 12, 150  # Sightings.
# A kind is drawn between pixels if its pictures move by this share of its place's fraction. One that is not may still
# move by some, if a part such as an eye is rounded on its own.
_BETWEEN = 0.8
_GAIN = 0.99  # Of the variance, for which another rounding is taken.


def fit_rounding(layout: SceneLayout, frames: Sequence[tuple[Shown, np.ndarray]]) -> tuple[KindLook, ...]:
    """The right one makes the crops of a kind's commonest pose most alike. `frames` have grey pixels."""
    looks, seen = list(layout.config.kinds), []
    for shown, pixels in frames:
        sprites = layout.posed(shown)
        whole = np.all((sprites.corner >= _PAD) & (sprites.corner + sprites.size + _PAD <= layout.spec.view), axis=1)
        sprites = sprites.take(whole & sprites.are_entities(layout.spec.schema.world_kind) & np.isnan(sprites.turn))
        starts, ends = sprites.bounds()
        for row, ((left, top), (right, bottom)) in enumerate(zip(starts - _PAD, ends + _PAD, strict=True)):
            place = shown.values[sprites.source[row], :2] @ layout.projection
            crop = pixels[top:bottom, left:right]
            seen.append((sprites.group[row], sprites.picture[row], place, layout.origin(shown.camera), crop))
    for kind in {each[0] for each in seen}:
        pose = np.bincount([each[1] for each in seen if each[0] == kind]).argmax()
        if len(own := [each[2:] for each in seen if each[1] == pose]) >= _LEAST:
            places, origins, crops = map(np.array, zip(*own[:: len(own) // _MOST + 1], strict=True))
            cameras = snapped(origins, layout.config.rounding)
            looks[kind] = _fit_kind(looks[kind], places, origins - cameras, crops.astype(np.float32))
    return tuple(looks)


def _fit_kind(look: KindLook, places: np.ndarray, lost: np.ndarray, crops: np.ndarray) -> KindLook:
    """The crops are around the nearest pixel to each place. `lost` is what rounding took from each camera."""
    windows = np.lib.stride_tricks.sliding_window_view(crops, np.subtract(crops.shape[1:], 2 * _PAD), (1, 2))

    def aligned(exact: np.ndarray, rounding: np.ndarray) -> np.ndarray:
        x, y = (snapped(exact, rounding) - snapped(places, NEAREST) + _PAD).astype(int).T
        return windows[np.arange(len(x)), y, x]

    least, best = _GAIN * aligned(places, np.array(NEAREST)).var(0).mean(), (np.array(NEAREST), False)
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
