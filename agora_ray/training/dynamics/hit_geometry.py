"""How pairs of shapes lie, in the form that fitting needs. models/dynamics/hits.py measures the same in play."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agora_ray.models.dynamics.hits import CIRCUMSTANCES, NORMALS, SIDES, TURN
from agora_ray.models.dynamics.statistics import POSES, Statistics, poses_of
from agora_ray.models.dynamics.transitions import Transitions
from agora_ray.models.dynamics.vectors import as_pairs, direction
from agora_ray.world.entities.rows import points, pressed
from agora_ray.world.entities.schema import ANGLE, MODE, Schema


class Geometry(NamedTuple):
    """By pair, in pixels."""

    octagons: np.ndarray  # [pairs, 2]: each one's, among all kinds'.
    vectors: np.ndarray  # [pairs, 3, 4]: the gap and each one's step, in the first's picture and then the second's.
    turn: np.ndarray  # Radians from the first's picture to the second's.
    slant: np.ndarray  # [pairs, 2]: from -1/2 for a reach that is upright to 1/2 at 45°. For a body, 0.


def separation(octagons: Tensor, moved: Tensor, axes: Tensor, vectors: Tensor, turn: Tensor) -> Tensor:
    """By the separating axis theorem: the widest gap along the normal of any side of either. All are by pair."""
    offsets = vectors[:, 0] - moved[:, :1] * vectors[:, 1] + moved[:, 1:] * vectors[:, 2]
    sides = (torch.stack([-turn, turn], 1)[..., None] + math.pi) / TURN
    first, part = sides.floor().long() + torch.arange(SIDES), sides - sides.floor()
    # Between the normals of two sides, a polygon reaches as far as their corner does.
    opposite = sum(
        octagons.flip(1).gather(2, (first + step) % SIDES) * (torch.sin(share * TURN) / math.sin(TURN))
        for step, share in ((0, 1 - part), (1, part))
    )
    normals = offsets.new_tensor(np.stack([NORMALS.real, NORMALS.imag]))
    gaps = offsets.unflatten(1, (2, 2)) @ normals - octagons - opposite
    return (torch.cat([gaps.flatten(1).amax(1, keepdim=True), gaps[..., ::2].amax(2)], 1) * axes).sum(1)


def held_parts(
    schema: Schema, cooldown: np.ndarray, batch: Transitions, own: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """bool [pairs, parts]: those with which one row may hit another. A button does not reach what it has just made."""
    rows, kind = batch.rows, batch.rows["kind"][other]
    just_made = (batch.parent[own] == other) & (rows["age"][own] < schema.spec.tick_rate)
    held = pressed(schema, rows["buttons"][other] * (schema.is_player[kind] & ~just_made))
    return np.column_stack([np.ones(len(own), bool), held & (rows["since_child"][other, None] >= cooldown[kind])])


def is_leaving(schema: Schema, statistics: Statistics, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Whether each steps beyond where its kind has been seen. A game may remove it there before it tests for hits."""
    place, margin = rows["values"][..., :2] + as_pairs(steps[..., None]), 0.5 * schema.pixel
    low, high = statistics.low[rows["kind"], :2], statistics.high[rows["kind"], :2]
    return ((place < low - margin) | (place > high + margin)).any(-1)


def circumstances(pairs: np.ndarray, part: np.ndarray, leaving: np.ndarray) -> np.ndarray:
    """For `pairs` of rows, an index of `CIRCUMSTANCES`."""
    was_held = (pairs["last_buttons"][:, 1].astype(int) << 1) >> part & 1
    facts = *pairs["kind"].T, *pairs["values"][..., MODE].T.astype(int), part, was_held, leaving[:, 1]
    return np.ravel_multi_index(facts, CIRCUMSTANCES, mode="clip")


def geometry(schema: Schema, pairs: np.ndarray, steps: np.ndarray, angles: np.ndarray, part: np.ndarray) -> Geometry:
    """`pairs` [pairs, 2] are the rows of one that may be hit, and of one whose `part` may hit it."""
    kind, values = pairs["kind"].astype(np.intp), pairs["values"]
    is_reach = (part > 0)[:, None] & (False, True)
    angle = np.where(is_reach, values[..., ANGLE], angles * schema.rotates[kind])
    turns, places = direction(angle), points(values)
    vectors = np.column_stack([places[:, 1] - places[:, 0], steps])[..., None] / (turns * (1, -1))[:, None]
    shape = kind * (POSES + len(schema.spec.buttons)) + np.where(is_reach, POSES + part[:, None] - 1, poses_of(values))
    slant = ((np.abs(turns.real) + np.abs(turns.imag) - 1) / (math.sqrt(2) - 1) - 0.5) * is_reach
    return Geometry(shape, as_pairs(vectors) / schema.pixel, np.angle(turns[:, 1] / turns[:, 0]), slant)
