"""No command destroys what it did not write."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from agora_ray import AgoraError, Snapshot
from agora_ray.data.captures.boxes import draw_boxes
from agora_ray.data.captures.folder import LEVELS_PER_ENVIRONMENT, open_captures
from agora_ray.training import experiments
from agora_ray.training.trainer import Trainer
from tests.commands import QUARRY, SNOWFIGHT
from tests.data.importer.engines import ROOT, agora
from tests.disks import contents
from tests.formats.released import format_1

EVAL = "eval", "--bundle", "bundle", "--captures", "captures", "--only", "renderer", "--episodes", 1, "--save"
TRAIN = "train", "captures", "--from", "bundle", "--only", "pest", "--steps", 1, "--out"


def users_file(name):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".safetensors":
        save_file({"mine": np.ones(3)}, path)
    elif path.suffix == ".npz":
        np.savez(path, mine=np.ones(3))
    elif path.suffix == ".png":
        Image.new("RGB", (4, 4), "red").save(path)
    else:
        path.write_text('"mine"')
    return path


@pytest.mark.parametrize("game", ["files", QUARRY, SNOWFIGHT], ids=["files", "native", "adapter"])
def test_record_leaves_a_bundle_alone(game):
    before = contents(Path("bundle"))
    with pytest.raises(AgoraError, match=r"levels\.safetensors is in the way"):
        agora("record", game, "--out", "bundle", *(["--episodes", 1] if game != "files" else []))
    assert contents(Path("bundle")) == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (TRAIN, "codec.safetensors"),
        (TRAIN, "pest.safetensors"),
        (TRAIN, "levels.safetensors"),
        (TRAIN, "checkpoint.safetensors"),
        (TRAIN, "bundle.json"),
        (("record", "files", "--out"), "captures.json"),
        (("record", "files", "--out"), "episodes/461126889-000000.npz"),
        (EVAL, "report.html"),
        (EVAL, "clips.npz"),
    ],
)
def test_a_file_in_the_way_is_named_and_nothing_is_written(command, name):
    users_file(f"out/{name}")
    before = contents(Path("out"))
    with pytest.raises(AgoraError, match=name):
        agora(*command, "out")
    assert contents(Path("out")) == before


@pytest.mark.parametrize("command", [TRAIN, ("record", "files", "--out")], ids=["train", "record"])
def test_a_command_runs_twice_beside_other_files(command):
    for name in ("notes.txt", "other.safetensors"):
        users_file(f"out/{name}")
    before = contents(Path("out"))
    assert agora(*command, "out") == agora(*command, "out")
    assert before.items() < contents(Path("out")).items()


def test_a_bundle_can_be_trained_into_its_captures_folder():
    agora(*TRAIN, "captures")
    assert agora("bundle", "captures")["tier"] == "cpu"
    assert len(open_captures(Path("captures")).levels) == LEVELS_PER_ENVIRONMENT


def test_importing_a_run_again_keeps_a_copy_of_its_episode():
    agora("record", "files", "--out", "out")
    (episode,) = Path("out/episodes").iterdir()
    copy = shutil.copy(episode, episode.with_stem(f"{episode.stem} copy"))
    agora("record", "files", "--out", "out")
    assert copy.exists()


def check():
    return agora("captures", "check", "files", "--save", "out")["pictures"][0]


def boxes():
    agora("record", "files", "--out", "imported")
    return draw_boxes(open_captures(Path("imported")))


def sample():
    agora(
        "train", "captures", "--from", "bundle", "--out", "out", "--steps", 1, "--only", "codec", "--only", "renderer"
    )
    return "out/logs/sample-2.png"


@pytest.mark.parametrize(
    ("draw", "name"),
    [(check, "out/run-1-view.mp4.png"), (boxes, "imported/boxes.png"), (sample, "out/logs/sample.png")],
)
def test_a_picture_takes_another_name_beside_the_user_s(draw, name):
    before = users_file(name).read_bytes()
    drawn = {str(draw()) for _ in range(2)}
    assert Path(name).read_bytes() == before
    assert drawn == {name.replace(".png", "-2.png")}
    assert Path(drawn.pop()).exists()


def test_saving_replaces_a_named_file_but_not_a_pipe():
    snapshot = Snapshot.load("snapshot.zip")
    snapshot.save(users_file("named"))
    assert Snapshot.load("named").state.tick == snapshot.state.tick
    os.mkfifo("pipe")
    with pytest.raises(AgoraError, match="not a regular file"):
        snapshot.save("pipe")
    assert Path("pipe").is_fifo()


def test_a_part_that_is_replaced_during_a_run_is_kept():
    trainer = Trainer(Path("captures"), Path("bundle"))
    doubled = {key: 2 * tensor for key, tensor in load_file("bundle/pest.safetensors").items()}

    def swap(note):
        save_file(doubled, "bundle/pest.safetensors")

    with pytest.raises(AgoraError, match=r"pest\.safetensors was replaced during this run"):
        trainer.train(6, ["simulation", "pest"], swap, in_steps=True)
    assert all(np.array_equal(doubled[key], tensor) for key, tensor in load_file("bundle/pest.safetensors").items())


def test_a_second_run_cannot_write_the_same_folder():
    refusals = []

    def start_another(note):
        with pytest.raises(AgoraError, match="another command is writing") as refusal:
            Trainer(Path("captures"), Path("bundle")).train(3, ["pest"], print, in_steps=True)
        refusals.append(refusal)

    Trainer(Path("captures"), Path("bundle")).train(2, ["pest"], start_another, in_steps=True)
    assert len(refusals) == 1


def test_an_experiment_leaves_other_captures_alone():
    shutil.copytree(format_1(Path("released")) / "captures", "out/seen")
    before = contents(Path("out"))
    with pytest.raises(AgoraError, match="another spec"):
        experiments.transfer(Path("captures"), Path("out"), 1, QUARRY)
    assert contents(Path("out")) == before


def test_the_example_leaves_a_game_s_own_files_alone():
    for name in ("run-0/entities.csv", "spec.json"):
        users_file(f"out/{name}")
    before = contents(Path("out"))
    options = "--runs", "2", "--ticks", "8", "--spec"
    subprocess.run([sys.executable, ROOT / "examples/snowfight_files.py", "out", *options], check=True)
    assert before.items() < contents(Path("out")).items()
    assert Path("out/run-1/view.mp4").exists()


@pytest.mark.accept
def test_the_gpu_script_leaves_another_bundle_alone():
    """On a CPU. The work folder is as its first run would leave it, but with a small bundle."""
    Path("work").mkdir()
    Path("work/minutes").write_text("0")
    for name in ("captures", "bundle"):
        Path(name).rename(f"work/{name}")
    search = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = os.environ | {"WORK": str(Path("work").absolute()), "DEVICE": "cpu", "PATH": search}

    def script():
        command = ["deployments/train-on-gpu.sh", Path("out").absolute(), "0.01"]
        return subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)

    before = users_file("out/codec.safetensors").read_bytes()
    assert "codec.safetensors is in the way" in script().stderr
    assert Path("out/codec.safetensors").read_bytes() == before
    Path("out/codec.safetensors").rename("out/mine")
    assert script().returncode == 0
    assert agora("bundle", "out")["id"] == agora("bundle", "work/bundle")["id"]
    assert Path("out/mine").read_bytes() == before
