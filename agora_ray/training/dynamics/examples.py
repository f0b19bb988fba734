"""Picks out what one phase of a tick is asked, and what it should answer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.births import birth_queries, with_elders
from agora_ray.models.dynamics.features import Featurizer
from agora_ray.models.dynamics.game import markov_flags
from agora_ray.models.dynamics.laws import Laws
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.transitions import Queries, Transitions, is_unseen
from agora_ray.models.dynamics.vectors import as_pairs
from agora_ray.models.dynamics.wraps import wrap_margin, wrapped_places
from agora_ray.world.entities.rows import points, wrapped
from agora_ray.world.entities.schema import ANGLE, ATTRIBUTES, FRAME, HEALTH, MODE, Schema, X, Y


class Answers(NamedTuple):
    terms: np.ndarray  # [examples, heads, TERMS]
    fits: np.ndarray  # As `Laws.fits`. None does where the outcome was not observed.
    change: np.ndarray


@dataclass(frozen=True)
class Examples:
    phase: Phase
    dataset: TransitionDataset
    queries: Queries
    keys: np.ndarray  # Each one's group.
    columns: np.ndarray  # Of the outcome, that this phase may predict.
    number: np.ndarray  # For births, each one's row of the dataset's children.
    goes: int  # The column.

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(
            self.phase,
            self.dataset,
            self.queries.take(rows),
            self.keys[rows],
            self.columns,
            self.number[rows],
            self.goes,
        )

    @property
    def world(self) -> np.ndarray:
        return self.dataset.transitions.world[self.queries.index]

    def after(self, columns: np.ndarray) -> np.ndarray:
        if self.phase == Phase.BIRTHS:
            return self.dataset.children[self.number[:, None], columns].astype(float)
        return self.dataset.transitions.outcome[self.queries.index[:, None], columns].astype(float)

    def changes(self, columns: np.ndarray) -> np.ndarray:
        """[examples, columns]"""
        transitions, changes = self.dataset.transitions, self.after(columns)
        before = transitions.outcome if self.phase == Phase.BIRTHS else transitions.rows["values"]
        valued = columns < self.goes
        changes[:, valued] -= before[self.queries.index[:, None], columns[valued]]
        changes[:, columns == ANGLE] = wrapped(changes[:, columns == ANGLE])
        return changes

    def were_changing(self, columns: np.ndarray) -> np.ndarray:
        """bool [examples, columns]: on the tick before."""
        valued = (columns < self.goes) & (self.phase != Phase.BIRTHS)
        return (self.dataset.transitions.rows["changes"][self.queries.index[:, None], columns * valued] != 0) & valued

    def observed(self, columns: np.ndarray) -> np.ndarray:
        """bool [examples, columns]. What has gone shows no new values, though it may have had children."""
        gone = self.dataset.transitions.outcome[self.queries.index, self.goes] > 0
        gone &= Phase.REMOVAL <= self.phase <= Phase.EFFECTS
        return ~(gone[:, None] & (columns < self.goes))

    def answers(self, featurizer: Featurizer, laws: Laws) -> Answers:
        terms = featurizer.terms(self.phase, self.dataset.transitions, self.queries, laws.columns)
        change = self.changes(laws.columns)
        fits = laws.fits(np.searchsorted(laws.groups, self.keys), terms, change)
        return Answers(terms, fits & self.observed(laws.columns)[..., None], change)


def examples_of(schema: Schema, statistics: Statistics, dataset: TransitionDataset, phase: Phase) -> Examples:
    transitions, goes = dataset.transitions, schema.columns
    world, counts = transitions.rows["kind"] == schema.world_kind, range(goes + 1, transitions.outcome.shape[1])
    entity = ~world & ~statistics.is_asleep(transitions.rows, transitions.idle_distance)
    stays = entity & (transitions.outcome[:, goes] == 0)
    seen = entity & ~is_unseen(schema, transitions.outcome)
    if phase == Phase.MOTION and statistics.wrap.any():
        seen &= ~_wraps(schema, statistics, transitions)
    flags = np.flatnonzero(markov_flags(schema, statistics)).tolist()
    rows, columns = {
        Phase.MOTION: (seen, [X, Y]),
        Phase.TURNING: (seen, [ANGLE]),
        # The next phase decides health. Foretelling it here too teaches what kills, since wounds outnumber deaths.
        Phase.REMOVAL: (entity, [HEALTH, goes]),
        Phase.HEALTH: (stays, [HEALTH, *flags]),
        Phase.MODE: (stays, [MODE]),
        Phase.EFFECTS: (
            entity,
            [*range(FRAME, HEALTH), *(each for each in range(ATTRIBUTES, goes) if each not in flags), *counts],
        ),
        Phase.WORLD: (world, [*range(ATTRIBUTES, goes), *counts]),
        Phase.ENDING: (world, [goes]),
        Phase.BIRTHS: (entity, list(range(goes))),
    }[phase]
    if phase == Phase.BIRTHS:
        queries = with_elders(birth_queries(transitions.outcome[:, goes + 1 :]), dataset.children)
    else:
        queries = Queries(np.flatnonzero(rows).astype(np.int32))
    keys = transitions.rows["kind"][queries.index].astype(np.int32)
    if queries.child is not None:
        keys = keys * statistics.child_kinds + queries.child
    return Examples(phase, dataset, queries, keys, np.array(columns), np.arange(len(keys), dtype=np.int32), goes)


def _wraps(schema: Schema, statistics: Statistics, transitions: Transitions) -> np.ndarray:
    """By row, whether it wraps or was about to. Either way, the step that it took is not the one that shows."""
    rows, kind, values = transitions.rows, transitions.rows["kind"], transitions.rows["values"]
    wraps = statistics.teleports(kind, points(transitions.outcome) - points(values)) & statistics.wrap[kind].any(1)
    to_edge = np.minimum(values[:, :2] - statistics.low[kind, :2], statistics.high[kind, :2] - values[:, :2]).min(1)
    near = np.flatnonzero(statistics.wrap[kind].any(1) & (to_edge < wrap_margin(schema, statistics.teleport)[kind]))
    ahead = values[near, :2] + as_pairs(statistics.likely_step(kind[near], rows["steps"][near])[:, None])
    wraps[near] |= (wrapped_places(schema, statistics.wrap_rules, kind[near], values[near], ahead) != ahead).any(1)
    return wraps
