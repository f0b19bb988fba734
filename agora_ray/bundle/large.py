"""A bundle may also hold levels for 16 seats and 48 agents. With those, its weights make a bundle of their own."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from agora_ray.bundle.folder import LARGE, LEVELS, MANIFEST, Bundle, file_of, parse_bundle, read_files
from agora_ray.checksums import pack_tensors, unpack_tensors
from agora_ray.errors import AgoraError
from agora_ray.files import pack_manifest, parse_manifest, write_file
from agora_ray.world.levels import Level, pack_levels
from agora_ray.world.spec import AGENTS, SEATS, WorldSpec
from agora_ray.world.worlds import FORMATS, read_spec, spec_entries

GAME_SUFFIX = "-large"  # Makes the name of the source game that has such levels.
_FILE = file_of(LEVELS)


def enlarged(bundle: Bundle) -> Bundle:
    return parse_bundle(bundle.path, enlarged_files(read_files(bundle.path)))


def enlarged_files(files: Mapping[str, bytes]) -> Mapping[str, bytes]:
    manifest = parse_manifest(Path(MANIFEST), files[MANIFEST], *FORMATS)
    if (spec := read_spec(manifest)).large:
        return files
    arrays = unpack_tensors(_FILE, files[_FILE])[0]
    levels = {name.removeprefix(LARGE): array for name, array in arrays.items() if name.startswith(LARGE)}
    if not isinstance(spec, WorldSpec) or "tiles" not in levels:
        raise AgoraError(f"this bundle of {spec.name} has no levels for over {SEATS} players or {AGENTS} agents")
    large = dataclasses.replace(spec, map_size=levels["tiles"].shape[-1], large=True)
    manifest = manifest | {"spec": spec_entries(large)["spec"], "game": manifest["game"] + GAME_SUFFIX}
    return {**files, MANIFEST: pack_manifest(manifest), _FILE: pack_tensors(levels)}


def add_large_levels(folder: Path, levels: Sequence[Level]) -> None:
    arrays = unpack_tensors(_FILE, (folder / _FILE).read_bytes())[0]
    write_file(
        folder / _FILE, pack_tensors(arrays | {LARGE + name: each for name, each in pack_levels(levels).items()})
    )
