"""Several touches at once, which Playwright itself cannot make."""

from playwright.sync_api import Page


class Fingers:
    def __init__(self, page: Page) -> None:
        self._page, self._devtools = page, page.context.new_cdp_session(page)
        self.down: dict[int, dict[str, float]] = {}

    def put(self, finger: int, x: float, y: float) -> None:
        """Lands there, or slides there if it is down already."""
        kind = "touchMove" if finger in self.down else "touchStart"
        self.down[finger] = {"id": finger, "x": x, "y": y}
        self._send(kind, list(self.down.values()))

    def lift(self, finger: int) -> None:
        if finger in self.down:
            self._send("touchEnd", [self.down.pop(finger)])

    def cancel(self) -> None:
        """As when a call comes in."""
        self.down.clear()
        self._send("touchCancel", [])

    def middle(self, selector: str) -> tuple[float, float]:
        box = self._page.locator(selector).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def _send(self, kind: str, points: list[dict[str, float]]) -> None:
        self._devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
