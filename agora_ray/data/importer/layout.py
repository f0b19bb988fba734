"""Finds the spec, runs, tables and views in a folder of an engine's files."""

import json
import re
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path

from agora_ray import adapter
from agora_ray.data.importer import video
from agora_ray.data.importer.csv_parquet import TABLE_SUFFIXES, squashed
from agora_ray.data.importer.faults import Faults
from agora_ray.errors import AgoraError
from agora_ray.files import read_manifest
from agora_ray.world.entities.schema import described

SPEC, FORMAT = "spec.json", 1
TILED_SUFFIXES = (".tmx", ".tmj")
_TABLES = ("entities", "actions", "world", "tile_changes", "cameras")
_SYNONYMS = {"tileschanges": "tilechanges", "tilechange": "tilechanges", "camera": "cameras"}
_MAP = re.compile(r"(tiles|map)(?:[-_ ](.+))?", re.IGNORECASE)
_VIEW = re.compile(r"view(?:[-_ ](.+))?", re.IGNORECASE)


def is_export(folder: Path) -> bool:
    """Whether it holds an engine's files. It need not have a spec, so that the error can be about the missing spec."""
    return folder.is_dir() and ((folder / SPEC).is_file() or any(map(_is_run, _candidates(folder))))


def find_spec(folder: Path) -> Path:
    """Looks in the folder above too, since the user may give just one of its runs."""
    above = folder.resolve().parent / SPEC
    return above if not (folder / SPEC).exists() and above.is_file() and _is_run(folder) else folder / SPEC


def read_spec(folder: Path) -> adapter.Spec:
    if not (path := find_spec(folder)).is_file():
        cure = "copy that of the game's other runs, or draft one with `agora captures init`"
        raise AgoraError(f"it does not exist: {cure}")
    try:
        content = read_manifest(path, FORMAT)
    except AgoraError as error:  # A fault names its file already.
        raise AgoraError(str(error).replace(str(path), "it", 1)) from error
    del content["format"]
    return described(json.loads(json.dumps(content), parse_float=_int_if_whole))


def _int_if_whole(text: str) -> float:
    """Some engines have one type of number, and write 352 as 352.0."""
    return int(float(text)) if float(text).is_integer() else float(text)


def find_table(run: Path, name: str) -> Path | None:
    """A name such as `TileChanges` will do, where no file has the right one."""
    tables = [path for path in run.iterdir() if path.suffix.lower() in TABLE_SUFFIXES]
    found = [path for path in tables if path.stem.lower() == name]
    found = found or [path for path in tables if _table_name(path) == squashed(name)]
    if len(found) > 1:
        raise AgoraError(f"it has both {' and '.join(sorted(path.name for path in found))}: keep one")
    return found[0] if found else None


def _table_name(path: Path) -> str:
    return _SYNONYMS.get(squashed(path.stem), squashed(path.stem))


def require_table(run: Path, name: str) -> Path:
    if path := find_table(run, name):
        return path
    others = [path.name for path in run.iterdir() if path.stem.lower() == name]
    raise AgoraError(f"it has no {name}.csv or {name}.parquet" + (f": save {others[0]} as CSV" if others else ""))


def find_runs(folder: Path) -> list[Path]:
    """The folder itself or those in it, wherever there is a run's table or a view."""
    if not folder.is_dir():
        raise AgoraError(f"{folder} is not a folder")
    if not (runs := list(filter(_is_run, _candidates(folder)))):
        raise AgoraError(f"neither {folder} nor a folder in it has an entities.csv: video alone is not enough")
    return runs


def find_views(run: Path) -> dict[Path, str | None]:
    """Each video or folder of frames, with the id of the player that it is named for, if any."""
    if not (views := _views(run)):
        raise AgoraError(f"it has no view: a folder `view` of PNG files, or view{', '.join(video.SUFFIXES)}")
    return views


def find_map(run: Path) -> dict[Path, str]:
    """The map's files in the order of its layers, with their names. Runs may share those in the folder above."""
    own = _map_files(run)
    return own if own or (run / SPEC).exists() else _map_files(run.resolve().parent)


def _map_files(folder: Path) -> dict[Path, str]:
    paths = (path for path in folder.iterdir() if path.suffix.lower() in TABLE_SUFFIXES + TILED_SUFFIXES)
    named = {path: _MAP.fullmatch(path.stem) for path in paths if not squashed(path.stem).endswith("changes")}
    for prefix in ("tiles", "map"):
        found = {path: name[2] or prefix for path, name in named.items() if name and name[1].lower() == prefix}
        grids = sorted((path for path in found if path.suffix.lower() in TABLE_SUFFIXES), key=_natural_order)
        files = grids or sorted(found)
        if len(files) > (len({path.stem.lower() for path in grids}) or 1):
            raise AgoraError(f"it has both {' and '.join(path.name for path in files)}: keep one")
        if files:
            return {path: found[path] for path in files}
    return {}


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.stem.lower())]


def note_other_files(folder: Path, read: Collection[Path], faults: Faults) -> None:
    """Names each file in the folder that is ignored, or is read under another name."""
    known = {path.resolve() for path in read}
    for path in sorted(folder.iterdir()):
        if path.resolve() in known:
            for name in _TABLES:
                if _table_name(path) == squashed(name) and path.stem.lower() != name:
                    faults.note(path, f"it is read as {name}{path.suffix}")
        elif path.is_file() and not path.name.startswith(".") and path.name not in (SPEC, "Thumbs.db", "desktop.ini"):
            names = (*_TABLES, "tiles", "view")
            close = get_close_matches(path.stem.lower(), set(names) - {path.stem.lower()}, 1)
            hint = f": if it is meant as {close[0]}{path.suffix}, rename it" if close else ""
            faults.note(path, f"{path.name} is ignored{hint}")


def _candidates(folder: Path) -> list[Path]:
    inside = (path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))
    return [folder, *sorted(inside)]


def _is_run(folder: Path) -> bool:
    names = {path.stem.lower() for path in folder.iterdir() if path.is_file()}
    return bool(names & {"entities", "actions"} or _views(folder))


def _views(run: Path) -> dict[Path, str | None]:
    paths = (path for path in sorted(run.iterdir()) if path.is_dir() or path.suffix.lower() in video.SUFFIXES)
    named = {path: _VIEW.fullmatch(path.name if path.is_dir() else path.stem) for path in paths}
    return {path: name[1] for path, name in named.items() if name}
