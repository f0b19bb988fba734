"""Keeps a game's lighting out of its sprites, and fits the baseline that has sprites alone."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F

from agora_ray.data.captures.footage import Filmed
from agora_ray.inference.compositor import Compositor
from agora_ray.models.renderer import GAIN_MAP, Renderer
from agora_ray.models.sprite_layer.sprites import Sprites

_SPACING = 18  # Pixels between the knots of a smooth gain.
_PRIOR = 1e-3  # Draws it towards the overall gain where the sprites are dark.
_UNEVEN = 0.07  # The typical spread of the logarithm of a frame's gains, above which a game has light.
_BRIGHTEST = 1.25  # The gain that the best lit ground is given.
_JUDGED, _FITTED = 12, 600  # Frames.


def smooth_gain(made: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The gain that best takes `made` [3, height, width] to `truth`, by locally weighted least squares."""
    (down, rows), (across, columns) = map(_kernels, made.shape[1:])
    weighted, prior = made * weight, _PRIOR * filtered(weight, down, across)
    product, square = (filtered(weighted * each, down, across) for each in (truth, made))
    overall = (product + prior).sum((1, 2), keepdims=True) / (square + prior).sum((1, 2), keepdims=True)
    return filtered(np.maximum((product + prior * overall) / (square + prior), 0.05), rows, columns)


def filtered(image: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """By a matrix along each axis. In torch, since numpy would start threads that stall on a busy machine."""
    return (torch.from_numpy(down) @ torch.from_numpy(image) @ torch.from_numpy(across).T).numpy()


@cache
def _kernels(size: int) -> tuple[np.ndarray, np.ndarray]:
    """[knots, pixels] to average around each knot, and [pixels, knots] to interpolate between them."""
    knots = np.linspace(0, size - 1, size // _SPACING + 2)
    apart = np.abs(knots[:, None] - np.arange(size)) / knots[1]
    return np.exp(-2 * apart**2).astype(np.float32) + 1e-6, np.maximum(1 - apart, 0).T.astype(np.float32)


def _pair(compositor: Compositor, frame: Filmed) -> list[np.ndarray]:
    pictures = compositor.draw(frame.shown()), frame.pixels()
    return [np.moveaxis(each, -1, 0).astype(np.float32, order="C") / 255 for each in pictures]


def measure_light(sprites: Sprites, frames: Sequence[Filmed]) -> float | None:
    """None unless the ground, once roughly fitted, is brighter in one part of a frame than in another.

    Otherwise the factor by which the sprites should be brighter, to be as they look in full light.
    """
    compositor, layout, spreads, peaks = Compositor(sprites), sprites.layout, [0.0], []
    for frame in frames[:: len(frames) // _JUDGED + 1]:
        placed = layout.draw_list(frame.shown())
        ground = ~placed.take(placed.are_entities(layout.entity_groups)).mask(0, layout.view)
        made, truth = _pair(compositor, frame)
        if len(gains := smooth_gain(made, truth, ground + np.float32(1e-3)).mean(0)[ground]):
            spreads.append(float(np.median(np.abs(np.log(gains / np.median(gains))))))
            peaks.append(np.quantile(gains, 0.99))
    return max(float(np.median(peaks)) / _BRIGHTEST, 1) if np.median(spreads) > _UNEVEN else None


def fit_gain_map(renderer: Renderer, frames: Sequence[Filmed]) -> None:
    assert renderer.sprites
    compositor, sums = Compositor(renderer.sprites), torch.full((len(renderer.gain_map), 2, 3, *GAIN_MAP), _PRIOR)
    for frame in frames[:: len(frames) // _FITTED + 1]:
        made, truth = _pair(compositor, frame)
        products = torch.from_numpy(np.stack([made * truth, made * made]))
        sums[renderer.layout.context(frame.shown())[1]] += F.adaptive_avg_pool2d(products, GAIN_MAP)
    renderer.gain_map.copy_(sums[:, 0] / sums[:, 1])
