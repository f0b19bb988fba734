"""Says which sprite goes where in a frame, from back to front."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from agora_ray.world.entities.schema import ANGLE, FRAME, MODE
from agora_ray.world.entities.spec import EntitySpec

CHUNK = 128  # Pixels to a side of each piece of the backdrop.
MAX_BACKDROP = 4096
DAY_PHASES = 48
GROUND, STANDING = 0, 2  # The depths at which layers of tiles and entities start.
_MARGIN = 2  # Pixels around a kind's box.
_Pixel = Annotated[int, Field(ge=-(10**7), le=10**7)]


@dataclass(frozen=True)
class SpriteConfig:
    frames: tuple[Annotated[int, Field(ge=1, le=256)], ...] = ()  # By kind: the most that one of its modes has.
    # Those that the captures' frames showed, in rising order. Each tile is a pose, and those of the kinds follow.
    poses: tuple[Annotated[int, Field(ge=0)], ...] = ()
    # The left, top, right and bottom of a backdrop that scrolls with the map. With None, it stays with the view.
    backdrop: tuple[_Pixel, _Pixel, _Pixel, _Pixel] | None = None


class Shown(NamedTuple):
    """What one frame is drawn from."""

    kind: np.ndarray  # By entity.
    values: np.ndarray
    mode_age: np.ndarray
    tiles: np.ndarray  # [layers, y, x]
    clock: int
    camera: np.ndarray  # [2]: the point in the middle, in the game's units.


class Placements(NamedTuple):
    """One row for each sprite, in no order."""

    pose: np.ndarray  # Below 0 for the backdrop's chunks.
    corner: np.ndarray  # [sprites, 2]: where its box begins in the frame. Only one that turns has a fraction.
    size: np.ndarray
    turn: np.ndarray  # In degrees, clockwise. NaN for one that does not turn.
    pivot: np.ndarray  # [sprites, 2]: the point of its box about which it turns.
    group: np.ndarray  # Its kind, or after those its layer of tiles. -1 for the backdrop.
    foot: np.ndarray  # Among sprites of one depth, the lower on the screen is in front.

    def take(self, rows: np.ndarray) -> "Placements":
        return Placements(*(column[rows] for column in self))

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Whole pixels that hold each sprite, however it is turned."""
        turns = ~np.isnan(self.turn)[:, None]
        reach = np.hypot(*np.maximum(self.pivot, self.size - self.pivot).T)[:, None] + 1
        least = np.where(turns, self.corner + self.pivot - reach, self.corner)
        most = np.where(turns, self.corner + self.pivot + reach, self.corner + self.size)
        return np.floor(least).astype(int), np.ceil(most).astype(int)

    def within(self, least: np.ndarray | int, most: np.ndarray | tuple[int, int]) -> "Placements":
        starts, ends = self.bounds()
        return self.take(np.all((ends > least) & (starts < most), axis=1))


