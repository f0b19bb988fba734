"""The figures of docs/own-game.md. A game is skipped unless its extra is installed.

Captures, bundles and scores stay in runs/games, so a run that was stopped goes on. All of it takes about four hours.
"""

import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from agora_ray.bundle import load_bundle
from agora_ray.data.adapters import AdapterGame
from agora_ray.evaluation.games import GameScorer
from agora_ray.games import find_game
from agora_ray.world.entities.engine import Births
from tests.commands import answer

pytestmark = [pytest.mark.accept, pytest.mark.timeout(7200)]
ROOT = Path(__file__).parents[2]
RUNS, MINUTES = ROOT / "runs/games", 20

# The events that follow from the state, by each game's source.
EVENTS = {
    "aliens": "(shot|explosion) appears|.* goes|the world's score changes|the game ends",
    "tag": "the world's tags changes|the game ends",
    "asteroids": ".* (appears|goes)|ship's mode changes|the world's (score|lives) changes|the game ends",
    "platformer": "coin goes|the world's score changes|the game ends",
    "volley": "ball (appears|goes)|.*'s score changes|the game ends",
    "kaz": ".* (appears|goes)|.*'s (score|wait) changes|the game ends",
    # Creatures come, go and shoot at random, and strike after a random step. Grass gives a sapling at random.
    "crafter": "a tile changes|plant appears|arrow goes|(cow|zombie)'s health changes"
    "|player's (mode|food|drink|energy|hunger|thirst|fatigue|recovery|wood|stone|coal|wood_pickaxe) changes",
}


@cache
def trained(game):
    pytest.importorskip(f"agora_ray.games.{game}")
    answer("record", game, "--out", RUNS / f"{game}-captures")
    answer("train", RUNS / f"{game}-captures", "--out", RUNS / game, "--minutes", MINUTES)
    return RUNS / game


@cache
def scored(game):
    scores = answer("eval", "--bundle", trained(game), "--game", game, "--save", RUNS / f"{game}-report")
    (RUNS / f"{game}.json").write_text(json.dumps(scores))
    return scores


@pytest.mark.parametrize("game", EVENTS)
def test_it_is_the_same_game(game):
    assert [each for each in scored(game)["play"]["measures"] if not each["holds"]] == []


@pytest.mark.parametrize("game", EVENTS)
def test_events_that_follow_from_the_state_are_foretold(game):
    events = [each for each in scored(game)["simulation"]["events"] if re.fullmatch(EVENTS[game], each["name"])]
    assert len(events) >= 2
    assert [each for each in events if min(each["precision"] or 0, each["recall"] or 0) < 0.95] == []


def test_the_verdict_fails_if_half_as_many_aliens_appear():
    scorer, rng = GameScorer(load_bundle(trained("aliens")), print), np.random.default_rng(0)
    predict, alien = scorer.engine._predict, scorer.engine.rules.spec.index("kinds", "alien")

    def halved(*arguments):
        outcome = predict(*arguments)
        kept = (outcome.births.kind != alien) | (rng.random(len(outcome.births.kind)) < 0.5)
        return outcome._replace(births=Births(*(column[kept] for column in outcome.births)))

    scorer.engine._predict = halved
    play = scorer.against_game(AdapterGame(find_game("aliens")), 0, 45, ["play"], False)["play"]
    assert "new alien per 1,000 ticks" in {each["name"] for each in play["measures"] if not each["holds"]}


@pytest.mark.parametrize(("game", "steps"), [("aliens", 100_000), ("tag", 100_000)])
def test_what_an_agent_learns_holds_in_the_real_game(game, steps, capsys):
    command = [sys.executable, ROOT / "examples/transfer.py", trained(game), game, "--steps", str(steps)]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    with capsys.disabled():
        print("", said, sep="\n")
    chance, learned, real = (
        np.mean([float(line.split()[-1]) for line in said.splitlines() if line.startswith(start)])
        for start in ("at random", "trained in the learned", "trained in the real")
    )
    assert real >= 2 * chance
    assert learned - chance >= 0.9 * (real - chance)
