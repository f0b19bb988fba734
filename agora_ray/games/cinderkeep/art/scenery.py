"""What stands on tiles. These models' x and y are the world's."""

import math
from itertools import pairwise

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import TILE, Canvas, Painter, blend, ramp, rgb, scatter
from agora_ray.games.cinderkeep.art.materials import (
    fluted,
    ivory,
    layered,
    leather,
    metal,
    pottery,
    quartz,
    stone,
    wood,
)
from agora_ray.games.cinderkeep.art.solids import Model, Point, Surface

HALF = TILE / 2


def rock(m: Model, centre: Point, half: Point, colour: Surface, seed: float) -> None:
    heights = np.linspace(-0.5, 0.95, 20)
    angles, flat = 2.39996 * np.arange(20) + seed, np.sqrt(1 - heights**2)
    planes = np.stack([flat * np.cos(angles), flat * np.sin(angles), heights], 1)
    m.gem(centre, half, planes * (1.08 + 0.07 * np.sin(5 * angles))[:, None], colour)


def shard(m: Model, radius: float, height: float, colour: str, glow: float) -> None:
    sides = [(math.cos(i * math.pi / 3), math.sin(i * math.pi / 3)) for i in range(6)]
    planes = [(1.16 * x, 1.16 * y, 0) for x, y in sides] + [(0.7 * x, 0.7 * y, 1) for x, y in sides]
    m.gem((0, 0, height / 2), (radius, radius, height / 2), np.array(planes), quartz(colour), glow)


def _leaf(m: Model, rng: np.random.Generator, place: np.ndarray, outward: np.ndarray, colour: np.ndarray) -> None:
    """Faces roughly `outward`, so that a mass of leaves is shaded like the shape it covers."""
    x, y, z = outward + rng.normal(0, 0.35, 3) + (0, 0, 0.3)
    yaw, pitch = math.degrees(math.atan2(y, x)), math.degrees(math.atan2(math.hypot(x, y), z))
    with m.at(place, yaw, pitch), m.at(yaw=rng.normal(0, 40)):
        m.ball((0, 0, 0), (2.3, 1.25, 0.4), colour)


def _bush(m: Model, rng: np.random.Generator, centre: Point, radius: float, colours: tuple[str, ...]) -> None:
    m.ball(centre, radius * 0.8, rgb(colours[0]) * 0.7)
    lift = rng.uniform(-0.12, 0.12)
    for outward in rng.normal(size=(int(2.4 * radius**2), 3)):
        outward /= np.linalg.norm(outward)
        if outward[2] > -0.5:
            tone = np.array(0.4 + 0.35 * outward[2] + lift + rng.normal(0, 0.13))
            _leaf(m, rng, centre + outward * radius * rng.uniform(0.82, 1.08), outward, blend(tone, *colours))


def _tree(c: Canvas) -> None:
    m, rng, bark = Model(0, c.frame), np.random.default_rng(c.frame), wood("#70543a")
    leaves = (("#24482c", "#447434", "#8cac48"), ("#6c3420", "#b0642c", "#dcac48"))[c.frame]
    m.limb([(0, 0, 0), (1, 0, 12), (-1, 0, 24), (0, 0, 38)], 6, 3, bark)
    for angle in (0.3, 1.3, 2.3, 3.2, 4.9):
        x, y = math.cos(angle), math.sin(angle)
        m.limb([(2 * x, 2 * y, 8), (6.5 * x, 6.5 * y, 2), (13 * x, 12 * y + x, 0)], 3.4, 0.9, bark)
        m.limb([(0, 0, 18), (8 * x, 8 * y, 27), (17 * x, 17 * y, 34)], 2.8, 1.2, bark)
    for count, reach, height in ((9, 19, 36), (7, 13, 46), (3, 5, 54)):
        for angle in math.tau * np.arange(count) / count + c.frame + height:
            centre = np.array([reach * math.cos(angle), reach * math.sin(angle), height]) + rng.normal(0, 1.2, 3)
            _bush(m, rng, centre, rng.uniform(6.5, 8.5), leaves)
    c.shadow(24, 0.4, 3)
    for x, y in rng.normal(0, (11, 4.5), (14 * c.frame, 2)).clip((-28, -12), (28, 12)):
        c.dot(x, y, 1.2, leaves[1], 0.6)
    m.draw(c, 0.5, 0.03)


