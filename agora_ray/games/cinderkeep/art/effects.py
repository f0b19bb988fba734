"""Blows, spells and the portal."""

import math

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import TILE, Canvas, Painter, blend, ramp, scatter
from agora_ray.games.cinderkeep.art.materials import stone, wood
from agora_ray.games.cinderkeep.art.noise import billows
from agora_ray.games.cinderkeep.art.scenery import rock, shard
from agora_ray.games.cinderkeep.art.solids import Model


def _circle(count: int, radius: float, phase: float = 0.0) -> list[tuple[float, float]]:
    """Screen points round a circle on the ground of `radius` tiles, the furthest first."""
    angles = sorted((math.tau * i / count + phase for i in range(count)), key=math.sin)
    return [(TILE * radius * math.cos(angle), TILE * radius * math.sin(angle) / 2) for angle in angles]


def _wave(c: Canvas, radius: float, width: float, *colours: str) -> None:
    """A ring on the ground with a crisp front and a streaky wake that fades inwards."""
    distance, bearing = c.polar()
    streaks = billows(11 * np.cos(bearing), 11 * np.sin(bearing), 0.3 * c.frame)
    wake = ramp(distance + 0.22 * streaks * (radius - distance + 0.1), radius - width, radius) ** 1.5
    front = ramp(distance + 0.012 * streaks, radius + 0.015, radius - 0.015)
    c.paint(front * (0.08 + 0.82 * wake), blend(wake, *colours))


def _sparks(c: Canvas, count: int, y: float, reach: float, length: float, colour: str) -> None:
    """Streaks that fly outwards from a point above the anchor, along the same lines in every frame."""
    for i, pace in enumerate(np.random.default_rng(count).uniform(0.65, 1, count)):
        dx, dy, far = math.cos(2.4 * i), 0.85 * math.sin(2.4 * i), reach * pace
        c.line(((far - length) * dx, y + (far - length) * dy), (far * dx, y + far * dy), 0.15, 0.65, colour)


def _crescent(c: Canvas, radius: float, tip: float, span: float) -> None:
    """A blade's trail, which ends at the bearing `tip`."""
    distance, bearing = c.polar(12)
    behind = (tip - bearing) % math.tau / span
    width = 0.52 * ramp(behind, 0, 0.16) * ramp(behind, 1.15, 0.2) + 1e-3
    across = (radius - distance) / width
    mask = ramp(distance, radius, radius - 0.04) * ramp(across, 1.1, 0.4) * ramp(behind, 1, 0.6)
    streaks = ramp(billows(26 * distance, 1.5 * behind, 0), -0.7, 0.5)
    c.paint(0.95 * mask * (1 - (1 - streaks) * ramp(across, 0.05, 0.5)), blend(across, "#ffffff", "#e0f6ff", "#58a8ff"))


def _slash(c: Canvas) -> None:
    # The sword travels from the body's right to its left, so the trail is drawn mirrored.
    c.u, c.v = c.v, c.u
    ahead = math.pi / 2 - math.tau * c.facing / 8
    _crescent(c, (0.76, 0.85, 0.85)[c.frame], ahead + (0.4, 1.2, 1.3)[c.frame], (1.6, 2.5, 1.4)[c.frame])
    c.pixels *= (1, 1, 0.55)[c.frame]


def _whirlwind(c: Canvas) -> None:
    for blade in (0, math.pi):
        _crescent(c, (0.8, 0.95, 1, 1)[c.frame], blade + 1.1 * c.frame, 2.9)
    c.pixels *= (1, 1, 0.9, 0.5)[c.frame]


_SPREAD, _FADE = (0.4, 0.72, 0.92, 1, 1), (1, 1, 1, 0.75, 0.35)


def _nova(c: Canvas) -> None:
    radius, m = 1.4 * _SPREAD[c.frame], Model(0)
    _wave(c, radius, 0.55, "#3c8cf0", "#78d4ff", "#f0ffff")
    for i in range(36):
        with m.at(yaw=10 * i), m.at((TILE * radius * (0.82 - 0.05 * (i % 3)), 0, 0), pitch=15 + 8 * (i % 4)):
            size = 1 - 0.6 * (i * 0.618 % 1)
            shard(m, 3.4 * size, (9, 14, 18, 15, 8)[c.frame] * size, "#c0f0ff", 0.45)
    m.draw(c, 0.25)
    c.pixels *= _FADE[c.frame]


