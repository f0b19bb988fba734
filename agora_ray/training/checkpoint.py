"""Saves a run: its checkpoint, which docs/formats.md describes, and its playable bundle."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file
from torch import nn

from agora_ray.bundle import Bundle
from agora_ray.bundle import folder as bundle_format
from agora_ray.bundle.folder import LEVELS, MANIFEST, ORIGIN, file_of
from agora_ray.checksums import Tensors, checksum, is_intact, pack_tensors, with_checksum
from agora_ray.data.captures.folder import MANIFEST as CAPTURES_MANIFEST
from agora_ray.errors import AgoraError
from agora_ray.files import pack_manifest, read_manifest, write_file
from agora_ray.folders import replacing_together
from agora_ray.inference.networks import to_part
from agora_ray.training.recipes import Stage
from agora_ray.validation import build
from agora_ray.world.worlds import FORMATS, AnyLevels, AnySpec, pack_levels

CHECKPOINT = "checkpoint.safetensors"
FORMAT = "1"
ORIGINALS = "originals"  # The folder for copies of parts that the user swapped in.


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


def _write_checkpoint(path: Path, checkpoint: Checkpoint, spec: AnySpec) -> None:
    """Writes straight to the file, since a copy in memory may take gigabytes."""
    progress = vars(checkpoint.progress) | {"finished": sorted(checkpoint.progress.finished)}
    metadata = {"format": FORMAT, "spec": spec.id, "progress": json.dumps(progress), "levels": checkpoint.levels}
    try:
        save_file(dict(checkpoint.tensors), path, with_checksum(checkpoint.tensors, metadata))
    except SafetensorError as error:  # safetensors gives the system's error only as text.
        if found := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise OSError(str(error)) from error


def read_checkpoint(path: Path, spec: AnySpec) -> Checkpoint:
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            for key, wanted in (("format", FORMAT), ("spec", spec.id)):
                if metadata.get(key) != wanted:
                    raise ValueError(f"it has {key} {metadata.get(key)}, and this run needs {key} {wanted}")
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if not is_intact(tensors, metadata):
            raise ValueError("it is damaged, and fails its checksum")
        stored = build(dict, json.loads(metadata["progress"]), "progress")
        progress = Progress(dict(stored["spent"]), Counter(stored["updates"]), set(stored["finished"]))
        return Checkpoint(tensors, progress, metadata.get("levels", ""))
    except (AgoraError, SafetensorError, OSError, KeyError, ValueError, TypeError) as error:
        raise cannot_resume(path, error) from error


def cannot_resume(path: Path, error: Exception) -> AgoraError:
    cause = str(error).splitlines()[0]
    return AgoraError(f"cannot resume from {path} ({cause}): move it away or delete it to go on from the bundle alone")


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
        if not self._begun:
            self._commit(self._resumed_files(note) if self._state.bundle else self._new_files(stages))
        self._begun = True

    def save(self, stages: Sequence[Stage], changed: Collection[str]) -> None:
        """Writes the checkpoint and the `changed` parts. The other parts' files stay as they are."""
        self._commit({file_of(name): self._pack(name, stages) for name in changed})

    def _new_files(self, stages: Sequence[Stage]) -> dict[str, bytes]:
        average = self._state.networks.get_submodule("average")
        parts = {name: to_part(network) for name, network in average.named_children()}
        files = {file_of(name): self._pack(name, stages) for name in parts}
        files[file_of(LEVELS)] = pack_tensors(self._levels)
        bundle_format.check_free(self._out, files)
        manifest = bundle_format.describe_bundle(self._tier, self._target.game, self._target.spec, parts)
        return files | {MANIFEST: pack_manifest(manifest | {ORIGIN: self._state.origin})}

    def _resumed_files(self, note: Callable[[str], None]) -> dict[str, bytes]:
        state, files = self._state, {}
        assert state.bundle
        for name in state.replaced:
            digest = checksum(state.bundle.parts[name].tensors, {})[:8]
            backup = self._out / ORIGINALS / file_of(f"{name}-{digest}")
            if not os.path.lexists(backup):
                write_file(backup, (self._out / file_of(name)).read_bytes())
            note(f"going on from the {file_of(name)} that is in {self._out}, of which {backup} is a copy")
        # New captures bring their levels, unless the user swapped the bundle's, or captures share its folder.
        unchanged = checksum(pack_levels(state.bundle.levels), {}) == state.checkpoint_levels
        shared = (self._out / CAPTURES_MANIFEST).exists()
        if unchanged and not shared and state.checkpoint_levels != checksum(self._levels, {}):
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
        tensors = {key: value.cpu().contiguous().numpy() for key, value in self._state.networks.state_dict().items()}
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
