"""Checks the learned copy of Flare. They are skipped unless Flare is installed.

Captures and the bundle stay in runs/games, so a run that was stopped goes on. All of it takes about two hours.
"""

import asyncio
import re
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from agora_ray.bundle import load_bundle
from agora_ray.client.loadtest.runner import run_load
from agora_ray.data.adapters import AdapterGame, episode_ticks
from agora_ray.data.controllers import ways_to_compare
from agora_ray.data.transitions.statistics import pick_starts
from agora_ray.evaluation.free_running import run_freely, steer_by
from agora_ray.evaluation.play import compare, tally
from agora_ray.games.flare import bots, build
from agora_ray.games.flare.game import Flare
from agora_ray.games.flare.mod import ENEMIES
from agora_ray.inference.simulator import game_engine
from agora_ray.world.directing import create_world
from agora_ray.world.entities.rows import points
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.schema import FRAME, HEALTH, MODE, X, Y
from agora_ray.world.entities.state import EntityState
from agora_ray.world.game import Split
from tests.commands import answer
from tests.servers import AGORA, serving

pytestmark = [
    pytest.mark.accept,
    pytest.mark.timeout(7200),
    pytest.mark.skipif(not build.BINARY.exists(), reason=build.NEEDS),
]
RUNS = Path(__file__).parents[2] / "runs/games"
FROZEN_SECONDS = 3  # Longer than any of Flare's frames lasts, or any of its shots.
WAKING_TILES = 12  # Flare wakes an enemy at 15.8, so this is a second later.
EPISODES = 200  # For each way of playing. With 60, a time to kill has a standard error of up to 18%.
FIGHT = (
    f"ticks from ({'|'.join(ENEMIES)})'s first wound to its end|ticks that hero lives"
    "|(hero health lost|hero gold gained|new (fireball|mage's fireball|spear|arrow)) per 1,000 ticks"
)


@cache
def trained():
    answer("record", "flare", "--out", RUNS / "flare-captures")
    answer("train", RUNS / "flare-captures", "--out", RUNS / "flare", "--minutes", 30)
    return RUNS / "flare"


@cache
def trained_longer():
    answer("train", RUNS / "flare-captures", "--out", trained(), "--minutes", 45)
    return trained()