def _mend(c: Canvas) -> None:
    radius = 1.4 * _SPREAD[c.frame]
    _wave(c, radius, 0.3, "#80f090", "#90f8a0", "#fff8b8")
    distance, bearing = c.polar()
    # Two rings with a plait between them.
    plait = 0.05 * np.sin(12 * bearing + c.frame)
    lines = np.min([np.abs(distance - 0.7 * radius - radius * offset) for offset in (-0.07, 0.07, plait, -plait)], 0)
    c.paint(0.75 * ramp(lines, 0.02, 0.004), "#e8f8b0")
    for x, y in _circle(8, radius * 0.68, 0.15 * c.frame):
        _cross(c, x, y - 3 - 3 * c.frame, 3.4)
    c.pixels *= _FADE[c.frame]


def _cross(c: Canvas, x: float, y: float, size: float) -> None:
    c.light(c.haze(x, y, 2.4 * size), "#208030")
    for dx, dy in ((size, 0), (0, size)):
        c.paint(c.stroke((x - dx, y - dy), (x + dx, y + dy), 1, 1), "#eaffd8")


def _quake(c: Canvas) -> None:
    radius, m = 1.4 * _SPREAD[c.frame], Model(0)
    _wave(c, radius, 0.5, "#901c18", "#f85818", "#ffd858")
    distance, bearing = c.polar()
    crack = np.abs(np.sin(3.5 * (bearing + 0.16 * billows(7 * c.u, 7 * c.v, 0)))) * distance
    c.paint(
        ramp(crack, 0.2, 0.1) * ramp(distance, radius, radius - 0.2), blend(6 * crack, "#ffe878", "#f04814", "#481810")
    )
    for i, (x, y) in enumerate(_circle(11, radius * 0.84, 0.3)):
        rock(m, (x, 2 * y, (2, 7, 10, 6, 1)[c.frame]), (4 + i % 3, 5, 5), stone("#786460"), i)
    m.draw(c, 0.5, 0)
    c.pixels *= _FADE[c.frame]


def _brambles(c: Canvas) -> None:
    m, grown = Model(0), (0.4, 0.9, 1, 0.85, 0.45)[c.frame]
    c.shadow(40, 0.35, 0)
    for i, (x, y) in enumerate(scatter(10)):
        with m.at((38 * x, 38 * y, 0), yaw=100 * i, scale=grown):
            m.limb([(0, 0, 0), (3, 0, 9), (-1, 0, 18), (4, 0, 27)], 3, 0.5, wood(("#3c9064", "#78a444")[i % 2]))
            for k, (bend, height) in enumerate(((1, 4), (3, 8), (2, 12), (0, 16), (0, 20))):
                tip = (bend + 6.5 * math.cos(2.4 * k), 6.5 * math.sin(2.4 * k), height + 3)
                m.cone((bend, 0, height), tip, 1.4, 0.15, "#e8dca8")
            if i % 3 == 0:
                m.ball((4, 0, 26), 2.4, "#d83c5c")
    m.draw(c)
    c.pixels *= (1, 1, 1, 1, 0.6)[c.frame]


def _drop(c: Canvas, x: float, y: float, radius: float, shade: str, light: str) -> None:
    c.paint(c.disc(x, y, radius), blend(c.haze(x - radius / 3, y - radius / 2, 1.8 * radius), shade, light))


def _splash(c: Canvas) -> None:
    radius = 0.7 * _SPREAD[c.frame]
    _wave(c, radius, 0.35, "#64a020", "#98cc28", "#d4f070")
    for i, (x, y) in enumerate(_circle(23, radius * 0.9, 0.4)):
        size, height = 0.35 + 0.65 * (i * 0.618 % 1), 1.2 - 0.8 * (i * 0.37 % 1)
        _drop(c, x, y - (4, 8, 6, 1)[c.frame] * height, (2.8, 3.2, 2.8, 2)[c.frame] * size, "#588c18", "#ecff88")
    c.pixels *= _FADE[c.frame + 1]


def _dust(c: Canvas) -> None:
    radius, smoke = 0.46 * _SPREAD[c.frame], billows(c.x / 5, (c.y + 2 * c.frame) / 4, 0.3 * c.frame)
    distance, _ = c.polar(3 + 1.5 * c.frame)
    cloud = ramp(np.abs(distance - radius) - 0.07 * smoke, 0.17, 0)
    c.paint(cloud, blend(0.55 + 0.4 * smoke, "#88785f", "#e0d0b4"))
    for i, (x, y) in enumerate(_circle(13, radius * 1.1, 0.3)):
        c.dot(x, y - (4, 9, 8, 2)[c.frame] * (0.4 + i * 0.618 % 1), 0.7 + 0.3 * (i % 3), "#5c4c3c")
    c.pixels *= (0.95, 0.85, 0.65, 0.3)[c.frame]


