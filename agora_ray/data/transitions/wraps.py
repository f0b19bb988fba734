"""Finds the kinds that leave by one edge and come in by the other, and fits when and where.

Whether one has left is a logistic regression, and where it lands a linear one. Both know its shape as it turns, since
many games test a corner and not the middle.
"""

from collections.abc import Sequence

import numpy as np

from agora_ray.models.dynamics.statistics import WRAP_SHARE
from agora_ray.models.dynamics.wraps import WRAP_TERMS, wrap_margin, wrap_terms
from agora_ray.world.entities.schema import Schema
from agora_ray.world.entities.trajectory import Trajectory

_LEAST_WRAPS = 5  # At each edge.
_RECALL, _PRECISION = 0.7, 0.4  # Wraps that no rule foretells so well are left to the networks, as respawns.
_STEADY = 0.05  # Of a teleport: how much a step may differ from the last, to be learned from.
_NEWTON_STEPS = 45
_RIDGE = 1e-3


def fit_wraps(
    schema: Schema, trajectories: Sequence[Trajectory], teleport: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`Statistics.wrap` and `wrap_rules`. `low` and `high` are [kinds, axes]."""
    lengths, rules = np.zeros(low.shape), np.zeros((*low.shape, 2, 2, WRAP_TERMS))
    near_edges = [_near_edges(schema, each, teleport, low, high) for each in trajectories]
    kind, values, steps, landing, wraps = map(np.concatenate, zip(*near_edges, strict=True))
    for index, axis in np.argwhere([wraps[kind == each].any(0) for each in range(len(low))]).tolist():
        for edge, bound in enumerate((low[index, axis], high[index, axis])):
            own = (kind == index) & (np.abs(values[:, axis] - bound) < wrap_margin(schema, teleport)[index])
            if (left := wraps[own, axis]).sum() < _LEAST_WRAPS:
                continue
            terms = wrap_terms(schema, kind[own], values[own], steps[own])[:, axis] / schema.pixel
            terms[:, 0] -= bound / schema.pixel
            beyond = _logistic_regression(terms, left)
            foretold = terms @ beyond > 0
            if (foretold & left).sum() < max(_RECALL * left.sum(), _PRECISION * foretold.sum()):
                lengths[index, axis], rules[index, axis] = 0, 0
                break
            rule = np.stack([beyond, _trimmed_regression(terms[left], landing[own, axis][left] / schema.pixel)])
            rule[:, 2] -= rule[:, 0] * bound / schema.pixel
            rules[index, axis, edge] = rule
            lengths[index, axis] = np.median(np.abs(landing - values[:, :2])[own, axis][left])
    return lengths, rules


def _near_edges(
    schema: Schema, trajectory: Trajectory, teleport: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Those rows' kinds, values, steps, next places, and whether they wrap along each axis."""
    kind, values, following = trajectory.kind, trajectory.values, trajectory.following
    steps = np.where((following >= 0)[:, None], values[following, :2] - values[:, :2], np.nan)
    is_long = np.abs(steps) > teleport[kind, None]
    wraps = is_long & ~is_long[:, ::-1] & (np.abs(steps) > WRAP_SHARE * (high - low)[kind])
    steps[is_long.any(1)] = np.nan
    last = np.full_like(steps, np.nan)
    last[following[following >= 0]] = steps[following >= 0]
    # A wrap hides the step that it took, which will have been like those before and after.
    later = np.where(wraps.any(1, keepdims=True), steps[following], steps)
    is_steady = np.abs(later - last).max(1) < _STEADY * teleport[kind]
    steps = np.where(np.isnan(steps), (last + later) / 2, steps)
    is_near = (
        np.minimum(values[:, :2] - low[kind], high[kind] - values[:, :2]) < wrap_margin(schema, teleport)[kind, None]
    )
    rows = is_near.any(1) & is_steady & np.isin(kind, kind[wraps.any(1)]) & (kind != schema.world_kind)
    return kind[rows], values[rows], steps[rows], values[following[rows], :2], wraps[rows]


def _logistic_regression(terms: np.ndarray, label: np.ndarray) -> np.ndarray:
    """By Fisher scoring. Its chance levels off below 1, since a game's rounding may put a body straight back."""
    weights, ridge, ceiling = np.zeros(terms.shape[1]), _RIDGE * np.eye(terms.shape[1]), 0.8
    for step in range(_NEWTON_STEPS):
        beyond = (1 + np.tanh(terms @ weights / 2)) / 2
        if step > _NEWTON_STEPS // 3:
            ceiling = min(label @ beyond / (beyond @ beyond + 1e-9), 0.999)
        slope = (1 - beyond) / (1 - ceiling * beyond)
        curvature = terms.T * (ceiling * beyond * (1 - beyond) * slope) @ terms + ridge
        weights += 0.5 * np.linalg.solve(curvature, terms.T @ ((label - ceiling * beyond) * slope) - ridge @ weights)
    return weights


def _trimmed_regression(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    kept = np.ones(len(target), bool)
    for _ in range(3):
        weights = np.linalg.lstsq(terms[kept], target[kept], rcond=1e-4)[0]
        errors = np.abs(terms @ weights - target)
        kept = errors <= np.quantile(errors, 0.9)
    return weights
