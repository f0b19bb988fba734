"""The two-legged rig that most of the cast wears."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from agora_ray.games.cinderkeep.art.materials import ivory, metal, wood
from agora_ray.games.cinderkeep.art.poses import Aim, Pose
from agora_ray.games.cinderkeep.art.solids import Model, Point, Surface, turn

SIDES = (-1, 1)
GOLD, STEEL, WOOD, IVORY = metal("#e0b048"), metal("#c0c8d4"), wood("#8c5c34"), ivory("#ece0c0")
SKIN, INK = "#ecbc94", "#18121c"


def legs(m: Model, p: Pose, colour: Surface, boots: Surface, thick: float = 2.3, apart: float = 3.2) -> None:
    for side in SIDES:
        ahead, y = 6 * side * p.stride, side * apart
        lift = 4 * max(side * p.knee, 0) + 0.35 * max(-ahead, 0)
        knee = (ahead * 0.6 + 0.8 + 0.7 * lift, y, 7 + 0.6 * lift)
        m.cone((0, y, 14), knee, thick * 1.15, thick * 0.9, colour)
        m.ball(knee, thick * 1.05, boots)
        m.cone(knee, (ahead, y, 1.5 + lift), thick * 0.95, thick * 0.75, boots)
        m.ball((ahead + 1.3, y, 1.5 + lift), (thick + 1.4, thick, 1.8), boots)


def torso(m: Model, p: Pose) -> AbstractContextManager[None]:
    """The frame of the upper body, with its origin between the hips."""
    return m.at((0, 0, 13), p.twist, p.lean, p.sway)


def head(m: Model, p: Pose, height: float = 16.0, ahead: float = 0.5) -> AbstractContextManager[None]:
    """Keeps looking ahead, and tips back so that the camera above sees the face. Its units are smaller."""
    return m.at((ahead, 0, height), -0.7 * p.twist, -12 - 0.4 * p.lean, scale=0.7)


def arm(
    m: Model, side: int, aim: Aim, sleeve: Surface, glove: Surface, thick: float = 2.1, broad: float = 6.5
) -> np.ndarray:
    """Returns where the hand is."""
    shoulder = np.array([0, side * broad, 9.0])
    reach = turn(*aim)[:, 2] * (4.8 + thick)
    m.cone(shoulder, shoulder + reach, thick * 1.1, thick * 0.8, sleeve)
    m.cone(shoulder + 0.55 * reach, shoulder + reach, thick * 1.1, thick * 0.85, glove)
    m.ball(shoulder + reach, thick, glove)
    return shoulder + reach


def belt(m: Model, height: float, radius: float, strap: Surface) -> None:
    m.cone((0, 0, height - 0.9), (0, 0, height + 0.9), radius, radius, strap)
    m.ball((radius, 0, height), (0.7, 1.6, 1.4), GOLD)


def blade(m: Model, start: float, end: float, half_width: float, colour: Surface, glow: float) -> None:
    """A pointed blade along z. It is thick enough to be seen edge on."""
    taper = (end - start) / (4 * half_width)
    edges = [(x, y, 0) for x in SIDES for y in SIDES]
    point = [(x / taper, y / taper, 1) for x, y, _ in edges]
    half = (half_width * 0.8, half_width, (end - start) / 2)
    m.gem((0, 0, (start + end) / 2), half, np.array(edges + point), colour, glow)


@contextmanager
def held(m: Model, p: Pose, hand: Point) -> Iterator[None]:
    """The frame of a weapon, which runs along z."""
    with m.at(hand, *p.tool):
        yield


def eyes(m: Model, p: Pose, place: tuple[float, float, float], size: float, colour: str = INK) -> None:
    for side in SIDES:
        radii = (size * 0.7, size * 1.1, size * 0.5) if p.dead else (size * 0.8, size, size * 1.3)
        m.ball((place[0], side * place[1], place[2]), radii, INK if p.dead else colour, 1)
