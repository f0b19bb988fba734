"""Fits an octagon to each kind and pose, so that entities are hit on the tick that two octagons first overlap.

A network finds such a boundary to a pixel or two. Fitted apart, by maximum likelihood, it is good to a tenth of one.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.contact import between_octagons
from agora_ray.models.dynamics.features import POSES
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.transitions import Queries
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import HEALTH

_NEAR = 1.6  # Times the two bodies' half sizes.
_LEAST_HITS, _LEAST_LIFT = 10, 3  # A pair of kinds counts if hits are that many times likelier while they are near.
_HITS, _OTHERS, _TICKS_BEFORE = 5000, 8000, 3
_STEPS, _BATCH = 600, 3000
_STILL_STEPS = 50  # Shapes wait until it is known which kinds only happen to be hit together.
_RATE = 0.6  # Pixels a step, at first.
_SPREAD = 4  # Pixels, of the priors on how a kind differs from its picture, and a pose from its kind.
_SHARPEST = 0.03  # Pixels.


def fit_hit_shapes(dynamics: Dynamics, dataset: TransitionDataset, usable: np.ndarray) -> None:
    """`usable` is by episode. An entity is hit if it goes, teleports or loses health."""
    schema, transitions, rng = dynamics.schema, dataset.transitions, np.random.default_rng(0)
    kind, values, outcome = transitions.rows["kind"], transitions.rows["values"], transitions.outcome
    hit = (outcome[:, schema.columns] > 0) | (outcome[:, HEALTH] < values[:, HEALTH])
    hit |= np.abs(points(outcome) - points(values)) > dynamics.statistics.teleport[kind]
    near, matters = _near(dynamics, dataset, hit)
    near &= usable[dataset.episode[transitions.world]]
    if not (near & hit).any():
        return
    chosen = [rng.permutation(np.flatnonzero(near & hit))[:_HITS]]
    for _ in range(_TICKS_BEFORE):
        chosen.append(dataset.previous[chosen[-1]])
    index = np.unique(np.concatenate([*chosen, rng.permutation(np.flatnonzero(near & ~hit))[:_OTHERS]]))
    # Nothing shows yet how a newborn moves.
    around = np.column_stack([index, transitions.neighbours[index]])
    index = index[((transitions.rows["age"][around] > 0) | (around < 0)).all(1)]
    inputs = dynamics.featurizer.inputs(Phase.REMOVAL, transitions, Queries(index))
    kept = matters[inputs.pair_tokens[:, 0]]
    network = dynamics.phases[Phase.REMOVAL]
    pairs = inputs.pair_rows[kept], inputs.pair_tokens[kept], inputs.pair_gaps[kept]
    octagons = _fit(network.contact.octagons, *map(network.tensor, (hit[index], kind[index], *pairs)))
    for each in dynamics.phases:
        each.contact.octagons.copy_(octagons)


def _near(dynamics: Dynamics, dataset: TransitionDataset, hit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By row, whether something that may hit it is near. And by pair of kinds, whether the second hits the first."""
    schema, transitions = dynamics.schema, dataset.transitions
    kinds, kind, place = schema.world_kind + 1, transitions.rows["kind"].astype(np.int32), transitions.rows["values"]
    reach = (_NEAR * schema.half_size.max(1) + dynamics.statistics.speed).astype(np.float32)
    rows, keys = [], []
    for other in transitions.neighbours.T:
        own = np.flatnonzero((other >= 0) & (kind != schema.world_kind))
        apart = np.abs(place[other[own], :2] - place[own, :2]).max(1)
        rows.append(own := own[apart < reach[kind[own]] + reach[kind[other[own]]]])
        keys.append(kind[own] * kinds + kind[other[own]])
    row, key = np.concatenate(rows), np.concatenate(keys)
    weight = dataset.weight[transitions.world]
    hits, cases = (np.bincount(key, (weight * each)[row], kinds**2) for each in (hit, 1))
    usual = np.bincount(kind, weight * hit, kinds) / np.maximum(np.bincount(kind, weight, kinds), 1)
    matters = (hits >= _LEAST_HITS) & (hits > _LEAST_LIFT * cases * usual.repeat(kinds))
    matters |= matters.reshape(kinds, kinds).T.ravel() & (hits >= _LEAST_HITS)
    return np.bincount(row, matters[key], len(kind)) > 0, matters


def _fit(start: Tensor, hit: Tensor, kind: Tensor, row: Tensor, tokens: Tensor, gaps: Tensor) -> Tensor:
    """A noisy OR: each neighbour that overlaps a row may hit it, with a chance that follows from the two modes."""
    kinds, poses = len(start) // POSES, tokens[:, 1:]
    modes = (poses[:, 0] // 8 * len(start) + poses[:, 1] // 8).unique(return_inverse=True)[1]
    by_kind, by_pose = start[::POSES].clone(), torch.zeros_like(start)
    log_width, chance, unprovoked = (
        start.new_full([count], value) for count, value in ((kinds**2, 1.5), (int(modes.max()) + 1, 0), (kinds, -4))
    )
    weights = [each.requires_grad_() for each in (by_kind, by_pose, log_width, chance, unprovoked)]
    optimizer = torch.optim.Adam(
        [{"params": weights[:2], "lr": _RATE}, {"params": weights[2:], "lr": 0.15}], betas=(0.8, 0.95)
    )
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer, [lambda step: 0.01 ** (step / _STEPS) * (step >= _STILL_STEPS), lambda step: 1 - step / _STEPS]
    )
    parts = len(hit) // _BATCH + 1
    batches = [(row % parts == part).nonzero()[:, 0] for part in range(parts)]
    for step in range(_STEPS):
        pairs, rows = batches[step % parts], slice(step % parts, None, parts)
        octagons = by_kind.repeat_interleave(POSES, 0) + by_pose
        reach = F.embedding(poses[pairs], octagons)
        # The boundary stays soft for a while, or a side that starts far off would get no gradient.
        width = log_width[tokens[pairs, 0]].exp() + _SHARPEST + 2 * 0.002 ** (step / _STEPS)
        strikes = torch.sigmoid(-between_octagons(reach, gaps[pairs]) / width) * torch.sigmoid(chance[modes[pairs]])
        spared = F.logsigmoid(-unprovoked[kind[rows]]).index_add(0, row[pairs] // parts, torch.log1p(1e-4 - strikes))
        spared = spared.clamp(max=-1e-4)
        loss = -torch.where(hit[rows], (-spared.expm1()).log(), spared).sum()
        prior = sum((each / _SPREAD).square().sum() / 2 for each in (by_pose, by_kind - start[::POSES]))
        too_short = F.relu(math.sqrt(2) * octagons - octagons.roll(1, 1) - octagons.roll(-1, 1))  # A side, under 0.
        (loss + (prior + too_short.square().sum()) / parts).backward()
        optimizer.step()
        optimizer.zero_grad()
        rates.step()
    return (by_kind.repeat_interleave(POSES, 0) + by_pose).detach()
