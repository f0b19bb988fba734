"""A folder of episodes of one game."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from agora_ray.captures.episode import has_clips
from agora_ray.errors import AgoraError
from agora_ray.files import read_manifest, replacing, write_manifest
from agora_ray.world.game import Game, Split, make_levels
from agora_ray.world.levels import Level, pack_levels, unpack_levels
from agora_ray.world.schema import build
from agora_ray.world.spec import Spec

FORMAT = 1
MANIFEST, LEVELS = "captures.json", "levels.safetensors"
LEVELS_PER_ENVIRONMENT = 32
FILES = "(files)"  # In place of a game's name.


@dataclass(frozen=True)
class Captures:
    path: Path
    game: str  # As it was named to `agora record`.
    spec: Spec
    levels: tuple[Level, ...]  # For the bundle. No episode is played on them.

    def episode_path(self, seed: int, number: int) -> Path:
        return self.path / "episodes" / f"{seed}-{number:06}.npz"

    def episodes(self) -> list[Path]:
        if not (paths := sorted((self.path / "episodes").glob("[0-9]*.npz"))):
            raise AgoraError(f"{self.path} holds no episodes: make some with `agora record`")
        return paths

    @cached_property
    def filmed(self) -> list[Path]:
        """An episode has no frames if no player lived through a clip."""
        if not (paths := list(filter(has_clips, self.episodes()))):
            raise AgoraError(f"no episode in {self.path} has frames: its players must live for longer")
        return paths


def open_captures(path: Path) -> Captures:
    try:
        manifest = read_manifest(path / MANIFEST, FORMAT)
        spec = build(Spec, manifest.get("spec"), "spec")
        levels = unpack_levels(spec, load_file(path / LEVELS))
        return Captures(path, build(str, manifest.get("game"), "game"), spec, levels)
    except (AgoraError, OSError, SafetensorError) as error:
        raise AgoraError(f"cannot read the captures in {path}: {error}. `agora record` makes such a folder.") from error


def start_captures(path: Path, name: str, spec: Spec, levels: Sequence[Level]) -> None:
    with replacing(path / LEVELS) as draft:
        save_file(pack_levels(levels), draft)
    write_manifest(path / MANIFEST, {"format": FORMAT, "game": name, "spec": dataclasses.asdict(spec)})


def create_captures(path: Path, name: str, game: Game) -> Captures:
    """Starts a folder, or opens one that holds the same game."""
    if not (path / MANIFEST).exists():
        start_captures(path, name, game.spec, make_levels(game, Split.SHIPPED, 0, LEVELS_PER_ENVIRONMENT))
    captures = open_captures(path)
    if captures.spec != game.spec:
        raise AgoraError(f"{path} holds captures of another spec ({captures.spec.name}): record into a new folder")
    return captures
