"""The interface of a source game, and the seeded episodes that recording and evaluation take from one."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from agora_ray.world.engine import Engine, Policy
from agora_ray.world.levels import Level
from agora_ray.world.outcome import Outcome
from agora_ray.world.rules import Rules
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State
from agora_ray.world.view import CameraTarget, Viewport

_GOLDEN_RATIO = 0.6180339887498949


class Game(Protocol):
    """A source game. Its rules are in its spec, and these are the parts that the networks learn to replace."""

    spec: WorldSpec
    viewport: Viewport
    segments: Mapping[str, float]  # The kinds of episode to record, with their shares. The first is ordinary play.
    # The segments' weights in each of the larger tiers' two flow stages. Only built-in games are asked.
    curriculum: Sequence[Mapping[str, float]]
    experts: Mapping[str, Policy]  # One for each role of the spec.

    def level(self, environment: int, rng: np.random.Generator) -> Level: ...

    def stage(self, rules: Rules, state: State, segment: str, rng: np.random.Generator, stratum: int) -> None:
        """Seats players in a new world and sets the scene. `stratum` counts the episodes of this segment."""

    def play(self, state: State, segments: Sequence[str]) -> None:
        """Sets the players' controls in every world, from the state alone."""

    def physics(self, state: State) -> Outcome: ...

    def draw(self, states: State, row: int, target: CameraTarget) -> np.ndarray:
        """One view of one of the states, uint8 [height, width, 3]."""

    def picture(self, pose: int) -> np.ndarray:
        """A pose alone, as RGBA in its box. Only `agora eval` asks, to find tight boxes around entities."""


class Split(IntEnum):
    """Part of every episode's seed, so that no `--seed` lets training draw what evaluation does."""

    TRAINING = 0
    EVALUATION = 1
    SHIPPED = 2


class Episodes(NamedTuple):
    """Worlds on their first tick, to be played side by side."""

    rules: Rules
    state: State
    segments: list[str]


def make_levels(game: Game, split: Split, seed: int, each: int) -> list[Level]:
    environments = range(len(game.spec.environments))
    keys = [(environment, number) for number in range(each) for environment in environments]
    return [game.level(key[0], np.random.default_rng([split, seed, *key])) for key in keys]


def schedule(shares: Mapping[str, float], count: int) -> list[tuple[str, int]]:
    """Each episode's segment and stratum. Every segment comes up early, and any prefix has about the right shares."""
    done, order = dict.fromkeys(shares, 0), []
    for _ in range(count):
        segment = min(shares, key=lambda name: done[name] / shares[name])
        order.append((segment, done[segment]))
        done[segment] += 1
    return order


def stage_episodes(game: Game, split: Split, seed: int, plan: Mapping[int, tuple[str, int]]) -> Episodes:
    """`plan` maps an episode's number to its segment and stratum. Each gets a layout of its own."""
    worlds, environments = [], game.spec.environments
    for number, (segment, stratum) in plan.items():
        rng = np.random.default_rng([split, seed, number])
        # A golden-ratio sequence, so that the environment does not correlate with the stratum.
        environment = int((stratum * _GOLDEN_RATIO + 0.1) % 1 * len(environments))
        rules = Rules(game.spec, [game.level(environment, rng)])
        worlds.append(rules.new_world(int(rng.integers(2**63)), environments[environment]))
        game.stage(rules, worlds[-1], segment, rng, stratum)
    beyond_portals = Rules(game.spec, make_levels(game, split, seed, 2))
    return Episodes(beyond_portals, State.join(worlds), [segment for segment, _ in plan.values()])


def source_engine(game: Game, rules: Rules) -> Engine:
    return Engine(rules, game.physics, game.experts)