def _blast(c: Canvas) -> None:
    radius = (13, 21, 23, 23)[c.frame]
    x, y = c.x / radius, (c.y + 15 + c.frame) / (0.88 * radius)
    smoke = billows(3.2 * x, 3.2 * y, 0.35 * c.frame)
    body = 1 - np.hypot(x, y) + 0.2 * smoke
    heat = (0.55, 0.36, 0.18, 0)[c.frame] + (0.7, 0.7, 0.55, 0.3)[c.frame] * body + 0.2 * smoke
    c.light(c.haze(0, -15, radius + 6) * (1 - c.progress), "#c05010")
    c.paint(ramp(body, 0, 0.2 + 0.1 * c.frame), blend(heat, "#383030", "#a82810", "#f87018", "#ffc848", "#fffce0"))
    _sparks(c, 14, -15, (16, 24, 28, 29)[c.frame], 5 - c.frame, "#ffd870")
    c.pixels *= (1, 1, 0.9, 0.55)[c.frame]


def _impact(c: Canvas) -> None:
    if c.frame < 2:
        c.paint(c.star(0, -18, (9, 11)[c.frame]), "#ffc040")
        c.paint(c.star(0, -18, (7, 6)[c.frame]), "#ffffff")
    _sparks(c, 10, -18, (9, 13, 14)[c.frame], (5, 5, 2)[c.frame], "#ffe888")


def _glow(c: Canvas) -> None:
    c.light(c.haze(0, -18, 20, 1.3), "#287830")
    for x, y, size in ((-10, -10, 3), (10, -15, 3), (-1, -22, 4)):
        _cross(c, x, y - 5 * c.frame, size)
    c.pixels *= (0.8, 1, 0.8, 0.4)[c.frame]


def _arrival(c: Canvas) -> None:
    _wave(c, 0.2 + 0.05 * c.frame, 0.16, "#88b0ff", "#ffffff")
    beam = ramp(np.abs(c.x), (9, 17, 13, 6)[c.frame], 0) * ramp(c.y, -52, -20) * ramp(c.y, 5, -3)
    c.light(beam * (0.85 + 0.4 * billows(c.x / 1.5, c.y / 24 + 0.4 * c.frame, 0)), "#90b0f0")
    for x, y in ((-13, -8), (13, -16), (-6, -25)):
        c.paint(c.star(x, y - 6 * c.frame, 5), "#ffffff")
    c.pixels *= (0.9, 1, 0.75, 0.35)[c.frame]


def _portal(c: Canvas) -> None:
    size, phase = min(0.25 * (c.frame + 1), 1), math.tau * (c.frame - 3) / 4
    x, y = c.x / (24 * size), (c.y + 34) / (33 * size)
    distance, bearing = np.hypot(x, y), np.arctan2(y, x)
    c.light(ramp(distance, 1.3, 0.9), "#4428a0")
    swirl = 0.3 + 0.22 * np.sin(3 * bearing + 8 * distance + phase) + 0.7 * ramp(distance, 0.5, 0)
    swirl += 0.13 * np.sin(7 * bearing + 24 * distance + phase + 2 * billows(5 * x, 5 * y, 0)) * ramp(distance, 0, 0.4)
    c.paint(ramp(distance, 1.02, 0.96), blend(swirl, "#301890", "#7850f0", "#68d0ff", "#ffffff"))
    for strands, colour in ((5, "#58b0ff"), (-7, "#98e0ff"), (9, "#f8f0ff")):
        rim = 0.98 + 0.045 * np.sin(strands * bearing + phase)
        c.paint(ramp(np.abs(distance - rim), 0.055, 0.01), colour)
    for i in range(5):
        angle = (math.tau * i - phase) / 5
        c.paint(c.star(31 * size * math.cos(angle), 35 * size * math.sin(angle) - 34, 4.5), "#fff4c0")


PAINTERS: dict[str, Painter] = {
    painter.__name__[1:]: painter
    for painter in (
        *(_slash, _whirlwind, _nova, _mend, _quake, _brambles, _splash),
        *(_dust, _blast, _impact, _glow, _arrival, _portal),
    )
}
