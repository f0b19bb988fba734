"""Getting into a room, and back into a game: invitations, reloads, second tabs, and a server that forgets."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from agora_ray.games.cinderkeep.spec import SPEC
from tests.browser.tab import Tab

# As an iPhone in Low Power Mode: an element plays only once it has been asked to inside a tap.
LOW_POWER = """
let tapping = false;
addEventListener("click", () => { tapping = true; setTimeout(() => (tapping = false)); }, true);
addEventListener("DOMContentLoaded", () => document.querySelector("video")?.removeAttribute("autoplay"));
const { play } = HTMLMediaElement.prototype;
HTMLMediaElement.prototype.play = function () {
  return (this.allowed ||= tapping) ? play.call(this) : Promise.reject(new DOMException("", "NotAllowedError"));
};
"""


def body(tab: Tab) -> int:
    tab.expect_game()
    tab.until("spy.state?.you.alive")
    return next(each["id"] for each in tab.state["entities"] if each["slot"] == tab.state["you"]["seat"])


def test_a_guest_sees_who_is_where_and_starts_where_the_host_chose(new_tab, server) -> None:
    host, guest, place = new_tab(), new_tab(), SPEC.environments[1]
    host.page.goto(server.url)
    host.click("Make a private room")
    host.page.locator(f"input[value={place}]").check()
    guest.page.goto(host.page.url)
    expect(guest.page.locator("#room-company")).to_have_text(f"Nobody is in it. It starts in the {place}.")
    expect(guest.page.locator("#start")).to_be_hidden()
    guest.page.get_by_label("Your name").fill("Ada\tByron")
    guest.click("Play")
    guest.expect_game()
    assert guest.state["environment"] == place
    expect(host.page.locator("#room-company")).to_have_text(f"Playing in the {place}: Ada Byron.")
    expect(host.page.locator("#start")).to_be_hidden()


def test_quick_reloads_and_a_closed_tab_keep_the_character_and_a_second_tab_leaves_it_alone(tab: Tab, link) -> None:
    tab.join(link, "Ada")
    before = body(tab)
    for moment in ("commit", "load", "commit"):
        with tab.page.expect_navigation(wait_until=moment):  # Chromium may refuse `page.reload` just after a commit.
            tab.page.evaluate("void setTimeout(() => location.reload())")
    assert body(tab) == before

    second = tab.beside()
    second.page.goto(link)
    expect(second.page.locator("#room-company")).to_contain_text("Ada")
    tab.page.close(run_before_unload=True)
    second.until("localStorage['agora.seats'].includes('closed')")
    second.page.reload()
    assert (body(second), len(second.state["party"])) == (before, 1)


@pytest.mark.usefixtures("full_room")
def test_a_reload_keeps_a_place_in_the_queue(tab: Tab, link: str, api: httpx.Client, room: str) -> None:
    tab.play(link)
    tab.expect_message("number 2")
    later = api.post("/v1/tickets", json={"room": room}).json()
    tab.page.reload()
    tab.expect_message("number 2")
    api.delete(f"/v1/tickets/{later['ticket']}")


def test_two_browsers_with_one_ticket_do_not_fight_over_it(new_tab, server, api: httpx.Client, room: str) -> None:
    first, second, ticket = new_tab(), new_tab(), api.post("/v1/tickets", json={"room": room}).json()["ticket"]
    second.page.add_init_script("delete window.RTCPeerConnection")
    for tab in (first, second):
        tab.page.goto(f"{server.url}/#ticket={ticket}")
        tab.expect_game()
    first.expect_message("another tab")
    first.click("Play here")
    second.expect_message("another tab")
    second.click("Back")
    first.expect_game()
    assert api.get(f"/v1/tickets/{ticket}").json()["state"] == "matched"


def test_stray_keys_and_one_click_do_not_end_a_run(tab: Tab, link: str, api: httpx.Client) -> None:
    ticket = tab.join(link)["ticket"]
    tab.page.locator("#leave").focus()
    for key in ("Space", "Space", "Escape", "Escape", "Tab", "Space", "Space", "Escape"):
        tab.page.keyboard.press(key)
    tab.click("Leave")
    tab.click("Keep playing")
    tab.walk("KeyD", 0.1)
    assert api.get(f"/v1/tickets/{ticket}").json()["state"] == "matched"


def test_strangers_come_back_to_public_games(new_tab, server, api: httpx.Client) -> None:
    player, spectator, place = new_tab(), new_tab(), SPEC.environments[-1]
    player.page.goto(server.url)
    player.page.locator(f"input[value={place}]").check()
    with player.page.expect_response("**/v1/tickets") as answer:
        player.click("Play")
    player.expect_game()
    spectator.page.goto(server.url)
    spectator.click("Watch")
    spectator.expect_game()

    api.delete(f"/v1/tickets/{answer.value.json()['ticket']}")
    spectator.expect_message("The game has ended")
    expect(spectator.page.locator("#hud:visible, #stage > div:visible")).to_have_count(0)
    with player.page.expect_response("**/v1/tickets") as answer:
        player.click("Join again")
    assert not answer.value.json()["private"]
    player.expect_game()
    spectator.click("Watch again")
    spectator.expect_game()

    player.page.goto("about:blank")
    spectator.expect_message("Nobody is playing")
    player.page.goto(server.url)
    spectator.expect_game()


def test_a_restart_and_idling_are_each_named(tab: Tab, link: str, api: httpx.Client, full_room: list[str]) -> None:
    """The server's answers are staged. tests/server has the real ones."""
    path = re.compile(f"/v1/tickets/{tab.play(link)['ticket']}")
    tab.page.route(path, lambda route: route.fulfill(status=404, body="Path not found"))
    tab.expect_message("It is starting.")
    unknown = api.get("/v1/tickets/forgotten")
    tab.page.route(path, lambda route: route.fulfill(status=unknown.status_code, json=unknown.json()))
    tab.expect_message("The server has restarted")
    tab.click("Back")
    tab.click("Play")
    tab.page.route("**/v1/tickets/*", lambda route: route.fulfill(json={"state": "expired", "cause": "idle"}))
    tab.expect_message("idle for too long")


def test_a_browser_that_plays_only_inside_a_tap_gets_video(tab: Tab, link: str) -> None:
    tab.page.add_init_script(LOW_POWER)
    tab.join(link)
    tab.page.reload()
    tab.click("Start")
    tab.expect_game()
