"""Fits all that comes before the networks: each phase's laws, by greedy covering, its inputs' ranges and its trees."""

import dataclasses
from typing import NamedTuple

import numpy as np

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.data.transitions.statistics import UNBOUNDED
from agora_ray.models.dynamics.features import Featurizer
from agora_ray.models.dynamics.game import markov_flags
from agora_ray.models.dynamics.laws import COMPONENTS, Laws
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.network import DynamicsConfig, Ranges
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.senses import AHEAD
from agora_ray.models.dynamics.statistics import EIGHTH, SAME_STEP, Statistics
from agora_ray.models.dynamics.terms import ABSOLUTE, LAST, ONE, TERMS
from agora_ray.models.dynamics.tiles import is_solid
from agora_ray.models.dynamics.transitions import is_unseen
from agora_ray.models.dynamics.trees import Trees
from agora_ray.training.dynamics.examples import Examples, examples_of
from agora_ray.training.dynamics.forces import fit_forces
from agora_ray.training.dynamics.hit_shapes import first_shapes, fit_hit_shapes
from agora_ray.training.dynamics.imputation import impute_last_steps
from agora_ray.training.dynamics.law_search import LEAST_CASES, PIXEL_TOLERANCE, LawSearch
from agora_ray.training.dynamics.pickups import give_to_nearest
from agora_ray.training.dynamics.timing import fit_delays, fit_timing
from agora_ray.training.dynamics.tree_search import fit_trees
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import ANGLE, ATTRIBUTES, CAMERA_X, CAMERA_Y, FRAME, HEALTH, MODE, Schema, X, Y

_MAX_LAWS = 20  # Of one group and head.
_FEW_CHANGES = 12
_STRATUM = 8000  # Examples of each sort: no change, the last change again, and the rest.
_DEGREE_TOLERANCE = 0.05
_RANGE_SAMPLE = 4000  # Of each group's ordinary examples, and as many of its unusual ones.
_SPACING_SAMPLE, _LEAST_TOUCHES = 1_000_000, 100
_LEAST_STIRS, _LEAST_REPEATS = 20, 1000


class _Head(NamedTuple):
    """What one group does in one column."""

    laws: list[np.ndarray]
    shares: list[float]  # Of each law, and then of the mixture.
    tolerance: float
    lattice: float
    offset: float
    scale: float
    low: float
    high: float
    reach: float
    fall: float
    rise: float


def fit_dynamics(
    config: DynamicsConfig, schema: Schema, statistics: Statistics, dataset: TransitionDataset, held_out: np.ndarray
) -> Dynamics:
    """With untrained networks. `held_out` is by episode. The dataset gets the steps that no scene shows."""
    give_to_nearest(schema, statistics, dataset)
    gains, springs, top_speed = fit_forces(schema, examples_of(schema, statistics, dataset, Phase.MOTION))
    statistics = dataclasses.replace(
        statistics,
        delays=fit_delays(schema, dataset),
        timing=fit_timing(schema, dataset, ~held_out),
        brittle=_brittle(schema, statistics, dataset),
        gains=gains,
        springs=springs,
        top_speed=top_speed,
        slowest=_slowest(schema, dataset),
        flag_range=_flag_range(schema, statistics, dataset),
        activation_range=_activation_range(schema, dataset),
    )
    shapes, rng = first_shapes(schema), np.random.default_rng(0)
    fitted: list[tuple[Laws, Ranges, Trees]] = []
    for phase in Phase:
        if phase == Phase.REMOVAL:
            impute_last_steps(Dynamics(config, schema, statistics, shapes, fitted), dataset)
            statistics = dataclasses.replace(statistics, spacing=_spacing(schema, dataset))
            shapes = fit_hit_shapes(schema, statistics, dataset, ~held_out)
            dataset.transitions.cache.clear()
        featurizer, examples = Featurizer(schema, statistics, shapes), examples_of(schema, statistics, dataset, phase)
        groups = np.unique(examples.keys)
        by_group = [examples.take(np.flatnonzero(examples.keys == key)) for key in groups]
        laws = _fit_laws(schema, featurizer, examples, groups, by_group, rng)
        ranges = _measure_ranges(featurizer, laws, by_group, rng)
        fitted.append((laws, ranges, fit_trees(schema, featurizer, laws, examples, held_out)))
    return Dynamics(config, schema, statistics, shapes, fitted)


