"""What the page shows and plays as things happen, on a staged world."""

from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import expect

from agora_ray.world.view import Viewport
from tests.browser.rehearsal import Rehearsal
from tests.browser.tab import Tab
from tests.worlds import AGENT, START, arena

BOSS = ("tyrant", START + 2)
# The last tries to turn its line round.
NAMES = ["<img src=x onerror=alert(1)>", "🐉  👩‍👩‍👧", "שלום!", "\u2069\u202eevil"]
SIDES = ("x", "width"), ("y", "height")
LISTEN = """
spy.notes = 0;
const { start } = OscillatorNode.prototype;
OscillatorNode.prototype.start = function (when) { spy.notes++; start.call(this, when); };
window.AudioContext = class extends AudioContext { constructor() { super(); spy.audio = this; } };
"""
# The left edge of each character of an element's last piece of text.
EDGES = """(line) => [...line.lastChild.data].map((_, index) => {
  const range = new Range();
  range.setStart(line.lastChild, index);
  range.setEnd(line.lastChild, index + 1);
  return range.getBoundingClientRect().left - line.firstChild.getBoundingClientRect().right;
})"""
COLOURS = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return Array.from(new Set(new Uint32Array(data.buffer)), (colour) => [0, 8, 16].map((by) => (colour >> by) & 255));
}"""


def test_death_respawn_victory_and_the_portal_are_each_told(tab: Tab, server) -> None:
    stage, shown = Rehearsal(tab, server.url, arena([BOSS])), tab.page.locator
    stage.editor.wound(AGENT, 250)
    stage.editor.wound(0, 150)
    stage.show()
    expect(shown("#goal")).to_have_text("Defeat the tyrant 750 / 1000")
    expect(shown("#health")).to_have_text("Low health · 20 / 170")

    stage.editor.wound(0, 150, by=AGENT)
    stage.show(20)
    told = ["You have fallen", "Killed by the tyrant", f"Back at the start of the {tab.state['environment']} in 2"]
    expect(shown("#death:visible > *")).to_have_text(told)
    stage.show(30)
    expect(shown("#death")).to_be_hidden()
    expect(shown("#banner")).to_have_text("You rise again")

    stage.editor.wound(AGENT, 750)
    stage.show(40)  # So long that no message with the event arrives.
    expect(shown("#banner")).to_have_text("VictoryThe tyrant is defeated")
    expect(shown("#goal-name")).to_have_text("Enter the portal")
    expect(shown("#beacon")).to_be_visible()
    expect(shown("#pointer")).to_be_hidden()
    stage.editor.place(0, BOSS[1] - 7)
    stage.show()
    expect(shown("#pointer:visible")).to_have_text("portal · 7")
    stage.editor.place(0, BOSS[1])
    stage.show()
    expect(shown("#banner")).to_contain_text("cryptYour party went through the portal")
    expect(shown("#goal")).to_have_text("Defeat the tyrant 1000 / 1000")


def test_names_show_as_typed_to_a_spectator_who_has_no_controls(tab: Tab, server) -> None:
    stage, shown = Rehearsal(tab, server.url, arena(), NAMES[0], watching=True), tab.page.locator
    tab.page.set_viewport_size({"width": 960, "height": 600})  # A smaller window shows less of the feed.
    tab.page.add_style_tag(content="#feed li { animation: none !important; }")
    for seat in (1, 2, 3):
        stage.rules.join(stage.state, seat)
        stage.names[seat] = NAMES[seat]
    stage.show()
    assert shown("#party bdi").all_inner_texts() == shown(".tag bdi").all_inner_texts() == NAMES
    boxes = [name.bounding_box() for name in shown(".tag bdi").all()]
    for one, other in combinations(boxes, 2):
        apart = (max(one[a] - other[a] - other[b], other[a] - one[a] - one[b]) for a, b in SIDES)
        assert max(apart) > -1, "names do not cover each other"
    assert shown("#feed li").all_inner_texts() == [f"{name} joined" for name in NAMES[1:]]
    for line in shown("#feed li").all():
        edges = line.evaluate(EDGES)
        assert edges == sorted(edges)
        assert edges[0] == pytest.approx(0, abs=1), "what follows a name stays on its right"
    assert shown("#party bdi").nth(2).evaluate("name => getComputedStyle(name).direction") == "rtl"

    stage.editor.wound(0, 999)
    stage.show()
    expect(shown("#watching:visible")).to_have_text(f"Watching {NAMES[0]}")
    expect(shown("#fallen:visible")).to_have_text(f"{NAMES[0]} has fallen")
    expect(shown("img, #hint:visible, #abilities:visible")).to_have_count(0)


def test_events_sound_once_and_mute_and_the_hint_are_remembered(tab: Tab, server) -> None:
    def notes_of_a_blow() -> int:
        tab.page.evaluate("spy.notes = 0")
        stage.editor.wound(AGENT, 5, by=0)
        for _ in range(3):  # Each repeats the event.
            stage.show()
        return tab.page.evaluate("spy.notes")

    tab.page.add_init_script(LISTEN)
    stage = Rehearsal(tab, server.url, arena([BOSS]))
    tab.click("Got it")
    tab.until("spy.audio?.state === 'running'")
    assert notes_of_a_blow() == 1
    tab.page.keyboard.press("m")
    assert notes_of_a_blow() == 0

    stage = Rehearsal(tab, server.url, arena([BOSS]))
    expect(tab.page.locator("#hint")).to_be_hidden()
    tab.click("Menu")
    expect(tab.page.get_by_role("button", name="Sound")).to_have_attribute("aria-pressed", "false")


def test_the_menu_and_its_keys_show_figures_the_worlds_state_and_full_screen(tab: Tab, server) -> None:
    stage, shown = Rehearsal(tab, server.url, arena(tiles={(10, 12): "pond"})), tab.page.locator
    press = tab.page.keyboard.press
    press("p")
    expect(shown("#meters:visible dd")).to_have_text(["\N{EN DASH}"] * 7)
    tab.page.evaluate("spy.figures = { fps: 29.6, inputMs: 71, roundTripMs: null, loss: 0.02, transport: 'WebRTC' }")
    expect(shown("#meters")).to_contain_text("Frame rate30 fpsLatency71 msRound trip\N{EN DASH}Loss2.0%")

    for key in ("Escape", "ArrowUp", "Space", "Escape"):
        press(key)
    assert not tab.page.evaluate("spy.inputs.some(({ move, buttons }) => move.some(Boolean) || buttons.length)")
    stage.show()
    picture, diagram = shown("video").bounding_box(), shown("#blueprint").bounding_box()
    assert picture["x"] + picture["width"] <= diagram["x"] <= 720 - diagram["width"]
    pond = [0x3A, 0x86, 0xB8]
    assert pond in shown("#blueprint canvas").evaluate(COLOURS)
    press("v")
    stage.show()
    expect(shown("#blueprint")).to_be_hidden()
    darkened = np.multiply(pond, 0.55) + np.multiply((8, 5, 12), 0.45)
    assert np.abs(shown("#minimap").evaluate(COLOURS) - darkened).max(1).min() < 3
    press("Space")
    assert tab.last_input["presses"], "closing the menu gives the keys back"

    press("f")
    tab.until("document.fullscreenElement")


def test_a_gpu_enlarges_an_edge_more_crisply_than_the_browser(tab: Tab, server) -> None:
    """The browser's emulated one, which the page takes only under a false name."""
    tab.page.add_init_script("""
      const { getParameter } = WebGL2RenderingContext.prototype;
      WebGL2RenderingContext.prototype.getParameter = function (name) {
        return name === 0x9246 ? "A real one" : getParameter.call(this, name);
      };""")
    stage = Rehearsal(tab, server.url, arena(), viewport=Viewport((296, 216)))  # Small enough to count as pixel art.
    if not tab.page.evaluate("document.createElement('canvas').getContext('webgl2') !== null"):
        pytest.skip("this browser has no WebGL 2")
    columns = tab.page.evaluate("""async () => {
      spy.paint = () => [["#222", 216], ["#ddd", 54]].forEach(([colour, rows]) => {
        spy.pen.fillStyle = colour;
        spy.pen.fillRect(0, 0, 296, rows);
      });
      for (let frame = 0; frame < 3; frame++) await spy.show(spy.state);
      return [sharp, video].map((source) => {
        const pen = new OffscreenCanvas(sharp.width, sharp.height).getContext("2d");
        pen.drawImage(source, 0, 0, sharp.width, sharp.height);
        return [...pen.getImageData(9, 0, 1, sharp.height).data.filter((_, index) => index % 4 === 1)];
      });
    }""")
    ours, plain = np.array(columns)
    assert np.abs(ours - plain).mean() < 2, "the same picture"
    assert np.abs(np.diff(ours)).max() > 1.3 * np.abs(np.diff(plain)).max()
    tab.click("Menu")
    tab.click("Sharp picture")
    stage.show()
    expect(tab.page.locator("#sharp")).to_be_hidden()
