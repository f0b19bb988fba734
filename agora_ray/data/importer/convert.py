"""Converts an engine's files to captures."""

import zlib
from collections.abc import Callable
from pathlib import Path

from agora_ray.data.captures.folder import FILES, SceneCaptures, create_scene_captures
from agora_ray.data.captures.scenes import SceneEpisode, write_scene_episode
from agora_ray.data.diagnostics.report import report
from agora_ray.data.importer.reader import read_files

SEGMENT = "files"


def import_files(
    folder: Path, out: Path, note: Callable[[str], None], notes_folder: Path | None = None
) -> SceneCaptures:
    """Writes nothing if the files have a fault. A run that was imported before is replaced."""
    files = read_files(folder)
    files.faults.raise_first()
    assert files.schema
    captures = create_scene_captures(out, FILES, files.schema.spec)
    for run in files.runs:
        # The seed identifies the run. It includes the parent folder, since another day's runs may have the same names.
        seed = zlib.crc32("/".join(run.folder.resolve().parts[-2:]).encode(errors="replace"))
        earlier = captures.episodes_of(seed)
        paths = [captures.episode_path(seed, number) for number in range(len(run.episodes))]
        for path, episode in zip(paths, run.episodes, strict=True):
            frames = sorted(episode.frames, key=lambda frame: (frame.player, frame.tick))
            write_scene_episode(path, SceneEpisode(SEGMENT, episode.trajectory, frames))
        for stale in earlier.difference(paths):
            stale.unlink()
        replaced = f", in place of the {len(earlier)} that a run of this name gave" if earlier else ""
        note(f"{run.folder}: {len(run.ticks)} ticks, in {len(paths)} episode{'s' * (len(paths) > 1)}{replaced}")
    report(files.schema, files.notes, notes_folder, note)
    return captures
