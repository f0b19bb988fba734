"""The horde."""

from agora_ray.games.cinderkeep.art.figure import GOLD, INK, IVORY, SIDES, WOOD, arm, eyes, head, held, legs, torso
from agora_ray.games.cinderkeep.art.poses import Pose
from agora_ray.games.cinderkeep.art.solids import Model


def bone(m: Model, half: float) -> None:
    m.cone((0, 0, -half), (0, 0, half), 1.7, 1.7, IVORY, 0.3)
    for end in SIDES:
        for side in SIDES:
            m.ball((side * 1.6, 0, end * half), 2.2, IVORY, 0.3)


def imp(m: Model, p: Pose) -> None:
    red, dark = "#fa4234", "#a51e3c"
    with m.at(scale=0.88):
        legs(m, p, red, dark, 2.2)
        m.limb([(-3, 0, 9), (-9, p.sway / 2, 7), (-13, p.sway, 12)], 2, 1.5, red)
        m.cone((-13, p.sway, 11), (-14, p.sway, 17), 3, 0.3, GOLD)
        with torso(m, p):
            m.ball((0, 0, 4), (5.4, 5.6, 7), red)
            m.ball((2.6, 0, 3), (3.4, 3.8, 4.4), "#ffb070")
            for side, aim in ((-1, p.right if p.power else p.left), (1, p.right)):
                hand = arm(m, side, (side * abs(aim[0]), aim[1]), red, red, 2, 5)
                m.cone(hand, hand + (hand - (0, side * 5, 9)) * 0.8, 2.2, 0.4, IVORY)
                with m.at((-4, side * 2, 8), yaw=side * 25, roll=side * (58 - 7 * p.hop)):
                    m.ball((0, 0, 7), (1.6, 4.4, 8), dark)
            with head(m, p, 16):
                m.ball((0, 0, 0), (7.8, 9, 7.4), red)
                eyes(m, p, (6.7, 3.6, 1), 1.9, "#fff06a")
                m.ball((6, 0, -3.4), (1.8, 4, 1.3 + p.power), INK)
                for side in SIDES:
                    m.limb([(1, side * 4.5, 5), (1, side * 7, 9), (2, side * 6, 13)], 2.7, 0.7, IVORY)
                    m.cone((0, side * 7, 0), (-2, side * 14, 3), 3, 0.4, red)


def skeleton(m: Model, p: Pose) -> None:
    legs(m, p, IVORY, IVORY, 1.7)
    with torso(m, p):
        m.cone((0, 0, -2), (0, 0, 2), 5.8, 4.4, "#6c5448")
        m.ball((0, 0, 6), (3.6, 4.4, 5), INK)
        for height, size in ((4.2, 4.4), (8, 5.4)):
            m.ball((0, 0, height), (size, size + 0.8, 1.6), IVORY)
        with head(m, p, 19):
            m.ball((0, 0, 0.5), (7.8, 8.2, 7.4), IVORY, 0.15)
            m.box((3.4, 0, -5.8 - 1.5 * p.power), (3.6, 4.2, 2.2), IVORY, 1.5)
            m.ball((6, 0, -4.8 - p.power), (1.6, 3.4, 0.8 + 0.5 * p.power), INK)
            for side in SIDES:
                m.ball((5.6, side * 3.5, 0), (2.1, 2.6, 2.9), INK, 1)
            eyes(m, p, (7.2, 3.7, 0), 0.9, "#ff7040")
        arm(m, -1, p.left, IVORY, IVORY, 1.7, 5.5)
        with held(m, p, arm(m, 1, p.right, IVORY, IVORY, 1.7, 5.5)), m.at((0, 0, 4)):
            if not p.spent:
                bone(m, 6.5)


def slime(m: Model, p: Pose) -> None:
    lime = "#c2f024"
    tall = 1 + 3 * (p.stretch - 1) + 0.07 * p.hop + (-0.16 if p.spent else 0.35) * p.power
    with m.at((0, 0, p.hop + (0 if p.spent else 4 * p.power)), pitch=p.lean / 2, scale=(tall**-0.6, tall**-0.6, tall)):
        m.ball((0, 0, 4), (13.5, 13.5, 4.6), "#74c41e", 0.2)
        m.ball((0, 0, 9.5), (12, 12, 11), lime, 0.2)
        m.limb([(0, 0, 17), (-1, 0, 21), (-3.5, p.sway / 2, 24)], 5, 1.4, lime, 0.2)
        for side in SIDES:
            m.ball((8.8, side * 4.6, 13.5), (2.8, 3.3, 3.7), "#ffffff", 0.7)
        eyes(m, p, (11, 4.6, 13.8), 1.7)
        m.ball((11, 0, 7.8), (1.6, 3.2, 1.3 + 1.4 * p.power), "#2c5a1c")


