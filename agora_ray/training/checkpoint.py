"""Saves a run: its checkpoint, which docs/formats.md describes, and its playable bundle."""

import filecmp
import hashlib
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from torch import nn

from agora_ray.bundle import Bundle
from agora_ray.bundle import folder as bundle_format
from agora_ray.bundle.folder import LEVELS, MANIFEST, ORIGIN, file_of
from agora_ray.checksums import Tensors, checksum, is_intact, pack_tensors, with_checksum
from agora_ray.data.captures.folder import MANIFEST as CAPTURES_MANIFEST
from agora_ray.errors import AgoraError
from agora_ray.files import pack_manifest, read_manifest, write_errors, write_file
from agora_ray.folders import finish_pending, locked, replacing_together
from agora_ray.inference.networks import to_part, weights_of
from agora_ray.training.recipes import Stage
from agora_ray.validation import build
from agora_ray.world.worlds import FORMAT, FORMATS, AnyLevels, AnySpec, pack_levels

CHECKPOINT = "checkpoint.safetensors"
ORIGINALS = "originals"  # The folder for copies of parts that the user swapped in, and of files of format 1.
PICTURE_PARTS = "codec", "renderer"


class Target(NamedTuple):
    """What a run's bundle holds beside its networks."""

    game: str
    spec: AnySpec
    levels: AnyLevels


@dataclass
class Progress:
    """By the name of the stage. The fields' names are stored."""

    spent: dict[str, float] = field(default_factory=dict)  # Seconds.
    updates: Counter[str] = field(default_factory=Counter)  # Optimizer steps.
    finished: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Checkpoint:
    tensors: Tensors  # Named live.PART.KEY and average.PART.KEY.
    progress: Progress
    levels: str  # The checksum of the captures' levels. Version 0.1.0 kept none.
    format: int = FORMAT

    def weights(self, prefix: str) -> Tensors:
        return {key.removeprefix(prefix): tensor for key, tensor in self.tensors.items() if key.startswith(prefix)}


@dataclass(frozen=True)
class TrainingState:
    networks: nn.ModuleDict  # `live` is what is trained, and `average` its moving average, which the bundle gets.
    progress: Progress
    origin: str | None  # The manifest's record of what the run started from. None leaves it as it is.
    bundle: Bundle | None  # The one in the folder.
    checkpoint_levels: str  # The checksum of the levels that the last run trained with.
    replaced: tuple[str, ...]  # The folder's parts that someone else may have put there.
    outdated: tuple[str, ...] = ()  # The folder's files of format 1, which the first save replaces.
    notice: str = ""  # Tells the user which parts start anew, if format 1 left any without weights.


def _write_checkpoint(path: Path, checkpoint: Checkpoint, spec: AnySpec) -> None:
    """Writes straight to the file, since a copy in memory may take gigabytes."""
    progress = vars(checkpoint.progress) | {"finished": sorted(checkpoint.progress.finished)}
    metadata = {"format": str(FORMAT), "spec": spec.id, "progress": json.dumps(progress), "levels": checkpoint.levels}
    # safetensors writes an array's memory as it lies, whatever its strides.
    tensors = {key: np.asarray(tensor, order="C") for key, tensor in checkpoint.tensors.items()}
    try:
        save_file(tensors, path, with_checksum(tensors, metadata))
    except SafetensorError as error:  # safetensors gives the system's error only as text.
        if found := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise OSError(str(error)) from error


