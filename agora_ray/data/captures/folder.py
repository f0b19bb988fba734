"""Creates and opens a folder of captures: one game's manifest, levels and episodes."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from agora_ray import adapter
from agora_ray.checksums import pack_tensors, unpack_tensors
from agora_ray.data.captures.episode import Episode, has_clips, read_episode
from agora_ray.data.captures.format_1 import read_as_scenes
from agora_ray.data.captures.scenes import SceneEpisode, read_scene_episode
from agora_ray.errors import AgoraError
from agora_ray.files import in_the_way, pack_manifest, read_manifest, write_file
from agora_ray.validation import build
from agora_ray.world.entities.schema import Schema, described, schema_of
from agora_ray.world.game import Game, Split, make_levels
from agora_ray.world.levels import Level, pack_levels, unpack_levels
from agora_ray.world.scenes import game_of
from agora_ray.world.spec import WorldSpec
from agora_ray.world.view import FORMAT_1_VIEWPORT, Viewport
from agora_ray.world.worlds import FORMAT, FORMATS

MANIFEST, LEVELS = "captures.json", "levels.safetensors"
LEVELS_PER_ENVIRONMENT = 32
FILES = "(files)"  # The game's name in captures that were imported from an engine's files.
HUMAN = "human"  # The segment of the episodes that people played.
_EPISODES = "episodes"
_MAX_ROWS = 20_000_000  # That are held in memory.


@dataclass(frozen=True)
class _Folder:
    path: Path
    game: str  # As it was named to `agora record`.

    def episode_path(self, seed: int, number: int) -> Path:
        return self.path / _EPISODES / f"{seed}-{number:06}.npz"

    def next_played_path(self) -> Path:
        """For an episode that people played."""
        last = max((int(path.stem[-6:]) for path in self._played()), default=-1)
        return self.path / _EPISODES / f"{HUMAN}-{last + 1:06}.npz"

    def _played(self) -> list[Path]:
        return sorted((self.path / _EPISODES).glob(f"{HUMAN}-{'[0-9]' * 6}.npz"))

    def episodes_of(self, seed: int) -> set[Path]:
        """Only the names that `episode_path` gives, and not a copy that the user made beside one."""
        return set((self.path / _EPISODES).glob(f"{seed}-{'[0-9]' * 6}.npz"))

    def episodes(self) -> list[Path]:
        """People's come first, so that they are the last to be left out for lack of memory."""
        if not (paths := [*self._played(), *sorted((self.path / _EPISODES).glob("[0-9]*.npz"))]):
            raise AgoraError(f"{self.path} holds no episodes: make some with `agora record`")
        return paths


@dataclass(frozen=True)
class Captures(_Folder):
    """Of a game with rule tables."""

    spec: WorldSpec
    levels: tuple[Level, ...]  # For the bundle. No episode is played on them.
    viewport: Viewport

    def read(self, path: Path) -> Episode:
        return read_episode(path, self.spec, self.viewport.size)

    @cached_property
    def filmed(self) -> list[Path]:
        """The episodes that have frames. One has none if no player lived through a clip."""
        if not (paths := list(filter(has_clips, self.episodes()))):
            raise AgoraError(f"no episode in {self.path} has frames: its players must live for longer")
        return paths


@dataclass(frozen=True)
class SceneCaptures(_Folder):
    """Of a game that has an adapter or files."""

    spec: adapter.Spec
    old_spec: WorldSpec | None = None  # If they have format 1.

    @property
    def schema(self) -> Schema:
        return schema_of(self.spec)

    def read(self, path: Path, frames: bool = True) -> SceneEpisode:
        return (
            read_as_scenes(path, self.old_spec, frames)
            if self.old_spec
            else read_scene_episode(path, self.schema, frames)
        )

    def load(self, note: Callable[[str], None], limit: int | None = None) -> list[SceneEpisode]:
        """As many episodes as memory allows."""
        paths, episodes, rows = self.episodes()[:limit], list[SceneEpisode](), 0
        for path in paths:
            episodes.append(self.read(path))
            rows += len(episodes[-1].trajectory.id)
            if rows > _MAX_ROWS and len(episodes) < len(paths):
                note(f"the first {len(episodes)} episodes hold {rows:,} rows, so the rest are left out")
                break
        if not any(each.frames for each in episodes):
            raise AgoraError(f"no episode in {self.path} has frames: its players must live for longer")
        return episodes


