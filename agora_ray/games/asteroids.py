"""The `asteroid_smasher` example of Python Arcade."""

import itertools
import math
import random
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np

from agora_ray.adapter import Bot, Controls, Entity, Kind, Mode, Scene, Spec
from agora_ray.games.arcade_examples import activate, arcade, load_example, press_keys, screenshot

_ROCKS = {4: ("big", (62, 52)), 3: ("medium", (36, 34)), 2: ("small", (24, 22)), 1: ("tiny", (16, 16))}


def gunner(scene: Scene, player: Hashable) -> Controls:
    """Turns to the nearest rock, closes in on it, and fires when it faces it."""
    me = next(each for each in scene.entities if each.id == player)
    gaps = [(each.kind, complex(each.x - me.x, each.y - me.y)) for each in scene.entities if each is not me]
    target = min((gap for kind, gap in gaps if kind != "bullet"), key=abs, default=1j)
    off = (math.degrees(np.angle(target)) - (me.angle or 0) + 180) % 360 - 180
    fire = abs(off) < 8 and all(abs(gap) > 200 for kind, gap in gaps if kind == "bullet")
    move = -np.sign(off) * (abs(off) > 2), -float(abs(target) > 250 and abs(off) < 30)
    return Controls((move[0] * 0.7, move[1] * 0.7), buttons=("fire",) * fire)


class Asteroids:
    spec = Spec(
        name="Asteroid Smasher",
        frame=(1280, 720),
        tick_rate=60,
        camera=(640, 360),
        projection=((1, 0), (0, -1)),
        buttons=("fire",),
        attributes=("score", "lives"),
        kinds=(
            Kind("ship", (42, 52), "player", steering="tank", modes=(Mode("flying"), Mode("arriving")), rotates=True),
            Kind("bullet", (30, 8), rotates=True),
            *(Kind(name, size, rotates=True) for name, size in _ROCKS.values()),
        ),
    )
    bots: ClassVar[dict[str, Bot]] = {"gunner": gunner}

    def __init__(self) -> None:
        self._module = load_example("asteroid_smasher")
        self._window = arcade.Window(*self.spec.frame)
        self._game: Any = self._module.GameView()

    def reset(self, seed: int) -> None:
        activate(self._window)
        self._module.random = random.Random(seed)
        self._game.start_new_game()
        self._game.ship_life_list.visible = False
        self._keys, self._numbers = list[int](), itertools.count()

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        (held,), key = controls.values(), arcade.key
        (x, y), before = held.move, self._keys
        wanted = {key.LEFT: x < -0.3, key.RIGHT: x > 0.3, key.UP: y < -0.3, key.DOWN: y > 0.3, key.SPACE: held.buttons}
        self._keys = [code for code, down in wanted.items() if down]
        press_keys(self._game, before, self._keys)
        self._game.on_update(1 / 60)

    def scene(self) -> Scene:
        game, ship = self._game, self._game.player_sprite
        # Arcade's angles go clockwise, and the ship's picture points up.
        entities = [
            Entity(
                "ship",
                "ship",
                ship.center_x,
                ship.center_y,
                90 - ship.angle,
                "arriving" if ship.respawning else "flying",
            )
        ]
        entities += [
            Entity(self._number(each), "bullet", each.center_x, each.center_y, -each.angle) for each in game.bullet_list
        ]
        for rock in game.asteroid_list:
            picture = int(rock.texture.file_path.stem[-1]) - 1
            entities.append(
                Entity(
                    self._number(rock), _ROCKS[rock.type][0], rock.center_x, rock.center_y, -rock.angle, frame=picture
                )
            )
        return Scene(entities, over=game.game_over, attributes={"score": game.score, "lives": game.lives})

    def frame(self, player: Hashable) -> np.ndarray:
        return screenshot(self._window, self._game)

    def _number(self, sprite: Any) -> int:
        if "number" not in sprite.properties:
            sprite.properties["number"] = next(self._numbers)
        return sprite.properties["number"]
