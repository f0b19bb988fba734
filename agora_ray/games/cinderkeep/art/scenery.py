"""What stands on tiles. These models' x and y are the world's."""

import math
from itertools import pairwise

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import TILE, Canvas, Painter, rgb, scatter
from agora_ray.games.cinderkeep.art.solids import Model, Point

HALF = TILE / 2


def rock(m: Model, centre: Point, half: Point, colour: str, seed: float) -> None:
    heights = np.linspace(-0.5, 0.95, 20)
    angles, flat = 2.39996 * np.arange(20) + seed, np.sqrt(1 - heights**2)
    planes = np.stack([flat * np.cos(angles), flat * np.sin(angles), heights], 1)
    m.gem(centre, half, planes * (1.08 + 0.07 * np.sin(5 * angles))[:, None], colour)


def shard(m: Model, radius: float, height: float, colour: str, glow: float) -> None:
    sides = [(math.cos(i * math.pi / 3), math.sin(i * math.pi / 3)) for i in range(6)]
    planes = [(1.16 * x, 1.16 * y, 0) for x, y in sides] + [(0.7 * x, 0.7 * y, 1) for x, y in sides]
    m.gem((0, 0, height / 2), (radius, radius, height / 2), np.array(planes), colour, glow)


def _tree(c: Canvas) -> None:
    m = Model(0)
    dark, leaf, light = (("#237848", "#38984a", "#62b84c"), ("#d05c88", "#f088ac", "#ffb4cc"))[c.frame]
    m.cone((0, 0, 0), (0, 0, 30), 7, 4.5, "#8a5632")
    for angle in (0.5, 1.7, 2.9, 4.6):
        m.limb([(0, 0, 7), (11 * math.cos(angle), 11 * math.sin(angle), 1)], 5, 2.2, "#8a5632")
    for count, reach, height, size, colour in ((7, 16, 32, 10.5, dark), (5, 11, 43, 10.5, leaf), (1, 2, 52, 11, light)):
        for i in range(count):
            angle = math.tau * i / count + c.frame + height
            m.ball((reach * math.cos(angle), reach * math.sin(angle), height), (size, size, size * 0.88), colour)
    for place in () if c.frame else ((-13, 22, 36), (8, 20, 46), (17, 19, 34)):
        m.ball(place, 2.6, "#ff5440")
    c.shadow(26, 0.4, 3)
    m.draw(c, 0.6, 0.04)


def _boulder(c: Canvas) -> None:
    m = Model(0)
    rock(m, (0, 0, 9), (19, 18, 19), "#a8acb4", 1 + 2 * c.frame)
    side = 1 - 2 * c.frame
    rock(m, (14 * side, 11, 3), (8, 8, 8), "#949aa8", 3)
    for x, y, size in ((-16, 8, 5.5), (-10, 14, 4.4)):
        m.ball((x * side, y, 3), size, "#58a844")
    c.shadow(24, x=2)
    m.draw(c, 0.6, 0.03)


def _hedge(c: Canvas) -> None:
    m = Model()
    m.box((0, 0, 10), (HALF - 2, HALF - 2, 11), "#1c5c3c", 3)
    for i, j in np.ndindex(4, 4):
        x, y, jitter = (i - 1.5) * 13.4, (j - 1.5) * 13.4, math.sin(7 * i + 11 * j + 3 * c.frame)
        m.ball((x, y, 20 + 1.3 * jitter), (9.4, 9.4, 7), rgb("#35884a") * (1 + 0.09 * jitter))
        if 3 in (i, j):
            m.ball((x, y, 9), (8.8, 8.8, 9), rgb("#246c40") * (1 - 0.08 * jitter))
    for x, y in scatter(3 * c.frame, 1):
        m.ball((20 * x, 20 * y, 28), 2.3, "#ffe0ec")
    m.draw(c, 0.4, 0)


def _wall(c: Canvas) -> None:
    m = Model()
    m.box((0, 0, 12), (HALF - 0.6, HALF - 0.6, 12), "#20223c", 0.1)
    for course, cuts in enumerate(((-1, 0, 1), (-1, -0.5, 0.5, 1))):
        spans = [((a + b) * HALF / 2, (b - a) * HALF / 2) for a, b in pairwise(cuts)]
        for i, j in np.ndindex(len(spans), len(spans)):
            colour = rgb("#484e7c") * (1 + 0.12 * math.sin(5 * i + 3 * j + course + 2 * c.frame))
            m.box((spans[i][0], spans[j][0], 5.3 + 10.6 * course), (spans[i][1], spans[j][1], 5.3), colour, 1.6)
    m.box((0, 0, 24.4), (HALF + 0.3, HALF + 0.3, 3.3), "#6c78a8", 2)
    m.box((0, 0, 27), (HALF - 8, HALF - 8, 1.4), ("#7c88b8", "#6470a0")[c.frame], 1.2)
    m.draw(c, 0.3, 0)