AnyCaptures = Captures | SceneCaptures


def is_held_out(count: int) -> np.ndarray:
    """By episode: a tenth of them, and at least one of two. Adding episodes keeps the earlier choices."""
    held = np.random.default_rng(3).random(count) < 0.1
    held[0] = False
    held[-1] |= count > 1 and not held.any()
    return held


def open_captures(path: Path, as_states: bool = False) -> AnyCaptures:
    """Format 1's captures of an adapter or files are read as scenes, unless they are wanted `as_states`."""
    try:
        manifest = read_manifest(path / MANIFEST, *FORMATS)
        game = build(str, manifest.get("game"), "game")
        if manifest["format"] == FORMAT and "viewport" not in manifest:
            return SceneCaptures(path, game, described(manifest.get("spec")))
        spec = build(WorldSpec, manifest.get("spec"), "spec")
        if spec.traced and not as_states:
            return SceneCaptures(path, game, game_of(spec), spec)
        levels = unpack_levels(spec, unpack_tensors(LEVELS, (path / LEVELS).read_bytes())[0])
        viewport = build(Viewport, manifest["viewport"], "viewport") if "viewport" in manifest else FORMAT_1_VIEWPORT
        return Captures(path, game, spec, levels, viewport)
    except (AgoraError, OSError) as error:
        raise AgoraError(f"cannot read the captures in {path}: {error}. `agora record` makes such a folder.") from error


def _start(path: Path, manifest: dict[str, object]) -> None:
    # The manifest is written first and checked last. So levels or episodes without one cannot be ours, even if an
    # earlier start was killed, or another recorder is starting in the same folder.
    found = path / LEVELS if os.path.lexists(path / LEVELS) else next(path.glob(f"{_EPISODES}/[0-9]*.npz"), None)
    if not (path / MANIFEST).exists():
        if found:
            raise in_the_way(found)
        write_file(path / MANIFEST, pack_manifest(manifest))


def _other_spec(path: Path, name: object) -> AgoraError:
    return AgoraError(f"{path} holds captures of another spec ({name}): record into a new folder")


def _format_1(path: Path) -> AgoraError:
    return AgoraError(
        f"{path} holds captures of format 1, which train but cannot be added to: record into a new folder"
    )


def create_captures(path: Path, name: str, game: Game) -> Captures:
    """Starts a folder, or opens one that holds the same game."""
    spec, viewport = dataclasses.asdict(game.spec), dataclasses.asdict(game.viewport)
    _start(path, {"format": FORMAT, "game": name, "spec": spec, "viewport": viewport})
    manifest = read_manifest(path / MANIFEST, *FORMATS)
    found, is_old = build(dict, manifest.get("spec"), "spec"), manifest["format"] == 1
    if not (is_old or "viewport" in manifest) or build(WorldSpec, found, "spec") != game.spec:
        raise _other_spec(path, found.get("name"))
    if is_old:
        raise _format_1(path)
    if (theirs := build(Viewport, manifest["viewport"], "viewport")) != game.viewport:
        sizes = ("{}x{} at zoom {:g}".format(*each.size, each.zoom) for each in (theirs, game.viewport))
        raise AgoraError("{} holds frames of {}, and the game draws {}: record into a new folder".format(path, *sizes))
    if not os.path.lexists(path / LEVELS):
        levels = make_levels(game, Split.SHIPPED, 0, LEVELS_PER_ENVIRONMENT)
        write_file(path / LEVELS, pack_tensors(pack_levels(levels)))
    captures = open_captures(path, as_states=True)
    assert isinstance(captures, Captures)
    return captures


def create_scene_captures(path: Path, name: str, spec: adapter.Spec) -> SceneCaptures:
    _start(path, {"format": FORMAT, "game": name, "spec": dataclasses.asdict(spec)})
    captures = open_captures(path)
    if isinstance(captures, SceneCaptures) and captures.old_spec:
        raise _format_1(path)
    if not isinstance(captures, SceneCaptures) or captures.spec != spec:
        raise _other_spec(path, captures.spec.name)
    return captures
