"""Fits drag, thrust and springs to each kind whose steps they explain exactly.

The step that they give is one more term for laws. A network could only come near it.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.models.dynamics.game import DRIVES, SPRING
from agora_ray.models.dynamics.transitions import Transitions
from agora_ray.training.dynamics.examples import Examples
from agora_ray.training.dynamics.law_search import PIXEL_TOLERANCE
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import Schema, X, Y
from agora_ray.world.records import take

_SAMPLE = 1200  # Examples of each sort: still wrong, mended, and right from drag and thrust alone.
_ROUNDS = 3
_SCREENED = 50_000
_SCALES = 3, 0.5, 0.1, 0.02  # Pixels, of the Cauchy loss. It narrows, so that what other rules decide is ignored.
_LEAST_PLAIN, _MOST_PLAIN = 0.1, 0.995  # Of the steps, that drag and thrust alone must explain.
_LEAST_MENDED = 0.5  # Of the others.


class Bodies(NamedTuple):
    """In pixels."""

    drives: Tensor  # complex [rows, DRIVES]
    gaps: Tensor  # complex [rows, neighbours, 2]: now and a tick ago. 0 where there is none.
    others: Tensor  # [rows, neighbours]: their kinds.


def bodies_of(schema: Schema, batch: Transitions, index: np.ndarray) -> Bodies:
    own, near = take(batch.rows, index), batch.neighbours[index]
    others, one, is_player = take(batch.rows, near), np.ones(len(index)), schema.is_player[own["kind"]]
    drives = [own["steps"][:, 0] / schema.pixel, own["move"] * is_player, own["last_move"], one, 1j * one]
    gap = points(others["values"]) - points(own["values"])[:, None]
    last_gap = (gap - others["steps"][..., 0] + own["steps"][:, :1]) * (own["age"] > 0)[:, None]
    gaps = np.stack([gap, last_gap], -1) / schema.pixel * (near >= 0)[..., None]
    return Bodies(*map(torch.from_numpy, (np.stack(drives, 1), gaps, others["kind"].astype(int))))


def forced_steps(bodies: Bodies, gains: Tensor, springs: Tensor, top_speed: Tensor) -> Tensor:
    """Complex, in pixels. `springs` are [rows, neighbours, SPRING], and the others by row or for all."""
    softness = springs[..., 3:].exp()
    depth = F.softplus((springs[..., 2:3] - bodies.gaps.abs()) / softness) * softness
    step = (bodies.drives * gains).sum(1) - (springs[..., :2] * depth * bodies.gaps.sgn()).sum((1, 2))
    return step * (top_speed / step.abs().clamp(min=1e-9)).clamp(max=1)


def fit_forces(schema: Schema, examples: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Statistics.gains`, `springs` and `top_speed`, from the examples of motion."""
    kinds, rng = schema.world_kind + 1, np.random.default_rng(0)
    gains, springs, top_speed = np.zeros((kinds, DRIVES)), np.zeros((kinds, kinds, SPRING)), np.zeros(kinds)
    has_moved = examples.dataset.transitions.rows["age"][examples.queries.index] > 0
    for kind in np.unique(examples.keys[has_moved]).tolist():
        own = examples.take(rng.permutation(np.flatnonzero(has_moved & (examples.keys == kind)))[:_SCREENED])
        bodies = bodies_of(schema, own.dataset.transitions, own.queries.index)
        steps = torch.from_numpy(own.changes(np.array([X, Y])) @ (1, 1j) / schema.pixel)
        plain = _plain_gains(bodies.drives[: 2 * _SAMPLE], steps[: 2 * _SAMPLE])
        missed = ((bodies.drives * plain).sum(1) - steps).abs() > PIXEL_TOLERANCE
        if not _LEAST_PLAIN < 1 - missed.double().mean() < _MOST_PLAIN:
            continue
        own_gains, own_springs, fastest = plain, torch.zeros(kinds, SPRING, dtype=torch.float64), steps.abs().max()
        own_springs[:, 2] = torch.from_numpy((schema.half_size + schema.half_size[kind]).mean(1) / schema.pixel)
        wrong, mended = missed, 0.0
        for _ in range(_ROUNDS):  # A spring between kinds that seldom meet comes out only once the others are right.
            rows = torch.cat([each.nonzero()[:_SAMPLE, 0] for each in (wrong, missed & ~wrong, ~missed)])
            some = Bodies(*(each[rows] for each in bodies))
            own_gains, own_springs = _fit(some, steps[rows], own_gains, own_springs, fastest)
            errors = (forced_steps(bodies, own_gains, own_springs[bodies.others], fastest) - steps).abs()
            wrong = errors > PIXEL_TOLERANCE
            if (mended := float((errors[missed] < 10 * PIXEL_TOLERANCE).double().mean())) < _LEAST_MENDED:
                break
        if mended >= _LEAST_MENDED:
            gains[kind], springs[kind], top_speed[kind] = own_gains, own_springs, fastest
    return gains, springs, top_speed


def _plain_gains(drives: Tensor, steps: Tensor) -> Tensor:
    """By iteratively reweighted least squares."""
    terms, target = torch.cat([drives.real, drives.imag]), torch.cat([steps.real, steps.imag])
    weight = torch.ones_like(target)
    for scale in np.repeat(_SCALES, 5):
        gains = torch.linalg.solve(terms.T * weight @ terms + 1e-6 * torch.eye(DRIVES), terms.T * weight @ target)
        weight = 1 / (1 + ((terms @ gains - target) / scale).square())
    return gains


def _fit(bodies: Bodies, steps: Tensor, gains: Tensor, springs: Tensor, top_speed: Tensor) -> tuple[Tensor, Tensor]:
    gains, springs = (each.clone().requires_grad_() for each in (gains, springs))
    for scale in _SCALES:
        optimizer = torch.optim.LBFGS([gains, springs], max_iter=40, line_search_fn="strong_wolfe")

        def loss(scale: float = scale) -> Tensor:
            gains.grad = springs.grad = None
            errors = torch.view_as_real(forced_steps(bodies, gains, springs[bodies.others], top_speed) - steps)
            (total := (errors.square().sum(1) / scale**2).log1p().mean()).backward()
            return total

        optimizer.step(loss)
    return gains.detach(), springs.detach()