def _brittle(schema: Schema, statistics: Statistics, dataset: TransitionDataset) -> np.ndarray:
    transitions, kind = dataset.transitions, dataset.transitions.rows["kind"]
    strikes = np.flatnonzero(
        is_solid(statistics.solid, kind, transitions.tiles[:, AHEAD]) & (kind != schema.world_kind)
    )
    weight, goes = dataset.weight[transitions.world[strikes]], transitions.outcome[strikes, schema.columns]
    cases, gone = (np.bincount(kind[strikes], each, schema.world_kind + 1) for each in (weight, weight * goes))
    return gone > 0.9 * cases + LEAST_CASES


def _slowest(schema: Schema, dataset: TransitionDataset) -> np.ndarray:
    transitions, slowest = dataset.transitions, np.zeros(schema.world_kind + 1)
    step, kind = points(transitions.outcome) - points(transitions.rows["values"]), transitions.rows["kind"]
    repeats = (np.abs(step - transitions.rows["steps"][:, 0]) < SAME_STEP * schema.pixel) & (step != 0)
    for each in np.flatnonzero(np.bincount(kind[repeats]) >= _LEAST_REPEATS):
        slowest[each] = 0.8 * np.quantile(np.abs(step[repeats & (kind == each)]), 0.002)
    return slowest


def _flag_range(schema: Schema, statistics: Statistics, dataset: TransitionDataset) -> np.ndarray:
    transitions, ranges = dataset.transitions, np.zeros(statistics.low.shape)
    outcome, player = transitions.outcome, transitions.neighbours[:, 0]
    seen = ~is_unseen(schema, outcome)
    for column in np.flatnonzero(markov_flags(schema, statistics)):
        was_down = np.flatnonzero((transitions.rows["values"][:, column] == 0) & seen & seen[player] & (player >= 0))
        for kind in np.flatnonzero(statistics.high[:, column]):
            own = was_down[transitions.rows["kind"][was_down] == kind]
            if _LEAST_STIRS <= (rises := outcome[own, column] > 0).sum() <= len(own) - _LEAST_STIRS:
                ranges[kind, column] = 0.9 * np.abs(points(outcome[own]) - points(outcome[player[own]]))[~rises].min()
    return ranges


def _activation_range(schema: Schema, dataset: TransitionDataset) -> np.ndarray:
    """A kind has one only if, at the rate within it, many would have stirred beyond it."""
    transitions, ranges = dataset.transitions, np.full(schema.world_kind + 1, UNBOUNDED)
    idle = np.flatnonzero(transitions.idle_distance)
    kind, distance, outcome = transitions.rows["kind"][idle], transitions.idle_distance[idle], transitions.outcome[idle]
    stirs = (outcome[:, : schema.columns] != transitions.rows["values"][idle]).any(1)
    stirs |= outcome[:, schema.columns :].any(1)
    weight = dataset.weight[transitions.world[idle]]
    for each in np.unique(kind[stirs]).tolist():
        own = kind == each
        reach = 1.1 * float(distance[own & stirs].max())
        near, far = (weight[own & side].sum() for side in (distance <= reach, distance > reach))
        if (own & stirs).sum() * min(far / near, 1) >= _LEAST_STIRS:
            ranges[each] = reach
    return ranges


