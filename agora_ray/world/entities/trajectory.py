"""A trajectory is what one episode showed: every tick's rows, with the controls that were held until the next."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from agora_ray import adapter
from agora_ray.errors import AgoraError
from agora_ray.world.entities.schema import ANGLE, CAMERA_X, CAMERA_Y, FRAME, HEALTH, MODE, Schema
from agora_ray.world.state import SEATS

MAX_ENTITIES = 1000  # In a scene.
MAX_FRAME = 255
MAX_LAYERS, MAX_CELLS = 8, 256 * 256  # Of a map, and of each of its layers.
_MAX_PIXELS = 1e6  # From the origin. Further out, float32 loses a tenth of a pixel.
_MAX_VALUE = 1e12
_NEW_MAP = 0.25  # A map of which this share changes at once is another map.
CONTROLS = np.dtype([("row", "<i4"), ("move", "<c8"), ("aim", "<c8"), ("buttons", "<u2")])


@dataclass(frozen=True)
class Trajectory:
    """Each tick's rows end with the world's, whose id is 0. An id lasts for one unbroken life as one kind."""

    counts: np.ndarray  # [ticks]: how many rows each has.
    id: np.ndarray
    kind: np.ndarray
    values: np.ndarray  # float32 [rows, columns]. An angle, a frame or a health that the game did not give is NaN.
    controls: np.ndarray  # Of the type CONTROLS, for the rows that had any.
    tiles: np.ndarray  # [layers, y, x] on the first tick.
    tile_changes: np.ndarray  # [changes, 5]: the first tick that shows it, its layer, y and x, and the new tile.
    over: bool  # Whether the game ended on the last tick, and was not just cut off.

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def tick(self) -> np.ndarray:
        """By row."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    @cached_property
    def starts(self) -> np.ndarray:
        """[ticks + 1]: each tick's first row."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @cached_property
    def following(self) -> np.ndarray:
        """By row, the same entity's on the next tick, or -1."""
        order = np.argsort(self.id, kind="stable")
        following = np.full(len(order), -1, np.int32)
        same = self.id[order[:-1]] == self.id[order[1:]]
        following[order[:-1][same]] = order[1:][same]
        return following

    @cached_property
    def new(self) -> np.ndarray:
        """By row, whether it is an entity's first."""
        new = np.ones(len(self.id), bool)
        new[self.following[self.following >= 0]] = False
        return new

    def rows_of(self, tick: int) -> slice:
        return slice(self.starts[tick], self.starts[tick + 1])

    def tiles_at(self, tick: int) -> np.ndarray:
        tiles = self.tiles.copy()
        _, layer, y, x, tile = self.tile_changes[self.tile_changes[:, 0] <= tick].T
        tiles[layer, y, x] = tile
        return tiles

    def maps(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Each stretch of rows over which the map stays the same, with that map."""
        ticks = [0, *np.unique(self.tile_changes[:, 0]).tolist(), len(self)]
        for first, end in pairwise(ticks):
            yield slice(self.starts[first], self.starts[end]), self.tiles_at(first)

    def cut(self, first: int, end: int) -> "Trajectory":
        end = min(end, len(self))
        rows = slice(self.starts[first], self.starts[end])
        when = self.tile_changes[:, 0]
        changes = self.tile_changes[(when > first) & (when < end)] - (first, 0, 0, 0, 0)
        controls = self.controls[(self.controls["row"] >= rows.start) & (self.controls["row"] < rows.stop)]
        controls["row"] -= rows.start
        columns = self.id[rows], self.kind[rows], self.values[rows], controls
        return Trajectory(
            self.counts[first:end], *columns, self.tiles_at(first), changes, self.over and end == len(self)
        )


class TrajectoryWriter:
    """Checks scenes and gathers them. Its errors name the entity, and callers add the tick or the row."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._spec = schema, schema.spec
        self._kinds = {kind.name: index for index, kind in enumerate(schema.kinds)}
        self._modes = [{mode.name: index for index, mode in enumerate(kind.modes)} for kind in schema.kinds]
        self._is_player = schema.is_player.tolist()
        self._limit = _MAX_PIXELS * schema.pixel
        self._rows: list[tuple[float, ...]] = []  # An id, a kind and the values.
        self._counts: list[int] = []
        self._controls: dict[int, tuple[complex, complex, int]] = {}  # By row.
        self._living: dict[Hashable, tuple[int, int, int]] = {}  # By the game's id: ours, the kind and the row.
        self._coming: dict[Hashable, tuple[int, int, int]] = {}  # The same, for the scene that is being added.
        self.newest_id = 0
        self._first_tiles = self.tiles = np.zeros((0, 0, 0), np.uint16)
        self._tile_changes = [np.zeros((0, 5), int)]
        self.players: list[Hashable] = []
        self.over = False
        self.map_replaced = False  # That ends an episode, since a new map is a new start.

    def __len__(self) -> int:
        return len(self._counts)

    def add_scene(self, scene: adapter.Scene) -> None:
        listed = isinstance(scene, adapter.Scene) and isinstance(scene.entities, Collection)
        if not listed or not all(isinstance(each, adapter.Entity) for each in scene.entities):
            raise AgoraError("scene() must return a Scene, with a list of Entity")
        for entity in scene.entities:
            self.add_entity(entity, scene.cameras.get(entity.id) if scene.cameras else None)
        self.end_scene(scene.attributes, scene.tiles, bool(scene.over))

    def add_entity(self, entity: adapter.Entity, camera: adapter.Point | None = None) -> None:
        kind = self._kinds.get(entity.kind)
        if entity.kind in self._spec.ignore:
            return
        if kind is None:
            if any(weapon.name == entity.kind for weapon in self._spec.weapons):
                raise AgoraError(f"the weapon {entity.kind!r} has a projectile, so it needs a `size`")
            known = ", ".join(self._kinds)
            raise AgoraError(f"the kind {entity.kind!r} is none of {known}: add it to the spec's kinds or to `ignore`")
        if entity.id in self._coming:
            raise AgoraError(f"two entities have the id {entity.id!r}")
        values = self._values(entity, kind, camera)
        if values[HEALTH] <= 0:
            return
        number, earlier_kind, _ = self._living.get(entity.id, (0, None, 0))
        if earlier_kind != kind:
            number = self.newest_id = self.newest_id + 1
        self._coming[entity.id] = number, kind, len(self._rows)
        self._rows.append((number, kind, *values))

    def end_scene(self, attributes: Mapping[str, float], tiles: object, over: bool) -> None:
        if len(self._coming) > MAX_ENTITIES:
            raise AgoraError(f"a scene has {len(self._coming)} entities, and may have {MAX_ENTITIES}")
        values = [0.0] * self._schema.columns
        values[HEALTH] = 1
        self._fill_attributes(values, self._schema.world_kind, attributes, "the scene")
        self._rows.append((0, self._schema.world_kind, *values))
        count = len(self._coming) + 1
        self._living, self._coming = self._coming, {}
        self.players = [key for key, (_, kind, _) in self._living.items() if self._is_player[kind]]
        if len(self.players) > SEATS:
            raise AgoraError(f"there are more than {SEATS} players at once: give the others' kind another role")
        if not self._add_tiles(read_tiles(self._schema, tiles)):
            self.map_replaced = True
            self._rows[-count:] = self._rows[-count - self._counts[-1] : -count]  # The last scene again.
            count = self._counts[-1]
        self._counts.append(count)
        self.over = over or self.map_replaced or not self.players

    def add_controls(self, by_id: Mapping[Hashable, adapter.Controls]) -> None:
        """For the last scene. Those of an entity that it lacks are dropped."""
        for key, controls in by_id.items():
            held = read_controls(self._schema, controls)
            if key in self._living:
                self._controls[self._living[key][2]] = held

    def id_of(self, key: Hashable) -> int:
        return self._living[key][0]

    def kind_of(self, key: Hashable) -> adapter.Kind:
        return self._schema.kinds[self._living[key][1]]

    def last_rows(self) -> np.ndarray:
        """The last scene's, each as an id, a kind and its values."""
        return np.array(self._rows[-self._counts[-1] :], float)

    def poses(self) -> set[tuple[float, ...]]:
        """What the last scene shows, as kinds, modes and frames."""
        rows = self._rows[-self._counts[-1] :]
        return {(row[1], row[2 + MODE], max(0, row[2 + FRAME])) for row in rows}

    def finish(self) -> Trajectory:
        rows = np.array(self._rows, float)
        controls = np.array([(row, *held) for row, held in sorted(self._controls.items())], CONTROLS)
        columns = rows[:, 0].astype(np.int32), rows[:, 1].astype(np.int16), rows[:, 2:].astype(np.float32), controls
        changes = np.concatenate(self._tile_changes)
        return Trajectory(np.array(self._counts), *columns, self._first_tiles, changes, self.over)

    def _values(self, entity: adapter.Entity, kind: int, camera: adapter.Point | None) -> list[float]:
        values = [0.0] * self._schema.columns
        try:
            x, y = values[:2] = float(entity.x), float(entity.y)
            valid = abs(x) + abs(y) < self._limit
            for column, value in ((ANGLE, entity.angle), (FRAME, entity.frame), (HEALTH, entity.health)):
                values[column] = math.nan if value is None else float(value)
                valid &= value is None or abs(values[column]) < _MAX_VALUE
            if camera is not None:
                default = self._spec.camera or (x, y)
                values[CAMERA_X], values[CAMERA_Y] = camera[0] - default[0], camera[1] - default[1]
                valid &= abs(values[CAMERA_X]) + abs(values[CAMERA_Y]) < self._limit
        except (TypeError, ValueError, IndexError):
            valid = False
        if not valid:
            needs = "numbers for its x, y, angle, health and camera, and a place within a million pixels of the origin"
            raise AgoraError(f"entity {entity.id!r} needs {needs}")
        values[ANGLE] %= 360
        if entity.frame is not None and not (0 <= values[FRAME] <= MAX_FRAME and values[FRAME].is_integer()):
            raise AgoraError(f"entity {entity.id!r} needs a whole number from 0 to {MAX_FRAME} for its frame")
        if entity.mode and (modes := self._modes[kind]):
            if entity.mode not in modes:
                raise AgoraError(f"{entity.kind!r} has no mode {entity.mode!r}: the spec gives it {', '.join(modes)}")
            values[MODE] = modes[entity.mode]
        if entity.attributes or self._schema.carried[kind]:
            self._fill_attributes(values, kind, entity.attributes, f"entity {entity.id!r}")
        return values

    def _fill_attributes(self, values: list[float], kind: int, given: Mapping[str, float], whose: str) -> None:
        columns = self._schema.carried[kind]
        if not isinstance(given, Mapping) or given.keys() != columns.keys():
            found, wanted = (", ".join(map(str, each)) or "none" for each in (given or (), columns))
            raise AgoraError(
                f"{whose} needs a dict of the attributes that the spec gives it ({wanted}), and has {found}"
            )
        for name, column in columns.items():
            try:
                values[column] = float(given[name])
            except (TypeError, ValueError):
                values[column] = math.nan
            if not abs(values[column]) < _MAX_VALUE:
                raise AgoraError(f"{whose} needs a number for its attribute {name!r}")

    def _add_tiles(self, tiles: np.ndarray) -> bool:
        """False if it is another map."""
        if not self._counts:
            self._first_tiles = self.tiles = tiles
        if tiles.shape != self.tiles.shape:
            return False
        changed = tiles != self.tiles
        if changed.any():
            if changed.any(0).mean() > _NEW_MAP:
                return False
            cells = np.argwhere(changed)
            self._tile_changes.append(np.column_stack([np.full(len(cells), len(self)), cells, tiles[changed]]))
            self.tiles = tiles
        return True


def filled(schema: Schema, kind: np.ndarray, values: np.ndarray, angle: np.ndarray | float = 0) -> np.ndarray:
    """A copy of a trajectory's values, with defaults for what the game did not give."""
    defaults = np.zeros_like(values)
    defaults[:, ANGLE], defaults[:, HEALTH] = angle, schema.health[kind]
    return np.where(np.isnan(values), defaults, values)


def read_controls(schema: Schema, controls: adapter.Controls) -> tuple[complex, complex, int]:
    """The move and the aim on the ground, and a bit for each button."""
    names = schema.spec.buttons
    if not isinstance(controls, adapter.Controls):
        raise AgoraError(f"{controls!r} is not a Controls")
    try:
        move, aim = (schema.from_screen(*map(float, each)) for each in (controls.move, controls.aim))
    except (TypeError, ValueError):
        move = aim = complex(math.nan)
    if not abs(move) + abs(aim) <= 3:
        raise AgoraError("a move or an aim is not a pair of numbers")
    for name in controls.buttons:
        if name not in names:
            raise AgoraError(f"{name!r} is not among the buttons: choose from {', '.join(names) or 'none'}")
    return move, aim, sum({1 << names.index(name) for name in controls.buttons})


def read_tiles(schema: Schema, tiles: object) -> np.ndarray:
    """[layers, y, x]. A game without tiles has no layer."""
    count = len(schema.spec.tiles)
    if (tiles is None) != (not count):
        raise AgoraError("the spec has tiles, and there is no map" if tiles is None else "the spec lists no tiles")
    if tiles is None:
        return np.zeros((0, 0, 0), np.uint16)
    try:
        grid = np.asarray(tiles)
    except ValueError:
        raise AgoraError("the map's rows differ in length") from None
    layers = grid[None] if grid.ndim == 2 else grid
    if layers.ndim != 3 or not layers.size or len(layers) > MAX_LAYERS or layers[0].size > MAX_CELLS:
        limits = f"up to {MAX_LAYERS} layers of up to {MAX_CELLS:,} tiles"
        raise AgoraError(f"a map is [y, x] or [layer, y, x], with {limits}, and this is {list(grid.shape)}")
    if grid.dtype.kind not in "iub" or grid.min() < -1 or grid.max() >= count:
        raise AgoraError(f"a map holds whole numbers from 0 to {count - 1} for the spec's tiles, or -1 for none")
    return np.where(layers < 0, schema.empty_tile, layers).astype(np.uint16)
