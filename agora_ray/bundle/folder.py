"""Saves, loads and checks the files of a bundle. docs/formats.md describes them."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from agora_ray.checksums import holds_the_same, pack_tensors, unpack_tensors, without_checksum
from agora_ray.errors import AgoraError
from agora_ray.files import in_the_way, is_disk_full, pack_manifest, parse_manifest
from agora_ray.folders import finish_pending, locked, read_together, replacing_together
from agora_ray.validation import build
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.view import FORMAT_1_VIEWPORT, Viewport
from agora_ray.world.worlds import (
    FORMAT,
    FORMATS,
    AnyLevels,
    AnySpec,
    pack_levels,
    read_spec,
    spec_entries,
    unpack_levels,
)

MANIFEST, LEVELS = "bundle.json", "levels"
LARGE = "large/"  # What the names of the large levels' arrays start with.
ORIGIN, SCRATCH = "from", "scratch"  # The manifest's key for the id of the bundle that training started from.
SHIPPED = Path(__file__).parent / "cinderkeep"
_HUB = "hf:"
_STAGES = "agora_ray.stages"
# Tables of sprites and of trees' nodes, whose lengths change in training.
_GROWING = re.compile(r"sprites\.(atlas|boxes|splits)|fitted\.trees\.\d\.(column|interval|child|chance)")
_Scale: Any = Literal[1, 2, 3, 4]


@dataclass(frozen=True)
class Part:
    """One network's config and weights."""

    config: dict[str, Any]
    tensors: Mapping[str, np.ndarray]
    stages: tuple[str, ...] | None = None  # The stages of training that it has finished, if its file says.

    @property
    def parameters(self) -> int:
        return sum(tensor.size for tensor in self.tensors.values())


@dataclass(frozen=True)
class Bundle:
    path: Path
    id: str  # A hash of its content.
    format: int
    tier: str
    game: str  # What `agora eval` compares it with. Serving never loads that.
    spec: AnySpec
    levels: Any  # `Level`s or `Starts`, as the spec is.
    parts: Mapping[str, Part]
    has_large_levels: bool = False  # Beside its own. See bundle/large.py.

    @property
    def viewport(self) -> Viewport:
        """The size of its frames. A game that is learned whole has its zoom in its spec."""
        if isinstance(self.spec, EntitySpec):
            return Viewport(self.spec.view)
        if self.format == 1:
            scale = build(_Scale, self.parts["codec"].config.get("scale"), "the codec's scale")
            width, height = FORMAT_1_VIEWPORT.size
            return Viewport((width * scale, height * scale), scale)
        return build(Viewport, self.parts["renderer"].config.get("viewport"), "the renderer's viewport")

    @property
    def recorded_viewport(self) -> Viewport:
        """That of the frames that it learned from. The larger tiers of format 1 enlarge them."""
        return FORMAT_1_VIEWPORT if self.format == 1 else self.viewport

    def describe(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "id": self.id,
            "format": self.format,
            "tier": self.tier,
            "credit": self.spec.credit,
            "environments": list(self.spec.environments),
            "parameters": {name: part.parameters for name, part in self.parts.items()},
        }


def part_names(spec: AnySpec) -> tuple[str, ...]:
    return ("simulation", *(() if isinstance(spec, EntitySpec) else spec.roles), "codec", "renderer")


def file_of(name: str) -> str:
    return f"{name}.safetensors"


def pack_part(part: Part) -> bytes:
    metadata = {} if part.stages is None else {_STAGES: ",".join(part.stages)}
    return pack_tensors(part.tensors, **metadata)


def describe_bundle(tier: str, game: str, spec: AnySpec, parts: Mapping[str, Part]) -> dict[str, Any]:
    """Its manifest."""
    listed = {name: {"config": part.config, "shapes": _shapes(part.tensors)} for name, part in parts.items()}
    return {"tier": tier, "game": game, "parts": listed} | spec_entries(spec) | {"format": _format_of(parts)}


def _format_of(parts: Mapping[str, Part]) -> int:
    """Only the codec and the renderer differ between the formats, and their configs tell which they have."""
    codec, renderer = (parts[name].config if name in parts else {} for name in ("codec", "renderer"))
    if ("scale" in codec) != ("stamp_channels" in renderer):
        raise AgoraError("a codec and a renderer of different formats cannot share a bundle: take both from one")
    return 1 if "scale" in codec else FORMAT


def check_free(path: Path, files: Mapping[str, bytes]) -> None:
    """Refuses to start a bundle in a folder where one of its tensor files would replace other tensors."""
    for name, data in files.items():
        if os.path.lexists(path / name) and not holds_the_same(path / name, data):
            raise in_the_way(path / name)


def save_bundle(path: Path, tier: str, game: str, spec: AnySpec, levels: AnyLevels, parts: Mapping[str, Part]) -> None:
    """Replaces the bundle in `path`, if there is one, whole. It gets the format that its parts have."""
    manifest = pack_manifest(describe_bundle(tier, game, spec, parts))
    files = {file_of(name): pack_part(part) for name, part in parts.items()}
    files[file_of(LEVELS)] = pack_tensors(pack_levels(levels))
    with locked(path):
        finish_pending(path)
        if not (path / MANIFEST).exists():
            check_free(path, files)
        files[MANIFEST] = manifest
        with replacing_together(path) as draft:
            for name, data in files.items():
                (draft / name).write_bytes(data)


