"""Describes a window as tokens: one for each tile around it, each body, prop and shot, the camera and the roster."""

import numpy as np

from agora_ray.inference.format_1.windows import CELL, WINDOW, focus, project
from agora_ray.world.geometry import cell_of
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.state import NONE, SEATS, State, to_tiles
from agora_ray.world.tables import Tables
from agora_ray.world.view import CameraTarget

# A token's fields. It shows a picture of LOOK at (X, Y), and a tile may show one of COVER too.
LOOK, FACING, FRAME, COVER, COVER_FACING, COVER_FRAME, X, Y = range(8)

_MAP = 12  # Tiles to a side.
_GRID = (np.arange(_MAP) + 1j * np.arange(_MAP)[:, None]).ravel() - (_MAP // 2) * (1 + 1j) + (0.5 + 0.5j)
_MIDDLE = np.array(WINDOW) / 2 + (0, 20)  # The tile map sits low, since tiles below the window reach up into it.
_SIDES = np.array([1, 1j, -1, -1j])


def build_prefix(tables: Tables, ticks: State, target: CameraTarget, origin: np.ndarray) -> np.ndarray:
    """[T, tokens, fields] for the window at `origin`. What cannot be seen has the LOOK and COVER NONE.

    The last two tokens show nothing. The camera's has its X and Y. The roster's has the environment and the number of
    players, as FACING and FRAME.
    """
    last = np.tile([NONE, 0, 0, NONE, 0, 0, 0, 0], (len(ticks), 2, 1))
    prefix = np.concatenate([_tiles(tables, ticks, origin), _things(tables, ticks), last], 1)
    prefix[:, -2, X:] = focus(tables, ticks, target)
    prefix[:, :-1, X:] -= origin
    for field in (LOOK, COVER):
        look = prefix[..., field]
        corner = prefix[..., X:] - tables.look_anchor[look]
        seen = (look != NONE) & ((corner + tables.look_size[look] > 0) & (corner < WINDOW)).all(-1)
        prefix[~seen, field : field + 3] = NONE, 0, 0
    prefix[:, -1, FACING] = ticks.environment
    prefix[:, -1, FRAME] = 0 if tables.spec.traced else (ticks.kind[:, :SEATS] != NONE).sum(1)
    return prefix


def _tiles(tables: Tables, ticks: State, origin: np.ndarray) -> np.ndarray:
    points = complex(*np.floor((origin + _MIDDLE) @ tables.unprojection + 0.5 + 1e-6)) + _GRID
    cells, beside = cell_of(ticks.tiles[0], points), cell_of(ticks.tiles[0], points[:, None] + _SIDES)
    tile = ticks.tiles[:, *cells]
    ground, cover, period = tables.tile_ground[tile], tables.tile_cover[tile], tables.tile_period[tile]
    variant = (draw(Purpose.VARIANT, *np.floor([points.real, points.imag]).astype(int)) * 720).astype(int)
    frame = np.where(tables.tile_painted[tile], np.ravel_multi_index(cells, ticks.tiles[0].shape), variant)
    joined = (ticks.tiles[:, *beside] == tile[..., None]) @ (1 << np.arange(4)) * tables.tile_joins[tile]
    phase = (0 if tables.spec.traced else variant // 12) + (period > 0) * (ticks.tick[:, None] // period.clip(1))
    pictures = ground, 0, frame % tables.look_frames[ground], cover, joined, phase % tables.look_frames[cover]
    return np.stack(np.broadcast_arrays(*pictures, *project(tables, points).T), -1)


def _things(tables: Tables, ticks: State) -> np.ndarray:
    look = tables.kind_look[np.where(ticks.present, ticks.kind, NONE)]
    animation = np.where(ticks.present, ticks.kind * len(tables.spec.modes) + ticks.mode, NONE)
    drawn, simulated = tables.look_facings[look], tables.spec.facings
    nearest_facing = (ticks.facing * drawn + simulated // 2) // simulated % drawn
    bodies = look, nearest_facing, tables.body_timelines.frame(animation, ticks.mode_age)
    frame = tables.prop_timelines.frame(ticks.prop_kind, ticks.prop_age)
    props = tables.prop_look[ticks.prop_kind], ticks.prop_facing, frame
    look = tables.shot_look[ticks.shot_kind]
    frame = ticks.shot_age // tables.shot_period[ticks.shot_kind] % tables.look_frames[look]
    shots = look, tables.facing_of(ticks.shot_heading, tables.look_facings[look]), frame
    pictures = np.concatenate([np.stack(fields, -1) for fields in (bodies, props, shots)], 1)
    positions = to_tiles(np.concatenate([ticks.position, ticks.prop_position, ticks.shot_position], 1))
    return np.concatenate([pictures, np.broadcast_to((NONE, 0, 0), pictures.shape), project(tables, positions)], -1)


def shown_tokens(tables: Tables, prefix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the P that are not empty: their rows of the embedding [P, T * 2], and places and motions [P, 2] in cells."""
    shown = (prefix[..., [LOOK, COVER]] != NONE).any(-1, keepdims=True)
    shown[:, -2:] = True
    kept = shown.any((0, 2))
    prefix, shown = prefix[:, kept], shown[:, kept]
    counts = tables.look_facings * tables.look_frames  # The blank look has one pose too.
    look, facing, frame = (prefix[..., field : X : COVER - LOOK] for field in (LOOK, FACING, FRAME))
    poses = (np.cumsum(counts) - counts)[look] + facing * tables.look_frames[look] + frame
    poses[:, -2, 0] = counts.sum()
    poses[:, -1, 0] = counts.sum() + 1 + prefix[:, -1, FACING] * (SEATS + 1) + prefix[:, -1, FRAME]
    first, last = prefix[..., X:].astype(np.float32) / CELL
    return np.hstack(list(poses)), np.where(shown[-1], last, first), (last - first).clip(-1, 1) * shown.all(0)
