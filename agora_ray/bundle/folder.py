"""The files of a bundle. docs/formats.md describes them."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from agora_ray.bundle import hub
from agora_ray.errors import AgoraError
from agora_ray.files import read_manifest, replacing, write_manifest
from agora_ray.world.levels import Level, pack_levels, unpack_levels
from agora_ray.world.schema import build
from agora_ray.world.spec import Spec

FORMAT = 1
MANIFEST, LEVELS = "bundle.json", "levels"
SHIPPED = Path(__file__).parent / "cinderkeep"


@dataclass(frozen=True)
class Part:
    config: dict[str, Any]
    tensors: Mapping[str, np.ndarray]

    @property
    def parameters(self) -> int:
        return sum(tensor.size for tensor in self.tensors.values())


@dataclass(frozen=True)
class Bundle:
    path: Path
    id: str  # Of its content.
    tier: str
    game: str  # What `agora eval` compares it with. Serving never loads that.
    spec: Spec
    levels: tuple[Level, ...]
    parts: Mapping[str, Part]

    def describe(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "id": self.id,
            "format": FORMAT,
            "tier": self.tier,
            "environments": list(self.spec.environments),
            "parameters": {name: part.parameters for name, part in self.parts.items()},
        }


def part_names(spec: Spec) -> tuple[str, ...]:
    return ("simulation", *spec.roles, "codec", "renderer")


def save_bundle(
    path: Path, tier: str, game: str, spec: Spec, levels: Sequence[Level], parts: Mapping[str, Part]
) -> None:
    for name, tensors in {LEVELS: pack_levels(levels), **{name: part.tensors for name, part in parts.items()}}.items():
        with replacing(path / f"{name}.safetensors") as draft:
            draft.write_bytes(save({key: np.ascontiguousarray(tensor) for key, tensor in tensors.items()}))
    listed = {name: {"config": part.config, "shapes": _shapes(part.tensors)} for name, part in parts.items()}
    manifest = {"format": FORMAT, "tier": tier, "game": game, "parts": listed, "spec": dataclasses.asdict(spec)}
    write_manifest(path / MANIFEST, manifest)


def load_bundle(path: Path | str | None = None) -> Bundle:
    """Reads and checks a whole bundle; without a path, the shipped one."""
    if str(path).startswith(hub.PREFIX):
        path = hub.download(str(path), MANIFEST, _tensor_files)
    path = SHIPPED if path is None else Path(path).expanduser().resolve()
    try:
        return read_bundle(path)
    except (AgoraError, OSError) as error:
        cure = "Give a folder that `agora train` wrote, or copy it again."
        raise AgoraError(f"cannot load the bundle {path}: {error}. {cure}") from error


def read_bundle(path: Path) -> Bundle:
    """Like `load_bundle`, with the bare cause as its error."""
    manifest = read_manifest(path / MANIFEST, FORMAT)
    spec, listed = build(Spec, manifest.get("spec"), "spec"), build(dict, manifest.get("parts"), "parts")
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())

    def tensors(name: str) -> dict[str, np.ndarray]:
        data = (path / f"{name}.safetensors").read_bytes()
        digest.update(data)
        try:
            return load(data)
        except SafetensorError as error:
            raise AgoraError(f"{name}.safetensors is damaged ({error})") from error
        except KeyError as error:
            raise AgoraError(f"{name}.safetensors holds {error} tensors; save them as float16 or float32") from error

    parts = {}
    for name in part_names(spec):
        entry = build(dict, listed.get(name), f"parts.{name}")
        parts[name] = Part(build(dict, entry.get("config"), f"parts.{name}.config"), tensors(name))
        _check(name, parts[name].tensors, build(dict, entry.get("shapes"), f"parts.{name}.shapes"))
    levels = unpack_levels(spec, tensors(LEVELS))
    tier, game = (build(str, manifest.get(key), key) for key in ("tier", "game"))
    return Bundle(path, digest.hexdigest()[:16], tier, game, spec, levels, parts)


def _tensor_files(manifest: Path) -> list[str]:
    spec = build(Spec, read_manifest(manifest, FORMAT).get("spec"), "spec")
    return [f"{name}.safetensors" for name in (LEVELS, *part_names(spec))]


def _shapes(tensors: Mapping[str, np.ndarray]) -> dict[str, str]:
    return {key: "x".join(map(str, tensor.shape)) for key, tensor in sorted(tensors.items())}


def _check(name: str, tensors: Mapping[str, np.ndarray], expected: Mapping[str, str]) -> None:
    found = _shapes(tensors)
    for key in sorted(found.keys() | expected.keys()):
        if found.get(key) != expected.get(key):
            has, wants = found.get(key, "missing"), expected.get(key, "no such tensor")
            raise AgoraError(f"in {name}.safetensors, {key!r} is {has} where {MANIFEST} lists {wants}")
        in_steps = tensors[key].dtype == np.int8 and f"{key}_steps" in tensors
        if not in_steps and (tensors[key].dtype.kind != "f" or not np.isfinite(tensors[key]).all()):
            raise AgoraError(f"in {name}.safetensors, {key!r} does not hold finite floats")
