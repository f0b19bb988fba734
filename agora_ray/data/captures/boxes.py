"""Draws each entity's box over recorded frames, so that a wrong camera or size shows at a glance."""

from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageOps

from agora_ray import adapter
from agora_ray.data.captures.folder import SceneCaptures
from agora_ray.data.pictures import save_picture
from agora_ray.errors import AgoraError
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import ANGLE, CAMERA_X, CAMERA_Y, Schema
from agora_ray.world.entities.trajectory import Trajectory

_FRAMES_SHOWN, _LONGEST_SIDE = 4, 640
_PLAYER_COLOUR, _OTHER_COLOUR, _TILE_COLOUR = "#00e000", "#ff2fd6", "#ff9500"
_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


class Box(NamedTuple):
    """In the pixels of the spec's frame. Its point (u, v), each from 0 to 1, lies at `corner + (u, v) @ sides`."""

    id: int
    kind: int
    corner: np.ndarray
    sides: np.ndarray  # [2, 2]

    def outline(self, margin: float = 0) -> np.ndarray:
        """[4, 2]. `margin` is a share of each side."""
        return self.corner + (_CORNERS * (1 + 2 * margin) - margin) @ self.sides


def scaled_size(spec: adapter.Spec, longest_side: int) -> tuple[int, int]:
    width, height = (max(round(side * longest_side / max(spec.frame)), 1) for side in spec.frame)
    return width, height


def cameras_of(schema: Schema, values: np.ndarray) -> np.ndarray:
    """[..., 2]: the point in the middle of the frames of players with these `values` [..., columns]."""
    return np.add(schema.spec.camera or values[..., :2], values[..., [CAMERA_X, CAMERA_Y]], dtype=float)


def camera_at(schema: Schema, trajectory: Trajectory, tick: int, entity: int) -> np.ndarray:
    rows = trajectory.rows_of(tick)
    return cameras_of(schema, trajectory.values[rows][trajectory.id[rows] == entity][0])


def to_pixels(schema: Schema, places: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """Places [..., 2] in the game's units, as pixels of the spec's frame."""
    return (places - camera) @ schema.projection + np.divide(schema.spec.frame, 2)


def boxes_in_view(schema: Schema, trajectory: Trajectory, tick: int, camera: np.ndarray) -> list[Box]:
    boxes = []
    for row in range(trajectory.starts[tick], trajectory.starts[tick + 1] - 1):
        values, kind = trajectory.values[row], schema.kinds[trajectory.kind[row]]
        place = to_pixels(schema, values[:2], camera)
        axes = np.eye(2)
        if kind.rotates:
            heading = np.exp(1j * np.radians(values[ANGLE]))
            if np.isnan(heading):
                following = trajectory.following[row]
                heading = (following >= 0 and points(trajectory.values[following] - values)) or 1
            x, y = (heading.real, heading.imag) @ schema.projection
            axes = np.array([(x, y), (-y, x)]) / np.hypot(x, y)
        corner = place - (kind.anchor or np.divide(kind.size, 2)) @ axes
        box = Box(int(trajectory.id[row]), int(trajectory.kind[row]), corner, np.diag(kind.size) @ axes)
        outline = box.outline()
        if (outline.max(0) > 0).all() and (outline.min(0) < schema.spec.frame).all():
            boxes.append(box)
    return boxes


def cells_at(schema: Schema, camera: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[height, width, 2]: the column and row of the map, with fractions, at each pixel of a frame of this size."""
    x, y = (
        ((np.arange(count) + 0.5) / count - 0.5) * side for count, side in zip(size, schema.spec.frame, strict=True)
    )
    across, down = schema.unprojection
    return (x[None, :, None] * across + y[:, None, None] * down + camera) / schema.spec.tile


def tile_stacks(schema: Schema, tiles: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A hash of the layers' tiles at each of `cells` [..., 2]. It is 0 where all are empty, and 1 off the map."""
    weights = 7919 * np.arange(1, len(tiles) + 1) ** 5
    stacks = np.pad(np.tensordot(weights, schema.empty_tile - tiles.astype(int), 1), 1, constant_values=1)
    x, y = (np.clip(np.floor(cells[..., axis]) + 1, 0, stacks.shape[1 - axis] - 1).astype(int) for axis in (0, 1))
    return stacks[y, x]


def draw_scene(
    schema: Schema, trajectory: Trajectory, tick: int, camera: np.ndarray, frame: Image.Image, caption: str
) -> Image.Image:
    """A copy of the frame with the entities' boxes, and with a line wherever unlike tiles meet."""
    pixels = np.array(frame)
    if len(trajectory.tiles):
        stacks = tile_stacks(schema, trajectory.tiles_at(tick), cells_at(schema, camera, frame.size))
        edges = (np.diff(stacks, axis=0, prepend=stacks[:1]) != 0) | (np.diff(stacks, prepend=stacks[:, :1]) != 0)
        pixels[edges] = ImageColor.getrgb(_TILE_COLOUR)
    picture = Image.fromarray(pixels)
    draw = ImageDraw.Draw(picture)
    write = partial(draw.text, fill="white", stroke_width=1, stroke_fill="black")
    for box in boxes_in_view(schema, trajectory, tick, camera):
        outline = box.outline() * frame.width / schema.spec.frame[0]
        draw.polygon(outline.ravel().tolist(), outline=_PLAYER_COLOUR if schema.is_player[box.kind] else _OTHER_COLOUR)
        write(tuple(outline.min(0) - (0, 13)), schema.kinds[box.kind].name)
    write((4, 2), caption)
    return picture


def draw_boxes(captures: SceneCaptures) -> Path:
    schema = captures.schema
    size = scaled_size(schema.spec, min(max(schema.spec.frame), _LONGEST_SIDE))
    episodes = map(captures.read, captures.episodes())
    shown = ((each.trajectory, frame) for each in episodes for frame in each.frames[:: -(len(each.frames) // 2) - 1])
    pictures = []
    for trajectory, frame in islice(shown, _FRAMES_SHOWN):
        camera = camera_at(schema, trajectory, frame.tick, frame.player)
        picture = Image.fromarray(frame.pixels(size))
        pictures.append(draw_scene(schema, trajectory, frame.tick, camera, picture, f"tick {frame.tick}"))
    if not pictures:
        raise AgoraError(f"no episode in {captures.path} has frames: its players must live for longer")
    panels = [np.asarray(ImageOps.expand(each, 2, "white")) for each in pictures]
    return save_picture(captures.path / "boxes.png", Image.fromarray(np.hstack(panels)))
