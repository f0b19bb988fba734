"""Benchmarks under `agora load`. They need two cores with nothing else to do, and leave their reports in runs/."""

import contextlib
import json
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.accept.chart import draw_trace
from tests.servers import AGORA, PATIENT, serving

pytestmark = pytest.mark.accept

RUNS = Path(__file__).parents[2] / "runs"
DELAY_DRIFT_MS = 67  # One update: the phase between inputs, world and view can shift a median by this much.


@pytest.fixture
def fresh_server(tmp_path):
    with serving(tmp_path, PATIENT) as server:
        server.wait_until_serving()
        yield server


def load(server, players, seconds):
    command = [AGORA, "load", server.url, "--players", str(players), "--seconds", str(seconds), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def report_of(run):
    report = json.loads(run.communicate()[0])
    assert report["failures"] == []
    return report


def megabytes(server):
    """The proportional set size of all its processes. Only Linux has it; the resident size is no smaller."""
    total = 0
    for process in server.family():
        with contextlib.suppress(psutil.NoSuchProcess):
            usage = process.memory_full_info()
            total += getattr(usage, "pss", usage.rss)
    return round(total / 1e6)


@pytest.mark.timeout(900)
def test_four_players_get_29_distinct_frames_a_second_for_ten_minutes(fresh_server, capsys):
    report = report_of(load(fresh_server, 4, 600))
    RUNS.mkdir(exist_ok=True)
    (RUNS / "load.json").write_text(json.dumps(report))
    (RUNS / "load.svg").write_text(draw_trace(report))
    with capsys.disabled():
        for player in report["players"]:
            print("", *(f"  {key}: {value}" for key, value in player.items() if key != "by_second"), sep="\n")
    for player in report["players"]:
        assert player["distinct_fps"] >= 29
        assert player["frame_gap_ms"]["p99"] < 100
        assert player["ticks_per_second"] == pytest.approx(30, abs=0.15)
        delay = player["input_to_frame_ms"]
        assert delay["unanswered"] == 0
        assert delay["last_quarter"] < delay["first_quarter"] + DELAY_DRIFT_MS


@pytest.mark.timeout(2400)
def test_memory_is_flat_over_thirty_minutes(fresh_server, capsys):
    """Two players stay in one world throughout. Every two minutes another starts a world, plays and leaves."""
    held = []
    with load(fresh_server, 2, 1830) as staying:
        for _ in range(15):
            with load(fresh_server, 1, 30) as visiting:
                report_of(visiting)
            with contextlib.suppress(subprocess.TimeoutExpired):
                staying.wait(85)
            held.append(megabytes(fresh_server))
        report_of(staying)
    with capsys.disabled():
        print(f"\nMB that the server holds, every two minutes: {held}")
    assert max(held) < 4000
    assert np.median(held[-5:]) < 1.02 * np.median(held[:5])