def load_bundle(path: Path | str | None = None) -> Bundle:
    """Reads and checks a whole bundle; without a path, the shipped one."""
    if str(path).startswith(_HUB):
        path = _download(str(path))
    path = SHIPPED if path is None else Path(path).expanduser().resolve()
    try:
        return parse_bundle(path, read_files(path))
    except (AgoraError, OSError) as error:
        cure = "Give a folder that `agora train` wrote, or copy it again."
        raise AgoraError(f"cannot load the bundle {path}: {error}. {cure}") from error


def _download(name: str) -> Path:
    """Gets `hf:OWNER/NAME` or `hf:OWNER/NAME@REVISION` from Hugging Face. Returns its folder in their cache."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.removeprefix(_HUB).lstrip("/").partition("@")

    def fetch(file: str, revision: str | None) -> Path:
        try:
            return Path(hf_hub_download(repository, file, revision=revision))
        except Exception as error:  # Those of the hub, of its HTTP library and of the disk have no base in common.
            cause = " ".join(str(error).split())[:300]
            cure = "Check the name, and set HF_TOKEN if it is private."
            if is_disk_full(error):
                cure = "Make room in Hugging Face's cache, or set HF_HOME to move it."
            raise AgoraError(f"cannot get {file} of {name} ({cause}). {cure}") from error

    folder = fetch(MANIFEST, revision or None).parent
    for file in tensor_files(folder, (folder / MANIFEST).read_bytes()):
        fetch(file, folder.name)  # That is the commit, so a push meanwhile cannot mix two bundles.
    return folder


def read_files(path: Path) -> dict[str, bytes]:
    """A bundle's files, all from one save."""
    # Reading does not need a killed save to be finished, but the user's other tools do.
    with suppress(OSError):
        finish_pending(path)
    manifest = read_together(path, [MANIFEST])[MANIFEST]
    return read_together(path, [MANIFEST, *tensor_files(path, manifest)])


def tensor_files(path: Path, manifest: bytes) -> list[str]:
    """The names of the files that go with the manifest of the bundle in `path`."""
    spec = read_spec(parse_manifest(path / MANIFEST, manifest, *FORMATS))
    return [file_of(name) for name in (LEVELS, *part_names(spec))]


def parse_bundle(path: Path, files: Mapping[str, bytes]) -> Bundle:
    """Its errors give only the cause, and the caller adds which bundle it is."""
    manifest = parse_manifest(path / MANIFEST, files[MANIFEST], *FORMATS)
    spec = read_spec(manifest)
    listed = build(dict, manifest.get("parts"), "parts")
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())

    def unpack(name: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        if (data := files.get(file_of(name))) is None:
            raise AgoraError(f"it was replaced by a bundle with a {name} while it was being read")
        unpacked = unpack_tensors(file_of(name), data)
        # Stores, snapshots and recordings name bundles by id, so gaining a checksum must not change it.
        digest.update(without_checksum(data))
        return unpacked

    parts = {}
    for name in part_names(spec):
        entry = build(dict, listed.get(name), f"parts.{name}")
        tensors, metadata = unpack(name)
        _check_tensors(name, tensors, build(dict, entry.get("shapes"), f"parts.{name}.shapes"))
        stages = tuple(filter(None, metadata[_STAGES].split(","))) if _STAGES in metadata else None
        parts[name] = Part(build(dict, entry.get("config"), f"parts.{name}.config"), tensors, stages)
    arrays = unpack(LEVELS)[0]
    levels, has_large = unpack_levels(spec, arrays), any(name.startswith(LARGE) for name in arrays)
    tier, game = (build(str, manifest.get(key), key) for key in ("tier", "game"))
    bundle = Bundle(path, digest.hexdigest()[:16], manifest["format"], tier, game, spec, levels, parts, has_large)
    _ = bundle.viewport  # Refuses a bad one now.
    return bundle


def _shapes(tensors: Mapping[str, np.ndarray]) -> dict[str, str]:
    shapes = {
        key: ("N", *tensor.shape[1:]) if _GROWING.fullmatch(key) else tensor.shape for key, tensor in tensors.items()
    }
    return {key: "x".join(map(str, shape)) for key, shape in sorted(shapes.items())}


def _check_tensors(name: str, tensors: Mapping[str, np.ndarray], expected: Mapping[str, str]) -> None:
    found = _shapes(tensors)
    for key in sorted(found.keys() | expected.keys()):
        if found.get(key) != expected.get(key):
            has, wants = found.get(key, "missing"), expected.get(key, "no such tensor")
            raise AgoraError(f"in {name}.safetensors, {key!r} is {has} where {MANIFEST} lists {wants}")
        quantized = tensors[key].dtype == np.int8 and f"{key}_steps" in tensors
        is_table = key.startswith(("sprites.", "fitted."))
        if not (quantized or is_table or tensors[key].dtype.kind == "f") or not np.isfinite(tensors[key]).all():
            raise AgoraError(f"in {name}.safetensors, {key!r} does not hold finite floats")
