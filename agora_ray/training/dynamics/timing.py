"""Finds the moments at which things happen: a count of a timer, or a tick of an animation."""

from collections import Counter

import numpy as np

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.statistics import POSE_TICKS, POSES, TIMING_STEPS, TIMINGS, WOUNDS, poses_of
from agora_ray.training.dynamics.law_search import LEAST_CASES
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import FRAME, HEALTH, MODE, Schema
from agora_ray.world.records import take
from agora_ray.world.state import LONG_AGO

_SHORT_DELAY, _MAX_DELAYS = 24, 16
_SAMPLE = 8000
_TIMERS = "age", "since_child", "since_teleport", "since_move", "since_change", "since_press", "since_release"


def fit_delays(schema: Schema, dataset: TransitionDataset) -> np.ndarray:
    """The counts of a timer at which much of some event happens. A network reads a long count only roughly."""
    rows, outcome = dataset.transitions.rows, dataset.transitions.outcome
    changed = outcome[:, MODE : schema.columns] != rows["values"][:, MODE:]
    found: Counter[tuple[int, int]] = Counter()
    for happens in (*changed.T, outcome[:, schema.columns] > 0, outcome[:, schema.columns + 1 :].any(1)):
        for kind in np.unique(rows["kind"][happens]):
            own = take(rows, np.flatnonzero(happens & (rows["kind"] == kind))[:_SAMPLE])
            spikes = []
            for column, counts in enumerate(np.column_stack([own[name] for name in _TIMERS]).T):
                cases = np.bincount(counts[(counts > _SHORT_DELAY) & (counts < LONG_AGO)], minlength=1)
                if cases.max() >= max(2 * LEAST_CASES, 0.2 * len(own)):
                    spikes.append((int(cases.max()), column, int(cases.argmax())))
            found.update({each[1:]: each[0] for each in sorted(spikes)[-2:]})
    return np.array([key for key, _ in found.most_common(_MAX_DELAYS)], int).reshape(-1, 2)


def fit_timing(schema: Schema, dataset: TransitionDataset, usable: np.ndarray) -> np.ndarray:
    """`Statistics.timing`. `usable` is by episode. A wound counts only if it is to one of a few that are near."""
    transitions, shape = dataset.transitions, (schema.world_kind + 1, POSES, POSE_TICKS)
    rows, outcome, kind = transitions.rows, transitions.outcome, transitions.rows["kind"]
    ticks = rows["since_change"][:, [MODE, FRAME]].min(1)
    moment = np.ravel_multi_index((kind, poses_of(rows["values"]), ticks), shape, mode="clip")
    weight = (dataset.weight * usable[dataset.episode])[transitions.world]
    changed = outcome[:, [MODE, FRAME]] != rows["values"][:, [MODE, FRAME]]
    events = [changed.any(1), changed[:, 0], outcome[:, schema.columns + 1 :].any(1), outcome[:, schema.columns] > 0]
    chances = [weight] * WOUNDS
    is_wounded, place = outcome[:, HEALTH] < rows["values"][:, HEALTH], points(rows["values"])
    wounds, near = np.zeros((2, 2, len(rows)), bool)
    for other in transitions.neighbours.T:
        own = np.flatnonzero((other >= 0) & (np.abs(place[other] - place) < schema.body))
        own = own[rows["values"][other[own], HEALTH] > 1]  # It has health to lose.
        is_player = schema.is_player[kind[other[own]]].astype(int)
        near[is_player, own] = True
        wounds[is_player, own] |= is_wounded[other[own]]
    timing = np.zeros((np.prod(shape), TIMINGS), np.uint8)
    for column, (happens, weights) in enumerate(zip([*events, *wounds], [*chances, *near * weight], strict=True)):
        cases, total = (np.bincount(moment, each, len(timing)) for each in (happens * weights, weights))
        is_seen = np.bincount(moment, happens & (weights > 0), len(timing)) >= LEAST_CASES
        timing[:, column] = np.rint(TIMING_STEPS * cases * is_seen / np.maximum(total, 1))
    return timing.reshape(*shape, TIMINGS)
