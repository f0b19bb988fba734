"""Measures signed distances to obstacles. Tiles' obstacles and bodies are both rounded squares."""

from typing import NamedTuple

import numpy as np

from agora_ray.world.spec import Box
from agora_ray.world.state import State, to_tiles
from agora_ray.world.tables import Tables

FAR = 9.0
_SIDES = np.array([-1, -1j, 1, 1j])  # In the order of a box's numbers.
_AROUND = np.array([complex(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


class Obstacles(NamedTuple):
    """K obstacles for each of N points, nearest first, placed relative to their point. All are [N, K]."""

    offset: np.ndarray
    core: np.ndarray  # Half the side of the inner square, which `rounding` surrounds.
    rounding: np.ndarray

    def gaps(self, probes: np.ndarray) -> np.ndarray:
        """Signed distances [N, K, P] from probes [N, P] or [P], given relative to each point."""
        apart = np.asarray(probes, np.complex64)[..., None, :] - self.offset.astype(np.complex64)[..., None]
        core = self.core.astype(np.float32)[..., None]
        x, y = np.abs(apart.real) - core, np.abs(apart.imag) - core
        outside = np.sqrt(np.square(np.maximum(x, 0)) + np.square(np.maximum(y, 0)))
        return outside + np.minimum(np.maximum(x, y), 0) - self.rounding.astype(np.float32)[..., None]

    def gap(self) -> np.ndarray:
        """Signed distances [N, K] from the points themselves."""
        return self.gaps(np.zeros(1))[..., 0]

    def clearance(self, probes: np.ndarray) -> np.ndarray:
        """Like `gaps`, to the nearest: [N, P]. An overlap that a point already has counts as touching."""
        return (self.gaps(probes) - np.minimum(self.gap(), 0)[..., None]).min(1)

    def grown(self, radius: np.ndarray) -> "Obstacles":
        """Inflated by `radius` [N], so that a disc of that radius can be tested as a point."""
        return self._replace(rounding=self.rounding + radius[:, None])

    def nearest(self, count: int) -> "Obstacles":
        pick = np.arange(len(self.offset))[:, None], np.argsort(self.gap(), 1, kind="stable")[:, :count]
        return Obstacles(*(column[pick] for column in self))


def cell_of(tiles: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and column under each point. Points beyond the map get the nearest cell of its border."""
    last = tiles.shape[-1] - 1
    y, x = (np.minimum(np.maximum(axis, 0), last).astype(np.intp) for axis in (points.imag, points.real))
    return y, x


def tile_at(state: State, world: np.ndarray | int, points: np.ndarray) -> np.ndarray:
    return state.tiles[world, *cell_of(state.tiles, points)]


def tile_underfoot(state: State) -> np.ndarray:
    """[S, BODIES]"""
    return tile_at(state, np.arange(len(state))[:, None], to_tiles(state.position))


def tile_centres(points: np.ndarray) -> np.ndarray:
    return np.floor(points.real) + 1j * np.floor(points.imag) + (0.5 + 0.5j)


def _tile_obstacles(tables: Tables, tiles: np.ndarray, offset: np.ndarray, tall: bool) -> Obstacles:
    solid = tables.tile_tall[tiles] if tall else tables.tile_half[tiles] > 0
    rounding = tables.tile_rounding[tiles]
    return Obstacles(offset, tables.tile_half[tiles] - rounding, np.where(solid, rounding, -FAR))


def walls_near(tables: Tables, state: State, world: np.ndarray, points: np.ndarray, tall: bool = False) -> Obstacles:
    """The nearest four of the nine tiles around each point; with `tall`, of those that reach shots."""
    centres = tile_centres(points)[:, None] + _AROUND
    near = _tile_obstacles(tables, tile_at(state, world[:, None], centres), centres - points[:, None], tall)
    if tables.spec.bounds:
        offset = _SIDES * (FAR + _inside(tables.spec.bounds, points))
        edges = offset, np.full(offset.shape, FAR), np.zeros(offset.shape)
        near = Obstacles(*map(np.hstack, zip(near, edges, strict=True)))
    return near.nearest(4)


def _inside(box: Box | np.ndarray, points: np.ndarray) -> np.ndarray:
    """How far points are within each side [..., 4] of their box."""
    return (np.stack([points.real, points.imag] * 2, -1) - box) * (1, 1, -1, -1)


def within(box: Box | np.ndarray, points: np.ndarray) -> np.ndarray:
    return _inside(box, points).min(-1) >= 0


def bodies_near(tables: Tables, state: State, world: np.ndarray, slot: np.ndarray) -> Obstacles:
    """The five other bodies nearest to each of these."""
    position = to_tiles(state.position)
    offset = position[world] - position[world, slot][:, None]
    other = state.present[world] & (np.arange(state.slots) != slot[:, None])
    rounding = np.where(other, tables.radius[state.kind[world]], -FAR)
    return Obstacles(offset, np.zeros(offset.shape), rounding).nearest(5)


def clearances(tables: Tables, state: State, world: np.ndarray, slot: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """[2, N, P]: each body's gap to walls, and to other bodies, if it took each of `steps` [N, P]."""
    radius = tables.radius[state.kind[world, slot]]
    walls = walls_near(tables, state, world, to_tiles(state.position[world, slot]))
    bodies = bodies_near(tables, state, world, slot)
    return np.stack([walls.grown(radius).clearance(steps), bodies.grown(radius).clearance(steps)])


def depth_in_tile(
    tables: Tables, state: State, world: np.ndarray, points: np.ndarray, tall: bool = False
) -> np.ndarray:
    """How far points [N, P] are inside their own tile's obstacle; negative outside. Cheap, for rays."""
    tiles = tile_at(state, world[:, None], points)
    depth = -_tile_obstacles(tables, tiles, tile_centres(points) - points, tall).gap()
    return np.maximum(depth, -_inside(tables.spec.bounds, points).min(-1)) if tables.spec.bounds else depth


def occlusion(tables: Tables, state: State, world: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """How deeply a line of sight [N] cuts into tall obstacles, at the deepest of seven probes. Negative if clear."""
    probes = start[:, None] + (end - start)[:, None] * (np.arange(1, 8) / 8)
    return depth_in_tile(tables, state, world, probes, tall=True).max(1, initial=-FAR)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Of length 1, or 0 where there is no direction."""
    return vectors / np.maximum(np.abs(vectors), 1e-9)
