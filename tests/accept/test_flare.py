"""Flare's recorder, against the real game. It is skipped unless Flare is installed."""

import numpy as np
import pytest

from agora_ray.adapter import Controls
from agora_ray.games.flare import build
from agora_ray.games.flare.game import Flare, UnseenFlare
from agora_ray.games.flare.mod import ENEMIES

pytestmark = [pytest.mark.accept, pytest.mark.skipif(not build.BINARY.exists(), reason=build.NEEDS)]


@pytest.fixture(scope="module")
def flare():
    return Flare()


def heroes(scene):
    return [each for each in scene.entities if each.kind == "hero"]


def play(game, seed, bot, ticks):
    game.reset(seed)
    scenes = [game.scene()]
    while len(scenes) <= ticks and heroes(scene := scenes[-1]) and not scene.over:
        game.step({each.id: bot(scene, each.id) for each in heroes(scene)})
        scenes.append(game.scene())
    return scenes


def seed_for(game, party):
    return next(seed for seed in range(50) if len(heroes(play(game, seed, None, 0)[0])) == party)


def test_a_seed_gives_the_same_episode_whatever_came_before_and_whether_it_is_drawn(flare):
    def drawing(scene, player):
        flare.frame(player)
        return flare.bots["fighter"](scene, player)

    first, frame = play(flare, 4, flare.bots["fighter"], 300), flare.frame(0).copy()
    play(flare, 5, flare.bots["runner"], 100)
    assert [each.entities for each in play(flare, 4, drawing, 300)] == [each.entities for each in first]
    np.testing.assert_array_equal(flare.frame(0), frame)


@pytest.mark.parametrize("move", [(1, 0), (0, -1), (-0.894, 0.447)])
def test_a_hero_runs_the_way_on_the_screen_that_is_held(flare, move):
    scenes = play(flare, seed_for(flare, 1), lambda scene, player: Controls(move), 4)
    before, after = (np.array([heroes(each)[0].x, heroes(each)[0].y]) for each in (scenes[0], scenes[-1]))
    step = (after - before) @ flare.spec.projection
    assert step / np.hypot(*step) == pytest.approx(move, abs=0.01)


def test_four_heroes_are_all_attacked_and_all_fight(flare):
    scenes = play(flare, seed_for(flare, 4), flare.bots["fighter"], 1800)
    full = heroes(scenes[0])[0]
    for value in (lambda hero: hero.health, lambda hero: hero.attributes["mana"]):
        assert {each.id for scene in scenes for each in heroes(scene) if value(each) < value(full)} == {0, 1, 2, 3}
    assert sum(each.kind in ENEMIES for each in scenes[0].entities) == 16
    assert sum(each.kind in ENEMIES for each in scenes[-1].entities) < 8
    assert sum(each.attributes["gold"] for each in heroes(scenes[-1])) > 0


def test_the_unseen_map_has_the_same_spec(flare):
    unseen = UnseenFlare()
    assert unseen.spec == flare.spec
    assert (np.asarray(play(unseen, 0, None, 0)[0].tiles)[0] >= 0).mean() > 0.5
