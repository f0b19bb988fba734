"""Maximises the likelihood of which examples were hit, over the shapes. hit_shapes.py chooses the examples."""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.models.dynamics.hits import CIRCUMSTANCES, HitShapes
from agora_ray.models.dynamics.statistics import POSES
from agora_ray.training.dynamics.hit_geometry import separation

LEAST_HITS = 10
_CLOSE_CALLS = 9000  # Examples, in the second round.
_STEPS, _BATCH = 400, 3000  # Of each round.
_STILL_STEPS = 50  # Shapes wait until it is known which kinds only happen to be hit together.
_RATE = 0.6  # Pixels a step, at first.
_SPREAD = 4  # Pixels, of the priors on how a kind differs from its picture, and a pose from its kind.
_SHARPEST = 0.01  # Pixels.
_HARMLESS = 0.06  # Of touches that are hits.


class HitExamples(NamedTuple):
    hit: Tensor
    kind: Tensor
    in_first_round: Tensor
    stratum: Tensor  # Its kind, and whether a button may reach it.


class HitPairs(NamedTuple):
    """Each is an entity, and a part of a neighbour that may hit it."""

    row: Tensor  # Among the examples.
    relation: Tensor  # A flat index of `HitShapes.hits`. A reach is the same for all, and is kept under kind 0.
    circumstance: Tensor
    octagons: Tensor
    vectors: Tensor
    turn: Tensor
    slant: Tensor


def first_of_each(stratum: np.ndarray, count: int) -> np.ndarray:
    """The places of about `count`, shared evenly among strata. Or a rare way of being hit would get too few."""
    members = [np.flatnonzero(stratum == each) for each in np.unique(stratum)]
    return np.concatenate([np.zeros(0, int), *(each[: count // len(members)] for each in members)])


def tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)


class HitFit:
    """A noisy OR: each part that overlaps an example may hit it, with a chance that follows from the circumstance."""

    def __init__(
        self, first: HitShapes, codes: np.ndarray, examples: HitExamples, pairs: HitPairs, axes: tuple[float, ...]
    ) -> None:
        self._first, self._codes, self._examples, self._pairs = first, codes, examples, pairs
        self._start, relations = tensor(first.octagons), first.hits.size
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
        chosen[order[first_of_each(stratum[order].numpy(), _CLOSE_CALLS)]] = True
        self._train(chosen, _RATE / 4, blur=0.4, still_steps=0)
        return self._shapes()

    def _octagons(self) -> Tensor:
        return self._start + self._by_kind * self._is_body + self._by_pose

    def _distances(self, pairs: HitPairs) -> Tensor:
        octagons, swell = (F.embedding(pairs.octagons, each.flatten(0, 1)) for each in (self._octagons(), self._swell))
        moved, axes = self._moved[pairs.relation], self._axes[pairs.relation].softmax(-1)
        return separation(octagons + swell * pairs.slant[..., None], moved, axes, pairs.vectors, pairs.turn)

    def _overlaps(self, pairs: HitPairs, blur: float) -> Tensor:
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
        batches = [HitPairs(*(each[kept & (pairs.row % parts == part)] for each in pairs)) for part in range(parts)]
        losses = []
        for step in range(_STEPS):
            own, rows = batches[step % parts], slice(step % parts, None, parts)
            overlaps = self._overlaps(own, blur * 0.01 ** (step / _STEPS))
            strikes = overlaps * torch.sigmoid(self._chance[own.circumstance])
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
        hits = counts[..., 0] >= LEAST_HITS / 2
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
