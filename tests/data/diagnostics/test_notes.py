"""Each game has one mistake, and gets the one note that names it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from agora_ray.adapter import Controls, Entity, Kind, Scene, Tile
from agora_ray.cli import app
from agora_ray.data import adapters
from agora_ray.data.captures import recorder
from agora_ray.data.diagnostics.checks import diagnose_captures
from agora_ray.data.diagnostics.report import save_notes
from agora_ray.data.sources import AdapterSource
from agora_ray.errors import AgoraError
from agora_ray.games import find_game
from tests.commands import SNOWFIGHT
from tests.data.dot import Dot

DOT = Dot.spec.kinds[0]


def record(game, folder, episodes=5):
    source = AdapterSource("game", game)
    captures = source.open(folder)
    for batch in recorder.missing(source.segments, captures, episodes, 0):
        list(source.write(captures, 0, batch, None))
    return captures


def dot(*, move=None, scene=None, frame=None, **changes):
    """Each function gets the game, and what it would have used or given."""

    class Changed(Dot):
        def step(self, controls):
            (held,) = controls.values()
            super().step({"me": Controls(move(self, held.move)) if move else held})

        def scene(self):
            return scene(self, super().scene().entities[0]) if scene else super().scene()

        def frame(self, player):
            return frame(self, super().frame(player)) if frame else super().frame(player)

    return Changed(**changes)


def heading(game):
    return np.angle((game.path[-1] - game.path[-2:][0]) @ (1, 1j))


def with_score(game, frame):
    frame[4:12, 100 : 104 + len(game.path) % 30] = 200
    return frame


def with_bat(place):
    """It is too small to be looked for in the frames."""
    kinds = DOT, Kind("bat", (1, 1))
    return dot(kinds=kinds, scene=lambda game, me: Scene([me, Entity(*place(len(game.path)))]))


def levels():
    def scene(game, me):
        return Scene([me], np.full((5, 7), len(game.path) > 200))

    return dot(scene=scene, tiles=(Tile("day"), Tile("night")), tile=20)


class Late(Dot):
    """It gives back the controls of the tick before."""

    def step(self, controls):
        super().step(controls)
        return self.given[-2:][0]


MISTAKES = {
    "against move_x": dot(move=lambda _, move: (-move[0], move[1])),
    "move_x and move_y are swapped": dot(move=lambda _, move: move[::-1]),
    "turn before their controls do, by 1 tick": Late(),
    "controls have no effect": dot(move=lambda game, _: (np.sin(len(game.path) / 9), np.cos(len(game.path) / 7))),
    "not radians": dot(scene=lambda game, me: Scene([replace(me, angle=heading(game))])),
    "the other way round": dot(scene=lambda game, me: Scene([replace(me, angle=-np.degrees(heading(game)))])),
    "id was reused": with_bat(lambda tick: (7, "bat", 10 + tick % 40, 10 + tick // 40 * 37 % 80)),
    "ids change on every tick": with_bat(lambda tick: (tick, "bat", 9, 9)),
    "no entity keeps its id": dot(scene=lambda game, me: Scene([replace(me, id=len(game.path))])),
    "ends after one tick": dot(scene=lambda game, me: Scene([me], over=len(game.path) > 1)),
    "not as a fraction": dot(kinds=(replace(DOT, health=9),), scene=lambda _, me: Scene([replace(me, health=0.5)])),
    "too small": Dot(kinds=(replace(DOT, size=(4, 4)),)),
    "too large": Dot(kinds=(replace(DOT, size=(56, 56)),)),
    "off its box, by (-6, 0)": Dot(kinds=(replace(DOT, anchor=(0, 6)),)),
    "nothing in the scene explains": dot(frame=with_score),
    "all black": dot(frame=lambda _, frame: 0 * frame),
    "upside down": dot(frame=lambda _, frame: frame[::-1]),
    "do not show what the scenes hold": dot(frame=lambda game, frame: np.roll(frame, len(game.path) * 37, (0, 1))),
    "map was replaced": levels(),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_with_its_tick_and_a_picture(tmp_path, cause):
    captures = record(MISTAKES[cause], tmp_path)
    (line,) = save_notes(captures.schema, diagnose_captures(captures), tmp_path / "notes")
    assert cause in line
    (saved,) = json.loads((tmp_path / "notes/notes.json").read_text())["notes"]
    assert f"tick {saved['tick']} of {saved['episode']}" in line
    assert saved["kinds"] or "explains" in cause
    with Image.open(tmp_path / "notes" / saved["picture"]) as picture:
        assert (np.array(picture) == (255, 230, 0)).all(-1).any(), "something is marked"


@pytest.mark.parametrize(
    "game",
    [Dot(), find_game(SNOWFIGHT), with_bat(lambda tick: (7, "bat", 2 * tick % 140, 9))],
    ids=["dot", "snowfight", "wrapping"],
)
def test_a_sound_game_gets_no_note(tmp_path, game):
    assert list(map(str, diagnose_captures(record(game, tmp_path, 4)))) == []


class Sentry(Dot):
    """It stays on rough ground, which the view follows. Its button lets a faint moth out, once that is back."""

    GROUND = np.random.default_rng(0).integers(160, size=(25, 35, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)

    def reset(self, seed):
        self.flight = 0

    def step(self, controls):
        buttons = controls["me"].buttons
        self.flight = (self.flight + 1) % 97 if self.flight or buttons else 0
        return {"me": Controls(buttons=buttons)}

    def scene(self):
        return Scene([Entity("me", "dot", 70, 50), Entity("moth", "moth", 20 + self.flight, 20)], np.zeros((5, 7), int))

    def frame(self, player):
        frame = self.GROUND.copy()
        frame[44:56, 64:76] = 255
        frame[19:21, 19 + self.flight : 21 + self.flight] += 40
        return frame


def test_a_player_who_never_moves_is_no_sign_of_dead_controls_or_of_other_frames(tmp_path):
    kinds = DOT, Kind("moth", (24, 24))
    game = Sentry(kinds=kinds, buttons=("moth",), tiles=(Tile("rock"),), tile=20, camera=None)
    notes = " ".join(map(str, diagnose_captures(record(game, tmp_path))))
    assert "no effect" not in notes
    assert "do not show" not in notes


def test_a_kind_that_never_shows_and_a_rare_event_are_named(tmp_path):
    def scene(game, me):
        comet = len(game.path) > 900 and game.seed // 4 % 8 == 0
        return Scene([me, *[Entity("comet", "comet", 9, 9)] * comet])

    game = dot(kinds=(DOT, Kind("comet", (1, 1)), Kind("ghost", (8, 8))), scene=scene)
    never, rare = map(str, diagnose_captures(record(game, tmp_path, 20)))
    assert never.startswith("ghost: never seen")
    assert rare.startswith("comet, on tick 900 of episode")
    assert "too few cases" in rare


def test_saving_replaces_its_own_notes_and_none_of_the_user_s(tmp_path):
    captures = record(MISTAKES["not radians"], tmp_path, 3)
    (folder := tmp_path / "notes").mkdir()
    for name in ("notes.json", "note1.png"):
        (folder / name).write_text("mine")
    for _ in range(2):
        save_notes(captures.schema, diagnose_captures(captures), folder)
    assert {path.name for path in folder.iterdir()} == {"notes.json", "note1.png", "notes-2.json", "note1-2.png"}
    save_notes(captures.schema, [], folder)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"notes.json": "mine", "note1.png": "mine"}


def train(captures, out):
    command = ["train", str(captures.path), "--out", str(out), "--steps", "2", "--no-logs"]
    return CliRunner().invoke(app, command, catch_exceptions=False)


def test_training_prints_the_notes_and_keeps_them_with_the_bundle(tmp_path, monkeypatch):
    monkeypatch.setattr(adapters, "episode_ticks", lambda spec: 100)
    done = train(record(MISTAKES["not radians"], tmp_path / "captures", 2), tmp_path / "bundle")
    assert done.exit_code == 0
    assert done.stderr.startswith("note: dot, on tick ")
    assert "not radians" in (tmp_path / "bundle/notes/notes.json").read_text()


def test_a_game_that_cannot_be_learned_is_refused_before_training(tmp_path):
    with pytest.raises(AgoraError, match="no entity keeps its id"):
        train(record(MISTAKES["no entity keeps its id"], tmp_path / "captures", 2), tmp_path / "bundle")
    assert [path.name for path in (tmp_path / "bundle").iterdir()] == ["notes"]
