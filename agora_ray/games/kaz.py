"""Knights Archers Zombies, from PettingZoo, with its default settings."""

import itertools
import math
import os
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from agora_ray.adapter import Bot, Controls, Entity, Kind, Scene, Spec

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # It would go to standard output.
from pettingzoo.butterfly.knights_archers_zombies.knights_archers_zombies import parallel_env

FORWARD, BACKWARD, LEFT, RIGHT, ATTACK, NOTHING = range(6)
_BODY: dict[str, Any] = {"role": "player", "steering": "tank", "rotates": True}


def fighter(scene: Scene, player: Hashable) -> Controls:
    """Faces the lowest zombie. An archer shoots, and a knight walks up to the nearest and swings."""
    me = next(each for each in scene.entities if each.id == player)
    gaps = [complex(each.x - me.x, each.y - me.y) for each in scene.entities if each.kind == "zombie"]
    if not gaps:
        return Controls()
    gap = min(gaps, key=abs) if me.kind == "knight" else max(gaps, key=lambda each: each.imag) + 25j
    off = (math.degrees(np.angle(gap)) - (me.angle or 0) + 180) % 360 - 180
    if abs(off) > (6 if me.kind == "archer" else 25):
        return Controls((np.sign(off), 0))
    return Controls((0, -1)) if me.kind == "knight" and abs(gap) > 75 else Controls(buttons=("attack",))


class KnightsArchersZombies:
    spec = Spec(
        name="Knights Archers Zombies",
        frame=(1280, 720),
        tick_rate=15,
        camera=(640, 360),
        buttons=("attack",),
        kinds=(
            Kind("archer", (44, 44), attributes=("score", "wait"), **_BODY),
            Kind("knight", (44, 44), attributes=("score",), **_BODY),
            Kind("zombie", (32, 34)),
            Kind("arrow", (72, 72), facings=36),  # The game does not turn its picture about its middle.
            Kind("mace", (28, 28)),
        ),
        hidden=("wait",),
    )
    bots: ClassVar[dict[str, Bot]] = {"fighter": fighter}

    def __init__(self) -> None:
        self._env = parallel_env(render_mode="rgb_array")
        self._game: Any = self._env.unwrapped
        self._game.observe = lambda agent: None  # Most of a step's time.
        self._numbers = itertools.count()

    def reset(self, seed: int) -> None:
        self._game.zombie_spawn_interval.reset()
        self._env.reset(seed=seed)
        self._scores = dict.fromkeys(self._env.agents, 0)

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        self._env.step({name: _action(controls.get(name, Controls())) for name in self._env.agents})
        for name, player in self._game.agent_map.items():
            self._scores[name] += player.score

    def scene(self) -> Scene:
        return Scene(list(self._entities()), over=not self._env.agents)

    def frame(self, player: Hashable) -> np.ndarray:
        return self._game.render()

    def _entities(self) -> Iterator[Entity]:
        for name, player in self._game.agent_map.items():
            kind = name.partition("_")[0]
            if player.is_alive:
                attributes = {"score": self._scores[name]}
                if kind == "archer":  # It counts down only while the button is held, so no scene would show it.
                    timeout = player.timeout
                    attributes["wait"] = timeout.step_interval - timeout._current_step if timeout else 0
                yield Entity(
                    name, kind, player.rect.centerx, player.rect.centery, _angle(player), attributes=attributes
                )
            for weapon in player.weapons:
                flies = kind == "archer"
                yield Entity(
                    self._number(weapon),
                    "arrow" if flies else "mace",
                    weapon.rect.centerx,
                    weapon.rect.centery,
                    _angle(weapon),
                )
        for zombie in self._game.zombie_list:
            yield Entity(self._number(zombie), "zombie", *zombie.rect.center)

    def _number(self, sprite: object) -> int:
        return vars(sprite).setdefault("number", next(self._numbers))


def _angle(sprite: Any) -> float:
    return round(math.degrees(math.atan2(sprite.direction.y, sprite.direction.x)), 3)


def _action(controls: Controls) -> int:
    """The game takes one at a time."""
    x, y = controls.move
    if controls.buttons:
        return ATTACK
    return RIGHT if x > 0.3 else LEFT if x < -0.3 else BACKWARD if y > 0.3 else FORWARD if y < -0.3 else NOTHING