def read_checkpoint(path: Path, spec: AnySpec) -> Checkpoint:
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            for key, wanted in (("format", list(map(str, FORMATS))), ("spec", [spec.id])):
                if metadata.get(key) not in wanted:
                    raise ValueError(f"it has {key} {metadata.get(key)}, and this run needs {key} {wanted[-1]}")
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if not is_intact(tensors, metadata):
            raise ValueError("it is damaged, and fails its checksum")
        stored = build(dict, json.loads(metadata["progress"]), "progress")
        progress = Progress(dict(stored["spent"]), Counter(stored["updates"]), set(stored["finished"]))
        return Checkpoint(tensors, progress, metadata.get("levels", ""), int(metadata["format"]))
    except (AgoraError, SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
        raise cannot_resume(path, error) from error


def cannot_resume(path: Path, error: Exception) -> AgoraError:
    cause = str(error).splitlines()[0]
    return AgoraError(f"cannot resume from {path} ({cause}): move it away or delete it to go on from the bundle alone")


def _copy_to_originals(folder: Path, names: Sequence[str]) -> Path:
    """As one, into a folder that holds no other files of those names. A run that was killed picks the same again."""
    if MANIFEST in names:
        stem = bundle_format.load_bundle(folder).id
    else:
        with (folder / CHECKPOINT).open("rb") as file:
            stem = f"checkpoint-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"

    def is_free(target: Path) -> bool:
        finish_pending(target)
        taken = [name for name in names if os.path.lexists(target / name)]
        return filecmp.cmpfiles(folder, target, taken, shallow=False)[0] == taken

    choices = chain([stem], (f"{stem}-{number}" for number in count(2)))
    with write_errors(folder / ORIGINALS):
        target = next(filter(is_free, (folder / ORIGINALS / choice for choice in choices)))
    with locked(target), replacing_together(target) as draft:
        for name in names:
            shutil.copyfile(folder / name, draft / name)
    return target


class Saver:
    """Saves `state` as it is at each call, and overwrites nothing that it did not write. Hold the folder's lock."""

    def __init__(self, out: Path, target: Target, tier: str, state: TrainingState) -> None:
        self._out, self._target, self._tier, self._state = out, target, tier, state
        self._levels = pack_levels(target.levels)
        names = MANIFEST, CHECKPOINT, *map(file_of, (LEVELS, *bundle_format.part_names(target.spec)))
        self._versions = {name: _version(out / name) for name in names}
        self._begun = False

    def begin(self, stages: Sequence[Stage], note: Callable[[str], None]) -> None:
        """The first save, which makes the folder a playable bundle."""
        if self._begun:
            return
        state = self._state
        if state.notice:
            note(state.notice)
        if state.outdated:
            # They stay in place until one commit replaces them, so a kill leaves either the old run or the new.
            note(f"the files of format 1 in {self._out} move to {_copy_to_originals(self._out, state.outdated)}")
        resumes = state.bundle and state.bundle.format == FORMAT
        self._commit(self._resumed_files(note) if resumes else self._new_files(stages))
        with write_errors(self._out):
            for name in state.outdated - self._versions.keys():  # The policies of a game that is now learned whole.
                (self._out / name).unlink(missing_ok=True)
        self._begun = True

    def save(self, stages: Sequence[Stage], changed: Collection[str]) -> None:
        """Writes the checkpoint and the `changed` parts. The other parts' files stay as they are."""
        self._commit({file_of(name): self._pack(name, stages) for name in changed})

    def _new_files(self, stages: Sequence[Stage]) -> dict[str, bytes]:
        average = self._state.networks.get_submodule("average")
        parts = {name: to_part(network) for name, network in average.named_children()}
        files = {file_of(name): self._pack(name, stages) for name in parts}
        if not self._state.bundle or self._takes_new_levels(self._state.bundle):
            files[file_of(LEVELS)] = pack_tensors(self._levels)
        bundle_format.check_free(self._out, {name: files[name] for name in files if name not in self._state.outdated})
        manifest = bundle_format.describe_bundle(self._tier, self._target.game, self._target.spec, parts)
        origin = {ORIGIN: self._state.origin} if self._state.origin else {}
        return files | {MANIFEST: pack_manifest(manifest | origin)}

    def _takes_new_levels(self, bundle: Bundle) -> bool:
        """New captures bring their levels, unless the user swapped the bundle's, or captures share its folder."""
        last = self._state.checkpoint_levels
        unchanged = checksum(pack_levels(bundle.levels), {}) == last
        return unchanged and not (self._out / CAPTURES_MANIFEST).exists() and last != checksum(self._levels, {})

    def _resumed_files(self, note: Callable[[str], None]) -> dict[str, bytes]:
        state, files = self._state, {}
        assert state.bundle
        for name in state.replaced:
            digest = checksum(state.bundle.parts[name].tensors, {})[:8]
            backup = self._out / ORIGINALS / file_of(f"{name}-{digest}")
            if not os.path.lexists(backup):
                write_file(backup, (self._out / file_of(name)).read_bytes())
            note(f"going on from the {file_of(name)} that is in {self._out}, of which {backup} is a copy")
        if self._takes_new_levels(state.bundle):
            files[file_of(LEVELS)] = pack_tensors(self._levels)
        manifest = read_manifest(self._out / MANIFEST, *FORMATS)
        if state.origin not in (None, manifest.get(ORIGIN)):
            files[MANIFEST] = pack_manifest(manifest | {ORIGIN: state.origin})
        return files

    def _pack(self, name: str, stages: Sequence[Stage]) -> bytes:
        had = (stage.name for stage in stages if name in stage.parts and stage.name in self._state.progress.finished)
        part = to_part(self._state.networks.get_submodule(f"average.{name}"))
        return bundle_format.pack_part(replace(part, stages=tuple(had)))

    def _commit(self, files: dict[str, bytes]) -> None:
        tensors = {
            f"{kind}.{name}.{key}": weight
            for kind, networks in self._state.networks.items()
            for name, network in networks.named_children()
            for key, weight in weights_of(network).items()
        }
        checkpoint = Checkpoint(tensors, self._state.progress, checksum(self._levels, {}))
        written = CHECKPOINT, *files
        with replacing_together(self._out) as draft:
            _write_checkpoint(draft / CHECKPOINT, checkpoint, self._target.spec)
            for name, data in files.items():
                (draft / name).write_bytes(data)
            for name in written:
                if _version(self._out / name) not in (self._versions[name], None):
                    raise AgoraError(f"{self._out / name} was replaced during this run: run again to go on from it")
        self._versions |= {name: _version(self._out / name) for name in written}


def _version(path: Path) -> tuple[int, int] | None:
    """Changes when a file is written or replaced."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    return stat.st_size, stat.st_mtime_ns
