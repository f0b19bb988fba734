"""Fits an octagon to each kind and pose, so that entities are hit on the tick that two octagons first overlap.

A network finds such a boundary to a pixel or two. Fitted apart, by maximum likelihood, it is good to a tenth of one.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.hits import (
    NORMALS,
    POSES,
    HitShapes,
    geometry,
    held_parts,
    separation,
    steps_of,
)
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.world.entities.rows import points, pressed
from agora_ray.world.entities.schema import HEALTH, MODE, Schema
from agora_ray.world.records import take

_NEAR, _REACH = 1.6, 1.5  # Times the two bodies' half sizes. For a button, that many typical bodies more.
_LEAST_HITS, _LEAST_LIFT = 10, 3  # A part counts if hits are that many times likelier while it is near.
_REACH_LIFT = 1.5
_HITS, _OTHERS, _TICKS_BEFORE = 4000, 8000, 3
_STEPS, _BATCH = 600, 3000
_STILL_STEPS = 50  # Shapes wait until it is known which kinds only happen to be hit together.
_RATE = 0.6  # Pixels a step, at first.
_SPREAD = 4  # Pixels, of the priors on how a kind differs from its picture, and a pose from its kind.
_SHARPEST = 0.03  # Pixels.


class _Pairs(NamedTuple):
    """Each is an entity, and a part of a neighbour that may hit it."""

    row: Tensor  # Among the examples.
    relation: Tensor  # A flat index of `HitShapes.hits`. A reach is the same for all, and is kept under kind 0.
    circumstance: Tensor  # The two kinds and modes, the part, and whether the button has just been pressed.
    octagons: Tensor
    vectors: Tensor
    turn: Tensor


def fit_hit_shapes(schema: Schema, statistics: Statistics, dataset: TransitionDataset, usable: np.ndarray) -> HitShapes:
    """`usable` is by episode. An entity is hit if it goes, teleports or loses health."""
    transitions, rng = dataset.transitions, np.random.default_rng(0)
    rows, outcome, kind = transitions.rows, transitions.outcome, transitions.rows["kind"]
    goes = outcome[:, schema.columns] > 0
    hit = goes | (outcome[:, HEALTH] < rows["values"][:, HEALTH])
    hit |= statistics.teleports(kind, points(outcome) - points(rows["values"]))
    near, matters = _near(schema, statistics, dataset, hit)
    shapes = _first_shapes(schema, matters)
    near &= usable[dataset.episode[transitions.world]]
    if not (near & hit).any():
        return shapes
    victims = [np.flatnonzero(near & hit & (kind == each)) for each in np.unique(kind[near & hit])]
    chosen = [np.concatenate([rng.permutation(each)[: _HITS // len(victims)] for each in victims])]
    for _ in range(_TICKS_BEFORE):
        chosen.append(dataset.previous[chosen[-1]])
    index = np.unique(np.concatenate([*chosen, rng.permutation(np.flatnonzero(near & ~hit))[:_OTHERS]]))
    # Nothing shows how a newborn that goes had moved.
    around = np.column_stack([index, transitions.neighbours[index]])
    index = index[~((rows["age"][around] == 0) & goes[around] & (around >= 0)).any(1)]

    row, slot = np.nonzero(transitions.neighbours[index] >= 0)
    pairs = np.stack([index[row], transitions.neighbours[index[row], slot]], 1)
    pair, part = np.nonzero(matters[*kind[pairs].T] & held_parts(schema, transitions, *pairs.T))
    if not len(pair):
        return shapes
    pairs = pairs[pair]
    both = take(rows, pairs)
    placed = geometry(schema, both, steps_of(statistics, both, outcome[pairs, :2]), part)
    relation = np.ravel_multi_index((kind[pairs[:, 0]] * (part == 0), kind[pairs[:, 1]], part), matters.shape)
    held = np.column_stack([0 * part, pressed(schema, both["last_buttons"][:, 1])])[np.arange(len(part)), part]
    modes = both["values"][..., MODE].astype(int)
    circumstance = np.unique(np.column_stack([kind[pairs], part, held, modes]), axis=0, return_inverse=True)[1].ravel()
    arrays = row[pair], relation, circumstance, *placed
    return _fit(shapes, _tensor(hit[index]), _tensor(kind[index].astype(int)), _Pairs(*map(_tensor, arrays)))


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)


def _first_shapes(schema: Schema, hits: np.ndarray) -> HitShapes:
    """A body is the ellipse in its picture, and a reach a disc before it."""
    half = schema.half_size / schema.pixel
    bodies = np.hypot(half[:, :1] * NORMALS.real, half[:, 1:] * NORMALS.imag)
    reaches = half.mean(1, keepdims=True) * (1 + NORMALS.real)
    octagons = np.concatenate([bodies[:, None].repeat(POSES, 1), reaches[:, None].repeat(hits.shape[2] - 1, 1)], 1)
    return HitShapes(octagons, hits, np.ones((*hits.shape, 2)), np.zeros((*hits.shape, 3)) + np.eye(3)[0])


def _near(
    schema: Schema, statistics: Statistics, dataset: TransitionDataset, hit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By row, whether something that may hit it is near. And a first guess at `HitShapes.hits`."""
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
    key, parts = kind[row] * kinds + kind[other], held_parts(schema, transitions, row, other)
    parts[:, 0] = touching
    weight = dataset.weight[transitions.world]

    def count(pairs: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(key[pairs], weight[row[pairs]] * each, kinds**2) for each in (hit[row[pairs]], 1)])

    hits, cases = np.stack([count(each) for each in parts.T], -1).reshape(2, kinds, kinds, -1)
    usual = np.bincount(kind, weight * hit, kinds) / np.maximum(np.bincount(kind, weight, kinds), 1)
    lift = np.where(np.arange(parts.shape[1]), _REACH_LIFT, _LEAST_LIFT)
    matters = (hits >= _LEAST_HITS) & (hits > lift * cases * usual[:, None, None])
    matters[..., 0] |= matters[..., 0].T & (hits[..., 0] >= _LEAST_HITS)
    return np.bincount(row, (matters.reshape(kinds**2, -1)[key] & parts).any(1), len(kind)) > 0, matters


