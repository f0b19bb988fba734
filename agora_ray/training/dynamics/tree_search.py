"""Grows a decision tree for each outcome, greedily, while a split gains more than it takes to describe."""

from collections import deque
from typing import NamedTuple

import numpy as np

from agora_ray.models.dynamics.features import Featurizer
from agora_ray.models.dynamics.laws import Laws
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.trees import Trees, tree_columns
from agora_ray.training.dynamics.examples import Examples
from agora_ray.training.dynamics.objective import brier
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
    raised: np.ndarray  # bool [examples, heads]: whether the head is a flag's, and that was up before the tick.


class _Node(NamedTuple):
    column: int
    interval: tuple[float, float]
    child: int
    chance: float


_EMPTY = _Node(-1, (0, 0), 0, 0.0)


def fit_trees(schema: Schema, featurizer: Featurizer, laws: Laws, every: Examples, held_out: np.ndarray) -> Trees:
    """`held_out` is by episode."""
    priors = np.concatenate([laws.prior[..., : laws.count], laws.prior[..., laws.count :].sum(-1, keepdims=True)], -1)
    outcomes, roots = np.argsort(priors, kind="stable"), np.zeros(priors.shape, int)
    nodes, settled, rng = [_EMPTY], np.zeros(priors.shape[:2], bool), np.random.default_rng(0)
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
            rising, best = outcomes[group, head].copy(), _USEFUL
            # A wound of random size is many rare outcomes with one cause, which shows best if they are pooled.
            for order in (rising, np.roll(rising, 1))[: 1 + (np.count_nonzero(priors[group, head]) > 2)]:
                own_roots, own_nodes = _grow_all(grown_on, head, order, priors[group, head], rng)
                own = _trees(order[None, None], own_roots[None, None], settled[:1, :1], every, [_EMPTY, *own_nodes])
                chances = own.chances(np.zeros(len(tested_on.weight), int), tested_on.columns)[:, 0]
                score, is_sure = _judge(chances, priors[group, head], tested_on, head)
                if score < best:
                    best, kept = score, own_nodes
                    outcomes[group, head], roots[group, head] = order, own_roots + (len(nodes) - 1) * (own_roots > 0)
                    settled[group, head] = is_sure and held.any()
                if settled[group, head]:
                    break
            if best < _USEFUL:
                nodes += [node._replace(child=node.child + len(nodes) - 1) for node in kept]
    return _trees(outcomes, roots, settled, every, nodes)


def _trees(outcomes: np.ndarray, roots: np.ndarray, settled: np.ndarray, every: Examples, nodes: list[_Node]) -> Trees:
    return Trees(outcomes, roots, settled, np.array([every.dataset.recorded]), *map(np.array, zip(*nodes, strict=True)))


def _grow_all(
    table: _Table, head: int, order: np.ndarray, prior: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[_Node]]:
    """The roots and nodes of one head's trees, numbered from 1, for its outcomes in that `order`."""
    fits, roots, nodes = table.fits[:, head, order], np.zeros(len(order), int), list[_Node]()
    label = np.where(fits.any(1), (fits * prior[order]).argmax(1), -1)  # The commonest that fits.
    for turn in np.unique(label[label >= 0]).tolist():
        # Where it would do as well as a commoner outcome, it does not matter which is taken.
        rows = np.flatnonzero((label == turn) | (label > turn) & ~fits[:, turn])
        roots[turn] = len(nodes) + 1
        nodes += _grow(table, rows, label == turn, table.raised[:, head], roots[turn], rng)
    return roots, nodes


def _table(featurizer: Featurizer, laws: Laws, examples: Examples, surprise: np.ndarray, limit: int) -> _Table:
    sample, weight = sample_by(surprise, limit)
    columns, fits = [], []
    for rows in np.array_split(sample, len(sample) // _CHUNK + 1):
        own = examples.take(rows)
        inputs = featurizer.inputs(own.phase, own.dataset.transitions, own.queries)
        columns.append(tree_columns(featurizer.widths(own.phase), inputs))
        fits.append(own.answers(featurizer, laws).fits[..., : laws.count + 1])
    weight *= examples.dataset.weight[examples.take(sample).world]
    is_flag = np.isin(laws.columns, np.flatnonzero(featurizer.game.flags)) & (examples.phase != Phase.BIRTHS)
    before = examples.dataset.transitions.rows["values"][examples.queries.index[sample, None], laws.columns * is_flag]
    return _Table(np.concatenate(columns), np.concatenate(fits), weight, (before > 0) & is_flag)


def _judge(chances: np.ndarray, prior: np.ndarray, table: _Table, head: int) -> tuple[float, bool]:
    """The Brier score over the prior's, and whether every outcome is foretold."""
    prior = prior / prior.sum()
    fits, weight = table.fits[:, head], table.weight * table.fits[:, head].any(1)
    missed, score = 1 - (chances * fits).sum(1), weight @ brier(chances, fits) / (weight @ brier(prior, fits) + 1e-9)
    unusual = (weight > 0) & ~fits[:, prior.argmax()]
    cases, misses = fits[unusual].sum(0), fits[unusual & (missed > 0.5)].sum(0)
    return score, bool(score < _SETTLED and unusual.sum() >= _LEAST_EVENTS and (misses <= 0.05 * cases).all())


def _grow(
    table: _Table, rows: np.ndarray, happens: np.ndarray, raised: np.ndarray, root: int, rng: np.random.Generator
) -> list[_Node]:
    """From some `rows`, breadth first. The nodes are numbered from `root`.

    A flag's tree first asks whether it is up. Otherwise those that are would count as cases where it fails to rise, and
    "within range" would be learned as "at the edge of the range".
    """
    columns, weight, nodes, pending = table.columns, table.weight, list[_Node](), deque([rows])
    while pending:
        rows = pending.popleft()
        label, child = happens[rows], len(nodes) + len(pending) + 1
        split = None
        if 0 < label.sum() < len(rows) and child < _MAX_NODES:
            if not nodes and 0 < raised[rows].sum() < len(rows):
                split = best_split(columns, rows, raised[rows], rng)
            split = split or best_split(columns, rows, label, rng)
        column, (low, high) = split or (-1, (0, 0))
        nodes.append(_Node(column, (low, high), root + child, np.average(label, weights=weight[rows])))
        if split:
            inside = (columns[rows, column] > low) & (columns[rows, column] <= high)
            pending += [rows[inside], rows[~inside]]
    return nodes
