"""One player's browser tab, as the tests drive it."""

import base64
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from playwright.sync_api import Page, expect

PATIENCE_MS = 60_000  # Only a failing test waits this long.


class Sight(NamedTuple):
    """A frame as the browser showed it, with the state that names its RTP timestamp."""

    state: dict[str, Any]
    pixels: np.ndarray  # float [height, width, 3]
    tags: dict[str, list[float]]  # Where the foot of each name tag is, in the view's pixels.

    def body(self, seat: int) -> dict[str, Any] | None:
        return next((body for body in self.state["entities"] if body["slot"] == seat), None)


class Tab:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.errors: list[str] = []
        self.requests: list[str] = []
        page.set_default_timeout(PATIENCE_MS)
        page.add_init_script(path=Path(__file__).with_name("spy.js"))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.requests.append(request.url))

    @property
    def state(self) -> dict[str, Any]:
        return self.page.evaluate("spy.state")

    @property
    def last_input(self) -> dict[str, Any]:
        return self.page.evaluate("spy.inputs.at(-1)")

    def click(self, label: str) -> None:
        self.page.get_by_role("button", name=label, exact=True).click()

    def leave(self) -> None:
        self.click("Leave")
        self.click("Leave the game")

    def beside(self) -> "Tab":
        """Another tab of the same browser."""
        return Tab(self.page.context.new_page())

    def play(self, url: str, name: str = "", kind: str | None = None) -> dict[str, Any]:
        """Goes through the lobby, and returns the ticket."""
        self.page.goto(url)
        self.page.get_by_label("Your name").fill(name)
        if kind:
            self.page.locator(f"input[value={kind}]").check()
        with self.page.expect_response("**/v1/tickets") as answer:
            self.click("Play")
        return answer.value.json()

    def join(self, url: str, name: str = "", kind: str | None = None) -> dict[str, Any]:
        ticket = self.play(url, name, kind)
        self.expect_game()
        return ticket

    def expect_game(self) -> None:
        expect(self.page.locator("#game:not(.starting)")).to_be_visible()
        expect(self.page.locator("#status")).to_be_hidden()

    def expect_message(self, text: str) -> None:
        expect(self.page.get_by_role("alertdialog")).to_contain_text(text)

    def until(self, condition: str) -> None:
        # As a function, because the page's content security policy forbids evaluating a string.
        self.page.wait_for_function(f"() => {condition}", polling=50)

    def settle(self) -> None:
        """Waits until the world has applied every input so far."""
        self.until(f"spy.state.ack >= {self.last_input['seq']}")

    def look(self) -> Sight:
        seen = self.page.evaluate("spy.look()")
        rgba = np.frombuffer(base64.b64decode(seen["rgba"]), np.uint8).reshape(-1, seen["width"], 4)
        return Sight(seen["state"], rgba[..., :3].astype(float), seen["tags"])

    def walk(self, key: str, tiles: float) -> None:
        """The page itself ends the walk, since a busy machine would let it run on for a round trip to the test."""
        self.page.evaluate("([key, tiles]) => { spy.walk = spy.releaseAfter(key, tiles); }", [key, tiles])
        self.page.keyboard.down(key)
        self.page.evaluate("spy.walk")
        self.page.keyboard.up(key)
        self.settle()
