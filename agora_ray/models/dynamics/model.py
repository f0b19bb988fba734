"""Predicts one tick of many worlds: each phase in turn, given what the earlier ones drew."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from agora_ray.models.dynamics.features import Featurizer, Inputs
from agora_ray.models.dynamics.hits import HitShapes
from agora_ray.models.dynamics.laws import COMPONENTS, Laws
from agora_ray.models.dynamics.network import DynamicsConfig, PhaseNetwork, Ranges, is_sure
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.terms import ANCHOR
from agora_ray.models.dynamics.tiles import DIRECTIONS, is_solid, room, tiles_at
from agora_ray.models.dynamics.transitions import Queries, Transitions, sense
from agora_ray.models.dynamics.trees import Trees
from agora_ray.models.dynamics.wraps import wrapped_places
from agora_ray.world.entities.engine import Births, TickOutcome
from agora_ray.world.entities.rows import points, wrapped
from agora_ray.world.entities.schema import ANGLE, Schema, X, Y
from agora_ray.world.rng import Purpose, draw

_FITTED = "fitted."
_BY_PHASE = {"laws": Laws, "ranges": Ranges, "trees": Trees}
_TAIL = 0.01  # Of each component, which is never drawn.
_ATTEMPTS = 8  # To find a place for a child.


def group_keys(statistics: Statistics, batch: Transitions, queries: Queries) -> np.ndarray:
    kind = batch.rows["kind"][queries.index].astype(np.intp)
    return kind if queries.child is None else kind * statistics.child_kinds + queries.child


def birth_queries(counts: np.ndarray) -> Queries:
    """From `counts` [rows, child kinds]."""
    index, child = np.nonzero(counts)
    each = counts[index, child].astype(np.intp)
    sibling = np.arange(each.sum()) - np.repeat(np.cumsum(each) - each, each)
    return Queries(np.repeat(index, each), np.repeat(child, each), sibling)


def with_elders(queries: Queries, values: np.ndarray) -> Queries:
    """Tells each birth of the one before it, given their `values`, so that a pair of pipes can keep its gap."""
    assert queries.child is not None
    elder = np.roll(np.column_stack([values, queries.child + 1]), 1, 0)
    return dataclasses.replace(queries, elder=elder * (np.diff(queries.index, prepend=-1) == 0)[:, None])


class Dynamics(nn.Module):
    controls: torch.Tensor

    def __init__(
        self,
        config: DynamicsConfig,
        schema: Schema,
        statistics: Statistics,
        shapes: HitShapes,
        fitted: list[tuple[Laws, Ranges, Trees]],
    ) -> None:
        super().__init__()
        self.config, self.schema, self.statistics = config, schema, statistics
        self.featurizer = Featurizer(schema, statistics, shapes)
        self.phases: Any = nn.ModuleList(PhaseNetwork(config, schema, *each) for each in fitted)
        # Whether the game answers to moves across the screen, to moves up and down, and to each button.
        self.register_buffer("controls", torch.ones(2 + len(schema.spec.buttons)))

    def fitted(self) -> dict[str, np.ndarray]:
        """The tables that are not weights, as a bundle stores them."""
        tables: dict[str, Any] = {"statistics": self.statistics, "shapes": self.featurizer.hits.shapes}
        for index, network in enumerate(self.phases):
            tables |= {f"{name}.{index}": getattr(network, name) for name in _BY_PHASE}
        return {
            f"{_FITTED}{name}.{field.name}": getattr(each, field.name)
            for name, each in tables.items()
            for field in dataclasses.fields(each)
        }

    @classmethod
    def from_tensors(cls, config: DynamicsConfig, schema: Schema, tensors: Mapping[str, np.ndarray]) -> "Dynamics":
        def table(shape: Any, name: str) -> Any:
            return shape(*(tensors[f"{_FITTED}{name}.{field.name}"] for field in dataclasses.fields(shape)))

        fitted: Any = [[table(shape, f"{name}.{phase.value}") for name, shape in _BY_PHASE.items()] for phase in Phase]
        dynamics = cls(config, schema, table(Statistics, "statistics"), table(HitShapes, "shapes"), fitted)
        weights = {key: torch.tensor(array) for key, array in tensors.items() if not key.startswith(_FITTED)}
        dynamics.load_state_dict(weights)
        return dynamics

    def predict(
        self, rows: np.ndarray, world: np.ndarray, timers: np.ndarray, tiles: np.ndarray, keys: np.ndarray
    ) -> TickOutcome:
        """`keys` has a number for each world and tick, from which its random draws follow."""
        schema, statistics = self.schema, self.statistics
        batch = sense(schema, statistics, rows, world, timers, tiles)
        outcome, kind, own = batch.outcome, rows["kind"], batch.world_rows
        entities = Queries(np.flatnonzero(kind != schema.world_kind))
        self._fill(Phase.MOTION, batch, entities, keys)
        self.wrap(batch, entities.index)
        values, goes, asked = outcome[:, : schema.columns], outcome[:, schema.columns], points(outcome)
        self.keep_in_bounds(batch, entities.index)
        self._keep_apart(batch, entities.index)
        self._fill(Phase.TURNING, batch, entities, keys)
        self._fill(Phase.REMOVAL, batch, entities, keys)
        self._keep_out_of_walls(batch, entities.index[goes[entities.index] == 0], tiles)
        corrected = entities.index[np.abs(points(outcome) - asked)[entities.index] > schema.pixel]
        outcome[own, :2] = outcome[batch.leader, :2]
        self._fill(Phase.EFFECTS, batch, entities, keys)
        self._clamp(values, kind)
        self._fill(Phase.WORLD, batch, Queries(own), keys)
        self._clamp(values, kind)
        self._fill(Phase.ENDING, batch, Queries(own), keys)
        births, respawns, tile_changes = self._births(batch, tiles, keys)
        values = values.copy()
        values[respawns.parent, : ANGLE + 1] = respawns.values[:, : ANGLE + 1]
        bore = np.any(outcome[:, schema.columns + 1 :], axis=1)
        return TickOutcome(values, goes > 0, bore, births, tile_changes, corrected)

    @torch.inference_mode()
    def sample(self, phase: Phase, batch: Transitions, queries: Queries, noise: np.ndarray) -> np.ndarray:
        """The new values [queries, heads], given uniform `noise` [queries, heads, 2]. Groups must be known."""
        network = self.phases[phase]
        laws = network.laws
        group = np.searchsorted(laws.groups, group_keys(self.statistics, batch, queries))
        before, terms = self.featurizer.terms(phase, batch, queries, laws.columns)
        by_law = laws.changes(terms)
        change = np.take_along_axis(by_law, laws.prior[..., : laws.count].argmax(-1)[group, :, None], -1)[..., 0]
        if len(asked := np.flatnonzero(network.varied[group])):
            inputs = self.featurizer.inputs(phase, batch, queries.take(asked))
            by_tree = network.tensor(network.trees.predict(group[asked], inputs))
            share = network.tree_share(network.tensor(group[asked]), by_tree)
            decided, by_trees = (each.cpu().numpy() for each in (is_sure(by_tree) & (share == 1), by_tree.argmax(-1)))
            row, head = np.nonzero(decided)
            change[asked[row], head] = by_law[asked[row], head, by_trees[row, head]]
            if (open_rows := (network.open[group[asked]] & ~decided).any(1)).any():
                rows, kept = asked[open_rows], network.tensor(open_rows)
                trees = by_tree[kept], share[kept]
                change[rows] = _draw(network, group[rows], inputs.take(open_rows), terms[rows], trees, noise[rows])
        return laws.settle(group, before + change)

    def wrap(self, batch: Transitions, index: np.ndarray) -> None:
        if len(index := index[self.statistics.wrap[batch.rows["kind"][index]].any(1)]):
            moves = batch.rows["kind"][index], batch.rows["values"][index], batch.outcome[index, :2]
            batch.outcome[index, :2] = wrapped_places(self.schema, self.statistics.wrap_rules, *moves)

    def keep_in_bounds(self, batch: Transitions, index: np.ndarray) -> None:
        """Holds new places to where their kinds have been seen to stop."""
        kind, statistics = batch.rows["kind"][index], self.statistics
        bounds = statistics.floor[kind, :2], statistics.ceiling[kind, :2]
        batch.outcome[index, :2] = np.clip(batch.outcome[index, :2], *bounds)

    def _keep_apart(self, batch: Transitions, index: np.ndarray) -> None:
        """Steps are drawn at once, so two bodies that never overlap may take the same place. The later row waits."""
        kind, before, after = batch.rows["kind"], batch.rows["values"][:, :2], batch.outcome[:, :2]
        index = index[self.statistics.spacing[kind[index]].any(1)]
        if not len(movers := index[(after[index] != before[index]).any(1)]):
            return
        first, end = (np.searchsorted(batch.world[index], batch.world[movers], side) for side in ("left", "right"))
        row, slot = np.nonzero(np.arange((end - first).max()) < (end - first)[:, None])
        own, other = movers[row], index[first[row] + slot]
        least = np.minimum(self.statistics.spacing[kind[own], kind[other]], np.abs(before[own] - before[other]).max(1))
        while True:  # One that waits may hold up the next.
            moved = (after != before).any(1)
            yields = moved[own] & (~moved[other] | (own > other))
            waits = own[yields & (np.abs(after[own] - after[other]).max(1) < least - 0.1 * self.schema.pixel)]
            if not len(waits):
                break
            after[waits] = before[waits]

    def _keep_out_of_walls(self, batch: Transitions, index: np.ndarray, tiles: np.ndarray) -> None:
        """What has always gone at a wall goes, if the network missed that. The rest are held back."""
        schema, statistics, outcome = self.schema, self.statistics, batch.outcome
        index = index[points(outcome[index]) != points(batch.rows["values"][index])]
        if not tiles.shape[1] or not len(index):
            return
        kind, world = batch.rows["kind"][index], batch.world[index]
        start, place = points(batch.rows["values"][index]), points(outcome[index])
        options = np.stack([place, place.real + 1j * start.imag, start.real + 1j * place.imag, start], 1)
        blocked = is_solid(statistics.solid, kind, tiles_at(schema, tiles, world, options))
        outcome[index, schema.columns] = breaks = blocked[:, 0] & statistics.brittle[kind]
        held = options[np.arange(len(index)), blocked.argmin(1)]
        depth = np.maximum(-room(schema, statistics, tiles, world, kind, held)[..., 0], 0)
        held -= depth * (depth > 0.1 * schema.pixel) * ~blocked.all(1, keepdims=True) @ DIRECTIONS
        place = np.where(breaks, place, held)
        outcome[index, X], outcome[index, Y] = place.real, place.imag

    def _fill(self, phase: Phase, batch: Transitions, queries: Queries, keys: np.ndarray) -> None:
        laws = self.phases[phase].laws
        if phase == Phase.MOTION:  # A kind that was never seen stands still.
            batch.outcome[queries.index, :2] = batch.rows["values"][queries.index, :2]
        queries = self._known(phase, batch, queries)
        if len(laws.columns) and len(queries.index):
            noise = self._noise(phase, batch, queries, keys, 0)
            batch.outcome[queries.index[:, None], laws.columns] = self.sample(phase, batch, queries, noise)

    def _known(self, phase: Phase, batch: Transitions, queries: Queries) -> Queries:
        known = np.zeros((self.schema.world_kind + 1) * self.statistics.child_kinds, bool)
        known[self.phases[phase].laws.groups] = True
        return queries.take(known[group_keys(self.statistics, batch, queries)])

    def _noise(self, phase: Phase, batch: Transitions, queries: Queries, keys: np.ndarray, attempt: int) -> np.ndarray:
        who = batch.rows["id"][queries.index].astype(np.int64)
        if queries.child is not None and queries.sibling is not None:
            who = who << 24 | queries.child << 12 | queries.sibling
        heads = len(self.phases[phase].laws.columns)
        what = (np.arange(2 * heads).reshape(heads, 2) * len(Phase) + phase) * _ATTEMPTS + attempt
        return draw(Purpose.DYNAMICS, keys[batch.world[queries.index], None, None], who[:, None, None], what)

    def _clamp(self, values: np.ndarray, kind: np.ndarray) -> None:
        floor, ceiling = self.statistics.floor[kind, Y + 1 :], self.statistics.ceiling[kind, Y + 1 :]
        values[:, Y + 1 :] = np.clip(values[:, Y + 1 :], floor, ceiling)

    def _births(self, batch: Transitions, tiles: np.ndarray, keys: np.ndarray) -> tuple[Births, Births, np.ndarray]:
        """The new entities, where those that respawn are put, and the changes of tiles."""
        schema, statistics, laws = self.schema, self.statistics, self.phases[Phase.BIRTHS].laws
        counts = np.clip(batch.outcome[:, schema.columns + 1 :], 0, 255)
        queries = self._known(Phase.BIRTHS, batch, birth_queries(counts))
        child = queries.child
        assert child is not None
        values, world = batch.outcome[queries.index, : schema.columns], batch.world[queries.index]
        is_tile, is_respawn = child > schema.world_kind, child == schema.world_kind
        kind = np.where(is_respawn, batch.rows["kind"][queries.index], child.clip(max=schema.world_kind))
        rank = np.arange(len(kind)) - np.searchsorted(queries.index, queries.index)
        rank *= laws.coefficients[:, ANCHOR].any()  # Or none depends on another, and all are drawn at once.
        placed = ~is_tile
        for turn in range(rank.max(initial=-1) + 1):
            pending, queries = np.flatnonzero(rank == turn), with_elders(queries, values)
            for attempt in range(_ATTEMPTS):
                if not len(pending):
                    break
                asked = queries.take(pending)
                noise = self._noise(Phase.BIRTHS, batch, asked, keys, attempt)
                values[pending[:, None], laws.columns] = self.sample(Phase.BIRTHS, batch, asked, noise)
                misplaced = self._misplaced(tiles, world[pending], kind[pending], values[pending, :2])
                pending = pending[misplaced & ~is_tile[pending]]
            placed[pending] = False
        values[placed] = np.clip(values[placed], statistics.floor[kind[placed]], statistics.ceiling[kind[placed]])
        changes = self._tile_changes(tiles, world[is_tile], child[is_tile], points(values[is_tile]))
        born, respawned = (
            Births(queries.index[own], kind[own], values[own]) for own in (placed & ~is_respawn, placed & is_respawn)
        )
        return born, respawned, changes

    def _misplaced(self, tiles: np.ndarray, world: np.ndarray, kind: np.ndarray, place: np.ndarray) -> np.ndarray:
        statistics, margin = self.statistics, self.statistics.speed[kind, None]
        outside = ((place < statistics.low[kind, :2] - margin) | (place > statistics.high[kind, :2] + margin)).any(1)
        if not tiles.shape[1]:
            return outside
        return outside | is_solid(statistics.solid, kind, tiles_at(self.schema, tiles, world, points(place)))

    def _tile_changes(
        self, tiles: np.ndarray, worlds: np.ndarray, children: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """Each takes the nearest cell that holds what it has been seen to replace. [changes, 5], as `TickOutcome`'s."""
        changes: dict[tuple[int, ...], int] = {}
        for world, child, place in zip(worlds.tolist(), children - self.schema.world_kind - 1, places, strict=True):
            layer, tile = self.statistics.new_tiles[child].tolist()
            cells = np.argwhere(self.statistics.old_tiles[child][tiles[world, layer]])
            distance = np.abs(cells @ (1j, 1) + (0.5 + 0.5j) - place / self.schema.spec.tile).round(6)
            for nearest in np.argsort(distance, kind="stable")[:32]:
                if distance[nearest] < 2 and (cell := (world, layer, *cells[nearest].tolist())) not in changes:
                    changes[cell] = tile
                    break
        return np.array([(*cell, tile) for cell, tile in changes.items()], int).reshape(-1, 5)


