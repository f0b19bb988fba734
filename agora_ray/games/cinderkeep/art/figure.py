"""The two-legged rig that most of the cast wears."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from agora_ray.games.cinderkeep.art.poses import Aim, Pose
from agora_ray.games.cinderkeep.art.solids import Model, Point, turn

SIDES = (-1, 1)
GOLD, WOOD, SKIN, IVORY, INK = "#ffc93c", "#96592e", "#ffcfa0", "#fff3d6", "#201830"


def legs(m: Model, p: Pose, colour: str, boots: str, thick: float = 2.6, apart: float = 3.6) -> None:
    for side in SIDES:
        ahead = 6 * side * p.stride
        lift = 4 * max(side * p.knee, 0) + 0.35 * max(-ahead, 0)
        m.cone((0, side * apart, 11), (ahead, side * apart, 2 + lift), thick, thick * 0.9, colour)
        m.ball((ahead + 1.2, side * (apart + 0.3), 2.2 + lift), (thick + 1.7, thick + 0.4, 2.7), boots)


def torso(m: Model, p: Pose) -> AbstractContextManager[None]:
    """The frame of the upper body, with its origin between the hips."""
    return m.at((0, 0, 10), p.twist, p.lean, p.sway)


def head(m: Model, p: Pose, height: float = 18.0, ahead: float = 0.5) -> AbstractContextManager[None]:
    """Keeps looking ahead, and tips back so that the camera above sees the face."""
    return m.at((ahead, 0, height), -0.7 * p.twist, -12 - 0.4 * p.lean)


def arm(m: Model, side: int, aim: Aim, sleeve: str, glove: str, thick: float = 2.4, broad: float = 6.5) -> np.ndarray:
    """Returns where the hand is."""
    shoulder = np.array([0, side * broad, 9.0])
    hand = shoulder + turn(*aim)[:, 2] * (4.6 + thick)
    m.cone(shoulder, hand, thick, thick, sleeve)
    m.ball(hand, thick + 0.5, glove)
    return hand


@contextmanager
def held(m: Model, p: Pose, hand: Point) -> Iterator[None]:
    """The frame of a weapon, which runs along z."""
    with m.at(hand, *p.tool):
        yield


def eyes(m: Model, p: Pose, place: tuple[float, float, float], size: float, colour: str = INK) -> None:
    for side in SIDES:
        radii = (size * 0.7, size * 1.1, size * 0.5) if p.dead else (size * 0.8, size, size * 1.3)
        m.ball((place[0], side * place[1], place[2]), radii, INK if p.dead else colour, 1)
