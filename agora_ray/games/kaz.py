"""Knights Archers Zombies, from PettingZoo."""

import itertools
import math
import os
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from agora_ray.adapter import Controls, Entity, Kind, Mode, Scene, Spec, Weapon

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # It would go to standard output.
from pettingzoo.butterfly.knights_archers_zombies.knights_archers_zombies import parallel_env

FORWARD, BACKWARD, LEFT, RIGHT, ATTACK, NOTHING = range(6)
_TURNS = 36
_BODY: dict[str, Any] = {"role": "player", "radius": 16, "facings": _TURNS, "steering": "tank"}


class KnightsArchersZombies:
    spec = Spec(
        name="Knights Archers Zombies",
        frame=(1280, 720),
        tick_rate=15,
        camera=(640, 360),
        bounds=(100, 0, 1180, 720),
        zoom=0.25,
        buttons=("attack",),
        kinds=(
            Kind("archer", (44, 44), weapons=("arrow",), **_BODY),
            # The mace swings around its knight, so it is part of the knight's pictures.
            Kind("knight", (96, 96), weapons=("mace",), modes=(Mode("idle"), Mode("swing", 6, loop=False)), **_BODY),
            Kind("zombie", (30, 32), role="zombie", radius=15, touch=1, exit=(0, 700, 1280, 800)),
        ),
        weapons=(
            Weapon("arrow", "attack", cooldown=4, size=(48, 48), facings=_TURNS),
            Weapon("mace", "attack", cooldown=7, ticks=6, pierces=True),
        ),
    )

    def __init__(self) -> None:
        # The default of one zombie in 20 ticks never has 16 on the field.
        self._env = parallel_env(spawn_delay=6, max_zombies=16, render_mode="rgb_array")
        self._game: Any = self._env.unwrapped
        self._numbers = itertools.count()

    def reset(self, seed: int) -> None:
        self._game.zombie_spawn_interval.reset()
        self._env.reset(seed=seed)

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        self._env.step({name: _action(controls[name]) for name in self._env.agents})

    def scene(self) -> Scene:
        return Scene(list(self._entities()), over=not self._env.agents)

    def frame(self, player: Hashable) -> np.ndarray:
        return self._game.render()

    def _entities(self) -> Iterator[Entity]:
        for name, player in self._game.agent_map.items():
            kind = name.partition("_")[0]
            if player.is_alive:
                mode = "swing" if kind == "knight" and player.weapons else None
                yield _entity(name, kind, player, mode)
            for arrow in player.weapons if kind == "archer" else ():
                yield _entity(self._number(arrow), "arrow", arrow)
        for zombie in self._game.zombie_list:
            yield Entity(self._number(zombie), "zombie", *zombie.rect.center)

    def _number(self, sprite: object) -> int:
        return vars(sprite).setdefault("number", next(self._numbers))


def _entity(key: Hashable, kind: str, sprite: Any, mode: str | None = None) -> Entity:
    angle = math.degrees(math.atan2(sprite.direction.y, sprite.direction.x))
    return Entity(key, kind, sprite.rect.centerx, sprite.rect.centery, angle, mode)


def _action(controls: Controls) -> int:
    """The game takes one at a time."""
    x, y = controls.move
    if controls.buttons:
        return ATTACK
    return RIGHT if x > 0 else LEFT if x < 0 else BACKWARD if y > 0 else FORWARD if y < 0 else NOTHING
