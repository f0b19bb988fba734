"""Reads and writes the zip files of snapshots and recordings. docs/formats.md describes them."""

import io
import json
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.files import MAX_MANIFEST, write_file
from agora_ray.validation import build
from agora_ray.world.spec import AGENTS, SEATS
from agora_ray.world.worlds import (
    FORMATS,
    AnySpec,
    AnyState,
    check_states,
    empty_state,
    layout,
    read_spec,
    spec_entries,
)

MAX_BYTES = 4 << 30  # Unpacked.
_ABOUT = "about.json"

PathLike = str | os.PathLike[str]


class Origin(NamedTuple):
    """The spec and the bundle id with which a world was simulated."""

    spec: AnySpec
    bundle: str
    size: tuple[int, int] | None = None  # Of its frames, where the game's own is not wanted. Files do not hold it.

    def check_compatible(self, what: str, spec_id: str, game: str, large: bool, bundle: str, depth: int = 0) -> None:
        """Raises if `what` cannot be continued with the given spec, and warns if only the bundle differs."""
        if game == self.spec.name and large != self.spec.large:
            sizes = f"up to {SEATS} players and {AGENTS} agents", f"over {SEATS} players or {AGENTS} agents"
            raise AgoraError(f"{what} is of a world for {sizes[not large]}, and cannot go on in one for {sizes[large]}")
        if spec_id != self.spec.id:
            theirs, ours = f"{self.spec.name} (spec {self.spec.id})", f"{game} (spec {spec_id})"
            raise AgoraError(f"{what} is of {theirs}, and cannot go on in {ours}: connect with a bundle of its spec")
        if bundle != self.bundle:
            message = f"{what} was made with bundle {self.bundle}, and goes on in {bundle}: its future may differ"
            warnings.warn(message, stacklevel=3 + depth)


def columns(prefix: str, records: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": records[name] for name in records.dtype.names or ()}


def write_archive(path: PathLike, kind: str, origin: Origin, arrays: Mapping[str, np.ndarray]) -> None:
    about = {"kind": kind, "bundle": origin.bundle} | spec_entries(origin.spec)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_ABOUT, json.dumps(about))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array))
    save_as(path, kind, packed.getvalue())


def save_as(path: PathLike, kind: str, data: bytes) -> None:
    """Replaces the file that the user named, atomically."""
    try:
        write_file(Path(path).expanduser(), data)
    except (AgoraError, ValueError) as error:
        raise AgoraError(f"cannot save the {kind}: {error}") from None


class ArchiveReader:
    def __init__(self, archive: zipfile.ZipFile, kind: str) -> None:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise AgoraError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
        with archive.open(_ABOUT) as member:
            about = build(dict, json.loads(member.read(MAX_MANIFEST)), _ABOUT)
        if about.get("format") not in FORMATS:
            raise AgoraError(f"it has format {about.get('format')!r}, and this version of agora-ray reads 1 or 2")
        if about.get("kind") != kind:
            raise AgoraError(f"it holds a {about.get('kind')}")
        self._archive = archive
        self.origin = Origin(read_spec(about), build(str, about.get("bundle"), "bundle"))

    def array(self, name: str) -> np.ndarray:
        with self._archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def fill(self, prefix: str, records: np.ndarray) -> np.ndarray:
        for name, column in columns(prefix, records).items():
            found = self.array(name)
            if found.shape != column.shape or found.dtype != column.dtype:
                raise AgoraError(f"its {name!r} has the wrong shape or type")
            column[:] = found
        return records

    def states(self, prefix: str, limit: int) -> AnyState:
        count = len(self.array(f"{prefix}/tick"))
        if count > limit:
            raise AgoraError(f"it has more than {limit} {prefix}")
        if count * layout(self.origin.spec).itemsize > MAX_BYTES:
            raise AgoraError(f"its {prefix} would take more than {MAX_BYTES >> 30} GiB")
        states = empty_state(self.origin.spec, count)
        self.fill(prefix, states.records)
        check_states(self.origin.spec, states)
        return states


@contextmanager
def read_archive(path: PathLike, kind: str) -> Iterator[ArchiveReader]:
    damage = KeyError, ValueError, TypeError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            yield ArchiveReader(archive, kind)
    except (AgoraError, OSError) as error:
        raise AgoraError(f"cannot load the {kind} {path}: {error}") from None
    except damage as error:
        raise AgoraError(f"cannot load {path}: it is damaged, or was never a {kind} ({error})") from None
