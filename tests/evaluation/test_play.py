"""The verdict, on games whose differences are known."""

import pytest

from agora_ray.data.transitions.statistics import fit_spec, measure
from agora_ray.evaluation.games import judge
from agora_ray.evaluation.play import compare, tally
from agora_ray.world.entities.schema import schema_of
from tests.data.orchard import Orchard, play

WAYS = "idle", "throw held", "throw tapped"


@pytest.fixture(scope="module")
def against_the_real_game():
    schema, episodes = schema_of(Orchard.spec), play(Orchard(), 4)
    statistics = measure(schema, episodes)
    spec = fit_spec(schema, episodes, statistics)

    def tallies(game, seed):
        return {way: [tally(spec, statistics, each) for each in play(game, 16, seed, way)] for way in WAYS}

    usual = tallies(Orchard(), 1)
    return lambda game, seed=2, real=None: compare(tallies(real, 1) if real else usual, tallies(game, seed))


def failed(scores):
    return {each["name"] for each in scores["measures"] if not each["holds"]}


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_game_is_the_same_as_itself(against_the_real_game, seed):
    assert judge({"play": against_the_real_game(Orchard(), seed)})[0].startswith("It is the same game")


def test_half_as_many_apples_are_named(against_the_real_game):
    scores = against_the_real_game(Orchard(rate=0.05))
    assert not scores["same_game"]
    assert failed(scores) >= {"new apple per 1,000 ticks", "apple population"}
    assert all("apple" in name or "score" in name for name in failed(scores))
    assert any("new apple" in line for line in judge({"play": scores}))


def test_holding_must_not_beat_tapping_where_it_does_not_in_the_real_game(against_the_real_game):
    assert "order of new stone per 1,000 ticks" in failed(against_the_real_game(Orchard(jams=True)))


def test_pairs_that_do_not_keep_their_gap_are_named(against_the_real_game):
    scores = against_the_real_game(Orchard(twins=True, slack=5), real=Orchard(twins=True))
    assert failed(scores) == {"new apple spread in the gap to what appears with it, in pixels"}


def test_an_event_that_is_often_missed_is_named():
    events = [{"name": name, "count": 40, "precision": 1, "recall": recall} for name, recall in (("a", 0.2), ("b", 1))]
    assert judge({"simulation": {"events": events}})[0].endswith(": a.")


def test_a_part_below_its_baseline_is_named():
    (line,) = judge(
        {"renderer": {"psnr": 20, "psnr_mean_frame": 21}, "simulation": {"facing": 1, "facing_unchanged": 0.9}}
    )
    assert line == "The renderer does worse than its trivial baseline: psnr is 20, psnr_mean_frame 21."
