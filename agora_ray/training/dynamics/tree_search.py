"""Grows a decision tree for each outcome, greedily, while a split gains more than it takes to describe."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from agora_ray.models.dynamics.features import Featurizer
from agora_ray.models.dynamics.laws import Laws
from agora_ray.models.dynamics.trees import Trees, tree_columns
from agora_ray.training.dynamics.examples import Examples
from agora_ray.training.dynamics.splits import best_split
from agora_ray.training.dynamics.surprise import sample_by, surprise_of
from agora_ray.world.entities.schema import Schema

_GROWN_ON, _TESTED_ON = 16_000, 5000  # Examples of each sort: ordinary, and not.
_CHUNK = 4096
_MAX_NODES = 80
_SETTLED, _USEFUL = 0.004, 0.9  # Brier scores over the prior's.
_LEAST_EVENTS = 20  # Held out, to settle a head.


class _Table(NamedTuple):
    columns: np.ndarray  # [examples, columns]
    fits: np.ndarray  # bool [examples, heads, laws + 1]
    weight: np.ndarray


class _Node(NamedTuple):
    column: int
    interval: tuple[float, float]
    child: int
    chance: float


def fit_trees(schema: Schema, featurizer: Featurizer, laws: Laws, every: Examples, held_out: np.ndarray) -> Trees:
    """`held_out` is by episode."""
    priors = np.concatenate([laws.prior[..., : laws.count], laws.prior[..., laws.count :].sum(-1, keepdims=True)], -1)
    outcomes, roots = np.argsort(priors, kind="stable"), np.zeros(priors.shape, int)
    nodes, settled, rng = [_Node(-1, (0, 0), 0, 0.0)], np.zeros(priors.shape[:2], bool), np.random.default_rng(0)

    def trees(own: Any = ()) -> Trees:
        return Trees(
            outcomes[own], roots[own], settled[own], np.array([len(every)]), *map(np.array, zip(*nodes, strict=True))
        )

    for group, key in enumerate(laws.groups.tolist()):
        examples = every.take(np.flatnonzero(every.keys == key))
        held = held_out[examples.dataset.episode[examples.world]]
        if held.all() or not len(heads := np.flatnonzero(laws.chosen[group])):
            continue
        surprise = surprise_of(schema, laws, examples)
        grown_on, tested_on = (
            _table(featurizer, laws, examples.take(own), surprise[own], limit)
            for own, limit in ((np.flatnonzero(~held), _GROWN_ON), (np.flatnonzero(held | ~held.any()), _TESTED_ON))
        )
        for head in heads.tolist():
            first, order = len(nodes), outcomes[group, head]
            fits = grown_on.fits[:, head, order]
            label = np.where(fits.any(1), len(order) - 1 - fits[:, ::-1].argmax(1), -1)  # The commonest that fits.
            for turn in np.unique(label[label >= 0]).tolist():
                # Where it would do as well as a commoner outcome, it does not matter which is taken.
                rows = np.flatnonzero((label == turn) | (label > turn) & ~fits[:, turn])
                roots[group, head, turn] = len(nodes)
                nodes += _grow(grown_on.columns, rows, label == turn, grown_on.weight, len(nodes), rng)
            own = trees(np.s_[group : group + 1, head : head + 1])
            chances = own.chances(np.zeros(len(tested_on.weight), int), tested_on.columns)[:, 0]
            score, is_sure = _judge(chances, priors[group, head], tested_on, head)
            settled[group, head] = is_sure and held.any()
            if not score < _USEFUL:
                roots[group, head], nodes[first:] = 0, []
    return trees()


def _table(featurizer: Featurizer, laws: Laws, examples: Examples, surprise: np.ndarray, limit: int) -> _Table:
    sample, weight = sample_by(surprise, limit)
    columns, fits = [], []
    for rows in np.array_split(sample, len(sample) // _CHUNK + 1):
        own = examples.take(rows)
        inputs = featurizer.inputs(own.phase, own.dataset.transitions, own.queries)
        columns.append(tree_columns(featurizer.widths(own.phase), inputs))
        fits.append(own.answers(featurizer, laws).fits[..., : laws.count + 1])
    weight *= examples.dataset.weight[examples.take(sample).world]
    return _Table(np.concatenate(columns), np.concatenate(fits), weight)


def _judge(chances: np.ndarray, prior: np.ndarray, table: _Table, head: int) -> tuple[float, bool]:
    """The Brier score over the prior's, and whether every outcome is foretold."""
    prior = prior / prior.sum()
    fits, weight = table.fits[:, head], table.weight * table.fits[:, head].any(1)
    missed, baseline = 1 - (chances * fits).sum(1), 1 - fits @ prior
    score = weight @ missed**2 / (weight @ baseline**2 + 1e-9)
    unusual = (weight > 0) & ~fits[:, prior.argmax()]
    cases, misses = fits[unusual].sum(0), fits[unusual & (missed > 0.5)].sum(0)
    return score, bool(score < _SETTLED and unusual.sum() >= _LEAST_EVENTS and (misses <= 0.05 * cases).all())


def _grow(
    columns: np.ndarray, rows: np.ndarray, happens: np.ndarray, weight: np.ndarray, root: int, rng: np.random.Generator
) -> list[_Node]:
    """From some `rows` of `columns` [examples, columns], breadth first. The nodes are numbered from `root`."""
    nodes, pending = list[_Node](), deque([rows])
    while pending:
        rows = pending.popleft()
        label, child = happens[rows], len(nodes) + len(pending) + 1
        split = best_split(columns, rows, label, rng) if 0 < label.sum() < len(rows) and child < _MAX_NODES else None
        column, (low, high) = split or (-1, (0, 0))
        nodes.append(_Node(column, (low, high), root + child, np.average(label, weights=weight[rows])))
        if split:
            inside = (columns[rows, column] > low) & (columns[rows, column] <= high)
            pending += [rows[inside], rows[~inside]]
    return nodes
