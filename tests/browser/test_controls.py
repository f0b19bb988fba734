"""Mouse, fingers, gamepad and keyboard layouts, on a staged world."""

import pytest
from playwright.sync_api import expect

from agora_ray.games.cinderkeep.spec import SPEC
from tests.browser.fingers import Fingers
from tests.browser.rehearsal import Rehearsal
from tests.browser.tab import Tab
from tests.worlds import AGENT, START, arena, where

ATTACK, FIRST, SECOND = SPEC.buttons
FOE = START + 1.5 - 1.5j  # Straight to the right on the screen.
HIDE = """
Object.defineProperty(document, "hidden", { value: true });
document.dispatchEvent(new Event("visibilitychange"));
"""
AZERTY = """
const getLayoutMap = async () => new Map([["KeyW", "z"], ["KeyA", "q"]]);
Object.defineProperty(navigator, "keyboard", { value: { getLayoutMap } });
"""


def expect_input(tab: Tab, **wanted: object) -> None:
    """Browsers pass on a finger's slide with their next frame, so it may take a few inputs."""
    for _ in range(100):
        if (sent := {key: tab.page.evaluate("spy.nextInput()").get(key) for key in wanted}) == wanted:
            return
    assert sent == wanted


def test_a_click_walks_round_a_wall_and_a_key_or_a_lost_focus_ends_the_walk(tab: Tab, server) -> None:
    stage = Rehearsal(tab, server.url, arena(tiles={(7, y): "hedge" for y in (11, 12, 13)}))
    tab.page.mouse.click(*stage.pixel(START + 2))
    assert tab.last_input["presses"] == {}
    stage.obey(90)
    assert abs(where(stage.state) - (START + 2)) < 0.3

    for interrupt in (
        lambda: tab.page.evaluate("dispatchEvent(new Event('blur'))"),
        lambda: tab.page.keyboard.press("w"),
    ):
        tab.page.mouse.click(*stage.pixel(START + 3 - 1j))
        assert tab.last_input["move"][0] > 0.9
        interrupt()
        stage.show()
        assert tab.page.evaluate("spy.nextInput()")["move"] == [0, 0]


@pytest.mark.parametrize(("kind", "apart"), [("knight", (0.5, 0.8)), ("ranger", (2, 2.2))])
def test_a_click_on_a_foe_strikes_and_closes_in_as_far_as_needed(tab: Tab, server, kind, apart) -> None:
    stage = Rehearsal(tab, server.url, arena([("imp", FOE)], player=kind))
    tab.page.mouse.move(*stage.pixel(FOE, above=25))
    tab.page.mouse.down()
    expect_input(tab, buttons=[ATTACK], aim=[1, 0])
    tab.page.mouse.up()
    stage.obey(30)
    assert apart[0] < abs(where(stage.state) - where(stage.state, AGENT)) < apart[1]


def test_two_fingers_move_and_strike_at_once(tab: Tab, server) -> None:
    Rehearsal(tab, server.url, arena([("imp", FOE)]))
    fingers = Fingers(tab.page)
    fingers.put(0, 100, 250)
    fingers.put(0, 100, 150)
    expect(tab.page.locator("#hint")).to_contain_text("Drag anywhere")
    x, y = fingers.middle(".ability:has-text('whirlwind')")
    fingers.put(1, x, y)
    expect_input(tab, move=[0, -1], buttons=[FIRST], aim=[1, 0])
    fingers.put(1, x - 60, y)
    fingers.lift(0)
    expect_input(tab, move=[0, 0], buttons=[FIRST], aim=[-1, 0])
    fingers.put(0, 100, 250)
    fingers.put(0, 118, 250)
    expect_input(tab, move=[0.5, 0])
    fingers.cancel()
    expect_input(tab, move=[0, 0], buttons=[], presses={FIRST: 1})


def test_a_gamepad_plays_until_the_tab_is_hidden(tab: Tab, server) -> None:
    """DevTools cannot plug one in, so this stands in for the browser's list."""
    Rehearsal(tab, server.url, arena())
    pad = {"mapping": "standard", "axes": [0.1, -0.1, 0, 0], "buttons": [{"pressed": False}] * 17}
    tab.page.evaluate("pad => { navigator.getGamepads = () => [null, window.pad ??= pad]; }", pad)
    assert tab.page.evaluate("spy.nextInput()")["move"] == [0, 0], "a worn stick rests a little off its middle"
    tab.page.evaluate("pad.axes = [-1, 0, 0, 1]; pad.buttons[7] = pad.buttons[3] = { pressed: true }")
    expect_input(tab, move=[-1, 0], aim=[0, 1], buttons=[ATTACK, SECOND])
    expect(tab.page.locator(".ability .key")).to_have_text(["A", "X", "Y"])
    expect(tab.page.locator("#hint")).to_contain_text("Left stick")
    tab.page.evaluate(HIDE)
    expect_input(tab, move=[0, 0], buttons=[])


def test_keys_go_by_position_and_are_labelled_by_the_layout(tab: Tab, server) -> None:
    tab.page.add_init_script(AZERTY)
    Rehearsal(tab, server.url, arena())
    expect(tab.page.locator("#hint")).to_contain_text("Z Q S D")
    devtools = tab.page.context.new_cdp_session(tab.page)
    for code, key in (("KeyW", "z"), ("KeyQ", "a")):
        devtools.send("Input.dispatchKeyEvent", {"type": "keyDown", "code": code, "key": key})
    expect_input(tab, move=[0, -1], buttons=[FIRST])
    expect(tab.page.locator(".ability .key")).to_have_text(["Space", "A", "E"])
