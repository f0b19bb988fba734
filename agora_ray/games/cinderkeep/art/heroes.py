"""The party: three classes and two companions."""

from agora_ray.games.cinderkeep.art.figure import (
    GOLD,
    INK,
    IVORY,
    SIDES,
    SKIN,
    WOOD,
    arm,
    eyes,
    head,
    held,
    legs,
    torso,
)
from agora_ray.games.cinderkeep.art.poses import Pose
from agora_ray.games.cinderkeep.art.solids import Model


def knight(m: Model, p: Pose) -> None:
    steel, blue, red = "#c4d4ee", "#2f6ff0", "#f5403c"
    legs(m, p, "#47527a", "#a9b6d0")
    with torso(m, p):
        m.cone((0, 0, -2), (0, 0, 9), 7, 5.5, blue)
        m.cone((0, 0, 1), (0, 0, 3), 7, 6.8, GOLD)
        with m.at((-4, 0, 11), pitch=18 + 2 * p.hop + p.lean):
            m.ball((-1, 0, -8), (2.4, 7.5, 9.5), blue)
        for side in SIDES:
            m.ball((0, side * 7, 10), (4, 4, 3.3), steel)
        with head(m, p):
            m.ball((0, 0, 0), (8.2, 8.4, 8), steel)
            m.cone((0, 0, 2.4), (0, 0, 4.8), 8.5, 7.4, blue)
            m.ball((4, 0, -0.4), (4.9, 6.6, 2.9), INK, 0.8)
            eyes(m, p, (7.9, 2.9, -0.2), 1.4, "#9ff0ff")
            m.ball((4.5, 0, 5.2), (3, 1.8, 2.8), GOLD)
            m.ball((0, 0, 9), (4.6, 2.8, 3.4), red)
            m.limb([(-1, 0, 9.5), (-6, 0, 8.5), (-10, p.sway / 2, 3 + p.hop)], 3.2, 1.8, red)
        with held(m, p, arm(m, 1, p.right, blue, "#a9b6d0")):
            m.cone((0, 0, 3), (0, 0, 15), 2.3, 2.3, "#f2faff", 0.45)
            m.cone((0, 0, 15), (0, 0, 20), 2.3, 0.3, "#f2faff", 0.45)
            m.ball((0, 0, 3), (3.2, 4.6, 1.7), GOLD)
        with m.at(arm(m, -1, p.left, blue, steel), yaw=max(p.left[0], -70) * 0.8, pitch=-10):
            m.cone((1, 0, 0), (2.8, 0, 0), 7, 7, GOLD)
            m.ball((2.8, 0, 0), (1.8, 5.4, 5.4), blue)
            m.ball((4, 0, 0), 2, IVORY)


def ranger(m: Model, p: Pose) -> None:
    # A bright teal, since a true green would vanish in the meadow.
    teal, dark, hair = "#16d0b4", "#0a7078", "#f58a2e"
    legs(m, p, "#e8d5a4", "#74401f", 2.3)
    with torso(m, p):
        m.cone((0, 0, -1.5), (0, 0, 9), 6.3, 4.8, dark)
        m.cone((0, 0, 1), (0, 0, 3.2), 6.4, 6, WOOD)
        m.cone((-1, 0, 6.5), (0, 0, 13), 8.5, 4, teal)
        m.ball((0.5, 0, 10.5), (6.6, 7.2, 2.2), IVORY)
        m.cone((-7.5, 3, 12), (-6.5, -2, 0), 3, 2.4, WOOD)
        m.ball((-8, 4, 14), (2.6, 2.8, 3.2), IVORY)
        with head(m, p):
            m.ball((-0.5, 0, 0.5), (8.2, 8.6, 8.4), teal)
            m.limb([(-2, 0, 4), (-6.5, 0, 8), (-11, p.sway / 2, 7 + p.hop / 2)], 5.2, 1.2, teal)
            m.ball((3.4, 0, -1), (5.8, 6.3, 5.6), SKIN, 0.3)
            m.ball((5.2, -1, 3.6), (3.6, 5, 2.2), hair)
            eyes(m, p, (8.3, 2.7, -0.6), 1.3)
            m.limb([(0, 7, 4), (-2, 8.5, 8), (-4, 8, 12)], 2.2, 1.2, GOLD)
        arm(m, 1, p.right, dark, SKIN, 2.1, 6)
        with m.at(arm(m, -1, p.left, dark, SKIN, 2.1, 6), yaw=p.left[0], roll=-12):
            for side in SIDES:
                m.limb([(2, 0, 0), (1.4, 0, side * 5), (-1, 0, side * 9.5), (-4, 0, side * 12)], 2.1, 1.4, "#f0a63c")
            if p.power >= 1:
                m.cone((-8, 0, 1), (8, 0, 1), 1.4, 1.4, IVORY, 0.6)
                m.cone((7, 0, 1), (12, 0, 1), 2.8, 0.3, "#ffffff", 0.8)
                m.lamp((8, 0, 1), 8 * p.power, "#a0ffb0")


