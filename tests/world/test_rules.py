import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agora_ray.errors import AgoraError
from agora_ray.games.cinderkeep import physics
from agora_ray.games.cinderkeep.game import Cinderkeep
from agora_ray.games.cinderkeep.spec import CORPSE_TICKS, SPEC
from agora_ray.world.engine import Engine
from agora_ray.world.game import Split, make_levels
from agora_ray.world.geometry import walls_near
from agora_ray.world.outcome import Outcome, pairs
from agora_ray.world.rules import OVERLAP, Rules
from agora_ray.world.state import LASTING_PROPS, NONE, State, to_tiles
from tests.worlds import AGENT, START, T, arena, idle, props, run, where

GAME = Cinderkeep()
LEVELS = make_levels(GAME, Split.EVALUATION, 0, 1)


def with_idle_agents(rules):
    return Engine(rules, physics.resolve, dict.fromkeys(SPEC.roles, idle))


def test_a_blow_lands_once_and_then_cools_down():
    rules, state = arena([("ogre", START + 0.8)])
    events = run(with_idle_agents(rules), state, 14, aim=1, button="attack")
    assert events == [("ability", 0, 0), ("hit", AGENT, 17)]
    assert state.health[0, AGENT] == 160 - 17


def test_an_arrow_stops_at_the_first_body():
    rules, state = arena([("ogre", START + 1.5), ("ogre", START + 2.5)], player="ranger")
    engine = with_idle_agents(rules)
    run(engine, state, 5, aim=1, button="attack")
    run(engine, state, 25)
    assert state.health[0, AGENT : AGENT + 2].tolist() == [148, 160]


@pytest.mark.parametrize(("tile", "health"), [("wall", 160), ("pond", 148)])
def test_only_tall_obstacles_stop_an_arrow(tile, health):
    rules, state = arena([("ogre", START + 2)], {(7, 12): tile}, "ranger")
    engine = with_idle_agents(rules)
    run(engine, state, 5, aim=1, button="attack")
    run(engine, state, 25)
    assert state.health[0, AGENT] == health


def test_a_blow_breaks_an_urn():
    rules, state = arena(tiles={(7, 12): "urn"})
    run(with_idle_agents(rules), state, 10, aim=1, button="attack")
    assert SPEC.tiles[state.tiles[0, 12, 7]].name == "shards"


def test_a_corpse_stays_and_expires_and_the_monster_returns_under_a_new_id():
    rules, state = arena([("imp", START + 3)])
    engine, first = with_idle_agents(rules), state.id[0, AGENT]
    rules.editor(state).wound(AGENT, 999)
    run(engine, state, CORPSE_TICKS - 1)
    assert "imp_corpse" in props(state)
    run(engine, state, 1)
    assert "imp_corpse" not in props(state)
    assert not state.present[0, AGENT]
    assert run(engine, state, 30) == [("spawn", AGENT, SPEC.index("kinds", "imp"))]
    assert state.health[0, AGENT] == 40
    assert state.id[0, AGENT] > state.id[0, 0] > first


def test_a_portal_outlasts_any_number_of_corpses():
    rules, state = arena([("tyrant", START + 5), ("imp", START + 3)])
    mutator = rules.editor(state)
    mutator.wound(AGENT, 9999)
    for _ in range(2 * LASTING_PROPS):
        run(with_idle_agents(rules), state, 2)
        mutator.wound(AGENT + 1, 999)
        mutator.spawn(AGENT + 1)
    assert "portal" in props(state)


def test_the_portal_takes_the_whole_party_the_dead_too():
    rules, state = arena([("tyrant", START + 5)])
    rules.join(state, 2, "mage")
    rules.editor(state).wound(AGENT, 9999)
    run(with_idle_agents(rules), state, 20, move=1)
    rules.editor(state).wound(2, 999)
    assert ("portal", NONE, 1) in run(with_idle_agents(rules), state, 70, move=1)
    assert state.present[0, :4].tolist() == [True, False, True, False]
    assert "portal" not in props(state)


def test_a_friend_joins_beside_the_party_and_a_leaver_never_respawns():
    rules, state = arena()
    run(with_idle_agents(rules), state, 90, move=1)
    rules.join(state, 1)
    assert 0.4 < abs(where(state, 1) - where(state)) < 1.5
    rules.editor(state).wound(1, 999)
    rules.leave(state, 1)
    assert run(with_idle_agents(rules), state, 100) == []


def test_a_monster_cannot_be_played():
    rules, state = arena()
    with pytest.raises(AgoraError, match="knight, ranger, mage"):
        rules.join(state, 1, "tyrant")


@settings(max_examples=8)
@given(st.integers(0, 2**63 - 1), st.sampled_from(SPEC.environments))
def test_no_physics_however_wrong_can_break_a_world(seed, environment):
    rules, rng = Rules(SPEC, LEVELS), np.random.default_rng(seed)
    state = rules.new_world(seed, environment)
    for seat in range(4):
        rules.join(state, seat)
    ways = np.exp(2j * np.pi * rng.random(20))
    for _ in range(120):
        state.move[0], state.aim[0], state.buttons[0] = ways, ways, rng.integers(8, size=20)
        outcome = Outcome.blank(state)
        outcome.branch[:] = rng.integers(14, size=20) * (rng.random(20) < 0.3)
        outcome.mode[:] = rng.integers(6, size=20)
        outcome.hit[pairs(state)], outcome.stopped[:] = rng.random() < 0.3, rng.random(32) < 0.1
        rules.apply(state, outcome)

        world, slot = body = np.nonzero(state.present)
        walls = walls_near(T, state, world, to_tiles(state.position[body])).grown(T.radius[state.kind[body]])
        assert walls.gap().min() > -OVERLAP - 1e-3
        assert ((state.health > 0) == state.present).all()
        assert (state.health <= T.health[state.kind]).all()
        assert len(set(state.id[body])) == len(slot)


def test_worlds_in_one_batch_do_not_touch_each_other():
    rules = Rules(SPEC, LEVELS)
    engine, worlds = Engine(rules, GAME.physics, GAME.experts), [rules.new_world(seed) for seed in (1, 2)]
    for world in worlds:
        GAME.stage(rules, world, "combat", np.random.default_rng(world.seed), 0)
    together = State.join(worlds)
    for state in (together, *worlds):
        for _ in range(60):
            GAME.play(state, ["combat"] * len(state))
            engine.tick(state)
    assert together.to_bytes() == State.join(worlds).to_bytes()
    assert together.event_count.min() > 40
