"""Recording through an adapter, checked against the game itself."""

import dataclasses
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from agora_ray import adapter
from agora_ray.adapter import Entity, Kind, Scene, Tile, Weapon
from agora_ray.cli import app
from agora_ray.data.adapters import AdapterGame, Filming
from agora_ray.data.controllers import RANDOM, ways_to_compare
from agora_ray.errors import AgoraError
from agora_ray.games import find_game
from agora_ray.world.game import Split
from tests.data.dot import Dot


def record(game, split=Split.TRAINING, number=0):
    source = AdapterGame(game)
    return source.play(split, (0, number), ways_to_compare(source.schema.spec, {})[RANDOM], Filming(2, 2))


@pytest.mark.parametrize("rate", [8, 30, 60])
def test_every_tick_is_kept_with_the_controls_that_led_to_the_next(rate):
    trajectory, frames = record(game := Dot(tick_rate=rate))
    places = trajectory.values[trajectory.kind == 0, :2]
    assert np.allclose(places, game.path, atol=1e-3)
    steps, free = np.diff(places, axis=0) @ (1, 1j), ((places[1:] > 6) & (places[1:] < (134, 94))).all(1)
    assert np.allclose(steps[free], 2 * trajectory.controls["move"][free], atol=1e-3)
    assert len(frames) == 4
    for frame in frames:
        drawn = np.argwhere(frame.pixels[..., 0] > 127).mean(0)[::-1] + 0.5
        assert np.abs(drawn - places[frame.tick]).max() <= 0.5


@pytest.mark.parametrize("last", [20, 21])
def test_a_game_of_60_ticks_is_not_stepped_once_its_last_player_has_gone(last):
    class Mortal(Dot):
        def scene(self):
            return super().scene() if len(self.path) <= last else Scene([])

    trajectory, _ = record(game := Mortal(tick_rate=60))
    assert [list(controls) for controls in game.given] == [["me"]] * last
    assert (len(trajectory), trajectory.over) == (last + 1, True)


@pytest.mark.accept
@pytest.mark.parametrize("name", ["kaz", "crafter"])
def test_a_seed_gives_the_same_episode_again(name):
    game = find_game(name)
    for number in range(3):
        first, again = (record(game, number=number)[0].values for _ in range(2))
        assert np.array_equal(first, again, equal_nan=True)


def test_evaluation_never_gives_a_game_a_seed_of_training():
    seeds = []
    for split in (Split.TRAINING, Split.EVALUATION):
        games = [Dot(), Dot()]
        for number, game in enumerate(games):
            record(game, split, number)
        seeds.append({game.seed % 4 for game in games})
    assert [len(each) for each in seeds] == [1, 1]
    assert seeds[0] != seeds[1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"kinds": (Kind("dot", (8, 8)),)}, "no kind has the role 'player'"),
        ({"kinds": (Kind("dot", (8, 8), "player", weapons=("bow",)),)}, "'bow' is not among the spec's weapons"),
        ({"kinds": (Kind("spot", (8, 8), "player"),)}, "on tick 0: the kind 'dot' is none of spot"),
        ({"kinds": (Kind("dot", (0, 8), "player"),)}, "size"),
        ({"weapons": (Weapon("bow", "fire"),)}, "'fire' is not among the spec's buttons"),
        ({"projection": ((1, 1), (2, 2))}, "flattens"),
        ({"frame": (140, 50)}, "frames are 140x100, which is another shape"),
        ({"tiles": (Tile("floor"),), "tile": 32}, "the spec has tiles, and there is no map"),
        ({"attributes": ("score",)}, r"attributes that the spec gives it \(score\)"),
        ({"hidden": ("score",)}, "'score' is not among the spec's attributes"),
        ({"tick_rate": "fast"}, "tick_rate"),
    ],
)
def test_a_spec_that_does_not_fit_its_game_is_refused_with_the_cause(changes, cause):
    with pytest.raises(AgoraError, match=cause):
        record(Dot(**changes))


@pytest.mark.parametrize(
    ("entities", "cause"),
    [
        ([Entity("me", "dot", 9, 9)] * 2, "two entities have the id 'me'"),
        ([Entity("me", "dot", float("nan"), 9)], "needs numbers"),
        ([Entity(n, "dot", 9, 9) for n in range(5)], "more than 4 players"),
        ([], "has no player"),
    ],
)
def test_a_scene_that_makes_no_sense_is_refused_with_its_tick_and_cause(entities, cause):
    game = Dot()
    game.scene = lambda: Scene(entities)
    with pytest.raises(AgoraError, match=rf"with seed \d+, on tick 0: .*{cause}"):
        record(game)


@pytest.mark.parametrize(
    ("method", "written", "cause"),
    [
        ("reset", lambda: None, r"needs the method reset\(self, seed\)"),
        ("frame", None, r"needs the method frame\(self, player\)"),
        ("scene", lambda: [Entity("me", "dot", 9, 9)], "must return a Scene"),
        ("step", lambda controls: (0, 1.0, False, {}), "must return nothing, or a dict"),
        ("scene", lambda: Scene([Entity(0, "dart", 9, 9)]), "'dart' has a projectile, so it needs a `size`"),
    ],
)
def test_a_method_of_the_wrong_shape_is_named(method, written, cause):
    setattr(game := Dot(buttons=("throw",), weapons=(Weapon("dart", "throw"),)), method, written)
    with pytest.raises(AgoraError, match=cause):
        record(game)


def test_recording_finds_the_files_beside_a_game_and_says_what_looks_wrong(tmp_path, monkeypatch):
    (tmp_path / "beside.py").write_text("from tests.data.dot import Controls, Dot")
    (tmp_path / "game.py").write_text(
        "from beside import Controls, Dot\n"
        "class Flipped(Dot):\n"
        "    def step(self, controls):\n"
        "        super().step({'me': Controls((controls['me'].move[0], -controls['me'].move[1]))})\n"
    )
    monkeypatch.setattr(sys, "path", list(sys.path))
    command = ["record", f"{tmp_path}/game.py:Flipped", "--out", str(tmp_path / "out"), "--episodes", "3"]
    first, again = (CliRunner().invoke(app, command, catch_exceptions=False).stderr for _ in range(2))
    assert "players move against move_y" in first
    assert ("there already" in first, "there already" in again) == (False, True)
    assert "note: dot, on tick " in first
    assert (tmp_path / "out/notes/note1.png").exists()
    with Image.open(tmp_path / "out/boxes.png") as picture:
        assert (np.array(picture) == (0, 224, 0)).all(-1).sum() > 40


def test_the_reference_has_every_field(pytestconfig):
    page = (pytestconfig.rootpath / "docs/adapters.md").read_text()
    classes = filter(dataclasses.is_dataclass, map(vars(adapter).get, adapter.__all__))
    assert not [field.name for each in classes for field in dataclasses.fields(each) if f"`{field.name}`" not in page]
