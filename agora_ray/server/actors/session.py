"""The actor that owns one world and runs its loop: poll the gateways, simulate, and ask for views."""

import asyncio
import copy
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from ray.actor import ActorHandle
from ray.exceptions import RayError

from agora_ray.errors import AgoraError, ApiError
from agora_ray.server.messages import Audience, ClientStatus, RenderRequest, Ticks, Viewer, Wiring
from agora_ray.server.session.clock import Clock
from agora_ray.server.session.inputs import SILENCE, check_slot, parse_action
from agora_ray.server.session.saves import open_world, save_world
from agora_ray.server.session.script_inputs import ScriptInputs, Transition
from agora_ray.server.session.seats import Seats, Spectators
from agora_ray.server.session.worker_calls import GatewayPoller, RenderCalls
from agora_ray.server.worker import Worker
from agora_ray.world.directing import edited
from agora_ray.world.steering import steering_of
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnyRules, join_states, rules_of, state_from_bytes

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle

GATEWAY_WAIT = 0.02  # Seconds. Controls that take longer count towards the next update.

ClientsBySeat = dict[int, tuple[str, ClientStatus]]  # Each with the name of its gateway.

logger = logging.getLogger(__name__)


class SessionActor(Worker[AnyRules]):
    """It starts without a world, so that a spare can be kept ready. Then `open`, `wire` and `run` it."""

    def __init__(self, detached: bool) -> None:
        super().__init__(detached)
        self._id = ""
        self._assignment = Wiring({}, None, {}, frozenset())
        self._version = -1  # Of the assignment.
        self._actors: Mapping[str, ActorHandle] = {}
        self._renderers: dict[str, RenderCalls] = {}
        self._gateways: dict[str, GatewayPoller] = {}
        self._generations: dict[int, int] = {}  # By seat: the version at which it got its renderer.
        self._spectators = Spectators()
        self._script_inputs = ScriptInputs()
        self._acks: dict[str, int | None] = {}  # By connection: the `seq` that the last update applied.
        self._updated = asyncio.Event()
        self._stepping = asyncio.Lock()
        self._running: asyncio.Task[None] | None = None

    async def open(
        self, session: str, bundle: str, seed: int, environment: str | None, saved: dict[str, Any] | None = None
    ) -> None:
        self._rules = rules = self._loaded[bundle]
        self._state, players = open_world(rules.spec, saved) if saved else (rules.new_world(seed, environment), {})
        self._id, self._bundle = session, bundle
        self._seats = Seats(rules, players)
        self._clock = Clock(TICKS_PER_UPDATE / rules.spec.tick_rate, time.monotonic())

    async def wire(self, version: int, assignment: Wiring, actors: Mapping[str, ActorHandle]) -> None:
        """Sets the players and the workers. Calls may overtake each other, so the highest version wins."""
        if version <= self._version:
            return
        old, self._assignment = self._assignment, assignment
        self._version = version
        self._actors = actors
        self._generations |= {seat: version for seat, _ in assignment.renderers.items() - old.renderers.items()}
        if assignment.simulation != old.simulation:  # Whatever waits for the old one might wait for ever.
            self._renderers = {}
            if self._running:
                self._running.cancel()
                self._running = asyncio.create_task(self._run())
        renderers, gateways = set(assignment.renderers.values()), assignment.gateways or ()
        self._renderers = {name: self._renderers.get(name) or RenderCalls(actors[name]) for name in renderers}
        self._gateways = {name: self._gateways.get(name) or GatewayPoller(actors[name], self._id) for name in gateways}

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

    async def poll_script(
        self, session: str, drives: bool, script: str, actions: list[Any], since: int | None, wait: bool
    ) -> dict[str, Any]:
        """Takes a script's actions, by slot. Returns the updates after tick `since`, or without `wait` the world."""
        with self._script_call(session):
            controls = {
                check_slot(slot, self._rules.spec): parse_action(action, self._rules.spec) for slot, action in actions
            }
        self._script_inputs.receive(script, controls, drives, time.monotonic())
        if not wait:
            names = [[seat, player.name] for seat, player in self._seats.players.items()]
            return {"world": save_world(self._state, {}), "names": names}
        if not self._script_inputs.since(since):
            self._updated.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._updated.wait(), SILENCE / 2)
        return {"passages": [transition.pack() for transition in self._script_inputs.since(since)]}

    async def edit(self, session: str, edit: str, arguments: list[Any]) -> dict[str, Any]:
        async with self._stepping:
            with self._script_call(session):
                self._state, slot = edited(self._rules, self._state, edit, arguments)
        return {"slot": slot}

    @contextmanager
    def _script_call(self, session: str) -> Iterator[None]:
        if session != self._id or not self._running:
            raise ApiError(503, "unavailable", "this session is being moved: try again shortly")
        try:
            yield
        except (AgoraError, TypeError, ValueError) as error:
            raise ApiError(400, "bad_script", str(error)) from None

    def _prepare(self, bundle: "Bundle") -> AnyRules:
        return rules_of(bundle.spec, copy.deepcopy(bundle.levels))  # A view would pin the weights in Ray's store.

    def _busy_seconds(self) -> float:
        return math.inf if self._running and self._running.done() else 0.0  # Only an error ends the clock's task.

    def _failure(self) -> str | None:
        if self._running and self._running.done() and not self._running.cancelled():
            return repr(self._running.exception())
        return None

    def _details(self) -> tuple[str, dict[str, Any]] | None:
        return (self._id, save_world(self._state, self._seats.players)) if self._id else None

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(self._clock.wait(time.monotonic()))
            number = self._clock.advance(time.monotonic())
            clients = await self._poll_gateways()
            if not self._assignment.simulation:
                continue
            players = {seat: client for seat, (_, client) in clients.items() if seat < self._rules.spec.first_agent}
            scripted = self._assignment.gateways is None or self._script_inputs.driven(time.monotonic())
            # Nobody can react to a monster that they cannot see, so the world waits until a player has a picture.
            if scripted or any(player.has_picture for player in players.values()):
                try:
                    async with self._stepping:
                        await self._update(number, clients, players)
                except RayError as error:
                    logger.warning("An update was not simulated: %s", error)
                    await asyncio.sleep(SILENCE)
            elif players:  # Send the world as it stands. The first frame that a player confirms starts it again.
                self._seats.fill(self._state, self._assignment.roster)
                still = join_states([self._state] * TICKS_PER_UPDATE)
                self._render(number, Ticks(self._bundle, still.to_bytes(), 0.0), clients)

    async def _poll_gateways(self) -> ClientsBySeat:
        """The spectators, and the players who still hold their seats."""
        if self._gateways:
            await asyncio.wait([gateway.poll() for gateway in self._gateways.values()], timeout=GATEWAY_WAIT)
        roster = self._assignment.roster
        return {
            seat: (name, client)
            for name, gateway in self._gateways.items()
            for seat, client in gateway.clients(time.monotonic()).items()
            if seat >= self._rules.spec.first_agent or (seat in roster and roster[seat].id == client.player)
        }

    async def _update(self, number: int, clients: ClientsBySeat, players: dict[int, ClientStatus]) -> None:
        assert self._assignment.simulation
        now = time.monotonic()
        self._seats.fill(self._state, self._assignment.roster)
        before = self._state.copy() if self._script_inputs.is_polled(now) else None
        self._seats.steer(self._state, players)
        held = {slot: controls for slot, controls in self._script_inputs.held(now).items() if slot not in players}
        self._seats.hold(self._state, held)

        # Renderers get the object ref, not the result, so Ray starts them the moment that the simulation has it.
        simulation = self._actors[self._assignment.simulation]
        ticks: Any = simulation.advance.remote(self._bundle, self._state.to_bytes(), tuple(held))
        self._acks = {client.connection: client.controls.seq for _, client in clients.values()}
        self._render(number, ticks, clients)
        states = state_from_bytes(self._rules.spec, (await ticks).states)
        if before is not None:
            steered = np.isin(np.arange(self._rules.spec.slots), [*range(self._rules.spec.first_agent), *held])[None]
            self._script_inputs.record(
                Transition(before, steering_of(self._rules.spec, self._state, steered), states.copy())
            )
            self._updated.set()
        self._state = states[TICKS_PER_UPDATE - 1]

    def _render(self, number: int, ticks: Any, clients: ClientsBySeat) -> None:
        names = {seat: player.name for seat, player in self._assignment.roster.items()}
        audiences = self._audiences(clients)
        for name, renderer in self._renderers.items():
            own = [audience for audience in audiences if self._assignment.renderers[audience.seat] == name]
            renderer.offer(ticks, RenderRequest(self._id, number, names, own))

    def _audiences(self, clients: ClientsBySeat) -> list[Audience]:
        """A congested connection skips the update, and a view that nobody wants is not rendered."""
        rendered = self._assignment.renderers.keys() & self._assignment.roster
        generations = {seat: self._generations[seat] for seat in rendered}
        requests = {
            client.connection: client.controls.watch
            for seat, (_, client) in clients.items()
            if seat >= self._rules.spec.first_agent
        }
        following = self._spectators.follow(requests, generations)
        viewers: dict[int, list[Viewer]] = defaultdict(list)  # By the seat whose view they get.
        for seat, (gateway, client) in clients.items():
            generation = generations.get(seat, 0)
            if client.connection in following:
                seat, _, generation = following[client.connection]
            if seat in generations and client.demand.kbps:
                ack = self._acks.get(client.connection)
                viewers[seat].append(Viewer(gateway, client.connection, generation, client.demand, ack, client.times))
        players = {seat: client.connection for seat, (_, client) in clients.items()}
        return [Audience(seat, generations[seat], players.get(seat), own) for seat, own in viewers.items()]
