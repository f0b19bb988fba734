import io
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from pyarrow import csv, parquet

from agora_ray.adapter import Controls
from agora_ray.data.captures.boxes import camera_at, to_pixels
from agora_ray.data.importer.layout import read_spec
from agora_ray.errors import AgoraError
from agora_ray.evaluation.pictures import psnr
from agora_ray.world.entities.schema import ATTRIBUTES, FRAME, schema_of
from agora_ray.world.entities.trajectory import TrajectoryWriter
from tests.data.importer import engines
from tests.data.importer.engines import (
    EXAMPLE,
    Walkers,
    agora,
    delayed,
    imported,
    notes,
    play,
    write_spec,
    write_tables,
    write_view,
)


def frames(episode):
    return np.array([frame.pixels(Walkers.FRAME) for frame in episode.frames])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_example_s_spec_is_the_adapter_s_and_the_one_in_the_docs(tmp_path):
    options = "--runs", "1", "--ticks", "8", "--spec"
    subprocess.run([sys.executable, engines.ROOT / "examples/snowfight_files.py", tmp_path, *options], check=True)
    assert read_spec(tmp_path / "run-0") == EXAMPLE["Snowfight"].spec
    write_spec(tmp_path, json.loads(json.dumps(engines.documented_spec()), parse_int=float))
    assert read_spec(tmp_path) == EXAMPLE["Snowfight"].spec


def test_files_give_the_scenes_and_frames_that_the_adapter_gives(tmp_path):
    spec, (episode,) = imported(engines.snowfight(tmp_path, ticks=90))
    game, writer = EXAMPLE["Snowfight"](), TrajectoryWriter(schema_of(spec))
    game.reset(1)
    for *_, x, y, throw in play(1, 90)[0]["actions"][1:]:
        writer.add_scene(game.scene())
        writer.add_controls(controls := {game.child.id: Controls((x, y), buttons=("throw",) * throw)})
        game.step(controls)
    true, read = writer.finish(), episode.trajectory

    assert len(true.tile_changes), "a drift was dug away"
    for name in ("counts", "tiles", "tile_changes", "over"):
        assert np.array_equal(getattr(read, name), getattr(true, name)), name
    assert np.array_equal(read.controls[["move", "buttons"]], true.controls[["move", "buttons"]])
    one, other = (each.values[np.lexsort((each.values[:, 0].round(3), each.kind, each.tick))] for each in (read, true))
    assert np.allclose(one[:, :2], other[:, :2], atol=1e-3)
    assert episode.segment == "files"
    assert min(psnr(frame.pixels(spec.frame), play(1, 90)[1][frame.tick]) for frame in episode.frames) > 35


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return imported(Walkers(20).write(tmp_path_factory.mktemp("plain")))


def as_parquet(run):
    for path in list(run.glob("*.csv")):
        parquet.write_table(csv.read_csv(path), path.with_suffix(".parquet"))
        path.unlink()


def backwards_from_tick_500(run):
    tables = Walkers(20).tables.items()
    write_tables(run, {name: [rows[0], *((tick + 500, *rest) for tick, *rest in rows[:0:-1])] for name, rows in tables})


def twice_as_large_and_fast(run):
    larger = [np.array(Image.fromarray(each).resize((296, 216), 0)) for each in Walkers(20).frames()]
    write_view(run / "view.mp4", np.repeat(larger, 2, 0), 60)


def as_pictures(run):
    (run / "view.mp4").unlink()
    write_view(run / "view", Walkers(20).frames())


def late(run):
    write_view(run / "view.mp4", delayed(Walkers(20).frames() + Walkers(20).frames()[:3], 3))
    write_spec(run, Walkers(20).spec | {"video_lag": 3})


@pytest.mark.parametrize("change", [as_parquet, backwards_from_tick_500, twice_as_large_and_fast, as_pictures, late])
def test_other_forms_give_the_same_captures(tmp_path, baseline, change):
    change(Walkers(20).write(tmp_path))
    spec, (episode,) = imported(tmp_path)
    assert spec == baseline[0]
    assert np.array_equal(episode.trajectory.values, baseline[1][0].trajectory.values, equal_nan=True)
    assert psnr(frames(episode), frames(baseline[1][0])) > 35


def test_a_game_of_60_ticks_keeps_each_and_has_frames_only_for_those_that_its_video_shows(tmp_path):
    walkers = Walkers(40, rate=60)
    write_view(walkers.write(tmp_path) / "view.mp4", walkers.frames()[::2], 30)
    _, (episode,) = imported(tmp_path)
    assert len(episode.trajectory) == 40
    assert [frame.tick for frame in episode.frames] == list(range(0, 40, 2))
    assert psnr(frames(episode), np.array(walkers.frames()[::2])) > 35


