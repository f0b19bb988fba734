"""Predicts one tick of many worlds: each phase in turn, given what the earlier ones drew."""

from functools import cached_property

import numpy as np

from agora_ray.models.dynamics.births import BirthPlacer
from agora_ray.models.dynamics.limits import (
    end_standstills,
    keep_apart,
    keep_in_bounds,
    keep_out_of_walls,
    raise_flags,
    wrap,
)
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.sampling import Sampler
from agora_ray.models.dynamics.senses import look_again, sense
from agora_ray.models.dynamics.terms import ANCHOR
from agora_ray.models.dynamics.transitions import Queries, Transitions
from agora_ray.world.entities.engine import TickOutcome
from agora_ray.world.entities.schema import ANGLE


class Predictor:
    """It runs on the processor, with the weights as they were when it was made."""

    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics, self._game = dynamics, dynamics.featurizer.game
        self._schema, self._statistics = dynamics.schema, dynamics.statistics
        self.samplers = [
            Sampler(phase, network, dynamics.featurizer, dynamics.statistics)
            for phase, network in zip(Phase, dynamics.phases, strict=False)
        ]

    def __call__(
        self, rows: np.ndarray, world: np.ndarray, timers: np.ndarray, tiles: np.ndarray, keys: np.ndarray
    ) -> TickOutcome:
        """`keys` has a number for each world and tick, from which its random draws follow."""
        schema, statistics, tiles = self._schema, self._statistics, np.ascontiguousarray(tiles, np.uint16)
        batch = sense(self._game, statistics, rows, world, timers, tiles)
        outcome, worlds = batch.outcome, batch.world_rows
        entities = np.flatnonzero(
            (rows["kind"] != schema.world_kind) & ~statistics.is_asleep(rows, batch.idle_distance)
        )
        self.move(batch, entities, keys)
        asked = outcome[:, :2].copy()
        keep_in_bounds(self._game, batch.view, entities)
        keep_apart(schema, statistics, batch, entities)
        look_again(self._game, batch.view, tiles)
        self.turn(batch, entities, keys, first=False)
        self.fill(Phase.REMOVAL, batch, entities, keys)
        keep_out_of_walls(self._game, batch.view, entities, tiles)
        corrected = np.flatnonzero(np.hypot(*(outcome[:, :2] - asked).T) > schema.pixel)
        outcome[worlds, :2] = outcome[batch.leader, :2]
        self.fill(Phase.HEALTH, batch, entities, keys)
        raise_flags(statistics, batch, entities)
        self.fill(Phase.MODE, batch, entities, keys)
        end_standstills(statistics, batch, entities)
        for phase in (Phase.EFFECTS, Phase.WORLD, Phase.ENDING):
            self.fill(phase, batch, entities if phase < Phase.WORLD else worlds, keys)
        births, respawns, tile_changes = self._births(batch, tiles, keys)
        values = outcome[:, : schema.columns].copy()
        values[respawns.parent, : ANGLE + 1] = respawns.values[:, : ANGLE + 1]
        bore = np.any(outcome[:, schema.columns + 1 :], axis=1)
        return TickOutcome(values, outcome[:, schema.columns] > 0, bore, births, tile_changes, corrected)

    def move(self, batch: Transitions, index: np.ndarray, keys: np.ndarray) -> None:
        self.turn(batch, index, keys, first=True)
        self.fill(Phase.MOTION, batch, index, keys)
        wrap(self._schema, self._statistics, batch, index)

    def turn(self, batch: Transitions, index: np.ndarray, keys: np.ndarray, first: bool) -> None:
        """Those that turn before their step, or else the others."""
        self.fill(Phase.TURNING, batch, index[self._statistics.turns_first[batch.rows["kind"][index]] == first], keys)

    def fill(self, phase: Phase, batch: Transitions, index: np.ndarray, keys: np.ndarray) -> None:
        if len((sampler := self.samplers[phase]).columns) and len(index):
            batch.outcome[index[:, None], sampler.columns] = sampler(batch, Queries(index), keys)

    @cached_property
    def _births(self) -> BirthPlacer:
        follow_elders = self._dynamics.phases[Phase.BIRTHS].laws.coefficients[:, ANCHOR].any()
        return BirthPlacer(self._schema, self._statistics, self.samplers[Phase.BIRTHS], follow_elders)
