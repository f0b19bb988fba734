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
WALL = next(tile.name for tile in SPEC.tiles if tile.tall and tile.half == 0.5)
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


@pytest.mark.parametrize(("kind", "apart"), [("knight", (0.5, 1.1)), ("ranger", (2, 2.2))])
def test_one_click_on_a_foe_closes_in_as_far_as_needed_and_then_strikes_once(tab: Tab, server, kind, apart) -> None:
    stage = Rehearsal(tab, server.url, arena([("imp", FOE)], player=kind))
    tab.page.mouse.click(*stage.pixel(FOE, above=25))
    for _ in range(40):
        if (sent := tab.page.evaluate("spy.nextInput()"))["presses"]:
            break
        stage.state.move[0, 0] = SPEC.from_screen(*sent["move"])
        stage.show()
    assert apart[0] < abs(where(stage.state) - where(stage.state, AGENT)) < apart[1]
    assert sent["aim"] == pytest.approx([1, 0], abs=0.1)
    stage.obey(10)
    expect_input(tab, buttons=[], presses={ATTACK: 1})


def test_automatic_aim_passes_over_a_foe_behind_a_wall_and_answers_one_who_strikes(tab: Tab, server) -> None:
    hidden, near, far = START + 2, START - 2 + 2j, START - 3 - 3j
    foes = [("imp", place) for place in (hidden, near, far)]
    stage = Rehearsal(tab, server.url, arena(foes, {(int(START.real) + 1, int(START.imag)): WALL}))
    tab.page.keyboard.down("Space")
    expect_input(tab, aim=[-1, 0])
    stage.editor.wound(0, 5, by=AGENT + 2)
    stage.show()
    expect_input(tab, aim=[0, -1])


def test_a_dragged_ability_shows_its_aim_and_fires_as_the_finger_lifts(tab: Tab, server) -> None:
    stage, fingers = Rehearsal(tab, server.url, arena([("imp", FOE)])), Fingers(tab.page)
    fingers.put(0, 100, 250)
    fingers.put(0, 100, 150)
    expect(tab.page.locator("#hint")).to_contain_text("Drag anywhere")
    x, y = fingers.middle(".ability:has-text('whirlwind')")
    fingers.put(1, x, y)
    fingers.put(1, x - 60, y)
    expect_input(tab, move=[0, -1], presses={})
    stage.show()
    arrow = tab.page.locator("#aim").bounding_box()
    assert arrow["x"] + arrow["width"] == pytest.approx(stage.pixel(START)[0], abs=1), "it points left from the body"
    fingers.lift(1)
    tab.until("spy.inputs.some(({ buttons, aim }) => buttons.length && String(aim) === '-1,0')")
    expect_input(tab, buttons=[], presses={FIRST: 1})

    fingers.put(1, *fingers.middle(".ability >> nth=0"))
    expect_input(tab, move=[0, -1], buttons=[ATTACK], aim=[1, 0])
    fingers.put(0, 118, 250)
    expect_input(tab, move=[0.5, 0])
    fingers.put(2, x, y)
    fingers.cancel()
    expect_input(tab, move=[0, 0], buttons=[], presses={FIRST: 1, ATTACK: 1})


def test_a_click_on_an_ability_uses_it_and_does_not_walk(tab: Tab, server) -> None:
    stage = Rehearsal(tab, server.url, arena([("imp", FOE)]))
    expect(tab.page.locator("#hint")).to_contain_text("AimMouse")
    tab.page.locator(".ability", has_text="whirlwind").click()
    stage.show()
    expect_input(tab, move=[0, 0], presses={FIRST: 1})
    assert tab.page.evaluate("spy.inputs.find(({ buttons }) => buttons.length).aim") == [1, 0]


def test_a_menu_that_the_mouse_opened_takes_the_keys(tab: Tab, server) -> None:
    Rehearsal(tab, server.url, arena())
    tab.click("Menu")
    tab.click("Connection figures")
    for key in ("ArrowDown", "Space"):
        tab.page.keyboard.press(key)
    expect(tab.page.locator("#blueprint")).to_be_visible()
    tab.click("Menu")
    tab.page.keyboard.press("Space")
    expect_input(tab, presses={ATTACK: 1})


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
