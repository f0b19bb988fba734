"""Reads a folder of an engine's files. Checking and importing both use this, so they find the same."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from agora_ray.data.diagnostics.checks import MAX_VIEWS, diagnose_scenes, spread
from agora_ray.data.diagnostics.foreground import check_foreground
from agora_ray.data.diagnostics.notes import Note, SceneView, Severity
from agora_ray.data.importer.faults import Faults
from agora_ray.data.importer.layout import find_runs, find_spec, find_views, note_other_files, read_spec
from agora_ray.data.importer.runs import Run, read_run
from agora_ray.data.importer.views import ViewReader
from agora_ray.world.entities.schema import Schema, schema_of

# Of the frames that are kept, in all.
_PIXELS, _LEAST_FRAMES, _MOST_FRAMES = 200_000_000, 300, 1500


@dataclass
class Files:
    faults: Faults
    schema: Schema | None = None  # None if the spec has a fault.
    runs: list[Run] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)  # A note that is beyond doubt is among the faults too.


def read_files(
    folder: Path, frames: int | None = None, on_views: Callable[[Schema, Path, list[SceneView]], None] | None = None
) -> Files:
    """Keeps about so many `frames`, by default enough to train on. `on_views` gets a sample of each video."""
    paths, files = find_runs(folder), Files(Faults())
    faults = files.faults
    with faults.at(find_spec(folder)):
        spec = read_spec(folder)
        files.schema = schema_of(replace(spec, video_lag=0))  # Held-out runs may have another lag.
    if not (schema := files.schema):
        return files
    frames = frames or int(np.clip(_PIXELS // math.prod(spec.frame), _LEAST_FRAMES, _MOST_FRAMES))
    fitting: list[SceneView] = []
    misfits: dict[str, list[tuple[Path, Note]]] = {}  # By text.
    for path in paths:
        earlier_faults = faults.count
        files.runs.append(run := read_run(path, schema, faults))
        tables_are_sound, videos = faults.count == earlier_faults, {}
        if run.ticks:
            with faults.at(path):
                videos = find_views(path)
        for video, player in videos.items():
            views = []
            with faults.at(video):
                reader = ViewReader(schema, spec.video_lag, run, video, player, faults)
                views = reader.read(math.ceil(frames / len(paths) / len(videos))) if tables_are_sound else []
            if not views:
                continue
            if misfit := reader.misfit(views):
                misfits.setdefault(misfit.text, []).append((video, misfit))
            else:
                fitting += spread(views, math.ceil(MAX_VIEWS / len(paths)))
            if on_views:
                on_views(schema, video, views)
        run.files += videos
        if faults.count == earlier_faults:
            note_other_files(path, run.files, faults)
    if not faults.count:
        if folder not in paths:
            note_other_files(folder, [file for run in files.runs for file in run.files], faults)
        found = diagnose_scenes(schema, [episode for run in files.runs for episode in run.episodes])
        files.notes += [*found, *[note for run in files.runs for note in run.notes][:1]]
        for note in found:
            if note.severity > Severity.NOTE and note.episode:
                table = next(run.files[0] for run in files.runs if note.episode in run.episodes)
                faults.add(table, None, str(note))
        if not misfits:
            files.notes += check_foreground(schema, spread(fitting, MAX_VIEWS))
    for text, cases in misfits.items():
        (first, note), more = cases[0], f" and {len(cases) - 1} more" * (len(cases) > 1)
        files.notes.append(replace(note, text=f"{first}{more}: {text}"))
        for video, each in cases:
            if each.severity > Severity.NOTE:
                faults.add(video, None, text)
    files.notes[:0] = map(Note, faults.notes())
    return files
