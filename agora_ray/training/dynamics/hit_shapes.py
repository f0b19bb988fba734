"""Fits an octagon to each kind and pose, so that entities are hit on the tick that two octagons first overlap.

A network finds such a boundary to a pixel or two. Fitted apart, by maximum likelihood, it is good to a tenth of one.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.hits import (
    CIRCUMSTANCES,
    NORMALS,
    POSES,
    HitShapes,
    angles_of,
    circumstances,
    geometry,
    held_parts,
    is_leaving,
    separation,
    steps_of,
)
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.transitions import is_unseen
from agora_ray.world.entities.schema import ANGLE, HEALTH, Schema
from agora_ray.world.records import take

_NEAR, _REACH = 1.6, 1.5  # Times the two bodies' half sizes. For a button, that many typical bodies more.
_LEAST_HITS, _LEAST_LIFT = 10, 3  # A part counts if hits are that many times likelier while it is near.
_REACH_LIFT = 1.5
_HITS, _OTHERS, _TICKS_BEFORE = 4000, 8000, 3
_POOL, _CLOSE_CALLS = 150_000, 9000  # Examples from which the second round takes those nearest a boundary.
_STEPS, _BATCH = 400, 3000  # Of each round.
_STILL_STEPS = 50  # Shapes wait until it is known which kinds only happen to be hit together.
_RATE = 0.6  # Pixels a step, at first.
_SPREAD = 4  # Pixels, of the priors on how a kind differs from its picture, and a pose from its kind.
_SHARPEST = 0.01  # Pixels.
_LONGEST_COOLDOWN = 3  # Seconds.
_FIRST_AXES = (2.0, 0, 0), (0, 2.0, 0)  # As logits. A fit seldom finds its way from one to the other.
_HARMLESS = 0.06  # Of touches that are hits.


class _Examples(NamedTuple):
    hit: Tensor
    kind: Tensor
    in_first_round: Tensor
    stratum: Tensor  # Its kind, and whether a button may reach it.


class _Pairs(NamedTuple):
    """Each is an entity, and a part of a neighbour that may hit it."""

    row: Tensor  # Among the examples.
    relation: Tensor  # A flat index of `HitShapes.hits`. A reach is the same for all, and is kept under kind 0.
    circumstance: Tensor
    octagons: Tensor
    vectors: Tensor
    turn: Tensor
    slant: Tensor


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
        return own[_first_of_each(stratum[own], count)]

    chosen = [some(hit, _HITS)]
    for _ in range(_TICKS_BEFORE):
        chosen.append(dataset.previous[chosen[-1]])
    first_round, hits = np.concatenate([*chosen, some(~hit, _OTHERS)]), some(hit, _POOL // 8)
    index = np.unique(np.concatenate([first_round, hits, dataset.previous[hits], some(~hit, _POOL)]))
    # Nothing shows how a newborn that goes had moved.
    around = np.column_stack([index, transitions.neighbours[index]])
    index = index[~((rows["age"][around] == 0) & goes[around] & (around >= 0)).any(1)]
    own = take(rows, index)
    index = index[
        ~is_leaving(schema, statistics, own, steps_of(statistics, own, outcome[index]))
    ]  # It would go anyway.

    row, slot = np.nonzero(transitions.neighbours[index] >= 0)
    pairs = np.stack([index[row], transitions.neighbours[index[row], slot]], 1)
    pair, part = np.nonzero(matters[*kind[pairs].T] & held_parts(schema, cooldown, transitions, *pairs.T))
    if not len(pair):
        return shapes
    pairs = pairs[pair]
    both = take(rows, pairs)
    after = outcome[pairs, : ANGLE + 1]
    steps = steps_of(statistics, both, after)
    placed = geometry(schema, both, steps, angles_of(both, after), part)
    relation = np.ravel_multi_index((kind[pairs[:, 0]] * (part == 0), kind[pairs[:, 1]], part), matters.shape)
    # Play cannot know beforehand whether a button will make a child. Here that tells which presses struck.
    codes, circumstance = np.unique(
        2 * circumstances(both, part, is_leaving(schema, statistics, both, steps)) + (bore[pairs[:, 1]] & (part > 0)),
        return_inverse=True,
    )
    examples = _Examples(
        *map(_tensor, (hit[index], kind[index].astype(int), np.isin(index, first_round), stratum[index]))
    )
    by_pair = _Pairs(*map(_tensor, (row[pair], relation, circumstance, *placed)))
    fits = [_Fit(shapes, codes // 2, examples, by_pair, axes) for axes in _FIRST_AXES]
    return min(fits, key=_Fit.roughly).finely()


def _first_of_each(stratum: np.ndarray, count: int) -> np.ndarray:
    """The places of about `count`, shared evenly among strata. Or a rare way of being hit would get too few."""
    members = [np.flatnonzero(stratum == each) for each in np.unique(stratum)]
    return np.concatenate([np.zeros(0, int), *(each[: count // len(members)] for each in members)])


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)


def _cooldown(schema: Schema, parents: np.ndarray) -> np.ndarray:
    """From the rows of players on the ticks that they had children."""
    cooldown = np.zeros((schema.world_kind + 1, len(schema.spec.buttons)), int)
    for kind, button in np.ndindex(cooldown.shape):
        waits = parents["since_child"][(parents["kind"] == kind) & (parents["buttons"] == 1 << button)]
        if len(waits) >= _LEAST_HITS:  # A few will have been given to the wrong parent.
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
    return HitShapes(
        octagons,
        0 * octagons,
        cooldown,
        np.zeros(0, int),
        hits,
        np.ones((*hits.shape, 2)),
        np.zeros((*hits.shape, 3)) + np.eye(3)[0],
    )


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
    matters = (hits >= _LEAST_HITS) & (hits > lift * cases * usual[:, None, None])
    matters[..., 0] |= matters[..., 0].T & (hits[..., 0] >= _LEAST_HITS)
    near, may_hit = np.zeros(len(kind), np.int8), matters.reshape(kinds**2, -1)[key] & parts
    near[row[may_hit[:, 0]]], near[row[may_hit[:, 1:].any(1)]] = 1, 2
    return near, matters


class _Fit:
    """A noisy OR: each part that overlaps an example may hit it, with a chance that follows from the circumstance."""

    def __init__(
        self, first: HitShapes, codes: np.ndarray, examples: _Examples, pairs: _Pairs, axes: tuple[float, ...]
    ) -> None:
        self._first, self._codes, self._examples, self._pairs = first, codes, examples, pairs
        self._start, relations = _tensor(first.octagons), first.hits.size
        self._is_body = (torch.arange(self._start.shape[1]) < POSES)[:, None]
        self._by_kind = torch.zeros_like(self._start[:, :1], requires_grad=True)
        self._by_pose, self._swell = (torch.zeros_like(self._start, requires_grad=True) for _ in range(2))
        self._moved = torch.full((relations, 2), 0.8, requires_grad=True)
        self._axes = torch.tensor(axes).repeat(relations, 1).requires_grad_()
        self._log_width = torch.full([relations], 1.5, requires_grad=True)
        self._chance = torch.zeros(len(codes), requires_grad=True)
        self._unprovoked = torch.full([len(self._start)], -4.0, requires_grad=True)

    def roughly(self) -> float:
        """The first round. Returns its loss."""
        return self._train(self._examples.in_first_round, _RATE, blur=2, still_steps=_STILL_STEPS)

    def finely(self) -> HitShapes:
        hit, _, in_first_round, stratum = self._examples
        with torch.no_grad():
            self._axes += 20 * (self._axes.softmax(-1) > 0.8)
            distance = self._distances(self._pairs).abs() + 99 * (self._chance[self._pairs.circumstance] < -2)
            closest = torch.full([len(hit)], np.inf).scatter_reduce(0, self._pairs.row, distance, "amin")
        chosen = hit & in_first_round & (torch.arange(len(hit)) % 3 == 0)  # They hold the chances where they are.
        order = closest.argsort()
        chosen[order[_first_of_each(stratum[order].numpy(), _CLOSE_CALLS)]] = True
        self._train(chosen, _RATE / 4, blur=0.4, still_steps=0)
        return self._shapes()

    def _octagons(self) -> Tensor:
        return self._start + self._by_kind * self._is_body + self._by_pose

    def _distances(self, pairs: _Pairs) -> Tensor:
        octagons, swell = (F.embedding(pairs.octagons, each.flatten(0, 1)) for each in (self._octagons(), self._swell))
        moved, axes = self._moved[pairs.relation], self._axes[pairs.relation].softmax(-1)
        return separation(octagons + swell * pairs.slant[..., None], moved, axes, pairs.vectors, pairs.turn)

    def _overlaps(self, pairs: _Pairs, blur: float) -> Tensor:
        return torch.sigmoid(-self._distances(pairs) / (self._log_width[pairs.relation].exp() + _SHARPEST + blur))

    def _train(self, chosen: Tensor, rate: float, blur: float, still_steps: int) -> float:
        """The boundary starts with a `blur` of so many pixels, or a side that is far off would get no gradient."""
        shapes = [self._by_kind, self._by_pose, self._swell]
        groups = (
            (rate, shapes),
            (0.15, [self._log_width, self._chance, self._unprovoked, self._axes]),
            (0.03, [self._moved]),
        )
        optimizer = torch.optim.Adam([{"params": own, "lr": each} for each, own in groups], betas=(0.8, 0.95))
        rates = torch.optim.lr_scheduler.LambdaLR(
            optimizer,
            [lambda step: 0.02 ** (step / _STEPS) * (step >= still_steps), *[lambda step: 1 - step / _STEPS] * 2],
        )
        hit, kind = (each[chosen] for each in self._examples[:2])
        pairs = self._pairs._replace(row=(chosen.cumsum(0) - 1)[self._pairs.row])
        parts, kept = len(hit) // _BATCH + 1, chosen[self._pairs.row]
        batches = [_Pairs(*(each[kept & (pairs.row % parts == part)] for each in pairs)) for part in range(parts)]
        losses = []
        for step in range(_STEPS):
            own, rows = batches[step % parts], slice(step % parts, None, parts)
            strikes = self._overlaps(own, blur * 0.01 ** (step / _STEPS)) * torch.sigmoid(
                self._chance[own.circumstance]
            )
            spared = F.logsigmoid(-self._unprovoked[kind[rows]])
            spared = spared.index_add(0, own.row // parts, torch.log1p(1e-4 - strikes)).clamp(max=-1e-4)
            loss = -torch.where(hit[rows], (-spared.expm1()).log(), spared).sum()
            losses.append(float(loss.detach()))
            (loss + self._prior() / parts).backward()
            optimizer.step()
            optimizer.zero_grad()
            rates.step()
            self._moved.data.clamp_(0, 1)
            if step == _STEPS // 2:  # A game tests an entity either before its step or after.
                self._moved.requires_grad_(False).round_()
        return sum(losses[-parts:])

    def _prior(self) -> Tensor:
        by_pose = self._by_pose * (0.1 + 0.9 * self._is_body)  # Nothing hints at how far a button reaches.
        octagons = self._octagons()
        too_short = F.relu(math.sqrt(2) * octagons - octagons.roll(1, -1) - octagons.roll(-1, -1))  # A side, under 0.
        offsets = sum((each / _SPREAD).square().sum() / 2 for each in (by_pose, self._by_kind, self._swell))
        return offsets + too_short.square().sum()

    @torch.no_grad()
    def _shapes(self) -> HitShapes:
        first, pairs, (hit, kind, *_) = self._first, self._pairs, self._examples
        overlaps, chance = self._overlaps(pairs, 0), torch.sigmoid(self._chance)[pairs.circumstance]
        total = torch.sigmoid(self._unprovoked[kind]).index_add(0, pairs.row, overlaps * chance)
        blame = overlaps * chance * (hit / total)[pairs.row]
        # Bodies that seldom hit when they touch only happen to be together. A button may be waiting to strike again.
        sure = chance > torch.where(pairs.relation % first.hits.shape[2] > 0, 0.25, 0.5)
        explained = torch.zeros(first.hits.size).index_add(0, pairs.relation, blame * sure)
        codes, code = np.unique(self._codes[pairs.circumstance], return_inverse=True)
        touches, blamed = (np.bincount(code, each.numpy()) for each in (overlaps, blame))
        harmless = codes[blamed + 0.5 < _HARMLESS * touches]

        fitted = explained, self._moved, self._axes.softmax(-1)
        counts, moved, axes = (each.double().numpy().reshape(*first.hits.shape, -1) for each in fitted)
        hits = counts[..., 0] >= _LEAST_HITS / 2
        reaches = counts[0, :, 1:, 0]  # Of many buttons, some fit a few hits by chance.
        hits[0, :, 1:] &= reaches >= 0.15 * reaches.max(1, initial=0, keepdims=True)
        for table in (hits, moved, axes):
            table[:, :, 1:] = table[0, :, 1:]
        hits[-1] = False  # The world.
        for table, unfitted, swapped in ((moved, first.moved, [1, 0]), (axes, first.axes, [0, 2, 1])):
            table[~hits] = unfitted[~hits]
            # What hits without being hit, as a player does a coin, is tested in the same way.
            table[:, :, 0] = np.where(hits[..., :1], table[:, :, 0], table[:, :, 0].swapaxes(0, 1)[..., swapped])
        octagons, swell = (each.double().numpy() for each in (self._octagons(), self._swell))
        own_kind, other_kind, _, _, part, *_ = np.unravel_index(harmless, CIRCUMSTANCES)
        harmless = harmless[hits[own_kind, other_kind, part]]  # The distance to what one hits unharmed is still wanted.
        return HitShapes(octagons, swell, first.cooldown, harmless, hits, moved, axes)
