"""Ways of playing Flare that random controls never would. Each looks only at the scene."""

from collections.abc import Hashable

import numpy as np

from agora_ray.adapter import Controls, Entity, Point, Scene
from agora_ray.games.flare.maps import UNREACHED, steps_from
from agora_ray.games.flare.mod import ENEMIES

_AROUND = [complex(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]
_BLOW, _QUAKE, _THROW, _DANGER = 1.6, 2, 7, 9  # Tiles.
_WOUNDED = 100  # Health.


def fighter(scene: Scene, player: Hashable) -> Controls:
    """Hunts the nearest enemy, and picks up gold when none is near."""
    me, foes = _look(scene, player)
    here, mana = _place(me), me.attributes["mana"]
    gap = _place(foes[0]) - here
    aim = _on_screen(gap)
    if mana >= 4 and sum(abs(_place(each) - here) < _QUAKE for each in foes) >= 2:
        return Controls(aim=aim, buttons=("quake",))
    if abs(gap) < _BLOW:
        return Controls(aim=aim, buttons=("swing",))
    line = here + gap * np.linspace(0, 1, 16)
    if mana >= 8 and abs(gap) < _THROW and _is_open(scene)[line.imag.astype(int), line.real.astype(int)].all():
        return Controls(aim=aim, buttons=("fireball",))
    gold = [each for each in scene.entities if each.kind == "gold" and abs(_place(each) - here) < abs(gap)]
    return _walk(scene, me, (gold or foes)[0], 1)


def runner(scene: Scene, player: Hashable) -> Controls:
    """Goes up to the nearest enemy, and flees from any that has noticed it."""
    me, foes = _look(scene, player)
    chasers = [each for each in foes if each.attributes["alert"] and abs(_place(each) - _place(me)) < _DANGER]
    return _walk(scene, me, (chasers or foes)[0], -1 if chasers else 1)


def explorer(scene: Scene, player: Hashable) -> Controls:
    """Makes for the boss past all the others, fights there, and flees when it is wounded."""
    me, foes = _look(scene, player)
    if (me.health or 0) < _WOUNDED:
        return runner(scene, player)
    goal = next((each for each in foes if each.kind == "Krolan"), foes[0])
    is_held_up = min(abs(_place(goal) - _place(me)) / 3, abs(_place(foes[0]) - _place(me))) < 1.1
    return fighter(scene, player) if is_held_up else _walk(scene, me, goal, 1)


def _look(scene: Scene, player: Hashable) -> tuple[Entity, list[Entity]]:
    """The player, and the enemies from the nearest on."""
    me = next(each for each in scene.entities if each.id == player)
    foes = [each for each in scene.entities if each.kind in ENEMIES]
    return me, sorted(foes, key=lambda each: abs(_place(each) - _place(me))) or [me]


def _place(entity: Entity) -> complex:
    return complex(entity.x, entity.y)


def _is_open(scene: Scene) -> np.ndarray:
    return np.asarray(scene.tiles)[-1] < 0


def _on_screen(way: complex) -> Point:
    screen = complex(2 * (way.real - way.imag), way.real + way.imag)
    screen /= abs(screen) or 1
    return screen.real, screen.imag


def _walk(scene: Scene, me: Entity, goal: Entity, sign: int) -> Controls:
    """Towards the goal, or with a negative `sign` away from it. It cuts no corner."""
    steps, x, y = np.pad(steps_from(_is_open(scene), (int(goal.x), int(goal.y))), 1, "maximum"), int(me.x), int(me.y)

    def at(way: complex) -> int:
        return int(steps[y + 1 + int(way.imag), x + 1 + int(way.real)])

    ways = [way for way in _AROUND if max(at(way), at(way.real), at(1j * way.imag)) < UNREACHED]
    if not ways or (sign > 0 and not at(0)):
        return Controls(_on_screen(_place(goal) - _place(me)))
    best = min(ways, key=lambda way: sign * at(way))
    return Controls(_on_screen(best))
