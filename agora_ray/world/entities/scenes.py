"""Reads a learned game's state as the scene that its adapter would give."""

from functools import cache

import numpy as np

from agora_ray import adapter
from agora_ray.world.entities.schema import ANGLE, CAMERA_X, CAMERA_Y, FRAME, HEALTH, MODE, X, Y
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState

_OPEN, _WALL = "#8a8f98", "#30343c"


def scene_of(spec: EntitySpec, state: EntityState, world: int = 0) -> adapter.Scene:
    schema, slots = spec.schema, np.flatnonzero(state.kind[world] >= 0)
    entities, cameras = [], {}
    columns = (each[world, slots].tolist() for each in (state.id, state.kind, state.values))
    for key, index, values in zip(*columns, strict=True):
        kind, observed = schema.kinds[index], spec.observed[index]
        angle = values[ANGLE] if observed.angle else None
        mode = kind.modes[int(values[MODE])].name if kind.modes else None
        health = values[HEALTH] if observed.health else None
        attributes = attributes_of(schema.carried[index], values)
        frame = int(values[FRAME]) if observed.frame else None
        entities.append(adapter.Entity(key, kind.name, values[X], values[Y], angle, mode, health, attributes, frame))
        if values[CAMERA_X] or values[CAMERA_Y]:
            x, y = spec.game.camera or (values[X], values[Y])
            cameras[key] = x + values[CAMERA_X], y + values[CAMERA_Y]
    attributes = attributes_of(schema.carried[-1], state.rows["values"][world, -1].tolist())
    tiles = tile_layers(spec, state.tiles[world])
    shown = None if not len(tiles) else tiles[0] if len(tiles) == 1 else tiles
    return adapter.Scene(entities, shown, cameras, bool(state.over[world]), attributes)


def attributes_of(columns: dict[str, int], values: list[float]) -> dict[str, float]:
    """Whole numbers come back as `int`, so that they can index and count."""
    return {
        name: int(values[column]) if values[column].is_integer() else values[column] for name, column in columns.items()
    }


def tile_layers(spec: EntitySpec, tiles: np.ndarray) -> np.ndarray:
    """One world's [layers, y, x] as a scene has them: without the padding of a small map, and with -1 for none."""
    inside = (tiles != spec.schema.outside_tile).any(0)
    tiles = tiles[:, : inside.any(1).sum(), : inside.any(0).sum()].astype(np.int32)
    return np.where(tiles >= spec.schema.empty_tile, -1, tiles)


def camera_of(spec: EntitySpec, values: np.ndarray) -> np.ndarray:
    """Of the entity with these values."""
    return np.array(spec.game.camera or values[:2], float) + values[[CAMERA_X, CAMERA_Y]]


def camera_in(spec: EntitySpec, state: EntityState, world: int, slot: int) -> np.ndarray:
    """A slot's camera stays where its body last was. One that has had none shares the first seat's."""
    return camera_of(spec, state.values[world, slot if state.id[world, slot] else 0])


@cache
def map_colours(spec: EntitySpec) -> list[tuple[str, str, bool]]:
    """The names and colours of what `map_of` gives, and whether each is a wall."""
    walls, plain = set(spec.walls), [("open", _OPEN, False), ("wall", _WALL, True), ("outside", "#000000", True)]
    named = [
        (tile.name, tile.colour or (_WALL if index in walls else _OPEN), index in walls)
        for index, tile in enumerate(spec.tiles)
    ]
    return named + plain if len(named) + len(plain) <= 256 else plain


def map_of(spec: EntitySpec, tiles: np.ndarray) -> np.ndarray:
    """One world's layers as a square of bytes, for a minimap: a wall where there is one, or else the lowest layer."""
    first, is_wall = len(map_colours(spec)) - 3, np.isin(tiles, spec.walls)
    tile = np.take_along_axis(tiles, is_wall.argmax(0)[None], 0)[0]
    cells = np.where(tile < first, tile, first + is_wall.any(0) + 2 * (tile == spec.schema.outside_tile))
    side = max(cells.shape)
    return np.pad(cells, [(0, side - length) for length in cells.shape], constant_values=first + 2).astype(np.uint8)
