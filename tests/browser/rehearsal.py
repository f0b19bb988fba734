"""The real page on a staged world that moves only when stepped, for moments that a live game cannot be made to have."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import expect

from agora_ray.games.cinderkeep import physics
from agora_ray.games.cinderkeep.game import VIEWPORT
from agora_ray.server.protocol import parse_input
from agora_ray.server.session.hud import LARGE_MAP, MAP_SLICE, Hud
from agora_ray.server.world_description import describe_world
from agora_ray.world.engine import Engine, Physics
from agora_ray.world.rules import Rules
from agora_ray.world.state import BODIES, State
from agora_ray.world.view import Viewport, camera_for
from tests.browser.tab import Tab

SCRIPT = Path(__file__).with_name("rehearsal.js").read_text().rstrip().removesuffix(";")


class Rehearsal:
    """Seat 0 is the page's. Agents stand still."""

    def __init__(
        self,
        tab: Tab,
        url: str,
        world: tuple[Rules, State],
        name: str = "Ada",
        watching: bool = False,
        physics: Physics = physics.resolve,
        viewport: Viewport = VIEWPORT,
    ) -> None:
        self.tab, (self.rules, self.state), self.names = tab, world, {0: name}
        self.editor, self._engine = self.rules.editor(self.state), Engine(self.rules, physics, {})
        spec, self.ack = self.rules.spec, 0
        self._camera = camera_for(spec, viewport)
        tab.page.route("**/v1/world", lambda route: route.fulfill(json=describe_world(spec, viewport, None)))
        tab.page.goto(url)
        expect(tab.page.locator("#lobby")).to_be_visible()
        tab.page.evaluate(SCRIPT, watching)
        whole_map = [self._update() for _ in range(min(spec.map_size, LARGE_MAP) ** 2 // MAP_SLICE)]
        tab.page.evaluate("states => states.forEach(spy.take)", whole_map)
        self.show()

    def show(self, updates: int = 1) -> None:
        """Lets time pass with nobody at the controls, and waits until the page has drawn the last update."""
        *_, last = (self._update() for _ in range(updates))
        self.tab.page.evaluate("spy.show", last)

    def obey(self, most: int) -> None:
        """Follows the page's inputs for as long as they move the character."""
        held, spec = self.tab.last_input, self.rules.spec
        for _ in range(most):
            self.state.move[0, 0] = spec.from_screen(*parse_input(json.dumps(held | {"seq": 0}), spec).move)
            if not self.state.move[0, 0]:
                return self.show()
            held = self.tab.page.evaluate("state => (spy.take(state), spy.nextInput())", self._update())
        raise AssertionError(f"still walking after {most} updates")

    def pixel(self, point: complex, above: float = 0) -> tuple[float, float]:
        """Where a point on the ground is in the window, or one that is some of the spec's pixels above it."""
        you, box = self.tab.state["you"], self.tab.page.locator("video").bounding_box()
        x, y = np.subtract((point.real, point.imag), you["position"]) @ self._camera.projection + you["screen"]
        scale = box["width"] / self._camera.viewport.size[0]
        return box["x"] + x * scale, box["y"] + (y - above * self._camera.viewport.zoom) * scale

    def _update(self) -> dict[str, Any]:
        ticks = self._engine.update(self.state, np.ones((1, BODIES), bool))
        stamps = {"rtp": 3000 * int(self.state.tick[0]), "ack": self.ack}
        return Hud(self._camera, ticks, self.names).describe(0) | stamps
