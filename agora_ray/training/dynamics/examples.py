"""Picks out what one phase of a tick is asked, and what it should answer."""

from dataclasses import dataclass

import numpy as np

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.model import birth_queries, group_keys, with_elders
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.transitions import Queries
from agora_ray.world.entities.rows import wrapped
from agora_ray.world.entities.schema import ANGLE, ATTRIBUTES, HEALTH, Schema, X, Y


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

    def observed(self, columns: np.ndarray) -> np.ndarray:
        """bool [examples, columns]. What has gone shows no new values, though it may have had children."""
        gone = self.dataset.transitions.outcome[self.queries.index, self.goes] > 0
        gone &= self.phase in (Phase.REMOVAL, Phase.EFFECTS)
        return ~(gone[:, None] & (columns < self.goes))


def examples_of(schema: Schema, statistics: Statistics, dataset: TransitionDataset, phase: Phase) -> Examples:
    transitions, goes = dataset.transitions, schema.columns
    entity, counts = transitions.rows["kind"] != schema.world_kind, range(goes + 1, transitions.outcome.shape[1])
    rows, columns = {
        Phase.MOTION: (entity & (transitions.outcome[:, goes] == 0), [X, Y]),
        # Health is for EFFECTS to decide. Foretelling it here too teaches what kills, since wounds outnumber deaths.
        Phase.REMOVAL: (entity, [HEALTH, goes]),
        Phase.EFFECTS: (entity, [*range(ANGLE, goes), *counts]),
        Phase.WORLD: (~entity, [*range(ATTRIBUTES, goes), *counts]),
        Phase.ENDING: (~entity, [goes]),
        Phase.BIRTHS: (entity, list(range(goes))),
    }[phase]
    if phase == Phase.BIRTHS:
        queries = with_elders(birth_queries(transitions.outcome[:, goes + 1 :]), dataset.children)
    else:
        queries = Queries(np.flatnonzero(rows).astype(np.int32))
    keys = group_keys(statistics, transitions, queries).astype(np.int32)
    return Examples(phase, dataset, queries, keys, np.array(columns), np.arange(len(keys), dtype=np.int32), goes)
