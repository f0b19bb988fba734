"""Turns rows of transitions into the inputs of networks and trees. Training and play run the same code for it."""

from typing import Any

import numpy as np

from agora_ray.compiling import jitable, kernel
from agora_ray.models.dynamics.game import GameTables, game_of
from agora_ray.models.dynamics.hits import Contacts, HitShapes, HitTester
from agora_ray.models.dynamics.inputs import VECTORS, Inputs, Widths, put_token
from agora_ray.models.dynamics.own_features import write_own
from agora_ray.models.dynamics.pair_features import write_pairs
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.senses import PATCH, PROBES, sense
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.terms import TERMS, write_all_terms
from agora_ray.models.dynamics.transitions import Asked, Queries, Transitions, TransitionView
from agora_ray.models.dynamics.world_features import SUMS, write_world
from agora_ray.world.entities.rows import fields_of, first_rows
from agora_ray.world.entities.schema import Schema

_AMPLE = 1 << 13  # More features than the largest spec gives.


class Featurizer:
    def __init__(self, schema: Schema, statistics: Statistics, shapes: HitShapes) -> None:
        self.game, self._schema, self._statistics = game_of(schema, statistics), schema, statistics
        self.hits = HitTester(schema, self.game, shapes)
        self.sums = np.empty((len(self.game.kinds), SUMS))
        self._widths: dict[Phase, Widths] = {}

    def inputs(self, phase: Phase, batch: Transitions, queries: Queries) -> Inputs:
        pairs = int(np.count_nonzero(batch.neighbours[queries.index] >= 0))
        inputs = self.widths(phase).empty(len(queries.index), pairs)
        self._write(phase, batch, queries, inputs)
        return inputs

    def terms(self, phase: Phase, batch: Transitions, queries: Queries, columns: np.ndarray) -> np.ndarray:
        """[rows, columns, TERMS]: those of the laws by which the phase changes these columns."""
        terms = np.empty((len(queries.index), len(columns), TERMS))
        write_all_terms(self.game, batch.view, int(phase), queries.view, columns.astype(np.int64), terms)
        return terms

    def widths(self, phase: Phase) -> Widths:
        """They are counted on a world of two players."""
        if phase not in self._widths:
            schema, layers = self._schema, self.game.solid.shape[1]
            kind = np.array([*[schema.is_player.argmax()] * 2, schema.world_kind])
            rows = first_rows(schema, kind, np.arange(3), np.zeros((3, schema.columns)))
            timers, tiles = np.zeros((1, 2, schema.world_kind)), np.zeros((1, layers, 1, 1))
            batch = sense(self.game, self._statistics, rows, 0 * kind, timers, tiles)
            first = np.zeros(1, int)
            queries = Queries(first, *(first, first, np.zeros((1, schema.columns + 1))) * (phase == Phase.BIRTHS))
            ample = Widths(_AMPLE, _AMPLE, PROBES, layers, _AMPLE, VECTORS * (phase == Phase.MOTION))
            dense, tokens, pair_dense = self._write(phase, batch, queries, ample.empty(1, 1))
            self._widths[phase] = ample._replace(dense=dense, tokens=tokens, pair_dense=pair_dense)
        return self._widths[phase]

    def _write(self, phase: Phase, batch: Transitions, queries: Queries, inputs: Inputs) -> tuple[int, int, int]:
        contacts = self.hits.contacts(batch, phase > Phase.TURNING)
        return _write_all(self.game, batch.view, contacts, int(phase), queries.view, self.sums, inputs)


@jitable
def write_row(
    game: GameTables,
    batch: TransitionView,
    contacts: Contacts,
    phase: int,
    asked: Asked,
    query: int,
    inputs: Inputs,
    row: int,
    places: tuple[int, int],
) -> tuple[int, int]:
    """All but its world's features, which end at `places`, and its pairs."""
    index, tokens = asked.rows[query], inputs.tokens[row]
    at, token = write_own(game, batch, contacts, phase, index, inputs.dense[row], tokens, places)
    if len(asked.child):
        token = put_token(tokens, put_token(tokens, token, asked.sibling[query]), asked.elder[query, -1])
    kind, outside = fields_of(batch.rows, index).kind, game.solid.shape[2] - 1
    for probe in range(PROBES):
        is_plain = game.kinds[kind].is_markov and probe != PATCH // 2
        for layer, tile in enumerate(batch.tiles[index, probe]):
            # Scenery would tell it where it is. So a wall is given as the outside, and any other tile as empty.
            inputs.tiles[row, probe, layer] = outside - (not game.solid[kind, layer, tile]) if is_plain else tile
    return at, token


@kernel
def _write_all(
    game: GameTables,
    batch: TransitionView,
    contacts: Contacts,
    phase: int,
    asked: Asked,
    sums: np.ndarray,
    inputs: Inputs,
) -> tuple[int, int, int]:
    """Returns how many features and tokens a row has, and how many features a pair."""
    places, width = (0, 0), 0
    pairs: Any = np.int64(0)  # For a literal, Numba would compile what it is passed to twice.
    for row, index in enumerate(asked.rows):
        world, is_markov = batch.world[index] + 0, game.kinds[fields_of(batch.rows, index).kind].is_markov
        places = write_world(game, batch, phase, world, is_markov, sums, inputs.dense[row], inputs.tokens[row])
        places = write_row(game, batch, contacts, phase, asked, row, inputs, row, places)
        end, width = write_pairs(game, batch, contacts, phase, index, inputs, pairs)
        inputs.pair_rows[pairs:end], pairs = row, end
    return places[0], places[1], width
