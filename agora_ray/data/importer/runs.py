"""Reads one run's tables into episodes, and checks them against the spec."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agora_ray import adapter
from agora_ray.data.diagnostics.notes import NamedEpisode, Note, note_on_row
from agora_ray.data.importer.csv_parquet import Table, column_name
from agora_ray.data.importer.faults import Faults
from agora_ray.data.importer.layout import find_map, find_table, require_table
from agora_ray.data.importer.maps import MapReader
from agora_ray.errors import AgoraError
from agora_ray.world.entities.schema import Schema
from agora_ray.world.entities.trajectory import MAX_FRAME, TrajectoryWriter
from agora_ray.world.spec import PLAYER

# The columns that each table must have, and those that it may have.
ENTITIES, OPTIONAL = ("tick", "id", "kind", "x", "y"), ("angle", "mode", "health", "frame")
ACTIONS, AIMS = ("tick", "id", "move_x", "move_y"), ("aim_x", "aim_y")
OVER = "over"
_MIN_TICKS = 7
_STRAY_TICKS = 2  # Of actions outside the run, which an engine may well write as it starts and stops.


class Moment(NamedTuple):
    episode: NamedEpisode
    tick: int  # In the episode.
    players: dict[Hashable, int]  # From the tables' ids to the episode's.


@dataclass
class Run:
    folder: Path
    ticks: range = range(0)
    episodes: list[NamedEpisode] = field(default_factory=list)
    moments: dict[int, Moment] = field(default_factory=dict)  # By ticks from the run's first, if a player lives.
    notes: list[Note] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # That were read.


def read_run(folder: Path, schema: Schema, faults: Faults) -> Run:
    """It is incomplete if it has faults."""
    return _RunReader(folder, schema, faults).read()


class _RunReader:
    def __init__(self, folder: Path, schema: Schema, faults: Faults) -> None:
        self._schema, self._spec, self._faults = schema, schema.spec, faults
        self._run = Run(folder)
        self._earlier_faults = faults.count
        self._ids: set[str] = set()
        self._map = MapReader(self._spec, faults)
        # Each is by tick.
        self._entities = defaultdict[int, list[tuple[int, adapter.Entity]]](list)  # With their rows.
        self._controls = defaultdict[int, dict[Hashable, adapter.Controls]](dict)
        self._cameras = defaultdict[int, dict[Hashable, adapter.Point]](dict)
        self._world: dict[int, tuple[dict[str, float], bool]] = {}  # Attributes, and whether it is over.

    def read(self) -> Run:
        parts = self._read_entities, self._read_actions, self._read_world, self._read_map, self._read_cameras
        for read_part in (*parts, self._make_episodes):
            self._file = self._run.folder  # What an error is reported against.
            try:
                read_part()
            except (AgoraError, OSError) as error:
                self._faults.add(self._file, None, getattr(error, "strerror", None) or str(error))
            if not self._run.ticks:
                break
        return self._run

    @property
    def _faultless(self) -> bool:
        """Checks that an earlier fault could trip ask this first, so that one mistake is reported once."""
        return self._faults.count == self._earlier_faults

    def _table(self, path: Path, required: Collection[str], optional: Collection[str] = (), cure: str = "") -> Table:
        self._file = path
        self._run.files.append(path)
        table = Table(path, required, self._faults, optional)
        table.note_other_columns(cure)
        return table

    def _ticks(self, table: Table) -> list[int | None]:
        return [None if tick is None else int(tick) for tick in table.numbers("tick", required=True, whole=True)]

    def _read_entities(self) -> None:
        carried = {kind.name: kind.attributes for kind in self._schema.kinds}
        names = {name: column_name(name) for each in carried.values() for name in each}
        cure = f"only {', '.join(OPTIONAL)} and the `attributes` of the spec's kinds are read"
        table = self._table(require_table(self._run.folder, "entities"), (*ENTITIES, *names.values()), OPTIONAL, cure)
        self._entities_file = self._file
        ticks = self._ticks(table)
        ids, kinds = (table.labels(name, required=True) for name in ("id", "kind"))
        xs, ys = (table.numbers(axis, required=True) for axis in "xy")
        angles, modes, healths = table.numbers("angle"), table.labels("mode"), table.numbers("health")
        frames = self._frames(table, ticks)
        attributes = {name: table.attribute(column) for name, column in names.items()}
        listed = np.unique([tick for tick in ticks if tick is not None])
        if not (len(listed) or self._faultless):
            return
        if len(listed) < _MIN_TICKS:
            raise AgoraError(f"it has {len(listed)} ticks, and a run needs more than {_MIN_TICKS - 1}")
        gaps = np.flatnonzero(np.diff(listed) > 1)
        if len(gaps) and self._faultless:
            before, after = listed[gaps[0] : gaps[0] + 2]
            cause = f"tick {after} follows tick {before}: list every tick, or split the run there"
            return self._faults.add(self._file, table.rows[ticks.index(after)], cause)
        self._ids = set(ids)
        self._run.ticks = range(listed[0], listed[0] + len(listed))
        for index, (tick, key, kind, x, y) in enumerate(zip(ticks, ids, kinds, xs, ys, strict=True)):
            if tick is not None and x is not None and y is not None and key and kind:
                cells = ((name, attributes[name][index]) for name in carried.get(kind, ()))
                own = {name: value for name, value in cells if value is not None}
                entity = adapter.Entity(
                    key, kind, x, y, angles[index], modes[index], healths[index], own, frames[index]
                )
                self._entities[tick].append((table.rows[index], entity))
        players = [kind.name for kind in self._spec.kinds if kind.role == PLAYER]
        if self._faultless and {*kinds} <= {*carried, *self._spec.ignore} - {*players}:
            raise AgoraError(f"no row is of a player's kind: {', '.join(players)}")
        seen = Counter(kind for kind, _ in set(zip(kinds, modes, strict=True)))
        for each in self._schema.kinds:
            if seen[each.name] > 1 and not each.modes:
                self._faults.note(self._file, f"the column 'mode' is ignored for {each.name!r}, which has no `modes`")

    def _frames(self, table: Table, ticks: list[int | None]) -> list[int | None]:
        """Engines also write their count of frames under this name."""
        cells = table.labels("frame")
        if all(not cell or (cell.isdecimal() and len(cell) < 9 and int(cell) <= MAX_FRAME) for cell in cells):
            frames = [int(cell) if cell else None for cell in cells]
            offsets = [frame - (tick or 0) for frame, tick in zip(frames, ticks, strict=True) if frame is not None]
            if not offsets or len(offsets) < len(cells) or len(set(offsets)) > 1:
                return frames
        cause = f"it would say which picture of an animation shows, from 0 to {MAX_FRAME}"
        self._faults.note(self._file, f"the column 'frame' is ignored: {cause}")
        return [None] * len(cells)

    def _read_actions(self) -> None:
        buttons, cure = self._spec.buttons, "a button must be among the spec's `buttons`"
        table = self._table(
            require_table(self._run.folder, "actions"), (*ACTIONS, *map(column_name, buttons)), AIMS, cure
        )
        ticks, ids = self._ticks(table), table.labels("id", required=True)
        directions = [table.numbers(name) for name in ("move_x", "move_y", *AIMS)]
        flags = {name: table.flags(column_name(name)) for name in buttons}
        for index, (tick, key) in enumerate(zip(ticks, ids, strict=True)):
            if tick is None or tick not in self._run.ticks or not key:
                continue
            x, y, aim_x, aim_y = (column[index] or 0 for column in directions)
            with self._faults.at(self._file, table.rows[index]):
                if key not in self._ids:
                    raise AgoraError(f"no entity has the id {key!r}")
                if key in self._controls[tick]:
                    raise AgoraError(f"an earlier row has the same tick and the id {key!r}")
                if max(abs(x), abs(y)) > 1.001:
                    raise AgoraError("a move goes from -1 to 1 each way: it is what was pressed, and not the velocity")
                pressed = tuple(name for name in buttons if flags[name][index])
                self._controls[tick][key] = adapter.Controls((x, y), (aim_x, aim_y), pressed)
        self._check_clock([tick for tick in ticks if tick is not None])
        players = {kind.name for kind in self._spec.kinds if kind.role == PLAYER}
        rows = ((tick, entity) for tick, entities in self._entities.items() for _, entity in entities)
        if self._faultless and not any(each.kind in players and each.id in self._controls[tick] for tick, each in rows):
            raise AgoraError("no row is of a player, on a tick of this run")

    def _check_clock(self, ticks: list[int]) -> None:
        if not ticks or not self._faultless:
            return
        first, last, run = min(ticks), max(ticks), self._run.ticks
        early, late = run[0] - first, last - run[-1]
        spans = f"its ticks go from {first} to {last}, and those of the entities from {run[0]} to {run[-1]}"
        if max(early, late) > _STRAY_TICKS and abs(early + late) <= _STRAY_TICKS:
            raise AgoraError(f"{spans}, so it seems to be on another clock: count the ticks of all tables alike")
        if max(early, late) > _STRAY_TICKS:
            self._faults.note(self._file, f"{spans}: the other rows are ignored. All tables must count ticks alike")

    def _read_world(self) -> None:
        names = {name: column_name(name) for name in self._spec.attributes}
        if not (path := find_table(self._run.folder, "world")):
            if names:
                raise AgoraError(f"the spec has the attributes {', '.join(names)}, and there is no world.csv")
            return
        table = self._table(
            path, ("tick", *names.values()), (OVER,), "only `over` and the spec's `attributes` are read"
        )
        ticks, columns = self._ticks(table), {name: table.attribute(column) for name, column in names.items()}
        over = table.flags(OVER) if OVER in table.titles else [False] * len(ticks)
        values: dict[str, float] = {}
        previous = None
        for tick, index in sorted((tick, index) for index, tick in enumerate(ticks) if tick is not None):
            if tick == previous:
                self._faults.add(path, table.rows[index], "an earlier row has the same tick")
            values = values | {name: cell for name, column in columns.items() if (cell := column[index]) is not None}
            self._world[max(tick, self._run.ticks[0])] = values, bool(over[index])
            previous = tick
        self._check_clock([tick for tick in ticks if tick is not None])
        first, _ = self._world.get(self._run.ticks[0], ({}, False))
        if self._faultless and (missing := [name for name in names if name not in first]):
            raise AgoraError(f"it gives no {missing[0]} for the run's first tick, which is {self._run.ticks[0]}")

    def _read_map(self) -> None:
        if not self._spec.tiles:
            return
        if not (files := find_map(self._run.folder)):
            raise AgoraError("the spec has tiles, and there is no tiles.csv")
        self._run.files += files
        self._map.read_map(files)
        if path := find_table(self._run.folder, "tile_changes"):
            self._file = path
            self._run.files.append(path)
            self._map.read_changes(path, self._run.ticks[0])

    def _read_cameras(self) -> None:
        if path := find_table(self._run.folder, "cameras"):
            table = self._table(path, ("tick", "id", "x", "y"))
            ticks, ids = self._ticks(table), table.labels("id", required=True)
            xs, ys = (table.numbers(axis, required=True) for axis in "xy")
            for row, tick, key, x, y in zip(table.rows, ticks, ids, xs, ys, strict=True):
                if key and key not in self._ids:
                    self._faults.add(path, row, f"no entity has the id {key!r}")
                elif tick is not None and x is not None and y is not None:
                    self._cameras[tick][key] = x, y

    def _make_episodes(self) -> None:
        """Each stretch with a living player is one. It runs even after faults, to find those of the rows."""
        self._file = self._entities_file
        writer, players = TrajectoryWriter(self._schema), list[dict[Hashable, int]]()
        acting = {key for controls in self._controls.values() for key in controls}
        attributes, over = dict.fromkeys(self._spec.attributes, 0.0), False
        for tick in self._run.ticks:
            given, over = self._world.get(tick, ({}, over))
            attributes |= given
            tiles = self._map.tiles_on(tick) if self._spec.tiles else None
            self._add_scene(writer, tick, attributes, tiles, over)
            if writer.map_replaced:
                self._finish(writer, tick, players)
                writer, players = TrajectoryWriter(self._schema), []
                self._add_scene(writer, tick, attributes, tiles, over)
            if not writer.over:
                players.append({key: writer.id_of(key) for key in writer.players})
                # A body that has any row is idle on the ticks that have none.
                present = acting.intersection(entity.id for _, entity in self._entities[tick])
                writer.add_controls(dict.fromkeys(present, adapter.Controls()) | self._controls[tick])
            if writer.over or tick == self._run.ticks[-1]:
                self._finish(writer, tick, players)
                writer, players = TrajectoryWriter(self._schema), []
        if self._faultless and not self._run.episodes:
            raise AgoraError("no player lives from one tick to the next: check `health`, and `over` in world.csv")

    def _add_scene(
        self, writer: TrajectoryWriter, tick: int, attributes: dict[str, float], tiles: np.ndarray | None, over: bool
    ) -> None:
        # Sorted, so that the order of the rows changes nothing.
        for row, entity in sorted(self._entities[tick], key=lambda each: str(each[1].id)):
            try:
                writer.add_entity(entity, self._cameras[tick].get(entity.id))
            except AgoraError as error:
                self._faults.add(self._file, row, str(error))
        try:
            writer.end_scene(attributes, tiles, over)
        except AgoraError as error:
            raise AgoraError(f"on tick {tick}, {error}") from error

    def _finish(self, writer: TrajectoryWriter, last_tick: int, players: list[dict[Hashable, int]]) -> None:
        if len(writer) < 2:
            return
        first = last_tick - len(writer) + 1
        episode = NamedEpisode(str(self._run.folder), first, writer.finish(), [])
        self._run.episodes.append(episode)
        for tick, living in enumerate(players):
            self._run.moments[first - self._run.ticks[0] + tick] = Moment(episode, tick, living)
        if writer.map_replaced:
            row = np.flatnonzero(self._schema.is_player[episode.trajectory.kind])[-1]
            text = "the map was replaced, which ends one episode and starts another, so the learned game ends there"
            self._run.notes.append(note_on_row(self._schema, episode, row, text))
