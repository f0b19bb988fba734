"""Runs the checks over a game's episodes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from agora_ray.data.captures.boxes import scaled_size
from agora_ray.data.captures.folder import SceneCaptures
from agora_ray.data.diagnostics.alignment import check_alignment
from agora_ray.data.diagnostics.controls import check_controls
from agora_ray.data.diagnostics.coverage import check_coverage
from agora_ray.data.diagnostics.entities import check_entities
from agora_ray.data.diagnostics.foreground import check_foreground
from agora_ray.data.diagnostics.notes import NamedEpisode, Note, SceneView, Severity
from agora_ray.data.diagnostics.table import RowTable
from agora_ray.world.entities.schema import Schema

T = TypeVar("T")
VIEW_SIDE = 480  # Pixels along the longer side of a view.
MAX_VIEWS = 48  # That a check of frames gets.
_MAX_ROWS, _FILMED_EPISODES = 3_000_000, 48


def diagnose_captures(captures: SceneCaptures, map_replaced: bool = False) -> list[Note]:
    paths, episodes, rows = captures.episodes(), list[NamedEpisode](), 0
    for path in paths:
        episode = captures.read(path, len(episodes) < _FILMED_EPISODES)
        episodes.append(NamedEpisode(f"episode {path.stem}", 0, episode.trajectory, list(episode.frames)))
        if (rows := rows + len(episode.trajectory.id)) > _MAX_ROWS:
            break
    notes = diagnose_scenes(captures.schema, episodes, len(episodes) == len(paths), map_replaced)
    if any(note.severity == Severity.FATAL for note in notes):
        return notes
    views = sample_views(captures.schema, episodes)
    misfit = check_alignment(captures.schema, views)
    return [*notes, *([misfit] if misfit else check_foreground(captures.schema, views))]


def diagnose_scenes(
    schema: Schema, episodes: Sequence[NamedEpisode], whole: bool = True, map_replaced: bool = False
) -> list[Note]:
    """The checks that need no frames. `whole` says that these are all of the episodes."""
    rows = np.cumsum([len(each.trajectory.id) for each in episodes])
    count = int(np.searchsorted(rows, _MAX_ROWS, "right")) + 1
    table = RowTable(schema, episodes[:count])
    notes = [*check_coverage(table, whole and count >= len(episodes), map_replaced), *check_entities(table)]
    return [note for note in notes if note.severity == Severity.FATAL][:1] or _merged([*notes, *check_controls(table)])


def sample_views(schema: Schema, episodes: Sequence[NamedEpisode]) -> list[SceneView]:
    size = scaled_size(schema.spec, min(VIEW_SIDE, max(schema.spec.frame)))
    frames = spread([(episode, frame) for episode in episodes for frame in episode.frames], MAX_VIEWS)
    return [SceneView(episode, frame.tick, frame.player, frame.pixels(size)) for episode, frame in frames]


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of them, evenly apart."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def _merged(notes: Iterable[Note]) -> list[Note]:
    """One note for all of the kinds that have the same."""
    by_text: dict[str, Note] = {}
    for note in notes:
        first = by_text.setdefault(note.text, note)
        kinds = tuple(dict.fromkeys(first.kinds + note.kinds))
        by_text[note.text] = replace(first, kinds=kinds, severity=max(first.severity, note.severity))
    return list(by_text.values())
