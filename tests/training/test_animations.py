"""However wrong a network is, an entity takes no frame that its mode lacks, and an overdue frame still ends."""

from dataclasses import replace

import numpy as np
import pytest

from agora_ray.adapter import Entity, Kind, Mode, Scene, Spec
from agora_ray.models.dynamics.limits import end_standstills
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.predictor import Predictor
from agora_ray.models.dynamics.transitions import Queries
from agora_ray.world.entities.schema import FRAME, MODE
from tests.data.orchard import fit, next_tick, play

LAMP = 1
MODES = Mode("burn"), Mode("flicker"), Mode("out")
BURN, FLICKER, OUT = range(3)


class Lamp:
    """It burns in a loop of frames 0 to 5, flickers through 2 and 3, and at last goes out and stays on frame 3."""

    spec = Spec(
        "Lamp",
        (40, 40),
        (
            Kind("watcher", (8, 8), "player"),
            Kind("lamp", (8, 8), modes=MODES, markov=True),
        ),
        tick_rate=10,
    )

    def reset(self, seed):
        self.rng, self.tick, self.mode, self.shown = np.random.default_rng(seed), 0, "burn", 0

    def step(self, controls):
        self.tick += 1
        if self.tick >= 60:
            self.mode, self.shown = "out", min(self.tick - 60, 3)
        elif self.mode == "flicker":
            self.mode, self.shown = ("flicker", 3) if self.shown == 2 else ("burn", 0)
        else:
            self.mode, self.shown = ("flicker", 2) if self.rng.random() < 0.2 else ("burn", (self.shown + 1) % 6)

    def scene(self):
        lamp = Entity(1, "lamp", 20, 20, mode=self.mode, frame=self.shown)
        return Scene([Entity(0, "watcher", 5, 5), lamp], over=self.tick == 120)

    def frame(self, player):
        return np.zeros((40, 40, 3), np.uint8)


@pytest.fixture(scope="module")
def lamp():
    return fit(Lamp(), play(Lamp(), 20))


def test_only_an_animation_that_loops_begins_again(lamp):
    assert lamp[0].statistics.animations[LAMP].tolist() == [[5, 0], [3, 3], [3, 3]]


def test_modes_and_frames_that_are_drawn_apart_stay_within_each_animation(lamp):
    dynamics, dataset = lamp
    for phase in (Phase.MODE, Phase.EFFECTS):  # With no trees and no training, each is drawn by its frequency alone.
        dynamics.phases[phase].trust[:], dynamics.phases[phase].thresholds[:] = 0, 0
    values = next_tick(Predictor(dynamics), dataset.transitions).values[dataset.transitions.rows["kind"] == LAMP]
    assert [values[values[:, MODE] == mode, FRAME].max() for mode in (BURN, FLICKER, OUT)] == [5, 3, 3]


def test_a_frame_that_is_overdue_looks_as_it_did_when_it_was_due():
    dynamics, dataset = fit(Lamp(), play(Lamp(), 20))
    shown, rows = dataset.transitions, dataset.transitions.rows
    lamps = np.flatnonzero((rows["kind"] == LAMP) & (rows["since_change"][:, FRAME] == 0))
    before = dynamics.featurizer.inputs(Phase.MODE, shown, Queries(lamps))
    rows["since_change"][lamps[:, None], [MODE, FRAME]] += 9
    after = dynamics.featurizer.inputs(Phase.MODE, shown, Queries(lamps))
    differs = (before.dense != after.dense).any(1) | (before.tokens != after.tokens).any(1)
    np.testing.assert_array_equal(differs, (rows["values"][lamps][:, [MODE, FRAME]] == (OUT, 3)).all(1))


class Patrol(Lamp):
    """A guard starts and stops by chance. Now and then it is stunned in mid-stride for three ticks."""

    spec = replace(
        Lamp.spec, kinds=(Lamp.spec.kinds[0], Kind("guard", (8, 8), modes=(Mode("stand"), Mode("run")), markov=True))
    )

    def reset(self, seed):
        self.rng, self.tick, self.x, self.runs, self.stunned = np.random.default_rng(seed), 0, 0, False, -1

    def step(self, controls):
        self.tick, self.stunned = self.tick + 1, self.stunned - 1
        if self.stunned < 0:
            self.stunned = 3 * (self.runs and self.rng.random() < 0.03)
            self.runs ^= not self.stunned and self.rng.random() < 0.1
        self.x += self.runs and self.stunned <= 0

    def scene(self):
        guard = Entity(1, "guard", self.x, 20, mode="run" if self.runs else "stand")
        return Scene([Entity(0, "watcher", 5, 5), guard], over=self.tick == 120)


@pytest.mark.parametrize(("stood", "mode"), [(2, 1), (3, 0)])
def test_a_markov_kind_runs_on_the_spot_for_no_longer_than_one_ever_did(stood, mode):
    dynamics, dataset = fit(Patrol(), play(Patrol(), 20))
    shown, rows = dataset.transitions, dataset.transitions.rows
    assert dynamics.statistics.standstills[1].tolist() == [[-1, 0], [3, 0]]
    guards = np.flatnonzero(rows["kind"] == 1)
    rows["values"][guards, MODE], rows["since_change"][guards] = 1, stood
    shown.outcome[:, : MODE + 1] = rows["values"][:, : MODE + 1]
    shown.outcome[guards[::2], 0] += 1
    end_standstills(dynamics.statistics, shown, guards)
    assert (shown.outcome[guards[::2], MODE] == 1).all()
    assert (shown.outcome[guards[1::2], MODE] == mode).all()
