"""The three floors, each in four variants."""

import math

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import Canvas, blend, ramp
from agora_ray.games.cinderkeep.art.terrain import own, pebble, plates, relief, shared, square, strewn, varied

GREENS = ("#324822", "#506c30", "#728c3e", "#a4ac58")

# Each slab's bounds in sixths of a tile: from u, to u, from v, to v.
_SLABS = (
    ((0, 3, 0, 2), (3, 6, 0, 3), (0, 3, 2, 6), (3, 6, 3, 6)),
    ((0, 4, 0, 2), (4, 6, 0, 4), (2, 6, 4, 6), (0, 2, 2, 6), (2, 4, 2, 4)),
    ((0, 2, 0, 3), (2, 6, 0, 4), (0, 2, 3, 6), (2, 4, 4, 6), (4, 6, 4, 6)),
    ((0, 3, 0, 3), (3, 6, 0, 2), (3, 6, 2, 4), (0, 3, 3, 6), (3, 6, 4, 6)),
)


def grass(c: Canvas) -> None:
    lush = varied(c, 3) + 0.5 * varied(c, 7)
    c.paint(np.ones_like(c.x), blend(0.3 + 0.09 * lush + 0.09 * own(c, 36), *GREENS))
    c.paint(0.5 * ramp(lush + 0.4 * own(c, 24), -0.6, -1.2), "#62552f")
    for x, y, size, _ in strewn(c, (2, 0, 5, 1)[c.frame], 12, 0):
        if abs(x) / 40 + abs(y) / 20 < 0.85:
            pebble(c, x, y, 1.2 + 1.2 * size, "#8c8a76")
    for x, y, tone, lean in strewn(c, 620, 1):
        local = c.read(lush, x, y)
        if local > -0.8:
            tip = (x + 3.4 * lean - 1.3, y - 2.2 - 1.8 * tone)
            c.line((x, y), tip, 0.45, 0.05, blend(np.array(0.16 + 0.56 * tone**1.5 + 0.13 * local), *GREENS))
    for x, y in (((-12, 2),), ((9, -3), (-4, 9)), (), ((15, 3),))[c.frame]:
        (_clover if c.frame % 2 else _tuft)(c, x, y)


def _tuft(c: Canvas, x: float, y: float) -> None:
    c.dot(x + 1, y, 4, GREENS[0], 0.45, 0.5)
    for i in range(9):
        lean = (i * 4 % 9 - 4) / 4
        tip = (x + 5 * lean, y - 6.5 + 3 * abs(lean))
        c.line((x + 1.5 * lean, y), tip, 0.55, 0.1, blend(np.array(0.35 + 0.06 * i), *GREENS))


def _clover(c: Canvas, x: float, y: float) -> None:
    for dx, dy in np.random.default_rng(int(abs(x))).normal(0, (4, 1.8), (7, 2)):
        c.dot(x + dx + 0.4, y + dy + 0.7, 1.8, GREENS[0], 0.7, 0.5)
        for angle in (0.5, 2.6, 4.7):
            c.dot(x + dx + math.cos(angle), y + dy + 0.7 * math.sin(angle), 0.8, "#5c8c48", 0.8)


def flagstone(c: Canvas) -> None:
    rng, grain, stain = np.random.default_rng(c.frame + 5), own(c, 40), own(c, 4) + 0.5 * own(c, 11)
    inside, tint, slope = np.full_like(c.x, -1), np.ones((*c.x.shape, 3)), np.zeros_like(c.x)
    for u0, u1, v0, v1 in np.array(_SLABS[c.frame]) / 6 - 0.5:
        du, dv = np.minimum(c.u - u0, u1 - c.u), np.minimum(c.v - v0, v1 - c.v)
        corner = rng.uniform(0.05, 0.09)
        depth = np.minimum(np.minimum(du, dv), (du + dv - corner) * 0.7)
        mine = depth > inside
        inside[mine], slope[mine] = depth[mine], rng.uniform(-1, 1)
        tint[mine] = rng.uniform(0.9, 1.1) * (1 + rng.uniform(-0.035, 0.035) * np.array([1, 0.2, -1]))
    # Chips bite into the slabs' edges, and cracks run across some of them.
    inside -= 0.03 * ramp(own(c, 12, 1), 0.3, 1) + 0.003 * grain
    wander = own(c, 2, 2) + 0.14 * own(c, 12, 2) + slope
    gap = np.abs(wander) / (np.hypot(*np.gradient(wander)) + 0.01)
    crack = ramp(gap, 0.9, 0.2) * ramp(slope, -0.1, 0)
    height = ramp(inside, 0, 0.045) - 0.45 * crack + 0.16 * ramp(stain + slope, 0.1, 0.25) + 0.07 * grain
    tone = 0.52 + 0.06 * stain + 0.035 * grain + 0.5 * relief(height) - 0.24 * crack - 0.07 * ramp(inside, 0.1, 0)
    c.paint(np.ones_like(c.x), blend(0.5 + 0.4 * grain, "#2a292c", "#44413f"))
    c.paint(ramp(inside, 0.002, 0.018), blend(tone, "#30313a", "#666872", "#a2a2a4") * tint)
    damp = varied(c, 2, 3) + (-0.3, 0.1, -0.5, 0.2)[c.frame] * ramp(square(c), 0.5, 0.4)
    moss = ramp(damp - 9 * np.maximum(inside, 0) + 0.4 * own(c, 28, 4), 0.25, 0.7)
    c.paint(0.75 * moss, blend(0.5 + 0.5 * grain, "#34442c", "#62743e"))


def basalt(c: Canvas) -> None:
    (edge, plate), (fine, _) = plates(c, 4, 7), plates(c, 9, 2)
    grain, gape = own(c, 40), varied(c, 3, 1)
    crack = ramp(edge, 0.022 + 0.008 * gape, 0.002) * ramp(gape, -0.9, 0.1)
    hairline = ramp(fine, 0.012, 0) * ramp(varied(c, 3, 2), 0, 0.6)
    ledges = ramp(varied(c, 7, 3) + 0.2 * shared(c, 20), 0, 0.2)
    height = -0.7 * crack - 0.25 * hairline + 0.14 * ledges + 0.1 * grain
    tone = 0.5 + 0.04 * plate + 0.06 * varied(c, 3, 4) + 0.04 * grain + 0.5 * relief(height)
    c.paint(np.ones_like(c.x), blend(tone - 0.3 * crack - 0.12 * hairline, "#2c2222", "#5c4e4a", "#8c7c70"))
    c.paint(0.3 * ramp(varied(c, 3, 5) + 0.4 * grain, 0.3, 1), "#7a5640")
    for x, y, size, tone in strewn(c, 12, 3, 0.06):
        pebble(c, x, y, 0.7 + 1.5 * size**3, blend(np.array(tone), "#483c3c", "#7c6c66"))