def _boulder(c: Canvas) -> None:
    m, rng, side = Model(0, 9 * c.frame), np.random.default_rng(c.frame), 1 - 2 * c.frame
    rock(m, (0, 0, 9), (18, 17, 19), layered("#94948c"), 1 + 2 * c.frame)
    rock(m, (-7 * side, 5, 5), (13, 13, 13), layered("#888a84"), 5 + c.frame)
    rock(m, (14 * side, 11, 3), (8, 8, 8), layered("#84847e"), 3)
    for i, x in enumerate((-3, 5, 22)):
        rock(m, (x * side, 20 - i * i * 3, 1), (3, 3, 3), stone("#8c8a80"), i)
    for x, y, size in ((-18, 9, 4.6), (-12, 16, 3.8)):
        _bush(m, rng, np.array([x * side, y, 3]), size, ("#2c4c24", "#4c7434", "#84a048"))
    c.shadow(23, x=2)
    m.draw(c, 0.55, 0.03)


def _hedge(c: Canvas) -> None:
    m, rng, leaves = Model(), np.random.default_rng(c.frame), ("#1a3824", "#34602e", "#6c9440")
    m.box((0, 0, 10), (HALF - 3, HALF - 3, 11), "#14281a", 3)
    for i, j in np.ndindex(5, 5):
        x, y = (i - 2) * 10.6, (j - 2) * 10.6
        _bush(m, rng, np.array([x, y, 19]) + rng.normal(0, 1, 3), rng.uniform(6.4, 7.6), leaves)
        if 4 in (i, j):
            _bush(m, rng, np.array([x, y, rng.uniform(6, 9)]), 7, (leaves[0], *leaves[:2]))
    for x, y in scatter(9 * c.frame, 1):
        m.ball((24 * x, 24 * y, 27), 1.1, "#c84038")
    m.draw(c, 0.4, 0.03)


def _wall(c: Canvas) -> None:
    m, rng = Model(seed=100 * c.frame), np.random.default_rng(c.frame)

    def block(centre: Point, half: Point, colour: str) -> None:
        tint = rng.uniform(0.84, 1.14) * (1 + rng.uniform(-0.04, 0.04) * np.array([1, 0.2, -1]))
        m.box(centre, half, stone(rgb(colour) * tint), rng.uniform(0.7, 1.5))

    m.box((0, 0, 13), (HALF - 1.2, HALF - 1.2, 13), "#26242a", 0.1)
    for course in range(4):
        cuts = np.array((-1, -0.5, 0, 0.5, 1) if course % 2 else (-1, -0.75, -0.25, 0.25, 0.75, 1)) * HALF
        for a, b in pairwise(cuts):
            middle, half, height = (a + b) / 2, (b - a) / 2 - 0.2, 2.9 + 5.7 * course
            # Only the two faces towards the camera are built. Some of their bricks have sunk in.
            block((HALF - 3 - rng.random() ** 3, middle, height), (3, half, 2.7), "#74747c")
            block((middle, HALF - 3 - rng.random() ** 3, height), (half, 3, 2.7), "#585862")
    for row, (near, far) in enumerate(pairwise(np.linspace(-HALF, HALF, 4))):
        for a, b in pairwise(np.array(((-1, -0.3, 0.4, 1), (-1, 0.1, 1))[(row + c.frame) % 2]) * HALF):
            centre = ((a + b) / 2, (near + far) / 2, 25 + rng.uniform(0, 0.7))
            block(centre, ((b - a) / 2 - 0.1, (far - near) / 2 - 0.1, 2.6), "#85838a")
    m.draw(c, 0.3, 0)


