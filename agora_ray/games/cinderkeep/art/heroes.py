"""The party: three classes and two companions."""

import math

from agora_ray.games.cinderkeep.art.figure import (
    GOLD,
    INK,
    IVORY,
    SIDES,
    SKIN,
    STEEL,
    WOOD,
    arm,
    belt,
    blade,
    eyes,
    head,
    held,
    legs,
    torso,
)
from agora_ray.games.cinderkeep.art.materials import cloth, fur, leather, mail, metal, quartz, scales, wood
from agora_ray.games.cinderkeep.art.poses import Pose
from agora_ray.games.cinderkeep.art.solids import Model

_STRAP = leather("#80542f")


def knight(m: Model, p: Pose) -> None:
    blue, rings, plume = cloth("#3464cc"), mail("#8c94a4"), fur("#d83830")
    legs(m, p, rings, STEEL)
    with torso(m, p):
        m.cone((0, 0, -4), (0, 0, 3), 6.6, 4.8, blue)
        m.cone((0, 0, -4.2), (0, 0, -3.2), 6.8, 6.5, GOLD)
        m.ball((0.3, 0, 7), (5.2, 5.9, 5.4), STEEL)
        m.ball((4.7, 0, 7.8), (1, 1.7, 2.2), GOLD)
        belt(m, 2, 5.3, _STRAP)
        m.cone((0, 0, 10), (0, 0, 13), 4.6, 3.4, rings)
        with m.at((-4, 0, 11), pitch=14 + 2 * p.hop + p.lean, scale=(0.32, 1, 1)):
            m.cone((-2, 0, -18), (0, 0, 0), 7.8, 5, blue)
            m.cone((-2, 0, -18.4), (-1.9, 0, -17), 8.1, 7.9, GOLD)
        for side in SIDES:
            m.ball((0, side * 7.2, 9.2), (3.7, 3.5, 1.5), GOLD)
            m.ball((0, side * 6.7, 10.3), (3.5, 3.5, 2.6), STEEL)
        with head(m, p, 16.5):
            m.cone((0, 0, -6), (0, 0, 2), 7.4, 7.2, STEEL)
            m.ball((0, 0, 2), (7.2, 7.2, 6.4), STEEL)
            m.cone((0, 0, 2), (0, 0, 3.4), 7.6, 7.4, GOLD)
            m.ball((3.4, 0, 0), (4.8, 6, 1.9), INK, 0.9)
            eyes(m, p, (7.5, 2.7, 0), 0.8, "#9ff0ff")
            m.cone((7.7, 0, -6), (7.7, 0, 3), 0.9, 0.9, GOLD)
            m.ball((0, 0, 9.5), (5, 2, 3.2), plume)
            m.limb([(-1, 0, 10), (-7, 0, 9), (-12, p.sway / 2, 2 + p.hop)], 3, 1.4, plume)
        with held(m, p, arm(m, 1, p.right, rings, STEEL)):
            blade(m, 2.5, 19.5, 2.1, metal("#e8f0fc"), 0.3)
            m.ball((0, 0, 2.6), (1.6, 4.6, 1), GOLD)
            m.ball((0, 0, -2.8), 1.3, GOLD)
        with m.at(arm(m, -1, p.left, rings, STEEL), yaw=max(p.left[0], -70) * 0.8, pitch=-10):
            m.cone((1.4, 0, 0), (2.6, 0, 0), 6.8, 6.8, STEEL)
            m.ball((2.6, 0, 0), (1.3, 5.6, 5.6), leather("#3464cc"))
            m.ball((3.2, 0, 0), (1, 1, 5.4), GOLD)
            m.ball((3.2, 0, 0), (1, 5.4, 1), GOLD)
            m.ball((3.8, 0, 0), 1.6, STEEL)


