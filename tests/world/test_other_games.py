"""The rules that games with adapters need, and Cinderkeep does not use."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agora_ray.world.engine import Engine
from agora_ray.world.levels import Level
from agora_ray.world.outcome import Outcome, intended_step, pairs
from agora_ray.world.rules import Rules
from agora_ray.world.spec import Ability
from agora_ray.world.state import AGENTS, NONE, SEATS, State, to_tiles
from agora_ray.world.view import Viewport, camera_for
from tests.quarry import FLOOR, SIZE, SPEC
from tests.worlds import idle

MOVES = st.complex_numbers(max_magnitude=1)


def world(digger=(), beetle=(), post=1.5 + 1.5j, **changes):
    """Open floor, where every move goes through and every shot hits the foes near it."""
    kinds = replace(SPEC.kinds[0], **dict(digger)), replace(SPEC.kinds[1], **dict(beetle))
    agents = np.array([1] + [NONE] * (AGENTS - 1))
    level = Level(0, np.full((SIZE, SIZE), FLOOR, np.uint8), 4.5 + 4.5j, agents, np.full(AGENTS, post))
    rules = Rules(replace(SPEC, kinds=kinds, **changes), [level])

    def physics(state):
        outcome = Outcome.blank(state)._replace(facing=state.facing.copy())
        _, shot, body = pairs(state)
        outcome.hit[0, shot, body] = state.shot_owner[0, shot] != body
        return outcome

    state = rules.new_world(0)
    rules.join(state, 0)
    return Engine(rules, physics, {"pest": idle}), state


@given(MOVES)
def test_four_directions_give_a_whole_step_along_the_nearest_axis_or_none(move):
    engine, state = world({"directions": 4})
    state.move[0, 0] = move
    step = intended_step(engine.rules.tables, state)[0, 0] / 0.1
    assert np.round(step, 9) in ((1, 1j, -1, -1j) if abs(state.move[0, 0]) > 0.3 else (0,))
    assert (step * np.conj(move)).real >= 0.7 * abs(step * move)


@pytest.mark.parametrize(("pressed", "step"), [(-1j, -0.1), (1j, 0.1), (1, 0), (-1, 0), (0.7 - 0.7j, -0.1)])
def test_a_tank_drives_the_way_it_faces(pressed, step):
    engine, state = world({"tank": True, "facing": 2})
    state.move[0, 0] = pressed
    assert intended_step(engine.rules.tables, state)[0, 0] == pytest.approx(step)


@given(MOVES)
def test_no_move_leaves_the_bounds(move):
    engine, state = world({"speed": 0.4}, bounds=(4, 4, 5.5, 5.5), post=5.1 + 5.1j)
    state.move[0, 0] = move
    for _ in range(6):
        engine.tick(state)
    at = to_tiles(state.position[0, 0])
    assert 4.24 < min(at.real, at.imag) <= max(at.real, at.imag) < 5.26


def test_an_instant_ability_hits_on_the_tick_of_the_press_and_then_waits():
    engine, state = world({"abilities": (Ability("dig", 3, 0, 1, instant=True),)}, post=5.5 + 4.5j)
    state.buttons[0, 0], health = 1, []
    for _ in range(5):
        engine.tick(state)
        health.append(int(state.health[0, SEATS]))
    assert health == [2, 2, 2, 1, 1]


@pytest.mark.parametrize(("post", "health"), [(5.5 + 4.5j, 8), (1.5 + 1.5j, 10)])
def test_a_touch_is_resolved_on_each_tick_that_a_foe_is_near(post, health):
    engine, state = world(beetle={"touch": "pick"}, post=post)
    engine.update(state)
    assert state.health[0, 0] == health


def test_a_body_leaves_by_its_exit_and_comes_back():
    engine, state = world({"exit": (4.65, 0, 9, 9), "respawn": 3})
    present = []
    for _ in range(4):
        state.move[0, 0] = 1
        engine.tick(state)
        present.append(bool(state.present[0, 0]))
    assert present == [True, False, False, True]
    assert to_tiles(state.position[0, 0]) == pytest.approx(4.5 + 4.5j, abs=0.01)


def test_with_two_ticks_to_a_step_an_update_shows_one_step_twice():
    engine, state = world(step_ticks=2)
    state.move[0, 0] = 1
    ticks = State.join([engine.update(state), engine.update(state)])
    assert ticks.tick.tolist() == [1, 2, 3, 4]
    assert to_tiles(ticks.position[:, 0]).real == pytest.approx([4.6, 4.6, 4.7, 4.7], abs=1e-3)


def test_a_fixed_camera_stays_while_its_player_walks():
    engine, state = world({"speed": 0.5}, camera=(3, 4))
    state.move[0, 0] = 1
    camera, updates = camera_for(engine.rules.spec, Viewport((200, 120), 2)), [engine.update(state) for _ in range(2)]
    assert {tuple(camera.origin(ticks, row, 0)) for ticks in updates for row in (0, 1)} == {(192 - 100, 256 - 60)}
