import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agora_ray.bundle import load_bundle
from agora_ray.server.messages import ClientStatus, Player
from agora_ray.server.session.hud import RECENT_TICKS, Hud
from agora_ray.server.session.inputs import HeldControls
from agora_ray.server.session.seats import TAP_SECONDS, Seats
from agora_ray.world.outcome import Outcome
from agora_ray.world.rules import Rules
from agora_ray.world.state import AGENTS, SEATS, State
from tests.worlds import CAMERA, VIEW

BUNDLE = load_bundle()
RULES = Rules(BUNDLE.spec, BUNDLE.levels)
ADA = Player("a", "Ada")
TAP_TICKS = round(TAP_SECONDS * RULES.spec.tick_rate)


@pytest.fixture
def world():
    seats, state = Seats(RULES), RULES.new_world(0)
    seats.fill(state, {0: ADA})
    return seats, state


def attacks(seats, state, clients, ticks):
    """How often seat 0 attacks in this time."""
    count = 0
    for _ in range(ticks):
        seats.steer(state, clients)
        RULES.apply(state, Outcome.blank(state))
        count += state.action[0, 0] == 0 and state.action_age[0, 0] == 0
    return count


def tapped(times, connection="c"):
    return {0: ClientStatus("a", connection, HeldControls(taps=(times, 0, 0)))}


@given(st.lists(st.dictionaries(st.integers(0, SEATS - 1), st.sampled_from("ab")), max_size=5))
def test_bodies_follow_the_roster_and_each_newcomer_gets_a_new_one(rosters):
    seats, state, before, bodies = Seats(RULES), RULES.new_world(0), {}, {}
    for roster in rosters:
        seats.fill(state, {seat: Player(name, name) for seat, name in roster.items()})
        assert set(np.flatnonzero(state.present[0, :SEATS])) == roster.keys()
        for seat, name in roster.items():
            assert (state.id[0, seat] == bodies.get(seat)) == (before.get(seat) == name)
            bodies[seat] = int(state.id[0, seat])
        before = roster


def test_a_move_is_on_the_screen_and_ends_with_its_connection(world):
    seats, state = world
    seats.steer(state, {0: ClientStatus("a", "c", HeldControls(move=(0, -1), buttons=2))})
    assert RULES.spec.to_screen((state.move[0, 0].real, state.move[0, 0].imag)) == pytest.approx((0, -1))
    assert state.buttons[0, 0] == 2
    seats.steer(state, {})
    assert (state.move[0, 0], state.buttons[0, 0]) == (0, 0)


def test_a_tap_between_updates_attacks_once(world):
    clients = [tapped(0), tapped(1), tapped(2), tapped(1, "reconnected")]
    assert [attacks(*world, client, 40) for client in clients] == [0, 1, 1, 1]


@pytest.mark.parametrize(("cooldown", "expected"), [(TAP_TICKS - 2, 1), (TAP_TICKS + 2, 0)])
def test_a_tap_waits_a_little_for_a_cooldown(world, cooldown, expected):
    seats, state = world
    state.cooldown[0, 0, 0] = cooldown
    assert attacks(seats, state, tapped(1), 40) == expected


def test_the_state_message_repeats_events_for_a_while_and_serves_the_dead(world):
    seats, state = world

    def message():
        return Hud(CAMERA, State.join([state, state]), {0: "Ada"}).describe(0)

    attacks(seats, state, tapped(1), RECENT_TICKS - 1)
    first = message()
    assert (first["you"]["screen"][0], first["agents"]) == (VIEW[0] // 2, AGENTS)
    assert "ability" in [event["type"] for event in first["events"]]
    attacks(seats, state, {}, 2)
    assert "ability" not in [event["type"] for event in message()["events"]]

    state.present[0, 0], state.health[0, 0], state.wait[0, 0] = False, 0, 45
    assert message()["you"].items() >= {"alive": False, "health": 0, "respawn": 1.5}.items()
