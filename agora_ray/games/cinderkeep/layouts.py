"""Generates levels: an open meadow, a crypt of rooms and doors, and a caldera cut up by lava."""

from itertools import pairwise

import numpy as np

from agora_ray.games.cinderkeep.routes import UNREACHED, steps_to
from agora_ray.games.cinderkeep.spec import BOSS, SPEC
from agora_ray.world.levels import Level
from agora_ray.world.tables import tables

COMPANIONS = ("hound", "wisp")
_CAMPS = (2, 3, 3, 3, 2)
_HORDES = (
    {"slime": 5, "imp": 4, "skeleton": 2, "ogre": 1, "warlock": 1},
    {"skeleton": 5, "warlock": 3, "slime": 2, "imp": 2, "ogre": 1},
    {"imp": 5, "ogre": 3, "warlock": 3, "skeleton": 1, "slime": 1},
)
_START = 4.5 + 4.5j


def centres_of(size: int) -> np.ndarray:
    """Of a map's tiles, [y, x]."""
    return np.arange(size) + 1j * np.arange(size)[:, None] + (0.5 + 0.5j)


class _MapBuilder:
    """A map being generated, with a road from the start to the lair that stays open."""

    def __init__(self, rng: np.random.Generator, size: int, floor: str) -> None:
        self.rng, self.size, self.floor = rng, size, SPEC.index("tiles", floor)
        self.scale = size / SPEC.map_size  # A larger map has more of everything, and room for a larger party.
        self.centres, self.lair = centres_of(size), size * (1 + 1j) - _START
        self.tiles = np.full((size, size), self.floor, np.uint8)
        self.clearings = self.within(1.5 * self.scale, _START) | self.within(2.3 * self.scale, self.lair)
        self.road = np.zeros((size, size), bool)
        here = _START
        while here != self.lair:
            ahead = self.lair - here
            step, left = (1, ahead.real) if rng.random() < ahead.real / (ahead.real + ahead.imag) else (1j, ahead.imag)
            for _ in range(min(int(left), int(rng.integers(2, 5)))):
                self.road[int(here.imag), int(here.real)] = True
                here += step

    def within(self, radius: float, point: complex) -> np.ndarray:
        return np.abs(self.centres - point) < radius

    def fill(self, tile: str, where: np.ndarray) -> None:
        self.tiles[where] = SPEC.index("tiles", tile)

    def scatter(self, shares: dict[str, float]) -> None:
        for tile, share in shares.items():
            bare = (self.tiles == self.floor) & ~self.clearings & ~self.road
            self.fill(tile, bare & (self.rng.random(bare.shape) < share))

    def patches(self, tile: str, count: int, radius: float) -> None:
        for _ in range(round(count * self.scale**2)):
            middle = complex(*self.rng.uniform(2, self.size - 2, 2))
            apart = np.abs(self.centres - middle) + self.rng.random(self.tiles.shape) / 2
            self.fill(tile, (apart < radius * self.rng.uniform(0.8, 1.3)) & ~self.clearings & ~self.road)

    def finish(self, rim: str) -> np.ndarray:
        self.fill(rim, np.pad(np.zeros_like(self.road[1:-1, 1:-1]), 1, constant_values=True))
        return self.tiles


def _meadow(rng: np.random.Generator, size: int) -> np.ndarray:
    builder = _MapBuilder(rng, size, "grass")
    builder.patches("mud", 5, 1.6)
    builder.patches("pond", 7, 1.7)
    builder.patches("hedge", 7, 1.1)
    builder.fill("path", builder.road | builder.within(1.5, builder.lair))
    builder.scatter({"tree": 0.1, "boulder": 0.035, "flowers": 0.16})
    return builder.finish("hedge")


def _crypt(rng: np.random.Generator, size: int) -> np.ndarray:
    builder = _MapBuilder(rng, size, "flagstone")
    lines = [0, *(int(rng.integers(low, low + 2)) for low in (*range(7, size - 10, 5), size - 8)), size - 1]
    walls = np.zeros((size, size), bool)
    for side in (walls, walls.T):
        for line in lines[1:-1]:
            for low, high in pairwise(lines):
                if rng.random() < 0.8:
                    door = rng.integers(low + 1, max(high - 2, low + 2))
                    side[line, low:door] = side[line, door + 2 : high + 1] = True
    builder.fill("wall", walls & ~builder.road)
    builder.fill("carpet", builder.road | builder.within(1.5, builder.lair))
    builder.scatter({"pillar": 0.035, "brazier": 0.045, "urn": 0.05, "shards": 0.04})
    return builder.finish("wall")


def _caldera(rng: np.random.Generator, size: int) -> np.ndarray:
    builder = _MapBuilder(rng, size, "basalt")
    builder.patches("crag", 7, 1.3)
    x, y = builder.centres.real, builder.centres.imag
    for across, along in ((x, y), (y, x)):
        for line in np.arange(7.5, size - 7, 7.5):
            course = line + rng.uniform(-0.7, 0.7) + 1.2 * np.sin(along / 2.4 + rng.uniform(0, 7))
            fords = (along.astype(int) + rng.integers(7)) % 7 < 2
            builder.fill("lava", (np.abs(across - course) < 0.75) & ~fords & ~builder.road & ~builder.clearings)
    builder.scatter({"crystal": 0.07, "embers": 0.09})
    return builder.finish("crag")


def make_level(environment: int, rng: np.random.Generator, size: int, armies: int = 1) -> Level:
    """It has `armies` times the usual agents, and one boss."""
    tiles, centres = (_meadow, _crypt, _caldera)[environment](rng, size), centres_of(size)
    start, lair = _START, size * (1 + 1j) - _START
    for _ in range(rng.integers(4)):
        tiles, start, lair = np.rot90(tiles).copy(), -1j * (start - size), -1j * (lair - size)

    # Camps lie at even intervals along the way to the lair, on it or a short detour off it.
    from_start, from_lair = steps_to(tiles, start), steps_to(tiles, lair)
    length = from_start[int(lair.imag), int(lair.real)]
    safe = (from_start < UNREACHED) & ~tables(SPEC).tile_acts[tiles] & (np.abs(centres - start) > 4)
    posts, camps = [start] * len(COMPANIONS) * armies, (*_CAMPS * armies, *[1] * (armies - 1))
    for camp, distance in zip(camps, np.linspace(6 + 2 * (armies - 1), length - 6, len(camps)), strict=True):
        cost = (
            np.abs(from_start - distance)
            + np.abs(from_lair - (length - distance)) / 2
            + 2 * armies**2 * rng.random(tiles.shape)
        )
        posts += [centres.flat[np.argmin(np.where(safe, cost, np.inf))]] * camp
    horde = rng.permutation([name for name, count in _HORDES[environment].items() for _ in range(count)])
    kinds = [SPEC.index("kinds", name) for name in (*COMPANIONS * armies, *np.resize(horde, sum(camps)), BOSS)]
    return Level(environment, tiles, start, np.array(kinds), np.array([*posts, lair]))
