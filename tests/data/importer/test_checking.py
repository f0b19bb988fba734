import json

import numpy as np
import pytest
from PIL import Image

from agora_ray.errors import AgoraError
from tests.data.importer.engines import (
    Walkers,
    agora,
    delayed,
    faults,
    notes,
    play,
    snowfight,
    write_spec,
    write_tables,
    write_view,
)


@pytest.mark.parametrize(
    ("game", "lag"),
    [(Walkers(70), 1), (Walkers(70, fixed=True), -4), (Walkers(140, rate=60), 3)],
    ids=["by the ground", "by the bodies", "between steps"],
)
def test_a_lag_is_named(tmp_path, game, lag):
    assert notes(game.write(tmp_path, lag)) == [f"view.mp4: the tables fit better with a video_lag of {lag}"]


def test_the_example_s_files_give_no_note_when_the_spec_has_their_lag(tmp_path):
    write_view(snowfight(tmp_path, ticks=90, video_lag=2) / "view.mp4", delayed(play(1, 90)[1], 2))
    assert notes(tmp_path) == []


def test_a_lag_that_grows_is_named(tmp_path):
    frames = Walkers(120).frames()
    write_view(Walkers(120).write(tmp_path) / "view.mp4", frames[:60] + delayed(frames, -5)[60:])
    (note,) = notes(tmp_path)
    assert "the lag goes from about 0 ticks to -5" in note


def test_the_picture_has_a_box_around_the_player(tmp_path):
    (path,) = agora("captures", "check", Walkers(20, fixed=True).write(tmp_path))["pictures"]
    red, green, _ = np.moveaxis(np.array(Image.open(path), int)[:350, :480], -1, 0)
    body, box = (np.argwhere(each > 150) for each in (red - green, green - red))
    assert np.abs([body.min(0) - box.min(0), body.max(0) - box.max(0)]).max() <= 4


def test_pictures_are_not_taken_for_a_run_the_next_time(tmp_path):
    (Walkers(10).write(tmp_path) / "view.mp4").unlink()
    write_view(tmp_path / "view", Walkers(10).frames())
    assert notes(tmp_path) == notes(tmp_path) == []


@pytest.mark.parametrize(
    ("mistake", "message"),
    [(np.conj, "players move against move_y"), (lambda moves: np.roll(moves, 1, 0), "turn before their controls")],
)
def test_controls_that_are_flipped_or_late_are_named(tmp_path, mistake, message):
    walkers = Walkers(110)
    walkers.moves = mistake(walkers.moves)
    assert any(message in note for note in notes(walkers.write(tmp_path)))


def test_radians_are_named(tmp_path):
    header, *rows = Walkers(10).tables["entities"]
    write_tables(Walkers(10).write(tmp_path), {"entities": [(*header, "angle"), *((*row, row[0] / 2) for row in rows)]})
    (note,) = notes(tmp_path)
    assert note.startswith(f"walker, on tick 9 of {tmp_path}: every angle is within 6.3 of 0: give degrees")


def test_every_fault_has_its_file_row_and_cause(tmp_path):
    tables = {name: [list(row) for row in rows] for name, rows in play(1, 30)[0].items()}
    tables["entities"][4][2], tables["entities"][9][3] = "yeti", "left"
    tables["actions"][3][2], tables["actions"][5][4], tables["actions"][7][1] = 3.5, "maybe", "nobody"
    tables["tiles"][2][2] = "lava"
    write_tables(snowfight(tmp_path), tables)
    write_view(tmp_path / "view.mp4", [frame[:200] for frame in play(1, 30)[1]])
    found = {(file, row): cause for file, row, cause in faults(tmp_path)}
    wanted = {
        ("entities.csv", 5): "the kind 'yeti' is none of",
        ("entities.csv", 10): "x is 'left'",
        ("actions.csv", 4): "not the velocity",
        ("actions.csv", 6): "throw is 'maybe'",
        ("actions.csv", 8): "no entity has the id 'nobody'",
        ("tiles.csv", 3): "the tile 'lava'",
        ("view.mp4", None): "frames are 352x200",
    }
    assert found.keys() == wanted.keys()
    assert all(cause in found[place] for place, cause in wanted.items())


