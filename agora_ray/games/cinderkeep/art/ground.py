"""Floors and what lies flat on them.

Whatever reaches a tile's edge repeats once per tile and is the same in every variant, so any mix is seamless.
"""

from functools import partial

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import Canvas, Painter, blend, ramp, scatter

TAU = 2 * np.pi


def _square(c: Canvas) -> np.ndarray:
    return np.maximum(np.abs(c.u), np.abs(c.v))


def _swell(c: Canvas, seed: float) -> np.ndarray:
    """Broad waves from about -1 to 1 that repeat with the tiles."""
    waves = ((1, 0), (0, 1), (1, 1), (2, -1), (1, 2), (1, -2))
    return np.sum([np.sin(TAU * (a * c.u + b * c.v) + seed * (i + 1) ** 2) for i, (a, b) in enumerate(waves)], 0) / 4


def _cells(c: Canvas, seeds: tuple[tuple[float, float], ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Repeating plates: the distance to the edge, the plate's seed, and how far up-screen of it the point is."""
    points = np.array([(u + i, v + j) for u, v in seeds for i in (-1, 0, 1) for j in (-1, 0, 1)])
    distance = np.hypot(c.u[..., None] - points[:, 0], c.v[..., None] - points[:, 1])
    nearest, order = distance.argmin(-1), np.sort(distance)
    return order[..., 1] - order[..., 0], nearest // 9, points[nearest].sum(-1) - c.u - c.v


def _tuft(c: Canvas, x: float, y: float, colour: str) -> None:
    c.paint(0.4 * c.disc(x + 1, y + 0.5, 5, 0.45, 2), "#3c7c40")
    for lean, height in ((-3.6, 3.4), (0, 5), (3.6, 3.6)):
        c.paint(0.8 * c.stroke((x + lean / 3, y), (x + lean, y - height), 1.6, 0.8), colour)


def _grass(c: Canvas) -> None:
    own = _swell(c, 2.1 + 1.7 * c.frame) * ramp(_square(c), 0.5, 0.25)
    c.paint(np.ones_like(c.x), blend(0.5 + 0.12 * _swell(c, 0.9) + 0.36 * own, "#4c9446", "#60a84a", "#7cba52"))
    tufts = (((-14, 3), (12, -2)), ((4, 9),), (), ((-3, -5), (17, 4), (-9, 8)))[c.frame]
    for i, (x, y) in enumerate(tufts):
        _tuft(c, x, y, "#40883f" if (i + c.frame) % 2 else "#90cc5c")


def _flagstone(c: Canvas) -> None:
    whole, low, high = (-0.5, 0.5), (-0.5, 0.0), (0.0, 0.5)
    slabs = (
        ((low, low), (low, high), (high, low), (high, high)),
        ((whole, low), (low, high), (high, high)),
        ((low, whole), (high, low), (high, high)),
        ((whole, high), (low, low), (high, low)),
    )[c.frame]
    c.paint(np.ones_like(c.x), "#41486e")
    for i, ((u0, u1), (v0, v1)) in enumerate(slabs):
        far, near = np.minimum(c.u - u0, c.v - v0), np.minimum(u1 - c.u, v1 - c.v)
        du, dv = np.minimum(c.u - u0, u1 - c.u), np.minimum(c.v - v0, v1 - c.v)
        inside = 0.1 - np.hypot(np.maximum(0.1 - du, 0), np.maximum(0.1 - dv, 0))
        tone = 0.38 + 0.07 * ((3 * i + c.frame) % 4) + 0.07 * _swell(c, c.frame + i + 1)
        tone += 0.24 * ramp(far, 0.13, 0.04) - 0.2 * ramp(near, 0.12, 0.02)
        c.paint(ramp(inside, 0, 0.05), blend(tone, "#40486e", "#58638e", "#7886b0"))
    if c.frame == 3:
        c.paint(0.3 * c.disc(-12, 3, 8, 0.5, 4), "#4c8c84")


def _basalt(c: Canvas) -> None:
    middle = ((0.0, 0.03), (0.06, -0.05), (-0.06, 0.0), (0.02, 0.08))[c.frame]
    rim = ((0.42, 0.3), (-0.1, 0.47), (0.46, -0.2))
    shared, own = (_cells(c, (*rim, centre)) for centre in ((0.0, 0.0), middle))
    tones = [
        0.22 + ramp(edge, 0.01, 0.15) * (0.3 + 0.3 * rise + np.array([0, 0.08, -0.05, lift])[plate])
        for (edge, plate, rise), lift in ((shared, 0), (own, (0.16, -0.08, 0.04, 0.1)[c.frame]))
    ]
    tone = tones[0] + ramp(_square(c), 0.5, 0.35) * (tones[1] - tones[0])
    c.paint(np.ones_like(c.x), blend(tone, "#382a36", "#524048", "#75595a"))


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


def _path(c: Canvas) -> None:
    depth = _depth(c, 0.36, 0.05)
    tone = 0.62 + 0.17 * _swell(c, 1.3) - 0.4 * ramp(depth, 0.13, 0)
    c.paint(ramp(depth, 0, 0.05), blend(tone, "#9c8448", "#cfab6c", "#e6c888"))
    for x, y in scatter(2, c.facing * 1.3):
        c.paint(0.5 * c.disc(17 * x + 1, 8 * y + 1, 3.6, 0.6), "#a07c4c")
        c.paint(0.8 * c.disc(17 * x, 8 * y, 3.2, 0.6), "#eed8a8")


def _mud(c: Canvas) -> None:
    depth = _depth(c, 0.4, 0.06)
    wet = (0.55 + 0.4 * _swell(c, 2.6)) * ramp(depth, 0, 0.2)
    c.paint(ramp(depth, 0, 0.06), blend(wet, "#80683c", "#6c4e32", "#503828"))
    c.paint(0.5 * ramp(wet, 0.74, 0.86), "#8c8480")


def _pond(c: Canvas) -> None:
    depth, water = _depth(c, 0.32, 0.035), _far_bank(c, 0.32, 0.035, 0.05)
    c.paint(ramp(depth, -0.01, 0.03), blend(ramp(depth, 0, 0.12), "#b8a866", "#7a5c3c"))
    tone = ramp(water, 0.0, 0.16) * (0.9 + 0.1 * _swell(c, 0.7))
    c.paint(ramp(water, 0.025, 0.06), blend(tone, "#c8f4ec", "#52bede", "#2c8cd4"))
    for x, y in ((-13, 1), (9, -4), (7, 7)):
        c.paint(0.45 * c.disc(x, y, 6, 0.25, 2.5) * ramp(water, 0.1, 0.2), "#a4e4f8")
    if c.facing in (3, 6, 13, 14):
        c.paint(c.disc(-2, 2, 6.5, 0.52), "#5cc05c")
        c.paint(c.disc(-1, 0, 2.6, 0.8), "#ffb4d4")


def _lava(c: Canvas) -> None:
    depth, melt = _depth(c, 0.32, 0.035), _far_bank(c, 0.32, 0.035, 0.04)
    c.paint(ramp(depth, -0.01, 0.03), blend(ramp(depth, 0, 0.12), "#4a2428", "#a82c1c"))
    edge, _, _ = _cells(c, ((0.1, 0.15), (-0.35, -0.2), (0.3, -0.36)))
    heat = (0.58 + 0.26 * ramp(edge, 0.22, 0) + 0.16 * _swell(c, 1.9)) * ramp(melt, -0.08, 0.13)
    c.paint(ramp(melt, 0.025, 0.07), blend(heat, "#b02018", "#f04c14", "#ff901c", "#ffe466"))


def _carpet(c: Canvas) -> None:
    depth = _depth(c, 0.2, 0)
    c.paint(ramp(depth, 0, 0.03), "#5c1c3c")
    c.paint(ramp(depth, 0.03, 0.06), "#d49c48")
    c.paint(ramp(depth, 0.1, 0.13), blend(0.5 + 0.3 * _swell(c, 1.1), "#7c2244", "#962c4c"))
    motif = np.abs(c.u) + np.abs(c.v)
    c.paint(0.7 * ramp(np.abs(motif - 0.24), 0.07, 0.03), "#b4484e")
    c.paint(0.8 * ramp(motif, 0.11, 0.07), "#d49c48")


def _flowers(c: Canvas) -> None:
    for i, (x, y) in enumerate(scatter(5, 1 + 2 * c.frame)):
        x, y = 22 * x, 10 * y
        c.paint(0.7 * c.disc(x + 1, y + 2.5, 5, 0.55), "#3a8040")
        for dx, dy in ((0, -2), (2.3, -0.5), (1.5, 1.6), (-1.5, 1.6), (-2.3, -0.5)):
            c.paint(c.disc(x + dx, y + dy - 1, 1.7), (("#fffaf0", "#ffe468"), ("#ff9cc4", "#c4b4ff"))[c.frame][i % 2])
        c.paint(c.disc(x, y - 1, 1.4), "#ffb830")


def _shards(c: Canvas) -> None:
    for i, (x, y) in enumerate(scatter(6, 2.0 * c.frame)):
        x, y, tilt = 17 * x, 8 * y, i % 3 - 1
        c.paint(0.5 * c.stroke((x - 1, y + 2), (x + 4, y + 2 + tilt), 2.8, 1.6), "#282844")
        c.paint(c.stroke((x - 2, y), (x + 3, y + 2 * tilt), 2.7, 1.1), ("#d8844c", "#a85c38")[i % 2])


def _embers(c: Canvas) -> None:
    bed = ramp(_depth(c, 0.3, 0.03), -0.01, 0.14)
    edge, _, rise = _cells(c, tuple((0.52 * x, 0.52 * y) for x, y in scatter(9, 2.0 * c.frame)))
    c.paint(bed, blend(bed * (0.6 + 0.4 * c.haze(0, 0, 34, 0.5)), "#801c1c", "#e8401c", "#ffb83c"))
    c.paint(bed * ramp(edge, 0.03, 0.1), blend(0.5 - 2 * rise, "#381c24", "#8c2820"))
    for x, y in scatter(3, 1.0 + c.frame):
        c.paint(c.stroke((17 * x, 7 * y + 2), (17 * x + 1, 7 * y - 5), 2.8, 0.5), "#ff9424")
        c.paint(c.disc(17 * x, 7 * y + 1.5, 1.6), "#fff098")


def _tile(painter: Painter, c: Canvas) -> None:
    painter(c)
    # Floors and covers overlap their neighbours by the same margin, so a cover hides all of the floor beneath it.
    c.pixels *= (_square(c) < 0.525)[..., None]


PAINTERS: dict[str, Painter] = {
    painter.__name__[1:]: partial(_tile, painter)
    for painter in (_grass, _flagstone, _basalt, _path, _mud, _pond, _lava, _carpet, _flowers, _shards, _embers)
}
