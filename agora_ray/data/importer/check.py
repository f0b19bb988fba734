"""`agora captures check`: lists the faults and likely mistakes in an engine's files, and draws them over the video."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from agora_ray.data.captures.boxes import camera_at, draw_scene, scaled_size
from agora_ray.data.diagnostics.checks import VIEW_SIDE
from agora_ray.data.diagnostics.notes import SceneView
from agora_ray.data.diagnostics.report import save_notes
from agora_ray.data.importer.faults import Faults
from agora_ray.data.importer.reader import read_files
from agora_ray.data.pictures import save_picture
from agora_ray.world.entities.schema import Schema

_SHEET_COLUMNS, _SHEET_FRAMES = 3, 6
_KEPT_FRAMES = 100  # They only go into the notes' pictures.


class CheckResult(NamedTuple):
    faults: Faults
    notes: list[str]
    pictures: list[Path]
    steps: int


def check_files(folder: Path, save: Path) -> CheckResult:
    pictures = []

    def save_sheet(schema: Schema, video: Path, views: list[SceneView]) -> None:
        name = "-".join(video.relative_to(folder).parts)
        pictures.append(save_picture(save / f"{name}.png", _contact_sheet(schema, views)))

    files = read_files(folder, _KEPT_FRAMES, save_sheet)
    notes = save_notes(files.schema, files.notes, save) if files.schema else []
    return CheckResult(files.faults, notes, pictures, sum(len(run.ticks) for run in files.runs))


def _contact_sheet(schema: Schema, views: Sequence[SceneView]) -> Image.Image:
    """From each part of the run it takes the frame with the most motion, in which a lag shows best."""

    def motion(index: int) -> float:
        trajectory = views[index].episode.trajectory
        rows = np.r_[trajectory.rows_of(views[index].tick)]
        rows = rows[trajectory.following[rows] >= 0]
        steps = trajectory.values[trajectory.following[rows], :2] - trajectory.values[rows, :2]
        return np.minimum(np.linalg.norm(steps, axis=1), schema.body / 3).sum()

    parts = np.array_split(np.arange(len(views)), min(len(views), _SHEET_FRAMES))
    size = scaled_size(schema.spec, VIEW_SIDE)
    width, height = np.add(size, 2).tolist()
    sheet = Image.new("RGB", (_SHEET_COLUMNS * width - 2, math.ceil(len(parts) / _SHEET_COLUMNS) * height - 2))
    for place, part in enumerate(parts):
        episode, tick, player, pixels = views[max(part.tolist(), key=motion)]
        camera = camera_at(schema, episode.trajectory, tick, player)
        frame = Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)
        picture = draw_scene(schema, episode.trajectory, tick, camera, frame, f"tick {episode.first_tick + tick}")
        row, column = divmod(place, _SHEET_COLUMNS)
        sheet.paste(picture, (column * width, row * height))
    return sheet
