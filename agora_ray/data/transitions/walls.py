"""Finds which tiles stop each kind, and how near it comes to them."""

from collections.abc import Sequence

import numpy as np

from agora_ray.models.dynamics.tiles import DIRECTIONS, is_solid, padded, tiles_at
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.schema import Schema
from agora_ray.world.entities.trajectory import Trajectory

# Entities that came beside a tile, before never being in it makes it solid. Fewer do if it stops another kind.
_VISITS, _FEW_VISITS = 20, 3
_STRAYS = 2000  # Ticks beside a solid tile, for each that may be in it.
_LEAKS = 200  # The same for an opaque one, over all kinds.


def find_walls(schema: Schema, trajectories: Sequence[Trajectory], stride: int) -> tuple[np.ndarray, ...]:
    """`Statistics.solid`, `opaque` and `clearance`. Of all but players, it looks at one tick in `stride`."""
    kinds, layers = schema.world_kind + 1, max(len(each.tiles) for each in trajectories)
    clearance, shape, side = schema.half_size.repeat(2, 1), (kinds, layers, schema.outside_tile + 1), schema.spec.tile
    if not layers:
        return np.zeros(shape, bool), np.zeros(shape[1:], bool), clearance
    offsets = DIRECTIONS[:, None] * np.arange(int(min(clearance.max() / side, 6)) + 2) * side
    samples = []
    for each in trajectories:
        for stretch, tiles in each.maps():
            rows = np.arange(stretch.start, stretch.stop)
            rows = rows[
                (each.kind[rows] != schema.world_kind)
                & (schema.is_player[each.kind[rows]] | (each.tick[rows] % stride == 0))
            ]
            place, maps = points(each.values[rows]), padded(schema, tiles, (layers, *tiles.shape[1:]))[None]
            found = tiles_at(schema, maps, 0 * rows, place[:, None, None] + offsets).astype(np.uint16)
            x, y = np.floor(each.values[rows, :2] / side).astype(np.int64).T
            is_first = np.zeros(len(rows), bool)  # Of that entity in that cell.
            is_first[np.unique(each.id[rows].astype(np.int64) << 32 ^ x << 16 ^ y, return_index=True)[1]] = True
            moves = (each.following[rows] >= 0) & (points(each.values[each.following[rows]]) != place)
            samples.append((each.kind[rows], place, found, is_first, moves))
    kind, place, found, is_first, moves = map(np.concatenate, zip(*samples, strict=True))

    def count(cells: np.ndarray) -> np.ndarray:
        return np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)

    cells = (kind.astype(int)[:, None, None, None] * layers + np.arange(layers)) * shape[2] + found[:, :, :2]
    beside, visited = count(cells[:, :, 1]), cells[is_first, :, 1].reshape(-1, layers)
    visits = (count(visited) * (count(cells[:, 0, 0]) <= beside // _STRAYS)).ravel()
    # Of a cell's layers, the tile that is most often avoided gets the blame. The others may only decorate it.
    blamed = np.take_along_axis(visited, visits[visited].argmax(1)[:, None], 1)
    blame = count(blamed[visits[blamed] > 0])
    solid = (blame >= _VISITS) | (blame >= _FEW_VISITS) & (blame >= _VISITS).any(0)
    was_outside = count(cells[:, 0, 0])[..., -1].any(1)
    solid[solid.any((1, 2)) & ~was_outside, :, -1] = True  # What walls stop, and never left the map, is kept on it.
    opaque = solid.any(0) & (count(cells[moves, 0, 0]).sum(0) <= count(cells[moves, :, 1]).sum(0) // _LEAKS)

    blocked = is_solid(solid, kind, found)
    within = np.stack([place.real, place.imag], 1).repeat(2, 1) / side % 1
    to_edge = np.where([True, False, True, False], 1 - within, within)
    distance = np.where(blocked.any(-1) & ~blocked[..., 0], (blocked.argmax(-1) - 1 + to_edge) * side, np.inf)
    for index in np.unique(kind).tolist():
        own = distance[kind == index]
        outliers = len(own) // 5000
        clearance[index] = np.minimum(clearance[index] + schema.pixel, np.partition(own, outliers, 0)[outliers])
    return solid, opaque, clearance
