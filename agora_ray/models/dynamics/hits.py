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
# Kinds, modes, parts, whether a button was held before, and whether the second has left the range of its kind.
CIRCUMSTANCES = 128, 128, 128, 128, 32, 2, 2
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
    # Like `octagons`: how much further at 45° than upright, as when a game measures from the box around a picture.
    swell: np.ndarray
    cooldown: np.ndarray  # [kinds, buttons]: the fewest ticks since its last child at which a button has made one.
    harmless: np.ndarray  # The `circumstances` in which a part touches without hitting.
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
    slant: np.ndarray  # [pairs, 2]: from -1/2 for a reach that is upright to 1/2 at 45°. For a body, 0.


class Contacts(NamedTuple):
    """Last axes are `BODY` and `REACH`."""

    distances: np.ndarray  # [rows, neighbours, 2]
    threats: np.ndarray  # [rows, 2]: the least of those to a neighbour that hits it.
    # [rows, 2]: the least to a body that hits it and that nothing else hits, and to one that hits nothing older.
    unopposed: np.ndarray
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
    """To their values `after` the move, or else a guess."""
    if after is None:
        return statistics.likely_step(rows["kind"], rows["steps"])
    return points(after) - points(rows["values"])


def angles_of(rows: np.ndarray, after: np.ndarray | None) -> np.ndarray:
    """As `steps_of`."""
    if after is None:
        return (rows["values"][..., ANGLE].astype(float) + rows["changes"][..., ANGLE]) % 360
    return after[..., ANGLE].astype(float)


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
    shape = kind * (POSES + len(schema.spec.buttons)) + np.where(is_reach, POSES + part[:, None] - 1, pose_of(values))
    slant = ((np.abs(turns.real) + np.abs(turns.imag) - 1) / (math.sqrt(2) - 1) - 0.5) * is_reach
    return Geometry(shape, as_pairs(vectors) / schema.pixel, np.angle(turns[:, 1] / turns[:, 0]), slant)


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
            distances[..., BODY][~self.shapes.hits[kind[gone, None], kind[near], 0]] = FAR
            is_own = self._schema.is_player[kind[near]] | (batch.parent[near] < 0)
            owner = np.where(is_own, near, batch.parent[near])
            # Of several that touch it, the game is taken to test the oldest first.
            claims = np.where(distances < 0, batch.rows["id"][owner, None] - 2.0**32, distances)
            found, slot, part = np.nonzero((claims == claims.min((1, 2), keepdims=True)) & (claims < _DOUBT))
            once = np.diff(found, prepend=-1) > 0
            batch.cache["victims"] = victims = np.zeros((len(kind), 2, kinds), np.uint8)
            np.add.at(victims, (owner[found, slot][once], part[once], kind[gone[found[once]]] % kinds), 1)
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
        mutual = self.shapes.hits[kind[other], kind[row], 0] & touches
        is_free = (np.bincount(row[found < 0], minlength=len(kind))[other] <= mutual) & (part == BODY)
        is_first = (first_victim[other] >= batch.rows["id"][row]) & (part == BODY)
        unopposed = np.full((len(kind), 2), FAR, np.float32)
        for least, own in zip(unopposed.T, (is_free, is_first), strict=True):
            np.minimum.at(least, row[own], found[own])
        return Contacts(distances, threats, unopposed, first_victim)

    def _fill(self, batch: Transitions, known: bool, index: np.ndarray, distances: np.ndarray) -> None:
        kind, shapes, near = batch.rows["kind"], self.shapes, batch.neighbours[index]
        distances[index] = FAR
        row, slot = np.nonzero((near >= 0) & self._tested[kind[index, None], kind[near]].any(-1))
        pairs = np.stack([index[row], near[row, slot]], 1)
        rows = take(batch.rows, pairs)
        after = batch.outcome[pairs, : ANGLE + 1] if known else None
        steps = steps_of(self._statistics, rows, after)
        places = points(rows["values"])
        close = np.abs(places[:, 1] - places[:, 0]) < (self._radius[kind[pairs]] + np.abs(steps)).sum(1)
        tested = (
            self._tested[*kind[pairs].T] & held_parts(self._schema, shapes.cooldown, batch, *pairs.T) & close[:, None]
        )
        pair, part = np.nonzero(tested)
        leaving = is_leaving(self._schema, self._statistics, rows, steps)[pair]
        is_harmless = np.isin(circumstances(take(rows, pair), part, leaving), shapes.harmless, kind="sort")
        pair, part = pair[~is_harmless], part[~is_harmless]
        if not len(pair):
            return
        shape, *placed, slant = geometry(
            self._schema, take(rows, pair), steps[pair], angles_of(rows, after)[pair], part
        )
        relation = *kind[pairs[pair]].T, part
        octagons = shapes.octagons.reshape(-1, SIDES)[shape] + shapes.swell.reshape(-1, SIDES)[shape] * slant[..., None]
        arrays = octagons, shapes.moved[relation], shapes.axes[relation], *placed
        found = separation(*map(torch.from_numpy, arrays)).numpy().astype(distances.dtype)
        np.minimum.at(distances, (pairs[pair, 0], slot[pair], part.clip(max=REACH)), found)
