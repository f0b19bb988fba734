"""Prints notes, and saves each with a picture in which its entity is marked."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from agora_ray.checksums import CHECKSUM
from agora_ray.data.captures.boxes import boxes_in_view, camera_at, cameras_of, draw_scene, scaled_size, to_pixels
from agora_ray.data.diagnostics.checks import VIEW_SIDE
from agora_ray.data.diagnostics.notes import Note, SceneView, Severity
from agora_ray.data.pictures import remove_picture, save_picture
from agora_ray.errors import AgoraError
from agora_ray.files import pack_manifest, read_manifest, write_errors, write_file
from agora_ray.world.entities.schema import ANGLE, Schema

NOTES = "notes"  # The name of their folder, and of the list in it.
_FORMAT = 1
_MARK_COLOUR, _PLAIN_GROUND = "#ffe600", "#30343c"
_TRAIL = 15  # Ticks.


def report(schema: Schema, notes: Sequence[Note], folder: Path | None, tell: Callable[[str], None]) -> None:
    """Saves them in `folder` if there is one."""
    for line in save_notes(schema, notes, folder) if folder else notes:
        tell(f"note: {line}")


def refuse_if_fatal(notes: Sequence[Note]) -> None:
    for note in notes:
        if note.severity == Severity.FATAL:
            raise AgoraError(note.text)


def save_notes(schema: Schema, notes: Sequence[Note], folder: Path) -> list[str]:
    """Replaces the notes that it saved there before, and nothing else. Returns a line for each."""
    names = chain([f"{NOTES}.json"], (f"{NOTES}-{number}.json" for number in count(2)))
    path = next(each for each in map(folder.joinpath, names) if not os.path.lexists(each) or _read_ours(each))
    for earlier in _read_ours(path):
        if earlier["picture"]:
            remove_picture(folder / Path(earlier["picture"]).name)
    if not notes:
        with write_errors(path):
            path.unlink(missing_ok=True)
        return []
    lines, entries = [], []
    for number, note in enumerate(notes, 1):
        picture = save_picture(folder / f"note{number}.png", _draw(schema, note)) if note.episode else None
        lines.append(f"{note}. See {picture}" if picture else str(note))
        entries.append(
            {
                "text": note.text,
                "kinds": list(note.kinds),
                "episode": note.episode and note.episode.name,
                "tick": note.episode and note.episode.first_tick + note.tick,
                "picture": picture and picture.name,
            }
        )
    write_file(path, pack_manifest({"format": _FORMAT, NOTES: entries, CHECKSUM: _checksum(entries)}))
    return lines


def _checksum(entries: object) -> str:
    return hashlib.sha256(json.dumps(entries).encode()).hexdigest()


def _read_ours(path: Path) -> list[dict[str, Any]]:
    """Empty if the list is the user's, or has been edited."""
    try:
        content = read_manifest(path, _FORMAT)
    except (AgoraError, OSError):
        return []
    return content[NOTES] if NOTES in content and content.get(CHECKSUM) == _checksum(content[NOTES]) else []


def _draw(schema: Schema, note: Note) -> Image.Image:
    """Few ticks have a frame. For another, it draws the scene on plain ground, beside the episode's nearest frame."""
    assert note.episode
    episode, size = note.episode, scaled_size(schema.spec, VIEW_SIDE)
    view = note.view
    if not view and (frame := min(episode.frames, key=lambda each: abs(each.tick - note.tick), default=None)):
        view = SceneView(episode, frame.tick, frame.player, frame.pixels(size))
    panels = []
    if not note.view:
        rows = episode.trajectory.rows_of(note.tick)
        values = episode.trajectory.values[rows]
        camera = cameras_of(schema, values[(episode.trajectory.id[rows] == note.entity).argmax()])
        panels.append(_panel(schema, note, note.tick, camera, Image.new("RGB", size, _PLAIN_GROUND)))
    if view:
        camera = camera_at(schema, episode.trajectory, view.tick, view.player)
        panels.append(_panel(schema, note, view.tick, camera, Image.fromarray(view.pixels).resize(size)))
    return Image.fromarray(np.hstack([np.asarray(each) for each in panels]))


def _panel(schema: Schema, note: Note, tick: int, camera: np.ndarray, frame: Image.Image) -> Image.Image:
    """The marked entity gets a ring, a thin line for its path and a thick one for its angle."""
    assert note.episode
    trajectory, scale = note.episode.trajectory, frame.width / schema.spec.frame[0]
    picture = draw_scene(schema, trajectory, tick, camera, frame, f"tick {note.episode.first_tick + tick}")
    draw = ImageDraw.Draw(picture)
    if note.region is not None:
        draw.rectangle((note.region * scale).ravel().tolist(), outline=_MARK_COLOUR, width=3)
    for box in boxes_in_view(schema, trajectory, tick, camera):
        if box.id == note.entity:
            middle, radius = box.outline().mean(0) * scale, np.linalg.norm(box.sides) / 2 * scale + 6
            draw.circle(middle.tolist(), radius, outline=_MARK_COLOUR, width=3)
            past = trajectory.values[(trajectory.id == box.id) & (trajectory.tick <= tick)][-_TRAIL:]
            draw.line((to_pixels(schema, past[:, :2], camera) * scale).ravel().tolist(), _MARK_COLOUR)
            if not np.isnan(angle := np.radians(past[-1, ANGLE])):
                way = (np.cos(angle), np.sin(angle)) @ schema.projection
                draw.line([*middle, *(middle + 1.6 * radius * way / np.linalg.norm(way))], _MARK_COLOUR, 3)
    return picture
