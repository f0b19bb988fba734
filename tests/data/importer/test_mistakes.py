"""Snowfight's files, each with one thing that engines do differently: it is read as meant, or its cause is named."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from agora_ray.data.importer.convert import import_files
from agora_ray.errors import AgoraError
from agora_ray.evaluation.pictures import psnr
from tests.data.importer.engines import faults, imported, notes, play, snowfight, write_tables, write_view

TICKS = 90
TABLES, FRAMES = play(1, TICKS)


def table(name, change):
    return lambda run: write_tables(run, {name: change(TABLES[name])})


def column(index, change):
    """Of the entities. `change` gets a row."""
    return table("entities", lambda rows: [rows[0], *((*r[:index], change(r), *r[index + 1 :]) for r in rows[1:])])


def filmed(change, **options):
    return lambda run: write_view(run / "view.mp4", [np.ascontiguousarray(change(each)) for each in FRAMES], **options)


def renamed(name, other):
    return lambda run: (run / name).rename(run / other)


def narrow(frame):
    return np.array(Image.fromarray(frame).resize((176, 272)))


def wide_pixels(stream):
    stream.codec_context.sample_aspect_ratio = Fraction(2)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    run = snowfight(tmp_path_factory.mktemp("clean"), ticks=TICKS)
    assert notes(run) == []
    return imported(run)[1][0]


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (table("entities", lambda rows: [(*rows[0][:-1], "HP"), *rows[1:]]), ["'HP' is read as 'health'"]),
        (table("actions", lambda rows: [(*row, "jump") for row in rows]), ["the column 'jump' is ignored"]),
        (renamed("tile_changes.csv", "TileChanges.csv"), ["it is read as tile_changes.csv"]),
        (lambda run: (run / "camras.csv").touch(), ["is ignored: if it is meant as cameras.csv, rename it"]),
        (
            table("tiles", lambda rows: [["", *range(12)], *([y, *row] for y, row in enumerate(rows))]),
            ["row", "column"],
        ),
        (table("tiles", lambda rows: [list(map(["snow", "rock", "drift"].index, row)) for row in rows]), []),
        (filmed(lambda frame: frame[::-1, ::-1], flag=lambda stream: stream.set_display_rotation(180)), []),
        (filmed(narrow, flag=wide_pixels), []),
        (filmed(lambda frame: frame, flag=wide_pixels), ["flag for non-square pixels is ignored"]),
    ],
)
def test_it_gives_the_clean_captures(tmp_path, clean, change, told):
    change(snowfight(tmp_path, ticks=TICKS))
    assert all(cause in note for cause, note in zip(told, notes(tmp_path), strict=True))
    spec, (episode,) = imported(tmp_path)
    for name in ("values", "tiles", "tile_changes"):
        assert np.array_equal(getattr(episode.trajectory, name), getattr(clean.trajectory, name), equal_nan=True)
    assert psnr(episode.frames[40].pixels(spec.frame), clean.frames[40].pixels(spec.frame)) > 28


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (column(6, lambda row: row[6] / 61 if row[2] == "child" else 1), "not as a fraction"),
        (table("tiles", lambda rows: rows[::-1]), "the map is upside down:"),
        (table("tiles", lambda rows: [row[::-1] for row in rows]), "the map is mirrored"),
        (table("tiles", lambda rows: zip(*rows, strict=True)), "the map is transposed"),
        (filmed(lambda frame: frame[::-1]), "the frames are upside down:"),
        (filmed(lambda frame: frame[:, ::-1]), "the frames are mirrored"),
        (filmed(lambda frame: frame, flag=lambda stream: stream.set_display_rotation(180)), "rotation flag"),
        (filmed(lambda frame: 0 * frame), "all black"),
        (filmed(narrow), "another shape"),
    ],
)
def test_a_clear_mistake_is_a_fault_and_stops_the_import(tmp_path, change, cause):
    change(snowfight(tmp_path / "run", ticks=TICKS))
    ((*_, message),) = faults(tmp_path / "run")
    assert cause in message
    with pytest.raises(AgoraError, match=cause):
        import_files(tmp_path / "run", tmp_path / "out", print)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (column(5, lambda row: -row[5]), "the other way round"),
        (column(3, lambda row: row[3] + 2 * (row[2] == "snowman" and row[0] > 88)), "id was reused"),
        (lambda run: write_view(run / "view.mp4", play(2, TICKS)[1]), "the video of another run"),
        (lambda run: write_view(run / "view.mp4", [0 * FRAMES[0]] * 9 + FRAMES[9:]), "black"),
    ],
)
def test_a_likely_mistake_is_told_by_the_import_too(tmp_path, change, cause):
    change(snowfight(tmp_path / "run", ticks=TICKS))
    (note,) = notes(tmp_path / "run")
    assert cause in note
    told = []
    import_files(tmp_path / "run", tmp_path / "out", told.append, tmp_path / "notes")
    assert cause in told[-1]
    assert cause in (tmp_path / "notes/notes.json").read_text()
