"""What lies flat on the floors, and the painters of all ground tiles."""

import math
from functools import partial

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import Canvas, Painter, blend, ramp, rgb, scatter
from agora_ray.games.cinderkeep.art.floors import GREENS, basalt, flagstone, grass
from agora_ray.games.cinderkeep.art.terrain import own, pebble, plates, relief, shared, square, strewn, varied

TAU = 2 * np.pi


def _depth(c: Canvas, rounding: float, wobble: float) -> np.ndarray:
    """How far inside a joining cover's open sides a point lies, in tiles.

    A tile knows nothing of its diagonal neighbours, so banks swing out to its corners, where they meet any other bank.
    """
    gaps = []
    for bit, (across, along) in enumerate(((c.u, c.v), (c.v, c.u), (-c.u, c.v), (-c.v, c.u))):
        inset = wobble * np.cos(np.pi * along) ** 2 * (1 + 0.6 * np.sin(TAU * along + 2 * bit))
        gaps.append(np.ones_like(across) if c.facing >> bit & 1 else 0.5 - across - inset)
    u, v = np.minimum(gaps[0], gaps[2]), np.minimum(gaps[1], gaps[3])
    return rounding - np.hypot(np.maximum(rounding - u, 0), np.maximum(rounding - v, 0))


def _far_bank(c: Canvas, rounding: float, wobble: float, drop: float) -> np.ndarray:
    """The depth as seen `drop` tiles below the ground, where the far bank's face hides the surface."""
    sunk = Canvas(c.look, c.facing | 3, c.frame)
    sunk.u, sunk.v = c.u - drop, c.v - drop
    return np.minimum(_depth(sunk, rounding, wobble), _depth(c, rounding, wobble))


def _verge(c: Canvas, depth: np.ndarray) -> None:
    """Blades of grass that lean over a cover's edge."""
    for x, y, tone, lean in strewn(c, 330, 5):
        if -0.02 < c.read(depth, x, y) < 0.05:
            tip = (x + 3.4 * lean - 1.5, y - 2.2 - 2 * tone)
            c.line((x, y), tip, 0.5, 0.05, blend(np.array(0.2 + 0.5 * tone), *GREENS))


def _path(c: Canvas) -> None:
    depth, grain = _depth(c, 0.36, 0.05), own(c, 40)
    # Cart ruts follow the verges, so they join up wherever the path does.
    rut = ramp(np.abs(depth - 0.27 + 0.02 * shared(c, 4)), 0.06, 0.01) * ramp(varied(c, 3, 2), -0.8, 0.4)
    rut *= ramp(square(c), 0.52, 0.4) if c.facing.bit_count() > 2 else 1
    height = 0.13 * grain + 0.2 * varied(c, 12) - 0.5 * rut
    tone = 0.55 + 0.08 * varied(c, 4) + 0.05 * grain + 0.5 * relief(height) - 0.13 * rut - 0.25 * ramp(depth, 0.14, 0)
    c.paint(ramp(depth + 0.025 * shared(c, 18), 0, 0.05), blend(tone, "#54442a", "#927850", "#c4ac7c"))
    for x, y, size, tone in strewn(c, 60, 2, 0.06):
        if c.read(depth, x, y) > 0.05:
            pebble(c, x, y, 0.6 + 1.7 * size**5, blend(np.array(tone), "#7c6c54", "#a09884", "#c4b490"))
    _verge(c, depth)


def _mud(c: Canvas) -> None:
    depth, grain = _depth(c, 0.4, 0.06), own(c, 36)
    level = varied(c, 4, 6) + 0.35 * varied(c, 11) + 1.2 * ramp(depth, 0.25, 0)
    height = np.maximum(level + 0.13 * grain, -0.5)
    tone = 0.42 + 0.14 * level + 0.6 * relief(height)
    c.paint(ramp(depth + 0.025 * shared(c, 16), 0, 0.06), blend(tone, "#30241a", "#54402a", "#7c6644"))
    c.paint(0.8 * ramp(level, -0.45, -0.6), blend(0.5 - c.y / 90 + 2 * relief(level), "#3c3c38", "#646c6c"))
    for x, y, size, _ in strewn(c, 12, 4, 0.06):
        if c.read(depth, x, y) > 0.05:
            pebble(c, x, y, 0.7 + size, "#70604a")
    _verge(c, depth)


