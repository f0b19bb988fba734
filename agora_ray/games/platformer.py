"""Step 13 of Python Arcade's platformer tutorial: a Tiled map of several layers, with coins and lava."""

from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np

from agora_ray.adapter import Bot, Controls, Entity, Kind, Scene, Spec, Tile
from agora_ray.games.arcade_examples import activate, arcade, load_example, press_keys, screenshot

_SIDE = 64
_LAYERS = "Background", "Platforms", "Don't Touch", "Foreground"
_TILES = 166  # In the map's tile sets.


def runner(scene: Scene, player: Hashable) -> Controls:
    """Heads right, and jumps at walls and gaps."""
    me = next(each for each in scene.entities if each.id == player)
    ground = np.asarray(scene.tiles)[_LAYERS.index("Platforms")] >= 0
    row, column = np.clip([(me.y - 32) // _SIDE, (me.x + 40) // _SIDE], 1, np.array(ground.shape) - 1).astype(int)
    jump = (ground[row, column] or not ground[row - 1, column]) and int(me.x + me.y) % 4 > 0
    return Controls((1, 0), buttons=("jump",) * jump)


def collector(scene: Scene, player: Hashable) -> Controls:
    """Runs to and fro beneath the nearest coin, and jumps now and then."""
    me = next(each for each in scene.entities if each.id == player)
    gaps = [complex(each.x - me.x, each.y - me.y) for each in scene.entities if each.kind == "coin"]
    gap = min(gaps, key=lambda each: abs(each.real) + 3 * max(each.imag, 0), default=1e3)
    jump = abs(gap.real) < 330 and gap.imag > 40 and int(me.x + me.y) % 7 == 0
    return Controls((np.sign(gap.real) or 1, 0), buttons=("jump",) * jump)


class Platformer:
    spec = Spec(
        name="Platformer",
        frame=(1280, 720),
        tick_rate=60,
        projection=((1, 0), (0, -1)),
        buttons=("jump",),
        attributes=("score",),
        kinds=(Kind("adventurer", (96, 128), "player"), Kind("coin", (_SIDE, _SIDE))),
        tile=_SIDE,
        tiles=tuple(Tile(str(number)) for number in range(1, _TILES + 1)),
    )
    bots: ClassVar[dict[str, Bot]] = {"runner": runner, "collector": collector}

    def __init__(self) -> None:
        self._game: Any = load_example("platform_tutorial.13_more_layers").GameView()
        self._setup = self._game.setup
        self._game.setup = self._end  # It would start again in the same episode.

    def reset(self, seed: int) -> None:
        activate(self._game)
        self._setup()
        self._game.camera.position = self._game.player_sprite.position
        layers = {layer.name: layer.data for layer in self._game.tile_map.tiled_map.layers}
        self._tiles = np.array([layers[name] for name in _LAYERS])[:, ::-1] - 1  # Tiled's rows go down, from 1.
        self._keys, self._over = list[int](), False

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        (held,), key, before = controls.values(), arcade.key, self._keys
        wanted = {key.LEFT: held.move[0] < -0.3, key.RIGHT: held.move[0] > 0.3, key.UP: held.buttons}
        self._keys = [code for code, down in wanted.items() if down]
        press_keys(self._game, before, self._keys)
        self._game.on_update(1 / 60)

    def scene(self) -> Scene:
        hero = self._game.player_sprite
        coins = [Entity(coin.position, "coin", *coin.position) for coin in self._game.scene["Coins"]]
        over = self._over or hero.center_y < -200  # Off the map's end it would fall for ever.
        return Scene(
            [Entity("hero", "adventurer", *hero.position), *coins],
            self._tiles,
            over=over,
            attributes={"score": self._game.score},
        )

    def frame(self, player: Hashable) -> np.ndarray:
        return screenshot(self._game, self._game)

    def _end(self) -> None:
        self._over = True
