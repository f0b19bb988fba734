"""The calls that scripts make to a server. Arguments and answers are JSON, so they can travel by Ray or by HTTP."""

import inspect
import secrets
import time
import zlib
from typing import Any

from agora_ray.errors import AgoraError, ApiError
from agora_ray.ray_utils.calls import ask
from agora_ray.server.control.controller import Controller
from agora_ray.server.control.status import describe_session
from agora_ray.server.matchmaking.tickets import SessionRecord, Ticket
from agora_ray.server.protocol import TicketRequest, check_ticket
from agora_ray.server.session.saves import open_world, save_world
from agora_ray.world.worlds import check_states

_CALLS = ("about", "host", "seat", "leave", "poll_script", "edit")
REPEATABLE_CALLS = ("about", "leave", "poll_script")  # The others would add a second world, seat or body.


class ScriptApi:
    """The names of the calls and of their arguments are the wire format. `session` and `tickets` are ids."""

    def __init__(self, controller: Controller, urls: dict[str, str | None]) -> None:
        self._controller, self._urls = controller, urls
        self._lobby, self._spec = controller.lobby, controller.spec

    async def dispatch(self, call: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            method = getattr(self, call if call in _CALLS else "")
            inspect.signature(method).bind(**arguments)
        except (AttributeError, TypeError):
            raise ApiError(400, "bad_script", "the script and the server need the same version of agora-ray") from None
        return await method(**arguments)

    async def about(self) -> dict[str, Any]:
        running = (record for record in self._lobby.sessions.values() if record.worker)
        sessions = [describe_session(self._controller, record, set()) | {"room": record.room} for record in running]
        game = {"game": self._spec.name, "spec": self._spec.id, "large": self._spec.large}
        return {**game, "bundle": self._lobby.bundle, "sessions": sessions, **self._urls}

    async def host(self, world: dict[str, Any], names: list[str | None]) -> dict[str, Any]:
        """Continues a script's world in a private room. The script keeps the seats that it held."""
        spec = self._spec
        try:
            state, _ = open_world(spec, world)
            check_states(spec, state)
        except (AgoraError, KeyError, TypeError, ValueError, zlib.error):
            raise ApiError(400, "bad_script", f"that is not a world of {spec.name}") from None
        seats = [seat for seat in range(spec.first_agent) if state.seated[0, seat]]
        requests = {seat: check_ticket(TicketRequest(names[seat]), spec) for seat in seats}
        self._controller.writer.check_store()
        self._lobby.check_capacity(len(seats))
        now = time.time()
        room = TicketRequest(room=secrets.token_urlsafe(12), environment=spec.environments[state.environment[0]])
        record = self._lobby.create_session(room, now)
        tickets = [self._lobby.seat_script(record, request, seat, now) for seat, request in requests.items()]
        self._lobby.keep_alive(record, [], keep=True, now=now)
        self._controller.session_manager.save(record.id, save_world(state, record.players))
        return await self._commit(record, tickets)

    async def seat(self, session: str, name: str | None, kind: str | None) -> dict[str, Any]:
        record = self._find(session)
        request = check_ticket(TicketRequest(name, kind=kind), self._spec)
        if len(record.seats) >= self._lobby.seats:
            raise ApiError(409, "full", f"this session is full: it seats {self._lobby.seats}")
        self._controller.writer.check_store()
        self._lobby.check_capacity(1)
        return await self._commit(record, [self._lobby.seat_script(record, request, record.free_seat(), time.time())])

    async def leave(self, tickets: list[str]) -> dict[str, Any]:
        for ticket in filter(None, map(self._lobby.seated.get, tickets)):
            self._lobby.cancel(ticket, time.time())
        self._controller.wake()
        return {}

    async def poll_script(self, session: str, tickets: list[str], keep: bool, call: dict[str, Any]) -> dict[str, Any]:
        """The script's heartbeat. `call` goes on to the session's actor, with the script's inputs."""
        kept = self._lobby.keep_alive(self._find(session), tickets, keep, time.time())
        answer = await ask(self._actor(session).poll_script.remote(session, keep or bool(kept), **call), 5)
        return answer | {"kept": kept}

    async def edit(self, session: str, edit: str, arguments: list[Any]) -> dict[str, Any]:
        return await ask(self._actor(session).edit.remote(session, edit, arguments), 5, repeatable=False)

    async def _commit(self, record: SessionRecord, tickets: list[Ticket]) -> dict[str, Any]:
        self._controller.wake()
        try:
            await self._controller.writer.flush()
        except ApiError:  # The script is not told of the seats, so it would not give them back.
            await self.leave([ticket.id for ticket in tickets])
            raise
        seats = [[ticket.claim.seat, ticket.id] for ticket in tickets if ticket.claim]
        return {"session": record.id, "room": record.room, "seats": seats}

    def _find(self, session: str) -> SessionRecord:
        if session not in self._lobby.sessions:
            raise ApiError(410, "session_gone", "this session has ended: `cluster.sessions()` lists the live ones")
        return self._lobby.sessions[session]

    def _actor(self, session: str) -> Any:
        actor = self._controller.supervisor.handles.get(self._find(session).worker or "")
        if actor is None:
            raise ApiError(503, "unavailable", "this session is being moved: try again shortly")
        return actor
