"""From the lobby to the boss and through the portal in Chromium, with nothing but a player's own input events.

The browser and the server each have a network namespace, so the page comes over plain HTTP from another address.
Each run leaves screenshots in its temporary folder.
"""

import base64
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from playwright.sync_api import Browser, expect, sync_playwright

from agora_ray.games.cinderkeep.routes import waypoint
from agora_ray.games.cinderkeep.spec import SPEC
from tests.browser.conftest import FLAGS
from tests.browser.fingers import Fingers
from tests.browser.tab import PATIENCE_MS, Tab
from tests.servers import AGORA, PATIENT, serving
from tests.worlds import CAMERA, VIEW

pytestmark = [
    pytest.mark.accept,
    pytest.mark.skipif(
        sys.platform != "linux" or os.geteuid() != 0 or not all(map(shutil.which, ("chromium", "ip"))),
        reason="needs root, Chromium and ip",
    ),
]

HOST, GUEST, PORT = "10.0.0.1", "10.0.0.2", 8000
MOST_TICKS = 300 * SPEC.tick_rate
FADE_MS = 500  # A screenshot waits for its banner to come up.
STRIKE_WITHIN, KEEP_FROM_BOSS = 3.0, 1.3  # Tiles.


@contextmanager
def namespace() -> Iterator[int]:
    """The id of a process that holds a new network open until its input is closed."""
    command = ["unshare", "--net", "sh", "-c", "ip link set lo up; echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield holder.pid


def inside(holder: int) -> list[str]:
    return ["nsenter", "--target", str(holder), "--net"]


@pytest.fixture(scope="module")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    """A browser on one end of a wire, with a server on the other."""
    folder = tmp_path_factory.mktemp("adventure")
    with namespace() as host, namespace() as guest:
        subprocess.run([*inside(host), *f"ip link add eth0 type veth peer eth0 netns {guest}".split()], check=True)
        for holder, address in ((host, HOST), (guest, GUEST)):
            setup = f"ip address add {address}/24 dev eth0; ip link set eth0 up"
            subprocess.run([*inside(holder), "sh", "-ec", setup], check=True)
        subprocess.run([*inside(guest), "ip", "route", "add", "default", "via", HOST], check=True)
        (launcher := folder / "chromium").write_text(f'#!/bin/sh\nexec {" ".join(inside(guest))} chromium "$@"\n')
        launcher.chmod(0o700)
        command = [*inside(host), AGORA, "serve", "--host", "0.0.0.0"]
        with serving(folder, PATIENT, command, port=PORT) as server, sync_playwright() as playwright:
            server.wait_until_serving()
            expect.set_options(timeout=PATIENCE_MS)
            flags = [flag.replace("127.0.0.1", HOST) for flag in FLAGS]
            yield playwright.chromium.launch(executable_path=launcher, args=flags)


class Desk:
    """Clicks its way to the boss, points at foes, strikes with keys, and takes the portal on W A S D."""

    def __init__(self, tab: Tab) -> None:
        self._page, self._down = tab.page, set[str]()
        self._video = tab.page.locator("video").bounding_box()

    def act(self, state: dict[str, Any], step: complex, foe: dict[str, Any] | None) -> None:
        keys = {"Space", "KeyQ", "KeyE"} if foe else set()
        way = np.array([step.real, step.imag]) @ CAMERA.projection
        if step and "health" in state["goal"]:
            self._page.mouse.click(*self._in_window(state["you"]["screen"] + way))
        elif step:
            x, y = way / np.linalg.norm(way)
            keys |= {key for key, along in (("KeyD", x), ("KeyA", -x), ("KeyS", y), ("KeyW", -y)) if along > 0.38}
        if foe:
            self._page.mouse.move(*self._in_window(np.subtract(foe["screen"], (0, 20))))
        for key in self._down - keys:
            self._page.keyboard.up(key)
        for key in keys - self._down:
            self._page.keyboard.down(key)
        self._down = keys

    def _in_window(self, pixel: np.ndarray) -> list[float]:
        return (pixel * self._video["width"] / VIEW[0] + (self._video["x"], self._video["y"])).tolist()


class Thumbs:
    """The left leans on the stick. The right holds an ability that is ready, and leaves the aim to the page."""

    def __init__(self, tab: Tab) -> None:
        self._fingers, self._held = Fingers(tab.page), None
        self._stick = self._fingers.middle("#stick")
        self._buttons = {
            button: self._fingers.middle(f".ability[data-button='{index}']")
            for index, button in enumerate(SPEC.buttons)
        }

    def act(self, state: dict[str, Any], step: complex, foe: dict[str, Any] | None) -> None:
        if 0 not in self._fingers.down:
            self._fingers.put(0, *self._stick)
        self._fingers.put(0, *(self._stick + 40 * SPEC.to_screen((step.real, step.imag))).tolist())
        ready = [button for button in SPEC.buttons[1:] if not state["you"]["cooldowns"][button]]
        button = [*ready, SPEC.buttons[0]][0] if foe else None
        if button != self._held:
            self._fingers.lift(1)
            if button:
                self._fingers.put(1, *self._buttons[button])
        self._held = button


def decide(state: dict[str, Any], tiles: np.ndarray) -> tuple[complex, dict[str, Any] | None]:
    """The next step towards the goal, and the foe to strike meanwhile, from no more than the page is told."""
    you, goal = state["you"], state["goal"]
    if not you["alive"] or not goal:
        return 0j, None

    def apart(body: dict[str, Any]) -> float:
        return float(np.linalg.norm(np.subtract(body["screen"], you["screen"]) @ np.linalg.inv(CAMERA.projection)))

    here, foes = complex(*you["position"]), [body for body in state["entities"] if not body["friendly"]]
    arrived = "health" in goal and goal["distance"] < KEEP_FROM_BOSS
    step = 0j if arrived else waypoint(tiles, here, complex(*goal["position"])) - here
    return step, min((foe for foe in foes if apart(foe) < STRIKE_WITHIN), key=apart, default=None)


def read_map(tab: Tab) -> np.ndarray:
    tiles = np.full(SPEC.map_size**2, -1)
    while (tiles < 0).any():
        for piece in tab.page.evaluate("[...spy.states.values()].map(({ map }) => map)"):
            values = list(base64.b64decode(piece["tiles"]))
            tiles.put(piece["start"] + np.arange(len(values)), values, mode="wrap")
    return tiles.astype(np.uint8).reshape(SPEC.map_size, -1)


def adventure(tab: Tab, hands: Desk | Thumbs, folder: Path) -> None:
    shown, tiles, start = tab.page.locator, read_map(tab), tab.state
    assert tab.page.evaluate("isSecureContext") is False
    expect(shown("#goal-name")).to_have_text("Defeat the tyrant")
    told = set[str]()
    while (state := tab.state)["stage"] == start["stage"]:
        assert state["tick"] < start["tick"] + MOST_TICKS, f"never got through: {state['you']}, {state['goal']}"
        hands.act(state, *decide(state, tiles))
        goal = state["goal"] or {}
        moments = {
            "boss": goal.get("health", 1) < 0.7,
            "death": not state["you"]["alive"],
            "victory": "health" not in goal,
            "portal": goal.get("name") == "portal" and goal["distance"] < 2.5,
        }
        for moment in [moment for moment, now in moments.items() if now and moment not in told]:
            told.add(moment)
            hands.act(state, 0j, None)
            if moment == "victory":
                expect(shown("#banner:visible")).to_contain_text("Victory")
                tab.page.wait_for_timeout(FADE_MS)
            tab.page.screenshot(path=folder / f"{moment}.png")
        tab.until(f"spy.state.tick > {state['tick'] + 2}")

    expect(shown("#banner:visible")).to_contain_text("went through the portal")
    hands.act(state, 0j, None)
    tab.page.wait_for_timeout(2 * FADE_MS)
    tab.page.screenshot(path=folder / "beyond.png")
    assert told >= {"boss", "victory"}
    assert state["environment"] != start["environment"]
    expect(shown("#place")).to_have_text(state["environment"])
    assert tab.errors == []


def test_keyboard_and_mouse_go_from_the_lobby_through_the_portal(guest: Browser, tmp_path: Path) -> None:
    with guest.new_context(viewport={"width": 1280, "height": 720}) as context:
        tab = Tab(context.new_page())
        tab.page.goto(f"http://{HOST}:{PORT}")
        tab.page.locator("input[value=ranger]").click()
        tab.page.locator("input[value=meadow]").click()
        tab.click("Make a private room")
        tab.page.get_by_label("Your name").click()
        tab.page.keyboard.type("Ada\n")
        tab.expect_game()
        adventure(tab, Desk(tab), tmp_path)


def test_touch_alone_goes_from_the_lobby_through_the_portal(guest: Browser, tmp_path: Path) -> None:
    with guest.new_context(viewport={"width": 844, "height": 390}, has_touch=True, is_mobile=True) as context:
        tab = Tab(context.new_page())
        tab.page.goto(f"http://{HOST}:{PORT}")
        for selector in ("input[value=mage]", "input[value=crypt]", "#room-make"):
            tab.page.locator(selector).tap()
        expect(tab.page.get_by_label("Room link")).to_have_value(tab.page.url)
        expect(tab.page.locator("#room-copy")).to_contain_text("Copied")
        tab.page.locator("#play").tap()
        tab.expect_game()
        tab.page.locator("#hint-close").tap()
        adventure(tab, Thumbs(tab), tmp_path)
