"""Reads and writes the episodes of a game that has an adapter or files. docs/formats.md describes them."""

import io
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from agora_ray.data.adapters import RecordedFrame
from agora_ray.data.captures.episode import opened, write_arrays
from agora_ray.models.sprite_layer.placements import Shown
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.scenes import camera_of
from agora_ray.world.entities.schema import HEALTH, MODE, Schema
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.trajectory import CONTROLS, Trajectory, filled

_COLUMNS = "counts", "id", "kind", "values", "tiles", "tile_changes"


class PackedFrame(NamedTuple):
    tick: int
    player: int
    png: Callable[[], bytes]  # A capture's stays on disk until it is asked for.

    @classmethod
    def of(cls, frame: RecordedFrame) -> "PackedFrame":
        Image.fromarray(frame.pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
        return cls(frame.tick, frame.player, file.getvalue)

    def pixels(self, size: tuple[int, int]) -> np.ndarray:
        with Image.open(io.BytesIO(self.png()), formats=["PNG"]) as picture:
            return np.asarray(picture.convert("RGB").resize(size, Image.Resampling.BOX))


class SceneEpisode:
    def __init__(self, segment: str, trajectory: Trajectory, frames: Sequence[PackedFrame]) -> None:
        self.segment, self.trajectory, self.frames = segment, trajectory, frames

    def shown(self, spec: EntitySpec, frame: PackedFrame) -> Shown:
        """What a frame should be drawn from."""
        trajectory = self.trajectory
        rows = np.arange(trajectory.starts[frame.tick], trajectory.starts[frame.tick + 1] - 1)
        rows = rows[np.argsort(trajectory.id[rows])]
        age, mode_age, status_age, step, angle = (each[rows] for each in self._history)
        kind, world = trajectory.kind[rows], trajectory.starts[frame.tick + 1] - 1
        values = filled(spec.schema, kind, trajectory.values[rows], angle)
        viewer = values[trajectory.id[rows] == frame.player][0]
        status = np.concatenate([viewer[HEALTH:], np.nan_to_num(trajectory.values[world, HEALTH:])])
        scene = trajectory.tiles_at(frame.tick), frame.tick, camera_of(spec, viewer), status, int(viewer[MODE])
        return Shown(kind, values, age, mode_age, status_age, step, *scene, trajectory.id[rows])

    @cached_property
    def _history(self) -> tuple[np.ndarray, ...]:
        """By row, its age, those of its mode and its status, its last step, and the way that it last moved."""
        order = np.argsort(self.trajectory.id, kind="stable")
        values, new = self.trajectory.values[order], self.trajectory.new[order]
        number = np.arange(len(order), dtype=np.int32)
        step = ((points(values) - np.roll(points(values), 1)) * ~new).astype(np.complex64)
        changed = np.nan_to_num(values - np.roll(values, 1, 0)) != 0
        *starts, moved = (
            np.maximum.accumulate(number * (new | each))
            for each in (False, changed[:, MODE], changed[:, HEALTH:].any(1), step != 0)
        )
        back = np.argsort(order)
        return tuple(each[back] for each in (*(number - starts), step, np.angle(step[moved], deg=True)))


def write_scene_episode(path: Path, episode: SceneEpisode) -> None:
    trajectory = episode.trajectory
    arrays = {name: getattr(trajectory, name) for name in _COLUMNS}
    arrays |= {"segment": np.array(episode.segment), "over": np.array(trajectory.over)}
    arrays |= {f"controls/{name}": trajectory.controls[name] for name in CONTROLS.names or ()}
    arrays["views"] = np.array([frame[:2] for frame in episode.frames], np.int32).reshape(-1, 2)
    write_arrays(
        path,
        arrays
        | {f"frames/{index}": np.frombuffer(frame.png(), np.uint8) for index, frame in enumerate(episode.frames)},
    )


def read_scene_episode(path: Path, schema: Schema, frames: bool) -> SceneEpisode:
    with opened(path) as arrays:
        counts, ids, kind, values, tiles, tile_changes = (arrays[name] for name in _COLUMNS)
        controls = np.zeros(len(arrays["controls/row"]), CONTROLS)
        for name in CONTROLS.names or ():
            controls[name] = arrays[f"controls/{name}"]
        if values.shape != (counts.sum(), schema.columns) or kind.max() != schema.world_kind or len(counts) < 2:
            raise ValueError("it does not fit the spec")
        trajectory = Trajectory(counts, ids, kind, values, controls, tiles, tile_changes, bool(arrays["over"]))
        views = arrays["views"].tolist() if frames else []
        packed = [
            PackedFrame(tick, player, partial(_read_png, path, index)) for index, (tick, player) in enumerate(views)
        ]
        return SceneEpisode(str(arrays["segment"]), trajectory, packed)


def _read_png(path: Path, index: int) -> bytes:
    with opened(path) as arrays:
        return arrays[f"frames/{index}"].tobytes()
