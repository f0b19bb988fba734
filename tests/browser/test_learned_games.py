"""The page in games that are learned whole, on staged messages."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from agora_ray.server.session.game_hud import describe_game_view
from agora_ray.server.world_description import describe_world
from agora_ray.world.entities.engine import PAUSE_SECONDS
from agora_ray.world.entities.schema import HEALTH, X
from agora_ray.world.entities.spec import EntitySpec, Observed
from agora_ray.world.state import NONE
from agora_ray.world.view import Viewport
from tests.browser.rehearsal import SCRIPT
from tests.browser.tab import Tab
from tests.staged_games import COIN_AT, StagedGame, cave, court

MARKUP = "<img src=x onerror=alert(1)>"
KEYS = ["Space", *"QER1234567890ZX"]


class GameRehearsal(StagedGame):
    """Seat 0 is the page's."""

    def __init__(self, tab: Tab, url: str, spec: EntitySpec, watching: bool = False) -> None:
        super().__init__(spec, players=spec.seats)
        self.tab, self.names = tab, dict(enumerate(["Ada", "Bob"][: spec.seats]))
        tab.page.route("**/v1/world", lambda route: route.fulfill(json=describe_world(spec, Viewport(spec.view), None)))
        tab.page.goto(url)
        expect(tab.page.locator("#lobby")).to_be_visible()
        self.offers_a_room = tab.page.locator("#room").is_visible()
        tab.page.evaluate(SCRIPT, watching)
        self.show()

    def show(self, updates: int = 1) -> None:
        *_, ticks = (self.update() for _ in range(updates))
        stamps = {"rtp": 3000 * int(self.state.tick[0]), "ack": 0}
        self.tab.page.evaluate("spy.show", describe_game_view(self.spec, ticks, 0, self.names) | stamps)


def test_attributes_being_out_the_end_and_the_next_game_are_each_told(tab: Tab, server) -> None:
    stage, shown = GameRehearsal(tab, server.url, court(attributes=("time_left", MARKUP))), tab.page.locator
    stage.set(-1, time_left=0.1)
    stage.set(0, score=3)
    stage.show()
    expect(shown("#attributes dl > div")).to_have_text(["time left0.1", f"{MARKUP}0"])
    expect(shown("#party dd")).to_have_text(["3", "0"])
    expect(shown("#minimap:visible, #health:visible, #party .bar:visible, #ending:visible")).to_have_count(0)
    assert stage.offers_a_room

    stage.state.kind[0, 0] = NONE
    stage.show()
    expect(shown("#death > :visible")).to_have_text(["You are out", "Back in the next game"])

    stage.state.kind[0, 1] = NONE
    stage.show()
    expect(shown("#results > :visible")).to_have_text([f"time left0.1{MARKUP}0", "Adascore3", "Bobscore0"])
    expect(shown("#countdown")).to_have_text(f"Next game in {PAUSE_SECONDS}")
    expect(shown("#death")).to_be_hidden()

    stage.show(PAUSE_SECONDS * stage.spec.tick_rate // 2)
    expect(shown("#party dd")).to_have_text(["0", "0"])
    assert shown("#announcements > :visible, #feed li, #game img").count() == 0


def test_foes_that_must_be_beaten_are_counted_and_the_nearest_is_pointed_to(tab: Tab, server) -> None:
    spec = replace(cave(), observed=(Observed(health=9), Observed(health=4)), foes=(1,))
    stage, shown = GameRehearsal(tab, server.url, spec), tab.page.locator
    expect(shown("#goal-name")).to_have_text("Defeat the coin")

    stage.state.rows[0, 5] = stage.state.rows[0, 4]
    stage.state.id[0, 5] = 99
    stage.state.values[0, 4:6, X], stage.state.values[0, 5, HEALTH] = (900, 500), 3
    stage.show()
    expect(shown("#goal > *")).to_have_text(["Defeat the coin and 1 more", "3 / 4"])
    expect(shown("#pointer")).to_have_text("coin · 20")

    stage.state.kind[0, 4:6] = NONE
    stage.show()
    expect(shown("#goal")).to_be_hidden()


def test_a_spectator_is_told_who_is_out(tab: Tab, server) -> None:
    stage = GameRehearsal(tab, server.url, court(), watching=True)
    stage.state.kind[0, 0] = NONE
    stage.show()
    expect(tab.page.locator("#fallen:visible")).to_have_text("Ada is out")


def test_sixteen_buttons_have_keys_and_nothing_aims_or_walks_for_the_player(tab: Tab, server) -> None:
    buttons = tuple(f"deed {number}" for number in range(16))
    stage = GameRehearsal(tab, server.url, court(buttons=buttons))
    expect(tab.page.locator("#hint dt")).to_have_text(["Move", "Aim", *buttons, "Menu"])
    expect(tab.page.locator("#abilities .key")).to_have_text(KEYS)
    for button, key in zip(buttons, KEYS, strict=True):
        tab.page.keyboard.down(key)
        assert (tab.last_input["buttons"], tab.last_input.get("aim")) == ([button], None)
        tab.page.keyboard.up(key)

    box = tab.page.locator("video").bounding_box()
    scale = box["width"] / stage.spec.view[0]
    tab.page.mouse.move(box["x"] + COIN_AT[0] * scale, box["y"] + COIN_AT[1] * scale)
    tab.page.mouse.down()
    stage.show()
    sent = tab.page.evaluate("spy.nextInput()")
    assert (sent["move"], sent["buttons"], sent["presses"][buttons[0]]) == ([0, 0], [buttons[0]], 2)

    tab.page.evaluate("import('./static/device.js').then(({ device }) => device.use('gamepad'))")
    expect(tab.page.locator("#hint dd").last).to_have_text("Key X")


def test_a_tall_game_for_one_fits_a_phone_and_has_no_talk_of_friends(tab: Tab, server) -> None:
    tab.page.set_viewport_size({"width": 390, "height": 664})
    stage, shown = GameRehearsal(tab, server.url, cave()), tab.page.locator
    stage.state.values[0, 0, HEALTH] = 7
    stage.set(0, wood=2)
    stage.show()
    expect(shown("#attributes dl > div")).to_have_text(["wood2", "stone0"])
    expect(shown("#health")).to_have_text("7 / 9")
    expect(shown("#health")).to_be_in_viewport(ratio=1)
    expect(shown("#minimap")).to_be_visible()
    expect(shown("#invite:visible, #party:visible, .ability")).to_have_count(0)
    assert not stage.offers_a_room
    box = shown("video").bounding_box()
    assert (box["width"], box["height"]) == pytest.approx((332, 664), abs=1)