def _crag(c: Canvas) -> None:
    m, rng = Model(seed=50 * c.frame), np.random.default_rng(c.frame)
    m.box((0, 0, 4), (HALF - 1, HALF - 1, 4), layered("#2c2428"), 3)
    for i, j in np.ndindex(4, 4):
        x, y = (np.array([i, j]) - 1.5) * 13.4 + rng.uniform(-1.2, 1.2, 2)
        half = rng.uniform(9, 15) - 2 * (3 in (i, j))
        angles = np.arange(6) * math.pi / 3 + rng.uniform(0, 1) + rng.normal(0, 0.12, 6)
        # Basalt breaks into columns of about six sides, with slanting, chipped tops.
        sides = [(1.14 * math.cos(angle), 1.14 * math.sin(angle), 0) for angle in angles]
        tops = [(*rng.normal(0, 0.1, 2), 1.08), *((0.5 * dx, 0.5 * dy, 0.66) for dx, dy, _ in sides[::2])]
        shade = rng.uniform(0.82, 1.15)
        m.gem((x, y, half), (8.6, 8.6, half), np.array(sides + tops), layered(rgb("#544850") * shade))
        # Pale ash on the tops sets the crag off from the floor.
        m.gem((x, y, half + 0.6), (7.6, 7.6, half), np.array(sides + tops), stone(rgb("#94847e") * shade))
    m.draw(c, 0.5, 0)


def _pillar(c: Canvas) -> None:
    m, marble = Model(seed=20 * c.frame), "#aca8a4"
    top = (48, 27)[c.frame]
    m.box((0, 0, 2.5), (13, 13, 3), stone("#86848a"), 1.2)
    m.ball((0, 0, 7), (12, 12, 2.6), stone(marble))
    m.ball((0, 0, 10), (10.4, 10.4, 1.6), stone(marble))
    m.cone((0, 0, 6), (0, 0, top), 9.2, 8.2, fluted(marble))
    if c.frame:
        for i, (x, y) in enumerate(scatter(5)):
            rock(m, (4.4 * x, 4.4 * y, top), (4.4, 4.4, 5 - 3 * x), stone(marble), i)
        for i, (x, y, size) in enumerate(((16, 3, 5), (8, 17, 3), (18, 12, 2))):
            rock(m, (x, y, size / 2), (size, size, size), stone(marble), i)
    else:
        m.ball((0, 0, top - 7), (9.6, 9.6, 1.4), metal("#b08c48"))
        m.cone((0, 0, top), (0, 0, top - 6), 11.4, 8.4, fluted(marble))
        m.box((0, 0, top + 1.5), (11.5, 11.5, 2.2), stone(marble), 1)
        m.box((0, 0, top + 4), (8.5, 8.5, 1), stone(marble), 0.8)
    c.shadow(21, x=2)
    m.draw(c, 0.6, 0.05)


def _urn(c: Canvas) -> None:
    m, clay = Model(0), ("#bc7c4c", "#a86448")[c.frame]
    m.cone((0, 0, 0), (0, 0, 5), 8, 6, ivory(clay))
    m.ball((0, 0, 13), (12, 12, 11.5), pottery(clay))
    m.cone((0, 0, 12), (0, 0, 15.5), 12.2, 12, ivory(("#dcc498", "#488c88")[c.frame]))
    for angle in np.arange(9) * math.pi / 8:
        m.ball((11.9 * math.cos(angle), 11.9 * math.sin(angle), 13.8), 0.9, ("#54301c", "#e0cc98")[c.frame])
    m.cone((0, 0, 28), (0, 0, 22), 7, 5, ivory(clay))
    m.ball((0, 0, 28.4), (8, 8, 1.3), ivory(clay))
    m.ball((0, 0, 29.4), (5.4, 5.4, 0.6), "#24140f", 1)
    for side in (-1, 1):
        m.limb([(side * x, 0, z) for x, z in ((6, 26), (10.5, 26.5), (12.6, 23), (11, 18))], 1.4, 1.4, ivory(clay))
    c.shadow(13, x=2)
    m.draw(c)