def ranger(m: Model, p: Pose) -> None:
    # A bright teal, since a true green would vanish in the meadow.
    teal, dark, hair = cloth("#2cc8b0"), cloth("#208480"), fur("#e07c30")
    legs(m, p, cloth("#ccb88c"), _STRAP, 2.1, 2.9)
    with torso(m, p):
        m.cone((0, 0, -3.5), (0, 0, 3), 5.8, 4, dark)
        m.ball((0, 0, 6), (4.4, 4.9, 5.6), scales("#b07c48"))
        belt(m, 2, 4.6, _STRAP)
        m.ball((1.6, 4.8, 0), (1.8, 1.3, 2), _STRAP)
        m.limb([(3, -3.4, 9), (4.5, 0, 6), (3, 3.4, 3)], 0.8, 0.8, _STRAP)
        m.cone((-1.2, 0, 8), (0, 0, 13), 7, 3, teal)
        with m.at((-3.4, 0, 10), pitch=12 + 2 * p.hop + p.lean, scale=(0.35, 1, 1)):
            m.cone((0, 0, -14), (0, 0, 0), 6.4, 4.6, teal)
        m.cone((-7, 3, 11), (-7.5, -2, 1), 2.2, 1.8, _STRAP)
        for y in (2.2, 3.8, 5.4):
            m.cone((-7, y + 0.6, 15.5 - y / 4), (-7, 2 + y / 4, 10.5), 1, 0.4, "#f0e8d8")
        with head(m, p):
            m.ball((-0.5, 0, 0.5), (8, 7.8, 8.2), teal)
            m.limb([(-2, 0, 4), (-7, 0, 6), (-12, p.sway / 2, 3 + p.hop / 2)], 5, 1.2, teal)
            m.ball((3.4, 0, -1.2), (5.4, 5.2, 5.8), SKIN, 0.3)
            m.ball((5, -1, 3.4), (3.6, 4.8, 2.2), hair)
            m.limb([(4, -4.5, 0), (5.5, -5.5, -7), (8, -4.5, -12)], 2, 1.2, hair)
            eyes(m, p, (8.1, 2.3, -0.4), 0.95)
            m.limb([(0, 7, 4), (-3, 8.5, 9), (-6, 8, 13)], 2, 0.8, fur("#f0cc58"))
        arm(m, 1, p.right, dark, _STRAP, 1.8, 5.6)
        with m.at(arm(m, -1, p.left, dark, _STRAP, 1.8, 6), yaw=p.left[0], roll=-12):
            for side in SIDES:
                stave = [(1.5, 0, 0), (1.4, 0, side * 5), (-1.4, 0, side * 9.5), (-3.4, 0, side * 12)]
                m.limb(stave, 1.4, 0.8, wood("#d89c48"))
                m.cone((-8 if p.power >= 1 else -3.4, 0, 0), stave[-1], 0.3, 0.3, "#f0e8d0", 0.8)
            if p.power >= 1:
                m.cone((-8, 0, 1), (8, 0, 1), 0.7, 0.7, IVORY, 0.6)
                m.cone((7, 0, 1), (12, 0, 1), 1.8, 0.2, "#ffffff", 0.8)
                m.lamp((8, 0, 1), 7 * p.power, "#a0ffb0")


def mage(m: Model, p: Pose) -> None:
    violet, dark, beard = cloth("#9860e4"), cloth("#7044bc"), fur("#e8e8ec")
    legs(m, p, dark, _STRAP, 2, 2.8)
    with m.at((0, 0, 3.5), pitch=p.lean / 2):
        m.cone((-p.hop / 2, 0, 0), (0, 0, 15), 8, 4.2, dark)
        m.cone((-p.hop / 2, 0, -0.2), (-p.hop / 2, 0, 1.3), 8.3, 7.9, GOLD)
        m.cone((7.4 - p.hop / 2, 0, 1), (4.6, 0, 11), 1.2, 0.8, GOLD)
        for angle in range(1, 7):
            m.ball((7.1 * math.cos(0.9 * angle), 7.1 * math.sin(0.9 * angle), 3.6), 0.8, GOLD)
    with torso(m, p):
        m.ball((0, 0, 6), (4.4, 5, 5.6), dark)
        belt(m, 2, 5.3, _STRAP)
        m.ball((1.5, -5.6, 0), (1.4, 1.4, 1.9), "#e04848", 0.4)
        m.cone((-0.5, 0, 7.6), (0, 0, 12), 6.8, 3.4, violet)
        m.cone((-0.5, 0, 7.2), (-0.5, 0, 8), 7, 6.7, GOLD)
        with head(m, p, 15):
            m.ball((0, 0, 0), 6.8, SKIN, 0.3)
            m.ball((-2, 0, -1.5), (5.8, 7.2, 6.5), beard)
            m.limb([(4.6, 0, -4.8), (9, 0, -14)], 4.2, 1, beard, 0.3)
            m.ball((4.4, 0, -4.2), (3.4, 5, 2.4), beard, 0.3)
            m.ball((7, 0, -1.2), 1.5, "#e09c80")
            eyes(m, p, (6, 2.7, 0.6), 1)
            with m.at((-0.8, 0, 4), pitch=-10):
                m.ball((0, 0, 0), (11.5, 12.5, 1.4), violet)
                m.cone((0, 0, 0.5), (0, 0, 3), 7.2, 6.4, GOLD)
                m.cone((0, 0, 3), (0, 0, 11), 6.2, 3.2, violet)
                m.limb([(0, 0, 9), (-0.5, 0, 12.5), (-5.5, p.sway / 2 - 2, 16)], 3.7, 0.9, violet)
        arm(m, -1, p.left, violet, SKIN, 1.9, 5.5)
        with held(m, p, arm(m, 1, p.right, violet, SKIN, 1.9, 6.5)):
            m.cone((0, 0, -12), (0, 0, 12), 1, 1.2, WOOD)
            m.cone((0, 0, 12), (0, 0, 9.5), 2.2, 1.2, GOLD)
            for side in SIDES:
                m.limb([(0, side, 11), (0, side * 3.8, 14), (0, side * 2.4, 18)], 0.9, 0.4, GOLD)
            m.ball((0, 0, 15), 2.6 + 0.7 * p.power, "#ff9a2e", 0.8)
            m.lamp((0, 0, 15), 6 + 4 * p.power, "#ffd070", 0.6)


