"""Real browsers on another machine, over lines that are slow, lossy, broken or firewalled. They need two idle cores."""

import itertools
import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.conftest import FLAGS
from tests.browser.tab import PATIENCE_MS, Tab
from tests.networks import GUEST, HOST, two_machines
from tests.servers import AGORA, serving

PROGRAMS = ("chromium", "firefox-esr", "turnserver", "caddy", "iptables")
pytestmark = [
    pytest.mark.accept,
    pytest.mark.skipif(os.geteuid() or not all(map(shutil.which, PROGRAMS)), reason=f"needs root and {PROGRAMS}"),
]

HERE, DEPLOYMENTS = Path(__file__).parent, Path(__file__).parents[2] / "deployments"
PORT, SECRET = 8000, secrets.token_hex(16)
URL = f"http://{HOST}:{PORT}"
CONFIG = f'video.turn_urls = ["turn:{HOST}:3478"]\nmatchmaking.linger_seconds = 0'


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with two_machines() as line:
        command, settings = [*line.host.enter, AGORA, "play", "--lan"], {"BROWSER": "true", "AGORA_TURN_SECRET": SECRET}
        with serving(tmp_path_factory.mktemp("host"), CONFIG, command, settings, PORT) as server:
            server.wait_until_serving()
            yield line, server


@pytest.fixture
def line(network):
    yield (line := network[0])
    line.set()
    line.guest.run("iptables -F")


@pytest.fixture
def tab(line, tmp_path):
    (chromium := tmp_path / "chromium").write_text(f'#!/bin/sh\nexec {shlex.join(line.guest.enter)} chromium "$@"\n')
    chromium.chmod(0o755)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        flags = [flag for flag in FLAGS if "resolver" not in flag and "Mdns" not in flag and "loopback" not in flag]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        tab = Tab(browser.new_page(viewport={"width": 720, "height": 440}, ignore_https_errors=True))
        tab.page.add_init_script(path=HERE / "gauge.js")
        yield tab
        line.set()
        if tab.page.locator("#game").is_visible():
            leave(tab)
        assert tab.errors == []


def leave(tab):
    with tab.page.expect_response(lambda response: response.request.method == "DELETE"):
        tab.page.locator("#leave-now").dispatch_event("click")


@contextmanager
def running(machine, *command, **environment):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*machine.enter, *command], env=os.environ | environment, **quiet) as process:
        try:
            time.sleep(2)
            yield
        finally:
            process.terminate()


def roam(tab, seconds):
    """Walks about, so that the whole picture moves. Returns the frame rate, the longest freeze and the delays."""
    start = tab.page.evaluate("performance.now()")
    for key in itertools.islice(itertools.cycle("dsaw"), 2 * seconds):
        tab.page.keyboard.press(key, delay=490)
    end, frames, delays = tab.page.evaluate("[performance.now(), gauge.frames, gauge.delays]")
    times, counts = np.array([frame for frame in frames if frame[0] >= start]).T
    delays = [delay for when, delay in delays if when >= start]
    figures = {
        "fps": 1000 * np.maximum(np.diff(counts), 1).sum() / (end - start),
        "freeze_ms": np.diff([start, *times, end]).max(),
        **dict(zip(("delay_ms", "delay_p95_ms", "delay_max_ms"), np.percentile(delays, [50, 95, 100]), strict=True)),
    }
    return {key: round(float(value), 1) for key, value in figures.items()} | meters(tab)


def meters(tab):
    if tab.page.locator("#meters").is_hidden():
        tab.page.locator("#options > *", has_text="figures").dispatch_event("click")
    expect(tab.page.locator("#meters")).to_contain_text("kbit/s")
    cells = tab.page.locator("#meters > *").all_text_contents()
    rows = dict(zip(cells[::2], cells[1::2], strict=True))
    return {"link": rows["Link"], "codec": rows["Codec"], "kbps": int(rows["Bit rate"].split()[0])}


@pytest.fixture
def show(capsys):
    def show(label, figures):
        with capsys.disabled():
            print(f"\n{label}: {figures}", end="")
        return figures

    return show


def test_the_host_is_given_a_link_for_friends(network):
    assert f"Friends join at {URL}\n" in network[1].log.read_text()


def test_a_long_lossy_line(line, tab, show):
    line.set(round_trip=0.08, loss=0.02)
    tab.join(URL)
    spells = [show("80 ms, 2% loss", roam(tab, 8)) for _ in range(5)]
    assert {(seen["link"], seen["codec"]) for seen in spells} == {("WebRTC", "H.264")}
    assert min(seen["fps"] for seen in spells) >= 27
    assert max(seen["freeze_ms"] for seen in spells) < 1000
    assert max(seen["kbps"] for seen in spells[2:]) > 500, "random loss is no reason for a worse picture"


