"""Finds a node's best split: roughly among all columns, by histograms, and then exactly among the most promising."""

import math

import numpy as np

from agora_ray.compiling import kernel

_SCREENED = 400  # Examples for and against.
_FINALISTS = 8, 48  # Columns, in a large node and in a small one.
_BINS = 127
_SAME = 1e-4  # Values that differ by less are equal.
_OPEN = 1e30
_NATS = np.arange(2 * _SCREENED + 1) * np.log(np.arange(2 * _SCREENED + 1).clip(1))


def best_split(
    columns: np.ndarray, rows: np.ndarray, label: np.ndarray, rng: np.random.Generator
) -> tuple[int, tuple[float, float]] | None:
    """Of some `rows` of `columns` [examples, columns]: a column and an interval, if one gains more than it costs."""
    sides = rows[~label], rows[label]
    few, count = [rng.choice(each, min(len(each), _SCREENED), False) for each in sides], columns.shape[1]
    left, counts = np.empty(count), np.zeros((count, _BINS, 2), np.int16)
    _screen(columns, np.concatenate(few), len(few[0]), np.empty((2, count), np.float32), counts, left)
    tried = np.argsort(left, kind="stable")[: np.clip(60_000 // len(rows), *_FINALISTS)]
    gains, intervals = best_intervals(np.ascontiguousarray(columns[rows[:, None], tried].T), label)
    best = gains.argmax()
    return (int(tried[best]), tuple(intervals[best])) if gains[best] > math.log(count) else None


@kernel
def _screen(
    columns: np.ndarray, rows: np.ndarray, against: int, bounds: np.ndarray, counts: np.ndarray, left: np.ndarray
) -> None:
    """Writes the nats that each column's best split leaves. The first rows are `against`, and the rest for."""
    low, high, cases = bounds[0], bounds[1], len(rows) - against
    low[:], high[:] = np.inf, -np.inf
    for row in rows:
        values = columns[row]
        for column in range(len(values)):
            low[column], high[column] = min(low[column], values[column]), max(high[column], values[column])
    for column in range(len(low)):  # Only ids have a wider range than the bins, and those share them.
        span = high[column] - low[column]
        high[column] = 1 if span > _BINS else (_BINS - 0.5) / span if span > _SAME else 0
    for number, row in enumerate(rows):
        values, side = columns[row], int(number >= against)
        for column in range(len(values)):
            counts[column, np.uint32((values[column] - low[column]) * high[column]) % np.uint32(_BINS), side] += 1
    for column in range(len(low)):
        least, before, cases_before, used = math.inf, 0, 0, 0
        for own in counts[column]:
            if own[0] or own[1]:
                before, cases_before, used = before + own[0], cases_before + own[1], used + 1
                for no, yes in ((before, cases_before), (own[0] + 0, own[1] + 0)):
                    inside = _NATS[no + yes] - _NATS[no] - _NATS[yes]
                    least = min(least, inside + _NATS[len(rows) - no - yes] - _NATS[against - no] - _NATS[cases - yes])
        left[column] = least + math.log(used) if used > 1 else math.inf


def best_intervals(values: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `values`, the nats that its best split gains less those that name it, and that split.

    A split sets apart all values up to one, or one value alone.
    """
    gains, intervals = np.full(len(values), -np.inf), np.zeros((len(values), 2))
    if not len(varying := np.flatnonzero(np.ptp(values, axis=1) > _SAME)):
        return gains, intervals
    order = np.argsort(values[varying], 1)
    rising = np.take_along_axis(values[varying], order, 1)
    is_first = np.ones(rising.shape, bool)
    is_first[:, 1:] = np.diff(rising) > _SAME
    firsts, totals = np.flatnonzero(is_first), np.bincount(label, minlength=2)  # Of each run of equal values.
    owner, cases = firsts // len(label), np.add.reduceat(label[order].ravel(), firsts, dtype=int)
    alone = np.stack([np.diff(firsts, append=rising.size) - cases, cases])
    up_to = alone.cumsum(1) - owner * totals[:, None]

    counts = np.arange(len(label) + 1)
    nats = (counts * np.log(counts.clip(1))).astype(np.float32)

    def entropy(parts: np.ndarray) -> np.ndarray:
        return nats[parts.sum(0)] - nats[parts].sum(0)

    left = [entropy(each) + entropy(totals[:, None] - each) for each in (up_to, alone)]
    is_alone = left[1] + 1 < left[0]
    left = np.where(is_alone, left[1] + 1, left[0])
    starts = np.flatnonzero(firsts % len(label) == 0)
    least = np.minimum.reduceat(left, starts)
    best = np.minimum.reduceat(np.where(left == least[owner], np.arange(len(left)), len(left)), starts)
    gains[varying] = entropy(totals) - least - np.log(np.diff(starts, append=len(left)))
    # Each bound lies halfway to the next value.
    flat = rising.ravel().astype(float)
    bounds = np.append((flat[firsts] + flat[firsts - 1]) / 2, 0)
    is_end = np.append(firsts % len(label) == 0, True)
    intervals[varying, 0] = np.where(is_alone[best] & ~is_end[best], bounds[best], -_OPEN)
    intervals[varying, 1] = np.where(is_end[best + 1], _OPEN, bounds[best + 1])
    return gains, intervals
