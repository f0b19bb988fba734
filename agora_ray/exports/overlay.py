"""Compares the tables with the video: in a picture for the user, and by a search for the lag."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from agora_ray.exports.runs import Run
from agora_ray.traces.translation import translate
from agora_ray.world.spec import PLAYER

_WIDTH, _COLUMNS, _SHOWN = 480, 3, 6
_SAMPLES, _LAGS, _PATCH = 40, 15, (12, 12)
_CLEARLY = 1.2  # How much better another lag must fit to be named.
_PLAYER, _OTHER, _GRID = "#39ff14", "#ff2fd6", "#ffffff50"


def _placed(run: Run, view: Path, step: int, points: np.ndarray) -> np.ndarray:
    """Points of the world as pixels [N, 2] of the spec's frame."""
    survey, spec = run.survey, run.survey.spec
    own = np.stack([points.real, points.imag], -1) * survey.side + survey.corner
    return (own - run.camera(view, step)) @ np.array(spec.projection) + np.divide(spec.frame, 2)


def _boxes(run: Run, view: Path, step: int) -> Iterator[tuple[str, bool, np.ndarray]]:
    """Each entity's kind, whether it is a player, and its corners."""
    spec, moment = run.survey.spec, run.trace[step]
    for thing in moment.bodies.values():
        kind = spec.kinds[thing.kind]
        corner = _placed(run, view, step, np.array(thing.point)) - (kind.anchor or np.divide(kind.size, 2))
        yield kind.name, kind.role == PLAYER, np.array([corner, corner + kind.size])
    for thing in moment.shots.values():
        weapon = spec.weapons[thing.kind]
        half = np.outer((-0.5, 0.5), weapon.size or 0)
        yield weapon.name, False, _placed(run, view, step, np.array(thing.point)) + half


def sample(run: Run, view: Path) -> dict[int, Image.Image]:
    """Frames from all over the run, by step, at the size of the spec's."""
    steps = np.unique(np.linspace(0, len(run.trace) - 1, _SAMPLES + 2).astype(int)[1:-1]).tolist()
    stills = zip(steps, run.stills(view, steps), strict=True)
    return {
        step: Image.fromarray(np.asarray(each.frame)).resize(run.survey.spec.frame) for step, each in stills if each
    }


def draw_sheet(run: Run, view: Path, frames: dict[int, Image.Image]) -> Image.Image:
    spec, steps = run.survey.spec, list(frames)[:: max(len(frames) // _SHOWN, 1)][:_SHOWN]
    scale = _WIDTH / max(spec.frame)
    width, height = (max(round(side * scale), 1) for side in spec.frame)
    sheet = Image.new("RGB", (_COLUMNS * (width + 2), -(-len(steps) // _COLUMNS) * (height + 2)))
    solid = np.array([tile.half > 0 for tile in translate(run.survey, 3).tiles])
    for index, step in enumerate(steps):
        pen = ImageDraw.Draw(picture := frames[step].resize((width, height)), "RGBA")
        tiles = run.trace[step].tiles
        for y, x in np.argwhere(solid[tiles]) if tiles is not None else ():
            corners = _placed(run, view, step, complex(x + 1, y + 1) + np.array([0, 1, 1 + 1j, 1j])) * scale
            pen.polygon(corners.ravel().tolist(), outline=_GRID)
        for name, player, box in _boxes(run, view, step):
            pen.rectangle((box * scale).ravel().tolist(), outline=_PLAYER if player else _OTHER)
            pen.text((box[0] * scale - (0, 12)).tolist(), name, "white", stroke_width=1, stroke_fill="black")
        pen.text((4, 2), f"tick {run.first + step * run.survey.thinning}", "white", stroke_width=1, stroke_fill="black")
        sheet.paste(picture, (index % _COLUMNS * (width + 2), index // _COLUMNS * (height + 2)))
    return sheet


def better_lag(run: Run, view: Path, frames: dict[int, Image.Image]) -> int | None:
    """The `video_lag` at which the boxes hold their entities clearly better than at the spec's."""
    lags = range(-_LAGS, _LAGS + 1)
    inner = {step: frame for step, frame in frames.items() if _LAGS <= step < len(run.trace) - _LAGS}
    scores = {lag: _sharpness(run, view, [(step - lag, frame) for step, frame in inner.items()]) for lag in lags}
    best = max(lags, key=scores.__getitem__)
    return run.survey.spec.video_lag + best * run.survey.thinning if scores[best] > _CLEARLY * scores[0] else None


def _sharpness(run: Run, view: Path, frames: Sequence[tuple[int, Image.Image]]) -> float:
    """Boxes that lie on their entities average to a picture of the kind, and others to a blur."""
    patches = defaultdict(list)
    for step, frame in frames:
        for name, player, box in _boxes(run, view, step) if run.camera(view, step) else ():
            box = box.mean(0) + 1.5 * (box - box.mean(0))
            # A camera that follows a player has it in the middle at any lag.
            if (run.survey.spec.camera or not player) and (box >= 0).all() and (box <= frame.size).all():
                patches[name].append(np.asarray(frame.resize(_PATCH, Image.Resampling.BOX, tuple(box.ravel()))))
    kept = [each for each in patches.values() if len(each) >= 8]
    return sum(len(each) * np.mean(each, 0).var((0, 1)).sum() for each in kept) / max(sum(map(len, kept)), 1)