def _fit(first: HitShapes, hit: Tensor, kind: Tensor, pairs: _Pairs) -> HitShapes:
    """A noisy OR: each part that overlaps an example may hit it, with a chance that follows from the circumstance."""
    start, relations = _tensor(first.octagons), first.hits.size
    is_body = (torch.arange(start.shape[1]) < POSES)[:, None]
    by_kind, by_pose = torch.zeros_like(start[:, :1]), torch.zeros_like(start)
    moved, axes = torch.full((relations, 2), 0.8), torch.tensor([1.0, 0, 0]).repeat(relations, 1)
    log_width, chance, unprovoked = (
        torch.full([count], value) for count, value in ((relations, 1.5), (len(pairs.row), 0.0), (len(start), -4.0))
    )
    groups = {_RATE: [by_kind, by_pose], 0.15: [log_width, chance, unprovoked, axes], 0.03: [moved]}
    optimizer = torch.optim.Adam(
        [{"params": [each.requires_grad_() for each in own], "lr": rate} for rate, own in groups.items()],
        betas=(0.8, 0.95),
    )
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        [lambda step: 0.01 ** (step / _STEPS) * (step >= _STILL_STEPS), *[lambda step: 1 - step / _STEPS] * 2],
    )

    def strikes(own: _Pairs, octagons: Tensor, blur: float) -> Tensor:
        reach, tested = F.embedding(own.octagons, octagons.flatten(0, 1)), axes[own.relation].softmax(-1)
        distance = separation(reach, moved[own.relation], tested, own.vectors, own.turn)
        width = log_width[own.relation].exp() + _SHARPEST + blur
        return torch.sigmoid(-distance / width) * torch.sigmoid(chance[own.circumstance])

    parts = len(hit) // _BATCH + 1
    batches = [_Pairs(*(each[pairs.row % parts == part] for each in pairs)) for part in range(parts)]
    for step in range(_STEPS):
        own, rows = batches[step % parts], slice(step % parts, None, parts)
        octagons = start + by_kind * is_body + by_pose
        # The boundary stays soft for a while, or a side that starts far off would get no gradient.
        missed = torch.log1p(1e-4 - strikes(own, octagons, 2 * 0.002 ** (step / _STEPS)))
        spared = F.logsigmoid(-unprovoked[kind[rows]]).index_add(0, own.row // parts, missed).clamp(max=-1e-4)
        loss = -torch.where(hit[rows], (-spared.expm1()).log(), spared).sum()
        # Nothing hints at how far a button reaches.
        prior = sum((each / _SPREAD).square().sum() / 2 for each in (by_pose * (0.1 + 0.9 * is_body), by_kind))
        too_short = F.relu(math.sqrt(2) * octagons - octagons.roll(1, -1) - octagons.roll(-1, -1))  # A side, under 0.
        (loss + (prior + too_short.square().sum()) / parts).backward()
        optimizer.step()
        optimizer.zero_grad()
        rates.step()
        moved.data.clamp_(0, 1)
        if step == _STEPS // 3:  # A game tests an entity either before its step or after.
            moved.requires_grad_(False).round_()

    with torch.no_grad():
        struck = strikes(pairs, octagons, 0)
        total = torch.sigmoid(unprovoked[kind]).index_add(0, pairs.row, struck)
        # Bodies that seldom hit when they touch only happen to be together. A button may be waiting to strike again.
        sure = (chance[pairs.circumstance] > 0) | (pairs.relation % first.hits.shape[2] > 0)
        explained = torch.zeros(relations).index_add(0, pairs.relation, struck * (hit / total)[pairs.row] * sure)
        fitted = explained, moved, axes.softmax(-1)
        counts, shares, tested = (each.double().numpy().reshape(*first.hits.shape, -1) for each in fitted)
    hits = counts[..., 0] >= _LEAST_HITS / 2
    for table in (hits, shares, tested):
        table[:, :, 1:] = table[0, :, 1:]
    hits[-1] = False  # The world.
    for table, unfitted, swapped in ((shares, first.moved, [1, 0]), (tested, first.axes, [0, 2, 1])):
        table[~hits] = unfitted[~hits]
        # What hits without being hit, as a player does a coin, is tested in the same way.
        table[:, :, 0] = np.where(hits[..., :1], table[:, :, 0], table[:, :, 0].swapaxes(0, 1)[..., swapped])
    return HitShapes(octagons.detach().double().numpy(), hits, shares, tested)
