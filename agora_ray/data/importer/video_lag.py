"""Estimates by how many ticks a video lags its tables.

Each frame scores each lag in two ways. At the right lag, the patches around bodies of one kind look alike, and between
two frames the ground shifts as far as the camera did.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from agora_ray import adapter
from agora_ray.data.captures.boxes import cameras_of, to_pixels
from agora_ray.data.diagnostics.notes import SceneView
from agora_ray.world.entities.schema import Schema

_PAIRS = 48  # Of frames to compare.
# A step is a tick, or in a game that is faster than this, as many as bring it down to that rate.
_STEP_RATE = 32
_APART = 6  # Steps between the frames of a pair.
_MAX_LAG = 30  # Steps, each way.
_MAX_BODIES = 12  # In a frame.
_MIN_Z = 3  # Standard errors by which another lag must score better.
_MARGIN = 0.05  # And by this share of its peak's height, since a body that never turns looks alike at any small lag.
_PATCH = np.stack(np.meshgrid(*[np.linspace(-0.7, 0.7, 9)] * 2), -1).reshape(-1, 2)  # In a kind's sizes.
_GROUND = np.random.default_rng(0).random((500, 2))  # In a frame's sizes. A grid could miss every edge of the tiles.


def _step_ticks(spec: adapter.Spec) -> int:
    return math.ceil(spec.tick_rate / _STEP_RATE)


def ticks_to_compare(spec: adapter.Spec, ticks: Sequence[int]) -> set[int]:
    """Pairs, spread over the rising `ticks` with jitter, since a game may act only on every third tick."""
    shares = (np.arange(_PAIRS) + np.random.default_rng(0).random(_PAIRS)) / _PAIRS
    firsts = np.take(ticks, (shares * max(len(ticks) - _APART, 0)).astype(int))
    seconds = np.take(ticks, np.searchsorted(ticks, firsts + _APART * _step_ticks(spec)), mode="clip")
    return {*firsts.tolist(), *seconds.tolist()}


def find_lags(schema: Schema, views: Sequence[SceneView]) -> tuple[int, int]:
    """The further lag of the first half of the views, and of the second: 0, unless another is clearly better."""
    if len(views) < 2:
        return 0, 0
    step, longest = _step_ticks(schema.spec), max(len(view.episode.trajectory) for view in views)
    positive = np.arange(0, min(_MAX_LAG * step, longest // 4) + 1, math.ceil(step / 4))
    lags = np.union1d(positive, -positive)
    scorer = _LagScorer(schema, views, lags)
    scores = np.nan_to_num(scorer.likeness() + np.array([scorer.steadiness(index) for index in range(len(views))]))
    halves = np.array_split(scores, 2)
    early, late, overall = (int(part.sum(0).argmax()) for part in (*halves, scores))
    if not (_beats(halves[0], early, late) and _beats(halves[1], late, early)):
        zero = len(lags) // 2
        early = late = overall if _beats(scores, overall, zero) else zero
    return int(lags[early]), int(lags[late])


def _beats(scores: np.ndarray, one: int, other: int) -> bool:
    gains = scores[:, one] - scores[:, other]
    totals = scores.sum(0)
    return bool(gains.sum() > max(_MIN_Z * np.linalg.norm(gains), _MARGIN * (totals[one] - np.median(totals)), 1e-3))


class _LagScorer:
    def __init__(self, schema: Schema, views: Sequence[SceneView], lags: np.ndarray) -> None:
        self._schema, self._views, self._lags = schema, views, lags
        self._cameras = [cameras_of(schema, self._track(view, view.player)) for view in views]  # Each is [lags, 2].

    def likeness(self) -> np.ndarray:
        """[views, lags]: how far each frame's boxes agree with those of the same kinds in other frames."""
        shape = len(self._views), len(self._lags)
        patches: dict[int, np.ndarray] = {}  # By kind.
        counts = np.zeros(self._schema.world_kind)
        for index, view in enumerate(self._views):
            for kind, places in self._nearest(index):
                size, anchor = self._schema.kinds[kind].size, self._schema.kinds[kind].anchor
                middles = to_pixels(self._schema, places, self._cameras[index])
                middles += np.divide(size, 2) - anchor if anchor else 0
                colours = self._colours(view, middles[:, None] + _PATCH * size)
                # A body that is out of sight at some lags would make the others look better.
                if np.isfinite(colours).all((1, 2)).mean() > 0.5:
                    patch = (colours - colours.mean(1, keepdims=True)).reshape(len(self._lags), -1)
                    if kind not in patches:
                        patches[kind] = np.zeros((*shape, patch.shape[1]), np.float32)
                    patches[kind][index] += np.nan_to_num(patch)
                    counts[kind] += 1
        scores = np.zeros(shape)
        for kind, own in patches.items():
            scores += (own * (own.sum(0) - own)).mean(-1) / counts[kind]
        return scores

    def steadiness(self, index: int) -> np.ndarray:
        """[lags]: how little the ground changes until a later frame, once the camera's move is undone."""
        view, apart = self._views[index], _APART * _step_ticks(self._schema.spec)
        for later, other in enumerate(self._views):
            if other.episode is view.episode and other.tick - view.tick in (apart, apart + 1):
                shifts = (self._cameras[index] - self._cameras[later]) @ self._schema.projection
                places = _GROUND * self._schema.spec.frame
                errors = np.square(self._colours(view, places) - self._colours(other, places + shifts[:, None]))
                if (seen := np.isfinite(errors).sum((1, 2))).all():
                    return -np.nansum(errors, (1, 2)) / seen
        return np.zeros(len(self._lags))

    def _track(self, view: SceneView, entity: int) -> np.ndarray:
        """[lags, columns]: the entity's values as this frame would show them at each lag, or NaN."""
        trajectory = view.episode.trajectory
        ticks = np.clip(view.tick - self._lags, 0, len(trajectory) - 1)
        start, end = trajectory.starts[[ticks.min(), ticks.max() + 1]]
        rows = start + np.flatnonzero(trajectory.id[start:end] == entity)
        age = ticks - trajectory.tick[rows[0]]
        lives = (age >= 0) & (age < len(rows))
        return np.where(lives[:, None], trajectory.values[rows.take(age, mode="clip")], np.nan)

    def _nearest(self, index: int) -> Iterator[tuple[int, np.ndarray]]:
        """The kinds of the bodies nearest to the camera, and their places [lags, 2]."""
        view = self._views[index]
        trajectory = view.episode.trajectory
        rows = np.arange(trajectory.starts[view.tick], trajectory.starts[view.tick + 1] - 1)
        distances = np.linalg.norm(trajectory.values[rows, :2] - self._cameras[index][len(self._lags) // 2], axis=1)
        for row in rows[distances.argsort()[:_MAX_BODIES]]:
            yield int(trajectory.kind[row]), self._track(view, trajectory.id[row])[:, :2]

    def _colours(self, view: SceneView, pixels: np.ndarray) -> np.ndarray:
        """[..., 3] at pixels [..., 2] of the spec's frame, and NaN outside it."""
        height, width, _ = view.pixels.shape
        x, y = (pixels[..., axis] * side / self._schema.spec.frame[axis] for axis, side in enumerate((width, height)))
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        places = np.where(inside, np.floor(y) * width + np.floor(x), 0).astype(int)
        colours = view.pixels.reshape(-1, 3).take(places, 0).astype(np.float32)
        colours[~inside] = np.nan
        return colours
