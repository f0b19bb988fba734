"""What is fitted before any network is trained, and how training's time is shared."""

import numpy as np
import pytest
import torch

from agora_ray.adapter import Entity, Kind, Scene, Spec
from agora_ray.data.transitions.dataset import TickSampler
from agora_ray.data.transitions.parents import find_parents
from agora_ray.data.transitions.statistics import UNBOUNDED, measure
from agora_ray.models.dynamics.births import birth_queries, with_elders
from agora_ray.models.dynamics.laws import COMPONENTS
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.predictor import Predictor
from agora_ray.models.dynamics.sampling import Sampler
from agora_ray.models.dynamics.terms import ANCHOR, LAST, ONE, TERMS, UNITS
from agora_ray.training.dynamics.calibration import calibrate, highest_thresholds, kept_chances, lowered_for_chance
from agora_ray.training.dynamics.examples import examples_of
from agora_ray.training.dynamics.law_search import LawSearch
from agora_ray.training.dynamics.objective import PhaseData, brier, predict
from agora_ray.training.schedule import Schedule
from agora_ray.world.entities.schema import ATTRIBUTES, HEALTH, X, Y, schema_of
from tests.data.orchard import GRAVITY, TWINS_APART, Orchard, build_dataset, fit, next_tick, play

SCHEMA = schema_of(Orchard.spec)
GARDENER, APPLE, STONE, WORLD = range(4)


@pytest.fixture(scope="module")
def recorded():
    episodes = play(Orchard(), 40)
    return measure(SCHEMA, episodes), episodes


@pytest.fixture(scope="module")
def dynamics(recorded):
    return fit(Orchard(), recorded[1])[0]


def test_a_point_for_each_apple_that_goes_is_one_law(dynamics):
    laws = dynamics.phases[Phase.WORLD].laws
    head = laws.columns.tolist().index(ATTRIBUTES)
    (only,) = np.flatnonzero(laws.prior[0, head])
    assert laws.coefficients[head, :, only].tolist() == np.eye(len(laws.coefficients[head]))[UNITS + APPLE].tolist()


def test_no_phase_is_trained_on_an_outcome_that_it_cannot_know_in_play(recorded, dynamics, monkeypatch):
    """A dataset holds whole outcomes, and in play they are filled in phase by phase. The inputs must be the same."""
    calls, featurizer, sample = [], dynamics.featurizer, Sampler.__call__

    def seen(sampler, batch, queries):
        phase = Phase(predictor.samplers.index(sampler))
        return *featurizer.inputs(phase, batch, queries), featurizer.terms(phase, batch, queries, sampler.columns)

    def watched(sampler, batch, queries, *noise):
        calls.append((sampler, batch, queries, seen(sampler, batch, queries)))
        return sample(sampler, batch, queries, *noise)

    predictor, shown = Predictor(dynamics), build_dataset(SCHEMA, dynamics.statistics, recorded[1][:4]).transitions
    monkeypatch.setattr(Sampler, "__call__", watched)
    made = next_tick(predictor, shown)
    assert (made.values != shown.rows["values"])[:, ATTRIBUTES].any()
    assert {call[0] for call in calls} == {each for each in predictor.samplers if len(each.columns)}
    for sampler, batch, queries, in_play in calls:
        batch.cache.clear()
        for ours, theirs in zip(seen(sampler, batch, queries), in_play, strict=True):
            np.testing.assert_array_equal(ours, theirs, Phase(predictor.samplers.index(sampler)).name)


def test_twins_keep_their_gap_wherever_they_appear():
    dynamics, dataset = fit(Orchard(), play(Orchard(twins=True), 12))
    shown, statistics = dataset.transitions, dynamics.statistics
    laws = dynamics.phases[Phase.BIRTHS].laws
    assert {(ONE, TWINS_APART), (ANCHOR, 1)} in [
        {(term, law[term]) for term in np.flatnonzero(law)} for law in laws.coefficients[X].T
    ]
    counts = np.zeros((len(shown.rows), statistics.child_kinds))
    counts[shown.world_rows[0], APPLE] = 2
    queries = with_elders(birth_queries(counts), np.full((2, SCHEMA.columns), 31.0))
    terms = dynamics.featurizer.terms(Phase.BIRTHS, shown, queries, laws.columns)
    assert 31 + TWINS_APART in shown.outcome[shown.world_rows[0], X] + laws.changes(terms)[1, X]