class Layout:
    def __init__(self, spec: EntitySpec, config: SpriteConfig) -> None:
        self.spec, self.config, schema = spec, config, spec.schema
        kinds, tiles = schema.kinds, spec.game.tiles
        zoom = np.divide(spec.view, spec.game.frame)
        self.projection = schema.projection * zoom
        self._unprojection = np.linalg.inv(self.projection)
        self._rotates = np.array([kind.rotates for kind in kinds])
        self._facings = np.array([1 if kind.rotates else kind.facings for kind in kinds])
        self._frames = np.array(config.frames).reshape(len(kinds))
        self._gives_frame = np.array([each.frame for each in spec.observed])
        modes = np.array([len(kind.modes) or 1 for kind in kinds])
        self._timing = np.ones((len(kinds), modes.max(), 3), int)
        for own, kind in zip(self._timing, kinds, strict=True):
            own[: len(kind.modes)] = np.reshape([(mode.frames, mode.ticks, mode.loop) for mode in kind.modes], (-1, 3))
        self._first = len(tiles) + np.cumsum([0, *(modes * self._frames * self._facings)])

        ground = np.ceil((np.abs(self.projection).sum(0) * spec.game.tile).round(3))
        self._stands = np.array([tile.size is not None for tile in tiles], bool)
        # A tile's picture stands on its lowest corner. Entities' boxes come after the tiles'.
        sizes = [np.maximum(np.ceil(zoom * (tile.size or 0)), ground) for tile in tiles]
        anchors = [np.array([size[0] / 2, size[1] - ground[1] / 2]) for size in sizes]
        sizes += [np.ceil(zoom * kind.size) + 2 * _MARGIN for kind in kinds]
        anchors += [np.floor(zoom * (kind.anchor or np.divide(kind.size, 2))) + _MARGIN for kind in kinds]
        self._sizes, self._anchors = np.array(sizes, int), np.array(anchors)

        left, top, right, bottom = config.backdrop or (0, 0, *spec.view)
        self._chunks = np.mgrid[left:right:CHUNK, top:bottom:CHUNK].reshape(2, -1).T
        poses = np.array(config.poses, int)
        self.sizes = np.concatenate(
            [np.full((len(self._chunks), 2), CHUNK), self._sizes[self._box_of(poses)]]
        )  # By picture.
        self._poses = poses

    @property
    def chunks(self) -> int:
        """The backdrop's pictures come first."""
        return len(self._chunks)

    def pictures_of(self, poses: np.ndarray) -> np.ndarray:
        """A pose that no frame showed takes the nearest of its own kind that one did, or else -1."""
        if not len(self._poses):
            return np.where(poses < 0, ~poses, -1)
        above = np.searchsorted(self._poses, poses).clip(max=len(self._poses) - 1)
        options = np.stack([above, (above - 1).clip(min=0)])
        distance = np.where(
            self._box_of(self._poses[options]) == self._box_of(poses), np.abs(self._poses[options] - poses), np.inf
        )
        nearest = np.take_along_axis(options, distance.argmin(0)[None], 0)[0]
        return np.where(poses < 0, ~poses, np.where(np.isfinite(distance.min(0)), self.chunks + nearest, -1))

    def origin(self, camera: np.ndarray) -> np.ndarray:
        """The frame's top left corner, in the pixels of the whole map."""
        return np.floor(camera @ self.projection - np.divide(self.spec.view, 2) + 0.5)

    def draw_list(self, shown: Shown) -> Placements:
        origin, count = self.origin(shown.camera), len(self._chunks)
        corners = self._chunks - (origin if self.config.backdrop else 0)
        still = np.full(count, np.nan), np.zeros((count, 2)), np.full(count, -1), np.zeros(count)
        parts = [Placements(~np.arange(count), corners, self.sizes[:count], *still), self._entities(shown, origin)]
        if len(shown.tiles):
            parts.append(self._tiles(shown.tiles, origin))
        return Placements(*map(np.concatenate, zip(*parts, strict=True))).within(0, self.spec.view)

    def _box_of(self, poses: np.ndarray) -> np.ndarray:
        return np.where(
            poses < self._first[0], poses, self._first[0] + np.searchsorted(self._first, poses, "right") - 1
        )

    def _entities(self, shown: Shown, origin: np.ndarray) -> Placements:
        kind, values = shown.kind, shown.values.astype(float)
        mode, angle = values[:, MODE].astype(int), np.nan_to_num(values[:, ANGLE])
        frames, ticks, loops = self._timing[kind, mode].T
        timed = np.where(loops, shown.mode_age // ticks % frames, np.minimum(shown.mode_age // ticks, frames - 1))
        frame = np.minimum(
            np.where(self._gives_frame[kind], np.nan_to_num(values[:, FRAME]), timed), self._frames[kind] - 1
        )
        facings = self._facings[kind]
        facing = np.rint(angle * facings / 360) % facings
        pose = self._first[kind] + ((mode * facings + facing) * self._frames[kind] + frame).astype(int)
        place, rotates = values[:, :2] @ self.projection, self._rotates[kind]
        place = np.where(rotates[:, None], place, np.floor(place + 0.5)) - origin
        heading = np.stack([np.cos(np.radians(angle)), np.sin(np.radians(angle))], 1) @ self.projection
        turn = np.where(rotates, np.degrees(np.arctan2(heading[:, 1], heading[:, 0])), np.nan)
        box = self._first[0] + kind
        return Placements(
            pose, place - self._anchors[box], self._sizes[box], turn, self._anchors[box], kind, place[:, 1]
        )

    def _tiles(self, tiles: np.ndarray, origin: np.ndarray) -> Placements:
        side, reach = self.spec.game.tile, self._sizes[: self._first[0]].max(0)
        corners = origin - reach + np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * (self.spec.view + 2 * reach)
        cells = np.floor(corners @ self._unprojection / side).astype(int)
        (left, top), (right, bottom) = cells.min(0).clip(min=0), (cells.max(0) + 1).clip(min=0)
        layer, y, x = np.nonzero(tiles[:, top:bottom, left:right] < self.spec.schema.empty_tile)
        tile = tiles[layer, top + y, left + x].astype(int)
        place = (np.stack([left + x, top + y], 1) + 0.5) * side @ self.projection - origin
        corner = np.floor(place - self._anchors[tile] + 0.501)
        kinds = len(self._rotates)
        group = np.where(self._stands[tile], kinds + len(tiles), kinds + layer)
        foot = np.where(self._stands[tile], place[:, 1], place[:, 1] + 1e5 * (layer - len(tiles)))
        return Placements(tile, corner, self._sizes[tile], np.full(len(tile), np.nan), 0 * corner, group, foot)


def in_order(sprites: Placements, depths: np.ndarray) -> Placements:
    """From back to front. `depths` is by group."""
    return sprites.take(np.lexsort((sprites.foot, np.where(sprites.group < 0, -1, depths[sprites.group]))))


def day_phase(spec: EntitySpec, clock: int) -> int:
    return clock % spec.game.day * DAY_PHASES // spec.game.day if spec.game.day else 0
