"""A session's calls to renderers and gateways. Each keeps one in flight, so a hung worker holds up no other."""

import asyncio
import logging
import time
from typing import Any

from ray.actor import ActorHandle
from ray.exceptions import RayError

from agora_ray.actors.renderer import Order
from agora_ray.sessions.inputs import SILENCE
from agora_ray.sessions.seats import Link

logger = logging.getLogger(__name__)


class Feed:
    """Of the updates that come while a renderer is busy, only the newest follows."""

    def __init__(self, renderer: ActorHandle) -> None:
        self._renderer = renderer
        self._next: tuple[Any, Order] | None = None
        self._task: asyncio.Task[None] | None = None

    def offer(self, ticks: Any, order: Order) -> None:
        self._next = (ticks, order) if order.audiences else None
        if self._next and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._next:
            arguments, self._next = self._next, None
            try:
                await self._renderer.stream.remote(*arguments)
            except RayError as error:
                logger.warning("An update was not rendered: %s", error)
                self._next = None


class Line:
    """What a gateway last said of a session's players."""

    def __init__(self, gateway: ActorHandle, session: str) -> None:
        self._gateway, self._session = gateway, session
        self._links: dict[int, Link] = {}
        self._heard = 0.0
        self._task: asyncio.Task[None] | None = None

    def ask(self) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._ask())
        return self._task

    def links(self, now: float) -> dict[int, Link]:
        return self._links if now - self._heard < SILENCE else {}

    async def _ask(self) -> None:
        try:
            self._links, self._heard = await self._gateway.links.remote(self._session), time.monotonic()
        except RayError:
            self._links = {}
