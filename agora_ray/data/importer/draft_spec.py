"""`agora captures init`: drafts a spec from an engine's tables and video."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from agora_ray import adapter
from agora_ray.data.importer import video
from agora_ray.data.importer.csv_parquet import Table, parse_flag
from agora_ray.data.importer.faults import Faults
from agora_ray.data.importer.layout import FORMAT, SPEC, find_map, find_runs, find_table, find_views, require_table
from agora_ray.data.importer.maps import CHANGES, EMPTY, read_layers, tile_name
from agora_ray.data.importer.runs import ACTIONS, AIMS, ENTITIES, OPTIONAL, OVER
from agora_ray.errors import AgoraError
from agora_ray.files import write_file
from agora_ray.validation import plain
from agora_ray.world.entities.schema import MAX_BUTTONS
from agora_ray.world.spec import PLAYER
from agora_ray.world.state import SEATS

_MAX_RUNS = 20
_IDLE = "idle"
_MIN_TILE = 8  # Pixels.
_COMMON_RATES = (5, 10, 12, 15, 20, 24, 25, 30, 50, 60, 120)


@dataclass
class _KindStats:
    angles: set[int] = field(default_factory=set)
    modes: Counter[str] = field(default_factory=Counter)
    moves: set[complex] = field(default_factory=set)
    health: float = 1
    max_at_once: int = 0
    aims: bool = False
    filled: dict[str, bool] = field(default_factory=dict)  # By other column: whether every row has a number in it.


@dataclass
class _TableStats:
    kinds: defaultdict[str, _KindStats] = field(default_factory=lambda: defaultdict(_KindStats))
    points: list[np.ndarray] = field(default_factory=list)
    map_widths: list[int] = field(default_factory=list)
    tiles: set[str] = field(default_factory=set)
    buttons: dict[str, None] = field(default_factory=dict)
    attributes: dict[str, None] = field(default_factory=dict)  # The world's.
    ticks: list[int] = field(default_factory=list)


def draft_spec(folder: Path) -> Iterator[str]:
    """Writes the spec, and yields what it had to guess."""
    if (folder / SPEC).exists():
        raise AgoraError(f"{folder / SPEC} exists: edit it, or delete it to draft another")
    runs = find_runs(folder)[:_MAX_RUNS]
    faults = Faults()
    stats = _TableStats()
    for run in runs:
        _gather(run, stats, faults)
    with faults.at(runs[0]):
        view = next(iter(find_views(runs[0])))
    faults.raise_first()
    with faults.at(view):
        (width, height), _, seconds, _, pixel_aspect, _ = video.probe(view)
        size = round(width * pixel_aspect), height
        rate = _guess_rate(stats.ticks[0] / seconds) if seconds else 30.0
        # A camera that moves by whole tiles keeps their edges in place, but the whole map would not fit its frame.
        fits = all(across * _MIN_TILE <= size[0] for across in stats.map_widths)
        fixed_camera = fits and _camera_is_fixed(view, stats.ticks[0], rate)
    faults.raise_first()

    side = max(round(size[1] / 8), 1)
    kinds = tuple(_guess_kind(name, each, side) for name, each in sorted(stats.kinds.items()))
    spec = adapter.Spec(folder.resolve().name, size, kinds, rate, tuple(stats.buttons)[:MAX_BUTTONS])
    spec = _guess_units(replace(spec, attributes=tuple(stats.attributes)), stats, fixed_camera)
    text = _format_json({"format": FORMAT, **plain(spec), "tick_rate": rate, "projection": spec.projection})
    write_file(folder / SPEC, text.encode())
    yield f"each kind's size is {side}x{side} pixels, and each of its modes has one picture"
    yield f"the players' kinds are: {_listed(kind.name for kind in kinds if kind.role == PLAYER)}"
    yield f"the buttons are: {_listed(spec.buttons)}"
    yield f"the camera {'is fixed' if fixed_camera else 'follows the player'}"
    yield f"the pixels to a unit are {spec.projection[0][0]:g}"
    yield f"the tables have {rate:g} ticks a second"
    if spec.tiles:
        yield f"a tile's side is {spec.tile:g}"
    carried = [f"{kind.name}'s {name}" for kind in kinds for name in kind.attributes]
    yield f"the attributes are: {_listed([*spec.attributes, *carried])}. Leave out any that players need not see"


def _guess_rate(measured: float) -> float:
    nearest = min(_COMMON_RATES, key=lambda rate: abs(rate - measured))
    return nearest if abs(nearest / measured - 1) < 0.04 else round(measured, 2)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def _gather(run: Path, stats: _TableStats, faults: Faults) -> None:
    file = run  # What an error is reported against.
    try:
        file = require_table(run, "entities")
        kind_of = _gather_entities(Table(file, ENTITIES, faults, OPTIONAL), stats)
        file = run  # In case there is no such table.
        file = require_table(run, "actions")
        _gather_actions(Table(file, ACTIONS, faults, AIMS), kind_of, stats)
        if path := find_table(run, "world"):
            table = Table(file := path, ("tick",), faults, (OVER,))
            others = (name for name in table.titles if name not in ("tick", OVER))
            stats.attributes |= {
                table.titles[name]: None for name in others if all(map(_is_number, table.labels(name)))
            }
        file = run
        for file, name in find_map(run).items():
            for layer in read_layers(file, name, faults):
                stats.map_widths.append(len(layer.rows[0][1]))
                stats.tiles.update(cell for _, cells in layer.rows for cell in cells)
        if stats.map_widths and (path := find_table(run, "tile_changes")):
            stats.tiles.update(Table(file := path, CHANGES, faults).labels("tile", required=True))
    except AgoraError as error:
        faults.add(file, None, str(error))


def _gather_entities(table: Table, stats: _TableStats) -> dict[str, _KindStats]:
    """Returns the statistics of each entity's kind, by its id."""
    ticks = table.numbers("tick", required=True, whole=True)
    ids, kinds = (table.labels(name, required=True) for name in ("id", "kind"))
    stats.points.append(np.array([table.numbers(axis, required=True) for axis in "xy"], float).T)
    stats.ticks.append(len(set(ticks)))
    if not ticks:
        raise AgoraError("it has no rows")
    rows = zip(kinds, table.numbers("angle"), table.labels("mode"), table.numbers("health"), strict=True)
    for name, angle, mode, health in rows:
        kind = stats.kinds[name]
        if angle is not None:
            kind.angles.add(round(angle) % 360)
        kind.modes[mode or _IDLE] += 1
        kind.health = max(kind.health, health or 1)
    for column, title in table.titles.items():
        if column not in (*ENTITIES, *OPTIONAL):
            for name, cell in set(zip(kinds, table.labels(column), strict=True)):
                filled = stats.kinds[name].filled
                filled[title] = filled.get(title, True) and _is_number(cell)
    for (_, name), count in Counter(zip(ticks, kinds, strict=True)).items():
        stats.kinds[name].max_at_once = max(stats.kinds[name].max_at_once, count)
    return {body: stats.kinds[name] for body, name in zip(ids, kinds, strict=True)}