@pytest.mark.parametrize("round_trip", [0.0, 0.08])
def test_a_line_that_narrows_and_widens_again(line, tab, show, round_trip):
    line.set(round_trip)
    tab.join(URL)
    show(f"{round_trip} s round trip", roam(tab, 4))
    line.set(round_trip, kbps=500)
    drop, narrow = show("  first 2 s at 500 kbit/s", roam(tab, 2)), show("  next 25 s", roam(tab, 25))
    line.set(round_trip)
    roam(tab, 22)
    wide = show("  22 s after it widens", roam(tab, 2))
    assert max(drop["delay_max_ms"], narrow["delay_max_ms"]) < 400
    assert narrow["fps"] >= 27
    assert wide["kbps"] > 500 > narrow["kbps"]


@pytest.mark.parametrize("trouble", ["outage", "outage without UDP", "new address"])
def test_play_resumes_in_the_same_seat_after_ten_seconds(line, tab, show, trouble):
    if "UDP" in trouble:
        line.guest.run("iptables -A OUTPUT -p udp -j DROP")
    line.set(0.04)
    tab.join(URL)
    roam(tab, 2)
    body = "gauge.state.entities.find(({slot}) => slot === gauge.state.you.seat)?.id"
    before = tab.page.evaluate(body)
    line.set(loss=1)
    cut = time.monotonic()
    tab.expect_message("Reconnecting")
    if trouble == "new address":
        line.guest.run(f"ip address flush eth0; ip address add {GUEST}0/24 dev eth0; ip route add default via {HOST}")
    tab.page.wait_for_timeout(1000 * (cut + 10 - time.monotonic()))
    back = tab.page.evaluate("performance.now()")
    line.set(0.04)
    # Resumed means that an input made after the outage has been shown.
    seen = f"gauge.delays.find(([shown, delay]) => shown - delay > {back})"
    tab.until(seen)
    took = show(f"{trouble}: ms until play resumes", round(tab.page.evaluate(seen)[0] - back))
    tab.expect_game()
    assert (tab.page.evaluate(body), sum(url.endswith("/v1/tickets") for url in tab.requests)) == (before, 1)
    assert took < 3000


def test_turn_alone(line, tab, show, tmp_path):
    settings = (DEPLOYMENTS / "turnserver.conf").read_text().replace("203.0.113.10", HOST)
    (tmp_path / "turn.conf").write_text(f"{settings}static-auth-secret={SECRET}\npidfile={tmp_path}/turn.pid\n")
    line.guest.run("iptables -A OUTPUT -p udp ! --dport 3478 -j DROP")
    with running(line.host, "turnserver", "-c", tmp_path / "turn.conf"):
        tab.join(URL)
        seen = show("TURN", roam(tab, 8))
    assert seen["link"] == "WebRTC through TURN"
    assert seen["fps"] >= 27


def test_one_https_port_and_no_udp(line, tab, show, tmp_path):
    settings = (DEPLOYMENTS / "Caddyfile").read_text().replace("admin off", "admin off\nskip_install_trust")
    (tmp_path / "Caddyfile").write_text(settings)
    line.guest.run(f"iptables -A OUTPUT -o eth0 -p tcp --dport 443 -j ACCEPT; iptables -A OUTPUT -d {HOST} -j DROP")
    home = dict.fromkeys(("HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(tmp_path))
    with running(line.host, "caddy", "run", "--config", tmp_path / "Caddyfile", AGORA_DOMAIN=HOST, **home):
        tab.join(f"https://{HOST}")
        seen = show("HTTPS proxy", roam(tab, 8))
        line.set(kbps=500)
        roam(tab, 2)
        narrow = show("  at 500 kbit/s", roam(tab, 8))
        tab.page.reload()
        tab.expect_game()
        leave(tab)
    assert (seen["link"], seen["codec"]) == ("WebSocket", "H.264")
    assert seen["fps"] >= 27
    assert narrow["delay_p95_ms"] < 400


@pytest.mark.parametrize("where", ["another machine", "the host"])
def test_firefox_plays(line, show, tmp_path, where):
    machine, url = (line.host, f"http://127.0.0.1:{PORT}") if where == "the host" else (line.guest, URL)
    command = [*machine.enter, sys.executable, HERE / "firefox.py", url, tmp_path]
    seen = show(f"Firefox on {where}", json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))
    assert seen["places"] > 1
    assert where == "the host" or "WebRTC" in seen["figures"]
