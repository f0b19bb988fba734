"""Stepping sessions, and the errors for bad arguments."""

import asyncio
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import agora_ray
from agora_ray import AgoraError
from agora_ray.world.state import AGENTS, SEATS
from tests.client.scenes import FIGHT, history
from tests.servers import eventually
from tests.worlds import VIEW


@pytest.fixture(scope="module")
def session(cluster):
    return cluster.create_session(seed=7, players=2)


def test_importing_the_package_loads_neither_torch_nor_ray():
    script = "import sys, agora_ray; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert {"agora_ray", "torch", "ray"} & set(modules) == {"agora_ray"}


def test_a_size_holds_for_steps_forks_and_replays(cluster, tmp_path):
    session, shape = cluster.create_session(seed=7, size=(85, 63)), (2, 63, 85, 3)
    recording = session.rollout(2)
    for each in (session, session.fork(), cluster.restore(recording[1:].start)):
        assert each.step().frames[0].shape == shape
    for clip in (session.film(1), cluster.replay(recording[1:]), cluster.replay(cluster.rerun(recording[:1]))):
        assert clip.frames.shape == shape
    clip.save(tmp_path / "odd.mp4")
    assert "<video" in clip._repr_html_()
    assert cluster.replay(recording, size=(16, 8)).frames.shape == (4, 8, 16, 3)
    assert agora_ray.gym_env(observation="pixels", cluster=cluster, size=(85, 63)).reset()[0].shape == shape[1:]
    with pytest.raises(AgoraError, match="size cannot be 84"):
        cluster.create_session(size=84)


def test_a_step_gives_frames_state_and_events(session):
    before = session.state
    assert before.present.tolist() == [True, True, False, False] + [True] * AGENTS
    assert before.health[before.present].tolist() == [1] * (2 + AGENTS)
    assert len(set(before.id[before.present])) == 2 + AGENTS

    step = session.step(FIGHT)
    assert (step.state.tick, step.state.position.shape) == (before.tick + 2, (SEATS + AGENTS, 2))
    assert {seat: (clip.dtype, clip.shape) for seat, clip in step.frames.items()} == dict.fromkeys(
        (0, 1), (np.uint8, (2, VIEW[1], VIEW[0], 3))
    )
    assert not np.array_equal(step.frames[0], step.frames[1])
    assert [(event.type, event.slot) for event in step.events if event.slot < SEATS] == [("ability", 0)]
    assert np.array_equal(step.state.position[1], before.position[1]), "a seat left out idles"

    step.frames[0][:], step.state.position[:], step.state.present[:] = 0, 0, False
    assert (session.state.position[0].all(), session.state.present[0]) == (True, True)
    later = session.step(render=False)
    assert later.frames == {}
    assert not {event.number for event in step.events} & {event.number for event in later.events}


def test_a_move_goes_the_way_that_to_screen_says(cluster, session):
    arrived = 0
    for way in np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]):
        start = session.state.position[0]
        for _ in range(3):
            step = session.step({0: {"move": cluster.spec.to_screen(way)}}, render=False)
        gone = step.state.position[0] - start
        arrived += gone @ way > max(0.2, 0.95 * np.linalg.norm(gone))
    assert arrived >= 2, "others may stand in the way of the rest"


def test_the_same_seed_gives_the_same_states_rendered_or_not_and_whatever_else_runs(cluster):
    def play(seed, render):
        with cluster.create_session(seed=seed) as session:
            steps = [session.step(FIGHT, render=render) for _ in range(15)]
        return [(step.state.position.tolist(), step.state.health.tolist(), step.events) for step in steps]

    alone = play(3, render=True)
    with cluster.create_session(realtime=True):
        assert play(3, render=False) == alone
    assert play(4, render=False) != alone


def test_a_rollout_of_many_sessions_equals_stepping_each(cluster):
    zigzag = [{0: {"move": (1, update % 3 - 1)}} for update in range(40)]
    sessions = [cluster.create_session(seed) for seed in (1, 2, 3)]
    forks = [session.fork() for session in sessions]
    recordings = cluster.rollout(sessions, 40, [FIGHT, zigzag, None])
    for recording, fork, actions in zip(recordings, forks, ([FIGHT] * 40, zigzag, [None] * 40), strict=True):
        assert history(recording) == history(fork.step(each, render=False) for each in actions)
    assert [session.state.tick for session in sessions] == [80] * 3

    with pytest.raises(AgoraError, match="each of the 40 updates, not 39"):
        cluster.rollout(sessions, 40, [FIGHT, zigzag[1:], None])
    with pytest.raises(AgoraError, match="each session once"):
        cluster.rollout(sessions * 2, 1)
    assert sessions[0].state.tick == 80


