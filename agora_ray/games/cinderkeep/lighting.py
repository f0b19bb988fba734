"""Cinderkeep's light: a map that multiplies the frame, and a haze that is added to it.

Heroes carry a light, and fire, crystals and spells give theirs. Tall tiles shade what lies behind them from heroes and
braziers. Fire flickers at random.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.world.geometry import cell_of
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.state import State
from agora_ray.world.view import Camera

_STEP = 4  # Pixels between the light map's samples.
_LIFT = 14  # Pixels above the ground at which light is measured, so that a body is lit as its feet are.
_RAYS, _RINGS = 96, 36  # Of the polar grid on which shadows are traced.
_FLICKER_TICKS = 5
_BRIGHTEST = 1.22  # The gain that more and more light approaches.
_SHADE = 0.12  # The share of a light that reaches into its shadows.
_AMBIENT = {"meadow": (0.50, 0.55, 0.72), "crypt": (0.38, 0.40, 0.55), "caldera": (0.54, 0.45, 0.51)}


class Light(NamedTuple):
    colour: tuple[float, float, float]  # At its middle.
    radius: float  # In tiles.
    haze: float = 0.0  # The share of it that shows in the air.
    flicker: float = 0.0
    casts_shadows: bool = False
    frames: tuple[float, ...] = ()  # Its strength on each frame of its look, if that varies.


_TORCH = Light((1.0, 0.84, 0.56), 3.7, casts_shadows=True)
_FADING = (0.7, 1, 0.9, 0.6, 0.25)
LIGHTS = {  # By look.
    **dict.fromkeys(SPEC.playable, _TORCH),
    "brazier": Light((1.5, 0.8, 0.26), 2.5, 0.05, 0.22, casts_shadows=True),
    "lava": Light((0.85, 0.4, 0.1), 1.7, 0.03, 0.16),
    "embers": Light((0.8, 0.32, 0.08), 1.2, 0.03, 0.25),
    "crystal": Light((0.1, 0.75, 0.9), 1.7, 0.04),
    "wisp": Light((0.2, 0.55, 0.9), 1.6, 0.05),
    "warlock": Light((0.15, 0.55, 0.15), 1.2, 0.03),
    "tyrant": Light((1.0, 0.42, 0.12), 2.4, 0.03),
    "firebolt": Light((1.5, 0.75, 0.2), 1.7, 0.06),
    "spark": Light((0.3, 0.7, 1.1), 1.1, 0.05),
    "hex": Light((0.9, 0.2, 1.0), 1.3, 0.06),
    "blast": Light((2.2, 1.2, 0.35), 2.4, 0.06, frames=(1, 0.9, 0.5, 0.15)),
    "nova": Light((0.4, 1.0, 1.9), 3.0, 0.05, frames=_FADING),
    "mend": Light((0.5, 1.4, 0.55), 2.8, 0.04, frames=_FADING),
    "quake": Light((1.9, 0.7, 0.15), 3.0, 0.05, frames=_FADING),
    "arrival": Light((0.5, 0.7, 1.2), 1.6, 0.05, frames=(0.8, 1, 0.7, 0.3)),
    "portal": Light((0.9, 0.6, 2.0), 2.8, 0.06, frames=(0.25, 0.5, 0.75, 1, 1, 1, 1)),
}


class Lighting:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._lights = [LIGHTS.get(look.name) for look in SPEC.looks]
        self._shines = np.array([light is not None for light in self._lights])
        self._reach = np.hypot(*camera.projection) * max(light.radius for light in LIGHTS.values())
        self._falloff = lru_cache(2048)(self._make_falloff)

    def apply(self, frame: np.ndarray, states: State, row: int, origin: np.ndarray) -> np.ndarray:
        """To a frame, uint8 [height, width, 3], whose top left corner is at `origin`."""
        first = origin // _STEP - 1  # Samples lie on the map's own grid, so that all views get the same light.
        size = np.array(frame.shape[1::-1]) // _STEP + 4
        light, haze = self._light_map(states, row, first, size)
        light += np.array(_AMBIENT[SPEC.environments[states.environment[row]]], np.float32)[:, None, None]
        x, y = (origin - first * _STEP) / _STEP
        box = x, y, x + frame.shape[1] / _STEP, y + frame.shape[0] / _STEP

        def enlarged(levels: np.ndarray) -> np.ndarray:
            small = Image.fromarray(np.rint(levels.clip(max=255)).astype(np.uint8).transpose(1, 2, 0))
            return np.asarray(small.resize(frame.shape[1::-1], Image.Resampling.BILINEAR, box))

        lit = frame * enlarged(255 * np.tanh(light / _BRIGHTEST)).astype(np.float32)
        lit *= np.float32(_BRIGHTEST / 255)
        lit += enlarged(255 * haze)
        return np.minimum(lit + 0.5, 255, out=lit).astype(np.uint8)

    def _light_map(self, states: State, row: int, first: np.ndarray, size: np.ndarray) -> np.ndarray:
        """The light and the haze, [2, 3, rows, columns]."""
        camera, tiles, tick = self._camera, states.tiles[row].tobytes(), int(states.tick[row])
        least, most = (first * _STEP - self._reach).astype(int), ((first + size) * _STEP + self._reach).astype(int)
        total = np.zeros((2, 3, *size[::-1]), np.float32)
        for poses in (camera.covers(tiles, (*least.tolist(), *most.tolist()), tick), camera.things(states, row)):
            shown = self._shines[camera.look[poses.pose]] & ((poses.place > least) & (poses.place < most)).all(1)
            places = poses.place[shown]
            flickers = _flicker(places, int(states.seed[row]), tick).tolist()
            for pose, (x, y), flicker in zip(poses.pose[shown].tolist(), places.tolist(), flickers, strict=True):
                look = camera.look[pose]
                light = self._lights[look]
                strength = light.frames[pose - camera.first_pose[look]] if light.frames else 1 + light.flicker * flicker
                corner, falloff = self._falloff(light.radius, x, y, tiles if light.casts_shadows else None)
                left, top = (corner - first).tolist()
                part = falloff[max(-top, 0) : max(size[1] - top, 0), max(-left, 0) : max(size[0] - left, 0)]
                left, top = max(left, 0), max(top, 0)
                colours = np.outer((strength, strength * light.haze), light.colour).astype(np.float32)
                total[..., top : top + part.shape[0], left : left + part.shape[1]] += colours[..., None, None] * part
        return total

    def _make_falloff(self, radius: float, x: int, y: int, tiles: bytes | None) -> tuple[np.ndarray, np.ndarray]:
        """The first sample that a light at this pixel reaches, and its strength from there on."""
        middle, reach = np.array([x, y - _LIFT]), np.hypot(*self._camera.projection) * radius
        first, last = ((middle - reach) // _STEP).astype(int), ((middle + reach) // _STEP).astype(int) + 1
        across, down = ((np.arange(*ends) + 0.5) * _STEP - at for *ends, at in zip(first, last, middle, strict=True))
        along_x, along_y = self._camera.unprojection @ (1, 1j)
        apart = (across * along_x).astype(np.complex64) + (down * along_y).astype(np.complex64)[:, None]
        distance = np.minimum(np.abs(apart) / np.float32(radius), 1)
        falloff = (1 - distance**2) ** 2
        if tiles:
            open_share = self._trace(tiles, x * along_x + y * along_y, radius)
            ray = np.angle(apart) * np.float32(_RAYS / (2 * np.pi)) % _RAYS
            before, ring = ray.astype(int), np.rint(distance * (_RINGS - 1)).astype(int)
            ends = open_share[before % _RAYS, ring], open_share[(before + 1) % _RAYS, ring]
            falloff *= _SHADE + (1 - _SHADE) * (ends[0] + (ray - before) * (ends[1] - ends[0]))
        return first, falloff

    def _trace(self, tile_map: bytes, source: complex, radius: float) -> np.ndarray:
        """[rays, rings]: the share of the light that gets so far."""
        own = self._camera.tables
        tiles = np.frombuffer(tile_map, np.uint8).reshape(own.spec.map_size, -1)
        rings = np.linspace(0, radius, _RINGS)
        points = source + np.exp(2j * np.pi * np.arange(_RAYS) / _RAYS)[:, None] * rings
        tile = tiles[cell_of(tiles, points)]
        half = own.tile_half[tile]
        off_middle = np.hypot(points.real % 1 - 0.5, points.imag % 1 - 0.5)
        density = own.tile_tall[tile] * np.where(half == 0.5, 1, np.clip((half - off_middle) * 8 + 0.8, 0, 1))
        passed = np.exp(-5 * rings[1] * density.cumsum(1))
        # A shadow starts a little behind what casts it, whose own face is lit.
        delay = round(0.45 / rings[1])
        passed = np.pad(passed[:, :-delay], [(0, 0), (delay, 0)], constant_values=1)
        for _ in range(2):
            passed = (np.roll(passed, 1, 0) + passed + np.roll(passed, -1, 0)) / 3
        return passed.astype(np.float32)


def _flicker(places: np.ndarray, seed: int, tick: int) -> np.ndarray:
    """From -1 to 1 for the light at each place, smooth in time."""
    knot, along = divmod(tick / _FLICKER_TICKS, 1)
    before, after = (draw(Purpose.FLICKER, seed, *places.T, int(knot) + later) for later in (0, 1))
    return 2 * (before + along * along * (3 - 2 * along) * (after - before)) - 1
