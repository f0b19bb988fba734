"""Fits an octagon to each kind and pose, so that entities are hit on the tick that two octagons first overlap.

A network finds such a boundary to a pixel or two. Fitted apart, by maximum likelihood, it is good to a tenth of one.
"""

import dataclasses

import numpy as np

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.hits import NORMALS, HitShapes
from agora_ray.models.dynamics.statistics import POSES, Statistics
from agora_ray.models.dynamics.transitions import is_unseen
from agora_ray.training.dynamics.hit_geometry import circumstances, geometry, held_parts, is_leaving
from agora_ray.training.dynamics.hit_likelihood import LEAST_HITS, HitExamples, HitFit, HitPairs, first_of_each, tensor
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import ANGLE, HEALTH, Schema
from agora_ray.world.records import take

_NEAR, _REACH = 1.6, 1.5  # Times the two bodies' half sizes. For a button, that many typical bodies more.
_LEAST_LIFT = 3  # A part counts if hits are that many times likelier while it is near.
_REACH_LIFT = 1.5
_HITS, _OTHERS, _TICKS_BEFORE = 4000, 8000, 3
_POOL = 150_000  # Examples from which the second round takes those nearest a boundary.
_LONGEST_COOLDOWN = 3  # Seconds.
_FIRST_AXES = (2.0, 0, 0), (0, 2.0, 0)  # As logits. A fit seldom finds its way from one to the other.