def _pond(c: Canvas) -> None:
    depth, water = _depth(c, 0.32, 0.035), _far_bank(c, 0.32, 0.035, 0.05) + 0.008 * shared(c, 12)
    c.paint(ramp(depth, -0.01, 0.02), blend(ramp(depth, 0, 0.1) + 0.3 * own(c, 30), "#7c7048", "#403020"))
    shallow = ramp(water, 0.18, 0.02)
    ripple = np.sin(TAU * 7 * (c.u + c.v) + 3.2 * varied(c, 5, 1))
    tone = 0.3 + 0.3 * shallow + 0.07 * varied(c, 3) + 0.05 * ripple
    wet = ramp(water, 0.03, 0.05)
    c.paint(wet, blend(tone, "#1c4058", "#30687c", "#6c9488"))
    c.paint(0.4 * wet * ramp(ripple, 0.7, 1) * ramp(varied(c, 7, 2), 0, 0.7), "#b0d8dc")
    c.paint(0.45 * ramp(np.abs(water - 0.05), 0.016, 0.004) * ramp(shared(c, 9, 3), -0.6, 0.4), "#c8e0d8")
    for x, y, size, tone in strewn(c, 110, 6, 0.06):
        if 0.01 < c.read(depth, x, y) < 0.06:
            pebble(c, x, y, 0.9 + 1.5 * size**2, blend(np.array(tone), "#686458", "#a09c88"))
    for x, y, size in ((-4, 2, 4.6), (5, -1, 3.2), (4, 5, 2.6)) if c.facing in (3, 6, 13, 14) else ():
        c.dot(x + 0.6, y + 0.8, size, "#14303c", 0.52, 0.6)
        bearing = np.arctan2(2 * (c.y - y), c.x - x)
        leaf = blend(0.5 + 0.3 * np.sin(9 * bearing), "#48783c", "#78a450")
        c.paint(c.disc(x, y, size, 0.52) * ramp(np.abs(bearing - size / 3), 0.15, 0.3), leaf)
        if size > 4:
            _blossom(c, x - 1, y - 1.5, "#f0c0d0")
    _verge(c, depth + 0.025)


def _lava(c: Canvas) -> None:
    depth, melt = _depth(c, 0.32, 0.035), _far_bank(c, 0.32, 0.035, 0.04) + 0.014 * shared(c, 12)
    grain = own(c, 34)
    c.paint(ramp(depth, -0.01, 0.03), blend(ramp(depth, 0, 0.13) + 0.2 * grain, "#2c1c1c", "#481c14", "#b0340c"))
    (edge, plate), molten = plates(c, 4, 4), ramp(melt, 0.035, 0.06)
    flow = varied(c, 3, 1)
    heat = 0.52 + 0.12 * flow + 0.08 * np.sin(9 * flow + 3 * varied(c, 6)) + 0.24 * ramp(edge, 0.035, 0) + 0.03 * grain
    c.paint(molten, blend(heat * ramp(melt, -0.1, 0.15), "#8c1808", "#dc400c", "#fc8c18", "#ffe070"))
    # Rafts of crust float where the flow is cool, and glow at their rims.
    raft = edge - 0.006 - 0.12 * ramp(flow + 0.3 * plate + 1.5 * ramp(melt, 0.05, 0.3), 0.6, 2.6)
    crust = ramp(raft, -0.01, 0.07) + 0.16 * grain
    c.paint(molten * ramp(raft, -0.012, 0.014), blend(crust * 0.85, "#e8540c", "#a82808", "#641c10", "#38201c"))


def _carpet(c: Canvas) -> None:
    depth = _depth(c, 0.2, 0)
    gold, motif = "#b08c48", np.abs(c.u) + np.abs(c.v)
    c.paint(0.5 * ramp(depth, -0.015, 0.01), "#18141c")
    c.paint(ramp(depth, 0.005, 0.02), "#74222c")
    field = ramp(depth, 0.17, 0.18)
    lattice = np.abs(np.sin(TAU * 4 * (c.u + c.v)) * np.sin(TAU * 4 * (c.u - c.v)))
    c.paint(0.5 * field * ramp(lattice, 0.5, 0.8), "#541824")
    petals = np.hypot(c.u, c.v) / (1 + 0.22 * np.cos(8 * np.arctan2(c.v, c.u)))
    c.paint(field * ramp(motif, 0.3, 0.285), "#34243c")
    c.paint(0.8 * field * ramp(np.abs(motif - 0.3), 0.022, 0.008), gold)
    c.paint(ramp(petals, 0.125, 0.11), "#943438")
    c.paint(0.8 * ramp(np.abs(petals - 0.12), 0.016, 0.004) + 0.9 * ramp(petals, 0.05, 0.035), gold)
    border = ramp(np.abs(depth - 0.1), 0.06, 0.05)
    c.paint(border, "#34243c")
    c.paint(0.8 * border * ramp(np.abs(depth - 0.1 - 0.025 * np.sin(TAU * 6 * (c.u + c.v))), 0.016, 0.005), gold)
    c.paint(0.9 * ramp(np.abs(np.abs(depth - 0.1) - 0.06), 0.016, 0.006), gold)
    weave = np.sin(TAU * 20 * c.u) * np.sin(TAU * 20 * c.v)
    c.pixels[..., :3] *= (1 + 0.07 * weave + 0.06 * own(c, 36) + 0.09 * varied(c, 4))[..., None]


