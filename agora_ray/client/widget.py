"""A notebook widget to play in. The page asks for each update, so nothing runs once it closes or loses the focus."""

import time
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from PIL import Image

from agora_ray.client.display import draw_map, encode_image
from agora_ray.client.driver import WorldDriver
from agora_ray.client.policies import read_action
from agora_ray.client.realtime import RealtimeDriver
from agora_ray.client.stepping import SteppedDriver
from agora_ray.errors import AgoraError
from agora_ray.server.session.inputs import SILENCE
from agora_ray.server.session.script_inputs import Transition
from agora_ray.world.scenes import entity_table, game_of, scene_of
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnyState, join_states


class PlayWidget(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js").read_text()
    buttons = traitlets.List(traitlets.Unicode()).tag(sync=True)
    tick_ms = traitlets.Float().tag(sync=True)

    def __init__(self, driver: WorldDriver, seat: int) -> None:
        """ipywidgets keeps every widget for ever, so this must not hold the session, which could then never end."""
        self._driver, self._seat = driver, seat
        self._shown: Transition | None = None
        self._action: dict[str, Any] = {}
        self._action_time = 0.0
        super().__init__(buttons=list(driver.spec.buttons), tick_ms=1000 / driver.spec.tick_rate)
        self.on_msg(self._answer)

    def _answer(self, _: object, message: dict[str, Any], __: object) -> None:
        driver = self._driver
        try:
            ticks = self._play(message["action"]) if "action" in message else self._pause()
            (frames,) = driver.models.render(self.model_id, ticks, [self._seat])
        except AgoraError as error:
            self.send({"view": message.get("view"), "status": str(error), "failed": True})
            return
        last = ticks[TICKS_PER_UPDATE - 1]
        status = f"Health {entity_table(driver.spec, last).health[0, self._seat]:.0%} · tick {last.tick[0]}"
        scene = scene_of(driver.spec, last)
        status += (
            "".join(f" · {name} {value:g}" for name, value in scene.attributes.items()) + " · game over" * scene.over
        )
        images = [draw_map(driver.spec, last), *map(Image.fromarray, frames)]
        pictures = [encode_image(image, "JPEG") for image in images]
        # The mouse aims from here, in fractions of the view.
        game, centre = game_of(driver.spec), [0.5, 0.5]
        if game.camera:
            offset = entity_table(driver.spec, last).position[0, self._seat] - game.camera
            centre = (offset @ np.array(game.projection) / game.frame + 0.5).tolist()
        self.send({"view": message.get("view"), "status": status, "centre": centre}, pictures)

    def _play(self, action: object) -> AnyState:
        driver = self._driver
        held = read_action(driver.spec, action)
        driver.check()
        if isinstance(driver, SteppedDriver):
            return driver.step({self._seat: held}).ticks
        assert isinstance(driver, RealtimeDriver)
        self._action, self._action_time = held, time.monotonic()
        driver.control(self._seat, self._hold)
        driver.wait(lambda: driver.latest is not None and driver.latest is not self._shown, seconds=2)
        self._shown = driver.latest
        return self._shown.ticks if self._shown else self._pause()

    def _pause(self) -> AnyState:
        if self._driver.policies.get(self._seat) == self._hold:
            self._driver.control(self._seat, None)
        return join_states([self._driver.world()] * TICKS_PER_UPDATE)

    def _hold(self, *_: object) -> dict[str, Any]:
        return self._action if time.monotonic() - self._action_time < SILENCE else {}
