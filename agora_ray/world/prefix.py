"""The 342 tokens from which a view's two frames follow, and the camera that places them."""

from typing import NamedTuple

import numpy as np

from agora_ray.world.chance import Purpose, draw
from agora_ray.world.geometry import tile_at
from agora_ray.world.state import BODIES, LASTING_PROPS, NONE, PROPS, SEATS, SHOTS, State, to_tiles
from agora_ray.world.tables import Tables

TICKS_PER_UPDATE = 2
CELL = 16  # Pixels per latent cell. Windows lie on this grid, so still ground keeps its latents as a view scrolls.
WINDOW = (320, 240)
VIEW = (296, 216)  # Cropped from the window. The slack is a cell for the snapping and half a cell for one tick's move.
MAP = 12

TILE_TOKENS = slice(0, MAP * MAP)
BODY_TOKENS = slice(TILE_TOKENS.stop, TILE_TOKENS.stop + BODIES)
PROP_TOKENS = slice(BODY_TOKENS.stop, BODY_TOKENS.stop + PROPS)  # The lasting ones are entities, the rest effects.
SHOT_TOKENS = slice(PROP_TOKENS.stop, PROP_TOKENS.stop + SHOTS)
ENTITY_TOKENS = slice(BODY_TOKENS.start, BODY_TOKENS.stop + LASTING_PROPS)
CAMERA_TOKEN, ROSTER_TOKEN = SHOT_TOKENS.stop, SHOT_TOKENS.stop + 1
TOKENS = ROSTER_TOKEN + 1

# A token's fields, on each tick. It shows a picture of LOOK at (X, Y), and a tile may show one of COVER too.
# The camera token has the viewer's X and Y. The roster has the environment and the players, as FACING and FRAME.
LOOK, FACING, FRAME, COVER, COVER_FACING, COVER_FRAME, X, Y = range(8)
FIELDS = 8

