"""The decision trees, on a game whose rules are conjunctions that few ticks meet."""

import dataclasses

import numpy as np
import pytest

from agora_ray.adapter import Entity, Kind, Scene, Spec
from agora_ray.evaluation.recorded import score_ticks
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.predictor import Predictor
from agora_ray.training.dynamics.splits import best_intervals
from tests.data.orchard import build_dataset, fit, next_tick, play


class Forge:
    """At the anvil, with two ore or more, `work` makes a blade. At the mine it gives ore, and now and then a gem."""

    spec = Spec(
        "Forge",
        (80, 16),
        (Kind("smith", (8, 8), "player", attributes=("ore", "blades", "gems")),),
        tick_rate=4,
        camera=(40, 8),
        buttons=("work", "wave"),
    )

    def reset(self, seed):
        self.rng, self.x, self.tick = np.random.default_rng(seed), 2, 0
        self.has = {"ore": 0, "blades": 0, "gems": 0}

    def step(self, controls):
        held, has = controls["me"], self.has
        self.tick += 1
        if "work" not in held.buttons:
            self.x = int(np.clip(self.x + round(held.move[0]), 0, 4))
        elif self.x == 1 and has["ore"] < 5:
            has["ore"] += 1
            has["gems"] += self.rng.random() < 0.3
        elif self.x == 3 and has["ore"] >= 2:
            has["ore"] -= 2
            has["blades"] += 1

    def scene(self):
        return Scene([Entity("me", "smith", 8 + 16 * self.x, 8, attributes=dict(self.has))], over=self.tick == 200)

    def frame(self, player):
        return np.zeros((16, 80, 3), np.uint8)


@pytest.fixture(scope="module")
def dynamics():
    return fit(Forge(), play(Forge(), 200))[0]


def test_exact_rules_are_learned_before_any_network_is_trained(dynamics):
    scores = score_ticks(dynamics, play(Forge(), 20, seed=1))
    events = {each["name"]: each for each in scores["events"]}
    assert scores["step_errors"] == 0 < scores["step_errors_repeated"]
    for name in ("ore", "blades"):
        event = events[f"smith's {name} changes"]
        assert (event["precision"], event["recall"]) == (1, 1)
        assert event["count"] > 20


def test_what_is_random_is_left_to_the_network(dynamics):
    network = dynamics.phases[Phase.EFFECTS]
    settled = dict(zip(network.laws.columns.tolist(), network.trees.settled[0].tolist(), strict=True))
    assert {name: settled[column] for name, column in dynamics.schema.carried[0].items()} == {
        "ore": True,
        "blades": True,
        "gems": False,
    }


class Lode(Forge):
    """Each blade comes with 1 to 8 gems."""

    def step(self, controls):
        gems, blades = self.has["gems"], self.has["blades"]
        super().step(controls)
        self.has["gems"] = gems + int(self.rng.integers(1, 9)) * (self.has["blades"] - blades)


def test_the_cause_of_a_change_of_random_size_is_learned_from_all_its_sizes():
    dynamics = fit(Lode(), play(Lode(), 60))[0]
    column, episodes = dynamics.schema.carried[0]["gems"], play(Lode(), 30, seed=1)
    shown = build_dataset(dynamics.schema, dynamics.statistics, episodes).transitions
    before = shown.rows["values"][:, column]
    made = next_tick(Predictor(dynamics), shown)
    true, foretold = shown.outcome[:, column] > before, made.values[:, column] > before
    assert true.sum() > 30
    assert (true != foretold).sum() < 0.1 * true.sum()


@pytest.mark.parametrize("seed", range(10))
def test_a_split_finds_a_threshold_or_a_single_value(seed):
    rng = np.random.default_rng(seed)
    values = np.stack([rng.normal(size=300), rng.integers(7, size=300), np.zeros(300)]).astype(np.float32)
    for column, label in ((0, values[0] > rng.normal(0, 0.5)), (1, values[1] == rng.integers(1, 6))):
        gains, intervals = best_intervals(values, label)
        inside = (values[column] > intervals[column, 0]) & (values[column] <= intervals[column, 1])
        assert gains.argmax() == column
        assert (inside == label).all() or (inside != label).all()


def test_a_tree_that_loops_is_refused(dynamics):
    trees = dynamics.phases[Phase.EFFECTS].trees
    with pytest.raises(ValueError, match="before its children"):
        dataclasses.replace(trees, child=0 * trees.child)