def test_frames_are_scaled_down_to_720p(tmp_path):
    larger = [np.array(Image.fromarray(each).resize((1480, 1080), 0)) for each in Walkers(7).frames()]
    write_view(Walkers(7).write(tmp_path) / "view.mp4", larger)
    _, (episode,) = imported(tmp_path)
    assert Image.open(io.BytesIO(episode.frames[0].png())).size == (987, 720)


def test_attributes_and_animation_frames_are_read_and_the_world_s_hold_until_they_change(tmp_path):
    header, *rows = Walkers(10).tables["entities"]
    entities = [(*header, "Fuel", "frame"), *((*row, 9 - row[0], row[0] % 2) for row in rows)]
    write_tables(Walkers(10).write(tmp_path), {"entities": entities, "world": [("tick", "score"), (4, 7), (0, 5)]})
    spec = Walkers(10).spec | {"attributes": ["score"]}
    spec["kinds"][0]["attributes"] = ["fuel"]
    write_spec(tmp_path, spec)
    assert notes(tmp_path) == []
    values = imported(tmp_path)[1][0].trajectory.values
    assert values[::2, [FRAME, ATTRIBUTES]].tolist() == [[tick % 2, 9 - tick] for tick in range(10)]
    assert values[1::2, ATTRIBUTES + 1].tolist() == [5] * 4 + [7] * 6


def test_a_count_of_frames_is_not_taken_for_an_animation(tmp_path):
    header, *rows = Walkers(10).tables["entities"]
    write_tables(Walkers(10).write(tmp_path), {"entities": [(*header, "frame"), *((*row, row[0] + 1) for row in rows)]})
    assert "the column 'frame' is ignored" in notes(tmp_path)[0]
    assert np.isnan(imported(tmp_path)[1][0].trajectory.values[0, FRAME])


def test_each_stretch_of_play_is_an_episode(tmp_path):
    header, *rows = Walkers(30).tables["entities"]
    entities = [(*header, "health"), *((*row, int(not 8 <= row[0] < 12)) for row in rows)]
    world = [("tick", "over"), (20, "true"), (23, "false")]
    write_tables(Walkers(30).write(tmp_path), {"entities": entities, "world": world})
    _, episodes = imported(tmp_path)
    assert [(len(each.trajectory), each.trajectory.over) for each in episodes] == [(9, True), (9, True), (7, False)]
    assert psnr(frames(episodes[1]), np.array(Walkers(30).frames()[12:20])) > 35


def redness_of_the_players(spec, episode):
    """For each frame, whose it is, and the redness of the pixels at which its scene has the two."""
    schema, trajectory = schema_of(spec), episode.trajectory
    for frame in episode.frames:
        places = trajectory.values[trajectory.rows_of(frame.tick)][:2, :2]
        x, y = to_pixels(schema, places, camera_at(schema, trajectory, frame.tick, frame.player)).astype(int).T
        yield frame.player, *(frame.pixels(spec.frame)[y, x] @ np.array([1, 0, -1]) / 255).round().tolist()


@pytest.mark.parametrize(("fixed", "players"), [(False, [1, 2]), (True, [1])])
def test_two_players_are_where_their_views_show_them(tmp_path, fixed, players):
    spec, (episode,) = imported(Walkers(12, 2, fixed=fixed, seed=1).write(tmp_path))
    assert set(redness_of_the_players(spec, episode)) == {(player, 1, -1) for player in players}


def test_a_table_of_cameras_overrides_following(tmp_path):
    walkers = Walkers(12, 2, fixed=True, seed=1)
    (walkers.write(tmp_path) / "view.mp4").rename(tmp_path / "view-p0.mp4")
    write_spec(tmp_path, Walkers(12).spec)
    write_tables(tmp_path, {"cameras": [("tick", "id", "x", "y"), *((tick, "p0", 74, 54) for tick in range(12))]})
    spec, (episode,) = imported(tmp_path)
    assert set(redness_of_the_players(spec, episode)) == {(1, 1, -1)}


def test_a_run_replaces_only_itself_and_a_faulty_one_nothing(tmp_path):
    out, monday, tuesday = tmp_path / "captures", tmp_path / "monday/run", tmp_path / "tuesday/run"
    write_tables(Walkers(20).write(monday), {"world": [("tick", "over"), (9, 1), (10, 0)]})
    assert agora("record", monday, "--out", out)["episodes"] == 2
    (monday / "world.csv").unlink()
    assert agora("record", Walkers(10).write(tuesday), "--out", out)["episodes"] == 3
    assert agora("record", Walkers(10).write(monday), "--out", out)["episodes"] == 2
    before = contents(out)
    (monday / "actions.csv").write_text("tick,id,move_x,move_y\n0,p0,up,0\n")
    with pytest.raises(AgoraError, match=r"actions\.csv, row 2: move_x is 'up'"):
        agora("record", monday, "--out", out)
    assert contents(out) == before
