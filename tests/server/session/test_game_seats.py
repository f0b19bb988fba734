"""Seats in games that are learned whole."""

import pytest

from agora_ray.server.messages import ClientStatus, Player
from agora_ray.server.session.inputs import HeldControls
from agora_ray.server.session.seats import Seats
from agora_ray.world.entities.scenes import scene_of
from agora_ray.world.state import SEATS
from tests.staged_games import StagedGame, court

ADA, BOB = Player("a", "Ada"), Player("b", "Bob")
LAST = 15  # Of the buttons.


@pytest.mark.parametrize(
    ("held", "taps", "felt"),
    [
        pytest.param("111110", "111111", "111110", id="a hold"),
        pytest.param("0000", "1111", "1000", id="a tap between two updates"),
        pytest.param("0000", "1222", "1010", id="taps in successive updates"),
        pytest.param("111111", "112222", "110111", id="let go and pressed again between two updates"),
    ],
)
def test_holds_stay_holds_and_taps_stay_taps(held, taps, felt):
    game = StagedGame(court(buttons=tuple(f"button {number}" for number in range(LAST + 1))), players=0)
    seats = Seats(game.rules)
    seats.fill(game.state, {0: ADA})
    for down, count in zip(held, taps, strict=True):
        controls = HeldControls(buttons=int(down) << LAST, taps=(0,) * LAST + (int(count),))
        seats.steer(game.state, {0: ClientStatus("a", "c", controls)})
        game.update()
    assert game.buttons == [int(down) << LAST for down in felt for _ in range(game.spec.update_ticks)]


@pytest.mark.parametrize(
    ("saved", "rosters", "afresh"),
    [
        pytest.param({}, [{0: ADA}], False, id="the first player finds the world as it was set up"),
        pytest.param({0: ADA}, [{}, {0: BOB}], False, id="so does a newcomer to a saved one"),
        pytest.param({}, [{0: ADA}, {0: ADA, 1: BOB}, {1: BOB}], False, id="a friend joins and stays on"),
        pytest.param({}, [{0: ADA}, {}, {0: BOB}], True, id="a stranger finds it empty"),
        pytest.param({}, [{0: ADA}, {0: BOB}], True, id="or takes the seat at once"),
    ],
)
def test_nobody_inherits_a_game_that_others_abandoned(saved, rosters, afresh):
    game = StagedGame(court(), players=len(saved))
    game.set(-1, time_left=5)
    seats = Seats(game.rules, saved)
    for roster in rosters:
        seats.fill(game.state, roster)
    assert scene_of(game.spec, game.state).attributes == {"time_left": 0 if afresh else 5}
    assert set(game.state.present[0, :SEATS].nonzero()[0]) == rosters[-1].keys()
