"""A whole game and its adapter: a child throws snowballs at snowmen, and digs through drifts with them.

snowfight_files.py exports it as an engine would, for docs/own-files.md.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw

from agora_ray.adapter import Entity, Kind, Scene, Spec, Tile, Weapon

SIDE, FRAME, MAP = 32, (352, 272), 12  # A tile and a frame in pixels, and the map in tiles.
SNOW, ROCK, DRIFT = range(3)
GROUND = "#dfe9f2", "#4a4f5c", "#7fa8d9"
BODIES = {"child": (10, "#d7263d"), "snowman": (10, "#2b9348"), "snowball": (4, "#1b1b3a")}  # Radius and colour.
NUMBERS = itertools.count()


@dataclass
class Thing:
    kind: str
    at: complex
    way: complex = 1
    health: int = 1
    id: int = field(default_factory=NUMBERS.__next__)


class Snowfight:
    spec = Spec(
        name="Snowfight",
        frame=FRAME,
        projection=((SIDE, 0), (0, SIDE)),
        zoom=1,
        buttons=("throw",),
        kinds=(
            Kind("child", (20, 20), role="player", radius=0.3, health=60, weapons=("snowball",)),
            Kind("snowman", (20, 20), radius=0.3, touch=1),
        ),
        weapons=(Weapon("snowball", "throw", cooldown=12, size=(8, 8), breaks=True),),
        tiles=(Tile("snow"), Tile("rock", solid=True), Tile("drift", solid=True, becomes="snow")),
    )

    def reset(self, seed):
        self.rng, self.reload = np.random.default_rng(seed), 0
        inner = self.rng.choice([SNOW, ROCK, DRIFT], (MAP - 2, MAP - 2), p=[0.74, 0.08, 0.18])
        self.tiles = np.pad(inner, 1, constant_values=ROCK)
        self.child, self.snowmen, self.snowballs = Thing("child", self.clearing(), health=60), [], []

    def step(self, controls):
        child, held = self.child, controls[self.child.id]
        self.reload -= 1
        if "throw" in held.buttons and self.reload <= 0:
            self.snowballs.append(Thing("snowball", child.at, child.way))
            self.reload = 12
        for ball in self.snowballs:
            ball.at += 0.3 * ball.way
            if struck := [each for each in self.snowmen if abs(each.at - ball.at) < 0.5]:
                ball.health = struck[0].health = 0
            elif self.tiles[cell := (int(ball.at.imag), int(ball.at.real))] != SNOW:
                ball.health, self.tiles[cell] = 0, SNOW if self.tiles[cell] == DRIFT else ROCK
        for snowman in self.snowmen:
            apart = child.at - snowman.at
            child.health -= abs(apart) < 0.6
            self.walk(snowman, 0.04 * apart / abs(apart) if 0.5 < abs(apart) < 4 else 0)
        self.walk(child, 0.12 * complex(*held.move))
        self.snowmen, self.snowballs = ([t for t in each if t.health] for each in (self.snowmen, self.snowballs))
        if len(self.snowmen) < 4:
            self.snowmen.append(Thing("snowman", self.clearing()))

    def scene(self):
        things = self.child, *self.snowmen, *self.snowballs
        entities = [Entity(t.id, t.kind, t.at.real, t.at.imag, np.angle(t.way, True), health=t.health) for t in things]
        return Scene(entities, self.tiles)

    def frame(self, player):
        picture = Image.new("RGB", FRAME, GROUND[ROCK])
        pen, corner = ImageDraw.Draw(picture), complex(*FRAME) / 2 - SIDE * self.child.at
        left, top = round(corner.real), round(corner.imag)
        for (row, column), tile in np.ndenumerate(self.tiles):
            x, y = left + SIDE * column, top + SIDE * row
            pen.rectangle((x, y, x + SIDE - 1, y + SIDE - 1), GROUND[tile])
        for thing in (*self.snowmen, self.child, *self.snowballs):
            x, y = left + round(SIDE * thing.at.real), top + round(SIDE * thing.at.imag)
            radius, colour = BODIES[thing.kind]
            pen.ellipse((x - radius, y - radius, x + radius - 1, y + radius - 1), colour)
        return np.array(picture)

    def clearing(self):
        row, column = self.rng.choice(np.argwhere(self.tiles == SNOW))
        return complex(column + 0.5, row + 0.5)

    def walk(self, thing, step):
        """Slides along whatever is in the way."""
        thing.way = step / abs(step) if step else thing.way
        for part in (step.real, 1j * step.imag):
            corners = thing.at + part + 0.3 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
            if (self.tiles[corners.imag.astype(int), corners.real.astype(int)] == SNOW).all():
                thing.at += part
