"""What the lobby asks the server for, and the links that it gives out."""

import re
from typing import Any

import pytest
from playwright.sync_api import expect

from agora_ray.games.cinderkeep.spec import SPEC
from tests.browser.tab import Tab


def wish_of(tab: Tab, key: str) -> dict[str, Any]:
    """What is asked for on this key. The request goes no further, which spares making a world."""
    tab.page.route("**/v1/tickets", lambda route: route.abort())
    with tab.page.expect_request("**/v1/tickets") as request:
        tab.page.keyboard.press(key)
    return request.value.post_data_json


def test_the_keyboard_alone_makes_a_private_room_and_every_choice(tab: Tab, server) -> None:
    page, public = tab.page, {"public_url": "https://play.example.org/"}
    page.route("**/v1/world", lambda route: route.fulfill(json=route.fetch().json() | public))
    page.goto(server.url)
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type("Ada")
    for key in ("Shift+Tab", "ArrowLeft", "Shift+Tab", "ArrowRight", *["Tab"] * 5, "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Play")).to_be_focused()
    expect(page.get_by_role("button", name="Watch")).to_be_hidden()
    copied = page.evaluate("navigator.clipboard.readText()")
    (room,) = re.findall(r"^https://play\.example\.org/\?room=(\w{10})$", copied)
    expected = {"name": "Ada", "kind": SPEC.playable[1], "environment": SPEC.environments[-1], "room": room}
    assert wish_of(tab, "Enter") == expected


def test_the_lobby_shows_the_credit_of_a_game_as_text(tab: Tab, server) -> None:
    credit = {"credit": "© <b>Ada</b>, CC BY-SA"}
    tab.page.route("**/v1/world", lambda route: route.fulfill(json=route.fetch().json() | credit))
    tab.page.set_viewport_size({"width": 900, "height": 560})
    tab.page.goto(server.url)
    expect(tab.page.get_by_text(credit["credit"], exact=True)).to_be_in_viewport(ratio=1)


def test_an_invited_guest_may_watch_and_gets_no_link_that_only_the_host_can_open(tab: Tab, server) -> None:
    tab.page.goto(f"{server.url}/?room=<b>friday")
    expect(tab.page.locator("#room-about")).to_have_text("You are invited to the room <b>friday")
    expect(tab.page.get_by_label("Room link")).to_be_hidden()
    local = ["localhost:8000", "game.localhost", "127.1.2.3", "0.0.0.0", "[::1]", "[::]", "[::ffff:127.0.0.1]"]
    links = tab.page.evaluate(
        """async (hosts) => {
          const { linkTo } = await import("./static/invite.js");
          return hosts.map((host) => linkTo({ public_url: `http://${host}` }, "a b"));
        }""",
        [*local, "192.168.1.20:8000"],
    )
    assert links == [None] * len(local) + ["http://192.168.1.20:8000/?room=a+b"]

    tab.page.get_by_role("button", name="Watch").focus()
    assert wish_of(tab, "Enter") == {"room": "<b>friday", "spectate": True}


@pytest.mark.parametrize(("width", "height"), [(360, 640), (740, 340)])
def test_the_lobby_fits_a_phone(tab: Tab, server, width: int, height: int) -> None:
    tab.page.set_viewport_size({"width": width, "height": height})
    tab.page.goto(server.url)
    tab.click("Make a private room")
    expect(tab.page.locator("#room")).to_contain_text("agora play --lan")
    tab.page.evaluate("scrollTo(0, 0)")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == width
    expect(tab.page.locator("#play")).to_be_in_viewport(ratio=1)
