"""A small game with known rules: apples fall at random, and a gardener throws stones."""

import itertools

import numpy as np

from agora_ray.adapter import Entity, Kind, Scene, Spec
from agora_ray.data.adapters import AdapterGame
from agora_ray.data.captures.folder import is_held_out
from agora_ray.data.controllers import ways_to_compare
from agora_ray.data.transitions.dataset import TickSampler
from agora_ray.data.transitions.statistics import measure
from agora_ray.models.dynamics.network import DynamicsConfig
from agora_ray.training.dynamics.fitting import fit_dynamics
from agora_ray.world.entities.schema import schema_of
from agora_ray.world.game import Split

GRAVITY, TWINS_APART = 0.37, 40


class Orchard:
    spec = Spec(
        "Orchard",
        (200, 120),
        (Kind("gardener", (12, 12), "player"), Kind("apple", (8, 8)), Kind("stone", (10, 4), rotates=True)),
        camera=(100, 60),
        buttons=("throw",),
        attributes=("score",),
    )

    def __init__(self, rate=0.1, jams=False, twins=False, slack=0):
        """If it `jams`, holding the button throws on every tick, and tapping never does. `twins` fall in pairs."""
        self.rate, self.jams, self.twins, self.slack = rate, jams, twins, slack

    def reset(self, seed):
        self.rng, self.ids = np.random.default_rng(seed), itertools.count()
        self.x, self.things, self.held, self.tick, self.score = 100, {}, 0, 0, 0

    def step(self, controls):
        self.tick += 1
        self.x = float(np.clip(self.x + 3 * np.sign(controls["me"].move[0]), 6, 194))
        for key, (kind, x, y, speed) in list(self.things.items()):
            self.things[key] = kind, x, y + speed, speed + GRAVITY * (kind == "apple")
            if not 0 <= y + speed <= 120:
                del self.things[key]
                self.score += kind == "apple"
        self.held = (self.held + 1) * bool(controls["me"].buttons)
        if self.held > 5 if self.jams else self.held == 1:
            self.things[next(self.ids)] = "stone", self.x, 100, -9
        if self.rng.random() < self.rate:
            self.things[next(self.ids)] = "apple", (x := self.rng.uniform(0, 200)), 0, 0
            if self.twins:
                self.things[next(self.ids)] = "apple", x + TWINS_APART + self.slack * self.rng.normal(), 0, 0

    def scene(self):
        things = [Entity(key, kind, x, y) for key, (kind, x, y, _) in self.things.items()]
        return Scene(
            [Entity("me", "gardener", self.x, 110), *things], over=self.tick == 150, attributes={"score": self.score}
        )

    def frame(self, player):
        return np.zeros((120, 200, 3), np.uint8)


def play(game, count, seed=0, way="random"):
    source, played = AdapterGame(game), ways_to_compare(game.spec, {})[way]
    return [source.play(Split.TRAINING, (seed, number), played)[0] for number in range(count)]


def build_dataset(schema, statistics, episodes):
    return TickSampler(schema, statistics, episodes).sample(statistics, 0)


def next_tick(predictor, shown):
    """Of each world in some transitions of a game without tiles."""
    worlds = len(shown.timers)
    return predictor(shown.rows, shown.world, shown.timers, np.zeros((worlds, 0, 0, 0), int), np.arange(worlds))


def fit(game, episodes):
    """Returns untrained dynamics, and their dataset."""
    schema = schema_of(game.spec)
    statistics = measure(schema, episodes)
    dataset = build_dataset(schema, statistics, episodes)
    return fit_dynamics(DynamicsConfig(), schema, statistics, dataset, is_held_out(len(episodes))), dataset
