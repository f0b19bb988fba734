"""Blows, spells and the portal."""

import math

import numpy as np

from agora_ray.games.cinderkeep.art.canvas import TILE, Canvas, Painter, blend, ramp, scatter
from agora_ray.games.cinderkeep.art.scenery import rock, shard
from agora_ray.games.cinderkeep.art.solids import Model


def _circle(count: int, radius: float, phase: float = 0.0) -> list[tuple[float, float]]:
    """Screen points round a circle on the ground of `radius` tiles, the furthest first."""
    angles = sorted((math.tau * i / count + phase for i in range(count)), key=math.sin)
    return [(TILE * radius * math.cos(angle), TILE * radius * math.sin(angle) / 2) for angle in angles]


def _wave(c: Canvas, radius: float, width: float, *colours: str) -> None:
    """A ring on the ground with a crisp front and a wake that fades inwards."""
    distance, _ = c.polar()
    wake = ramp(distance, radius - width, radius)
    c.paint(ramp(distance, radius + 0.03, radius - 0.03) * (0.12 + 0.8 * wake), blend(wake, *colours))


def _crescent(c: Canvas, radius: float, tip: float, span: float) -> None:
    """A blade's trail, which ends at the bearing `tip`."""
    distance, bearing = c.polar(12)
    behind = (tip - bearing) % math.tau / span
    width = 0.52 * ramp(behind, 0, 0.16) * ramp(behind, 1.15, 0.2) + 1e-3
    across = (radius - distance) / width
    mask = ramp(distance, radius, radius - 0.04) * ramp(across, 1.1, 0.4) * ramp(behind, 1, 0.6)
    c.paint(0.92 * mask, blend(across, "#ffffff", "#e0f6ff", "#58a8ff"))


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
    for i in range(14):
        with m.at(yaw=360 * i / 14), m.at((TILE * radius * 0.8, 0, 0), pitch=25):
            shard(m, 3.8, (9, 14, 18, 15, 8)[c.frame] * (1 - 0.25 * (i % 2)), "#c0f0ff", 0.45)
    m.draw(c, 0.25)
    c.pixels *= _FADE[c.frame]


def _mend(c: Canvas) -> None:
    radius = 1.4 * _SPREAD[c.frame]
    _wave(c, radius, 0.4, "#80f090", "#90f8a0", "#fff8b8")
    for x, y in _circle(8, radius * 0.68, 0.15 * c.frame):
        _cross(c, x, y - 3 - 3 * c.frame, 4)
    c.pixels *= _FADE[c.frame]


def _cross(c: Canvas, x: float, y: float, size: float) -> None:
    c.light(c.haze(x, y, 2.4 * size), "#208030")
    for dx, dy in ((size, 0), (0, size)):
        c.paint(c.stroke((x - dx, y - dy), (x + dx, y + dy), 1.7, 1.7), "#eaffd8")


def _quake(c: Canvas) -> None:
    radius, m = 1.4 * _SPREAD[c.frame], Model(0)
    _wave(c, radius, 0.5, "#901c18", "#f85818", "#ffd858")
    distance, bearing = c.polar()
    crack = np.abs(np.sin(3.5 * (bearing + 0.12 * np.sin(14 * distance)))) * distance
    c.paint(ramp(crack, 0.3, 0.14) * ramp(distance, radius, radius - 0.2), blend(3.5 * crack, "#ffe878", "#f04814"))
    for i, (x, y) in enumerate(_circle(11, radius * 0.84, 0.3)):
        rock(m, (x, 2 * y, (2, 7, 10, 6, 1)[c.frame]), (4 + i % 3, 5, 5), "#70545c", i)
    m.draw(c, 0.5, 0)
    c.pixels *= _FADE[c.frame]


def _brambles(c: Canvas) -> None:
    m, grown = Model(0), (0.4, 0.9, 1, 0.85, 0.45)[c.frame]
    c.shadow(40, 0.35, 0)
    for i, (x, y) in enumerate(scatter(10)):
        with m.at((38 * x, 38 * y, 0), yaw=100 * i, scale=grown):
            m.limb([(0, 0, 0), (3, 0, 9), (-1, 0, 18), (4, 0, 27)], 4.4, 0.8, ("#1c9c6c", "#58c048")[i % 2])
            m.cone((3, 0, 8), (11, 0, 12), 2.4, 0.3, "#fff0b8")
            m.cone((0, 0, 16), (-8, 0, 20), 2.2, 0.3, "#fff0b8")
            if i % 3 == 0:
                m.ball((4, 0, 26), 3.4, "#ff5c94")
    m.draw(c)
    c.pixels *= (1, 1, 1, 1, 0.6)[c.frame]


