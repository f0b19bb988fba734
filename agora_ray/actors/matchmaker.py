"""The actor behind the HTTP routes. It starts all the others."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError

from agora_ray.actors.calls import ask
from agora_ray.actors.config import Config
from agora_ray.actors.gateway import GatewayActor
from agora_ray.actors.placement import ON_HEAD, Pool, spawn
from agora_ray.protocol import Refusal, describe_world, parse_ticket
from agora_ray.sessions.matchmaking import Lobby, Table
from agora_ray.sessions.seats import Player
from agora_ray.sessions.tokens import Tokens
from agora_ray.world.state import State

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle

SWEEP_SECONDS = 1
ORPHAN_SECONDS = 60  # A detached matchmaker ends once no Serve replica has checked on it for this long.

logger = logging.getLogger(__name__)


@dataclass
class _World:
    actor: ActorHandle
    roster: dict[int, Player]
    version: int = 0
    task: asyncio.Task[None] | None = None


class MatchmakerActor:
    """Each request changes the lobby, and then `_reconcile` makes the actors match it."""

    def __init__(self, bundle: "Bundle", config: Config, addresses: Sequence[str] | None, detached: bool) -> None:
        """Peers bind `addresses`, or all of the head node's."""
        self._spec, self._bundle_id, self._detached = bundle.spec, bundle.id, detached
        self._gateway = spawn(GatewayActor, bundle.spec, config.video, addresses, max_restarts=-1, resources=ON_HEAD)
        self._pool = Pool(bundle, config.pool, config.video, self._gateway)
        self._spare = self._pool.new_session()
        tokens = Tokens(secrets.token_bytes(32))
        self._lobby = Lobby(config.matchmaking, tokens, bundle.spec.environments[0], len(self._pool.renderers))
        self._worlds: dict[str, _World] = {}
        self._with_peers: set[str] = set()
        self._connected: set[str] = set()
        self._totals: Counter[str] = Counter()
        self._checked = time.monotonic()
        self._warming = asyncio.create_task(self._warm())
        self._sweeping = asyncio.create_task(self._sweep())

    async def ready(self) -> None:
        """Returns once the models are warm, or raises what stopped them."""
        await asyncio.shield(self._warming)

    async def check(self) -> None:
        self._checked = time.monotonic()

    async def health(self) -> None:
        self._places()

    async def world(self, public_url: str | None) -> dict[str, Any]:
        return describe_world(self._spec, self._places()[1]["view"], public_url)

    async def submit(self, body: bytes) -> dict[str, Any]:
        request = parse_ticket(body, self._spec)
        self._places()
        ticket = self._lobby.submit(request, time.time())
        self._reconcile()
        return self._lobby.describe(ticket)

    async def ticket(self, ticket_id: str, cancel: bool) -> dict[str, Any]:
        ticket = self._lobby.find(ticket_id, time.time())
        if cancel:
            self._lobby.cancel(ticket, time.time())
            self._reconcile()
        return self._lobby.describe(ticket)

    async def connect(self, token: str, session: str, seat: int, offer: str) -> tuple[str, str]:
        """Returns the connection's id and the SDP answer."""
        claim = self._lobby.holder(token, session, seat, time.time()).claim
        assert claim
        try:
            connection, answer = await ask(self._gateway.accept.remote(claim, offer), 10)
            # The seat may have been given up meanwhile.
            self._lobby.connect(self._lobby.holder(token, session, seat, time.time()), connection, time.time())
            return connection, answer
        finally:
            self._with_peers.add(claim.player)
            self._reconcile()

    async def leave(self, token: str, session: str, seat: int, connection: str) -> None:
        ticket = self._lobby.holder(token, session, seat, time.time())
        if ticket.connection != connection:
            raise Refusal(404, "no_connection", "that is not the seat's connection: use the newest `Location`")
        self._lobby.cancel(ticket, time.time())
        self._reconcile()

    async def sessions(self) -> dict[str, Any]:
        simulation, *renderers = self._places()
        return {
            "sessions": await asyncio.gather(*map(self._describe, list(self._lobby.tables.values()))),
            "queued": len(self._lobby.queue),
            "capacity": self._lobby.capacity,
            "bundle": self._bundle_id,
            "simulation": simulation,
            "renderers": renderers,
        }

    async def figures(self) -> dict[str, int]:
        """At most a sweep old."""
        lobby = self._lobby
        now = {"sessions": len(lobby.tables), "seats_taken": len(lobby.seated()), "seats": lobby.capacity}
        return dict(self._totals) | now | {"players": len(self._connected), "queued": len(lobby.queue)}

    def _places(self) -> list[dict[str, Any]]:
        if not self._warming.done():
            raise Refusal(503, "starting", "the models are warming up: try again shortly")
        if self._warming.exception():
            raise Refusal(503, "broken", "the models failed to start: see the server's log")
        return self._warming.result()

    async def _warm(self) -> list[dict[str, Any]]:
        await asyncio.gather(self._gateway.sweep.remote(), self._spare.state.remote())
        return await asyncio.gather(*self._pool.describe())

    async def _sweep(self) -> None:
        while not self._detached or time.monotonic() - self._checked < ORPHAN_SECONDS:
            await asyncio.sleep(SWEEP_SECONDS)
            # A gateway that is slow to answer says nothing about who has left.
            with suppress(Refusal):
                self._connected, self._totals = await ask(self._gateway.sweep.remote())
            self._lobby.sweep(self._connected, time.time())
            self._reconcile()
        ray.kill(ray.get_runtime_context().current_actor)

    def _reconcile(self) -> None:
        if left := self._with_peers - self._lobby.seated():
            self._with_peers -= left
            self._gateway.drop.remote(left)
        for session in self._worlds.keys() - self._lobby.tables.keys():
            ray.kill(self._worlds.pop(session).actor)
        for table in self._lobby.tables.values():
            world, roster = self._worlds.get(table.id), table.roster()
            if world is None and table.played:
                world = self._worlds[table.id] = _World(self._spare, roster)
                world.task = asyncio.create_task(self._host(table, world.actor, roster))
                self._spare = self._pool.new_session()
            elif world and world.roster != roster:
                world.roster, world.version = roster, world.version + 1
                world.actor.seat.remote(world.version, roster)

    async def _host(self, table: Table, actor: ActorHandle, roster: dict[int, Player]) -> None:
        try:
            await actor.open.remote(table.id, secrets.randbits(32), table.environment, roster)
            await actor.run.remote(self._gateway)
        except RayError as error:
            if table.id in self._lobby.tables:
                logger.error("Session %s was lost: %s", table.id, error)
                self._lobby.close(table.id, time.time())
                self._reconcile()

    async def _describe(self, table: Table) -> dict[str, Any]:
        players = [
            {
                "seat": seat,
                "name": ticket.player.name if ticket.player else ticket.request.name,
                "connected": bool(ticket.player and ticket.player.id in self._connected),
                "renderer": ticket.player.renderer if ticket.player else None,
            }
            for seat, ticket in sorted(table.seats.items())
        ]
        tick: int | None = 0
        environment = table.environment
        if world := self._worlds.get(table.id):
            try:
                state = State.from_bytes(self._spec, await ask(world.actor.state.remote(), 5))
                tick, environment = int(state.tick[0]), self._spec.environments[state.environment[0]]
            except Refusal:
                tick = None
        return {"id": table.id, "private": table.private, "environment": environment, "tick": tick, "players": players}