def test_a_chance_that_a_network_varies_at_random_is_levelled(recorded):
    torch.manual_seed(0)
    dynamics, dataset = fit(Orchard(), recorded[1])
    network, held_out = dynamics.phases[Phase.WORLD], np.arange(len(recorded[1])) > 0
    data = PhaseData(dynamics, examples_of(SCHEMA, dynamics.statistics, dataset, Phase.WORLD), held_out)
    torch.nn.init.normal_(network.last.weight, std=0.1)
    calibrate(data, network)
    batch, head = (
        next(data.held_batches(network, 1000))[0],
        network.laws.columns.tolist().index(SCHEMA.columns + 1 + APPLE),
    )
    logits = predict(network, batch).logits.detach()
    before, after = (network.odds(batch[0], each)[0][:, head] for each in (logits, network.levelled(batch[0], logits)))
    assert before.std() > 0.2
    assert after.sigmoid().median() == pytest.approx(Orchard().rate, rel=0.15)
    assert after.max() - after.quantile(0.1) < 0.01


def test_gravity_is_found_exactly(dynamics):
    laws = dynamics.phases[Phase.MOTION].laws
    law = laws.coefficients[Y, :, laws.prior[APPLE, Y].argmax()]
    assert {term: law[term] for term in np.flatnonzero(law)} == {ONE: GRAVITY, LAST: 1}
    assert not laws.prior[APPLE, :, laws.count :].any(), "laws cover every step"


@pytest.mark.parametrize("seed", range(5))
def test_no_law_is_found_in_random_steps(seed):
    rng = np.random.default_rng(seed)
    terms = np.zeros((3000, TERMS))
    terms[:, ONE], terms[:, ANCHOR] = 1, rng.uniform(-20, 20, len(terms))
    terms[:, UNITS:] = rng.uniform(-1, 1, (len(terms), TERMS - UNITS))
    search, steps = LawSearch(False, 0.03, False, rng), rng.uniform(-1.5, 1.5, len(terms))
    assert [search.best(terms, steps, [], 4) for _ in range(3)] == [None] * 3


def test_drag_is_told_from_thrust_though_they_differ_little():
    rng = np.random.default_rng(0)
    terms = np.zeros((3000, TERMS))
    terms[:, ONE], terms[:, LAST], terms[:, UNITS] = 1, rng.uniform(-8, 8, 3000), np.sin(rng.uniform(0, 7, 3000))
    steps = terms[:, LAST] + terms[:, UNITS] * rng.choice([-0.1, 0.1, 0.2], 3000, p=[0.4, 0.3, 0.3])
    law = LawSearch(False, 0.03, False, rng).best(terms, steps, [], 4)
    assert {term: law[term] for term in np.flatnonzero(law)} == {LAST: 1, UNITS: -0.1}


def test_a_stone_comes_from_the_gardener_and_an_apple_from_the_world(recorded):
    pairs = [
        np.column_stack([episode.kind[lineage.parent], lineage.kind])
        for episode, lineage in zip(recorded[1], find_parents(SCHEMA, *recorded), strict=True)
    ]
    parent, child = np.concatenate(pairs).T
    assert (parent[child == STONE] == GARDENER).all()
    assert (parent[child == APPLE] == WORLD).mean() > 0.98


def test_a_wall_bounds_a_place_and_nothing_bounds_a_score(recorded):
    statistics = recorded[0]
    assert (statistics.floor[GARDENER, X], statistics.ceiling[GARDENER, X]) == (6, 194)
    assert statistics.ceiling[WORLD, ATTRIBUTES] == UNBOUNDED


class Meadow:
    """A walker, and sheep that take a step now and then if they are within `sight` of it."""

    spec = Spec("Meadow", (400, 40), (Kind("walker", (8, 8), "player"), Kind("sheep", (8, 8))), 5, camera=(200, 20))

    def __init__(self, sight):
        self.sight = sight

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.x, self.sheep, self.tick = 200.0, self.rng.uniform(0, 400, 8).round(), 0

    def step(self, controls):
        self.sheep += (np.abs(self.sheep - self.x) < self.sight) & (self.rng.random(8) < 0.1)
        self.x, self.tick = self.x + np.sign(controls["me"].move[0]), self.tick + 1

    def scene(self):
        sheep = [Entity(number, "sheep", x, 20) for number, x in enumerate(self.sheep)]
        return Scene([Entity("me", "walker", self.x, 20), *sheep], over=self.tick == 150)

    def frame(self, player):
        return np.zeros((40, 400, 3), np.uint8)


def test_what_never_stirs_far_from_a_player_is_left_alone_there():
    dynamics, dataset = fit(Meadow(60), play(Meadow(60), 12))
    assert dynamics.statistics.activation_range.tolist() == [UNBOUNDED, pytest.approx(64, abs=2), UNBOUNDED]
    shown = dataset.transitions
    made = next_tick(Predictor(dynamics), shown)
    steps, distance = (made.values != shown.rows["values"])[:, X], shown.idle_distance * ~shown.rows["steered"]
    assert (distance > 70).sum() > 5000
    assert not steps[distance > 70].any()
    assert steps[(distance > 0) & (distance < 50)].mean() == pytest.approx(0.1, abs=0.05)


def test_what_stirs_anywhere_has_no_activation_range():
    assert (fit(Meadow(1000), play(Meadow(1000), 12))[0].statistics.activation_range == UNBOUNDED).all()


