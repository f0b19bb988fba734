"""The layout of a game that is learned whole: which sprite goes where, by what was fitted to its frames."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from agora_ray.models.sprite_layer.layout import Located
from agora_ray.models.sprite_layer.placements import BACKDROP, OVERLAY, Placements, Shown
from agora_ray.models.sprite_layer.variants import Variants, features_of
from agora_ray.world.entities.scenes import camera_in
from agora_ray.world.entities.schema import ANGLE, FRAME, HEALTH, MODE
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState
from agora_ray.world.records import take
from agora_ray.world.view import CameraTarget, PixelBox, box_at

CHUNK = 128  # Pixels to a side of each piece of a backdrop or of the overlay.
MAX_BACKDROP = 4096
DAY_PHASES = 48
GROUND, STANDING = 0, 2  # The depths at which layers of tiles and entities start.
NEAREST = (0.5, 0.5)
_MARGIN = 2  # Pixels around a kind's box.
_Pixel = Annotated[int, Field(ge=-(10**7), le=10**7)]
_Travel = Annotated[int, Field(ge=0, le=MAX_BACKDROP)]
_Speed = Annotated[float, Field(ge=-1000, le=1000)]
_Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class KindLook:
    """How the game draws one kind."""

    frames: Annotated[int, Field(ge=1, le=256)] = 1  # The most that one of its modes has.
    facings: Annotated[int, Field(ge=0, le=360)] = 1  # With 0, one picture turns freely.
    # What is added to a place before it is rounded down to a pixel. With None, it is drawn between pixels.
    rounding: tuple[_Share, _Share] | None = NEAREST
    on_screen: bool = False  # Whether that place is on the screen, and not on the map.


@dataclass(frozen=True)
class Backdrop:
    parallax: tuple[_Share, _Share] = (0, 0)  # The share of the camera's move by which it scrolls.
    rounding: tuple[_Share, _Share] = NEAREST
    start: tuple[_Pixel, _Pixel] = (0, 0)  # The least that it was seen scrolled, and how much more.
    travel: tuple[_Travel, _Travel] = (0, 0)
    # In pixels a tick, if it scrolls by itself. It then repeats along that axis, with the `period`.
    speed: tuple[_Speed, _Speed] = (0, 0)
    period: Annotated[int, Field(ge=0, le=MAX_BACKDROP)] = 0

    def __post_init__(self) -> None:
        if np.count_nonzero(self.speed) > 1 or 0 < self.period < CHUNK:
            raise ValueError(f"a backdrop repeats along one axis, after {CHUNK} pixels or more")

    @property
    def periods(self) -> np.ndarray:
        """By axis, or 0."""
        return self.period * np.not_equal(self.speed, 0)

    def scrolled(self, origin: np.ndarray, clock: int = 0) -> np.ndarray:
        return snapped(origin * self.parallax + np.multiply(self.speed, clock), self.rounding)

    def shift(self, origin: np.ndarray, clock: int) -> np.ndarray:
        """Of its picture. Past the furthest that it was seen to scroll, one that does not repeat stays still."""
        scrolled = self.scrolled(origin, clock) - self.start
        return np.where(self.periods, scrolled % max(self.period, 1), np.clip(scrolled, 0, self.travel))


@dataclass(frozen=True)
class SpriteConfig:
    kinds: tuple[KindLook, ...] = ()
    # Those that the captures' frames showed, in rising order. Each tile is a pose, and those of the kinds follow.
    poses: tuple[Annotated[int, Field(ge=0)], ...] = ()
    backdrops: Annotated[tuple[Backdrop, ...], Field(min_length=1, max_length=8)] = (Backdrop(),)  # From the back.
    rounding: tuple[_Share, _Share] = NEAREST  # Of the camera.
    # In a game that keeps its tall tiles apart from its ground: the layers whose tiles all stand among the entities.
    standing_layers: tuple[Annotated[int, Field(ge=0)], ...] = ()


def declared_looks(spec: EntitySpec) -> tuple[KindLook, ...]:
    return tuple(
        KindLook(max([1, *(mode.frames for mode in kind.modes)]), *((0, None) if kind.rotates else (kind.facings,)))
        for kind in spec.schema.kinds
    )


def snapped(places: np.ndarray, rounding: np.ndarray | tuple[float, float]) -> np.ndarray:
    return np.floor(places + rounding + 1e-3)  # Places are stored in float32.


class SceneLayout:
    """Pictures are numbered: the backdrops' chunks, the overlay's, the poses, and then their variants."""

    def __init__(self, spec: EntitySpec, config: SpriteConfig) -> None:
        self.spec, self.config, schema = spec, config, spec.schema
        kinds, tiles, looks = schema.kinds, spec.game.tiles, config.kinds
        zoom = np.divide(spec.view, spec.game.frame)
        self.projection = schema.projection * zoom
        self._unprojection = np.linalg.inv(self.projection)
        self._frames, facings, self._on_screen = np.array(
            [(each.frames, each.facings, each.on_screen) for each in looks]
        ).T
        self._turns, self._facings = facings == 0, np.maximum(facings, 1)
        self._rounding = np.array([each.rounding or (np.nan, np.nan) for each in looks])
        self._gives_frame = np.array([each.frame for each in spec.observed])
        modes = np.array([len(kind.modes) or 1 for kind in kinds])
        self._timing = np.ones((len(kinds), modes.max(), 3), int)
        for own, kind in zip(self._timing, kinds, strict=True):
            own[: len(kind.modes)] = np.reshape([(mode.frames, mode.ticks, mode.loop) for mode in kind.modes], (-1, 3))
        self._first = len(tiles) + np.cumsum([0, *(modes * self._frames * self._facings)])

        ground = np.ceil((np.abs(self.projection).sum(0) * spec.game.tile).round(3))
        # Entities' boxes come after the tiles'.
        sizes = [
            np.maximum(np.ceil(zoom * (tile.size or 0)), 0 if tile.anchor and tile.size else ground) for tile in tiles
        ]
        anchors = [
            zoom * tile.anchor if tile.anchor else np.array([size[0] / 2, size[1] - ground[1] / 2])
            for tile, size in zip(tiles, sizes, strict=True)
        ]
        # One that only hangs down, as a cliff does, is part of the ground.
        rises = [not tile.anchor or anchor[1] > ground[1] / 2 for tile, anchor in zip(tiles, anchors, strict=True)]
        self.stands = np.array([tile.size is not None for tile in tiles], bool) & np.array(rises, bool)
        for kind, look in zip(kinds, looks, strict=True):
            size, anchor = np.ceil(zoom * kind.size), np.floor(zoom * (kind.anchor or np.divide(kind.size, 2)))
            if kind.rotates and look.facings:  # The box must hold it however it is turned.
                anchor = np.full(2, np.ceil(np.hypot(*np.maximum(anchor, size - anchor))))
                size = 2 * anchor
            sizes.append(size + 2 * _MARGIN)
            anchors.append(anchor + _MARGIN)
        self._sizes, self._anchors = np.array(sizes, int), np.array(anchors)

        self._poses = np.array(config.poses, int)
        self._layers = *config.backdrops, Backdrop()  # The overlay is last.
        self._root_sizes = np.concatenate([self._cut_into_chunks(), self._sizes[self._box_of(self._poses)]])
        self.vary(np.zeros((0, 4), np.float32), self.chunk_layers < len(config.backdrops))

        self.view, self.entity_groups, self.families = spec.view, schema.world_kind, self._box_of(self._poses)
        self.depths: list[float] = [*[STANDING] * schema.world_kind, *[GROUND] * spec.map_shape[0], STANDING, 0]
        self.contexts = DAY_PHASES + int(modes.max())
        self.tint_count = self.contexts - 1 if spec.game.day else 0

    def vary(self, splits: np.ndarray, drawn: np.ndarray) -> None:
        """`splits` are as in `Variants`. `drawn` is by chunk, since the overlay is drawn only where there is a HUD."""
        self.variants = Variants(self.spec, splits, len(self._root_sizes))
        self.sizes, self.drawn = self._root_sizes[self.variants.roots], drawn.reshape(len(self.chunk_layers))

    def show(self, states: EntityState, row: int, target: CameraTarget) -> Shown:
        slots, rows = np.flatnonzero(states.kind[row] >= 0), states.rows[row]
        slots = slots[np.argsort(states.id[row, slots])]
        if isinstance(target, complex):
            camera, target = np.array([target.real, target.imag]), 0
        else:
            camera = camera_in(self.spec, states, row, target)
        own, status = take(rows, slots), rows["values"][[target, -1], HEALTH:].ravel()
        ages = own["age"], own["since_change"][:, MODE], own["since_change"][:, HEALTH:].min(1)
        entities = own["kind"], own["values"], *ages, own["steps"][:, 0]
        viewer = camera, status, int(rows["values"][target, MODE])
        keys = states.id[row, slots], int(states.seed[row])
        return Shown(*entities, states.tiles[row], int(rows["age"][-1]), *viewer, *keys)

    def corner(self, shown: Shown) -> np.ndarray:
        return snapped(self.origin(shown.camera), self.config.rounding).astype(int)

    def origin(self, camera: np.ndarray) -> np.ndarray:
        """Exactly where the frame's top left corner is, in the pixels of the whole map."""
        return camera @ self.projection - np.divide(self.spec.view, 2)

    def posed(self, shown: Shown) -> Placements:
        """The entities and tiles in view, with poses in place of pictures."""
        origin = self.origin(shown.camera)
        parts = [self._entities(shown, origin)]
        if len(shown.tiles):
            parts.append(self._tiles(shown.tiles, box_at(self.corner(shown), self.view)))
        return Placements(*map(np.concatenate, zip(*parts, strict=True))).within(0, self.spec.view)

    def draw_list(self, shown: Shown) -> Placements:
        posed = self.posed(shown)
        pictures = self._pictures_of(posed.picture)
        chunks = self._chunks(self.origin(shown.camera), shown.clock)
        parts = chunks, posed._replace(picture=pictures).take(pictures >= 0)
        sprites = Placements(*map(np.concatenate, zip(*parts, strict=True)))
        if not len(self.variants.splits):
            return sprites
        return sprites._replace(picture=self.variants.choose(sprites.picture, self.features(shown, sprites)))

    def foreground(self, shown: Shown) -> tuple[None, Placements]:
        """Any of its pictures may vary with time, so no ground is cached."""
        return None, self.draw_list(shown)

    def ground(self, key: None, box: PixelBox) -> Placements:
        raise NotImplementedError

    def opacity_limits(self, picture: int) -> None:
        return None

    def tints(self, shown: Shown) -> tuple[int, ...]:
        """In a game with a `day`: that of its phase, and that of any mode of the viewer's but the first."""
        mode, phase = self.context(shown)
        return (phase, *[mode - 1] * bool(shown.mode)) if self.spec.game.day else ()

    def tiles(self, shown: Shown, box: PixelBox) -> Located:
        if not len(shown.tiles):
            return Located(np.zeros(0, int), np.zeros((0, 2)), np.zeros(0, bool))
        tiles = self._tiles(shown.tiles, box)
        place = tiles.corner + self._anchors[tiles.picture] + box[:2]
        return self._located(tiles.picture, place, tiles.source >= shown.tiles[0].size)

    def entities(self, shown: Shown) -> Located:
        poses = self._entities(shown, np.zeros(2)).picture
        return self._located(poses, shown.values[:, :2] @ self.projection, shown.id)

    def context(self, shown: Shown) -> tuple[int, int]:
        """The viewer's mode, and the phase of the day."""
        day = self.spec.game.day
        return DAY_PHASES + shown.mode, shown.clock % day * DAY_PHASES // day if day else 0

    def upright_pictures(self) -> dict[int, tuple[np.ndarray, float]]:
        """For each kind that does not rotate, the pictures of its poses, and how far down in them its anchor is."""
        return {
            kind: (len(self.chunk_layers) + np.flatnonzero(self.families == box), float(self._anchors[box, 1]))
            for kind, box in enumerate(range(self._first[0], len(self._anchors)))
            if not self.spec.schema.rotates[kind]
        }

    def _located(self, poses: np.ndarray, place: np.ndarray, ids: np.ndarray) -> Located:
        pictures = self._pictures_of(poses)
        known = pictures >= 0
        return Located(pictures[known] - len(self.chunk_layers), place[known], ids[known])

    def features(self, shown: Shown, sprites: Placements) -> np.ndarray:
        return features_of(self.spec, shown, sprites, shown.values[:, :2] @ self.projection - self.origin(shown.camera))

    def _pictures_of(self, poses: np.ndarray) -> np.ndarray:
        """A pose that no frame showed takes the nearest of its own kind that one did, or else -1."""
        if not len(self._poses):
            return np.full_like(poses, -1)
        above = np.searchsorted(self._poses, poses).clip(max=len(self._poses) - 1)
        options = np.stack([above, (above - 1).clip(min=0)])
        distance = np.where(
            self._box_of(self._poses[options]) == self._box_of(poses), np.abs(self._poses[options] - poses), np.inf
        )
        nearest = np.take_along_axis(options, distance.argmin(0)[None], 0)[0]
        return np.where(np.isfinite(distance.min(0)), len(self.chunk_layers) + nearest, -1)

    def _box_of(self, poses: np.ndarray) -> np.ndarray:
        return np.where(
            poses < self._first[0], poses, self._first[0] + np.searchsorted(self._first, poses, "right") - 1
        )

    def _cut_into_chunks(self) -> np.ndarray:
        """Returns their sizes. Those of a layer that repeats have several places."""
        corners, sizes, places = list[np.ndarray](), list[np.ndarray](), list[tuple[int, ...]]()
        for layer in self._layers:
            periods, first = layer.periods, sum(map(len, corners))
            width, height = np.where(periods, periods, np.add(layer.travel, self.spec.view))
            corners.append(own := np.mgrid[0:width:CHUNK, 0:height:CHUNK].reshape(2, -1).T)
            sizes.append(np.where(periods, np.minimum(periods - own, CHUNK), CHUNK))
            for repeat in range(max(self.spec.view) // layer.period + 2 if layer.period else 1):
                places += [(first + index, *corner) for index, corner in enumerate(own + repeat * periods)]
        self.chunk_corners, self._chunk_places = np.concatenate(corners), np.array(places)
        self.chunk_layers = np.repeat(np.arange(len(corners)), [len(each) for each in corners])
        return np.concatenate(sizes)

    def _chunks(self, origin: np.ndarray, clock: int) -> Placements:
        index, shifts = self._chunk_places[:, 0], np.array([each.shift(origin, clock) for each in self._layers])
        corners = self._chunk_places[:, 1:] - shifts[self.chunk_layers[index]]
        shown = self.drawn[index] & np.all((corners > -self.sizes[index]) & (corners < self.spec.view), axis=1)
        index, corners = index[shown], corners[shown]
        layer = self.chunk_layers[index]
        group = np.where(layer < len(self.config.backdrops), BACKDROP, OVERLAY)
        return Placements(index, corners, self.sizes[index], np.nan * index, 0 * corners, group, layer, index)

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
        on_screen, rounding = self._on_screen[kind, None], self._rounding[kind]
        place = values[:, :2] @ self.projection - origin * on_screen
        place = np.where(np.isnan(rounding), place, snapped(place, rounding))
        place -= snapped(origin, self.config.rounding) * (1 - on_screen)
        heading = np.stack([np.cos(np.radians(angle)), np.sin(np.radians(angle))], 1) @ self.projection
        turn = np.where(self._turns[kind], np.degrees(np.arctan2(heading[:, 1], heading[:, 0])), 0)
        turn[~self._turns[kind] & ~np.isnan(rounding[:, 0])] = np.nan
        size, anchor = self._sizes[self._first[0] + kind], self._anchors[self._first[0] + kind]
        return Placements(pose, place - anchor, size, turn, anchor, kind, place[:, 1], np.arange(len(kind)))

    def _tiles(self, tiles: np.ndarray, box: PixelBox) -> Placements:
        origin, size = np.array(box[:2]), np.subtract(box[2:], box[:2])
        side, reach = self.spec.game.tile, self._sizes[: self._first[0]].max(0)
        corners = origin - reach + np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * (size + 2 * reach)
        cells = np.floor(corners @ self._unprojection / side).astype(int)
        (left, top), (right, bottom) = cells.min(0).clip(min=0), (cells.max(0) + 1).clip(min=0)
        layer, y, x = np.nonzero(tiles[:, top:bottom, left:right] < self.spec.schema.empty_tile)
        cell = layer, top + y, left + x
        tile = tiles[cell].astype(int)
        place = (np.stack([left + x, top + y], 1) + 0.5) * side @ self.projection - origin
        corner = snapped(place - self._anchors[tile], NEAREST)
        kinds = len(self._turns)
        stands = np.isin(layer, self.config.standing_layers) if self.config.standing_layers else self.stands[tile]
        group = np.where(stands, kinds + len(tiles), kinds + layer)
        foot = place @ (1e-6, 1) + 1e5 * (layer - len(tiles)) * ~stands  # Games draw a row from left to right.
        source = np.ravel_multi_index(cell, tiles.shape)
        return Placements(tile, corner, self._sizes[tile], np.nan * tile, 0 * corner, group, foot, source)
