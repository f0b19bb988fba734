"""Checks that frames show their scenes at all, and the right way up."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from agora_ray.data.diagnostics.frame_model import BOX_CELLS, LabelledViews, prediction_errors
from agora_ray.data.diagnostics.notes import Note, SceneView, Severity, note_on_view
from agora_ray.world.entities.schema import Schema

MIN_VIEWS = 8
UNRELATED = (
    "the frames do not show what the scenes hold, so no picture can be learned from them: the spec's `projection`, "
    "`tile` or `camera` may be wrong (with no `camera`, the view follows the player), or they may be the video of "
    "another run or of another time"
)
_SIDE = 160
_NOISE = 10  # A squared error that compression alone may cause.
_BETTER, _FAR_BETTER = 0.75, 0.5  # Shares of the error of the scenes as they are.
_CLOSE, _UNRELATED = 0.15, 0.8  # Shares of a baseline's error. A close fit saves trying the flips.
_EXPLAINED = 0.3  # An error under this share of the frames' variance cannot be chance.
_FLIPPED_FRAMES = {
    (1,): "the frames are upside down: flip them, or if y goes up the screen, negate the last number of `projection`",
    (2,): "the frames are mirrored left to right: flip them, or negate the first number of `projection`",
    (1, 2): "the frames are upside down, rotated by 180 degrees: turn them, or correct the video's rotation flag",
}
_FLIPPED_MAPS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "the map is upside down: its first row lies at y = 0, so reverse its rows": partial(np.flip, axis=1),
    "the map is mirrored left to right: its first column lies at x = 0, so reverse each row": partial(np.flip, axis=2),
    "the map is upside down and mirrored: reverse its rows and its columns": partial(np.flip, axis=(1, 2)),
    "the map is transposed: it is indexed [y, x], with a row for each y": lambda tiles: tiles.swapaxes(1, 2),
}


def is_blank(pixels: np.ndarray) -> bool:
    return all(np.ptp(pixels[..., channel]) < 10 for channel in range(3))


def check_alignment(schema: Schema, views: Sequence[SceneView]) -> Note | None:
    """The likeliest cause, if the frames do not fit their scenes."""
    blank = [each for each in views if is_blank(each.pixels)]
    if blank and len(blank) >= 0.2 * len(views):
        colour = "black" if blank[0].pixels.max() < 24 else "of one plain colour"
        cure = "take each frame after the game has drawn it"
        if len(blank) < len(views):
            return note_on_view(
                schema, blank[0], f"some of the frames are {colour}, and will blur the pictures: {cure}"
            )
        text = f"the frames are all {colour}, so no picture can be learned from them: {cure}"
        return note_on_view(schema, blank[0], text, Severity.MISTAKE)
    if len(views) < MIN_VIEWS:
        return None
    labelled = LabelledViews(schema, views, _SIDE)
    bodies, colours, stacks = labelled.bodies, labelled.colours, labelled.stacks()
    # Empty cells count as tiles here. A backdrop could learn the true map by heart, and so hide a wrong one.
    parts = labelled.tile_parts(4) if schema.spec.tiles else labelled.backdrop()
    ground = stacks * 31 + parts
    errors = prediction_errors(ground, bodies, colours).mean((1, 2))

    content, shift = np.where(bodies > 0, (bodies - 1) // BOX_CELLS**2 + 2, stacks), len(views) // 2
    differ = content != np.roll(content, shift, 0)
    varied = (differ.sum((1, 2)) > 0.5 * (bodies > 0).sum((1, 2))).sum() >= MIN_VIEWS

    def unrelatedness(ground: np.ndarray, colours: np.ndarray) -> float:
        """The error with each frame's own scene over that with another's, where the two scenes differ."""
        own, other = (prediction_errors(np.roll(ground, by, 0), np.roll(bodies, by, 0), colours) for by in (0, shift))
        ratio = (own[differ].mean() + _NOISE) / (other[differ].mean() + _NOISE)
        # In few episodes the backdrop learns things that stand still by heart, and then any scene fits.
        if own.mean() + _NOISE < _EXPLAINED * colours.var(0, np.float32).sum(-1).mean():
            return min(ratio, _EXPLAINED)
        gains = ((other - own) * differ).sum((1, 2))[differ.any((1, 2))]
        return ratio if (gains > 0).mean() > 0.6 else 1

    as_given = unrelatedness(ground, colours) if varied else 0
    others: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    if as_given > _CLOSE or not varied:
        others |= {text: (ground, np.flip(colours, axes)) for axes, text in _FLIPPED_FRAMES.items()}
    if schema.spec.tiles and (others or errors.mean() > _CLOSE * colours[:, ::3, ::3].var((0, 1, 2)).sum()):
        others |= {text: (labelled.stacks(change) * 31 + parts, colours) for text, change in _FLIPPED_MAPS.items()}
    if others:
        by_text = {text: prediction_errors(each, bodies, shown).mean((1, 2)) for text, (each, shown) in others.items()}
        best = min(by_text, key=lambda text: by_text[text].mean())
        gains, share = errors - by_text[best], (by_text[best].mean() + _NOISE) / (errors.mean() + _NOISE)
        if share < _BETTER and (gains > 0).mean() > 0.7 and not (varied and unrelatedness(*others[best]) > _BETTER):
            severity = Severity.MISTAKE if share < _FAR_BETTER else Severity.NOTE
            return note_on_view(schema, views[gains.argmax()], best, severity)
    # Around a player who stands still, frames hardly differ, and the tiles' own error hides what does.
    stands = schema.spec.tiles and not schema.spec.camera and not np.ptp(labelled.cameras, axis=0).any()
    return note_on_view(schema, views[errors.argmax()], UNRELATED) if as_given > _UNRELATED and not stands else None
