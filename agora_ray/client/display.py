"""Shows results in a notebook: rendered views beside a map of the whole world."""

import base64
import io
import math
from collections.abc import Mapping
from functools import lru_cache
from html import escape
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from agora_ray.world.entities.scenes import map_colours, map_of
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.scenes import entity_table, game_of
from agora_ray.world.state import NONE, UNIT
from agora_ray.world.tables import tables
from agora_ray.world.worlds import AnySpec, AnyState

MAP_HEIGHT = 216
_LABEL_SIZE = 14, 9  # In pixels. A slot's number goes at the first offset from its body where this much is free.
_LABEL_OFFSETS = [(0, -10), (0, 10), (15, 0), (-15, 0), (15, -10), (-15, -10), (15, 10), (-15, 10), (0, -20), (0, 20)]
_BACKGROUND, _PLAYER, _FRIEND, _FOE, _SHOT = "#0b0910", "#ffd75e", "#7fe3ff", "#ff5a4f", "#ffffff"


@lru_cache(8)
def _ground(spec: AnySpec, tile_map: bytes, height: int) -> tuple[Image.Image, np.ndarray, np.ndarray]:
    """The map in the game's projection, with the scale [2, 2] and shift [2] from places to its pixels."""
    game, size = game_of(spec), math.isqrt(len(tile_map))
    projection, square = np.array(game.projection, float), np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    if size:
        corners = square * size * game.tile @ projection
    else:  # What the camera shows, or twice that around the origin.
        corners = (square - 0.5) * game.frame * (1 if game.camera else 2) + (game.camera or (0, 0)) @ projection
    zoom = height / np.ptp(corners[:, 1])
    scale, shift = projection * zoom, -corners.min(0) * zoom
    width = round(np.ptp(corners[:, 0]) * zoom / 2) * 2  # Even, as H.264 needs.
    if not size:
        return Image.new("RGB", (width, height), _BACKGROUND), scale, shift
    names = (
        [colour for _, colour, _ in map_colours(spec)]
        if isinstance(spec, EntitySpec)
        else [tile.colour for tile in spec.tiles]
    )
    colours = np.array([ImageColor.getrgb(name)[:3] for name in names], np.uint8)
    top_down = Image.fromarray(colours[np.frombuffer(tile_map, np.uint8).reshape(size, size)])
    inverse = np.linalg.inv(scale * game.tile)
    affine = np.vstack([inverse, -shift @ inverse]).T.ravel().tolist()
    return top_down.transform((width, height), Image.Transform.AFFINE, affine, fillcolor=_BACKGROUND), scale, shift


def draw_map(spec: AnySpec, state: AnyState, height: int = MAP_HEIGHT) -> Image.Image:
    """Players are diamonds, their friends discs and foes triangles, each with its slot. A ring is an exit."""
    tiles = map_of(spec, state.tiles[0]) if isinstance(spec, EntitySpec) and spec.tiles else state.tiles[0]
    ground, scale, shift = _ground(spec, tiles.tobytes(), height)
    image = ground.copy()
    pen = ImageDraw.Draw(image)
    if not isinstance(spec, EntitySpec):
        for point in state.prop_position[0, tables(spec).prop_reach[state.prop_kind[0]] > 0] / UNIT @ scale + shift:
            pen.circle(point.tolist(), 7, outline=_FRIEND, width=2)
        for point in state.shot_position[0, state.shot_kind[0] != NONE] / UNIT @ scale + shift:
            pen.circle(point.tolist(), 1, _SHOT)
    entities, player_team = entity_table(spec, state), spec.kinds[spec.index("kinds", spec.playable[0])].team
    places = (entities.position[0] @ scale + shift).tolist()
    bodies = [(slot, x, y) for slot, (x, y) in enumerate(places) if state.present[0, slot]]
    taken, labels = [(x, y) for _, x, y in bodies], []
    for slot, x, y in bodies:
        friendly = entities.team[0, slot] == player_team
        sides, rotation, colour = (
            (4, 45, _PLAYER) if slot < state.first_agent else (12, 0, _FRIEND) if friendly else (3, 0, _FOE)
        )
        pen.regular_polygon((x, y, 3.5 if sides == 12 else 5), sides, rotation, colour, _BACKGROUND)
        spots = np.add((x, y), _LABEL_OFFSETS)
        clear = np.all(np.any(np.abs(spots[:, None] - taken) > _LABEL_SIZE, axis=-1), axis=1)
        taken.append(tuple(spots[clear.argmax()]))
        labels.append((taken[-1], str(slot), colour))
    for spot, text, colour in labels:
        pen.text(spot, text, colour, anchor="mm", stroke_width=1, stroke_fill=_BACKGROUND)
    return image


def encode_image(image: Image.Image, image_format: str) -> bytes:
    data = io.BytesIO()
    image.save(data, image_format, quality=90)
    return data.getvalue()


def data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def camera_caption(spec: AnySpec, state: AnyState, camera: Any) -> str:
    if isinstance(camera, tuple):
        return f"camera at {camera[0]:g}, {camera[1]:g}"
    kind = state.kind[0, camera]
    place = f"{'seat' if camera < state.first_agent else 'slot'} {camera}"
    return place if kind == NONE else f"{place}: {spec.kinds[kind].name}"


def figure(content: str, caption: str) -> str:
    return f'<figure style="margin:0">{content}<figcaption>{escape(caption)}</figcaption></figure>'


def show_state(spec: AnySpec, state: AnyState, frames: Mapping[Any, np.ndarray]) -> str:
    """HTML for each camera's frame [height, width, 3], and then the map."""
    panels = {camera_caption(spec, state, camera): Image.fromarray(frame) for camera, frame in frames.items()}
    panels[f"{spec.environments[state.environment[0]]}, tick {state.tick[0]}"] = draw_map(spec, state)
    html = ""
    for caption, image in panels.items():
        source = data_url("image/png", encode_image(image, "PNG"))
        html += figure(f'<img alt="{escape(caption)}" src="{source}">', caption)
    return f'<div style="display:flex;flex-wrap:wrap;gap:8px">{html}</div>'
