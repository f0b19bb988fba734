"""The actor that owns one world."""

import asyncio
import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ray.actor import ActorHandle
from ray.exceptions import RayError

from agora_ray.actors.channels import Feed, Line
from agora_ray.actors.renderer import Audience, Order, Viewer
from agora_ray.actors.simulation import Ticks
from agora_ray.actors.worker import Worker
from agora_ray.sessions.clock import Clock
from agora_ray.sessions.gallery import Gallery
from agora_ray.sessions.inputs import SILENCE, Controls
from agora_ray.sessions.saves import open_world, save_world
from agora_ray.sessions.seats import Link, Player, Seats
from agora_ray.world.prefix import TICKS_PER_UPDATE
from agora_ray.world.rules import Rules
from agora_ray.world.state import SEATS, State

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle

GATEWAY_WAIT = 0.02  # Seconds. Controls that take longer count towards the next update.

logger = logging.getLogger(__name__)


class Wiring(NamedTuple):
    """Who plays in a session, and the workers that serve it, by name."""

    roster: dict[int, Player]
    simulation: str | None
    renderers: dict[int, str]  # By seat.
    gateways: frozenset[str] | None  # None in a script's session, which has no use for them.


class SessionActor(Worker[Rules]):
    """It starts blank, so that a spare can be kept ready. After `open` and `wire`, either `run` it or `step` it."""

    def __init__(self, detached: bool) -> None:
        super().__init__(detached)
        self._id, self._version, self._wiring = "", -1, Wiring({}, None, {}, frozenset())
        self._actors: Mapping[str, ActorHandle] = {}
        self._feeds: dict[str, Feed] = {}
        self._feed_numbers: dict[int, int] = {}
        self._gallery = Gallery()
        self._lines: dict[str, Line] = {}
        self._stepping = asyncio.Lock()
        self._running: asyncio.Task[None] | None = None

    async def open(
        self, session: str, bundle: str, seed: int, environment: str | None, saved: dict[str, Any] | None = None
    ) -> None:
        self._rules = rules = self._loaded[bundle]
        self._state, players = open_world(rules.spec, saved) if saved else (rules.new_world(seed, environment), {})
        self._id, self._bundle, self._seats = session, bundle, Seats(rules, players)
        self._clock = Clock(TICKS_PER_UPDATE / rules.spec.tick_rate, time.monotonic())

    async def wire(self, version: int, wiring: Wiring, actors: Mapping[str, ActorHandle]) -> None:
        """Calls may overtake each other, so the highest version stands."""
        if version <= self._version:
            return
        old, self._version, self._wiring, self._actors = self._wiring, version, wiring, actors
        changed = {seat for seat, name in wiring.renderers.items() if old.renderers.get(seat) != name}
        self._feed_numbers |= dict.fromkeys(changed, version)
        if wiring.simulation != old.simulation:  # Whatever waits for the old one might wait for ever.
            self._feeds = {}
            if self._running:
                self._running.cancel()
                self._running = asyncio.create_task(self._run())
        self._feeds = {name: self._feeds.get(name) or Feed(actors[name]) for name in set(wiring.renderers.values())}
        self._lines = {name: self._lines.get(name) or Line(actors[name], self._id) for name in wiring.gateways or ()}
        if wiring.gateways is None:
            self._seats.fill(self._state, wiring.roster)

    async def state(self) -> bytes:
        return self._state.to_bytes()

    async def run(self) -> None:
        """Starts the clock."""
        self._running = self._running or asyncio.create_task(self._run())

    async def hand_over(self) -> dict[str, Any]:
        """Stops the clock, after the update under way, and returns the world."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SILENCE), self._stepping:
                pass
        if self._running:
            self._running.cancel()
            self._running = None
        return save_world(self._state, self._seats.players)

    async def step(self, controls: dict[int, Controls], render: bool) -> tuple[bytes, int, dict[int, np.ndarray]]:
        """One update. Returns the new world, the number of its first new event, and each seat's frames."""
        async with self._stepping:
            first_event, renderers = int(self._state.event_count[0]), self._wiring.renderers
            self._seats.hold(self._state, controls)
            ticks = self._advance()
            groups = {name: [seat for seat in renderers if renderers[seat] == name] for name in renderers.values()}
            drawing: list[tuple[list[int], Any]] = [
                (seats, self._actors[name].draw.remote(ticks, self._id, seats))
                for name, seats in groups.items()
                if render
            ]
            self._commit(await ticks)
            frames = {seat: clip for seats, clips in drawing for seat, clip in zip(seats, await clips, strict=True)}
            return self._state.to_bytes(), first_event, frames

    def _prepare(self, bundle: "Bundle") -> Rules:
        return Rules(bundle.spec, copy.deepcopy(bundle.levels))  # Or they would pin the weights in Ray's store.

    def _busy_seconds(self) -> float:
        return math.inf if self._running and self._running.done() else 0.0  # Only an error ends the clock's task.

    def _tell(self) -> tuple[str, dict[str, Any]] | None:
        return (self._id, save_world(self._state, self._seats.players)) if self._id else None

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(self._clock.wait(time.monotonic()))
            beat = self._clock.beat(time.monotonic())
            if self._lines:
                await asyncio.wait([line.ask() for line in self._lines.values()], timeout=GATEWAY_WAIT)
            roster = self._wiring.roster
            links = {
                seat: (name, link)
                for name, line in self._lines.items()
                for seat, link in line.links(time.monotonic()).items()
                if seat >= SEATS or (seat in roster and roster[seat].id == link.player)
            }
            # With no player connected, the world waits for them.
            if self._wiring.simulation and (links.keys() & roster or self._wiring.gateways is None):
                try:
                    async with self._stepping:
                        await self._update(beat, links)
                except RayError as error:
                    logger.warning("An update was not simulated: %s", error)
                    await asyncio.sleep(SILENCE)

    async def _update(self, beat: int, links: dict[int, tuple[str, Link]]) -> None:
        wiring = self._wiring
        self._seats.fill(self._state, wiring.roster)
        self._seats.steer(self._state, {seat: link for seat, (_, link) in links.items() if seat < SEATS})

        # Renderers get the reference, not the result: Ray starts them the moment that the simulation has it.
        ticks, names = self._advance(), {seat: player.name for seat, player in wiring.roster.items()}
        audiences = self._audiences(links)
        for name, feed in self._feeds.items():
            own = [audience for audience in audiences if wiring.renderers[audience.seat] == name]
            feed.offer(ticks, Order(self._id, beat, names, own))
        self._commit(await ticks)

    def _audiences(self, links: dict[int, tuple[str, Link]]) -> list[Audience]:
        """A connection whose link is full sits the update out, and a view that nobody wants is not painted."""
        feeds = {seat: self._feed_numbers[seat] for seat in self._wiring.renderers.keys() & self._wiring.roster}
        wishes = {link.connection: link.controls.watch for place, (_, link) in links.items() if place >= SEATS}
        following, viewers = self._gallery.follow(wishes, feeds), defaultdict[int, list[Viewer]](list)
        for place, (gateway, link) in links.items():
            seat, _, feed = following.get(link.connection) or (place, 0, feeds.get(place, 0))
            if seat in feeds and link.demand.kbps:
                viewers[seat].append(Viewer(gateway, link.connection, feed, link.demand, link.controls.seq, link.times))
        return [
            Audience(seat, feeds[seat], links[seat][1].connection if seat in links else None, own)
            for seat, own in viewers.items()
        ]

    def _advance(self) -> Any:
        assert self._wiring.simulation
        return self._actors[self._wiring.simulation].advance.remote(self._bundle, self._state.to_bytes())

    def _commit(self, ticks: Ticks) -> None:
        self._state = State.from_bytes(self._rules.spec, ticks.states)[TICKS_PER_UPDATE - 1]