def hound(m: Model, p: Pose) -> None:
    coat, dark, pale = fur("#e8a450"), fur("#84502c"), fur("#ecdcbc")
    for side in SIDES:
        for end in SIDES:
            ahead, lift = end * (6 + 4 * p.stride) + side * p.knee * 2.5, 2.5 * max(side * end * p.knee, 0)
            joint = (end * 2.6 + ahead / 2 - 1, side * 3.2, 5.5 + lift / 2)
            m.cone((end * 5.5, side * 2.8, 11), joint, 2.8, 1.5, coat)
            m.cone(joint, (ahead, side * 3.2, 1 + lift), 1.6, 1.2, coat)
            m.ball((ahead + 0.7, side * 3.2, 1.2 + lift), (2.2, 1.6, 1.3), pale)
    with m.at((0, 0, 11), pitch=p.lean):
        m.ball((-1, 0, 0.5), (9.5, 4.4, 4.3), coat)
        m.ball((-2, 0, 2.4), (7, 3.7, 3.2), dark)
        m.ball((5.2, 0, 0.6), (4.4, 4.5, 5), pale)
        m.limb([(-8, 0, 2), (-12.5, 2 * p.wag, 4), (-14, 5 * p.wag, 8)], 2.2, 1.3, dark)
        m.cone((5, 0, 2), (8, 0, 7), 4.2, 3.2, coat)
        m.cone((6, 0, 3.4), (6.9, 0, 4.9), 4.6, 4.3, leather("#3464cc"))
        m.ball((10.2, 0, 1.4), 1.1, GOLD)
        with m.at((8, 0, 8), pitch=-6 - 12 * p.power, roll=p.sway * 2, scale=0.76):
            m.ball((0, 0, 0), (6.3, 6, 5.4), coat)
            m.limb([(3, 0, -1), (9.5, 0, -1.4)], 3.4, 2, pale)
            m.ball((11, 0, -0.5), 1.3, INK)
            m.ball((6, 0, -3.4 - 2 * p.power), (3.6, 1.9, 1.2), "#c85868")
            eyes(m, p, (4.9, 2.9, 2), 1)
            for side in SIDES:
                m.cone((-1, side * 3.4, 3), (-1.5 - p.hop, side * 5, 10.5), 2.8, 0.4, dark)


def wisp(m: Model, p: Pose) -> None:
    with m.at((0, 0, 8 if p.dead else 21 + 30 * (p.stretch - 1)), pitch=p.lean, scale=1 + 0.18 * p.power):
        m.ball((0, 0, 0), 7, "#c4fbff", 0.7)
        m.limb([(-1, 0, 2), (-2.5, 0, 7), (-2, p.sway / 2 + 1, 12)], 5.4, 0.9, quartz("#74e4ff"), 0.8)
        m.limb([(-2, 0, -2), (-6, p.sway / 2, -6), (-11, 2 * p.stride, -6)], 4.4, 1.2, quartz("#56c4ff"), 0.8)
        eyes(m, p, (6.1, 2.7, 1.4), 1.1, "#14407a")
        for side in SIDES:
            with m.at((-2, side * 5, 1), roll=side * (62 + 18 * p.wag)):
                m.ball((0, 0, 4), (2.4, 2.6, 5), quartz("#8cecff"), 0.8)
        for i in range(0 if p.dead else 4):
            angle = 1.6 * i + 0.4 * p.wag + 0.3 * p.stride
            m.ball((10 * math.cos(angle), 10 * math.sin(angle), 3 * i - 7), 0.8, "#e8ffff", 1)
        m.lamp((0, 0, 0), 14 + 3 * p.power, "#2890d0", 0.4 + 0.3 * p.power)
