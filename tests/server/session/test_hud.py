import base64
import json

import numpy as np
import pytest

from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.server.session.hud import Hud, describe_map
from agora_ray.server.world_description import describe_world
from agora_ray.world.state import State
from agora_ray.world.view import TICKS_PER_UPDATE, Viewport, camera_for
from tests.worlds import AGENT, CAMERA, START, arena, where


@pytest.mark.parametrize(("every", "updates"), [(1, 11), (2, 60), (4, 150), (11, 900)])
def test_slices_make_up_the_map_whichever_messages_are_lost(every, updates):
    tiles = np.random.default_rng(0).integers(0, 256, (24, 24), np.uint8)
    known = np.full(tiles.size, -1)
    for update in range(5, 5 + updates, every):
        part = describe_map(tiles, update * TICKS_PER_UPDATE, 0j)
        assert len(json.dumps(part)) < 100
        values = list(base64.b64decode(part["tiles"]))
        known.put(part["start"] + np.arange(len(values)), values, mode="wrap")
    assert (known == tiles.ravel()).all()


@pytest.mark.parametrize(("point", "corner"), [(40.2 + 20.7j, [34, 15]), (0.5 + 65.5j, [0, 54])])
def test_a_large_map_comes_round_soon_and_the_tiles_near_the_player_come_every_time(point, corner):
    tiles = np.random.default_rng(0).integers(0, 256, (66, 66), np.uint8)
    parts = [describe_map(tiles, update * TICKS_PER_UPDATE, point) for update in range(21)]
    assert b"".join(base64.b64decode(part["tiles"]) for part in parts).startswith(tiles.tobytes())
    x, y = corner
    near = {"corner": corner, "tiles": base64.b64encode(tiles[y : y + 12, x : x + 12].tobytes()).decode()}
    assert all(part["near"] == near for part in parts)


def test_the_party_and_the_goal_are_placed_even_out_of_sight():
    rules, state = arena([("tyrant", START + 12)])
    rules.join(state, 1, "mage")
    rules.editor(state).place(1, START + 8j)
    message = Hud(CAMERA, State.join([state, state]), {0: "Ada", 1: "Grace"}).describe(0)
    assert [body["slot"] for body in message["entities"]] == [0]
    placed = [complex(*each["position"]) for each in (*message["party"], message["goal"])]
    assert placed == pytest.approx([where(state, slot) for slot in (0, 1, AGENT)], abs=0.08)


@pytest.mark.parametrize("scale", [1, 1.5, 2])
def test_the_worlds_projection_leads_from_tiles_to_a_states_pixels(scale):
    _, state = arena([("imp", START + 1.5 - 0.5j)])
    world = describe_world(SPEC, viewport := Viewport((640, 480), scale), None)
    you, imp = Hud(camera_for(SPEC, viewport), State.join([state, state]), {0: "Ada"}).describe(0)["entities"]
    apart = where(state, AGENT) - where(state)
    expected = np.array([apart.real, apart.imag]) @ world["map"]["projection"]
    assert np.subtract(imp["screen"], you["screen"]) == pytest.approx(expected, abs=scale)


def test_an_abilitys_range_is_how_far_its_shots_get():
    kinds = describe_world(SPEC, CAMERA.viewport, None)["kinds"]
    ranges = {ability["name"]: ability["range"] for kind in kinds for ability in kind["abilities"]}
    assert (ranges["slash"], ranges["arrow"], ranges["nova"]) == (0.3, 3.8, 0)
