"""Shots in flight."""

import math
from functools import partial

from agora_ray.games.cinderkeep.art.canvas import Canvas, Painter
from agora_ray.games.cinderkeep.art.monsters import bone
from agora_ray.games.cinderkeep.art.solids import Model

HEIGHT = 18


def _arrow(c: Canvas) -> None:
    m = Model(c.heading)
    with m.at((0, 0, HEIGHT / 0.866)):
        m.cone((-12, 0, 0), (7, 0, 0), 1.5, 1.5, "#ffdc90", 0.6)
        m.cone((5, 0, 0), (14, 0, 0), 3.6, 0.3, "#ffffff", 0.7)
        m.cone((-13, 0, 0), (-5, 0, 0), 3.6, 1.2, "#3cf0b8", 0.6)
    c.shadow(6, 0.3, 0)
    m.draw(c, 0.6)


def _comet(colours: tuple[str, str, str], c: Canvas) -> None:
    dx, dy = math.cos(math.radians(c.heading)), math.sin(math.radians(c.heading)) / 2
    flicker = 2 * c.frame - 1
    c.shadow(6, 0.3, 0)
    c.light(0.45 * c.haze(0, -HEIGHT, 18), colours[0])
    for size, colour in zip((1, 0.72, 0.42), colours, strict=True):
        tail = (-15 * size * dx, -HEIGHT - 17 * size * dy + 2 * flicker * size)
        c.paint(c.stroke((3 * dx, 3 * dy - HEIGHT), tail, size * (6.8 + 0.4 * flicker), 1), colour)


def _spark(c: Canvas) -> None:
    c.shadow(5, 0.25, 0)
    c.light(c.haze(0, -HEIGHT, 13), "#2078c0")
    c.paint(c.star(0, -HEIGHT, (10, 8, 6.5, 8)[c.frame]), "#7ce8ff")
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
