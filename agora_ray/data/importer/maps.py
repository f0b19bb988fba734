"""Reads a run's map, from grids of names or numbers or from Tiled's own files, and the changes to it."""

import base64
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from agora_ray import adapter
from agora_ray.data.importer.csv_parquet import Row, Table, read_grid, read_text
from agora_ray.data.importer.faults import Faults
from agora_ray.data.importer.layout import TILED_SUFFIXES
from agora_ray.errors import AgoraError
from agora_ray.world.entities.trajectory import MAX_CELLS

CHANGES = ("tick", "x", "y", "tile")
EMPTY = "-1"
_FLIPS = {"h": 1 << 31, "v": 1 << 30, "d": 1 << 29}  # Tiled keeps these in the top bits of a tile's number.
_NUMBER_BITS = (1 << 28) - 1
_WHOLE = re.compile(r"-?[0-9]{1,10}")


class Layer(NamedTuple):
    file: Path
    name: str
    rows: list[Row]


def tile_name(cell: str) -> str:
    """A number with Tiled's flip bits becomes such as `17:hv`."""
    if not _WHOLE.fullmatch(cell) or abs(int(cell)) <= _NUMBER_BITS:
        return cell
    flips = "".join(letter for letter, bit in _FLIPS.items() if int(cell) & bit)
    return f"{int(cell) & _NUMBER_BITS}:{flips}".removesuffix(":")


def read_layers(path: Path, name: str, faults: Faults) -> list[Layer]:
    if path.suffix.lower() not in TILED_SUFFIXES:
        return [Layer(path, name, _without_numbering(path, read_grid(path), faults))]
    try:
        layers = list(_read_tiled(path, faults))
    except (
        ElementTree.ParseError,
        zlib.error,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise AgoraError(f"it is not a map as Tiled saves one ({error})") from error
    if not layers:
        raise AgoraError("it has no layer of tiles")
    return layers


def _without_numbering(path: Path, rows: list[Row], faults: Faults) -> list[Row]:
    """pandas numbers the columns and the rows, unless it is told not to."""

    def count_up(cells: list[str]) -> bool:
        return len(cells) > 3 and cells == list(map(str, range(len(cells))))

    first = rows[0][1]
    # In a grid of numbers these could be tiles, unless the corner is blank.
    if not first[0] or not all(_WHOLE.fullmatch(cell) for cell in rows[-1][1]):
        if len(rows) > 1 and count_up(first[not first[0] :]):
            faults.note(path, "its first row numbers the columns, and is ignored")
            rows = rows[1:]
        if count_up([cells[0] for _, cells in rows]):
            faults.note(path, "its first column numbers the rows, and is ignored")
            rows = [(row, cells[1:]) for row, cells in rows]
    return rows


def _read_tiled(path: Path, faults: Faults) -> Iterator[Layer]:
    text = read_text(path)
    for layer in _tmx_layers(text) if path.suffix.lower() == ".tmx" else _tmj_layers(json.loads(text)):
        if layer["type"] != "tilelayer":
            faults.note(path, f"its layer {layer.get('name')!r} is ignored, since it holds no tiles")
            continue
        if layer.get("chunks") or layer.get("compression") == "zstd":
            raise AgoraError("in Tiled's map properties, turn Infinite off and set Tile Layer Format to CSV")
        data = layer["data"]
        if layer.get("encoding") == "base64":
            data = base64.b64decode(data)
            if layer.get("compression"):
                data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, 4 * MAX_CELLS)
            data = np.frombuffer(data, "<u4")
        # These files number tiles from 1, and Tiled's CSV export from 0.
        grid = np.array(data, float).astype(np.int64).reshape(int(layer["height"]), int(layer["width"])) - 1
        if not grid.size:
            raise ValueError("a layer is empty")
        yield Layer(path, layer.get("name", ""), list(enumerate(grid.astype(str).tolist(), 1)))


def _tmx_layers(text: str) -> Iterator[dict[str, Any]]:
    """In the form that a .tmj file has."""
    for element in ElementTree.fromstring(text).iter():
        if element.tag == "layer" and (data := element.find("data")) is not None:
            cells = (data.text or "").split(",") if data.get("encoding") == "csv" else data.text
            chunks = data.findall("chunk")
            yield {**element.attrib, **data.attrib, "type": "tilelayer", "data": cells, "chunks": chunks}
        elif element.tag in ("objectgroup", "imagelayer") and "name" in element.attrib:
            yield {**element.attrib, "type": element.tag}


