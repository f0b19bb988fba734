"""The last phase of a tick: places what appears, what respawns and the tiles that change."""

import dataclasses

import numpy as np

from agora_ray.models.dynamics.sampling import ATTEMPTS, Sampler
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.tiles import is_solid, tiles_at
from agora_ray.models.dynamics.transitions import Queries, Transitions
from agora_ray.world.entities.engine import Births
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import HEALTH, Schema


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


class BirthPlacer:
    def __init__(self, schema: Schema, statistics: Statistics, sampler: Sampler, follow_elders: bool) -> None:
        """Unless some `follow_elders`, a parent's children are all drawn at once."""
        self.schema, self.statistics, self._sampler, self._follow_elders = schema, statistics, sampler, follow_elders

    def __call__(self, batch: Transitions, tiles: np.ndarray, keys: np.ndarray) -> tuple[Births, Births, np.ndarray]:
        """The new entities, where those that respawn are put, and the changes of tiles."""
        schema, statistics = self.schema, self.statistics
        if not (counts := batch.outcome[:, schema.columns + 1 :]).any():
            none = Births(np.zeros(0, int), np.zeros(0, int), batch.outcome[:0, : schema.columns])
            return none, none, np.zeros((0, 5), int)
        queries = birth_queries(counts.clip(0, 255))
        assert queries.child is not None
        queries = queries.take(self._sampler.knows(batch.rows["kind"][queries.index], queries.child))
        child = queries.child
        assert child is not None
        values, world = batch.outcome[queries.index, : schema.columns], batch.world[queries.index]
        is_tile, is_respawn = child > schema.world_kind, child == schema.world_kind
        kind = np.where(is_respawn, batch.rows["kind"][queries.index], child.clip(max=schema.world_kind))
        rank = (np.arange(len(kind)) - np.searchsorted(queries.index, queries.index)) * self._follow_elders
        placed = ~is_tile
        for turn in range(rank.max(initial=-1) + 1):
            pending, queries = np.flatnonzero(rank == turn), with_elders(queries, values)
            for attempt in range(ATTEMPTS):
                if not len(pending):
                    break
                values[pending[:, None], self._sampler.columns] = self._sampler(
                    batch, queries.take(pending), keys, attempt
                )
                misplaced = self._misplaced(tiles, world[pending], kind[pending], values[pending, :2])
                pending = pending[misplaced & ~is_tile[pending]]
            placed[pending] = False
        values[placed] = np.clip(values[placed], statistics.floor[kind[placed]], statistics.ceiling[kind[placed]])
        # A parent may hold a value that it never had at a recorded birth, and a child starts from its parent's.
        low, high = statistics.low[kind, HEALTH:], statistics.high[kind, HEALTH:]
        values[:, HEALTH:] = np.where(low == high, low, values[:, HEALTH:])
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
