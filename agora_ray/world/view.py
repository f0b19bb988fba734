"""Says what a view of a world with rule tables shows: where its camera is, and which pose of which look goes where."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from agora_ray.world.geometry import cell_of
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import NONE, State, to_tiles
from agora_ray.world.tables import tables

TICKS_PER_UPDATE = 2
CHEST = 14  # The spec's pixels above a body's feet, on which its view is centred.
_SIDES = np.array([1, 1j, -1, -1j])
_GRID = 64  # Pixels. Boxes grow to this grid, so that a camera that moves a little finds its tiles in the cache.

CameraTarget = int | complex  # The slot that a camera follows, or a point on the ground.
PixelBox = tuple[int, int, int, int]  # Left, top, right and bottom, in the pixels of the whole map.
_Side = Annotated[int, Field(ge=16, le=1280, multiple_of=2)]


@dataclass(frozen=True)
class Viewport:
    size: tuple[_Side, _Side]
    zoom: Annotated[float, Field(ge=0.25, le=4)] = 1  # A frame's pixels to each of the spec's.


FORMAT_1_VIEWPORT = Viewport((296, 216))


class Poses(NamedTuple):
    """One row for each thing that is drawn."""

    pose: np.ndarray  # Counted through the looks, then their facings, then their frames.
    place: np.ndarray  # [N, 2]: where it stands, in the pixels of the whole map.
    source: np.ndarray  # Its slot among the bodies, props and shots. For a tile, -1 as ground and -2 as a cover.

    def where(self, kept: np.ndarray) -> "Poses":
        return Poses(self.pose[kept], self.place.compress(kept, 0), self.source[kept])  # Faster than an index, in 2D.


class Camera:
    """Get one from `camera_for`, which caches them."""

    def __init__(self, spec: WorldSpec, viewport: Viewport) -> None:
        self.spec, self.viewport, self.tables = spec, viewport, tables(spec)
        self.projection = self.tables.projection * viewport.zoom
        self.unprojection = np.linalg.inv(self.projection)
        counts = (self.tables.look_facings * self.tables.look_frames)[:-1]
        self.first_pose = np.cumsum(counts) - counts  # By look.
        self.look = np.repeat(np.arange(len(counts)), counts)  # By pose, like the next three.
        self.layer = self.tables.look_layer[self.look]
        self.size = np.ceil(self.tables.look_size[self.look] * viewport.zoom).astype(int)
        self.anchor = np.floor(self.tables.look_anchor[self.look] * viewport.zoom).astype(int)
        self._middle = np.array(viewport.size) // 2
        self._feet = np.add(self._middle, (0, round(CHEST * viewport.zoom)))  # Of the body that a view follows.
        self._tiles_in = lru_cache(256)(self._find_tiles)
        self._things_in = lru_cache(TICKS_PER_UPDATE)(self._find_things)  # A world's views are drawn in a row.

    def project(self, points: np.ndarray | complex) -> np.ndarray:
        """Whole pixels [..., 2] of points on the ground."""
        return np.rint(np.asarray(points, complex)[..., None].view(float) @ self.projection).astype(int)

    def origin(self, states: State, row: int, target: CameraTarget) -> np.ndarray:
        """The view's top left corner."""
        if self.spec.camera and not isinstance(target, complex):
            return self.project(complex(*self.spec.camera)) - self._middle
        point = target if isinstance(target, complex) else to_tiles(states.position[row, target])
        return self.project(point) - self._feet

    def things(self, states: State, row: int) -> Poses:
        """The bodies, props and shots of the whole world."""
        return self._things_in(states[row].to_bytes(), states.records.dtype)

    def _find_things(self, world: bytes, layout: np.dtype) -> Poses:
        own, states = self.tables, State(np.frombuffer(world, layout))
        kind = np.where(states.present[0], states.kind[0], NONE)
        props, shots = states.prop_kind[0], states.shot_kind[0]
        body_look, shot_look = own.kind_look[kind], own.shot_look[shots]
        drawn, simulated = own.look_facings[body_look], self.spec.facings
        animation = np.where(kind == NONE, NONE, kind * len(self.spec.modes) + states.mode[0])
        look = np.concatenate([body_look, own.prop_look[props], shot_look])
        facings = (
            (states.facing[0] * drawn + simulated // 2) // simulated % drawn,
            states.prop_facing[0],
            own.facing_of(states.shot_heading[0], own.look_facings[shot_look]),
        )
        frames = (
            own.body_timelines.frame(animation, states.mode_age[0]),
            own.prop_timelines.frame(props, states.prop_age[0]),
            states.shot_age[0] // own.shot_period[shots] % own.look_frames[shot_look],
        )
        slots = np.flatnonzero(look != NONE)
        position = np.concatenate([states.position[0], states.prop_position[0], states.shot_position[0]])
        pose = self._pose(look[slots], np.concatenate(facings)[slots], np.concatenate(frames)[slots])
        return Poses(pose, self.project(to_tiles(position[slots])), slots)

    def floors(self, tile_map: bytes, box: PixelBox) -> Poses:
        """The lowest picture of each tile that may reach into the box. Beyond the map, its border goes on."""
        return self._tiles_in(tile_map, _on_grid(box))[0]

    def covers(self, tile_map: bytes, box: PixelBox, tick: int) -> Poses:
        """What lies or stands on those tiles."""
        _, (pose, place, source), period, frame, frames = self._tiles_in(tile_map, _on_grid(box))
        return Poses(pose + (frame + tick // period) % frames, place, source)

    def depth(self, poses: Poses) -> np.ndarray:
        """Rises from back to front: by layer, then down the screen, then across it. Covers lie over all floors."""
        layer = 2 * self.layer[poses.pose] - (poses.source == -1)
        return layer * 2.0**20 + poses.place[:, 1] + poses.place[:, 0] * 2.0**-20

    def _pose(self, look: np.ndarray, facing: np.ndarray | int, frame: np.ndarray | int) -> np.ndarray:
        return self.first_pose[look] + facing * self.tables.look_frames[look] + frame

    def _find_tiles(self, tile_map: bytes, box: PixelBox) -> tuple[Poses, Poses, np.ndarray, np.ndarray, np.ndarray]:
        """Their floors and their covers' first frames. Then each cover's period, frame at tick 0, and frame count."""
        own, tiles = self.tables, np.frombuffer(tile_map, np.uint8).reshape(self.spec.map_size, -1)
        poses = self.first_pose[[look for look in (*own.tile_ground, *own.tile_cover) if look != NONE]]
        least = box[:2] - (self.size - self.anchor)[poses].max(0)
        most = box[2:] + self.anchor[poses].max(0)
        corners = np.array([least, most, (least[0], most[1]), (most[0], least[1])]) @ self.unprojection
        x, y = map(np.arange, np.floor(corners.min(0)), np.ceil(corners.max(0)))
        points = (x + 1j * y[:, None]).ravel() + (0.5 + 0.5j)
        places = self.project(points)
        near = ((places > least) & (places < most)).all(1)
        points, places = points[near], places[near]

        cells = cell_of(tiles, points)
        tile = tiles[cells]
        variant = (draw(Purpose.VARIANT, *np.floor([points.real, points.imag]).astype(int)) * 720).astype(int)
        frame = np.where(own.tile_painted[tile], np.ravel_multi_index(cells, tiles.shape), variant)
        ground = own.tile_ground[tile]
        floors = Poses(self._pose(ground, 0, frame % own.look_frames[ground]), places, np.full(len(tile), -1))

        covered = own.tile_cover[tile] != NONE
        tile, points = tile[covered], points[covered]
        same_neighbours = (tiles[cell_of(tiles, points[:, None] + _SIDES)] == tile[:, None]) @ (1 << np.arange(4))
        first = self._pose(own.tile_cover[tile], same_neighbours * own.tile_joins[tile], 0)
        period = np.where(own.tile_period[tile] > 0, own.tile_period[tile].astype(np.int64), 2**62)
        covers = Poses(first, places[covered], np.full(len(tile), -2))
        frames = own.look_frames[own.tile_cover[tile]]
        return floors, covers, period, variant[covered] // 12 * (not self.spec.traced), frames


@cache
def camera_for(spec: WorldSpec, viewport: Viewport) -> Camera:
    return Camera(spec, viewport)


def joined(*parts: Poses) -> Poses:
    return Poses(*map(np.concatenate, zip(*parts, strict=True)))


def box_at(corner: np.ndarray, size: np.ndarray | tuple[int, int]) -> PixelBox:
    left, top = corner.tolist()
    return left, top, left + int(size[0]), top + int(size[1])


def _on_grid(box: PixelBox) -> PixelBox:
    left, top, right, bottom = box
    return left - left % _GRID, top - top % _GRID, right + -right % _GRID, bottom + -bottom % _GRID
