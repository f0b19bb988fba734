"""A benchmark: frame rate, clock, delay and memory under `agora load`. It needs two cores with nothing else to do."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

pytestmark = pytest.mark.accept

SECONDS = 60
MEMORY_LIMIT = 4e9
DELAY_DRIFT_MS = 67  # One update: the phase between inputs, world and view can shift a median by this much.


def memory(pid: int) -> int:
    """The proportional set size of a process and all below it. Only Linux has it; the resident size is no smaller."""
    root, total = psutil.Process(pid), 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            usage = process.memory_full_info() if psutil.LINUX else process.memory_info()
            total += getattr(usage, "pss", usage.rss)
    return total


def measure(server, players: int, capsys: pytest.CaptureFixture[str]) -> list[dict]:
    """Prints the figures, checks what must hold at any number of players, and returns each one's report."""
    options = ["--players", str(players), "--seconds", str(SECONDS), "--json"]
    command = [Path(sys.executable).with_name("agora"), "load", server.url, *options]
    peak, output = 0, None
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        while output is None:
            try:
                output, _ = run.communicate(timeout=15)  # Seldom, since reading page tables costs the server frames.
            except subprocess.TimeoutExpired:
                peak = max(peak, memory(server.pid) + memory(run.pid))
    report = json.loads(output)

    with capsys.disabled():
        print(f"\n{players} players for {SECONDS} s; the server and the players held at most {peak / 1e9:.2f} GB")
        for player in report["players"]:
            print(f"  {player['name']}")
            for key, value in player.items():
                if key not in ("name", "seat"):
                    print(f"    {key}: {value}")
    assert report["failures"] == []
    assert 0 < peak < MEMORY_LIMIT
    return report["players"]


def test_two_players_each_get_29_distinct_frames_a_second(server, capsys: pytest.CaptureFixture[str]) -> None:
    for player in measure(server, 2, capsys):
        assert player["distinct_fps"] >= 29


def test_with_four_the_world_keeps_time_and_delay_does_not_grow(server, capsys: pytest.CaptureFixture[str]) -> None:
    for player in measure(server, 4, capsys):
        assert player["ticks_per_second"] == pytest.approx(30, abs=0.15)
        for delay in (player["input_to_ack_ms"], player["input_to_frame_ms"]):
            assert delay["unanswered"] == 0
            assert delay["last_quarter"] < delay["first_quarter"] + DELAY_DRIFT_MS
