"""A served world of 16 seats and 48 agents."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

import agora_ray
from agora_ray.client.loadtest.runner import run_load
from tests.browser.conftest import browser, new_tab, tab  # noqa: F401
from tests.browser.test_layout import dismiss_banner, faults_of
from tests.servers import PATIENT, eventually, serving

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