def _gather_actions(table: Table, kind_of: dict[str, _KindStats], stats: _TableStats) -> None:
    columns = (table.numbers(name) for name in ("move_x", "move_y", "aim_x", "aim_y"))
    for body, x, y, aim_x, aim_y in zip(table.labels("id", required=True), *columns, strict=True):
        if kind := kind_of.get(body):
            kind.moves.add(complex(x or 0, y or 0))
            kind.aims |= bool(aim_x or aim_y)
    for name, title in table.titles.items():
        if name not in (*ACTIONS, *AIMS) and None not in map(parse_flag, table.labels(name)):
            stats.buttons[title] = None


def _is_number(cell: str) -> bool:
    try:
        return cell.lower() in ("true", "false") or math.isfinite(float(cell.replace(",", ".")))
    except ValueError:
        return False


def _camera_is_fixed(view: Path, ticks: int, rate: float) -> bool:
    """Whether the edges in its frames stay where they are. Edges, since plain ground looks static under any camera."""
    frames = [each for each in video.frames_at(view, range(0, ticks, ticks // 9 or 1), rate) if each is not None]
    if len({each.shape for each in frames}) != 1:
        raise AgoraError("its frames differ in size")
    grey = np.stack([each[:: len(each) // 120 or 1, :: len(each) // 120 or 1].mean(-1) for each in frames])
    edges = np.abs(np.diff(grey, axis=2)) > 8
    return bool(edges[:, edges.mean(0) > 0.7].sum() > 0.2 * edges.sum())


def _guess_kind(name: str, stats: _KindStats, side: int) -> adapter.Kind:
    player = bool(stats.moves) and stats.max_at_once <= SEATS
    facings = 360 // math.gcd(360, *stats.angles) if len(stats.angles) > 1 else 1
    moves = np.array([move for move in stats.moves if move] or [np.nan])
    # Idle goes first, since an empty cell stands for the first mode.
    modes = sorted(stats.modes, key=lambda mode: (mode != _IDLE, -stats.modes[mode], mode))
    return adapter.Kind(
        name,
        (side, side),
        PLAYER if player else "monster",
        facings=facings if facings <= 36 else 16,
        modes=() if modes == [_IDLE] else tuple(map(adapter.Mode, modes)),
        steering="four" if np.isin(moves, [1, -1, 1j, -1j]).all() else "free",
        aims=stats.aims,
        health=math.ceil(stats.health),
        attributes=tuple(title for title, filled in stats.filled.items() if filled),
    )


def _guess_units(spec: adapter.Spec, stats: _TableStats, fixed_camera: bool) -> adapter.Spec:
    """Guesses the units: tiles if the positions are that small, and otherwise the video's pixels."""
    most = np.concatenate(stats.points).max(0)
    scale = 1.0
    if stats.map_widths:
        across = max(stats.map_widths)
        filling = spec.frame[0] / across  # A tile's pixels, if the map fills the frame.
        if most[0] <= across:
            tile = 1.0
            scale = filling if fixed_camera else 32.0
        else:
            tile = filling if fixed_camera else 2.0 ** math.ceil(math.log2(most[0] / across))
        names = sorted(
            set(map(tile_name, stats.tiles)) - {EMPTY, ""}, key=lambda name: name.zfill(8 * name.isdecimal())
        )
        spec = replace(spec, tile=tile, tiles=tuple(map(adapter.Tile, names)))
    middle = (spec.frame[0] / 2 / scale, spec.frame[1] / 2 / scale) if fixed_camera else None
    return replace(spec, camera=middle, projection=((scale, 0), (0, scale)))


def _format_json(spec: dict[str, object]) -> str:
    """With a line for each key, and for each kind or tile."""
    entries = []
    for key, value in spec.items():
        text = json.dumps(value)
        if isinstance(value, list) and value and isinstance(value[0], dict):
            text = "[\n" + ",\n".join(f"    {json.dumps(row)}" for row in value) + "\n  ]"
        entries.append(f'  "{key}": {text}')
    return "{\n" + ",\n".join(entries) + "\n}\n"
