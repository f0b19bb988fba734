"""Which file in a user's folder is what."""

import re
from pathlib import Path

from agora_ray import adapter
from agora_ray.errors import AgoraError
from agora_ray.exports import tables, video
from agora_ray.files import read_manifest
from agora_ray.traces.description import described

SPEC, FORMAT = "spec.json", 1
_VIEW = re.compile(r"view(?:[-_ ](.+))?", re.IGNORECASE)


def is_export(folder: Path) -> bool:
    return (folder / SPEC).is_file()


def read_spec(folder: Path) -> adapter.Spec:
    if not is_export(folder):
        raise AgoraError("it does not exist: `agora captures init` drafts one")
    return described({key: value for key, value in read_manifest(folder / SPEC, FORMAT).items() if key != "format"})


def find_table(run: Path, name: str) -> Path | None:
    found = [path for path in run.iterdir() if path.stem.lower() == name and path.suffix.lower() in tables.SUFFIXES]
    if len(found) > 1:
        raise AgoraError(f"it has both {' and '.join(sorted(path.name for path in found))}: keep one")
    return found[0] if found else None


def need_table(run: Path, name: str) -> Path:
    if path := find_table(run, name):
        return path
    others = [path.name for path in run.iterdir() if path.stem.lower() == name]
    raise AgoraError(f"it has no {name}.csv or {name}.parquet" + (f": save {others[0]} as CSV" if others else ""))


def find_runs(folder: Path) -> list[Path]:
    """The folder itself or those in it, wherever there is a table of entities or a view."""
    if not folder.is_dir():
        raise AgoraError(f"{folder} is not a folder")
    inside = sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))
    names = {run: [path.stem.lower() for path in run.iterdir()] for run in (folder, *inside)}
    runs = [run for run, own in names.items() if "entities" in own or any(map(_VIEW.fullmatch, own))]
    runs = [run for run in runs if run == folder or "entities" in names[run] or not _VIEW.fullmatch(run.name)]
    if not runs:
        raise AgoraError(f"neither {folder} nor a folder in it has an entities.csv: video alone is not enough")
    return runs


def find_views(run: Path) -> dict[Path, str | None]:
    """With the id of the player that each is named for."""
    views = {}
    for path in sorted(run.iterdir()):
        named = _VIEW.fullmatch(path.name if path.is_dir() else path.stem)
        if named and (path.is_dir() or path.suffix.lower() in video.SUFFIXES):
            views[path] = named[1]
    if not views:
        raise AgoraError(f"it has no view: a folder `view` of PNG files, or view{', '.join(video.SUFFIXES)}")
    return views