def ogre(m: Model, p: Pose) -> None:
    hide, belly = "#e0a484", "#ffdcb4"
    with m.at(scale=1.25):
        legs(m, p, hide, "#8a5a40", 3.4, 5)
        with torso(m, p):
            m.cone((0, 0, -3), (0, 0, 2), 9.6, 9, "#5b3a52")
            m.ball((0, 0, 7), (9, 10.2, 10), hide)
            m.ball((4, 0, 5), (6.4, 7, 6.4), belly)
            m.ball((0, 9.5, 11), 4.6, hide)
            m.ball((0, -9.5, 12), (5.2, 5.2, 4.2), "#66708c")
            m.cone((0, -10, 14), (0, -12.5, 20), 2.2, 0.4, IVORY)
            with head(m, p, 19.5, 3):
                m.ball((0, 0, 0), 6.3, hide)
                m.ball((2.4, 0, -3), (5.2, 6.3, 3.4), belly)
                m.ball((4.6, 0, 1.6), (2.2, 3, 2.6), "#ffffff", 0.7)
                eyes(m, p, (6.5, 0.1, 1.8), 1.3)
                m.ball((-0.5, 0, 6), (4.4, 2.2, 2.8), "#4a2838")
                for side in SIDES:
                    m.cone((6, side * 3.8, -3), (7.4, side * 4.8, 1.6), 1.6, 0.5, "#ffffff", 0.5)
                    m.ball((0, side * 6.6, 1), 2, hide)
            arm(m, -1, p.left, hide, hide, 3.5, 10)
            with held(m, p, arm(m, 1, p.right, hide, hide, 3.5, 10)):
                m.limb([(0, 0, -3), (0, 0, 15)], 1.6, 4.4, WOOD)
                for x, y, z in ((7, 0, 15), (-7, 0, 15), (0, 7, 12), (0, -7, 12)):
                    m.cone((0, 0, z), (x, y, z + 1), 3, 0.5, "#dce4f4")


def warlock(m: Model, p: Pose) -> None:
    robe, dark, fire = "#d42a8c", "#5c1650", "#8cff7a"
    with m.at((0, 0, 2), pitch=p.lean / 2, roll=p.sway):
        m.cone((-2 * p.stride, 0, 0), (0, 0, 4), 9.4, 8, robe)
        m.cone((-p.stride, 0, 2), (0, 0, 18), 8.4, 4.5, dark)
    with torso(m, p):
        m.cone((0, 0, 7), (0, 0, 13), 9.4, 4, robe)
        with head(m, p, 17):
            m.ball((0, 0, 0), 7.6, robe)
            m.cone((0, 0, 3.5), (-1, 0, 14), 6.4, 0.5, robe)
            m.ball((3.6, 0, -0.6), (4.8, 5.6, 5.2), INK, 1)
            eyes(m, p, (7.7, 2.5, 0), 1.45, fire)
            for side in SIDES:
                m.limb([(0, side * 6, 3), (0, side * 10.5, 4.5), (1, side * 11.5, 10)], 2.4, 0.8, GOLD)
        arm(m, -1, p.left, dark, "#cfd8c0", 2.3, 6)
        with held(m, p, arm(m, 1, p.right, dark, "#cfd8c0", 2.3, 6)):
            m.cone((0, 0, -9), (0, 0, 12), 1.5, 1.8, "#43304c")
            m.ball((0, 0, 14), 3.2 + p.power, fire, 0.8)
            m.lamp((0, 0, 14), 7 + 5 * p.power, "#60ff80", 0.5)


def tyrant(m: Model, p: Pose) -> None:
    hide, iron, fire = "#d0302c", "#453c58", "#ffb428"
    with m.at(scale=1.7):
        legs(m, p, hide, iron, 3.3, 4.8)
        m.limb([(-4, 0, 10), (-11, p.sway / 2, 5), (-16, p.sway, 7)], 3.4, 1.2, hide)
        with torso(m, p):
            m.cone((0, 0, -2.5), (0, 0, 3), 8, 6.4, iron)
            m.cone((0, 0, 1.4), (0, 0, 3.2), 7.4, 7.2, GOLD)
            m.ball((0, 0, 8.5), (7.6, 9.6, 7.5), hide)
            m.ball((6, 0, 7.5), (2.2, 3.2, 3.2), fire, 1)
            m.lamp((4, 0, 7.5), 13 + 9 * p.power, "#ff7818", 0.35)
            for height in (5, 10):
                m.cone((-5, 0, height), (-12, 0, height + 4), 2.8, 0.4, fire, 0.8)
            for side in SIDES:
                m.ball((0, side * 9.5, 12), (5, 5, 4), iron)
                m.cone((0, side * 11, 14), (0, side * 15, 19), 2.2, 0.3, fire, 0.8)
            with head(m, p, 19, 2):
                m.ball((0, 0, 0), (6, 6.4, 5.8), hide)
                m.ball((2.4, 0, -3.4), (4.4, 5, 2.6), iron)
                m.ball((5, 0, -2.2), (1.6, 3.4, 0.9 + p.power), fire, 1)
                eyes(m, p, (5.2, 2.6, 1), 1.2, "#fff6a0")
                m.limb([(0, 0, 4), (-1, 0, 7.5), (-2, p.sway / 3 + 0.5, 11.5)], 3.6, 0.5, fire, 0.9)
                m.lamp((-1, 0, 7), 12, "#ff9020", 0.5)
                for side in SIDES:
                    m.cone((5.8, side * 0.6, 1.9), (4, side * 4.6, 3.8), 1.1, 1.1, iron)
                    m.limb(
                        [(0, side * 4, 3), (0, side * 9, 4.5), (1, side * 10.5, 8), (2, side * 8.5, 12)],
                        2.8,
                        0.6,
                        IVORY,
                    )
            arm(m, -1, p.left, hide, iron, 3.1, 9.5)
            with held(m, p, arm(m, 1, p.right, hide, iron, 3.1, 9.5)):
                m.cone((0, 0, -5), (0, 0, 4), 1.3, 1.3, iron)
                m.ball((0, 0, 3.5), (4.4, 4.4, 1.5), iron)
                m.limb([(0, 0, 4), (0, 0, 14)], 2.4, 3.1, fire, 0.8)
                m.cone((0, 0, 15), (0, 0, 21), 2.9, 0.3, "#ffe070", 0.9)
                m.lamp((2, 0, 11.5), 14, "#ff6010", 0.35)
