"""Playing in real Chromium, against a real server and the shipped bundle."""

import math
from collections.abc import Callable

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from agora_ray.games.cinderkeep.spec import SPEC
from tests.browser.tab import Sight, Tab
from tests.worlds import CAMERA

KEYS = {"KeyD": (1, 0), "ArrowLeft": (-1, 0), "KeyS": (0, 1), "ArrowUp": (0, -1)}
MARKUP = "<img src=x onerror=alert(1)>🐉"
RIGHT_TO_LEFT = "שלום! 👩‍👩‍👧"


def travelled(before: Sight, after: Sight) -> np.ndarray:
    """How far the state says that the viewer went, in pixels."""
    return np.subtract(after.state["you"]["position"], before.state["you"]["position"]) @ CAMERA.projection


def scrolled(before: Sight, after: Sight) -> np.ndarray:
    """How far the pixels say so: the peak of the two pictures' phase correlation."""
    height, width, _ = before.pixels.shape
    window = np.outer(np.hanning(height), np.hanning(width))
    # Less its mean, or the hole cut for the viewer, who never leaves the middle, would be the strongest match.
    old, new = (np.fft.fft2((s.pixels.mean(-1) - s.pixels.mean()) * window * ~covered(s)) for s in (before, after))
    cross = old * new.conj()
    match = np.fft.fftshift(np.fft.ifft2(cross / (np.abs(cross) + 1e-9) ** 0.5).real)
    y, x = np.unravel_index(match.argmax(), match.shape)
    return np.array([x - width // 2, y - height // 2])


def box(sight: Sight, body: dict, half_width: int, share_of_height: float) -> np.ndarray:
    y, x = np.indices(sight.pixels.shape[:2])
    above = body["screen"][1] - y
    return (np.abs(x - body["screen"][0]) <= half_width) & (above >= 0) & (above <= share_of_height * body["height"])


def covered(sight: Sight, but: int | None = None) -> np.ndarray:
    """The pixels that bodies may have changed."""
    boxes = [box(sight, body, 21, 1) for body in sight.state["entities"] if body["slot"] != but]
    return np.any([np.zeros(sight.pixels.shape[:2], bool), *boxes], 0)


def test_a_key_moves_the_character_and_scrolls_the_picture(tab: Tab, link: str) -> None:
    tab.join(link)
    walks = 0
    for key, direction in KEYS.items():
        before = tab.look()
        tab.walk(key, 0.3)
        after = tab.look()
        way = travelled(before, after)
        if not 18 < np.linalg.norm(way) < 150:  # Something was in the way, or the pictures share too little.
            continue
        assert way @ direction > 0.25 * np.linalg.norm(way)
        assert np.abs(after.pixels - before.pixels).mean() > 1
        assert scrolled(before, after) == pytest.approx(way, abs=3)
        walks += 1
    assert walks >= 2


def test_an_invited_friend_and_the_host_see_each_other(new_tab: Callable[[], Tab], server) -> None:
    host, friend = new_tab(), new_tab()
    ours = host.join(server.url, RIGHT_TO_LEFT, SPEC.playable[0])
    host.click("Invite a friend")
    expect(host.page.locator("#invitation")).to_contain_text("agora play --lan")
    expect(host.page.get_by_label("Invitation link")).to_be_hidden()
    theirs = friend.join(f"{server.url}/?room={ours['room']}", MARKUP, SPEC.playable[-1])
    assert theirs["session"] == ours["session"]

    for tab in (host, friend):
        expect(tab.page.locator("#party bdi")).to_have_text([RIGHT_TO_LEFT, MARKUP])
        assert tab.page.locator("img").count() == 0
    assert_sees(host, friend, theirs["seat"], MARKUP, SPEC.playable[-1])
    assert_sees(friend, host, ours["seat"], RIGHT_TO_LEFT, SPEC.playable[0])

    friend.leave()
    expect(host.page.locator("#feed")).to_contain_text(f"{MARKUP} left")
    expect(host.page.locator("#party bdi")).to_have_text([RIGHT_TO_LEFT])
    assert host.page.locator("img").count() == 0


def test_a_spectator_goes_from_one_player_s_view_to_the_next(new_tab: Callable[[], Tab], link: str) -> None:
    first, second, spectator = new_tab(), new_tab(), new_tab()
    first.join(link, "Ada")
    spectator.page.goto(link)
    spectator.click("Watch")
    expect(spectator.page.locator("#watching")).to_have_text("Watching Ada")
    expect(spectator.page.locator("#next-player")).to_be_hidden()
    second.join(link, MARKUP)
    for seat, name in ((1, MARKUP), (0, "Ada")):
        spectator.click("Next player")
        expect(spectator.page.locator("#watching")).to_have_text(f"Watching {name}")
        expect(spectator.page.locator(".tag.own bdi")).to_have_text(name)
        assert spectator.look().state["you"]["seat"] == seat


def assert_sees(watcher: Tab, walker: Tab, seat: int, name: str, kind: str) -> None:
    """The walker steps onto ground that the watcher saw bare. The picture must change there, under the right name."""
    for key in [*KEYS, *KEYS, *KEYS]:
        before = watcher.look()
        walker.walk(key, 0.4)
        watcher.until(f"spy.state.tick >= {walker.state['tick']}")
        after = watcher.look()
        if (body := after.body(seat)) is None or travelled(before, after).any():
            continue
        bare = ~covered(before) & ~covered(after, but=seat)
        trunk = box(after, body, 5, 0.6) & bare
        if trunk.sum() < 150:  # Others stood in the way.
            continue
        change = np.abs(after.pixels - before.pixels).mean(-1)
        if change[trunk].mean() < max(12, 4 * np.median(change[bare])):  # Perhaps behind a tree.
            continue
        assert body["kind"] == kind
        assert after.tags[name] == pytest.approx([body["screen"][0], body["screen"][1] - body["height"]], abs=1)
        return
    pytest.fail(f"{name} never showed in the other player's video")


def test_keys_and_mouse_become_inputs(tab: Tab, link: str) -> None:
    tab.join(link)
    keyboard, mouse = tab.page.keyboard, tab.page.mouse
    attack, first, second = SPEC.buttons
    assert tab.page.evaluate("spy.receiver.jitterBufferTarget") == 0

    for key in ("KeyW", "ArrowRight", "Space"):
        keyboard.down(key)
    held = tab.last_input
    assert (held["move"], held["buttons"]) == ([0.707, -0.707], [attack])
    tab.until(f"spy.inputs.at(-1).seq > {held['seq'] + 2}")
    repeated = {key: held[key] for key in ("move", "buttons", "presses")}
    assert tab.last_input.items() >= repeated.items(), "the heartbeat repeats what is held"
    tab.page.evaluate("dispatchEvent(new Event('blur'))")
    assert (tab.last_input["move"], tab.last_input["buttons"]) == ([0, 0], [])

    mouse.move(100, 220)
    mouse.down(button="right")
    assert tab.last_input["buttons"] == [first]
    assert math.dist(tab.last_input["aim"], (-1, 0)) < 0.2
    mouse.up(button="right")
    keyboard.down("Shift")
    mouse.click(360, 330)
    keyboard.up("Shift")
    assert math.dist(tab.last_input["aim"], (0, 1)) < 0.2
    assert tab.last_input["presses"] == {attack: 2, first: 1}

    keyboard.down("KeyE")
    assert tab.last_input["buttons"] == [second]
    ability = SPEC.kinds[SPEC.index("kinds", tab.state["you"]["kind"])].abilities[2]
    expect(tab.page.locator(".ability.waiting", has_text=ability.name)).to_be_visible()


def test_leaving_frees_the_seat_and_the_lobby_remembers(tab: Tab, link: str, server) -> None:
    ticket = tab.join(link, "Grace", SPEC.playable[1])
    assert tab.state["you"]["kind"] == SPEC.playable[1]
    video = tab.page.locator("video").bounding_box()
    assert (video["height"], video["width"] / video["height"]) == pytest.approx((440, 640 / 480), rel=0.01)

    with tab.page.expect_response(lambda response: response.request.method == "DELETE"):
        tab.leave()
    tab.page.reload()
    expect(tab.page.get_by_label("Your name")).to_have_value("Grace")
    expect(tab.page.locator("#kinds input:checked")).to_have_value(SPEC.playable[1])
    while (
        state := httpx.get(f"{server.url}/v1/tickets/{ticket['ticket']}", trust_env=False).json()["state"]
    ) == "matched":
        tab.page.wait_for_timeout(100)
    assert state == "cancelled", "rather than expired, as when the server gives up on a silent player"
    assert all(url.startswith(server.url) for url in tab.requests)


def test_an_invitation_uses_the_public_address(tab: Tab, link: str, room: str) -> None:
    public = {"public_url": "https://play.example.org/agora/"}
    tab.page.route("**/v1/world", lambda route: route.fulfill(json=route.fetch().json() | public))
    tab.join(link)
    tab.click("Invite a friend")
    expect(tab.page.get_by_label("Invitation link")).to_have_value(f"https://play.example.org/agora/?room={room}")
    expect(tab.page.locator("#invitation")).to_contain_text("Link copied")
    assert tab.page.evaluate("navigator.clipboard.readText()") == f"https://play.example.org/agora/?room={room}"
