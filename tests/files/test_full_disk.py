"""On a full disk a command fails in one line, loses nothing, and can be run again. A limit on file size stands in."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from agora_ray import AgoraError, Clip, Recording, Snapshot
from agora_ray.cli import app
from agora_ray.data.captures.folder import open_captures
from agora_ray.training.logger import TrainingLogger
from tests import commands
from tests.data.importer.engines import agora
from tests.disks import contents, full_disk

# An error in a library's thread or finaliser would be a traceback on the user's screen.
pytestmark = pytest.mark.filterwarnings(
    "error::pytest.PytestUnraisableExceptionWarning", "error::pytest.PytestUnhandledThreadExceptionWarning"
)

TRAIN = "train", "captures", "--only", "pest", "--steps", 2, "--out"
EVAL = "eval", "--bundle", "bundle", "--captures", "captures", "--only", "renderer", "--episodes", 1, "--save", "out"


@pytest.mark.parametrize(
    "command",
    [
        (*TRAIN, "bundle"),
        ("record", commands.QUARRY, "--episodes", 1, "--out", "out"),
    ],
    ids=["train", "record"],
)
def test_the_command_ends_in_one_line(command):
    with full_disk(4000):
        line = commands.complaint(*command)
    assert line.startswith("agora: cannot write ")
    assert "Make room" in line


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ((*TRAIN, "bundle"), 100_000),
        ((*TRAIN, "out", "--from", "bundle"), 100_000),
        (("record", commands.QUARRY, "--episodes", 1, "--out", "out"), 4000),
        (("record", commands.QUARRY, "--episodes", 1, "--out", "out"), 50_000),
        (("record", "files", "--out", "out"), 50_000),
        (("captures", "check", "files"), 4000),
    ],
)
def test_nothing_is_lost_or_left_behind_and_the_command_goes_on(command, limit):
    before = contents(Path())
    with full_disk(limit), pytest.raises(AgoraError, match=r"cannot write .* Make room"):
        agora(*command)
    left = contents(Path())
    assert before.items() <= left.items()
    agora(*command)
    assert left.keys() <= contents(Path()).keys()


def test_eval_prints_its_scores_and_keeps_the_earlier_report():
    scores, before = agora(*EVAL), contents(Path("out"))
    with full_disk(len(before["clips.npz"]) - 1):
        done = CliRunner().invoke(app, [*map(str, EVAL), "--json"])
    assert isinstance(done.exception, AgoraError)
    assert "Make room" in str(done.exception)
    assert json.loads(done.stdout) == scores
    assert contents(Path("out")) == before


@pytest.mark.timeout(60)
def test_the_logs_fail_in_the_caller():
    logger = TrainingLogger(Path("logs"), open_captures(Path("captures")))
    with full_disk(60), pytest.raises(AgoraError, match="Make room"):
        logger.write("pest", 1, {"move": 1.0, "aim": 2.0}, None)
    assert contents(Path("logs")) == {}


def clip():
    snapshot = Snapshot.load("snapshot.zip")
    frames = np.random.default_rng(0).integers(256, size=(4, 216, 296, 3), dtype=np.uint8)
    return Clip(snapshot._origin.spec, frames, snapshot._world, 0)


@pytest.mark.parametrize("make", [lambda: Snapshot.load("snapshot.zip"), lambda: Recording.load("recording.zip"), clip])
def test_a_save_from_python_keeps_the_earlier_file(make):
    Path("earlier.mp4").write_text("mine")
    thing, before = make(), contents(Path())
    with full_disk(8000), pytest.raises(AgoraError, match=r"earlier\.mp4.* Make room"):
        thing.save("earlier.mp4")
    assert contents(Path()) == before
