"""Training on several workers, and on many captures. Ray Train comes with the `train` extra."""

import os
import re
import subprocess
import sys

import numpy as np
import psutil
import pytest
from safetensors import safe_open

from agora_ray.bundle import load_bundle
from tests.commands import COIN_HOP, QUARRY, agora, answer, complaint
from tests.servers import eventually, titled

pytestmark = [pytest.mark.accept, pytest.mark.timeout(1200)]

AGORA = [sys.executable, "-m", "agora_ray"]


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quarry")
    answer("record", QUARRY, "--out", folder, "--episodes", 8)
    return folder


def losses(*arguments):
    """Each stage's mean, but for one that also reported on the way: the clock decides what its last mean covers."""
    done = agora("train", *arguments)
    assert done.returncode == 0, done.stderr
    lines = re.findall(r"^(\w+): 100% .*?; (.*);", done.stderr, re.M)
    lines = [(stage, each) for stage, each in lines if len(re.findall(rf"^{stage}: ", done.stderr, re.M)) == 1]
    return {f"{stage} {key}": float(loss) for stage, each in lines for key, loss in map(str.split, each.split(", "))}


def test_tasks_record_the_same_episodes_as_one_process(captures, tmp_path):
    assert answer("record", QUARRY, "--out", tmp_path, "--episodes", 8, "--workers", 2)["episodes"] == 8
    for path in (captures / "episodes").iterdir():
        with np.load(path) as alone, np.load(tmp_path / "episodes" / path.name) as distributed:
            assert alone.files == distributed.files
            assert all(np.array_equal(alone[name], distributed[name]) for name in alone)


def test_two_workers_match_the_loss_of_one_at_the_same_total_batch(captures, tmp_path, capsys):
    command = captures, "--steps", 40, "--out"
    one, two = losses(*command, tmp_path / "one", "--batches", 2), losses(*command, tmp_path / "two", "--workers", 2)
    half = losses(*command, tmp_path / "half")
    assert one.keys() == two.keys() == half.keys(), "a stage took over a minute: this needs an idle machine"
    with capsys.disabled():
        print("", *(f"{key}: {one[key]} alone, {two[key]} shared, {half[key]} at half" for key in one), sep="\n")
    assert "joint pixels" in one
    assert two == pytest.approx(one, rel=0.01, abs=2e-5)
    assert half != pytest.approx(one, rel=0.01, abs=2e-5)


@pytest.mark.parametrize("victim", ["a worker", "the command"])
def test_a_killed_run_resumes_from_its_last_checkpoint(captures, tmp_path, victim):
    log, out = tmp_path / "log", tmp_path / "out"
    command = ["train", captures, "--out", out, "--steps", "100", "--workers", "2"]
    with log.open("w") as file, subprocess.Popen([*AGORA, *command], stderr=file) as run:
        eventually(lambda: "renderer: 100%" in log.read_text(), "the last stage", 300)
        family = psutil.Process(run.pid).children(recursive=True)
        learned = (out / "simulation.safetensors").read_bytes()
        (run if victim == "the command" else titled(family, "RayTrainWorker")[0]).kill()
    if victim == "the command":
        assert psutil.wait_procs(family, 120)[1] == []
        run = agora(*command)
        log.write_text(log.read_text() + run.stderr)
    assert run.returncode == 0
    assert [log.read_text().count(f"{stage}: 100%") for stage in ("simulation", "codec", "joint")] == [1, 1, 1]
    assert (out / "simulation.safetensors").read_bytes() == learned
    with safe_open(out / "checkpoint.safetensors", "np") as file:
        assert "joint" in file.metadata()["progress"]


def test_a_worker_s_error_is_the_command_s(captures, tmp_path):
    (tmp_path / "checkpoint.safetensors").write_text("damaged")
    assert "cannot resume" in complaint("train", captures, "--out", tmp_path, "--workers", 2)


def test_ten_times_the_captures_take_no_more_memory(captures, tmp_path, capsys):
    """The same few episodes under many names, which training cannot tell. There are steps enough to fill buffers."""
    peaks, episodes = {}, sorted((captures / "episodes").iterdir())
    for count in (640, 6400):
        folder = tmp_path / str(count)
        (folder / "episodes").mkdir(parents=True)
        for name in ("captures.json", "levels.safetensors"):
            os.link(captures / name, folder / name)
        for number in range(count):
            os.link(episodes[number % len(episodes)], folder / "episodes" / f"0-{number:06}.npz")
        for part, steps in {"pest": 700, "simulation": 300, "codec": 200}.items():
            command = [*AGORA, "train", folder, "--out", folder / part, "--steps", str(steps), "--only", part]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            assert status == 0
            peaks.setdefault(part, []).append(usage.ru_maxrss >> 10)
    with capsys.disabled():
        print(f"\npeak MB with 640 and 6,400 episodes: {peaks}")
    assert all(many < 1.05 * few for few, many in peaks.values())


def test_the_workers_listen_on_loopback_alone(captures, tmp_path):
    command = [*AGORA, "train", captures, "--out", tmp_path, "--only", "pest", "--minutes", "0.2", "--workers", "2"]
    with subprocess.Popen(command) as run:
        eventually((tmp_path / "bundle.json").exists, "the first save", 300)
        family = psutil.Process(run.pid).children(recursive=True)
        sockets = [each for worker in titled(family, "RayTrainWorker") for each in worker.net_connections()]
    hosts = [each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN]
    assert run.returncode == 0
    assert len(hosts) >= 3, "the rendezvous, and a port of each worker"
    assert set(hosts) == {"127.0.0.1"}


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root, to mount a small disk")
@pytest.mark.parametrize("command", ["record", "train"])
def test_workers_on_a_full_disk_end_in_one_line_and_go_on(captures, tmp_path, command):
    what = [QUARRY, "--episodes", "4"] if command == "record" else [captures, "--steps", "2", "--only", "pest"]
    script = 'mount -t tmpfs -o size=200k none "$0"; "$@"; echo $?; mount -o remount,size=400m "$0"; "$@" 2>&1'
    arguments = [*AGORA, command, *what, "--workers", "2", "--out", tmp_path / "out"]
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, tmp_path, *arguments], capture_output=True, text=True
    )
    assert (done.stdout.split()[0], done.returncode) == ("1", 0), done.stdout
    (line,) = (line for line in done.stderr.splitlines() if line and not line.startswith("recording"))
    assert "No space left on device. Make room" in line


def test_workers_stay_on_the_cpu_beside_gpus_that_cuda_cannot_use(captures, tmp_path, monkeypatch):
    """A stand-in for a Mac or an old card: Ray is told of GPUs, and torch finds none."""
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    command = [*AGORA, "train", captures, "--out", tmp_path, "--only", "pest", "--steps", "2", "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        for line in run.stderr:
            if "waiting for 2 GPUs" in line:
                run.terminate()
    assert run.returncode == 0


def test_two_workers_learn_a_whole_game_as_one_does_with_two_batches(tmp_path):
    """The sprites have steps enough to look for variants, which both workers must find alike."""
    answer("record", COIN_HOP, "--out", tmp_path / "captures", "--episodes", 20)
    weights = []
    for option in ("--batches", "--workers"):
        for part, steps in (("simulation", 60), ("renderer", 450)):
            answer(
                "train", tmp_path / "captures", "--out", tmp_path / option, option, 2, "--only", part, "--steps", steps
            )
        weights.append(load_bundle(tmp_path / option).parts)
    for name, part in weights[0].items():
        for key, tensor in part.tensors.items():
            np.testing.assert_allclose(weights[1][name].tensors[key], tensor, atol=1e-3, err_msg=key)