def _draw(
    network: PhaseNetwork,
    group: np.ndarray,
    inputs: Inputs,
    terms: np.ndarray,
    trees: tuple[torch.Tensor, torch.Tensor],
    noise: np.ndarray,
) -> np.ndarray:
    """The changes [rows, heads]. `trees` are their chances and their share."""
    laws, tensors = network.laws, network.tensors(group, inputs)
    encoded, mixed_terms, by_law = (
        network.encode(*tensors),
        network.tensor(terms[:, network.mixed]),
        laws.changes(terms),
    )
    tail, reach = np.clip(noise[:, network.mixed, 1:], _TAIL, 1 - _TAIL), laws.reach[group, :, None]

    def choose(x_change: np.ndarray | None) -> np.ndarray:
        known = None if x_change is None else network.tensor(x_change)
        predicted = network.decode(tensors[0], encoded, mixed_terms, known)
        blended = network.chances(tensors[0], predicted.logits, *trees)
        chances = (blended * is_kept(blended, network.thresholds[tensors[0]])).cpu().numpy().cumsum(-1)
        chosen = (chances < noise[..., :1] * chances[..., -1:]).sum(-1, keepdims=True)
        drawn = np.zeros((*chosen.shape[:2], COMPONENTS))
        mean, spread = predicted.mean.cpu().numpy(), predicted.spread.cpu().numpy()
        drawn[:, network.mixed] = mean + spread * np.log(tail / (1 - tail))
        drawn[:, laws.columns == ANGLE] = wrapped(drawn[:, laws.columns == ANGLE])
        drawn = np.clip(drawn, -reach, reach)  # One wild draw of a speed or a spin would be kept up for ever.
        return np.take_along_axis(np.concatenate([by_law, drawn], -1), chosen, -1)[..., 0]

    return choose(choose(None)[:, 0] if network.chained else None)


def is_kept(chances: torch.Tensor, thresholds: torch.Tensor) -> torch.Tensor:
    """Which outcomes may be drawn. A mixture counts as one outcome."""
    merged = torch.cat([chances[..., :-COMPONENTS], chances[..., -COMPONENTS:].sum(-1, keepdim=True)], -1)
    kept = merged >= merged.amax(-1, keepdim=True) * thresholds[..., : merged.shape[-1]]
    components = chances[..., -COMPONENTS:]
    likely = components >= 0.02 * components.amax(-1, keepdim=True)
    return torch.cat([kept[..., :-1], kept[..., -1:] & likely], -1)
