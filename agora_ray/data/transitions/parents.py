"""Finds what made each new entity, and each change of a tile: a neighbour, or else the world.

Scenes do not say. This fits a branching process by expectation maximisation: each kind has a rate at which it makes
another, and a histogram of where. A parent is likely if it makes a child's offset a common one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.vectors import direction
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import ANGLE, Schema
from agora_ray.world.entities.trajectory import Trajectory

_CANDIDATES = 8
_TYPES = 6  # Of parents, for each kind.
_ROUNDS = 12
_CELL = 4  # Pixels.
_WORLD_ODDS = 3  # Neighbours that explain a birth no better than the world does lose it to the world.


class Lineage(NamedTuple):
    """One trajectory's births, in the order of their parents and kinds."""

    parent: np.ndarray  # Its row on the tick before.
    kind: np.ndarray  # Among the statistics' child kinds.
    row: np.ndarray  # The child's, or -1 for a tile. For a respawn, the parent's next.
    place: np.ndarray


def find_parents(schema: Schema, statistics: Statistics, trajectories: Sequence[Trajectory]) -> list[Lineage]:
    gathered = [_candidates(schema, statistics, each) for each in trajectories]
    kind, row, place, parents, types, offsets, facings = map(np.concatenate, zip(*gathered, strict=True))
    exposure = sum(np.bincount(_types(each), minlength=_TYPES * (schema.world_kind + 1)) for each in trajectories)
    frames = np.stack([offsets, offsets / facings]) / schema.pixel
    chosen = _choose(kind, place / schema.pixel, types, frames, np.asarray(exposure)) if len(kind) else kind
    parent = parents[np.arange(len(kind)), chosen]
    lineages, first = [], 0
    for each, (own, *_) in zip(trajectories, gathered, strict=True):
        births = np.arange(first, first := first + len(own))
        found = Lineage(parent[births], kind[births], row[births], place[births])
        found = Lineage(*map(np.concatenate, zip(found, _respawns(schema, statistics, each), strict=True)))
        # Siblings go by their angle from their parent's, so that each of a fan of shots has its own law.
        turn = np.nan_to_num(each.values[found.row, ANGLE] - each.values[found.parent, ANGLE] + 180) % 360
        order = np.lexsort((turn, found.kind, found.parent))
        lineages.append(Lineage(*(column[order] for column in found)))
    return lineages


def _respawns(schema: Schema, statistics: Statistics, trajectory: Trajectory) -> Lineage:
    following, place = trajectory.following, points(trajectory.values)
    stays = (following >= 0) & (trajectory.kind != schema.world_kind)
    rows = np.flatnonzero(stays & statistics.respawns(trajectory.kind, place[following] - place))
    return Lineage(rows, np.full(len(rows), schema.world_kind), following[rows], place[following[rows]])


def _types(trajectory: Trajectory) -> np.ndarray:
    """By row, its kind, whether it holds a button, and whether it goes on that tick or on the next."""
    goes = (trajectory.following < 0) & (trajectory.tick < len(trajectory) - 1)
    types = _TYPES * trajectory.kind.astype(int) + np.where(
        goes, 1, 2 * (goes[trajectory.following] & (trajectory.following >= 0))
    )
    types[trajectory.controls["row"][trajectory.controls["buttons"] > 0]] += 3
    return types


