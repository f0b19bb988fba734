import subprocess
import sys

import pytest

from tests.bundles import quarry_bundle, too_wide
from tests.commands import answer
from tests.servers import eventually, started_by, stop


def test_bundle_describes_the_shipped_one():
    described = answer("bundle")
    assert set(described) == {"path", "id", "format", "tier", "credit", "environments", "parameters"}
    assert (described["format"], described["tier"]) == (2, "cpu")
    assert described["environments"] == ["meadow", "crypt", "caldera"]


def test_bundle_finds_weights_that_do_not_fit_their_config(run, tmp_path):
    done = run("bundle", too_wide(tmp_path / "wide", quarry_bundle(tmp_path / "tiny").path))
    assert (done.returncode, done.stdout) == (1, "")
    assert "its simulation does not fit its config" in done.stderr


@pytest.mark.accept
def test_bench_reports_each_figure():
    timed = answer("bench", "--seconds", 0.01, "--device", "cpu")
    assert timed["weights"] == "trained"
    assert min(timed[key] for key in ("view_ms", "view_ms_plain", "view_ms_floor")) > 0
    assert 0.05 < timed["view_gflop"] < 2
    assert list(timed["simulation_ms_by_entities"]) == ["20", "64"]


def test_training_and_evaluation_import_nothing_that_serves():
    script = """
import sys
import agora_ray.cli, agora_ray.training.trainer, agora_ray.evaluation.evaluator, agora_ray.evaluation.benchmark
print(*{"ray", "aiortc", "av"} & sys.modules.keys(), end="")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == ""


def test_a_killed_eval_takes_its_other_processes_along():
    command = [sys.executable, "-m", "agora_ray", "eval", "--only", "drift", "--minutes", "1000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        try:
            assert any(b"finishing" in line for line in process.stderr)
            # Itself, its resource tracker, the one that renders and the one that simulates.
            eventually(lambda: len(started_by(process.pid)) >= 4, "the long run to begin")
            process.kill()
            eventually(lambda: not started_by(process.pid), "every process to end")
        finally:
            stop(process)
