"""A decision tree for each pose, whose leaves are pictures. training/sprite_layer/variants.py grows them.

They stand for what a game draws and does not report: the frames of an animation, a flip, a flash or a tile's edges.
"""

import numpy as np

from agora_ray.models.sprite_layer.placements import Placements, Shown
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import ANGLE, HEALTH
from agora_ray.world.entities.spec import EntitySpec

COUNTERS = 3  # The first features count ticks or tiles, and a split may take one modulo a period.
_OWN = 9
_AROUND = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)])


def feature_count(spec: EntitySpec) -> int:
    return _OWN + 2 * (spec.schema.columns - HEALTH) + 3 * spec.schema.world_kind


def features_of(spec: EntitySpec, shown: Shown, sprites: Placements, on_screen: np.ndarray) -> np.ndarray:
    """[sprites, features]. Entities, tiles and backdrops each have their own. `on_screen` [entities, 2] is exact."""
    features, kinds = np.zeros((len(sprites.group), feature_count(spec)), np.float32), spec.schema.world_kind
    features[:, 0] = shown.clock
    features[sprites.group < 0, _OWN : _OWN + len(shown.status)] = shown.status
    if (rows := sprites.are_entities(spec.schema.world_kind)).any():
        own, places = sprites.source[rows], points(shown.values)
        gaps, step = places - places[own, None], shown.step[own]
        others = (shown.kind == np.arange(kinds)[:, None]) & (np.arange(len(places)) != own[:, None, None])
        nearest = np.where(others, np.abs(gaps)[:, None], np.inf).argmin(-1)
        ways, age = np.take_along_axis(gaps, nearest, 1), shown.status_age[own, None]
        # Of the nearest of each kind: the way to it, and which of the two has scored or been hurt last.
        by_kind = np.stack([np.angle(ways, deg=True), np.abs(ways), np.sign(age - shown.status_age[nearest])], -1)
        by_kind = (by_kind * others.any(-1)[..., None]).reshape(len(own), -1)
        motion = [np.nan_to_num(shown.values[own, ANGLE]) % 360, step.real, step.imag, np.abs(step), on_screen[own] % 1]
        amounts = np.nan_to_num(shown.values[own, HEALTH:])
        columns = np.column_stack([shown.mode_age[own], shown.age[own], *motion, amounts, age, by_kind])
        features[rows, 1 : 1 + columns.shape[1]] = columns
    if (rows := sprites.group >= kinds).any():
        layer, y, x = np.unravel_index(sprites.source[rows], shown.tiles.shape)
        around = (np.stack([y, x], 1)[:, None] + _AROUND).clip(0, np.subtract(shown.tiles.shape[1:], 1))
        alike = shown.tiles[layer[:, None], around[..., 0], around[..., 1]] == shown.tiles[layer, y, x, None]
        features[rows, 1:8] = np.column_stack([x, y, (x + y) % 2, alike])
    return features


def tested(features: np.ndarray, period: np.ndarray) -> np.ndarray:
    return np.where(period > 0, features % np.maximum(period, 1), features)


class Variants:
    """`splits` [splits, 4] are each a picture, a feature, a period or 0, and a threshold.

    They are tried in turn. A sprite of that picture whose feature is above the threshold takes the split's own picture.
    """

    def __init__(self, spec: EntitySpec, splits: np.ndarray, pictures: int) -> None:
        """`pictures` is how many come before the splits' own."""
        self.splits, self._pictures = splits.reshape(-1, 4), pictures
        parents, self._feature = self.splits[:, :2].T.astype(int)
        in_range = (parents < pictures + np.arange(len(parents))) & (self._feature < feature_count(spec))
        if not (in_range & (parents >= 0) & (self._feature >= 0)).all():
            raise ValueError("a split names a picture or a feature that it cannot have")
        self.roots = np.arange(pictures + len(parents))  # By picture, the pose's own.
        self._first, self._next = np.full(len(self.roots), -1), np.full(len(parents), -1)
        for split, parent in enumerate(parents.tolist()):
            self.roots[pictures + split] = self.roots[parent]
        for split, parent in reversed([*enumerate(parents.tolist())]):
            self._next[split], self._first[parent] = self._first[parent], split

    def choose(self, roots: np.ndarray, features: np.ndarray) -> np.ndarray:
        picture, pending = roots.copy(), self._first[roots]
        while len(rows := np.flatnonzero(pending >= 0)):
            split = pending[rows]
            above = tested(features[rows, self._feature[split]], self.splits[split, 2]) > self.splits[split, 3]
            picture[rows[above]] = self._pictures + split[above]
            pending[rows] = np.where(above, self._first[self._pictures + split], self._next[split])
        return picture
