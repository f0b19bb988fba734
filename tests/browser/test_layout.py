"""No panel or button covers another, in any window."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from agora_ray.world.state import NONE, SEATS
from tests.browser.rehearsal import Rehearsal
from tests.browser.tab import Tab
from tests.browser.test_learned_games import GameRehearsal
from tests.staged_games import cave, court
from tests.worlds import AGENT, START, arena

FAULTS = Path(__file__).with_name("panels.js").read_text().rstrip().removesuffix(";")
WITH_DEVICE = f"""async (name) => {{
  (await import("./static/device.js")).device.use(name);
  await spy.show(spy.state);
  return ({FAULTS})();
}}"""
KNOWN = (320, 280), (320, 568), (360, 640), (375, 553), (390, 664), (568, 320), (640, 304), (560, 280), (683, 700)
SIZES = [*KNOWN, (1280, 720), *np.random.default_rng(0).integers((320, 280), (1100, 900), (6, 2)).tolist()]
ATTRIBUTES = "time_left", "wave", "gold", "keys", "stars"


def sweep(tab: Tab, *moments) -> list[str]:
    """Each moment stages something, and is then seen at every size."""
    faults = []
    tab.page.add_style_tag(content="#backdrop, #ambience { display: none; }")  # They are slow to draw at each size.
    for moment in moments:
        moment()
        for width, height in SIZES:
            tab.page.set_viewport_size({"width": width, "height": height})
            for device in ("keyboard", "touch"):
                faults += [f"{width}x{height}, {device}: {each}" for each in tab.page.evaluate(WITH_DEVICE, device)]
    return faults


def faults_of(tab: Tab) -> list[str]:
    return tab.page.evaluate(FAULTS)


def dismiss_banner(tab: Tab) -> None:
    tab.page.evaluate("document.getElementById('banner').getAnimations().forEach((each) => each.finish())")


@pytest.mark.parametrize(("seats", "watching"), [(4, False), (16, False), (4, True)])
def test_a_full_party(tab: Tab, server, seats: int, watching: bool) -> None:
    stage = Rehearsal(tab, server.url, arena([("tyrant", START + 12)]), "A long name for a player", watching)
    stage.names |= {seat: f"Friend number {seat}" for seat in range(1, seats)}
    for seat in range(1, SEATS):  # The other names stand for the seats of a larger world.
        stage.rules.join(stage.state, seat)

    def play() -> None:
        stage.show()
        dismiss_banner(tab)

    def die() -> None:
        stage.editor.wound(0, 999, by=AGENT)
        stage.show()
        tab.page.keyboard.press("p")

    assert sweep(tab, *([play, die] if seats == 4 and not watching else [play])) == []


@pytest.mark.parametrize(
    "spec",
    [court(attributes=ATTRIBUTES), cave(attributes=ATTRIBUTES, buttons=tuple(f"deed {n}" for n in range(16)))],
    ids=["from the side", "sixteen buttons"],
)
def test_a_game_with_attributes(tab: Tab, server, spec) -> None:
    stage = GameRehearsal(tab, server.url, spec)

    def end() -> None:
        stage.state.kind[0, : spec.seats] = NONE
        stage.show()

    assert sweep(tab, stage.show, end) == []


def test_a_long_card_of_controls_leaves_the_attributes_in_view(tab: Tab, server) -> None:
    tab.page.set_viewport_size({"width": 900, "height": 560})
    GameRehearsal(tab, server.url, cave(attributes=ATTRIBUTES, buttons=tuple(f"make a tool {n}" for n in range(16))))
    expect(tab.page.locator("#hint")).to_be_visible()
    expect(tab.page.locator("#attributes dd").last).to_be_in_viewport(ratio=1)


def test_the_objective_s_arrow_shows_clear_of_the_panels_whichever_way_it_points(tab: Tab, server) -> None:
    stage = Rehearsal(tab, server.url, arena([("tyrant", START + 12)]))
    for width, height in ((1280, 720), (390, 664), (640, 304)):
        tab.page.set_viewport_size({"width": width, "height": height})
        for angle in np.linspace(0, 2 * np.pi, 8, endpoint=False):
            goal = tab.state["goal"] | {"direction": [np.cos(angle), np.sin(angle)]}
            tab.page.evaluate("spy.show", tab.state | {"goal": goal, "rtp": tab.state["rtp"] + 6000})
            assert tab.page.locator("#pointer").is_visible()
            assert faults_of(tab) == []
        stage.show(9)
