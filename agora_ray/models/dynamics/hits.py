"""Measures how far each entity is from being hit, by the shapes that training/dynamics/hit_shapes.py fits."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.transitions import Transitions
from agora_ray.models.dynamics.vectors import as_pairs, direction
from agora_ray.world.entities.rows import points, pressed
from agora_ray.world.entities.schema import ANGLE, FRAME, MODE, Schema
from agora_ray.world.records import take

POSES = 64  # Modes and frames share this many shapes and embeddings.
SIDES = 8
FAR = 32  # Pixels. No distance is given as more.
BODY, REACH = range(2)
_DOUBT = 8  # Pixels by which a shape may seem to have missed what it hit.
_TURN = 2 * math.pi / SIDES
NORMALS = direction(np.arange(SIDES) * 360 / SIDES)
_CHUNK = 100_000  # Rows.


@dataclass(frozen=True)
class HitShapes:
    """An entity is hit by a part of another: its body, or the reach of a button that it holds.

    A reach stands for a blow, or for a shot that hits before any scene shows it.
    """

    octagons: np.ndarray  # [kinds, POSES + buttons, SIDES]: how many pixels out each side lies.
    hits: np.ndarray  # bool [kinds, kinds, parts]: whether the second's part hits the first.
    # [kinds, kinds, parts, 2]: whether each has made its step when the game tests them.
    moved: np.ndarray
    # [kinds, kinds, parts, 3]: shares of testing all sides, or only the first's box, or only the second's. Many games
    # test the upright box around a picture that turns.
    axes: np.ndarray


class Geometry(NamedTuple):
    """By pair, in pixels."""

    octagons: np.ndarray  # [pairs, 2]: each one's, among all kinds'.
    vectors: np.ndarray  # [pairs, 3, 4]: the gap and each one's step, in the first's picture and then the second's.
    turn: np.ndarray  # Radians from the first's picture to the second's.


class Contacts(NamedTuple):
    """Last axes are `BODY` and `REACH`."""

    distances: np.ndarray  # [rows, neighbours, 2]
    threats: np.ndarray  # [rows, 2]: the least of those to a neighbour that hits it.
    first_victim: np.ndarray  # The least id among those that its body hits now. Games often stop at the first.


def pose_of(values: np.ndarray) -> np.ndarray:
    return (values[..., MODE] * 8 + values[..., FRAME]).astype(np.intp) % POSES


def separation(octagons: Tensor, moved: Tensor, axes: Tensor, vectors: Tensor, turn: Tensor) -> Tensor:
    """By the separating axis theorem: the widest gap along the normal of any side of either. All are by pair."""
    offsets = vectors[:, 0] - moved[:, :1] * vectors[:, 1] + moved[:, 1:] * vectors[:, 2]
    sides = (torch.stack([-turn, turn], 1)[..., None] + math.pi) / _TURN
    first, part = sides.floor().long() + torch.arange(SIDES), sides - sides.floor()
    # Between the normals of two sides, a polygon reaches as far as their corner does.
    opposite = sum(
        octagons.flip(1).gather(2, (first + step) % SIDES) * (torch.sin(share * _TURN) / math.sin(_TURN))
        for step, share in ((0, 1 - part), (1, part))
    )
    normals = offsets.new_tensor(np.stack([NORMALS.real, NORMALS.imag]))
    gaps = offsets.unflatten(1, (2, 2)) @ normals - octagons - opposite
    return (torch.cat([gaps.flatten(1).amax(1, keepdim=True), gaps[..., ::2].amax(2)], 1) * axes).sum(1)


def steps_of(statistics: Statistics, rows: np.ndarray, after: np.ndarray | None) -> np.ndarray:
    """To their values `after` the move, or else a guess. What teleports was hit, if at all, where it was heading."""
    likely = statistics.likely_step(rows["kind"], rows["steps"])
    if after is None:
        return likely
    step = points(after) - points(rows["values"])
    return np.where(statistics.teleports(rows["kind"], step), likely, step)


def held_parts(schema: Schema, batch: Transitions, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """bool [pairs, parts]: those with which one row may hit another. A button does not reach what it has just made."""
    just_made = (batch.parent[own] == other) & (batch.rows["age"][own] < schema.spec.tick_rate)
    buttons = batch.rows["buttons"][other] * (schema.is_player[batch.rows["kind"][other]] & ~just_made)
    return np.column_stack([np.ones(len(own), bool), pressed(schema, buttons)])


def geometry(schema: Schema, pairs: np.ndarray, steps: np.ndarray, part: np.ndarray) -> Geometry:
    """`pairs` [pairs, 2] are the rows of one that may be hit, and of one whose `part` may hit it."""
    kind, values = pairs["kind"].astype(np.intp), pairs["values"]
    is_reach = (part > 0)[:, None] & (False, True)
    rotates = np.array([*(each.rotates for each in schema.kinds), False])[kind]
    angle = (values[..., ANGLE] + pairs["changes"][..., ANGLE] * ~is_reach) * (rotates | is_reach)
    turns, places = direction(angle), points(values)
    vectors = np.column_stack([places[:, 1] - places[:, 0], steps])[..., None] / (turns * (1, -1))[:, None]
    shape = kind * (POSES + len(schema.spec.buttons)) + np.where(is_reach, POSES + part[:, None] - 1, pose_of(values))
    return Geometry(shape, as_pairs(vectors) / schema.pixel, np.angle(turns[:, 1] / turns[:, 0]))


class HitTester:
    def __init__(self, schema: Schema, statistics: Statistics, shapes: HitShapes) -> None:
        self._schema, self._statistics, self.shapes = schema, statistics, shapes
        self._tested = shapes.hits.copy()
        self._tested[..., 0] |= shapes.hits[..., 0].T
        self._radius = (1.5 * shapes.octagons.max((1, 2)) + 0.75 * FAR) * schema.pixel

    def contacts(self, batch: Transitions, known: bool) -> Contacts:
        """After this tick's steps, once they are `known`."""
        if ("contacts", known) not in batch.cache:
            distances = np.full((*batch.neighbours.shape, 2), FAR, np.float16)
            batch.cache["contacts", known] = self._measure(batch, known, np.arange(len(distances)), distances)
        return batch.cache["contacts", known]

    def remeasure(self, batch: Transitions, changed: np.ndarray) -> None:
        """Once the steps of some rows, given as a mask, have changed."""
        near = np.flatnonzero(changed | changed[batch.neighbours].any(1))
        batch.cache["contacts", True] = self._measure(batch, True, near, self.contacts(batch, True).distances)
        batch.cache.pop("victims", None)

    def victims(self, batch: Transitions, kinds: int) -> np.ndarray:
        """[rows, 2, kinds]: how many go that each has hit, itself or with its children, and how many in its reach.

        Many kinds share a column. A button that is held does not always strike, so the network must judge the reach.
        """
        if "victims" not in batch.cache:
            kind = batch.rows["kind"]
            gone = np.flatnonzero((batch.outcome[:, self._schema.columns] > 0) & (kind != self._schema.world_kind))
            near, distances = batch.neighbours[gone], self.contacts(batch, True).distances[gone].astype(float)
            bodies = np.where(self.shapes.hits[kind[gone, None], kind[near], 0], distances[..., BODY], FAR)
            found, column = np.flatnonzero(bodies.min(1) < _DOUBT), kind[gone] % kinds
            hitter = near[found, bodies[found].argmin(1)]
            is_own = self._schema.is_player[kind[hitter]] | (batch.parent[hitter] < 0)
            batch.cache["victims"] = victims = np.zeros((len(kind), 2, kinds), np.uint8)
            np.add.at(victims[:, BODY], (np.where(is_own, hitter, batch.parent[hitter]), column[found]), 1)
            found, slot = np.nonzero((distances[..., REACH] < _DOUBT) & (bodies.min(1, keepdims=True) >= 0))
            np.add.at(victims[:, REACH], (near[found, slot], column[found]), 1)
        return batch.cache["victims"]

    def _measure(self, batch: Transitions, known: bool, index: np.ndarray, distances: np.ndarray) -> Contacts:
        """Writes the `distances` of these rows."""
        for first in range(0, len(index) * self._tested.any(), _CHUNK):
            self._fill(batch, known, index[first : first + _CHUNK], distances)
        row, slot, part = np.nonzero(distances < FAR)
        kind, other = batch.rows["kind"], batch.neighbours[row, slot]
        hits = (part == REACH) | self.shapes.hits[kind[row], kind[other], 0]
        row, slot, part, other = row[hits], slot[hits], part[hits], other[hits]
        threats, first_victim = np.full((len(kind), 2), FAR, np.float32), np.full(len(kind), 2**31 - 1, np.int32)
        np.minimum.at(threats, (row, part), found := distances[row, slot, part].astype(np.float32))
        touches = (part == BODY) & (found < 0)
        np.minimum.at(first_victim, other[touches], batch.rows["id"][row[touches]])
        return Contacts(distances, threats, first_victim)

    def _fill(self, batch: Transitions, known: bool, index: np.ndarray, distances: np.ndarray) -> None:
        kind, shapes, near = batch.rows["kind"], self.shapes, batch.neighbours[index]
        distances[index] = FAR
        row, slot = np.nonzero((near >= 0) & self._tested[kind[index, None], kind[near]].any(-1))
        pairs = np.stack([index[row], near[row, slot]], 1)
        rows = take(batch.rows, pairs)
        steps = steps_of(self._statistics, rows, batch.outcome[pairs, :2] if known else None)
        places = points(rows["values"])
        close = np.abs(places[:, 1] - places[:, 0]) < (self._radius[kind[pairs]] + np.abs(steps)).sum(1)
        tested = self._tested[*kind[pairs].T] & held_parts(self._schema, batch, *pairs.T) & close[:, None]
        pair, part = np.nonzero(tested)
        if not len(pair):
            return
        octagons, *placed = geometry(self._schema, take(rows, pair), steps[pair], part)
        relation = *kind[pairs[pair]].T, part
        arrays = shapes.octagons.reshape(-1, SIDES)[octagons], shapes.moved[relation], shapes.axes[relation], *placed
        found = separation(*map(torch.from_numpy, arrays)).numpy().astype(distances.dtype)
        np.minimum.at(distances, (pairs[pair, 0], slot[pair], part.clip(max=REACH)), found)
