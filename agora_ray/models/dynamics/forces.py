"""The step of a body that has drag, thrust and a top speed, and that others push away as springs would.

training/dynamics/forces.py fits these. The step is one more term for laws, and a network could only come near it.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.models.dynamics.transitions import Transitions
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import Schema
from agora_ray.world.records import take

DRIVES = 5  # The last step, the move, the last move, and gravity along each axis.
SPRING = 4  # Its stiffness by this tick's gap and by the last's, its length, and the log of its softness.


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