def _puff(c: Canvas, x: float, y: float, radius: float, shade: str, light: str) -> None:
    c.paint(c.disc(x, y, radius), blend(c.haze(x - radius / 3, y - radius / 2, 1.8 * radius), shade, light))


def _splash(c: Canvas) -> None:
    radius = 0.7 * _SPREAD[c.frame]
    _wave(c, radius, 0.35, "#64b420", "#a0e028", "#e0ff70")
    for x, y in _circle(9, radius * 0.9, 0.4):
        _puff(c, x, y - (4, 9, 7, 1)[c.frame], (3.5, 4, 3.4, 2.6)[c.frame], "#70b818", "#ecff88")
    c.pixels *= _FADE[c.frame + 1]


def _dust(c: Canvas) -> None:
    c.paint(0.45 * c.haze(0, -2, 34 * _SPREAD[c.frame], 0.55), "#e8d8c0")
    for i, (x, y) in enumerate(_circle(11, 0.5 * _SPREAD[c.frame], 0.3)):
        _puff(c, x, y - 3 - 1.5 * c.frame, (6, 7.5, 6.5, 4.4)[c.frame] - i % 3 * 1.2, "#ccb89c", "#fff0d8")
    c.pixels *= (0.95, 0.9, 0.7, 0.35)[c.frame]


def _blast(c: Canvas) -> None:
    shade, light = (("#ffb030", "#ffffff"), ("#ff5818", "#ffec70"), ("#c83020", "#ffac38"), ("#504048", "#b07860"))[
        c.frame
    ]
    reach, size = (7, 15, 19, 21)[c.frame], (7, 10, 8.5, 5.5)[c.frame]
    c.light(c.haze(0, -14, 31) * (1 - c.progress), "#c05010")
    for x, y in scatter(8, 0.5)[::-1]:
        _puff(c, reach * x, 0.8 * reach * y - 15 - c.frame, size, shade, light)
    c.light(c.haze(0, -15, 15) * (1 - c.progress), "#ffe0a0")
    c.pixels *= (1, 1, 0.9, 0.5)[c.frame]


def _impact(c: Canvas) -> None:
    if c.frame < 2:
        c.paint(c.star(0, -18, (10, 13)[c.frame]), "#ffd040")
        c.paint(c.star(0, -18, (8, 7)[c.frame]), "#ffffff")
    for x, y in ((-1, -1), (1, -1), (-1, 1), (1, 1)) if c.frame else ():
        reach = 4 + 3 * c.frame
        c.paint(c.disc(x * reach, y * reach - 18, 2), "#ffe888")


def _glow(c: Canvas) -> None:
    c.light(c.haze(0, -18, 20, 1.3), "#287830")
    for x, y, size in ((-10, -10, 3), (10, -15, 3), (-1, -22, 4)):
        _cross(c, x, y - 5 * c.frame, size)
    c.pixels *= (0.8, 1, 0.8, 0.4)[c.frame]


def _arrival(c: Canvas) -> None:
    _wave(c, 0.2 + 0.05 * c.frame, 0.16, "#88b0ff", "#ffffff")
    beam = ramp(np.abs(c.x), (9, 17, 13, 6)[c.frame], 0) * ramp(c.y, -52, -20) * ramp(c.y, 5, -3)
    c.light(beam, "#90b0f0")
    for x, y in ((-13, -8), (13, -16), (-6, -25)):
        c.paint(c.star(x, y - 6 * c.frame, 5), "#ffffff")
    c.pixels *= (0.9, 1, 0.75, 0.35)[c.frame]


def _portal(c: Canvas) -> None:
    size, phase = min(0.25 * (c.frame + 1), 1), math.tau * (c.frame - 3) / 4
    c.light(c.haze(0, 0, 44 * size, 0.46), "#5838c0")
    x, y = c.x / (24 * size), (c.y + 34) / (33 * size)
    distance, bearing = np.hypot(x, y), np.arctan2(y, x)
    c.light(ramp(distance, 1.5, 0.8), "#4428a0")
    swirl = 0.3 + 0.22 * np.sin(3 * bearing + 8 * distance + phase) + 0.7 * ramp(distance, 0.5, 0)
    c.paint(ramp(distance, 1.02, 0.96), blend(swirl, "#301890", "#7850f0", "#68d0ff", "#ffffff"))
    c.paint(
        ramp(np.abs(distance - 0.98), 0.13, 0.04), blend(0.5 + 0.5 * np.sin(2 * bearing + phase), "#70d8ff", "#f8f0ff")
    )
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
