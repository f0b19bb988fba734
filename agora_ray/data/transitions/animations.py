"""Measures each animation's frames and how long they last, so that a learned entity cannot be left in one for ever."""

from collections.abc import Sequence

import numpy as np

from agora_ray.models.dynamics.statistics import POSE_TICKS, POSES, poses_of
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import FRAME, MODE, Schema
from agora_ray.world.entities.trajectory import MAX_FRAME, Trajectory

_LEAST_HOLDS = 20
# Of a pose's holds, at least the first share have its duration. Those that last longer are at most the second of these.
_USUAL, _LONGER = 0.25, 0.1
_STANDING = 0.25  # Ticks for each one with a step, at most, in a mode that is for walking.


def measure_animations(schema: Schema, trajectories: Sequence[Trajectory]) -> tuple[np.ndarray, np.ndarray]:
    """`Statistics.animations` and `Statistics.durations`."""
    kind, values, ticks, following = map(np.concatenate, zip(*map(_holds, trajectories), strict=True))
    kinds, (mode, frame) = schema.world_kind + 1, values[:, [MODE, FRAME]].astype(int).T
    last = np.full((kinds, schema.modes), -1)
    np.maximum.at(last, (kind, mode), frame)
    last[last < 0] = MAX_FRAME
    is_last, next_frames = frame == last[kind, mode], np.zeros((*last.shape, MAX_FRAME + 1))
    np.add.at(next_frames, (kind[is_last], mode[is_last], following[is_last]), 1)

    counts = np.zeros((kinds, POSES, POSE_TICKS), int)
    np.add.at(counts, (kind, poses_of(values), np.minimum(ticks, POSE_TICKS) - 1), 1)
    total = counts.sum(-1, keepdims=True)
    is_duration = (counts >= np.maximum(_USUAL * total, _LEAST_HOLDS)) & (total - counts.cumsum(-1) <= _LONGER * counts)
    is_duration[..., -1] = True
    return np.stack([last, next_frames.argmax(-1)], -1), is_duration.argmax(-1) + 1


def measure_standstills(schema: Schema, trajectories: Sequence[Trajectory]) -> np.ndarray:
    """`Statistics.standstills`. Other kinds are told how long they have stood, so they can learn this."""
    shape, is_markov = (schema.world_kind + 1, schema.modes), np.array([*(each.markov for each in schema.kinds), False])
    longest, ticks, exits = np.zeros(shape, int), np.zeros((*shape, 2)), np.zeros((*shape, schema.modes))
    for each in trajectories:
        rows = np.flatnonzero(is_markov[each.kind] & (each.following >= 0))
        rows = rows[np.argsort(each.id[rows], kind="stable")]
        before, after, kind = each.values[rows], each.values[each.following[rows]], each.kind[rows]
        mode, following = (values[:, MODE].astype(int) for values in (before, after))
        stands, stays, count = points(before) == points(after), mode == following, np.arange(1, len(rows) + 1)
        np.add.at(ticks, (kind, mode, stands.astype(int)), 1)
        np.add.at(exits, (kind, mode, following), stands & ~stays)
        began = np.where(stands & stays, (count - 1) * each.new[rows], count)
        np.maximum.at(longest, (kind, mode), count - np.maximum.accumulate(began))
    walks = (ticks[..., 1] < _STANDING * ticks[..., 0]) & (exits.sum(-1) >= _LEAST_HOLDS)
    return np.stack([np.where(walks, longest, -1), exits.argmax(-1)], -1)


def _holds(trajectory: Trajectory) -> tuple[np.ndarray, ...]:
    """For each stretch in which an entity keeps one pose: its kind, its first values and its ticks.

    The last array has the frame that comes next in the same mode, or else its own.
    """
    order = np.argsort(trajectory.id, kind="stable")
    values, is_new = np.nan_to_num(trajectory.values[order, : FRAME + 1]), trajectory.new[order]
    starts = np.flatnonzero(is_new | np.diff(values[:, MODE:], axis=0, prepend=-1).any(1))
    later = np.roll(starts, -1)
    following = values[np.where(is_new[later] | (values[later, MODE] != values[starts, MODE]), starts, later), FRAME]
    return trajectory.kind[order[starts]], values[starts], np.diff(starts, append=len(order)), following.astype(int)