def _spacing(schema: Schema, dataset: TransitionDataset) -> np.ndarray:
    transitions, kind = dataset.transitions, dataset.transitions.rows["kind"]
    own = np.flatnonzero(kind != schema.world_kind)[:: len(kind) // _SPACING_SAMPLE + 1]
    row, slot = np.nonzero(transitions.neighbours[own] >= 0)
    own, other = own[row], transitions.neighbours[own[row], slot]
    apart = np.abs(transitions.outcome[own, :2] - transitions.outcome[other, :2]).max(1)
    spacing, reach = np.zeros((schema.world_kind + 1,) * 2), schema.half_size.max(1)
    touching = apart < 1.1 * (reach[kind[own]] + reach[kind[other]])
    pair, apart = np.ravel_multi_index((kind[own], kind[other]), spacing.shape)[touching], apart[touching]
    for each in np.flatnonzero(np.bincount(pair) >= _LEAST_TOUCHES):
        least = np.quantile(apart[pair == each], 0.005)
        spacing.flat[each] = least * ((apart[pair == each] < 1.01 * least).mean() > 0.1)
    return np.minimum(spacing, spacing.T)


def _fit_laws(
    schema: Schema,
    featurizer: Featurizer,
    examples: Examples,
    groups: np.ndarray,
    by_group: list[Examples],
    rng: np.random.Generator,
) -> Laws:
    columns = [
        column for column in examples.columns.tolist() if column in (X, Y) or examples.changes(np.array([column])).any()
    ]
    columns = columns if len(groups) else []
    heads = [[_fit_head(schema, featurizer, own, column, rng) for column in columns] for own in by_group]
    # Groups share a law's output, so that what one learns of "the last step again" helps the others.
    shared = [
        list(dict.fromkeys(tuple(law) for own in heads for law in own[head].laws)) for head in range(len(columns))
    ]
    count = max([1, *map(len, shared)])
    coefficients = np.zeros((len(columns), TERMS, count))
    prior, tables = np.zeros((len(groups), len(columns), count + COMPONENTS)), np.zeros((9, len(groups), len(columns)))
    for head, laws in enumerate(shared):
        coefficients[head, :, : len(laws)] = np.reshape(laws, (-1, TERMS)).T
        for group, own in enumerate(each[head] for each in heads):
            prior[group, head, [laws.index(tuple(law)) for law in own.laws]] = own.shares[:-1]
            prior[group, head, count:] = own.shares[-1] * np.array([0.45, 0.45, 0.05, 0.05])
            tables[:, group, head] = own[2:]
    return Laws(np.array(columns, int), groups.astype(int), coefficients, prior, *tables)


def _fit_head(
    schema: Schema, featurizer: Featurizer, examples: Examples, column: int, rng: np.random.Generator
) -> _Head:
    columns, is_count = np.array([column]), column >= schema.columns
    examples = examples.take(np.flatnonzero(examples.observed(columns)[:, 0]))
    changes = examples.changes(columns)[:, 0]
    if not changes.any():
        return _Head([np.zeros(TERMS)], [1, 0], 1e-6, 0, 0, 1, 0, 0, 0, 0, 0)
    after, fall, rise = examples.after(columns)[:, 0], -changes.min(initial=0), changes.max(initial=0)
    is_length = column in (X, Y, CAMERA_X, CAMERA_Y)
    tolerance = PIXEL_TOLERANCE * schema.pixel if is_length else _DEGREE_TOLERANCE
    if not is_length and column != ANGLE:
        tolerance = 1e-3 * float(np.median(np.abs(changes[changes != 0]))) + 2e-7 * np.abs(after).max()
    steps = (1, schema.pixel) if is_length else (EIGHTH, 1) if column == ANGLE else (1,)
    lattice, offset = _lattice(after, changes, steps, tolerance)
    tolerance = 0.49 * lattice or tolerance

    last = 0 if is_count else examples.dataset.transitions.rows["changes"][examples.queries.index, column]
    stratum = np.where(changes == 0, 0, np.where(np.abs(changes - last) <= tolerance, 1, 2))
    sample, weight = _stratified(stratum, _STRATUM * np.array([1, 1, 4]), rng)
    examples, changes = examples.take(sample), changes[sample]
    weight *= examples.dataset.weight[examples.world]
    terms = featurizer.terms(examples.phase, examples.dataset.transitions, examples.queries, columns)[:, 0]

    if column in (MODE, FRAME) or column >= HEALTH:
        # "The last change again" would split each common change into two outcomes, and repeat a random one's size.
        _, which, counts = np.unique(np.rint(changes / tolerance), return_inverse=True, return_counts=True)
        is_rare = ~np.isin(which, np.argsort(counts)[-_FEW_CHANGES:]) & (changes != 0)
        is_alike = np.abs(changes - terms[:, LAST]) < 0.25 * np.abs(changes)
        terms[:, LAST] *= (is_rare & is_alike).sum() > 0.05 * np.count_nonzero(changes)

    search = LawSearch(column == ANGLE, tolerance, bool(lattice), rng)
    laws: list[np.ndarray] = []
    shares: list[float] = []
    left = np.arange(len(changes))
    while len(left) and len(laws) < _MAX_LAWS:
        least = 1 if is_count or (len(changes) < 50 and not laws) else LEAST_CASES
        law: np.ndarray | None
        if column == MODE:
            law = _mode_law(terms[left], changes[left], may_stay=not laws and examples.phase != Phase.BIRTHS)
        elif examples.phase == Phase.TURNING and len(laws) == 1 and (changes[left] == 0).sum() >= LEAST_CASES:
            # One that slides along a wall keeps its facing. Choosing it anew from each step would make it flicker.
            law = np.zeros(TERMS)
        else:
            law = search.best(terms[left], changes[left], laws, least)
        if law is None:
            break
        if not laws and column >= ATTRIBUTES and examples.phase != Phase.BIRTHS:
            # Bots may win only once or twice, and a game whose ending is missed goes on for ever.
            law = search.extended(law, terms, changes, weight, 1 if examples.phase == Phase.ENDING else LEAST_CASES)
        fits = search.errors(terms[left] @ law, changes[left]) <= tolerance
        laws.append(law)
        shares.append(weight[left[fits]].sum() / weight.sum())
        left = left[~fits]
    if len(left) < LEAST_CASES and laws:
        left = left[:0]
    sizes = np.abs(changes[left][changes[left] != 0])
    scale = float(np.median(sizes)) if len(sizes) else 0
    if column in (X, Y) and examples.phase == Phase.MOTION:
        scale = float(featurizer.game.kinds["speed"][examples.keys[0]])
    shares.append(weight[left].sum() / weight.sum())
    bounds = after.min(), after.max(), sizes.max(initial=0), fall, rise
    return _Head(laws, shares, tolerance, lattice, offset, max(scale, 2 * tolerance), *bounds)


def _mode_law(terms: np.ndarray, changes: np.ndarray, may_stay: bool) -> np.ndarray:
    """To stay, or else to take the commonest mode. "The next mode" would lead on and on from one wrong step."""
    law = np.zeros(TERMS)
    if not may_stay:
        law[[ONE, ABSOLUTE]] = np.bincount(np.rint(changes - terms[:, ABSOLUTE]).astype(int)).argmax(), 1
    return law


def _lattice(
    values: np.ndarray, changes: np.ndarray, steps: tuple[float, ...], tolerance: float
) -> tuple[float, float]:
    for step in steps:
        offset = float(values[0] % step)
        apart = np.concatenate([values[:: len(values) // 50_000 + 1] - offset, changes[:50_000]]) / step
        if np.abs(apart - np.rint(apart)).max() < min(0.01, tolerance / step):
            return step, round(offset / step, 2) % 1 * step
    return 0, 0


def _stratified(stratum: np.ndarray, limits: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """At most about `limits` rows of each stratum, and how many rows each stands for."""
    chance = np.minimum(limits / np.maximum(np.bincount(stratum, minlength=len(limits)), 1), 1)[stratum]
    sample = np.flatnonzero(rng.random(len(stratum)) < chance)
    return sample, 1 / chance[sample]


def _measure_ranges(featurizer: Featurizer, laws: Laws, by_group: list[Examples], rng: np.random.Generator) -> Ranges:
    bounds: list[list[np.ndarray]] = [[] for _ in range(6)]
    sizes = np.zeros(3, int)
    for examples in by_group:
        unusual = (examples.changes(laws.columns[laws.columns > Y]) != 0).any(1)
        unusual |= examples.dataset.transitions.rows["age"][examples.queries.index] == 0
        sample = _stratified(unusual.astype(int), np.full(2, _RANGE_SAMPLE), rng)[0]
        transitions, queries = examples.dataset.transitions, examples.queries
        # The rows that lie furthest out, and the oldest.
        spans = np.column_stack([transitions.rows["values"][queries.index], transitions.rows["age"][queries.index]])
        sample = np.concatenate([sample, spans.argmin(0), spans.argmax(0)])
        inputs = featurizer.inputs(examples.phase, transitions, queries.take(sample))
        pairs = inputs.pair_dense if len(inputs.pair_dense) else np.zeros((1, inputs.pair_dense.shape[1]))
        for index, array in enumerate((inputs.dense, inputs.tokens, pairs)):
            bounds[2 * index].append(array.min(0))
            bounds[2 * index + 1].append(array.max(0))
        sizes[:] = *inputs.tiles.shape[1:], inputs.pair_vectors.shape[1]
    tables = []
    for low, high in zip(bounds[::2], bounds[1::2], strict=True):
        least, most = (np.reshape(each, (len(each), -1 if each else 0)) for each in (low, high))
        varies = np.flatnonzero((most > least + 1e-6).any(0))
        tables += [varies, least[:, varies], most[:, varies]]
    return Ranges(*[*tables[:7], sizes])
