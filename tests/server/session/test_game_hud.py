import base64
import json

from agora_ray.server.session.game_hud import describe_game_view
from agora_ray.server.world_description import describe_world
from agora_ray.world.entities.engine import PAUSE_SECONDS
from agora_ray.world.entities.schema import HEALTH
from agora_ray.world.state import NONE
from agora_ray.world.view import Viewport
from tests.staged_games import COIN_AT, FROG_AT, StagedGame, cave, court


def message(game, seat=0):
    """After one more update, as a page would parse it."""
    names = dict(enumerate(["Ada", "Bob"][: game.state.seated.sum()]))
    return json.loads(json.dumps(describe_game_view(game.spec, game.update(), seat, names), allow_nan=False))


def test_the_world_has_the_games_own_view_seats_and_buttons():
    world = describe_world(spec := court(buttons=()), Viewport(spec.view), None)
    assert (world["view"], world["seats"], world["buttons"], world["map"]["size"]) == ([600, 200], 2, [], 0)
    assert (world["learned_rules"], world["players_return"]) == (True, False)
    assert [(kind["name"], kind["has_health"], kind["abilities"]) for kind in world["kinds"]] == [("frog", False, [])]


def test_a_body_is_as_tall_as_it_is_drawn_or_else_as_its_box():
    game = StagedGame(court())
    bodies = describe_game_view(game.spec, game.update(), 0, {0: "Ada"}, {0: 5})["entities"]
    assert [(body["kind"], body["height"]) for body in bodies] == [("frog", 5), ("coin", 8)]


def test_hidden_attributes_stay_out_of_the_state():
    state = message(StagedGame(cave(attributes=("time_left", "wave"), hidden=("stone", "wave"))))
    assert (state["attributes"], state["party"][0]["attributes"]) == ({"time_left": 0}, {"wood": 0})


def test_attributes_go_to_their_owners_and_bodies_to_their_pixels():
    game = StagedGame(court(), players=2)
    game.set(-1, time_left=1.5)
    game.set(1, score=7)
    state = message(game, seat=1)
    assert (state["attributes"], state["you"]["attributes"]) == ({"time_left": 1.5}, {"score": 7})
    assert [member["attributes"] for member in state["party"]] == [{"score": 0}, {"score": 7}]
    assert [tuple(body["screen"]) for body in state["entities"]] == [FROG_AT, FROG_AT, COIN_AT]
    assert (state["map"], state["next_game"]) == (None, None)


def test_only_a_kind_with_health_is_ever_wounded():
    game = StagedGame(cave())
    game.state.values[0, 0, HEALTH], game.state.values[0, 4, HEALTH] = 3, 0.5
    assert [body["health"] for body in message(game)["entities"]] == [0.333, 1]


def test_a_map_that_is_not_square_is_filled_out_and_the_camera_follows():
    game = StagedGame(cave())
    game.state.tiles[0, 0, 5] = 1
    tiles, cells = describe_world(game.spec, Viewport(game.spec.view), None)["map"]["tiles"], {}
    for state in (message(game), message(game)):
        for cell, byte in enumerate(base64.b64decode(state["map"]["tiles"]), state["map"]["start"]):
            cells[cell % 100] = tiles[byte]["name"]
    assert [cells[cell] for cell in range(100)] == ["air"] * 50 + ["rock"] * 10 + ["outside"] * 40
    assert (state["you"]["position"], state["you"]["screen"]) == ([5, 3], [100, 200])


def test_a_player_who_is_out_keeps_a_kind_and_a_score_while_the_game_goes_on():
    game = StagedGame(court(), players=2)
    game.set(0, score=4)
    game.update()
    game.state.kind[0, 0] = NONE
    state = message(game)
    assert [state["you"][key] for key in ("alive", "kind", "attributes")] == [False, "frog", {"score": 4}]
    assert state["next_game"] is None


def test_a_game_that_is_over_keeps_its_score_and_counts_down_to_the_next():
    game = StagedGame(court())
    game.set(0, score=4)
    game.state.over[0] = True
    *pause, first = (message(game) for _ in range(PAUSE_SECONDS * game.spec.tick_rate // 2 + 1))
    seconds = [state["next_game"] for state in pause]
    assert seconds == sorted(seconds, reverse=True)
    assert (round(seconds[0]), seconds[-1], pause[-1]["you"]["attributes"]) == (PAUSE_SECONDS, 0, {"score": 4})
    assert (first["next_game"], first["stage"], first["you"]["attributes"]) == (None, 1, {"score": 0})