def _candidates(schema: Schema, statistics: Statistics, trajectory: Trajectory) -> tuple[np.ndarray, ...]:
    """Each birth's kind, row and place, the world's row and its nearest, and their types, offsets and facings."""
    row = np.flatnonzero(trajectory.new & (trajectory.tick > 0))
    changes = trajectory.tile_changes
    known, new_tile = np.nonzero((changes[:, None, [1, 4]] == statistics.new_tiles).all(-1))
    changes = changes[known]
    kind = np.concatenate([trajectory.kind[row], schema.world_kind + 1 + new_tile]).astype(int)
    place = np.concatenate(
        [points(trajectory.values[row]), (changes[:, 2:4] @ (1j, 1) + (0.5 + 0.5j)) * schema.spec.tile]
    )
    tick = np.concatenate([trajectory.tick[row], changes[:, 0]]) - 1

    width = max(int(trajectory.counts.max()), _CANDIDATES)
    world = trajectory.starts[tick + 1, None] - 1
    rows = np.minimum(trajectory.starts[tick, None] + np.arange(width), world)
    following = trajectory.following[rows]
    # Where it is after the tick, unless it has gone or teleported.
    before, after = points(trajectory.values[rows, :2]), points(trajectory.values[following, :2])
    stayed = (following >= 0) & ~statistics.teleports(trajectory.kind[rows], after - before)
    offsets = place[:, None] - np.where(stayed, after, before)
    reach = 4 * schema.body + 2 * schema.half_size.max(1)[trajectory.kind[rows]] + 2 * statistics.speed.max()
    distance = np.where((rows < world) & (np.abs(offsets) < reach), np.abs(offsets), np.inf)
    nearest = np.argsort(distance, 1, kind="stable")[:, :_CANDIDATES]
    rows, offsets, distance = (np.take_along_axis(each, nearest, 1) for each in (rows, offsets, distance))
    types = np.where(np.isfinite(distance), _types(trajectory)[rows], -1)
    facings = direction(np.nan_to_num(trajectory.values[rows, ANGLE]))
    row = np.concatenate([row, np.full(len(changes), -1)])
    return kind, row, place, np.concatenate([world, rows], 1), types, offsets, facings


def _choose(
    kind: np.ndarray, place: np.ndarray, types: np.ndarray, frames: np.ndarray, exposure: np.ndarray
) -> np.ndarray:
    """Each birth's likeliest candidate, where 0 is the world.

    `frames` [2, births, candidates] are the offsets on the ground, and as each candidate faces. All is in pixels.
    """

    def bins(*keys: np.ndarray) -> np.ndarray:
        code = np.zeros((), np.int64)
        for key in keys:
            code = code * 1_000_003 + np.rint(key).astype(np.int64)
        return np.unique(code, return_inverse=True)[1].reshape(code.shape)

    def others(bin_of: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The share in each one's bin, but for its own birth's."""
        total = np.bincount(bin_of.ravel(), shares.ravel())[bin_of]
        own = ((bin_of[..., None] == bin_of[:, None]) * shares[:, None]).sum(-1) if shares.ndim > 1 else shares
        return np.maximum(total - own, 0)

    ring = np.floor(np.log1p(np.abs(frames[0]) / 24) * 8)
    ring_area = np.pi * 24**2 * (np.expm1((ring + 1) / 8) ** 2 - np.expm1(ring / 8) ** 2)
    cells = [bins(kind[:, None], types, offsets.real / _CELL, offsets.imag / _CELL) for offsets in frames]
    rings = bins(kind[:, None], types, ring)
    columns, lines = (bins(kind, along / _CELL) for along in (place.real, place.imag))
    area = (np.ptp(place.real) + 100) * (np.ptp(place.imag) + 100)
    shares = np.column_stack([np.ones(len(kind)), types >= 0])
    sources = bins(kind[:, None], np.column_stack([np.full(len(kind), -2), types]))
    for number in range(_ROUNDS):
        shares /= shares.sum(1, keepdims=True)
        ours, theirs = shares[:, 0], shares[:, 1:]
        total = np.bincount(kind, ours)[kind] + 1
        world = others(columns, ours) * others(lines, ours) / total / _CELL**2 + (total + 1) / area / 4
        alike = np.maximum(*(others(each, theirs) for each in cells))
        near = np.maximum(alike / _CELL**2, (others(rings, theirs) + 0.1 * theirs) / ring_area)
        # Among neighbours a common offset counts for more than a high rate, or a player would make what aims at it.
        rates, claims = (near / exposure[types].clip(1) ** power * (types >= 0) for power in (1, 0.5))
        claims *= rates.sum(1, keepdims=True) / (claims.sum(1, keepdims=True) + 1e-300)
        # A kind has few sources. Or the world would make the shots of a player who has not left the start.
        sparse = np.bincount(sources.ravel(), shares.ravel())[sources] ** (2 * number / _ROUNDS)
        shares = np.column_stack([_WORLD_ODDS * world / exposure[-_TYPES], claims]) * sparse
    return shares.argmax(1)
