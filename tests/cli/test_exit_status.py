"""Status 2 is for a bad argument, and 1 for work that failed."""

import pytest

from tests.commands import QUARRY, agora
from tests.formats.released import format_1

TRAIN = "train", "captures", "--out", "out"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AGORA_OPERATOR_KEY", raising=False)
    (tmp_path / "file").touch()


def check_one_line(done, status, words):
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, line[:7]) == (status, "", "agora: ")
    assert words in line


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["record", "diablo", "--out", "out"], "cinderkeep"),
        (["record", "game.py", "--out", "out"], "name the class too"),
        (["record", ".", "--out", "out", "--episodes", 3], "imported whole"),
        ([*TRAIN, "--tier", "huge"], "cpu, gpu, reference"),
        ([*TRAIN, "--device", "tpu", "--workers", 2], "no device"),
        ([*TRAIN, "--minutes", 1, "--steps", 1], "not both"),
        ([*TRAIN, "--workers", 2, "--batches", 3], "a multiple of --workers"),
        (["eval", "--only", "sound"], "renderer, simulation, policies"),
        (["eval", "--game", "diablo"], "cinderkeep"),
        (["eval", "--device", "cuda:x"], "no device"),
        (["bench", "--tier", "huge"], "cpu, gpu, reference"),
        (["load", "127.0.0.1:8000"], "not a server's address"),
        (["status", "--url", "http://127.0.0.1:port"], "not a server's address"),
        (["doctor", "127.0.0.1"], "not a server's address"),
        (["rollout"], "either a bundle's folder or --undo"),
        (["serve", "--public-url", "play"], "cannot be the public URL"),
        (["serve", "--video-host", "video"], "--video-host must be"),
        (["play", "--lan", "--host", "127.0.0.2"], "leave out --host"),
    ],
)
def test_a_bad_argument_gets_one_line_and_status_2(run, tmp_path, command, words):
    check_one_line(run(*command), 2, words)
    assert not (tmp_path / "out").exists()


def test_a_part_is_checked_against_the_captures_game(run, tmp_path):
    format_1(tmp_path)
    check_one_line(run(*TRAIN, "--only", "wings"), 2, "'wings' is not a part: choose from simulation, codec, renderer")


@pytest.mark.parametrize(
    "command",
    [
        ["dance"],
        ["train"],
        [*TRAIN, "--minutes", "nan"],
        ["scale", "--players", 1, "--wait", "nan"],
        ["bench", "--fast"],
        ["load", "http://127.0.0.1:8000", "--players", 0],
    ],
)
def test_what_typer_refuses_has_status_2(run, command):
    done = run(*command)
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["bundle", "none"], "does not exist"),
        (["record", QUARRY, "--out", "file"], "file"),
        (["record", "none.py:Game", "--out", "out"], "there is no file"),
        (["train", ".", "--out", "out"], "`agora record`"),
        (["eval", "--save", "file"], "file"),
        (["status"], "set AGORA_OPERATOR_KEY"),
        (["bench", "--device", "cuda:99"], "no device"),
    ],
)
def test_work_that_fails_gets_one_line_and_status_1(run, command, words):
    check_one_line(run(*command), 1, words)


@pytest.mark.parametrize(("command", "status"), [(["rollout"], 2), (["bundle", "none"], 1)])
def test_the_status_reaches_the_shell(command, status):
    check_one_line(agora(*command), status, "bundle")
