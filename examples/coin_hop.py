"""A whole platformer and its adapter: a frog jumps between ledges, takes every coin to win, and must avoid spikes.

docs/tutorial.md takes it from here to a world that you can play.
"""

from typing import ClassVar

import numpy as np
from PIL import Image, ImageDraw

from agora_ray.adapter import Controls, Entity, Kind, Scene, Spec, Tile

SIDE, COLUMNS, ROWS = 32, 14, 10  # A tile in pixels, and the map in tiles.
SKY, EARTH, SPIKES = range(3)
HALF, RUN, JUMP, GRAVITY = 10, 4, -13, 1  # Half the frog's side, and pixels a tick.


def collector(scene, player):
    """A bot that runs at the nearest coin, and jumps if that is above it or there are spikes ahead."""
    frog = next(each for each in scene.entities if each.id == player)
    coins = [each for each in scene.entities if each.kind == "coin"] or [frog]
    coin = min(coins, key=lambda each: abs(each.x - frog.x) + 2 * abs(each.y - frog.y))
    way = np.sign(round((coin.x - frog.x) / SIDE * 2))
    danger = scene.tiles[ROWS - 2][int(frog.x + way * SIDE) // SIDE % COLUMNS] == SPIKES
    return Controls((way, 0), buttons=("jump",) if danger or coin.y < frog.y - SIDE / 2 else ())


class CoinHop:
    spec = Spec(
        name="Coin Hop",
        frame=(COLUMNS * SIDE, ROWS * SIDE),
        camera=(COLUMNS * SIDE / 2, ROWS * SIDE / 2),
        buttons=("jump",),
        attributes=("score",),
        kinds=(Kind("frog", (24, 24), role="player"), Kind("coin", (16, 16))),
        tile=SIDE,
        tiles=(Tile("sky"), Tile("earth"), Tile("spikes")),
    )
    bots: ClassVar = {"collector": collector}

    def reset(self, seed):
        rng = np.random.default_rng(seed)
        self.tiles = np.pad(np.full((ROWS - 2, COLUMNS - 2), SKY), 1, constant_values=EARTH)
        places = [(rng.integers(3, COLUMNS - 1), ROWS - 2) for _ in range(2)]
        left = rng.integers(2, COLUMNS - 5)
        for row in (7, 5, 3):
            self.tiles[row, left : left + 3] = EARTH
            places.append((left + rng.integers(3), row - 1))
            left = np.clip(left + rng.choice([-3, 3]), 1, COLUMNS - 4)
        self.tiles[ROWS - 2, rng.choice([x for x in range(4, COLUMNS - 1) if (x, ROWS - 2) not in places])] = SPIKES
        self.coins = {number: ((x + 0.5) * SIDE, (y + 0.5) * SIDE) for number, (x, y) in enumerate(places)}
        self.x, self.y, self.falling, self.score = 48, (ROWS - 1) * SIDE - HALF, 0, 0

    def step(self, controls):
        held = controls["frog"]
        standing = self.touches(EARTH, self.x, self.y + 1)
        self.falling = JUMP if standing and "jump" in held.buttons else min(self.falling + GRAVITY, 12)
        for _ in range(RUN if abs(held.move[0]) > 0.3 else 0):
            if not self.touches(EARTH, x := self.x + int(np.sign(held.move[0])), self.y):
                self.x = x
        for _ in range(abs(self.falling)):
            if self.touches(EARTH, self.x, y := self.y + int(np.sign(self.falling))):
                self.falling = 0
                break
            self.y = y
        for number, (x, y) in list(self.coins.items()):
            if abs(x - self.x) < 18 and abs(y - self.y) < 18:
                del self.coins[number]
                self.score += 10

    def scene(self):
        coins = [Entity(number, "coin", x, y) for number, (x, y) in self.coins.items()]
        over = not coins or self.tiles[self.y // SIDE, self.x // SIDE] == SPIKES
        return Scene(
            [Entity("frog", "frog", self.x, self.y), *coins], self.tiles, over=over, attributes={"score": self.score}
        )

    def frame(self, player):
        picture = Image.new("RGB", self.spec.frame, "#bde4f4")
        pen = ImageDraw.Draw(picture)
        for y, x in np.argwhere(self.tiles == EARTH) * SIDE:
            pen.rectangle((x, y, x + SIDE - 1, y + SIDE - 1), "#7a5230", "#5c3b20", 2)
        for y, x in np.argwhere(self.tiles == SPIKES) * SIDE:
            for left in (x, x + 16):
                pen.polygon((left, y + SIDE - 1, left + 8, y + 8, left + 15, y + SIDE - 1), "#59606b")
        for x, y in self.coins.values():
            pen.ellipse((x - 7, y - 7, x + 6, y + 6), "#ffcc22", "#b8860b", 2)
        pen.rounded_rectangle((self.x - HALF, self.y - HALF + 3, self.x + HALF - 1, self.y + HALF - 1), 6, "#2f9e44")
        for x in (self.x - 8, self.x + 1):
            pen.ellipse((x, self.y - HALF, x + 6, self.y - HALF + 6), "black", "white", 2)
        return np.array(picture)

    def touches(self, tile, x, y):
        rows, columns = (slice((along - HALF) // SIDE, (along + HALF - 1) // SIDE + 1) for along in (y, x))
        return tile in self.tiles[rows, columns]