def _tmj_layers(group: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for layer in group["layers"]:
        yield from _tmj_layers(layer) if layer["type"] == "group" else [layer]


class MapReader:
    """Gives the map on each tick, as a scene has it. A cell that cannot be read becomes a fault."""

    def __init__(self, spec: adapter.Spec, faults: Faults) -> None:
        self._faults = faults
        self._names = [tile.name for tile in spec.tiles]
        self._indices = {EMPTY: -1} | {name: index for index, name in enumerate(self._names)}
        self._by_place = not any(map(_WHOLE.fullmatch, self._names))
        self._layers: list[Layer] = []
        self._changes = defaultdict[int, list[tuple[int, int, int, int]]](list)  # By tick: layer, y, x and tile.
        self._tiles = np.zeros((1, 1, 1), np.int16)

    def read_map(self, files: Mapping[Path, str]) -> None:
        earlier_faults, grids = self._faults.count, []
        for path, name in files.items():
            with self._faults.at(path):
                self._layers += read_layers(path, name, self._faults)
        for path, _, rows in self._layers:
            grids.append(grid := list[list[int]]())
            for row, cells in rows:
                with self._faults.at(path, row):
                    if len(cells) != len(rows[0][1]):
                        raise AgoraError(f"it has {len(cells)} tiles, and the first row {len(rows[0][1])}")
                    grid.append([self._index(path, cell) for cell in cells])
            if self._faults.count == earlier_faults and (shape := np.shape(grid)) != (first := np.shape(grids[0])):
                cause = (
                    f"it is {shape[1]}x{shape[0]} tiles, and the layer {self._layers[0].name!r} {first[1]}x{first[0]}"
                )
                self._faults.add(path, None, cause)
        if self._faults.count == earlier_faults:
            self._tiles = np.array(grids, np.int16)
        else:
            self._layers = []

    def read_changes(self, path: Path, first_tick: int) -> None:
        """Those from before the first tick show on it."""
        if not self._layers:
            return
        table = Table(path, (*CHANGES, *["layer"] * (len(self._layers) > 1)), self._faults, ("layer",))
        table.note_other_columns()
        _, height, width = self._tiles.shape
        columns = (table.numbers(name, required=True, whole=True) for name in ("tick", "x", "y"))
        rows = zip(*columns, table.rows, table.labels("layer"), table.labels("tile", required=True), strict=True)
        for tick, x, y, row, layer, cell in sorted(cells for cells in rows if None not in cells and cells[-1]):
            with self._faults.at(path, row):
                if not (0 <= x < width and 0 <= y < height):
                    raise AgoraError(f"x and y count the map's {width} columns and {height} rows from 0")
                change = self._layer(layer), int(y), int(x), self._index(path, cell)
                self._changes[max(int(tick), first_tick)].append(change)

    def tiles_on(self, tick: int) -> np.ndarray:
        """Call it for each tick in turn."""
        for layer, y, x, tile in self._changes.pop(tick, ()):
            self._tiles[layer, y, x] = tile
        return self._tiles

    def _layer(self, cell: str) -> int:
        names = [layer.name.lower() for layer in self._layers]
        places = list(map(str, range(len(names))))
        for known in (names, places, [""] * (len(names) == 1)):
            if cell.lower() in known:
                return known.index(cell.lower())
        raise AgoraError(f"the layer {cell[:40]!r} is not one of {', '.join(names)}, or its place among them from 0")

    def _index(self, path: Path, cell: str) -> int:
        if cell in self._indices:
            return self._indices[cell]
        name = tile_name(cell)
        plain, flipped, flips = name.partition(":") if name != cell else (name, "", "")
        if self._by_place and _WHOLE.fullmatch(plain) and 0 <= int(plain) < len(self._names):
            plain = self._names[int(plain)]
        if plain not in self._indices:
            names = ", ".join(self._names[:12]) + ", ..." * (len(self._names) > 12)
            numbers = f", or their places from 0 to {len(self._names) - 1}" * self._by_place
            raise AgoraError(f"the tile {name[:40]!r} is not among the spec's: {names}{numbers}. An empty cell is -1")
        if plain + flipped + flips not in self._indices:
            cure = "for each to have its own picture, add it to the spec's tiles as `agora captures init` does"
            self._faults.note(path, f"Tiled's flip bits are ignored: {cure}, with a name such as {plain}:h")
        self._indices[cell] = self._indices.get(plain + flipped + flips, self._indices[plain])
        return self._indices[cell]
