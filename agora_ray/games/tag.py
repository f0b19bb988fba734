"""MPE2's `simple_tag`: three chasers, a faster runner and two obstacles, with inertia and pushing."""

import os
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np

from agora_ray.adapter import Bot, Controls, Entity, Kind, Scene, Spec

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # It would go to standard output.
import pygame
from mpe2 import simple_tag_v4

_SIDE, _SCALE = 640, 200  # The frame's pixels, and those of one unit.
_TICKS = 200


def chase(scene: Scene, player: Hashable) -> Controls:
    """Chasers head for the runner. It flees the nearest, and is drawn back to the middle."""
    places = {each.id: complex(each.x, each.y) for each in scene.entities if each.kind != "obstacle"}
    runner = next(each.id for each in scene.entities if each.kind == "runner")
    here = places.pop(player)
    nearest = min(places.values(), key=lambda place: abs(place - here))
    way = (here - nearest) / abs(here - nearest) * (0.8 + 0.6j) - here if player == runner else places[runner] - here
    way /= abs(way)
    return Controls((way.real, -way.imag))


class Tag:
    spec = Spec(
        name="Simple Tag",
        frame=(_SIDE, _SIDE),
        tick_rate=10,
        camera=(0, 0),
        projection=((_SCALE, 0), (0, -_SCALE)),
        attributes=("tags",),
        kinds=(Kind("chaser", (32, 32), "player"), Kind("runner", (22, 22), "player"), Kind("obstacle", (82, 82))),
    )
    bots: ClassVar[dict[str, Bot]] = {"chase": chase}

    def __init__(self) -> None:
        self._env = simple_tag_v4.parallel_env(max_cycles=_TICKS, continuous_actions=True)
        self._world: Any = self._env.unwrapped.world

    def reset(self, seed: int) -> None:
        self._env.reset(seed=seed)
        self._tags = 0

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        moves = {name: controls.get(name, Controls()).move for name in self._env.agents}
        actions = {name: np.clip(np.array([0, -x, x, y, -y], np.float32), 0, 1) for name, (x, y) in moves.items()}
        self._tags += round(self._env.step(actions)[1]["adversary_0"] / 10)

    def scene(self) -> Scene:
        entities = [
            Entity(
                each.name,
                "obstacle" if not each.movable else "chaser" if each.adversary else "runner",
                *each.state.p_pos,
            )
            for each in self._world.entities
        ]
        return Scene(entities, over=not self._env.agents, attributes={"tags": self._tags})

    def frame(self, player: Hashable) -> np.ndarray:
        """In the game's style, but from a camera that stays still: its own zooms to keep everyone in view."""
        screen = pygame.Surface(self.spec.frame)
        screen.fill("white")
        for each in self._world.entities:
            middle = np.rint(each.state.p_pos * (_SCALE, -_SCALE) + _SIDE / 2).tolist()
            pygame.draw.circle(screen, each.color * 200, middle, each.size * _SCALE)
            pygame.draw.circle(screen, "black", middle, each.size * _SCALE, 1)
        return pygame.surfarray.array3d(screen).swapaxes(0, 1)
