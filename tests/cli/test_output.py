"""What the commands print for people."""

import json
from contextlib import contextmanager

import pytest

from agora_ray.cli.output import print_table
from agora_ray.evaluation.descriptions import explain
from tests.formats.released import format_1
from tests.servers import free_port

TIMINGS = {
    "tier": "cpu",
    "view_ms": 8.7,
    "view_ms_plain": 34.0,
    "stage_ms": {"prefix": 0.8, "stamps": 1.7},
    "update_ms_by_views": {"1": 8.7, "16": 117.0},
}
DELAY = {"median": 1234.5, "p95": 2345.6, "first_quarter": 80.0, "last_quarter": None}
PLAYER = {
    "fps": 29.5,
    "distinct_fps": 28.5,
    "full_size": 0.9,
    "ticks_per_second": 30.0,
    "frame_gap_ms": {"median": 33.3, "p99": 51.0, "max": 77.0},
    "input_to_ack_ms": DELAY,
    "input_to_frame_ms": DELAY,
    "stage_ms": dict.fromkeys(("wait", "simulate", "paint", "encode", "relay", "transit"), DELAY),
    "alive_share": 0.75,
    "bodies_in_view": 6.5,
    "living_agents": None,
    "reconnections": 0,
}


def table_text(done):
    """On one line, once it is known to fit the screen and to hold no raw key."""
    assert done.returncode == 0, done.stderr
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert not {"_", "…", "\x1b"} & set(done.stdout)
    return " ".join(done.stdout.split())


def test_eval_gives_each_score_with_its_unit_and_description(run, tmp_path):
    folder = format_1(tmp_path)
    command = "eval", "--bundle", folder / "bundle", "--captures", folder / "captures", "--episodes", 1
    text = table_text(run(*command))
    scores = json.loads(run(*command, "--json").stdout)
    for part, figures in scores.items():
        assert part in text
        for key, value in figures.items():
            role = " monster: " if part == "policies" else " "
            assert role.join(explain(key, value)) in text
    assert " dB baseline: " in text


def test_bench_gives_each_timing_with_its_unit_and_description(run, monkeypatch):
    monkeypatch.setattr("agora_ray.evaluation.benchmark.time_models", lambda *_: TIMINGS)
    text = table_text(run("bench"))
    for row in (" ".join(explain("view_ms_plain", 34)), " ".join(explain("stamps", 1.7)), "117.00 ms 16"):
        assert row in text
    assert json.loads(run("bench", "--json").stdout) == TIMINGS


def test_load_gives_every_player_a_column_and_baselines(run, monkeypatch):
    players = [PLAYER | {"name": f"bot {number}"} for number in range(1, 6)]
    report = {"players": players, "failures": [], "distinct_rule": "A frame is distinct if " + "it differs " * 9}

    async def run_load(*_, **__):
        return report

    monkeypatch.setattr("agora_ray.client.loadtest.runner.run_load", run_load)
    text = table_text(run("load", "http://127.0.0.1:8000"))
    assert all(player["name"] in text for player in players)
    assert text.count("1234 / 2346") == 8 * len(players)
    for row in ("baseline: ticks a second 30.0", "baseline: one tick 33", "time alive 75%", "living agents -"):
        assert row in text
    assert json.loads(run("load", "http://127.0.0.1:8000", "--json").stdout) == report


@pytest.mark.parametrize("cell", ["[bold]ash[/bold]", "[/]", ":smile:", "x" * 200])
def test_a_table_shows_a_user_s_text_whole_and_as_it_is(cell, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    print_table([cell], [[cell]])
    assert "".join(capsys.readouterr().out.split()) == 2 * cell


@pytest.fixture
def events(monkeypatch):
    """Stands in for a server that has these events and a notice from Ray, and then gets Ctrl-C."""
    events = [
        {"event": "session_started", "session": "81c63942dbdc"},
        {"event": "store_failed", "cause": "No space left on {device}.\nTraceback"},
        {"event": "store_recovered"},
    ]

    def new_events():
        yield from events
        print("(raylet) A notice")
        raise KeyboardInterrupt

    @contextmanager
    def running(*_):
        yield new_events

    monkeypatch.setattr("agora_ray.server.launch.running", running)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    return events


def test_play_gives_the_links_and_trouble_in_plain_sentences(run, events):
    port = free_port()
    done = run("play", "--port", port, "--public-url", "https://play.example.com")
    invitation, *_, link = done.stdout.splitlines()
    assert invitation == "Friends join at https://play.example.com"
    assert link == f"Serving cinderkeep at http://127.0.0.1:{port} (Ctrl-C stops it)"
    trouble = ["Games cannot be saved for now (No space left on {device}).", "Games are being saved again."]
    assert done.stderr.splitlines()[1:] == [*trouble, "Stopped."]


def test_serve_logs_every_event_as_json(run, events):
    done = run("serve", "--port", free_port())
    assert list(map(json.loads, done.stderr.splitlines()[1:-1])) == events
    assert "(raylet) A notice" in done.stdout