class Sprint(Meadow):
    """Each sheep keeps a speed of its own, from 1 to 2."""

    def step(self, controls):
        self.tick += 1
        self.speeds = self.rng.uniform(1, 2, 8) if self.tick == 1 else self.speeds
        self.sheep += self.speeds


@pytest.mark.parametrize(("last", "then"), [(0.125, 0), (1.25, 1.25), (50, 3)])
def test_a_body_neither_creeps_on_nor_takes_a_far_longer_step_than_was_seen(last, then):
    dynamics, dataset = fit(Sprint(0), play(Sprint(0), 6))
    shown = dataset.transitions
    running = np.flatnonzero((shown.rows["kind"] == 1) & (shown.rows["age"] > 10) & ~shown.rows["steered"])
    shown.rows["steps"][running] = shown.rows["changes"][running, X] = last
    made = next_tick(Predictor(dynamics), shown)
    assert np.median((made.values - shown.rows["values"])[running, X]) == pytest.approx(then, rel=0.05)


def test_the_true_chances_have_the_least_brier_score():
    true = np.array([0.2, *[0.1] * 8])
    fits = np.eye(9, dtype=bool)
    guesses = np.random.default_rng(0).dirichlet(true * 50, 200)
    assert min(true @ brier(each, fits) for each in guesses) > true @ brier(true, fits)


class Rest(Meadow):
    """The walker regains a little health on every tick, and is wounded on a few."""

    def scene(self):
        health = 100 + 0.1 * self.tick - 3 * (self.tick // 50)
        return Scene([Entity("me", "walker", self.x, 20, health=health)], over=self.tick == 150)


def test_thinning_keeps_the_wounds_of_what_regenerates_and_each_sample_differs(monkeypatch):
    monkeypatch.setattr("agora_ray.data.transitions.dataset._MAX_BYTES", 400_000)
    schema, episodes = schema_of(Rest.spec), play(Rest(0), 20)
    statistics = measure(schema, episodes)
    one, other = (TickSampler(schema, statistics, episodes).sample(statistics, seed) for seed in (0, 1))
    for dataset in (one, other):
        shown = dataset.transitions
        assert len(dataset.weight) < 1000
        assert dataset.weight.sum() == pytest.approx(3000, rel=0.15)
        assert (shown.outcome[:, HEALTH] < shown.rows["values"][:, HEALTH]).sum() >= 55
    assert one.episode.tolist() != other.episode.tolist()


def test_a_stage_that_is_scored_on_harder_examples_can_still_improve():
    schedule = Schedule()
    schedule.enter("health", 0.2, 0)
    schedule.report("health", 0.3, 600)
    schedule.enter("health", 0.4, 600)
    assert schedule.report("health", 0.35, 100)
    assert schedule.rate("health") == 0.4


def test_the_worst_stage_gets_most_turns_until_none_improves():
    schedule, floors, turns = Schedule(), {"easy": 0.001, "hard": 0.3}, []
    for name in floors:
        schedule.enter(name, 1, 0)
    while name := schedule.choose():
        turns.append(name)
        pace = 0.1 if name == "easy" else 0.97
        schedule.report(name, max(pace ** turns.count(name), floors[name]), 100)
    assert turns[:20].count("hard") > 2 * turns[:20].count("easy")
    assert {name: each.error for name, each in schedule.standings.items()} == floors


def test_thresholds_keep_rare_starts_and_stops_that_would_cancel_in_the_total():
    resting, moving = [0.98, 0.02, *[0] * COMPONENTS], [0.02, 0.98, *[0] * COMPONENTS]
    chances, weights = torch.tensor([resting, moving]), 1e4 * torch.eye(2)
    assert torch.equal(kept_chances(chances, highest_thresholds(chances, weights)), chances)
    assert kept_chances(chances, highest_thresholds(chances, weights.sum(0, keepdim=True))).count_nonzero() == 2


@pytest.mark.parametrize("walking", [0, 1e6])
def test_a_markov_kind_still_draws_a_random_act_where_it_is_underrated_but_no_sure_one_by_mistake(walking):
    """The outcomes are to wait, to walk, and to fall. It starts to walk by chance, and then it may walk for long."""
    free, odd, at_a_pit, on_its_way = [0.899, 0.1, 0.001], [0.99, 0.008, 0.002], [0.01, 0, 0.99], [0, 1, 0]
    chances = torch.tensor([[*each, *[0] * COMPONENTS] for each in (free, odd, at_a_pit, on_its_way)])
    weights = torch.tensor([[1e4, 100, 1e3, walking]])
    thresholds = highest_thresholds(chances, weights)
    lowered = lowered_for_chance(thresholds, chances, weights, torch.tensor([2e3]))
    assert kept_chances(chances, thresholds)[1, 1:3].tolist() == [0, 0]
    assert (kept_chances(chances, lowered)[1, 1:3] > 0).tolist() == [True, False]