def fit_hit_shapes(schema: Schema, statistics: Statistics, dataset: TransitionDataset, usable: np.ndarray) -> HitShapes:
    """`usable` is by episode. An entity is hit if it goes, respawns or loses health."""
    transitions, rng = dataset.transitions, np.random.default_rng(0)
    rows, outcome, kind = transitions.rows, transitions.outcome, transitions.rows["kind"]
    goes = is_unseen(schema, outcome)
    hit = goes | (outcome[:, HEALTH] < rows["values"][:, HEALTH])
    bore = outcome[:, schema.columns + 1 : schema.columns + 1 + schema.world_kind].sum(1) > 0
    cooldown = _cooldown(schema, take(rows, np.flatnonzero(bore & ~goes & schema.is_player[kind])))
    near, matters = _near(schema, statistics, cooldown, dataset, hit)
    shapes = dataclasses.replace(first_shapes(schema), hits=matters, cooldown=cooldown)
    near *= usable[dataset.episode[transitions.world]]
    if not near[hit].any():
        return shapes
    stratum = 2 * kind.astype(int) + near

    def some(chosen: np.ndarray, count: int) -> np.ndarray:
        own = rng.permutation(np.flatnonzero(chosen & (near > 0)))
        return own[first_of_each(stratum[own], count)]

    chosen = [some(hit, _HITS)]
    for _ in range(_TICKS_BEFORE):
        chosen.append(dataset.previous[chosen[-1]])
    first_round, hits = np.concatenate([*chosen, some(~hit, _OTHERS)]), some(hit, _POOL // 8)
    index = np.unique(np.concatenate([first_round, hits, dataset.previous[hits], some(~hit, _POOL)]))
    # Nothing shows how a newborn that goes had moved.
    around = np.column_stack([index, transitions.neighbours[index]])
    index = index[~((rows["age"][around] == 0) & goes[around] & (around >= 0)).any(1)]
    own = take(rows, index)
    goes_anyway = is_leaving(schema, statistics, own, points(outcome[index]) - points(own["values"]))
    index = index[~goes_anyway]

    row, slot = np.nonzero(transitions.neighbours[index] >= 0)
    pairs = np.stack([index[row], transitions.neighbours[index[row], slot]], 1)
    pair, part = np.nonzero(matters[*kind[pairs].T] & held_parts(schema, cooldown, transitions, *pairs.T))
    if not len(pair):
        return shapes
    pairs = pairs[pair]
    both = take(rows, pairs)
    after = outcome[pairs, : ANGLE + 1]
    steps = points(after) - points(both["values"])
    placed = geometry(schema, both, steps, after[..., ANGLE].astype(float), part)
    relation = np.ravel_multi_index((kind[pairs[:, 0]] * (part == 0), kind[pairs[:, 1]], part), matters.shape)
    # Play cannot know beforehand whether a button will make a child. Here that tells which presses struck.
    leaving, struck = is_leaving(schema, statistics, both, steps), bore[pairs[:, 1]] & (part > 0)
    codes, circumstance = np.unique(2 * circumstances(both, part, leaving) + struck, return_inverse=True)
    by_example = hit[index], kind[index].astype(int), np.isin(index, first_round), stratum[index]
    examples = HitExamples(*map(tensor, by_example))
    by_pair = HitPairs(*map(tensor, (row[pair], relation, circumstance, *placed)))
    fits = [HitFit(shapes, codes // 2, examples, by_pair, axes) for axes in _FIRST_AXES]
    return min(fits, key=HitFit.roughly).finely()


def _cooldown(schema: Schema, parents: np.ndarray) -> np.ndarray:
    """From the rows of players on the ticks that they had children."""
    cooldown = np.zeros((schema.world_kind + 1, len(schema.spec.buttons)), int)
    for kind, button in np.ndindex(cooldown.shape):
        waits = parents["since_child"][(parents["kind"] == kind) & (parents["buttons"] == 1 << button)]
        if len(waits) >= LEAST_HITS:  # A few will have been given to the wrong parent.
            cooldown[kind, button] = np.quantile(waits, 0.03, method="lower")
    return cooldown * (cooldown < _LONGEST_COOLDOWN * schema.spec.tick_rate)


def first_shapes(schema: Schema) -> HitShapes:
    """A body is the ellipse in its picture, and a reach a disc before it. Nothing hits anything."""
    hits = np.zeros((schema.world_kind + 1, schema.world_kind + 1, 1 + len(schema.spec.buttons)), bool)
    half = schema.half_size / schema.pixel
    bodies = np.hypot(half[:, :1] * NORMALS.real, half[:, 1:] * NORMALS.imag)
    reaches = half.mean(1, keepdims=True) * (1 + NORMALS.real)
    octagons = np.concatenate([bodies[:, None].repeat(POSES, 1), reaches[:, None].repeat(hits.shape[2] - 1, 1)], 1)
    cooldown = np.zeros(hits[0, :, 1:].shape, int)
    moved, axes = np.ones((*hits.shape, 2)), np.zeros((*hits.shape, 3)) + np.eye(3)[0]
    return HitShapes(octagons, 0 * octagons, cooldown, np.zeros(0, int), hits, moved, axes)


def _near(
    schema: Schema, statistics: Statistics, cooldown: np.ndarray, dataset: TransitionDataset, hit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By row, 2 if a button may reach it, or else 1 if a body may hit it. And a first guess at `HitShapes.hits`."""
    transitions = dataset.transitions
    kinds, kind, place = schema.world_kind + 1, transitions.rows["kind"].astype(np.int32), transitions.rows["values"]
    radius = (_NEAR * schema.half_size.max(1) + statistics.speed).astype(np.float32)
    found = []
    for neighbour in transitions.neighbours.T:
        own = np.flatnonzero((neighbour >= 0) & (kind != schema.world_kind))
        other = neighbour[own]
        apart = np.abs(place[other, :2] - place[own, :2]).max(1) - radius[kind[own]] - radius[kind[other]]
        kept = apart < _REACH * schema.body * schema.is_player[kind[other]]
        found.append((own[kept], other[kept], apart[kept] < 0))
    row, other, touching = map(np.concatenate, zip(*found, strict=True))
    key, parts = kind[row] * kinds + kind[other], held_parts(schema, cooldown, transitions, row, other)
    parts[:, 0] = touching
    weight = dataset.weight[transitions.world]

    def count(pairs: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(key[pairs], weight[row[pairs]] * each, kinds**2) for each in (hit[row[pairs]], 1)])

    hits, cases = np.stack([count(each) for each in parts.T], -1).reshape(2, kinds, kinds, -1)
    usual = np.bincount(kind, weight * hit, kinds) / np.maximum(np.bincount(kind, weight, kinds), 1)
    lift = np.where(np.arange(parts.shape[1]), _REACH_LIFT, _LEAST_LIFT)
    matters = (hits >= LEAST_HITS) & (hits > lift * cases * usual[:, None, None])
    matters[..., 0] |= matters[..., 0].T & (hits[..., 0] >= LEAST_HITS)
    near, may_hit = np.zeros(len(kind), np.int8), matters.reshape(kinds**2, -1)[key] & parts
    near[row[may_hit[:, 0]]], near[row[may_hit[:, 1:].any(1)]] = 1, 2
    return near, matters