def mage(m: Model, p: Pose) -> None:
    violet, dark = "#9650f5", "#6c35c8"
    legs(m, p, dark, "#74401f", 2.2)
    with m.at((0, 0, 3.5), pitch=p.lean / 2):
        m.cone((-p.hop / 2, 0, 0), (0, 0, 15), 8.4, 4.6, dark)
        m.cone((-p.hop / 2, 0, -0.2), (0, 0, 2), 8.8, 8.2, GOLD)
    with torso(m, p):
        with head(m, p, 15.5):
            m.ball((0, 0, 0), 6.8, SKIN, 0.3)
            m.ball((-2, 0, -0.5), (5.6, 7.2, 6), "#f4f4ff")
            m.limb([(4, 0, -4.8), (7.5, 0, -11)], 4.4, 1.4, "#ffffff", 0.4)
            m.ball((4.4, 0, -4.4), (3.4, 5, 2.6), "#ffffff", 0.4)
            m.ball((7, 0, -1.4), 1.7, "#ff9d84")
            eyes(m, p, (5.9, 2.8, 0.6), 1.2)
            with m.at((-0.8, 0, 4), pitch=-10):
                m.ball((0, 0, 0), (10.5, 11.5, 1.8), violet)
                m.cone((0, 0, 0.5), (0, 0, 3.4), 7, 6.2, GOLD)
                m.cone((0, 0, 3.4), (0, 0, 10), 6, 3.2, violet)
                m.limb([(0, 0, 8), (-0.5, 0, 11), (-4.5, p.sway / 2 - 2, 13.5)], 3.9, 1.2, violet)
        arm(m, -1, p.left, violet, SKIN, 2.3, 5.5)
        with held(m, p, arm(m, 1, p.right, violet, SKIN, 2.3, 6.5)):
            m.cone((0, 0, -10), (0, 0, 13), 1.6, 1.6, WOOD)
            m.cone((0, 0, 13.5), (0, 0, 10), 3.2, 1.6, GOLD)
            m.ball((0, 0, 16), 3.3 + 0.7 * p.power, "#ff9a2e", 0.8)
            m.lamp((0, 0, 16), 7 + 5 * p.power, "#ffd070", 0.6)


def hound(m: Model, p: Pose) -> None:
    fur, dark = "#f5a03c", "#b8601f"
    for side in SIDES:
        for end in SIDES:
            ahead, lift = end * (5.5 + 4 * p.stride) + side * p.knee * 2.5, 2.5 * max(side * end * p.knee, 0)
            m.cone((end * 5, side * 3.4, 9), (ahead, side * 3.6, 2 + lift), 2.7, 2, fur)
            m.ball((ahead + 0.7, side * 3.6, 1.8 + lift), (2.9, 2.3, 2), IVORY)
    with m.at((0, 0, 10), pitch=p.lean):
        m.ball((-1, 0, 0.5), (9.5, 5.6, 5.4), fur)
        m.ball((-2.5, 0, 2.8), (6, 4.6, 3.8), dark)
        m.ball((5.5, 0, 0), 4.6, IVORY)
        m.limb([(-8, 0, 2), (-12, 2 * p.wag, 6), (-12, 5 * p.wag, 10)], 2.4, 2.4, IVORY)
        m.ball((5.5, 0, 3.6), (5.4, 6, 2.4), "#2f6ff0")
        with m.at((7, 0, 9), pitch=-10 - 12 * p.power, roll=p.sway * 2):
            m.ball((0, 0, 0), (6.3, 6.8, 6), fur)
            m.ball((5.4, 0, -1.6), (4.2, 3.6, 2.6), IVORY, 0.2)
            m.ball((9, 0, -0.4), 1.5, INK)
            m.ball((5.4, 0, -3.8 - 2 * p.power), (3, 2.2, 1.6), "#ff6f86")
            eyes(m, p, (5, 3.1, 1.8), 1.25)
            for side in SIDES:
                m.cone((-0.5, side * 3.8, 3.5), (-1 - p.hop, side * 6, 11), 3.2, 0.6, dark)


def wisp(m: Model, p: Pose) -> None:
    with m.at((0, 0, 8 if p.dead else 21 + 30 * (p.stretch - 1)), pitch=p.lean, scale=1 + 0.18 * p.power):
        m.ball((0, 0, 0), 7, "#c4fbff", 0.7)
        m.limb([(-1, 0, 2), (-2.5, 0, 7), (-2, p.sway / 2 + 1, 12)], 5.4, 0.9, "#74e4ff", 0.8)
        m.limb([(-2, 0, -2), (-6, p.sway / 2, -6), (-11, 2 * p.stride, -6)], 4.4, 1.2, "#56c4ff", 0.8)
        eyes(m, p, (6.1, 2.7, 1.4), 1.3, "#14407a")
        for side in SIDES:
            with m.at((-2, side * 5, 1), roll=side * (62 + 18 * p.wag)):
                m.ball((0, 0, 4), (2.4, 2.6, 5), "#8cecff", 0.8)
        m.lamp((0, 0, 0), 17 + 4 * p.power, "#2890d0", 0.4 + 0.3 * p.power)