def play_for(folder, minutes):
    """Four bots play game after game in one world. Gives counts, by third of the run."""
    engine, _ = game_engine(load_bundle(folder))
    spec, state = engine.rules.spec, create_world(engine.rules, 10**6, None, 4, None)
    is_body = np.array([*(kind.name in ("hero", *ENEMIES) for kind in spec.kinds), False])
    is_shot = np.array([*(kind.role == "projectile" for kind in spec.kinds), False])
    hero, awake = spec.index("kinds", "hero"), spec.schema.carried[spec.index("kinds", "Krolan")]["awake"]
    run = [mode.name for mode in spec.schema.kinds[spec.index("kinds", "Krolan")].modes].index("run")
    ways = iter([bots.fighter, bots.fighter, bots.explorer, bots.fighter] * 10**4)
    steer = steer_by(engine, [lambda *_: lambda scene, player, bot=next(ways): bot(scene(), player)], None)  # noqa: B008
    updates, frozen = (
        round(minutes * 60 * spec.game.tick_rate / spec.update_ticks),
        FROZEN_SECONDS * spec.game.tick_rate,
    )
    thirds = [Counter() for _ in range(3)]
    for update in range(updates):
        counts, before = thirds[3 * update // updates], state.copy()
        if not state.over[0]:
            steer(state, update)
        engine.update(state)
        if before.over[0]:
            counts["games"] += not state.over[0]
            continue
        rows = state.rows[0, :-1]
        bodies, (x, y) = is_body[rows["kind"]], rows["values"][:, :2].T.astype(int)
        counts["updates"] += 1
        counts["in a wall"] += int((state.tiles[0, -1, y[bodies], x[bodies]] != spec.schema.empty_tile).sum())
        # Flare itself does not animate an enemy until a hero has come near.
        to_hero = np.abs(points(rows["values"])[:, None] - points(rows["values"][rows["kind"] == hero]))
        waits = (rows["values"][:, awake] == 0) & (to_hero.min(1, initial=np.inf) > WAKING_TILES)
        timers = rows["since_change"][:, [FRAME, awake]].min(1)
        on_the_spot = (rows["values"][:, MODE] == run) & (rows["since_change"][:, [X, Y, MODE]].min(1) > frozen)
        still = bodies & ((timers > frozen) & ~waits | on_the_spot & (rows["kind"] != hero))
        counts["stuck"] += int((still | is_shot[rows["kind"]] & (rows["age"] > frozen)).sum())
        same = bodies & (rows["id"] == before.id[0])
        lost = (before.values[0, :, HEALTH] - rows["values"][:, HEALTH]).clip(min=0) * same
        counts.update({f"seat {seat}'s wounds": int(lost[seat] > 0) for seat in range(4)})
        counts["enemies' health lost"] += round(float(lost[4:].sum()))
    return thirds


def real_fights():
    """By way of playing, episodes of Flare on seeds that training cannot draw."""
    game = AdapterGame(flare := Flare())
    ways = ways_to_compare(flare.spec, game.bots)
    return {
        name: [game.play(Split.EVALUATION, (1, index, number), ways[name], None)[0] for number in range(EPISODES)]
        for index, name in enumerate(("bot fighter", "bot runner", "idle"))
    }


def compare_fights(folder, fights):
    """The learned game begins as each real episode did, so that party and map add no noise."""
    engine, dynamics = game_engine(load_bundle(folder))
    spec, rng = engine.rules.spec, np.random.default_rng(0)
    ways, learned = ways_to_compare(spec.game, Flare.bots), {}
    for name, episodes in fights.items():
        state = EntityState.empty(spec, len(episodes))
        state.seed[:] = rng.integers(2**63, size=len(state))
        for world, episode in enumerate(episodes):
            EntityRules(spec, pick_starts(spec, [episode])).begin(state[world], everyone=True)
        steer = steer_by(engine, [ways[name]] * len(state), rng)
        learned[name] = run_freely(engine, state, steer, episode_ticks(spec.game))[0]
    tallies = (
        {name: [tally(spec, dynamics.statistics, each) for each in own] for name, own in side.items()}
        for side in (fights, learned)
    )
    return compare(*tallies)["measures"]


def test_thirty_minutes_of_training_give_30_db():
    scores = answer("eval", "--bundle", trained(), "--only", "renderer", "--episodes", 30)["renderer"]
    assert min(scores["psnr"], scores["psnr_entities"]) > 30


def test_fights_go_as_they_do_in_flare(capsys):
    measures = [each for each in compare_fights(trained_longer(), real_fights()) if re.fullmatch(FIGHT, each["name"])]
    with capsys.disabled():
        print("", *measures, sep="\n")
    assert len(measures) > 20
    assert [each for each in measures if not 0.8 * each["real"] <= each["learned"] <= 1.25 * each["real"]] == []


def test_four_players_share_a_world_for_thirty_minutes(capsys):
    thirds = play_for(trained_longer(), 30)
    with capsys.disabled():
        print("", *thirds, sep="\n")
    for counts in thirds:
        assert (counts["in a wall"], counts["stuck"]) == (0, 0)
        assert min(counts[f"seat {seat}'s wounds"] for seat in range(4)) > 10
    first, _, last = (each["enemies' health lost"] / each["updates"] for each in thirds)
    assert 0.67 < last / first < 1.5


def test_two_players_get_29_frames_a_second(tmp_path):
    with serving(tmp_path, command=(AGORA, "serve", "--bundle", trained())) as server:
        server.wait_until_serving()
        assert min(each["fps"] for each in asyncio.run(run_load(server.url, 2, 60))["players"]) >= 29
