"""Checks that what the frames show in front of the ground lies in the entities' boxes."""

from collections.abc import Iterator, Sequence

import numpy as np

from agora_ray.data.captures.boxes import Box
from agora_ray.data.diagnostics.alignment import MIN_VIEWS
from agora_ray.data.diagnostics.frame_model import Foreground, LabelledViews, find_foreground
from agora_ray.data.diagnostics.notes import Note, SceneView
from agora_ray.world.entities.schema import Schema

_SIDE = 360
_CLUTTER = 0.04  # A frame with more than this share unexplained, as at night, says nothing about boxes.
_MIN_BOXES, _MAX_BOXES = 8, 150  # Of a kind.
_MARGIN = 1.0  # How far around a box to look, in its own sides.
_BLOCK = 12  # Pixels to a side of the squares in which overlays are sought.


def check_foreground(schema: Schema, views: Sequence[SceneView]) -> Iterator[Note]:
    if len(views) < MIN_VIEWS:
        return
    labelled = LabelledViews(schema, views, _SIDE)
    foreground = find_foreground(labelled)
    bare = foreground.known & (labelled.bodies == 0)
    clear = np.flatnonzero((foreground.differs & bare).sum((1, 2)) < _CLUTTER * bare.sum((1, 2)))
    if len(clear) < MIN_VIEWS:
        return
    notes = [note for kind in range(schema.world_kind) for note in _boxes(labelled, foreground, clear, kind)]
    yield from notes or _overlays(labelled, foreground, clear)  # What a box misses would be taken for an overlay.


def _boxes(labelled: LabelledViews, foreground: Foreground, clear: np.ndarray, index: int) -> Iterator[Note]:
    """Averages the foreground around a kind's boxes, which leaves the shape of its pictures."""
    kind = labelled.schema.kinds[index]
    found = [(view, box) for view in clear for box in labelled.boxes[view] if box.kind == index]
    cells = np.minimum(np.multiply(kind.size, labelled.scale).astype(int), 16)  # To each side of the box.
    if len(found) < _MIN_BOXES or cells.min() < 2:
        return
    found = found[:: len(found) // _MAX_BOXES + 1]
    shape = (cells * (1 + 2 * _MARGIN)).astype(int)
    seen, filled, boxes = np.zeros((3, *shape))
    for view, box in found:
        window, within = labelled.around(box, _MARGIN)
        place = np.floor((within + _MARGIN) * cells).astype(int)
        usable = foreground.known[view][window] & ((place >= 0) & (place < shape)).all(-1)
        usable &= ~_in_other_boxes(labelled, view, box, within)
        at = tuple(place[usable].T)
        np.add.at(seen, at, 1)
        np.add.at(filled, at, foreground.differs[view][window][usable])
        boxes[at] += 1
    known = boxes >= _MIN_BOXES
    share = filled / np.maximum(seen, 1) * known
    places = ((np.moveaxis(np.indices(shape), 0, -1) + 0.5) / cells - _MARGIN) * kind.size  # In the box's pixels.
    slack = 2 + 1 / labelled.scale  # Sprites have a margin, and these frames were scaled down.
    outside = ((places < -slack) | (places > kind.size + slack)).any(-1)
    if known[~outside].mean() < 0.8:
        return
    body, ever = share > 0.5, share > 0.2
    box_size = f"{kind.size[0]}x{kind.size[1]}"
    cell = kind.size / cells
    if (body & outside).sum() > max(0.15 * body.sum(), 3):
        least, most = places[body].min(0), places[body].max(0)
        width, height = extent = most - least + cell
        x, y = (least + most - kind.size) / 2
        text = f"its box of {box_size} is too small: raise `size` to {width:.0f}x{height:.0f} or more"
        if (extent < kind.size + 2 * slack).all():
            text = f"its pictures lie off its box, by ({x:.0f}, {y:.0f}) pixels: correct `anchor` or `camera`"
    elif body.any() and (2.5 * (extent := np.ptp(places[ever], axis=0) + cell + slack) < kind.size).all():
        text = f"its box of {box_size} is too large, and will collect haze: try {extent[0]:.0f}x{extent[1]:.0f}"
    elif share[~outside].max() < 0.1 and cells.min() >= 6:
        text = "nothing shows in its boxes: correct its position or `anchor`, unless it is meant to be invisible"
    else:
        return
    view, box = found[len(found) // 2]
    shown = labelled.views[view]
    yield Note(text, (kind.name,), shown.episode, shown.tick, box.id, view=shown)


def _in_other_boxes(labelled: LabelledViews, view: int, box: Box, within: np.ndarray) -> np.ndarray:
    pixels, covered = box.corner + within @ box.sides, np.zeros(within.shape[:2], bool)
    reach = (1 + _MARGIN) * np.abs(box.sides).sum()
    for other in labelled.boxes[view]:
        if other.id != box.id and np.abs(other.corner - box.corner).max() < reach + np.abs(other.sides).sum():
            covered |= (np.abs((pixels - other.corner) @ np.linalg.inv(other.sides) - 0.5) < 0.6).all(-1)
    return covered


def _overlays(labelled: LabelledViews, foreground: Foreground, clear: np.ndarray) -> Iterator[Note]:
    """An overlay is foreground that keeps to one place on the screen, away from every box."""
    moves = np.ptp(labelled.cameras, axis=0).any()
    if moves:  # While the camera rests, any flaw in the ground keeps to its place too.
        places = np.array(labelled.cameras)[clear] @ labelled.schema.projection * labelled.scale // _BLOCK
        clear = clear[np.unique(places, axis=0, return_index=True)[1]]
    unexplained = foreground.differs[clear] & (labelled.bodies[clear] == 0)
    for view, mask in zip(clear, unexplained, strict=True):
        for box in labelled.boxes[view]:
            mask[labelled.around(box, 0.3)[0]] = False
    if not moves:
        unexplained &= unexplained.mean(0) < 0.9  # What never changes under a fixed camera is scenery.
    starts = [np.arange(0, side, _BLOCK) for side in unexplained.shape[1:]]
    hit = np.add.reduceat(np.add.reduceat(unexplained, starts[0], 1, int), starts[1], 2) >= 3
    often = hit.mean(0)
    if often.max() < max(0.25, 5 / len(clear), 8 * often.mean()):
        return
    row, column = np.unravel_index(often.argmax(), often.shape)
    blocks = np.argwhere(often > often.max() / 2)
    blocks = blocks[(np.abs(blocks - (row, column)) <= (2, 8)).all(1), ::-1]
    region = np.minimum(np.array([blocks.min(0), blocks.max(0) + 1]) * _BLOCK, labelled.size) / labelled.scale
    x, y = region.mean(0)
    shown = labelled.views[clear[hit[:, row, column].argmax()]]
    text = (
        f"the frames show something near ({x:.0f}, {y:.0f}) that nothing in the scene explains, and it will smear: "
        "leave a HUD or a score out of the frames, since attributes are shown beside them, or list it as an entity"
    )
    yield Note(text, (), shown.episode, shown.tick, view=shown, region=region)
