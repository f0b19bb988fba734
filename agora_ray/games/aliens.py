"""The `aliens` example of pygame-ce. Its own `main` runs, in a thread that waits for each tick's keys."""

import importlib.util
import itertools
import os
import queue
import random
import threading
import weakref
from collections import defaultdict
from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from agora_ray.adapter import Bot, Controls, Entity, Kind, Scene, Spec

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # It would go to standard output.
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
import pygame


def hunter(scene: Scene, player: Hashable) -> Controls:
    """Steps away from bombs, and fires as fast as it may."""
    me = next(each for each in scene.entities if each.id == player)
    bombs = [each for each in scene.entities if each.kind == "bomb" and abs(each.x - me.x) < 70]
    shots = [each for each in scene.entities if each.kind == "shot"]
    goal = 320 if not bombs else me.x + (100 if (me.x > bombs[0].x or me.x < 110) and me.x < 530 else -100)
    fire = len(shots) < 2 and all(each.y < 380 for each in shots)
    return Controls((np.sign(goal - me.x) * (abs(goal - me.x) > (0 if bombs else 150)), 0), buttons=("fire",) * fire)


class Aliens:
    spec = Spec(
        name="Aliens",
        frame=(640, 480),
        tick_rate=40,
        camera=(320, 240),
        buttons=("fire",),
        attributes=("score",),
        kinds=(
            Kind("player", (90, 62), role="player"),
            Kind("alien", (80, 72)),
            Kind("shot", (10, 18)),
            Kind("bomb", (16, 24)),
            Kind("explosion", (90, 90)),
        ),
    )
    bots: ClassVar[dict[str, Bot]] = {"hunter": hunter}

    def __init__(self) -> None:
        pygame.display.init()
        pygame.display.set_mode((1, 1))
        # A copy of the module for each game, since it keeps its state in globals.
        found: Any = importlib.util.find_spec("pygame.examples.aliens")
        self._game: Any = importlib.util.module_from_spec(found)
        found.loader.exec_module(self._game)
        self._background = self._game.load_image("background.gif")
        self._stop: Any = lambda: None

    def reset(self, seed: int) -> None:
        self._stop()
        keys, done, held = queue.SimpleQueue[Any](), queue.SimpleQueue[bool](), defaultdict[int, int](int)

        def events() -> list[pygame.Event]:
            done.put(True)
            held.update((pressed := keys.get()) or {})
            return [] if pressed else [pygame.Event(pygame.QUIT)]

        def nothing(*_: object) -> None: ...

        quiet = {
            "init": nothing,
            "font": None,
            "mixer": SimpleNamespace(pre_init=nothing, get_init=nothing),
            "event": SimpleNamespace(get=events),
            "key": SimpleNamespace(get_pressed=lambda: held),
            "display": SimpleNamespace(set_mode=lambda *_: pygame.Surface((1, 1)), flip=nothing),
            "Clock": lambda: SimpleNamespace(tick=nothing),
            "time": SimpleNamespace(wait=lambda _: done.put(False)),
        }
        vars(quiet["display"]).update(set_icon=nothing, set_caption=nothing)
        game = self._game
        game.pygame, game.print = SimpleNamespace(**vars(pygame) | quiet), nothing
        game.random, game.SCORE = random.Random(seed), 0
        self._keys, self._done, self._numbers = keys, done, itertools.count()
        self._stop = weakref.finalize(self, keys.put, None)
        self._main = main = Future[None]()

        def run() -> None:
            try:
                game.main()
            except BaseException as error:
                main.set_exception(error)
                done.put(False)

        threading.Thread(target=run, daemon=True).start()
        self._wait()

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        (held,) = controls.values()
        x = float(held.move[0])
        self._keys.put({pygame.K_RIGHT: x > 0.3, pygame.K_LEFT: x < -0.3, pygame.K_SPACE: bool(held.buttons)})
        self._wait()

    def _wait(self) -> None:
        self._running = self._done.get()
        if self._main.done():
            self._main.result()

    def scene(self) -> Scene:
        entities = [
            Entity(
                vars(sprite).setdefault("number", next(self._numbers)),
                type(sprite).__name__.lower(),
                sprite.rect.centerx,
                sprite.rect.centery,
                frame=sprite.images.index(sprite.image),
            )
            for sprite in self._game.Player.containers
        ]
        return Scene(entities, over=not self._running, attributes={"score": self._game.SCORE})

    def frame(self, player: Hashable) -> np.ndarray:
        screen = pygame.Surface(self.spec.frame)
        for x in range(0, screen.get_width(), self._background.get_width()):
            screen.blit(self._background, (x, 0))
        self._game.Player.containers.draw(screen)
        return pygame.surfarray.array3d(screen).swapaxes(0, 1)