def _blossom(c: Canvas, x: float, y: float, colour: str) -> None:
    for angle in np.arange(5) * TAU / 5 + x:
        c.dot(x + 1.3 * math.cos(angle), y + math.sin(angle), 0.85, colour)
    c.dot(x, y, 0.65, "#d89828")


def _flowers(c: Canvas) -> None:
    rng = np.random.default_rng(c.frame)
    for i, (x, y) in enumerate(scatter(9, 1 + 2 * c.frame)):
        x, y, height = 21 * x + rng.normal(0, 2), 9 * y + 2 + rng.normal(), rng.uniform(3, 5.5)
        c.dot(x + 1, y, 2.6, GREENS[0], 0.5, 0.5)
        for dx, dy in ((0, height), (-2.6, 2), (2.6, 2.4)):
            c.line((x, y), (x + dx, y - dy), 0.5, 0.3, GREENS[2])
        _blossom(c, x, y - height, (("#e8e4d4", "#e0c450"), ("#cc7890", "#9c94d4"))[c.frame][i % 3 // 2])


def _shards(c: Canvas) -> None:
    rng = np.random.default_rng(c.frame)
    for i, (x, y) in enumerate(scatter(14, 2.0 * c.frame)):
        size, angles = 3 - 0.16 * i, rng.uniform(0, TAU) + np.array([0, 1.9, 3.3, 4.7]) + rng.normal(0, 0.25, 4)
        clay = rgb("#ac6c44") * rng.uniform(0.8, 1.15)
        for drop, opacity, colour in ((1.6, 0.5, "#18141c"), (0.8, 1, clay * 0.6), (0, 1, clay)):
            dx, dy = c.x - 18 * x, 1.6 * (c.y - 8 * y - drop)
            outside = np.max([dx * math.cos(angle) + dy * math.sin(angle) for angle in angles], 0) - size
            c.paint(opacity * ramp(outside, 0.5, -0.5), colour)
        c.paint(0.7 * ramp(outside, 0, -0.8) * ramp(np.abs(dy - dx / 2), 0.9, 0.3) * (i % 2), "#482c20")


def _embers(c: Canvas) -> None:
    bed = ramp(0.46 - np.hypot(c.u, c.v) + 0.05 * own(c, 6), 0, 0.2)
    (edge, plate), grain = plates(c, 9, 8), own(c, 36)
    c.paint(0.7 * ramp(bed, 0, 0.3), "#241818")
    c.paint(ramp(bed, 0.1, 0.6), blend(bed * (0.75 + 0.3 * own(c, 5, 1)), "#601410", "#e0400c", "#ffb840"))
    coal = ramp(edge, 0.004, 0.03)
    tone = 0.45 + 0.3 * plate * bed - 0.9 * relief(coal) + 0.15 * grain
    c.paint(ramp(bed, 0, 0.3) * ramp(edge, 0.005, 0.018), blend(tone, "#504240", "#301c1c", "#a42c10"))
    for x, y in scatter(4, 1.0 + c.frame):
        c.line((15 * x, 6 * y + 1), (15 * x + 1, 6 * y - 5), 1.6, 0.1, "#ff8420")
        c.line((15 * x, 6 * y + 1), (15 * x + 0.4, 6 * y - 2), 0.8, 0.1, "#ffe890")


def _tile(painter: Painter, c: Canvas) -> None:
    painter(c)
    # Floors and covers overlap their neighbours by the same margin, so a cover hides all of the floor beneath it.
    c.pixels *= (square(c) < 0.52)[..., None]


PAINTERS: dict[str, Painter] = {
    painter.__name__.lstrip("_"): partial(_tile, painter)
    for painter in (grass, flagstone, basalt, _path, _mud, _pond, _lava, _carpet, _flowers, _shards, _embers)
}