def _crystal(c: Canvas) -> None:
    m = Model(20 + 140 * c.frame, 30 * c.frame)
    rock(m, (0, 0, 0), (15, 15, 7), layered("#54484e"), 1)
    large = ((0, 4, 8, 48), (10, 26, 6, 32), (165, 28, 6, 28), (85, 38, 4.6, 21), (265, 30, 5, 24))
    for yaw, tilt, radius, height in large:
        with m.at(yaw=yaw), m.at((tilt / 7, 0, 1), pitch=tilt):
            shard(m, radius, height, "#48c8cc" if height > 30 else "#30a0bc", 0.25)
    for i in range(9):
        with m.at(yaw=40 * i + 15), m.at((11 + i % 2 * 2, 0, 1), pitch=20 + 9 * (i % 4)):
            shard(m, 2, 7 + 2 * (i % 3), "#58c8d4", 0.3)
    c.shadow(17)
    m.draw(c, 0.5, 0.4)
    for x, y, size in ((-3, -33, 4), (8 - 17 * c.frame, -19, 2.8)):
        c.paint(0.9 * c.star(x, y, size), "#f0ffff")


def _brazier(c: Canvas) -> None:
    m, iron, brass, phase = Model(0), metal("#5c5860"), metal("#b8883c"), math.tau * c.frame / 4
    for yaw in (30, 150, 270):
        with m.at(yaw=yaw):
            m.limb([(7, 0, 14), (3.5, 0, 9), (7, 0, 3.5), (10.5, 0, 1)], 1.5, 1.7, iron)
    m.ball((0, 0, 8.5), (4.6, 4.6, 1.5), brass)
    m.cone((0, 0, 19), (0, 0, 11), 11, 5, iron)
    m.cone((0, 0, 18), (0, 0, 20), 11.6, 11.6, brass)
    for yaw in range(0, 360, 36):
        with m.at(yaw=yaw):
            m.cone((10.6, 0, 19), (12.4, 0, 25), 1.2, 0.3, iron)
    m.ball((0, 0, 20), (9.6, 9.6, 1.4), "#f05818", 1)
    for i, (x, y) in enumerate(scatter(14)):
        rock(m, (8.4 * x, 8.4 * y, 21), (2, 2, 2), leather("#482420"), i)
    c.shadow(11)
    m.draw(c)
    c.light(c.haze(0, -28, 16), "#803810")
    _flame(c, phase)


def _flame(c: Canvas, phase: float) -> None:
    """Its tongues rise by one wavelength as `phase` goes round, so the frames loop."""
    rise = (-c.y - 17) / 27
    x = c.x + 2.2 * rise * np.sin(7 * rise - phase)
    tongues = np.sin(1.15 * x + 1.5 * np.sin(9 * rise - phase)) * np.sin(8 * rise - phase + 0.5 * x)
    heat = (1 - rise - (x / 8.6) ** 2 + 0.3 * rise * tongues + 0.1 * np.cos(1.3 * x)) * ramp(rise, -0.04, 0.14)
    c.paint(
        ramp(heat, 0.08, 0.24) * ramp(rise, 1.15, 1), blend(1.25 * heat, "#c02808", "#f86414", "#ffb434", "#fff4c0")
    )
    for i, x in enumerate((-6, 2, 7)):
        c.dot(x + math.sin(phase + i), -32 - 3 * ((c.frame + 3 * i) % 4), 0.6, "#ffc860")


PAINTERS: dict[str, Painter] = {
    painter.__name__[1:]: painter
    for painter in (_tree, _boulder, _hedge, _wall, _crag, _pillar, _urn, _crystal, _brazier)
}
