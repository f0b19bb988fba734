"""Guesses which examples have most to teach, before anything has been trained on them."""

import numpy as np

from agora_ray.data.transitions.dataset import STEADY
from agora_ray.models.dynamics.laws import Laws
from agora_ray.models.dynamics.phases import Phase
from agora_ray.training.dynamics.examples import Examples
from agora_ray.world.entities.schema import ANGLE, Schema

_NEAR_MISSES = 0.7, 0.2, 0.1  # Of an example's surprise, for each tick before it.


def surprise_of(schema: Schema, laws: Laws, examples: Examples) -> np.ndarray:
    """From 0 to 1: how unlike both its own last change and its group's usual one each outcome is."""
    surprise, rows = np.zeros(len(examples), np.float32), examples.dataset.transitions.rows
    group, groups = np.searchsorted(laws.groups, examples.keys), len(laws.groups)
    sizes = np.maximum(np.bincount(group, minlength=groups), 1)
    for head, column in enumerate(laws.columns.tolist()):
        if not laws.chosen[group[:1] if sizes.max() == len(group) else slice(None), head].any():
            continue
        change, tolerance = examples.changes(np.array([column]))[:, 0], laws.tolerance[group, head]
        last = rows["changes"][examples.queries.index, column] if column < examples.goes else 0
        unusual = np.abs(change - last) > (tolerance if column <= ANGLE else STEADY * np.abs(last))
        if column > ANGLE:  # Health that regenerates changes on every tick, and would hide its wounds.
            is_steady = np.bincount(group, unusual, groups) < np.bincount(group, change != 0, groups)
            unusual = np.where(is_steady[group], unusual, change != 0)
        rarity = laws.chosen[:, head] / (1 + 30 * np.bincount(group, unusual, groups) / sizes)
        np.maximum(surprise, unusual * rarity[group], out=surprise, casting="unsafe")
    if examples.phase == Phase.BIRTHS:
        return surprise
    # The ticks before a surprise are near misses, from which its exact condition is learned.
    by_row, surprising = np.zeros(len(rows), np.float32), np.flatnonzero(surprise)
    earlier = examples.queries.index[surprising]
    for part in _NEAR_MISSES:
        earlier = examples.dataset.previous[earlier]
        by_row[earlier] = np.maximum(by_row[earlier], part * surprise[surprising])
    touches = _touches(schema, examples)
    share = np.bincount(group, surprise) / np.maximum(np.bincount(group, touches), 1)
    touching = np.minimum(2 * share, 0.3, dtype=np.float32)[group] * touches
    return np.maximum.reduce([surprise, by_row[examples.queries.index], touching])


def sample_by(surprise: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """About `limit` examples by surprise and as many evenly, the same every time. Also how many each stands for."""
    spread = surprise + 1e-9
    chance = np.minimum(limit * (spread / spread.sum() + 1 / len(spread)), 1)
    sample = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
    return sample, 1 / chance[sample].astype(float)


def _touches(schema: Schema, examples: Examples) -> np.ndarray:
    """Whether each one's nearest player, or its nearest other, is of another kind and nearly touches it."""
    transitions, index = examples.dataset.transitions, examples.queries.index
    kind, place = transitions.rows["kind"], transitions.outcome[:, :2]
    own_kind, own_place = kind[index], place[index]
    touches, reach = np.zeros(len(index), bool), 1.4 * schema.half_size.max(1).astype(np.float32)
    for other in transitions.neighbours[index, :2].T:
        other_kind = kind[other]
        near = np.abs(place[other] - own_place).max(1) < reach[other_kind] + reach[own_kind]
        touches |= near & (other >= 0) & (other_kind != own_kind)
    return touches
