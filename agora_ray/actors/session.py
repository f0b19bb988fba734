"""The actor that owns one world."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from ray.actor import ActorHandle
from ray.exceptions import RayError

from agora_ray.actors.renderer import Order, Viewer
from agora_ray.actors.simulation import Ticks
from agora_ray.sessions.clock import Clock
from agora_ray.sessions.inputs import SILENCE, Controls
from agora_ray.sessions.seats import Link, Player, Seats
from agora_ray.world.levels import Level
from agora_ray.world.prefix import TICKS_PER_UPDATE
from agora_ray.world.rules import Rules
from agora_ray.world.spec import Spec
from agora_ray.world.state import State

GATEWAY_WAIT = 0.02  # Seconds. Controls that take longer count towards the next update.

logger = logging.getLogger(__name__)


class _Feed:
    """Keeps one update in flight to a renderer. Of those that come meanwhile, only the newest follows it."""

    def __init__(self, renderer: ActorHandle) -> None:
        self._renderer = renderer
        self._next: tuple[Any, Order] | None = None
        self._task: asyncio.Task[None] | None = None

    def offer(self, ticks: Any, order: Order) -> None:
        self._next = (ticks, order) if order.viewers else None
        if self._next and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._send())

    async def _send(self) -> None:
        while self._next:
            arguments, self._next = self._next, None
            try:
                await self._renderer.stream.remote(*arguments)
            except RayError as error:
                logger.warning("An update was not rendered: %s", error)
                await asyncio.sleep(SILENCE)


class SessionActor:
    """It starts blank, so that a spare can be kept ready. After `open`, either `run` it or `step` it."""

    def __init__(
        self, spec: Spec, levels: Sequence[Level], simulation: ActorHandle, renderers: Sequence[ActorHandle]
    ) -> None:
        self._rules, self._simulation, self._renderers = Rules(spec, levels), simulation, renderers
        self._id, self._state, self._seats = "", State.empty(spec), Seats(self._rules)
        self._roster: dict[int, Player] = {}
        self._roster_version = -1
        self._links: dict[int, Link] = {}
        self._links_time = 0.0
        self._stepping = asyncio.Lock()

    async def open(self, session: str, seed: int, environment: str | None, roster: dict[int, Player]) -> None:
        self._id, self._state = session, self._rules.new_world(seed, environment)
        await self.seat(0, roster)
        self._seats.fill(self._state, self._roster)

    async def seat(self, version: int, roster: dict[int, Player]) -> None:
        """Takes effect at the next update. Calls may overtake each other, so the highest version stands."""
        if version > self._roster_version:
            self._roster_version, self._roster = version, roster

    async def state(self) -> bytes:
        return self._state.to_bytes()

    async def run(self, gateway: ActorHandle | None) -> None:
        """Advances in real time until the actor is killed."""
        clock = Clock(TICKS_PER_UPDATE / self._rules.spec.tick_rate, time.monotonic())
        feeds = [_Feed(renderer) for renderer in self._renderers]
        asking: asyncio.Task[None] | None = None
        while True:
            await asyncio.sleep(clock.wait(time.monotonic()))
            beat = clock.beat(time.monotonic())
            if gateway:
                if asking is None or asking.done():
                    asking = asyncio.create_task(self._ask_for_links(gateway))
                await asyncio.wait([asking], timeout=GATEWAY_WAIT)
            try:
                await self._update(beat, feeds)
            except RayError as error:
                logger.warning("An update was not simulated: %s", error)
                await asyncio.sleep(SILENCE)

    async def step(self, controls: dict[int, Controls], render: bool) -> tuple[bytes, int, dict[int, np.ndarray]]:
        """One update. Returns the new world, the number of its first new event, and each seat's frames."""
        async with self._stepping:
            first_event = int(self._state.event_count[0])
            self._seats.hold(self._state, controls)
            ticks: Any = self._simulation.advance.remote(self._state.to_bytes())
            drawing = [
                (seats, renderer.draw.remote(ticks, self._id, seats))
                for index, renderer in enumerate(self._renderers)
                if render and (seats := [seat for seat, player in self._roster.items() if player.renderer == index])
            ]
            self._commit(await ticks)
            frames = {seat: clip for seats, clips in drawing for seat, clip in zip(seats, await clips, strict=True)}
            return self._state.to_bytes(), first_event, frames

    async def _ask_for_links(self, gateway: ActorHandle) -> None:
        try:
            self._links = await gateway.links.remote(self._id)
            self._links_time = time.monotonic()
        except RayError:
            self._links = {}

    async def _update(self, beat: int, feeds: list[_Feed]) -> None:
        roster, heard = self._roster, self._links if time.monotonic() - self._links_time < SILENCE else {}
        links = {seat: link for seat, link in heard.items() if seat in roster and roster[seat].id == link.player}
        self._seats.fill(self._state, roster)
        self._seats.steer(self._state, links)

        # Renderers get the reference, not the result: Ray starts them the moment that the simulation has it.
        ticks: Any = self._simulation.advance.remote(self._state.to_bytes())
        names = {seat: player.name for seat, player in roster.items()}
        for index, feed in enumerate(feeds):
            viewers = [
                Viewer(link.connection, seat, link.key_frames, link.controls.seq, link.times)
                for seat, link in links.items()
                if roster[seat].renderer == index
            ]
            feed.offer(ticks, Order(beat, names, viewers))
        self._commit(await ticks)

    def _commit(self, ticks: Ticks) -> None:
        self._state = State.from_bytes(self._rules.spec, ticks.states)[TICKS_PER_UPDATE - 1]
