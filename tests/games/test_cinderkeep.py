import os
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from agora_ray.errors import AgoraError
from agora_ray.games import load_game
from agora_ray.games.cinderkeep.lighting import Lighting
from agora_ray.games.cinderkeep.routes import UNREACHED, steps_to
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.world.game import Split, make_levels, schedule, source_engine, stage_episodes
from agora_ray.world.state import NONE, State, to_tiles
from agora_ray.world.worlds import state_from_bytes
from tests.worlds import CAMERA, START, arena, run, where

GAME = load_game("cinderkeep")
GOLDEN = Path(__file__).parent / "golden"


@pytest.mark.parametrize("number", range(3))
def test_the_art_is_what_the_weights_were_trained_on(number):
    """The states are stored too, so only the drawing is pinned. After retraining, run with REPIN=1."""
    stored, picture = GOLDEN / f"{number}.state", GOLDEN / f"{number}.png"
    if os.environ.get("REPIN"):
        rules, state, segments = stage_episodes(GAME, Split.EVALUATION, 5, {number: ("combat", number)})
        for _ in range(110):
            GAME.play(state, segments)
            source_engine(GAME, rules).tick(state)
        stored.write_bytes(zlib.compress(state.to_bytes(), 9))
    drawn = Image.fromarray(GAME.draw(state_from_bytes(SPEC, zlib.decompress(stored.read_bytes())), 0, 0))
    drawn = drawn.reduce(2, (16, 16, 624, 464))
    if os.environ.get("REPIN"):
        drawn.save(picture, optimize=True)
    # Processors round differently, which can move the odd pixel across an edge.
    assert (np.abs(np.array(drawn, int) - np.array(Image.open(picture))) > 2).mean() < 2e-4


def lit(state: State, origin: np.ndarray) -> np.ndarray:
    """A plain grey view."""
    return Lighting(CAMERA).apply(np.full((480, 640, 3), 160, np.uint8), state, 0, origin).astype(int)


@pytest.mark.parametrize(("x", "y"), [(1, 0), (37, 22), (250, 171), (420, 300)])
def test_two_views_of_the_same_spot_get_the_same_light(x, y):
    """In the last, the hero and a brazier shine in from outside the view."""
    _, state = arena([("wisp", START + 2)], {(7, 11): "brazier", (8, 13): "wall", (10, 12): "lava"})
    origin = CAMERA.origin(state, 0, 0)
    ours, theirs = lit(state, origin)[y:, x:], lit(state, origin + np.array([x, y]))[: 480 - y, : 640 - x]
    assert np.ptp(ours[..., 0]) > 20
    assert np.abs(ours - theirs).max() <= 1


def test_a_wall_shades_what_is_behind_it():
    def light_at(point, tiles):
        _, state = arena(tiles=tiles)
        origin = CAMERA.origin(state, 0, 0)
        x, y = CAMERA.project(to_tiles(state.position[0, 0]) + point) - origin
        return lit(state, origin)[y - 14, x, 0]

    wall = {(7, y): "wall" for y in range(11, 14)}
    assert light_at(2.2, wall) < 0.8 * light_at(2.2, {})
    assert light_at(-2.2, wall) == light_at(-2.2, {})


@pytest.mark.parametrize("name", ["cinderkeep", "cinderkeep-large"])
def test_every_level_can_be_walked_from_the_start_to_each_post(name):
    levels = make_levels(load_game(name), Split.EVALUATION, 3, 20)
    assert len({level.tiles.tobytes() for level in levels}) == 60
    for level in levels:
        assert (level.kinds != NONE).sum() == (48 if "large" in name else 16)
        steps = steps_to(level.tiles, level.start)
        assert steps[level.posts.imag.astype(int), level.posts.real.astype(int)].max() < UNREACHED


def test_a_large_map_has_room_for_a_party_of_16_and_ground_for_64_bodies():
    usual, large = (make_levels(game, Split.EVALUATION, 3, 10) for game in (GAME, load_game("cinderkeep-large")))
    usual, large = ([steps_to(level.tiles, level.start) for level in each] for each in (usual, large))
    assert min((steps <= 4).sum() for steps in large) >= 16
    assert np.mean(np.less(large, UNREACHED).sum((1, 2))) / 64 >= np.mean(np.less(usual, UNREACHED).sum((1, 2))) / 20


def test_no_seed_gives_training_the_layouts_of_evaluation():
    training, evaluation = (
        {stage_episodes(GAME, split, seed, {0: ("combat", 0)}).state.tiles.tobytes() for seed in range(4)}
        for split in (Split.TRAINING, Split.EVALUATION)
    )
    assert len(training | evaluation) == 8


def test_segments_come_in_their_shares_and_abilities_are_stratified():
    plan = schedule(GAME.segments, 50)
    counts = Counter(name for name, _ in plan)
    assert counts == {"combat": 18, "abilities": 15, "corpses": 6, "movement": 6, "portal": 5}
    _, state, segments = stage_episodes(GAME, Split.TRAINING, 0, {n: ("abilities", n) for n in range(9)})
    GAME.play(state, segments)
    assert len(set(zip(state.kind[:, 0].tolist(), state.buttons[:, 0].tolist(), strict=True))) == 9


@pytest.mark.parametrize(("move", "end"), [(1, 7.78 + 12.5j), (0.8 + 0.6j, 7.78 + 15.1j)])
def test_a_wall_stops_a_body_or_lets_it_slide(move, end):
    rules, state = arena(tiles={(8, y): "wall" for y in range(24)})
    run(source_engine(GAME, rules), state, 55, move)
    assert where(state).real == pytest.approx(end.real, abs=0.02)
    assert where(state).imag == pytest.approx(end.imag, abs=0.3)
    assert SPEC.modes[state.mode[0, 0]] in ("idle", "walk")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("diablo", "there is no game"),
        ("gone.py:Game", "no file"),
        ("nowhere:Game", "cannot import"),
        ("json:G", "no class"),
    ],
)
def test_an_unknown_game_is_named(name, message):
    with pytest.raises(AgoraError, match=message):
        load_game(name)
