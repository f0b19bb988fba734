"""Predicts frames from their scenes with tables of colours, which take milliseconds to fit.

Each pixel gets a label for the ground under it, and one for the part of a box that it lies in. A label's colour is the
mean or median of its pixels. If scenes and frames belong together, that predicts the frames well.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from agora_ray.data.captures.boxes import Box, boxes_in_view, camera_at, cells_at, scaled_size, tile_stacks
from agora_ray.data.diagnostics.notes import SceneView
from agora_ray.world.entities.schema import Schema

BOX_CELLS, _TILE_PARTS = 8, 32  # To a side.
_LABELS, _COARSE_LABELS = 262_139, 65_521  # Ground labels are hashed to this many, a prime.


class LabelledViews:
    """Arrays are [views, height, width, ...], with at most `longest_side` pixels to a side."""

    def __init__(self, schema: Schema, views: Sequence[SceneView], longest_side: int) -> None:
        self.schema, self.views = schema, views
        self.size = scaled_size(schema.spec, min(longest_side, max(schema.spec.frame)))
        self.scale = np.divide(self.size, schema.spec.frame)
        scaled = (Image.fromarray(each.pixels).resize(self.size, Image.Resampling.BOX) for each in views)
        self.colours = np.stack([np.asarray(each) for each in scaled])
        self.cameras = [camera_at(schema, each.episode.trajectory, each.tick, each.player) for each in views]
        self.boxes = [
            boxes_in_view(schema, each.episode.trajectory, each.tick, camera)
            for each, camera in zip(views, self.cameras, strict=True)
        ]
        self._cells = [cells_at(schema, camera, self.size).astype(np.float32) for camera in self.cameras]
        self.bodies = np.zeros(self.colours.shape[:3], np.int32)  # 0 outside every box.
        for labels, boxes in zip(self.bodies, self.boxes, strict=True):
            for box in boxes:
                window, within = self.around(box)
                inside = ((within >= 0) & (within < 1)).all(-1)
                cells = (within[inside] * BOX_CELLS).astype(int) @ (1, BOX_CELLS)
                labels[window][inside] = 1 + box.kind * BOX_CELLS**2 + cells

    def around(self, box: Box, margin: float = 0) -> tuple[tuple[slice, slice], np.ndarray]:
        """The window of a frame that holds a box, and where in the box each of its pixels lies."""
        outline = box.outline(margin) * self.scale
        (left, top), (right, bottom) = (
            each.clip(0, self.size).astype(int) for each in (np.floor(outline.min(0)), np.ceil(outline.max(0)))
        )
        places = (np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), -1) + 0.5) / self.scale
        return (slice(top, bottom), slice(left, right)), (places - box.corner) @ np.linalg.inv(box.sides)

    def stacks(self, change: Callable[[np.ndarray], np.ndarray] = lambda tiles: tiles) -> np.ndarray:
        """The tiles under each pixel, if each map had this `change`."""
        if not self.schema.spec.tiles:
            return np.zeros_like(self.bodies)
        maps = (change(each.episode.trajectory.tiles_at(each.tick)) for each in self.views)
        return np.stack([tile_stacks(self.schema, *pair) for pair in zip(maps, self._cells, strict=True)])

    def tile_parts(self, most: int) -> np.ndarray:
        """Which part of its tile each pixel lies in, with up to `most` parts to a side."""
        count = int(np.clip(self.schema.spec.tile / self.schema.pixel * self.scale[0], 1, most))
        parts = [((cells - np.floor(cells)) * count).astype(np.int32) for cells in self._cells]
        return np.stack([each[..., 0] + count * each[..., 1] for each in parts])

    def backdrop(self) -> np.ndarray:
        """Labels for a backdrop that stays with the view or one that scrolls, whichever predicts the frames better."""
        fixed = np.broadcast_to(np.arange(self.bodies[0].size).reshape(self.bodies[0].shape), self.bodies.shape)
        shifts = np.rint(np.array(self.cameras) @ self.schema.projection * self.scale).astype(int)
        if not np.ptp(shifts, axis=0).any():
            return fixed
        y, x = np.indices(self.bodies[0].shape)
        scrolling = np.stack([(x + across) // 2 + 521 * ((y + down) // 2) for across, down in shifts])
        some = np.s_[:, ::2, ::2]
        bodies, colours = self.bodies[some], self.colours[some]
        return min(fixed, scrolling, key=lambda ground: prediction_errors(ground[some], bodies, colours).mean())


def prediction_errors(ground: np.ndarray, bodies: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The squared error of each pixel, with the even frames predicted from the odd ones and the reverse."""
    errors, halves = np.zeros(bodies.shape, np.float32), (np.s_[0::2], np.s_[1::2])
    # Pixels in boxes get a label of their own, so that they stay out of the ground's means.
    ground, count = ground % _COARSE_LABELS, bodies.max() + 1
    bare = np.where(bodies, _COARSE_LABELS, ground)
    for fitted, tested in (halves, halves[::-1]):
        means = _means(bare[fitted], colours[fitted], _COARSE_LABELS + 1)
        errors[tested] = _squared(means.take(ground[tested], 0) - colours[tested])
        boxed = bodies[fitted] > 0
        means = _means(bodies[fitted][boxed], colours[fitted][boxed], count)
        boxed = bodies[tested] > 0
        labels, if_clear = bodies[tested][boxed], errors[tested][boxed]
        if_opaque = _squared(means[labels] - colours[tested][boxed])
        errors[tested][boxed] = np.where(np.bincount(labels, if_opaque - if_clear)[labels] < 0, if_opaque, if_clear)
    return errors