_EYE = 14  # The camera centres on a body's chest rather than its feet.
_HEADROOM = 20  # The tile map sits low, since tiles below the window reach up into it.
_GRID = (np.arange(MAP) + 1j * np.arange(MAP)[:, None]).ravel() - (MAP // 2) * (1 + 1j) + (0.5 + 0.5j)
_SIDES = np.array([1, 1j, -1, -1j])


class Camera(NamedTuple):
    """In the pixels of the whole map."""

    origin: np.ndarray  # [2]: the window's corner, for both ticks.
    crops: np.ndarray  # [T, 2]: each tick's view within the window.

    def crop(self, windows: np.ndarray, scale: int = 1) -> np.ndarray:
        """Views [T, H, W, 3] from windows that have `scale` pixels to each of the prefix's."""
        width, height = np.multiply(VIEW, scale)
        corners = self.crops * scale
        return np.stack([w[y : y + height, x : x + width] for w, (x, y) in zip(windows, corners, strict=True)])


def project(t: Tables, points: np.ndarray) -> np.ndarray:
    """Whole pixels [..., 2] of points on the ground."""
    (a, b), (c, d) = t.spec.projection
    return np.rint(np.stack([points.real * a + points.imag * c, points.real * b + points.imag * d], -1)).astype(int)


def follow(t: Tables, ticks: State, seat: int) -> Camera:
    """The camera of a seat over one update. If the body jumps, the window goes where it lands."""
    corners = project(t, to_tiles(ticks.position[:, seat])) - np.array(VIEW) // 2 - (0, _EYE)
    slack = np.subtract(WINDOW, VIEW)
    corners = np.clip(corners, corners[-1] - (slack - CELL), corners[-1] + (slack - CELL))
    origin = corners.min(0) // CELL * CELL
    return Camera(origin, corners - origin)


def build_prefix(t: Tables, ticks: State, seat: int, origin: np.ndarray) -> np.ndarray:
    """int16 [T, TOKENS, FIELDS] for the window at `origin`. What cannot be seen has the LOOK and COVER NONE."""
    prefix = np.zeros((len(ticks), TOKENS, FIELDS), np.int32)
    prefix[..., [LOOK, COVER]] = NONE
    _fill_tiles(t, ticks, origin, prefix[:, TILE_TOKENS])

    def fill(tokens: slice, look: np.ndarray, facing: np.ndarray, frame: np.ndarray, position: np.ndarray) -> None:
        rows = prefix[:, tokens]
        rows[..., LOOK], rows[..., FACING], rows[..., FRAME] = look, facing, frame
        rows[..., X:] = project(t, to_tiles(position))

    kind = np.where(ticks.present, ticks.kind, NONE)
    look = t.kind_look[kind]
    frame = t.body_timelines.frame(np.where(ticks.present, kind * len(t.spec.modes) + ticks.mode, NONE), ticks.mode_age)
    fill(BODY_TOKENS, look, ticks.facing * t.look_facings[look] // t.spec.facings, frame, ticks.position)
    frame = t.prop_timelines.frame(ticks.prop_kind, ticks.prop_age)
    fill(PROP_TOKENS, t.prop_look[ticks.prop_kind], ticks.prop_facing, frame, ticks.prop_position)
    look = t.shot_look[ticks.shot_kind]
    frame = ticks.shot_age // t.shot_period[ticks.shot_kind] % t.look_frames[look]
    fill(SHOT_TOKENS, look, t.facing_of(ticks.shot_heading, t.look_facings[look]), frame, ticks.shot_position)

    prefix[:, CAMERA_TOKEN, X:] = prefix[:, BODY_TOKENS.start + seat, X:]
    prefix[:, :ROSTER_TOKEN, X:] -= origin
    prefix[:, ROSTER_TOKEN, FACING] = ticks.environment
    prefix[:, ROSTER_TOKEN, FRAME] = (ticks.kind[:, :SEATS] != NONE).sum(1)
    return cull(t, prefix, WINDOW).astype(np.int16)


def cull(t: Tables, prefix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Empties, in place, the pictures of prefixes [..., TOKENS, FIELDS] that miss a window of this size."""
    things = prefix[..., :CAMERA_TOKEN, :]
    for field in (LOOK, COVER):
        look = things[..., field]
        corner = things[..., X:] - t.look_anchor[look]
        inside = (corner < size) & (corner + t.look_size[look] > 0)
        things[~(inside[..., 0] & inside[..., 1]) | (look == NONE), field : field + 3] = (NONE, 0, 0)
    things[(things[..., LOOK] == NONE) & (things[..., COVER] == NONE), X:] = 0
    return prefix


def _fill_tiles(t: Tables, ticks: State, origin: np.ndarray, rows: np.ndarray) -> None:
    centre = np.linalg.solve(np.array(t.spec.projection).T, origin + np.array(WINDOW) / 2 + (0, _HEADROOM))
    points = complex(*np.floor(centre + 0.5 + 1e-6)) + _GRID
    tick = np.arange(len(ticks))[:, None]
    tile = tile_at(ticks, tick, points)
    joined = (tile_at(ticks, tick[..., None], points[:, None] + _SIDES) == tile[..., None]) @ (1 << np.arange(4))
    variant = (
        draw(Purpose.VARIANT, np.floor(points.real).astype(int), np.floor(points.imag).astype(int)) * 720
    ).astype(int)
    period = t.tile_period[tile]
    played = variant // 12 + (period > 0) * (ticks.tick[:, None] // np.maximum(period, 1))
    rows[..., LOOK], rows[..., FRAME] = t.tile_ground[tile], variant % t.look_frames[t.tile_ground[tile]]
    rows[..., COVER], rows[..., COVER_FRAME] = t.tile_cover[tile], played % t.look_frames[t.tile_cover[tile]]
    rows[..., COVER_FACING] = joined * t.tile_joins[tile]
    rows[..., X:] = project(t, points)


class Pictures(NamedTuple):
    """The pictures of some frames, each frame's from back to front. One row per picture."""

    canvas: np.ndarray  # The index of its frame.
    look: np.ndarray
    facing: np.ndarray
    frame: np.ndarray
    corner: np.ndarray  # [N, 2]: where the top left of its box goes.


def pictures(t: Tables, prefix: np.ndarray) -> Pictures:
    """From the tokens [frames, TOKENS, FIELDS]."""
    canvas, token, cover = np.nonzero(prefix[:, :CAMERA_TOKEN, [LOOK, COVER]] != NONE)
    rows = prefix[canvas, token].astype(np.intp)
    look, facing, frame = np.where(cover[:, None], rows[:, COVER : COVER + 3], rows[:, LOOK : LOOK + 3]).T
    layer = t.look_layer[look]
    order = np.lexsort((token, rows[:, X], rows[:, Y], cover * (layer == 0), layer, canvas))
    return Pictures(*(column[order] for column in (canvas, look, facing, frame, rows[:, X:] - t.look_anchor[look])))


def blend(canvas: np.ndarray, patch: np.ndarray, through: np.ndarray, x: int, y: int) -> None:
    """Lays a premultiplied patch on a canvas [H, W, C], in place, letting `through` of what was there show."""
    region = canvas[max(y, 0) : max(y + patch.shape[0], 0), max(x, 0) : max(x + patch.shape[1], 0)]
    top, left = max(-y, 0), max(-x, 0)
    part = np.s_[top : top + region.shape[0], left : left + region.shape[1]]
    region *= through[part]
    region += patch[part]
