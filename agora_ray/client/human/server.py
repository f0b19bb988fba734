"""Serves one real game in this process, with the routes and the page of a learned one, and without Ray."""

import asyncio
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import uvicorn

from agora_ray.client.human.game import RecordedGame
from agora_ray.errors import ApiError
from agora_ray.server.addresses import is_everywhere
from agora_ray.server.gateway import Gateway
from agora_ray.server.http.routes import create_api
from agora_ray.server.http.serve_internals import limit_uvicorn
from agora_ray.server.http.site import Site
from agora_ray.server.matchmaking.lobby import Lobby, MatchmakingConfig
from agora_ray.server.matchmaking.tickets import SessionRecord, Ticket
from agora_ray.server.matchmaking.tokens import TokenSigner
from agora_ray.server.media.encoder import Broadcast, open_encoder
from agora_ray.server.media.video import Codec, Update
from agora_ray.server.protocol import parse_ticket
from agora_ray.server.session.clock import Clock
from agora_ray.server.session.game_hud import describe_game_view
from agora_ray.server.session.seats import Seats
from agora_ray.server.world_description import describe_world
from agora_ray.world.entities.state import EntityState
from agora_ray.world.view import TICKS_PER_UPDATE, Viewport

_ROOM = "recording"  # Everybody's.


def serve(game: RecordedGame, site: Site, listener: socket.socket, on_episode: Callable[[], None]) -> None:
    """Until a signal stops it. The game runs in this thread, since a window or an OpenGL context belongs to one."""

    async def run() -> None:
        address = listener.getsockname()[0]
        host = _Host(game, site, None if is_everywhere(address) else [address])
        config = uvicorn.Config(create_api(host, site), log_config=None, log_level="critical", access_log=False)
        config.timeout_graceful_shutdown = 1
        limit_uvicorn(config, lambda path: site.access)
        server, playing = uvicorn.Server(config), asyncio.create_task(host.run(on_episode))
        playing.add_done_callback(lambda _: setattr(server, "should_exit", True))
        await server.serve([listener])
        if playing.done():
            playing.result()

    try:
        asyncio.run(run())
    finally:
        game.finish()


class _Host(Gateway):
    """The matchmaker, the session, the renderer and the gateway in one."""

    def __init__(self, game: RecordedGame, site: Site, addresses: list[str] | None) -> None:
        super().__init__(site.config.video, addresses)
        self._game, self._spec, self._seats = game, game.rules.spec, Seats(game.rules)
        config, tokens = MatchmakingConfig(max_spectators=0), TokenSigner(secrets.token_bytes(32))
        self._lobby = Lobby(config, tokens, self._spec.name, "", self._spec.seats)
        self._lobby.capacity = self._spec.seats
        self._broadcasts: dict[str, Broadcast] = {}  # By connection.

    async def call(self, method: str, *arguments: object, seconds: float = 0) -> Any:
        if not (answer := getattr(self, f"_on_{method}", None)):
            raise ApiError(404, "not_found", "a server that records has no such route")
        return await answer(*arguments)

    async def run(self, on_episode: Callable[[], None]) -> None:
        game, clock = self._game, Clock(TICKS_PER_UPDATE / self._spec.tick_rate, time.monotonic())
        while True:
            await asyncio.sleep(max(clock.wait(time.monotonic()), 0.002))  # A slow game must not starve the video.
            number, written = clock.advance(time.monotonic()), game.written
            present = self.take_report().present
            idle = {each.player: each.idle for each in present if each.idle is not None}
            self._lobby.update(self._spec.seats, idle, time.time())
            self._lobby.take_changes()
            seated = {ticket.connection for ticket in self._lobby.seated.values()}
            await self.dismiss([each.connection for each in present if each.connection not in seated], [])
            if not seated and game.is_under_way:
                game.begin()
            for session in list(self._lobby.sessions.values()):
                await self._update(session, number)
            if game.written > written:
                on_episode()

    async def _update(self, session: SessionRecord, number: int) -> None:
        game, spec, clients = self._game, self._game.rules.spec, await self.poll(session.id)
        if any(client.has_picture for client in clients.values()):
            self._seats.steer(game.state, clients)
            ticks, clips = game.update(clients.keys())
        else:  # Nothing is recorded until somebody sees the game.
            ticks, clips = EntityState.join([game.state] * TICKS_PER_UPDATE), game.views(clients.keys())
        names = {seat: player.name for seat, player in session.players.items()}
        opener, old = partial(open_encoder, spec.view, spec.tick_rate, self._video, False), self._broadcasts
        self._broadcasts = {each.connection: old.get(each.connection) or Broadcast(opener) for each in clients.values()}
        for (seat, client), clip in zip(clients.items(), clips, strict=True):
            if client.demand.kbps:
                name, first = client.connection, number * TICKS_PER_UPDATE
                frames = self._broadcasts[name].encode(list(clip), first, {name: client.demand}, name, time.monotonic())
                state = describe_game_view(spec, ticks, seat, names) | {"ack": client.controls.seq, "map": None}
                await self.deliver([Update(name, frames[name], state, client.times, {})])

    async def _on_health(self) -> None:
        pass

    async def _on_world(self, public_url: str | None) -> dict[str, Any]:
        world = describe_world(self._spec, Viewport(self._game.rules.spec.view), public_url)
        return world | {"recording": True, "map": world["map"] | {"size": 0}}

    async def _on_submit(self, ticket_id: str, body: bytes, address: str) -> dict[str, Any]:
        request = replace(parse_ticket(body, self._spec), room=_ROOM)
        return self._lobby.describe(self._lobby.submit(ticket_id, request, time.time(), address))

    async def _on_ticket(self, ticket_id: str, cancel: bool) -> dict[str, Any]:
        ticket = self._lobby.poll(ticket_id, time.time())
        if cancel:
            self._lobby.cancel(ticket, time.time())
        return self._lobby.describe(ticket)

    async def _on_connect(self, token: str, session: str, seat: int, offer: str, client: str) -> tuple[str, str]:
        ticket = self._lobby.authenticate(token, session, seat, time.time())
        assert ticket.claim
        connection, answer = await self.accept(ticket.claim, offer)
        self._connect(self._lobby.authenticate(token, session, seat, time.time()), connection, client)
        return connection, answer

    async def _on_accept_websocket(
        self, token: str, session: str, seat: int, codec: Codec, client: str
    ) -> tuple[str, SimpleNamespace]:
        """With what the relay takes for a gateway's handle."""
        ticket = self._lobby.authenticate(token, session, seat, time.time())
        assert ticket.claim
        self._connect(ticket, connection := self.open_websocket(ticket.claim, codec), client)

        def remote(method: Callable[..., Any]) -> SimpleNamespace:
            return SimpleNamespace(remote=lambda *arguments: asyncio.ensure_future(method(*arguments)))

        return connection, SimpleNamespace(pull=remote(self.pull), push=remote(self.push), dismiss=remote(self.dismiss))

    def _connect(self, ticket: Ticket, connection: str, client: str) -> None:
        ticket.connection, ticket.client = connection, client
        self._lobby.connect(ticket, time.time())
