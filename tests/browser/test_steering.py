"""The page in games that are steered, framed and timed unlike the shipped one."""

from functools import partial

import pytest
from playwright.sync_api import expect

from agora_ray.world.view import Viewport
from tests.browser.rehearsal import Rehearsal
from tests.browser.tab import Tab
from tests.quarry import ROCK, RUBBLE
from tests.worlds import where
from tests.yards import STEPWISE, TANKS, walking, yard

MOVES_AFTER = """async (seq) => {
  await spy.nextInput();
  return spy.inputs.flatMap(({ move: [x, y] }, index) => (index >= seq && (x || y) ? [[index + 1, x, y]] : []));
}"""
# Where the player and its body are placed on an update's first frame, if it has come ten pixels to the right.
FIRST_FRAME = """async () => {
  const { Timeline } = await import("./static/timeline.js");
  const timeline = new Timeline(await (await fetch("v1/world")).json());
  for (const x of [0, 10]) {
    const you = { position: [x / 32, 0], screen: [x, 0] };
    timeline.add({ rtp: x, you, entities: [{ id: 0, screen: [x, 0] }] });
  }
  const { you, entities } = timeline.at(5);
  return [32 * you.position[0], you.screen[0], entities[0].screen[0]];
}"""


def rehearse(tab: Tab, url: str, spec, start: complex) -> Rehearsal:
    rules, state = yard(spec, start)
    return Rehearsal(tab, url, (rules, state), physics=partial(walking, rules.tables), viewport=Viewport((296, 216)))


def test_a_tank_under_a_fixed_camera_is_driven_by_keys_and_a_click_only_strikes(tab: Tab, server) -> None:
    stage = rehearse(tab, server.url, TANKS, 2.5 + 6.5j)
    expect(tab.page.locator("#hint dt")).to_have_text(["Forward, back", "Turn", "dig", "Menu"])
    expect(tab.page.locator("#hint dd")).to_have_text(["W S", "A D", "SpaceClick", "Esc"])
    expect(tab.page.locator("#minimap:visible, #health:visible, #party .bar:visible")).to_have_count(0)
    stage.state.facing[0, 0] = 3
    stage.show()
    mark = tab.page.locator("#heading").bounding_box()
    middle = mark["x"] + mark["width"] / 2, mark["y"] + mark["height"] / 2
    assert middle == pytest.approx(stage.pixel(2.5 + 6.5j, above=12), abs=1)
    tab.page.mouse.move(*stage.pixel(5.5 + 4.5j))
    tab.page.mouse.down()
    stage.show()
    sent = tab.page.evaluate("spy.nextInput()")
    assert (sent["move"], sent["buttons"], sent.get("aim")) == ([0, 0], ["dig"], None)
    assert tab.page.evaluate(FIRST_FRAME) == [5, 5, 5]


def test_on_a_grid_a_click_steps_round_a_new_rock_and_ends_facing_what_was_clicked(tab: Tab, server) -> None:
    start = 40.5 + 60.5j
    stage = rehearse(tab, server.url, STEPWISE, start)
    stage.state.tiles[0, 59:62, 41], stage.state.tiles[0, 60, 43] = ROCK, RUBBLE
    stage.show()
    expect(tab.page.locator("#health")).to_have_text("9 / 9")
    tab.page.mouse.click(*stage.pixel(start + 3.2))
    steps = []
    while len(steps) < 12:
        stage.show()  # Each step is an update late, as on a slow link.
        if not (asked := tab.page.evaluate(MOVES_AFTER, stage.ack)):
            break
        ((stage.ack, *move),) = asked
        steps.append(complex(*move))
        stage.state.move[0, 0] = steps[-1]
        stage.show()
        stage.state.move[0, 0] = 0
    assert (len(steps), where(stage.state) + steps[-1]) == (7, start + 3)

    tab.page.keyboard.down("d")
    tab.page.keyboard.down("w")
    assert tab.last_input["move"] == [0, -1], "with no diagonals, the newest key wins"
    assert tab.page.evaluate(FIRST_FRAME) == [10, 10, 10]