def rewritten(name, change):
    return lambda run: write_tables(run, {name: change(Walkers(40).tables[name])})


@pytest.mark.parametrize(
    ("corrupt", "place", "cause"),
    [
        (rewritten("entities", lambda rows: rows[:9] + rows[11:]), ("entities.csv", 10), "tick 10 follows tick 7"),
        (rewritten("entities", lambda rows: [*rows, rows[3]]), ("entities.csv", 42), "two entities have the id 'p0'"),
        (rewritten("entities", lambda rows: rows[:5]), ("entities.csv", None), "a run needs more than 6"),
        (rewritten("actions", lambda rows: rows[:1]), ("actions.csv", None), "no row is of a player"),
        (lambda run: (run / "actions.csv").rename(run / "actions.xlsx"), ("run", None), "save actions.xlsx as CSV"),
        (lambda run: (run / "view.mp4").unlink(), ("run", None), "it has no view"),
        (lambda run: (run / "view.mp4").rename(run / "view-7.mp4"), ("view-7.mp4", None), "no player's id"),
        (lambda run: write_tables(run, Walkers(40, 2).tables), ("view.mp4", None), "as view-ID"),
        (lambda run: write_view(run / "view.mp4", Walkers(40).frames(), 15), ("view.mp4", None), "it lasts 2.7 s"),
        (
            rewritten("actions", lambda rows: [rows[0], *((t + 9, *r) for t, *r in rows[1:])]),
            ("actions.csv", None),
            "clock",
        ),
        (lambda run: write_spec(run, Walkers(40).spec | {"attributes": ["score"]}), ("run", None), "no world.csv"),
        (lambda run: write_spec(run, {"format": 2}), ("spec.json", None), "it has format 2"),
        (lambda run: (run / "spec.json").unlink(), ("spec.json", None), "agora captures init"),
    ],
)
def test_one_mistake_is_one_fault(tmp_path, corrupt, place, cause):
    corrupt(run := Walkers(40).write(tmp_path / "run"))
    ((*at, message),) = faults(run)
    assert tuple(at) == place
    assert cause in message


def drafted(folder):
    (folder / "spec.json").unlink()
    agora("captures", "init", folder)
    assert faults(folder) == []
    return json.loads((folder / "spec.json").read_text())


def test_init_drafts_the_example_s_spec_and_never_overwrites_one(tmp_path):
    spec = drafted(snowfight(tmp_path, ticks=90))
    roles = {kind["name"]: kind.get("role") for kind in spec["kinds"]}
    assert roles == {"child": "player", "snowball": None, "snowman": None}
    assert spec["tiles"] == [{"name": "drift"}, {"name": "rock"}, {"name": "snow"}]
    assert (spec["frame"], spec["tick_rate"], spec["buttons"], spec.get("camera")) == ([352, 272], 30, ["throw"], None)
    with pytest.raises(AgoraError, match="exists"):
        agora("captures", "init", tmp_path)


def test_init_drafts_attributes(tmp_path):
    header, *rows = Walkers(20).tables["entities"]
    entities = [(*header, "Fuel", "hp", "label"), *((*row, 20 - row[0], 3, "bob") for row in rows)]
    write_tables(Walkers(20).write(tmp_path), {"entities": entities, "world": [("tick", "score", "over"), (0, 5, 0)]})
    spec = drafted(tmp_path)
    assert (spec["attributes"], spec["kinds"][0]["attributes"], spec["kinds"][0]["health"]) == (["score"], ["Fuel"], 3)


@pytest.mark.parametrize(("fixed", "rate", "camera"), [(True, 60, [74, 54]), (False, 10, None)])
def test_init_finds_the_camera_and_the_rate(tmp_path, fixed, rate, camera):
    spec = drafted(Walkers(30, fixed=fixed, rate=rate).write(tmp_path))
    assert (spec.get("camera"), spec["tick_rate"], spec["kinds"][0]["steering"]) == (camera, rate, "four")
