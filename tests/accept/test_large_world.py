"""A served world of 16 seats and 48 agents."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import agora_ray
from agora_ray.client.loadtest.runner import run_load
from tests.browser.conftest import browser, new_tab, tab  # noqa: F401
from tests.browser.test_layout import dismiss_banner, faults_of
from tests.clusters import nodes
from tests.servers import AGORA, PATIENT, eventually, serving

pytestmark = pytest.mark.accept


@pytest.fixture
def large(tmp_path, monkeypatch):
    with serving(tmp_path, PATIENT + "session_players = 16") as server:
        server.wait_until_serving()
        monkeypatch.setenv("AGORA_OPERATOR_KEY", server.operator_key)
        with agora_ray.connect(server=server.url) as cluster:
            yield server, cluster


def fill_with_bots(cluster, people):
    (listed,) = eventually(lambda: [each for each in cluster.sessions() if len(each["players"]) == people], "people")
    session = cluster.attach(listed["id"])
    for number in range(16 - people):
        session.control(session.join(), {"move": (number % 3 - 1, number % 2), "buttons": ["attack"]})
    return session


def test_it_keeps_time_with_two_videos_and_bots_in_the_other_seats(large, capsys):
    server, cluster = large
    with ThreadPoolExecutor() as pool:
        load = pool.submit(asyncio.run, run_load(server.url, 2, 90))
        with fill_with_bots(cluster, 2):
            players = load.result()["players"]
    with capsys.disabled():
        for each in players:
            print({key: each[key] for key in ("ticks_per_second", "distinct_fps", "full_size", "input_to_frame_ms")})
    assert min(each["ticks_per_second"] for each in players) > 29.5


def test_the_page_shows_all_sixteen(large, tab):  # noqa: F811
    server, cluster = large
    tab.join(server.url, "Ada")
    with fill_with_bots(cluster, 1):
        expect(tab.page.locator("#party li")).to_have_count(16)
        dismiss_banner(tab)
        for width, height in ((1280, 720), (390, 664), (640, 304), (320, 280)):
            tab.page.set_viewport_size({"width": width, "height": height})
            tab.look()
            assert faults_of(tab) == []
        tab.walk("KeyD", 0.1)


@pytest.mark.timeout(900)
def test_all_sixteen_get_video_from_renderers_on_several_nodes(tmp_path, capsys):
    """The GPUs are only declared, and every node shares this machine's cores, so the frame rate says little."""
    config = PATIENT.replace("views = 64", "gpu = true, views = 4, min_renderers = 4, max_renderers = 4, spares = 0")
    with nodes() as cluster, ThreadPoolExecutor() as pool:
        cluster.start_head()
        for _ in range(2):
            cluster.add(gpus=2)
        command = [AGORA, "serve", "--address", cluster.address]
        with serving(tmp_path, config + "session_players = 16", command, cluster.environment) as server:
            server.wait_until_serving()
            eventually(lambda: server.status()["seats"] == 16, "four renderers", 300)
            load = pool.submit(asyncio.run, run_load(server.url, 16, 30))

            def full():
                status = server.status()
                players = [player for session in status["sessions"] for player in session["players"]]
                return status if sum(bool(each["renderer"]) for each in players) == 16 else None

            status, report = eventually(full, "sixteen views"), load.result()
    (session,) = status["sessions"]
    node_of = {each["name"]: each["node"] for each in status["workers"]}
    assert len({node_of[each["renderer"]] for each in session["players"]}) == 2
    rates = [each["distinct_fps"] for each in report["players"]]
    with capsys.disabled():
        print(f"\ndistinct frames a second: {rates}")
    assert (report["failures"], len(rates)) == ([], 16)
    assert min(rates) > 1