def _squared(differences: np.ndarray) -> np.ndarray:
    return np.square(differences) @ np.ones(3, np.float32)


def _means(labels: np.ndarray, colours: np.ndarray, count: int) -> np.ndarray:
    """[count, 3]. A label without pixels gets the mean of all."""
    labels = labels.ravel()
    sums = np.stack([np.bincount(labels, colours[..., channel].ravel(), count) for channel in range(3)])
    counts = np.bincount(labels, minlength=count)
    overall = sums.sum(1, keepdims=True) / max(len(labels), 1)
    return np.where(counts, sums / np.maximum(counts, 1), overall).T.astype(np.float32, order="C")


class Foreground(NamedTuple):
    """Each is bool [views, height, width]."""

    known: np.ndarray  # Whether the ground there was seen often enough, outside boxes.
    differs: np.ndarray  # Whether the frame shows something other than that ground.


def find_foreground(views: LabelledViews) -> Foreground:
    stacks = views.stacks()
    ground, bare = np.zeros(stacks.shape, np.int64), views.bodies == 0
    if (stacks <= 1).any():
        ground += views.backdrop() % _LABELS
    if (stacks > 1).any():
        ranks = np.searchsorted(np.unique(stacks[:, ::2, ::2]), stacks)
        ground = np.where(stacks > 1, _LABELS + ranks * _TILE_PARTS**2 + views.tile_parts(_TILE_PARTS), ground)
    counts = np.bincount(ground[bare], minlength=ground.max() + 1)
    middles = np.minimum(np.cumsum(counts) - (counts + 1) // 2, bare.sum() - 1)
    differs = np.zeros(bare.shape, bool)
    for channel in np.moveaxis(views.colours, -1, 0) if bare.any() else ():
        # One sort puts each label's values in order, with its median in the middle.
        medians = (np.sort(ground[bare] * 256 + channel[bare])[middles] % 256).astype(np.int16)
        least, most = (_of_neighbours(pick, medians[ground]) for pick in (np.minimum, np.maximum))
        differs |= (channel < least - 32) | (channel > most + 32)
    known = counts[ground] >= 5
    return Foreground(known, differs & known)


def _of_neighbours(pick: np.ufunc, pictures: np.ndarray) -> np.ndarray:
    """Over 3x3 pixels, since a game may round an edge to the next pixel."""
    padded = np.pad(pictures, ((0, 0), (1, 1), (1, 1)), "edge")
    rows = pick(pick(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
    return pick(pick(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:])
