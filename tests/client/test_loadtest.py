"""`agora load` against a real server. How fast that server is, is for tests/accept."""

import asyncio
import json
import socket
import subprocess

import httpx
import pytest

from agora_ray.client import doctor
from agora_ray.client.loadtest.player import HeadlessPlayer
from agora_ray.client.loadtest.runner import Bot, run_load
from agora_ray.errors import AgoraError
from tests.proxies import under_prefix
from tests.servers import AGORA, titled


def agora_load(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([AGORA, "load", *arguments], capture_output=True, text=True)


def test_two_players_are_measured(server):
    done = agora_load(server.url, "--players", "2", "--seconds", "4", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["failures"]) == (0, [])
    assert sorted(player["seat"] for player in report["players"]) == [0, 1], "one room"
    for player in report["players"]:
        assert 0 < player["distinct_fps"] <= player["fps"]
        assert 0 <= player["full_size"] <= 1
        assert player["ticks_per_second"] > 0
        assert player["bodies_in_view"] >= 1
        for delay in (player["input_to_ack_ms"], player["input_to_frame_ms"]):
            assert 0 < delay["median"] <= delay["p95"]


def test_under_a_proxys_path_and_without_json_it_prints_a_table(server):
    with under_prefix(server.url) as url:
        done = agora_load(url, "--players", "1", "--seconds", "2")
    assert done.returncode == 0, done.stderr
    assert "distinct frames a second" in done.stdout


def test_a_player_that_does_not_decode_still_counts_frames(server):
    (player,) = asyncio.run(run_load(server.url, 1, 2, decode=False))["players"]
    assert (player["failure"], player["distinct_fps"]) == (None, None)
    assert player["fps"] > 0
    assert player["input_to_frame_ms"]["median"] > 0


def test_a_run_with_no_frame_fails(server):
    renderers = titled(server.family(), "Renderer")
    command = [AGORA, "load", server.url, "--players", "1", "--seconds", "0.5", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        assert any("1 joined" in line for line in run.stderr)
        try:
            for renderer in renderers:
                renderer.suspend()
            output, errors = run.communicate()
        finally:
            for renderer in renderers:
                renderer.resume()
    assert (json.loads(output)["players"][0]["fps"], run.returncode) == (0, 1)
    assert "bot 1 failed: no video" in errors


@pytest.fixture
def first_bot_loses_its_video(monkeypatch):
    """A stand-in for a link that drops video once a player has joined."""
    saw = Bot._on_frame
    monkeypatch.setattr(Bot, "_on_frame", lambda bot, *frame: (bot.name == "bot 1" and bot.join_ms) or saw(bot, *frame))


def test_one_player_with_no_frame_fails_the_run(server, first_bot_loses_its_video):
    assert [failure["player"] for failure in asyncio.run(run_load(server.url, 2, 2))["failures"]] == ["bot 1"]


def test_the_doctor_does_not_pass_video_that_stopped(server, first_bot_loses_its_video, monkeypatch):
    monkeypatch.setattr(doctor, "_PLAY_SECONDS", 0.2)
    assert {finding.check: finding.ok for finding in doctor.examine_server(server.url)}["video"] is False


def test_frames_carry_the_timestamps_that_states_name(server):
    async def watch() -> tuple[list[int], set[int]]:
        named, shown = [], set()
        async with HeadlessPlayer(server.url, room="timestamps") as player:
            player.on_frame = lambda frame, rtp: shown.add(rtp)
            await player.until(lambda: len(shown) > 2)
            player.on_state = lambda state: named.append(state["rtp"])
            await player.until(lambda: len(named) >= 10)
        return named[2:6], shown

    named, shown = asyncio.run(watch())
    assert set(named) <= shown


def test_a_player_cut_off_is_reported_with_the_cause(server):
    async def play() -> Bot:
        bot = Bot(server.url, 0, "cut off", {"buttons": ["attack"], "view": [640, 480]}, 60)
        await bot.join()
        assert bot.failure is None
        httpx.delete(f"{server.url}/v1/tickets/{bot.player.ticket['ticket']}", trust_env=False)
        await asyncio.wait_for(bot.play(float("inf")), 60)
        await bot.player.leave()
        return bot

    assert asyncio.run(play()).report(0, 1)["failure"].startswith(("the connection was lost", "no video"))


def test_a_server_that_is_not_there_gets_one_message():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        done = agora_load(f"http://127.0.0.1:{unheard.getsockname()[1]}", "--json")
    assert (done.returncode != 0, done.stdout) == (True, "")
    assert "cannot reach" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("url", "players", "seconds", "message"),
    [
        ("127.0.0.1:8000", 1, 1, "not a server's address"),
        ("http://127.0.0.1:port", 1, 1, "not a server's address"),
        ("http://127.0.0.1:99999", 1, 1, "not a server's address"),
        ("http://[127.0.0.1", 1, 1, "not a server's address"),
        ("", 0, 1, "--players"),
        ("", 1, 0, "--seconds"),
        ("", 1, float("nan"), "--seconds"),
    ],
)
def test_bad_arguments_are_named(url: str, players: int, seconds: float, message: str):
    with pytest.raises(AgoraError, match=message):
        asyncio.run(run_load(url, players, seconds))
