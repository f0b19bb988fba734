"""Finds the layers that scroll behind a game, from how the edges in one frame have moved by another."""

import dataclasses
from collections.abc import Sequence
from itertools import cycle, product
from typing import NamedTuple

import numpy as np

from agora_ray.models.sprite_layer.scene_layout import CHUNK, NEAREST, Backdrop

_SHARES = sorted({part / whole for whole in (6, 8, 20) for part in range(whole + 1)})
_SPEEDS = sorted({*_SHARES, *(half / 2 for half in range(25))} - {0})  # Pixels a tick.
_ROUNDINGS = (0.5, 0, 0.998)  # To the nearest, down and up.
_EDGE, _SAME = 10, 4  # Levels of grey.
_SAMPLES, _LEAST_SHARE, _MAX_LAYERS = 1000, 0.04, 3
_PERIODS, _PERIOD_SAMPLES = np.arange(CHUNK, 2049), 100


class GreyFrame(NamedTuple):
    origin: np.ndarray
    clock: int
    pixels: np.ndarray  # Grey.
    covered: np.ndarray  # By entities' boxes.


Pairs = Sequence[tuple[GreyFrame, GreyFrame]]  # Each of one episode.


def following_layers(pairs: Pairs) -> list[Backdrop]:
    """From frames between which the camera moved. A layer scrolls along y as along x, not at all, or with the map."""
    shares = dict.fromkeys(each for share in _SHARES for each in ((share, share), (share, 0), (0, share), (share, 1)))
    layers = _cover(pairs, [Backdrop(each) for each in sorted(shares, key=lambda each: each[0] != each[1])])
    return sorted((layer for layer, _ in layers), key=lambda each: sum(each.parallax))


def drifting_layers(pairs: Pairs, others: Sequence[GreyFrame]) -> list[Backdrop]:
    """From frames between which the camera stayed. Empty unless one of them scrolls by itself."""
    speeds = [(0, 0), *(each for speed in _SPEEDS for each in ((speed, 0), (-speed, 0), (0, speed), (0, -speed)))]
    found = _cover(pairs, [Backdrop(speed=each) for each in speeds])
    layers = [_with_period(layer, pairs, edges, others) if any(layer.speed) else layer for layer, edges in found]
    return sorted(layers, key=lambda each: abs(sum(each.speed))) * any(each.period for each in layers)


def _cover(pairs: Pairs, candidates: Sequence[Backdrop]) -> list[tuple[Backdrop, list[np.ndarray]]]:
    """Greedily, each layer is the one that explains most of the edges left. It comes with those, by pair."""
    rng = np.random.default_rng(0)
    edges = [_edges(first, rng) for first, _ in pairs]
    if not sum(map(len, edges)):
        return []

    def explained(layer: Backdrop) -> np.ndarray:
        found = []
        for (before, after), at in zip(pairs, edges, strict=True):
            move = layer.scrolled(after.origin, after.clock) - layer.scrolled(before.origin, before.clock)
            found.append(_matches(before, after, at, at - move)[0])
        return np.concatenate(found)

    candidates = [dataclasses.replace(each, rounding=rounding) for each in candidates for rounding in (NEAREST, (0, 0))]
    table, layers = np.array(list(map(explained, candidates))), list[tuple[Backdrop, list[np.ndarray]]]()
    left = np.ones(table.shape[1], bool)
    while len(layers) < _MAX_LAYERS:
        rough = candidates[(table & left).sum(1).argmax()]
        options = [dataclasses.replace(rough, rounding=each) for each in (NEAREST, *product(_ROUNDINGS, repeat=2))]
        layer = max(options, key=lambda each: (explained(each) & left).sum())
        if (newly := explained(layer) & left).mean() < _LEAST_SHARE:
            break
        by_pair = np.split(newly, np.cumsum([len(each) for each in edges])[:-1])
        layers.append((layer, [at[own] for at, own in zip(edges, by_pair, strict=True)]))
        left &= ~newly
    return layers


def _with_period(layer: Backdrop, pairs: Pairs, edges: Sequence[np.ndarray], others: Sequence[GreyFrame]) -> Backdrop:
    """The shortest with which its edges are found again in `others`, or else the longest."""
    along, counts = np.not_equal(layer.speed, 0), np.zeros((2, len(_PERIODS)))
    for other, ((first, _), at) in zip(others, cycle(zip(pairs, edges, strict=True))):
        at = at[:_PERIOD_SAMPLES]
        moved = at - (layer.scrolled(other.origin, other.clock) - layer.scrolled(first.origin, first.clock))
        for repeat in (0, 1):
            wrapped = np.where(along, moved % _PERIODS[:, None, None] + repeat * _PERIODS[:, None, None], moved)
            new = (wrapped != moved).any(-1)  # Or it would be found whatever the period.
            counts += [(each & new).sum(1) for each in _matches(first, other, at, wrapped)]
    shares = counts[0] / (counts[1] + _PERIOD_SAMPLES / 4)
    period = _PERIODS[(shares >= 0.8 * shares.max()).argmax() if shares.max() > 0.6 else -1]
    return dataclasses.replace(layer, period=int(period))


def _matches(before: GreyFrame, after: GreyFrame, at: np.ndarray, moved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether points look the same where they have `moved` [..., points, 2], and whether they are still in view."""
    inside = np.all((moved >= 0) & (moved < np.subtract(after.pixels.shape[::-1], 1)), axis=-1)
    differences = _corner(before.pixels, at) - _corner(after.pixels, (moved * inside[..., None]).astype(int))
    return inside & (np.abs(differences) <= _SAME).all(-1), inside


def _corner(pixels: np.ndarray, at: np.ndarray) -> np.ndarray:
    """[..., 3]: each point's pixel, and those to its right and below it."""
    return pixels[at[..., 1:] + (0, 0, 1), at[..., :1] + (0, 1, 0)].astype(int)


def _edges(frame: GreyFrame, rng: np.random.Generator) -> np.ndarray:
    """Those that show a move along either axis."""
    grey = frame.pixels.astype(np.int16)
    steps = np.minimum(*(np.abs(each - grey[:-1, :-1]) for each in (grey[1:, :-1], grey[:-1, 1:])))
    points = np.argwhere((steps > _EDGE) & ~frame.covered[:-1, :-1])
    return points[rng.permutation(len(points))[:_SAMPLES], ::-1]
