"""The whole path, by the public commands, for a game that lives in one file."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import agora_ray
from agora_ray.evaluation.pictures import psnr
from tests.commands import QUARRY, answer, complaint
from tests.quarry import COLOURS, FLOOR, RUBBLE
from tests.servers import eventually


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quarry") / "captures"
    assert answer("record", QUARRY, "--out", folder, "--episodes", 24)["episodes"] == 24
    return folder


@pytest.fixture(scope="module")
def bundle(captures):
    """In steps, so that it learns as much on a slow machine as on a fast one."""
    folder = captures.with_name("bundle")
    answer("train", captures, "--out", folder, "--steps", 200)
    answer("train", captures, "--out", folder, "--steps", 250, "--only", "simulation")
    return folder


@pytest.mark.timeout(900)
def test_the_game_is_learned(bundle):
    parts = "--only", "renderer", "--only", "simulation"
    scores = answer("eval", "--bundle", bundle, "--game", QUARRY, "--episodes", 6, *parts)
    assert scores["renderer"]["psnr"] > scores["renderer"]["psnr_mean_frame"] + 6
    assert min(scores["simulation"][key] for key in ("branch", "branch_blocked")) > 0.9


@pytest.mark.timeout(900)
def test_a_player_is_stopped_by_rubble_digs_it_away_and_walks_on(bundle):
    with agora_ray.connect(bundle=bundle) as cluster:
        session = cluster.create_session(seed=3)

        def hold(updates, **action):
            return [session.step({0: action}) for _ in range(updates)][-1]

        def shown(step):
            """The name of the colour on the tile to the player's right."""
            colour = step.frames[0][1, 116:128, 166:178].mean((0, 1)) / 255
            return min(COLOURS, key=lambda name: np.abs(colour - COLOURS[name]).sum())

        stopped = hold(8, move=(1, 0))
        assert stopped.state.position[0, 0] < 4.76
        assert (stopped.state.tiles[4, 5], shown(stopped)) == (RUBBLE, "rubble")
        dug = hold(3, aim=(1, 0), buttons=["dig"])
        assert (dug.state.tiles[4, 5], shown(dug)) == (FLOOR, "floor")
        assert hold(4, move=(1, 0)).state.position[0, 0] > 5.2


@pytest.mark.timeout(900)
def test_training_leaves_curves_and_a_sample(bundle):
    truth, made = np.vsplit(np.array(Image.open(bundle / "logs/sample.png")), 2)
    assert psnr(made, truth) > psnr(truth.mean((0, 1)), truth) + 6
    written = b"".join(path.read_bytes() for path in bundle.glob("logs/events.out.tfevents.*"))
    assert all(tag in written for tag in (b"simulation/branch", b"joint/pixels", b"joint/sample"))


@pytest.mark.accept
def test_the_saved_clips_are_those_that_were_scored(bundle, captures, tmp_path):
    scores = answer("eval", "--bundle", bundle, "--captures", captures, "--episodes", 6, "--save", tmp_path)
    with np.load(tmp_path / "clips.npz") as clips:
        error = np.square(clips["truth"] / 255 - clips["generated"] / 255).mean((1, 2, 3, 4))
    assert scores["renderer"]["psnr"] == pytest.approx(np.mean(-10 * np.log10(error)), abs=1e-3)
    assert scores["simulation"]["kill_rate_ratio"] is scores["drift"]["psnr_drift"] is None
    assert "generated on the right" in (tmp_path / "report.html").read_text()


def test_a_bundle_s_own_word_never_makes_eval_run_code(bundle):
    assert "--game" in complaint("eval", "--bundle", bundle)


def test_training_goes_on_from_a_bundle_alone_and_only_where_asked(bundle, captures, tmp_path):
    command = "train", captures, "--from", bundle, "--out", tmp_path, "--only", "pest", "--minutes", 0.02
    first = answer(*command)
    for part, changed in (("pest", True), ("simulation", False), ("renderer", False)):
        old, new = (load_file(folder / f"{part}.safetensors") for folder in (bundle, tmp_path))
        assert any((old[key] != new[key]).any() for key in old) == changed
    assert answer(*command)["id"] == first["id"], "its minutes were used up"


def test_two_runs_of_the_same_steps_give_the_same_weights(bundle, captures, tmp_path):
    command = "train", captures, "--from", bundle, "--only", "pest", "--steps", 20, "--out"
    assert answer(*command, tmp_path / "one")["id"] == answer(*command, tmp_path / "two")["id"]
    assert "not both" in complaint(*command, tmp_path / "one", "--minutes", 1)


def test_a_killed_run_resumes_where_it_was(captures, tmp_path):
    command = ["train", captures, "--out", tmp_path / "out", "--minutes", "0.15"]
    log = tmp_path / "log"
    with log.open("w") as file, subprocess.Popen([sys.executable, "-m", "agora_ray", *command], stderr=file) as run:
        eventually(lambda: "codec:" in log.read_text(), "the codec's stage", 120)
        run.send_signal(signal.SIGKILL)
    before = {part: (tmp_path / "out" / f"{part}.safetensors").read_bytes() for part in ("simulation", "renderer")}
    answer(*command)
    assert (tmp_path / "out/simulation.safetensors").read_bytes() == before["simulation"]
    assert (tmp_path / "out/renderer.safetensors").read_bytes() != before["renderer"]