def _crag(c: Canvas) -> None:
    m = Model()
    m.box((0, 0, 6), (HALF, HALF, 6), "#2c2030", 3)
    for i, j in np.ndindex(3, 3):
        jitter = math.sin(4 * i + 9 * j + 2.5 * c.frame)
        height = 13 + 2.5 * jitter
        with m.at(((i - 1) * 18, (j - 1) * 18, 0), yaw=14 * jitter):
            m.box((0, 0, height), (9.6, 9.6, height), "#3c2c40", 4)
            m.box((0, 0, 2 * height - 1.2), (8.4, 8.4, 1.6), rgb("#80606c") * (1 + 0.12 * jitter), 2.6)
    m.draw(c, 0.5, 0)


def _pillar(c: Canvas) -> None:
    m, stone = Model(), "#b0b8d8"
    top = (48, 30)[c.frame]
    m.box((0, 0, 3), (13, 13, 3.5), "#8c96c0", 1.6)
    m.ball((0, 0, 8), (12, 12, 3), stone)
    m.cone((0, 0, 6), (0, 0, top), 8.6, 8, stone)
    for i in range(8):
        x, y = 7 * math.cos(i * math.pi / 4), 7 * math.sin(i * math.pi / 4)
        m.cone((x, y, 6), (x, y, top + 4 * c.frame * math.sin(i * 0.9)), 3.2, 3, stone)
    if c.frame:
        rock(m, (15, 3, 3), (5, 5, 5), stone, 2)
    else:
        m.ball((0, 0, top - 2), (11.5, 11.5, 2.6), "#d8b060")
        m.box((0, 0, top + 2), (11.5, 11.5, 3), stone, 1.6)
    c.shadow(23, x=3)
    m.draw(c, 0.6, 0.05)


def _urn(c: Canvas) -> None:
    m, clay = Model(0), ("#e0884c", "#cc6c48")[c.frame]
    m.cone((0, 0, 0), (0, 0, 5), 8, 6, clay)
    m.ball((0, 0, 13), (12, 12, 11.5), clay)
    m.cone((0, 0, 12), (0, 0, 16.5), 12.3, 11.9, ("#ffe0a8", "#3cb8b0")[c.frame])
    m.cone((0, 0, 29), (0, 0, 22), 8, 5, clay)
    m.ball((0, 0, 29), (5.4, 5.4, 0.6), "#3c2028")
    for side in (-1, 1):
        m.limb([(side * 6, 0, 26), (side * 12, 0, 25), (side * 11, 0, 18)], 1.8, 1.8, clay)
    c.shadow(14, x=2)
    m.draw(c)


def _crystal(c: Canvas) -> None:
    m = Model(20 + 140 * c.frame)
    rock(m, (0, 0, 0), (16, 16, 7), "#4a3c54", 1)
    for yaw, tilt, radius, height in (
        (0, 4, 8, 48),
        (10, 26, 6, 32),
        (165, 28, 6, 28),
        (85, 38, 4.6, 21),
        (265, 30, 5, 24),
    ):
        with m.at(yaw=yaw), m.at((tilt / 7, 0, 1), pitch=tilt):
            shard(m, radius, height, "#48e0dc" if height > 30 else "#28b8d0", 0.25)
    m.lamp((0, 0, 20), 26, "#40e0e0", 0.22)
    c.light(c.haze(0, 0, 35, 0.5), "#0c5c60")
    m.draw(c, 0.5, 0.4)


def _brazier(c: Canvas) -> None:
    m, iron, phase = Model(0), "#54485c", math.tau * c.frame / 4
    m.cone((0, 0, 0), (0, 0, 5), 10, 4, iron)
    m.cone((0, 0, 4), (0, 0, 13), 3.4, 3.4, iron)
    m.cone((0, 0, 19), (0, 0, 11), 11, 5, iron)
    m.cone((0, 0, 18), (0, 0, 20.5), 11.6, 11.6, "#d8983c")
    m.ball((0, 0, 20.5), (9, 9, 2), "#e8481c", 1)
    c.light(c.haze(0, 0, 46, 0.5) * (0.9 + 0.1 * math.sin(phase)), "#a85808")
    c.shadow(11)
    m.draw(c)
    for size, colour in ((1, "#ff6420"), (0.72, "#ffb430"), (0.42, "#fff4b0")):
        for x, height in ((-4, 13), (4, 14), (0, 21)):
            tip = (x * size * 1.4 + 2.5 * math.sin(phase + x), -21 - size * (height + 3 * math.cos(phase + x)))
            c.paint(c.stroke((x * size, -22), tip, size * (6.4 - abs(x) / 2), 0.6), colour)
    c.light(c.haze(0, -26, 24), "#582808")


PAINTERS: dict[str, Painter] = {
    painter.__name__[1:]: painter
    for painter in (_tree, _boulder, _hedge, _wall, _crag, _pillar, _urn, _crystal, _brazier)
}
