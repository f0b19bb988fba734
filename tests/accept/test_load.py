"""Benchmarks under `agora load`. They need two cores with nothing else to do, and leave their reports in runs/."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.accept.chart import draw_trace
from tests.clusters import nodes
from tests.servers import AGORA, PATIENT, serving

pytestmark = pytest.mark.accept

RUNS = Path(__file__).parents[2] / "runs"
DELAY_DRIFT_MS = 67  # One update: the phase between inputs, world and view can shift a median by this much.
GREEDY = """
import select, sys, time, agora_ray
cluster = agora_ray.connect(sys.argv[1])
session, began, listed = cluster.create_session(seed=1, players=4), time.monotonic(), 0
print(flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    if session.step({0: {"move": (1, 0)}}).state.tick % 100 == 0:
        listed = max(listed, len(cluster.sessions()))
print(round(session.state.tick / 2 / (time.monotonic() - began)), listed)
"""


@pytest.fixture
def fresh_server(tmp_path):
    with serving(tmp_path, PATIENT) as server:
        server.wait_until_serving()
        yield server


def load(server, players, seconds, *flags):
    command = [AGORA, "load", server.url, "--players", str(players), "--seconds", str(seconds), "--json", *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def report_of(run):
    report = json.loads(run.communicate()[0])
    assert report["failures"] == []
    return report


def report_with_cores(server, run, seconds):
    """`cores` is what all of the server's processes take, in the middle of a run of so many `seconds`."""

    def used():
        return sum(sum(process.cpu_times()[:2]) for process in server.family())

    time.sleep(12)
    before = used()
    time.sleep(seconds - 14)
    cores = round((used() - before) / (seconds - 14), 2)
    return report_of(run) | {"cores": cores}


def megabytes(server):
    """The proportional set size of all its processes. Only Linux has it; the resident size is no smaller."""
    total = 0
    for process in server.family():
        with contextlib.suppress(psutil.NoSuchProcess):
            usage = process.memory_full_info()
            total += getattr(usage, "pss", usage.rss)
    return round(total / 1e6)


def test_two_players_get_29_distinct_frames_a_second_for_a_minute(fresh_server, capsys):
    players, held = report_of(load(fresh_server, 2, 60))["players"], megabytes(fresh_server)
    with capsys.disabled():
        for player in players:
            print(
                "\n",
                {key: player[key] for key in ("distinct_fps", "frame_gap_ms", "input_to_frame_ms", "living_agents")},
            )
    assert min(player["distinct_fps"] for player in players) >= 29
    assert held < 4000


def test_a_script_that_steps_as_fast_as_it_can_costs_a_player_no_frames(tmp_path, capsys):
    """All on one Ray cluster, and on the same two cores."""
    with nodes() as shared:
        shared.start_head()
        command = [AGORA, "serve", "--address", shared.address]
        with serving(tmp_path, PATIENT, command, shared.environment) as server:
            server.wait_until_serving()
            alone = report_of(load(server, 1, 20))["players"][0]["fps"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, "-c", GREEDY, shared.address]
            with subprocess.Popen(command, env=os.environ | shared.environment, **pipes) as script:
                script.stdout.readline()
                beside = report_of(load(server, 1, 20))["players"][0]["fps"]
                rate, listed = script.communicate("")[0].split()
    with capsys.disabled():
        print(f"\n{alone} frames a second alone, and {beside} beside a script that made {rate} updates a second")
    assert listed == "1"
    assert beside >= 0.99 * alone


@pytest.mark.timeout(900)
def test_four_players_get_every_frame_in_good_time_for_ten_minutes(tmp_path, capsys):
    with serving(tmp_path, PATIENT.replace("video = {", "video = { half_size = true,")) as server:
        server.wait_until_serving()
        report = report_with_cores(server, load(server, 4, 600), 600)
    RUNS.mkdir(exist_ok=True)
    (RUNS / "load.json").write_text(json.dumps(report))
    (RUNS / "load.svg").write_text(draw_trace(report))
    with capsys.disabled():
        print(f"\nThe server took {report['cores']} cores")
        for player in report["players"]:
            print("", *(f"  {key}: {value}" for key, value in player.items() if key != "by_second"), sep="\n")
    for player in report["players"]:
        assert player["distinct_fps"] >= 29.5
        assert player["frame_gap_ms"]["p99"] < 100
        assert player["ticks_per_second"] == pytest.approx(30, abs=0.15)
        delay = player["input_to_frame_ms"]
        assert delay["median"] <= 120
        assert delay["unanswered"] == 0
        assert delay["last_quarter"] < delay["first_quarter"] + DELAY_DRIFT_MS


def test_four_players_get_every_frame_at_full_size(fresh_server, capsys):
    report = report_with_cores(fresh_server, load(fresh_server, 4, 60, "--no-decode"), 60)
    found = [(player["fps"], player["full_size"]) for player in report["players"]]
    with capsys.disabled():
        print(f"\nFrames a second and their share at full size: {found}, for {report['cores']} cores")
    assert (np.array(found) >= (29.5, 0.9)).all()


@pytest.mark.parametrize("half_size", ["false", "true"])
def test_a_full_node_queues_the_next_player_and_those_who_play_keep_their_frame_rate(tmp_path, capsys, half_size):
    with serving(tmp_path, f"video.half_size = {half_size}") as server:
        server.wait_until_serving()
        players = json.loads(load(server, 16, 30, "--no-decode").communicate()[0])["players"]
    rates = [player["fps"] for player in players if not player["failure"]]
    with capsys.disabled():
        print(f"\n{len(rates)} of 16 were seated, and got {rates} frames a second")
    assert 4 <= len(rates) < 16
    assert all("queued at position" in player["failure"] for player in players if player["failure"])
    assert min(rates) >= 29.5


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
