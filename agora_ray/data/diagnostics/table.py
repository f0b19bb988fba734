"""Joins episodes' rows into one table, so that a check can ask about all of them at once."""

from collections.abc import Iterator, Sequence

import numpy as np

from agora_ray.data.diagnostics.notes import NamedEpisode, Note, Severity, note_on_row
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import Schema
from agora_ray.world.entities.trajectory import CONTROLS


class RowTable:
    """Rows are in the order of episode, entity and tick, so each entity's life is one stretch."""

    def __init__(self, schema: Schema, episodes: Sequence[NamedEpisode]) -> None:
        self.schema, self.episodes = schema, episodes
        trajectories = [each.trajectory for each in episodes]
        orders = [np.argsort(each.id, kind="stable") for each in trajectories]
        pairs = list(zip(trajectories, orders, strict=True))
        self._row = np.concatenate(orders)
        self.episode = np.repeat(np.arange(len(episodes)), list(map(len, orders)))
        self.kind, self.values, self.tick, self.new, following = (
            np.concatenate([getattr(each, name)[order] for each, order in pairs])
            for name in ("kind", "values", "tick", "new", "following")
        )
        self.lives_on = following >= 0
        lengths = np.array(list(map(len, trajectories)))
        self.clock = self.tick + (np.cumsum(lengths) - lengths)[self.episode]  # It counts through all episodes.
        self.ticks = int(lengths.sum())
        self.born = self.new & (self.tick > 0)
        self.goes = ~self.lives_on & (self.tick < lengths[self.episode] - 1)
        # Until the next tick.
        self.changes = np.nan_to_num(np.roll(self.values, -1, 0) - self.values) * self.lives_on[:, None]
        self.step = points(self.changes)
        held = []
        for each, order in pairs:
            controls = np.zeros(len(order), CONTROLS)
            controls[each.controls["row"]] = each.controls
            held.append(controls[order])
        self.controls = np.concatenate(held)

    def by_kind(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each kind that was seen, with its rows."""
        for kind in range(self.schema.world_kind):
            if len(rows := np.flatnonzero(self.kind == kind)):
                yield kind, rows

    def note(self, row: int | np.integer, text: str, severity: Severity = Severity.NOTE) -> Note:
        return note_on_row(self.schema, self.episodes[self.episode[row]], self._row[row], text, severity)
