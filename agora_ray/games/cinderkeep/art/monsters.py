"""The horde."""

from agora_ray.games.cinderkeep.art.figure import (
    GOLD,
    INK,
    IVORY,
    SIDES,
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
from agora_ray.games.cinderkeep.art.materials import cloth, fur, jelly, leather, mail, metal, quartz, scales, skin, wood
from agora_ray.games.cinderkeep.art.poses import Pose
from agora_ray.games.cinderkeep.art.solids import Model


def bone(m: Model, half: float) -> None:
    m.cone((0, 0, -half), (0, 0, half), 1.2, 1.2, IVORY, 0.3)
    for end in SIDES:
        for side in SIDES:
            m.ball((side * 1.2, 0, end * half), 1.7, IVORY, 0.3)


def imp(m: Model, p: Pose) -> None:
    red, dark = scales("#e04430"), leather("#942430")
    with m.at(scale=0.88):
        legs(m, p, red, dark, 1.8)
        m.limb([(-3, 0, 12), (-9, p.sway / 2, 8), (-13, p.sway, 12)], 1.7, 0.9, red)
        m.cone((-13, p.sway, 11.5), (-14, p.sway, 17), 2.2, 0.2, IVORY)
        with torso(m, p):
            m.ball((0, 0, 5), (4.4, 5, 6.8), red)
            m.ball((2.2, 0, 4), (2.8, 3.2, 4.6), scales("#e8a060"))
            for side, aim in ((-1, p.right if p.power else p.left), (1, p.right)):
                hand = arm(m, side, (side * abs(aim[0]), aim[1]), red, dark, 1.6, 5)
                for spread in (-1.6, 0, 1.6):
                    m.cone(hand, hand + (hand - (0, side * 5, 9)) * 0.8 + (spread, 0, spread), 1, 0.2, IVORY)
                with m.at((-3.5, side * 2, 8), yaw=side * 25, roll=side * (52 - 7 * p.hop)):
                    m.ball((0, side * 1.5, 7), (0.7, 4.2, 7), dark)
                    for y, z in ((-2.5, 15), (3, 15), (7, 11)):
                        m.cone((0, -side, 0), (0, side * y, z), 1.1, 0.4, red)
            with head(m, p, 14.5, 1.5), m.at(scale=1.12):
                m.ball((0, 0, 0), (7.4, 7.8, 7), skin("#e04430"))
                eyes(m, p, (6.4, 3.2, 1), 1.4, "#fff06a")
                m.ball((5.8, 0, -3.2), (1.8, 4, 1.3 + p.power), INK)
                for side in SIDES:
                    m.cone((7.4, side, 1.8), (5.2, side * 5.4, 4), 1, 1, dark)
                    m.cone((7.2, side * 2, -2.2), (7.4, side * 2, -5), 0.9, 0.2, "#ffffff", 0.6)
                    m.limb([(1, side * 4, 5), (1, side * 7, 9), (2, side * 6, 14)], 2.3, 0.5, IVORY)
                    m.cone((0, side * 6.5, 0), (-2, side * 14, 3), 2.6, 0.3, red)


def skeleton(m: Model, p: Pose) -> None:
    legs(m, p, IVORY, IVORY, 1.3, 2.8)
    with torso(m, p):
        m.cone((0, 0, -3.5), (0, 0, 1), 5, 3.8, cloth("#74543c"))
        belt(m, 1, 4, leather("#48342c"))
        m.cone((-2, 0, 1), (-1, 0, 14), 1.2, 1.2, IVORY)
        m.ball((0, 0, 7), (2.9, 3.6, 4), INK)
        for height, size in ((4.2, 3.2), (6.3, 3.9), (8.4, 4.1)):
            m.ball((0, 0, height), (size, size + 0.8, 0.65), IVORY, 0.2)
        m.cone((4, 0, 5.5), (3, 0, 10), 0.7, 0.9, IVORY)
        m.cone((0, -5.5, 10), (0, 5.5, 10), 1.1, 1.1, IVORY)
        m.ball((0, -5.6, 10.2), (2.9, 2.9, 2.1), metal("#947058"))
        with head(m, p, 17):
            m.ball((0, 0, 0.5), (7.6, 7.2, 7), IVORY, 0.15)
            m.ball((3.4, 0, -6.4 - 1.5 * p.power), (4, 4.2, 2), IVORY)
            m.ball((5, 0, -4.8 - p.power), (2.2, 3.8, 1.2 + 0.5 * p.power), INK)
            for y in (-2.2, 0, 2.2):
                m.ball((7.2 - abs(y) / 4, y, -4.4), (0.7, 0.8, 1.3), "#f8f0dc", 0.5)
            m.ball((7, 0, -1.8), (0.7, 0.8, 1.2), INK, 1)
            for side in SIDES:
                m.ball((5.6, side * 3.1, 0.6), (2, 2.3, 2.4), INK, 1)
            eyes(m, p, (7.2, 3.3, 0.6), 0.85, "#ff7040")
        arm(m, -1, p.left, IVORY, IVORY, 1.2, 5.5)
        with held(m, p, arm(m, 1, p.right, IVORY, IVORY, 1.2, 5.5)), m.at((0, 0, 4)):
            if not p.spent:
                bone(m, 6.5)


def slime(m: Model, p: Pose) -> None:
    lime, dark = jelly("#b0d830"), jelly("#78ac24")
    tall = 1 + 3 * (p.stretch - 1) + 0.07 * p.hop + (-0.16 if p.spent else 0.35) * p.power
    with m.at((0, 0, p.hop + (0 if p.spent else 4 * p.power)), pitch=p.lean / 2, scale=(tall**-0.6, tall**-0.6, tall)):
        m.ball((0, 0, 3), (12.8, 12.8, 3.6), dark, 0.2)
        m.ball((0, 0, 8.5), (11.5, 11.5, 11), lime, 0.2)
        for i in range(7):
            with m.at(yaw=51 * i + 25):
                m.ball((10.6, 0, 2), (3.2, 3.6, 2 + i % 2), dark, 0.2)
                m.ball((6.4 + i % 3 * 1.6, 0, 17 - i % 3 * 2.2), 1.5 + i % 2 * 0.8, jelly("#d4ec60"), 0.3)
        with m.at((-4, 3, 18), pitch=-30, roll=25):
            bone(m, 4)
        for side, size in ((-1, 2.9), (1, 2.3)):
            m.ball((9, side * 4.2, 12.6), size, "#f8f0b8", 0.5)
        eyes(m, p, (10.9, 4.5, 13), 1.1)
        m.ball((10.4, 0, 7), (1.8, 4.6, 1.5 + 1.4 * p.power), "#243c14")
        for y in (-2.4, 0.4, 2.6):
            m.cone((11.7, y, 8.6), (12, y, 5.8), 0.9, 0.4, lime, 0.3)


def ogre(m: Model, p: Pose) -> None:
    hide, belly, strap = skin("#e0a874"), skin("#f4d0a0"), leather("#54382c")
    with m.at(scale=1.25):
        legs(m, p, hide, fur("#7c5840"), 3.3, 4.8)
        with torso(m, p), m.at((0, 0, -1.5)):
            m.cone((0, 0, -4), (0, 0, 2), 9, 8, fur("#64483c"))
            belt(m, 1.6, 8.6, strap)
            m.ball((-0.5, 0, 8), (8, 9.6, 8.4), hide)
            m.ball((3.2, 0, 5.5), (5.8, 6.6, 5.4), belly)
            m.limb([(3, -7, 13), (7.4, -2.5, 10), (8, 3, 6), (4, 8, 3)], 1.1, 1.1, strap)
            m.limb([(-3, -7, 13.4), (-7.6, -2, 10.5), (-7.4, 4, 5)], 1.1, 1.1, strap)
            m.ball((0, 9.3, 11), 4.3, hide)
            m.ball((0, -9.3, 12), (5, 5, 3.8), metal("#787c88"))
            for x in (-2.4, 2.4):
                m.cone((x, -10, 14), (1.6 * x, -12.5, 19), 1.5, 0.2, IVORY)
            with head(m, p, 18.5, 3.5), m.at(scale=1.2):
                m.ball((0, 0, 0), 6, hide)
                m.ball((2.4, 0, -3), (5, 6, 3.2), belly)
                m.ball((5.6, 0, -1.8), (2, 3.8, 0.7), INK)
                m.ball((4.6, 0, 1.4), (1.8, 2.4, 1.8), "#f8e8b0", 0.7)
                eyes(m, p, (6.1, 0.1, 1.5), 0.8)
                m.ball((4.4, 0, 3.2), (2.2, 4, 1), hide)
                m.ball((-1, 0, 5.6), (4.6, 2, 2.8), fur("#402c28"))
                for side in SIDES:
                    m.cone((6, side * 3.6, -3), (7.2, side * 4.6, 1.2), 1.2, 0.3, IVORY, 0.5)
                    m.cone((0, side * 5.4, 0.5), (-1, side * 9, 2.5), 1.9, 0.4, hide)
            arm(m, -1, p.left, hide, hide, 3.3, 10)
            with held(m, p, arm(m, 1, p.right, hide, hide, 3.3, 10)):
                m.limb([(0, 0, -3), (0, 0, 14)], 1.4, 3.9, WOOD)
                m.cone((0, 0, 8.5), (0, 0, 10), 3.4, 3.6, metal("#787c88"))
                for x, y, z in ((7, 0, 14), (-7, 0, 14), (0, 7, 12), (0, -7, 12)):
                    m.cone((0, 0, z), (x, y, z + 1), 2, 0.2, STEEL)


def warlock(m: Model, p: Pose) -> None:
    robe, dark, fire, pale = cloth("#b82c74"), cloth("#541c48"), "#8cff7a", "#c4ccb4"
    with m.at((0, 0, 2), pitch=p.lean / 2, roll=p.sway):
        m.cone((-2 * p.stride, 0, 0), (-p.stride, 0, 4), 8.8, 7.5, robe)
        m.cone((-p.stride, 0, 3.6), (-p.stride, 0, 4.5), 7.9, 7.6, GOLD)
        m.cone((-p.stride, 0, 2), (0, 0, 17), 7.8, 4, dark)
        m.cone((6.6 - p.stride, 0, 4), (3.8, 0, 13), 1.8, 1.2, robe)
    with torso(m, p):
        m.ball((0, 0, 5.5), (4.2, 4.8, 5.6), dark)
        belt(m, 2, 5, leather("#8c7450"))
        m.cone((0, 0, 7), (0, 0, 12.5), 7.6, 3.2, robe)
        m.ball((6.2, 0, 8), (1, 1.3, 1.6), fire, 0.8)
        for side in SIDES:
            m.ball((0, side * 6, 10), 2.2, IVORY)
            m.cone((0, side * 6.5, 11), (-1, side * 9.5, 14.5), 1.1, 0.2, IVORY)
        with head(m, p, 15.5):
            m.ball((0, 0, 0), 7.6, robe)
            m.cone((0, 0, 3.5), (-2, 0, 15), 6.4, 0.5, robe)
            m.ball((3.6, 0, -0.6), (4.8, 5.4, 5.4), INK, 1)
            eyes(m, p, (7.8, 2.4, 0), 1.2, fire)
            for side in SIDES:
                m.limb([(0, side * 6, 3), (0, side * 10.5, 5), (1, side * 11, 12)], 2.2, 0.5, GOLD)
        arm(m, -1, p.left, dark, pale, 1.8, 6)
        with held(m, p, arm(m, 1, p.right, dark, pale, 1.8, 6)):
            m.limb([(0, 0, -11), (0.6, 0, 3), (0, 0, 10)], 0.9, 1.3, wood("#604858"))
            for side in SIDES:
                m.limb([(0, 0, 9), (0, side * 3.8, 12), (0, side * 2.6, 16.5)], 1.1, 0.3, IVORY)
            m.ball((0, 0, 13), 2.5 + p.power, fire, 0.8)
            m.lamp((0, 0, 13), 6 + 4 * p.power, "#60ff80", 0.5)


def tyrant(m: Model, p: Pose) -> None:
    hide, iron, fire = scales("#c43428"), metal("#5c5868"), quartz("#ffa828")
    with m.at(scale=1.7):
        legs(m, p, hide, iron, 3, 4.4)
        m.limb([(-4, 0, 12), (-11, p.sway / 2, 5), (-16, p.sway, 7)], 3.2, 0.9, hide)
        with torso(m, p), m.at((0, 0, -1)):
            m.cone((0, 0, -3.5), (0, 0, 3), 7.8, 5.6, mail("#686070"))
            m.cone((6.6, 0, -6), (5, 0, 2), 2.2, 1.8, cloth("#74202c"))
            belt(m, 2.2, 6.4, leather("#44302c"))
            m.ball((0, 0, 8.5), (6.6, 8.6, 7), hide)
            m.ball((5.4, 0, 8), (1.6, 3.2, 3.2), GOLD)
            m.ball((6.2, 0, 8), (1.4, 2.1, 2.1), fire, 1)
            m.lamp((5, 0, 8), 8 + 7 * p.power, "#ff7818", 0.35)
            for height in (4, 8, 12):
                m.cone((-4.5, 0, height), (-11, 0, height + 4), 2, 0.2, fire, 0.8)
            for side in SIDES:
                m.ball((0, side * 9.6, 11), (4.9, 4.7, 1.4), GOLD)
                m.ball((0, side * 9, 12.2), (4.7, 4.7, 3.4), iron)
                for x, height in ((-2.6, 17), (0, 19), (2.6, 17)):
                    m.cone((x, side * 10.5, 13.5), (1.6 * x, side * 14, height), 1.3, 0.15, IVORY)
            with head(m, p, 18, 2), m.at(scale=1.2):
                m.ball((0, 0, 0), (5.8, 5.8, 5.6), skin("#c43428"))
                m.ball((2.4, 0, -3.4), (4.2, 4.6, 2.6), iron)
                m.ball((5, 0, -2), (1.6, 3.2, 0.9 + p.power), fire, 1)
                eyes(m, p, (5.1, 2.4, 1), 0.9, "#fff6a0")
                for y, height in ((-2.4, 9), (0, 12), (2.4, 9)):
                    m.cone((0.5, y, 4), (-1.5, p.sway / 3 + 1.3 * y, height), 2, 0.2, fire, 0.9)
                m.lamp((-1, 0, 7), 10, "#ff9020", 0.4)
                for side in SIDES:
                    m.cone((5.8, side * 0.6, 1.7), (4, side * 4.4, 3.5), 0.9, 0.9, iron)
                    m.cone((6.2, side * 1.9, -3), (6.7, side * 2.1, -0.4), 0.7, 0.1, IVORY, 0.4)
                    horn = [(0, side * 4, 3), (0, side * 9, 4.5), (1, side * 10.5, 8), (2, side * 8.5, 11.5)]
                    m.limb(horn, 2.5, 0.3, IVORY)
            arm(m, -1, p.left, hide, iron, 2.9, 9.5)
            with held(m, p, arm(m, 1, p.right, hide, iron, 2.9, 9.5)):
                m.cone((0, 0, -5), (0, 0, 4), 1, 1, iron)
                m.ball((0, 0, 3.5), (2.6, 4.8, 1.2), iron)
                blade(m, 4, 21, 3.2, fire, 0.65)
                m.lamp((2, 0, 11.5), 12, "#ff6010", 0.3)
