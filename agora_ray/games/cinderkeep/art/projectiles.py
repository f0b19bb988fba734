"""Shots in flight."""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import Canvas, Painter, blend, ramp
from agora_ray.games.cinderkeep.art.monsters import bone
from agora_ray.games.cinderkeep.art.noise import billows
from agora_ray.games.cinderkeep.art.solids import Model

HEIGHT = 18


def _arrow(c: Canvas) -> None:
    m = Model(c.heading)
    with m.at((0, 0, HEIGHT / 0.866)):
        m.cone((-12, 0, 0), (7, 0, 0), 0.9, 0.9, "#ffdc90", 0.6)
        m.cone((7, 0, 0), (14, 0, 0), 2.4, 0.3, "#ffffff", 0.7)
        m.cone((-13, 0, 0), (-6, 0, 0), 2.6, 0.8, "#3cf0b8", 0.6)
    c.shadow(6, 0.3, 0)
    m.draw(c, 0.6)


def _comet(colours: tuple[str, str, str], c: Canvas) -> None:
    dx, dy = math.cos(math.radians(c.heading)), math.sin(math.radians(c.heading)) / 2
    c.shadow(6, 0.3, 0)
    c.light(0.45 * c.haze(0, -HEIGHT, 14), colours[0])
    length, x, y = math.hypot(dx, dy), c.x - 3 * dx, c.y + HEIGHT - 3 * dy
    behind, across = -(x * dx + y * dy) / length, (y * dx - x * dy) / length
    tail = ramp(behind, -2, 14)
    heat = 1 - np.hypot(np.maximum(behind / (19 * length), -behind / 7), across / (7 - 2.5 * tail))
    heat += (0.1 + 0.28 * tail) * billows(behind / 6, across / 1.6, 3 * c.frame) * ramp(heat, -0.15, 0.1)
    c.paint(ramp(heat, 0, 0.2), blend(1.35 * heat - 0.1, *colours))


def _spark(c: Canvas) -> None:
    c.shadow(5, 0.25, 0)
    c.light(c.haze(0, -HEIGHT, 13), "#2078c0")
    c.paint(c.star(0, -HEIGHT, (10, 8, 6.5, 8)[c.frame]), "#7ce8ff")
    for angle in np.arange(5) * math.tau / 5 + c.frame:
        bolt = [
            (r * math.cos(angle + kink), r * math.sin(angle + kink) - HEIGHT)
            for r, kink in ((2, 0), (6, 0.4), (7, 0), (11, 0.2))
        ]
        for a, b in pairwise(bolt):
            c.line(a, b, 0.4, 0.3, "#c8f4ff")
    c.paint(c.disc(0, -HEIGHT, 3), "#ffffff")


def _bone(c: Canvas) -> None:
    m = Model(0)
    with m.at((0, 0, HEIGHT / 0.866), pitch=45 * c.frame):
        bone(m, 7)
    c.shadow(6, 0.3, 0)
    m.draw(c)


PAINTERS: dict[str, Painter] = {
    "arrow": _arrow,
    "firebolt": partial(_comet, ("#ff5418", "#ffb42c", "#fffad0")),
    "hex": partial(_comet, ("#c024c8", "#ff6ce0", "#e4ffd8")),
    "spark": _spark,
    "bone": _bone,
}
