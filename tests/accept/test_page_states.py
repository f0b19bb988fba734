"""Leads the page through its states on a real server, in three worlds, and leaves pictures of them in runs/states."""

import re
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

import agora_ray
from agora_ray.bundle.folder import SHIPPED
from tests.browser.conftest import browser, new_tab  # noqa: F401
from tests.browser.test_layout import faults_of
from tests.browser.test_problems import NO_WAY_THROUGH, VALVE
from tests.browser.test_returning import LOW_POWER
from tests.commands import answer
from tests.servers import AGORA, PATIENT, serving

pytestmark = [pytest.mark.accept, pytest.mark.timeout(1800)]
RUNS = Path(__file__).parents[2] / "runs/states"
SIZES = (1280, 720), (390, 664)
SEATS = {"cinderkeep": 4, "sixteen": 16, "volley": 2}


class Tour:
    def __init__(self, world, server, new_tab):  # noqa: F811
        self.world, self.server, self.new_tab, self.seen = world, server, new_tab, 0
        self.link = f"{server.url}/?room=den"

    def look(self, tab, name, title=None):
        """A dialog with a title must offer a way on, inside the window."""
        self.seen += 1
        if title:
            tab.expect_message(title)
        for width, height in SIZES:
            tab.page.set_viewport_size({"width": width, "height": height})
            tab.page.wait_for_timeout(200)
            tab.page.screenshot(path=RUNS / self.world / f"{width}-{self.seen:02}-{name}.jpg")
            if title:
                expect(tab.page.locator("#status button").last).to_be_in_viewport(ratio=1)

    def ticket(self, **wish):
        return self.server.http.post("/v1/tickets", json=wish).raise_for_status().json()["ticket"]

    def cancel(self, *tickets):
        for ticket in tickets:
            self.server.http.delete(f"/v1/tickets/{ticket}")

    def get_in(self, host):
        host.page.route("**/v1/world", lambda route: route.abort(), times=1)
        host.page.goto(self.server.url)
        self.look(host, "unreachable", "Cannot reach the server")
        host.click("Try again")
        expect(host.page.locator("#lobby")).to_be_visible()
        self.look(host, "lobby")
        host.click("Watch")
        self.look(host, "nothing-to-watch", "Waiting to watch")
        host.click("Cancel")
        host.click("Make a private room")
        self.look(host, "private-room")
        host.play(f"{self.server.url}/?room={'long' * 20}")
        self.look(host, "refused", "You cannot join")

        held = []
        for path in ("**/v1/tickets", re.compile("whep")):
            host.page.route(path, lambda route: held.append(route), times=1)
        host.page.goto(self.link)
        host.page.get_by_label("Your name").fill("Ada")
        self.look(host, "empty-room")
        host.click("Play")
        self.look(host, "finding", "Finding a seat")
        with host.page.expect_response("**/v1/tickets") as asked:
            held.pop().continue_()
        self.look(host, "entering", "Entering the world")
        while not held:
            host.page.wait_for_timeout(100)
        held.pop().continue_()
        host.expect_game()
        return asked.value.json()

    def queue(self, guest):
        others = [self.ticket(room="den", name=f"Friend {seat}") for seat in range(1, SEATS[self.world])]
        guest.page.goto(self.link)
        expect(guest.page.locator("#room-company")).to_contain_text("Ada")
        self.look(guest, "invitation")
        for name, url, title in (
            ("room", self.link, "This room is full"),
            ("server", self.server.url, "server is full"),
        ):
            guest.play(url)
            self.look(guest, f"{name}-queue", title)
            guest.click("Cancel")
        self.cancel(*others)
        guest.page.goto("about:blank")
        guest.page.goto(f"{self.server.url}/#ticket={(waiting := self.ticket(party='us', party_size=2))}")
        self.look(guest, "party-queue", "Waiting for your party")
        self.cancel(waiting)
        self.look(guest, "cancelled", "It was cancelled")
        guest.click("Back")

    def play(self, host, cluster):
        with cluster.attach(cluster.sessions()[0]["id"]) as session:
            for seat in range(1, SEATS[self.world]):
                session.join(name=f"Friend {seat}")
            expect(host.page.locator("#party li")).to_have_count(SEATS[self.world])
            self.look(host, "playing")
            assert faults_of(host) == []
            for name, opener in (("menu", "Menu"), ("invite", "Invite a friend"), ("leave", "Leave")):
                host.click(opener)
                self.look(host, name)
                host.page.keyboard.press("Escape")
            if self.world == "volley":
                expect(host.page.locator("#ending")).to_be_visible(timeout=300_000)
            else:
                session.heal(0, 0)
                expect(host.page.locator("#death")).to_be_visible()
            self.look(host, "end")

    def lose_the_video(self, host, guest, ticket):
        host.page.evaluate("window.valveShut = true")
        host.expect_message("frozen")
        self.look(host, "frozen")
        host.page.evaluate("window.valveShut = false")
        host.expect_game()
        guest.page.goto(self.link)
        guest.click("Watch")
        guest.expect_game()
        self.look(guest, "watching")

        phone = self.new_tab()
        phone.page.add_init_script(LOW_POWER)
        phone.page.goto(f"{self.server.url}/#ticket={ticket}")
        self.look(phone, "blocked", "Tap to start")
        self.look(host, "replaced", "another tab")
        phone.page.goto("about:blank")
        self.look(guest, "nobody-plays", "Nobody is playing")
        self.cancel(ticket)
        self.look(guest, "ended", "The game has ended")

        phone.page.add_init_script(NO_WAY_THROUGH)
        phone.play(self.link)
        self.look(phone, "no-way-through", "could not connect")
        phone.click("Leave")


@pytest.mark.parametrize("world", SEATS)
def test_each_state_is_named_and_offers_a_way_on(world, new_tab, tmp_path, monkeypatch):  # noqa: F811
    bundle = SHIPPED
    if world == "volley":
        pytest.importorskip("agora_ray.games.volley")
        answer("record", "volley", "--out", RUNS / "volley-captures")
        answer("train", RUNS / "volley-captures", "--out", bundle := RUNS / "volley-bundle", "--minutes", 4)
    command = [AGORA, "serve", "--bundle", bundle]
    config = f"{PATIENT}session_players = {SEATS[world]}\nmax_players = {SEATS[world]}"
    host, guest = new_tab(), new_tab()
    host.page.add_init_script(VALVE)
    with serving(tmp_path, config, command) as server:
        server.wait_until_serving()
        monkeypatch.setenv("AGORA_OPERATOR_KEY", server.operator_key)
        tour = Tour(world, server, new_tab)
        ticket = tour.get_in(host)["ticket"]
        tour.queue(guest)
        with agora_ray.connect(server=server.url, bundle=bundle) as cluster:
            tour.play(host, cluster)
        tour.lose_the_video(host, guest, ticket)
        guest.join(tour.link)
    tour.look(guest, "reconnecting", "Reconnecting")
    with serving(tmp_path, config, command, port=httpx.URL(server.url).port) as server:
        server.wait_until_serving()
        tour.look(guest, "restarted", "The server has restarted")
        guest.click("Back")
        guest.click("Play")
        guest.expect_game()