def test_async_calls_leave_the_loop_free_and_a_cancelled_rollout_stops(cluster):
    sessions = [cluster.create_session(seed) for seed in (1, 2)]
    expected = history(session.fork().step(FIGHT) for session in sessions)

    async def drive():
        assert history(await asyncio.gather(*(session.step_async(FIGHT) for session in sessions))) == expected
        rolling = asyncio.create_task(cluster.rollout_async(sessions, 50_000, progress=False))
        while sessions[0].state.tick == 2:
            await asyncio.sleep(0.01)
        rolling.cancel()

    asyncio.run(drive())
    eventually(lambda: not sessions[0]._driver.recordings(), "the rollout to stop")
    assert sessions[0].state.tick == sessions[1].state.tick < 100_000


def test_a_real_time_session_runs_by_itself_until_closed(cluster):
    with cluster.create_session(environment="crypt", realtime=True) as session:
        eventually(lambda: session.state.tick > 10, "the clock")
        assert session.state.environment == "crypt"
        with pytest.raises(AgoraError, match="its own clock"):
            session.step()
    with pytest.raises(AgoraError, match="session is closed"):
        _ = session.state


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([{"move": (1, 0)}], "must map seats"),
        ({2: {}}, r"choose from \[0, 1\]"),
        ({"move": (1, 0)}, "not a seat"),
        ({0: {"walk": (1, 0)}}, "move, aim, buttons"),
        ({0: {"move": (float("nan"), 0)}}, "finite numbers"),
        ({0: [9, 0, 0]}, "three whole numbers below"),
        ({0: {"buttons": "attack"}}, "must be a list"),
        ({0: {"buttons": ["jump"]}}, "choose from attack"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(session, actions, message):
    tick = session.state.tick
    with pytest.raises(AgoraError, match=message):
        session.step(actions)
    assert session.state.tick == tick


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "not a seed"),
        ({"seed": "7"}, "not a seed"),
        ({"players": 17}, "0 to 16 players"),
        ({"players": ["mage", "imp"]}, "choose from knight"),
        ({"agents": 49}, "0 to 48 agents"),
        ({"agents": ["mage"]}, "choose from hound"),
        ({"environment": "moon"}, "choose from meadow"),
    ],
)
def test_a_bad_session_is_named(cluster, options, message):
    with pytest.raises(AgoraError, match=message):
        cluster.create_session(**options)


@pytest.mark.parametrize("vector", [(1, 2, 3), "x", None, {"x": 1}])
def test_a_bad_direction_is_named(cluster, vector):
    with pytest.raises(AgoraError, match="a pair of numbers"):
        cluster.spec.to_screen(vector)


@pytest.mark.accept
def test_the_readme_s_script_prints_its_result_and_nothing_else():
    script = (Path(__file__).parents[2] / "README.md").read_text().split("```python")[1].split("```")[0]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(2, 480, 640, 3)\n", "")


def test_a_folder_that_is_no_bundle_is_named(tmp_path):
    with pytest.raises(AgoraError, match="cannot load the bundle"):
        agora_ray.connect(bundle=tmp_path)


def test_the_example_saves_a_clip_and_closes_only_its_own_sessions(session, tmp_path):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/hunt.py"))["main"](tmp_path / "hunt.webp", "1")
    with Image.open(tmp_path / "hunt.webp") as clip:
        assert (clip.size, clip.n_frames > 1) == (VIEW, True)
    assert session.step().frames.keys() == {0, 1}


def test_an_environment_on_the_cluster_matches_one_in_this_process(cluster):
    def play(**options):
        env = agora_ray.gym_env(**options)
        env.reset(seed=9)
        return [env.step([2, 0, 1])[0].tolist() for _ in range(10)]

    session = cluster.create_session(seed=9)
    stepped = [session.step({0: [2, 0, 1]}, render=False).state.observe(0).tolist() for _ in range(10)]
    assert play(cluster=cluster) == play() == stepped


def test_a_full_cluster_says_so(cluster, monkeypatch):
    monkeypatch.setattr("agora_ray.client.cluster.MAX_REALTIME", 1)
    with cluster.create_session(realtime=True), pytest.raises(AgoraError, match="cluster is full"):
        cluster.create_session(realtime=True)
