"""Looks at the tiles around entities."""

import numpy as np

from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.world.entities.schema import Schema

DIRECTIONS = np.array([1, -1, 1j, -1j])
_SIGNS = np.array([1, -1, 1, -1])
_INSET = 0.05  # Pixels, so that a body which rests on a tile is not in it.


def tiles_at(schema: Schema, tiles: np.ndarray, world: np.ndarray, places: np.ndarray) -> np.ndarray:
    """From maps [worlds, layers, y, x], the tiles [rows, ..., layers] under `places` [rows, ...]."""
    height, width = tiles.shape[2:]
    x, y = (np.floor(along / schema.spec.tile).astype(np.intp) for along in (places.real, places.imag))
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    found = tiles[world.reshape(-1, *[1] * (places.ndim - 1)), :, y * inside, x * inside]
    return np.where(inside[..., None], found, schema.outside_tile)


def is_solid(solid: np.ndarray, kind: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Whether any layer of tiles [rows, ..., layers] stops that row's kind."""
    return solid[kind.reshape(-1, *[1] * (found.ndim - 1)), np.arange(found.shape[-1]), found].any(-1)


def room(
    schema: Schema, statistics: Statistics, tiles: np.ndarray, world: np.ndarray, kind: np.ndarray, place: np.ndarray
) -> np.ndarray:
    """[rows, 4, 3]: how far a body can go each way, up to a tile, along its middle and along its two sides."""
    side, inset = schema.spec.tile, _INSET * schema.pixel
    clearance = statistics.clearance[kind]
    along = np.stack([place.real, place.real, place.imag, place.imag], 1)
    edge = along + clearance * _SIGNS
    cells = np.floor((edge + inset * _SIGNS) / side)[..., None] + _SIGNS[:, None] * (0, 1)  # [rows, 4, 2]
    reach = np.maximum(clearance - inset, 0)
    offsets = np.stack([np.zeros_like(reach), reach[:, [2, 2, 0, 0]], -reach[:, [3, 3, 1, 1]]], -1)
    across = (along[:, ::-1, None] + offsets)[..., None]  # [rows, 4, 3, 1]
    ahead = (cells[:, :, None] + 0.5) * side
    probes = np.concatenate([ahead[:, :2] + 1j * across[:, :2], across[:, 2:] + 1j * ahead[:, 2:]], 1)
    blocked = is_solid(statistics.solid, kind, tiles_at(schema, tiles, world, probes))
    gaps = ((cells + (_SIGNS < 0)[:, None]) * side - edge[..., None]) * _SIGNS[:, None]
    return np.minimum(np.where(blocked, gaps[:, :, None], side).min(-1), side)
