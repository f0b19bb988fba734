"""Queues tickets, assigns them seats in sessions (`Lobby._assign_seats`), and expires both."""

import itertools
import secrets
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from agora_ray.errors import ApiError
from agora_ray.server.matchmaking.fairness import NoShows, ticket_to_drop
from agora_ray.server.matchmaking.tickets import Cause, SessionRecord, StoredTicket, Ticket, new_ticket_id, records_of
from agora_ray.server.matchmaking.tokens import Claim, TokenSigner
from agora_ray.server.protocol import TicketRequest
from agora_ray.validation import build, check_fields
from agora_ray.world.spec import LARGE_SEATS, SEATS

MAX_ENDED_TICKETS = 4096  # So many expired or cancelled tickets can still be polled.
MAX_CHOSEN_ROOMS = 4096  # So many hosts' choices of an environment are remembered.
_POSITIVE = Field(gt=0, le=10**9)
_NON_NEGATIVE = Field(ge=0, le=10**9)


@dataclass(frozen=True)
class MatchmakingConfig:
    max_players: Annotated[int, _POSITIVE] | None = None  # With None, as many as the renderers can take.
    session_players: Annotated[int, Field(ge=1, le=LARGE_SEATS)] = SEATS  # With more than SEATS, worlds are large.
    max_queue: Annotated[int, _NON_NEGATIVE] = 1000
    max_spectators: Annotated[int, _NON_NEGATIVE] = 16  # In one session.
    tickets_per_minute: Annotated[int, _POSITIVE] = 1200  # From one address.
    reserve_seconds: Annotated[float, _POSITIVE] = 30  # For a matched ticket to connect, or a queued one to be polled.
    reconnect_seconds: Annotated[float, _POSITIVE] = 30  # A seat outlasts its connection by this long.
    idle_seconds: Annotated[float, _POSITIVE] = 300  # A player who touches no control for this long loses the seat.
    linger_seconds: Annotated[float, _NON_NEGATIVE] = 10  # A world outlasts its last player by this long.

    def __post_init__(self) -> None:
        check_fields(self, "matchmaking")


class Lobby:
    def __init__(
        self, config: MatchmakingConfig, tokens: TokenSigner, environment: str, bundle: str, seats: int = SEATS
    ) -> None:
        """`environment` is where a session starts unless its first ticket names another."""
        self.bundle = bundle  # The id of the one that new sessions get.
        self.seats = min(seats, config.session_players)  # In each session.
        self._first_spectator = max(seats, SEATS)
        self.capacity = 0
        self.sessions: dict[str, SessionRecord] = {}
        self.queue: dict[str, Ticket] = {}
        self.seated: dict[str, Ticket] = {}
        self.spectating: dict[str, Ticket] = {}
        self.outcomes: Counter[str] = Counter()
        self.config, self._tokens, self._environment = config, tokens, environment
        self._no_shows = NoShows()
        self._chosen: dict[str, str] = {}  # By room.
        self._ended: dict[str, Ticket] = {}
        self._changed: dict[str, Ticket | SessionRecord | None] = {}  # By key in the store.

    @property
    def matched(self) -> dict[str, Ticket]:
        return self.seated | self.spectating

    def submit(self, ticket_id: str, request: TicketRequest, now: float, address: str = "") -> Ticket:
        """The same id again gives the same ticket, so that a call whose answer was lost can be repeated."""
        if known := self._lookup(ticket_id):
            return known
        ticket = Ticket("queued", now, request, id=ticket_id, address=address)
        ticket.deadline = now + self.config.reserve_seconds
        if request.spectate:
            return self._admit_spectator(ticket, now)
        if (request.party_size or 1) > self.seats:
            raise ApiError(400, "bad_ticket", f"a party may have at most {self.seats} players on this server")
        if request.party and any(_party_disagrees(request, other.request) for other in self.queue.values()):
            raise ApiError(400, "bad_ticket", "a party's tickets must agree on party_size, room and environment")
        self.queue[ticket_id] = ticket
        self._assign_seats(now)
        if ticket.state == "queued" and len(self.queue) > self.config.max_queue:
            dropped = ticket_to_drop(list(self.queue.values()))
            if dropped is ticket:
                del self.queue[ticket_id]
                raise ApiError(503, "full", "the server and its queue are full: try again shortly")
            self._end_ticket(dropped, "queue_full", now)
        self._record_outcome(ticket, "issued")
        return ticket

    def _assign_seats(self, now: float) -> None:
        """Seats the queue in order. Nobody passes a party that waits for seats, unless it could never have them."""
        reclaimable = self._no_shows.reclaimable([*self.seated.values(), *self.queue.values()], now)
        for party in self._parties():
            if party[-1].address in self._no_shows.overdue:
                reclaimable = []
            free = self.capacity - len(self.seated)
            if free + len(reclaimable) <= 0:
                return
            request = party[0].request
            session = self._find_session(request, len(party))
            if len(party) > self.capacity or (session and len(session.seats) + len(party) > self.seats):
                continue
            if len(party) > free + len(reclaimable):
                return
            for _ in range(len(party) - free):
                self._end_ticket(reclaimable.pop(0), "unused", now)
            session = self._find_session(request, len(party)) or self.create_session(request, now)
            for ticket in party:
                self._give_seat(self.queue.pop(ticket.id), session, session.free_seat(), now)

    def poll(self, ticket_id: str, now: float) -> Ticket:
        """Polling a queued ticket keeps its place in the queue."""
        ticket = self._lookup(ticket_id)
        if ticket is None:
            raise ApiError(404, "no_ticket", "there is no such ticket: ask for a new one")
        if ticket.state == "queued":
            ticket.deadline = now + self.config.reserve_seconds
        return ticket

    def describe(self, ticket: Ticket) -> dict[str, Any]:
        answer: dict[str, Any] = {"ticket": ticket.id, "state": ticket.state}
        if ticket.state == "queued":
            answer |= self._place_in_queue(ticket) | {"room": ticket.request.room}
        elif ticket.state == "matched" and ticket.claim:
            session_id, seat, _ = ticket.claim
            answer |= {"session": session_id, "seat": None if ticket.request.spectate else seat, "place": seat}
            session, token = self.sessions[session_id], self._tokens.issue(ticket.claim, ticket.since)
            answer |= {"token": token, "room": session.room, "private": session.private, "client": ticket.client}
            answer["playing"] = session.playing
        elif ticket.cause:
            answer["cause"] = ticket.cause
        return answer

    def describe_room(self, room: str) -> dict[str, Any]:
        """What an invitation leads to."""
        session = self._find_session(TicketRequest(room=room), 1)
        tickets = [ticket for _, ticket in sorted(session.seats.items())] if session else []
        return {
            "players": [ticket.name for ticket in tickets],
            "environment": session.environment if session else self._chosen.get(room),
            "started": session is not None,
        }

    def choose_environment(self, room: str, environment: str | None) -> None:
        """Where the room's session is to start, whoever's ticket comes first."""
        self._chosen.pop(room, None)
        if environment:
            self._chosen[room] = environment
        if len(self._chosen) > MAX_CHOSEN_ROOMS:
            del self._chosen[next(iter(self._chosen))]

    def authenticate(self, token: str, session_id: str, seat: int, now: float) -> Ticket:
        """Returns the ticket that holds this seat, if the token is its own."""
        claim = self._tokens.verify(token, now)
        if (claim.session, claim.seat) != (session_id, seat):
            raise ApiError(403, "wrong_seat", "the token is for another seat: use the `whep_url` that came with it")
        ticket = self.sessions[session_id].tickets.get(seat) if session_id in self.sessions else None
        if ticket is None or ticket.claim != claim:
            raise ApiError(410, "seat_gone", "this seat was given up: ask for a new ticket")
        return ticket

    def connect(self, ticket: Ticket, now: float) -> None:
        """Records an accepted offer. The first one brings the player into the world."""
        assert ticket.claim
        session = self.sessions[ticket.claim.session]
        if not ticket.entered:
            ticket.last_active = now
        ticket.entered = session.played = True
        ticket.deadline = now + self.config.reconnect_seconds
        self._changed |= {f"ticket/{ticket.id}": ticket, f"table/{session.id}": session}

    def cancel(self, ticket: Ticket, now: float) -> None:
        if ticket.state in ("queued", "matched"):
            self._end_ticket(ticket, None, now)
            self._assign_seats(now)

    def create_session(self, request: TicketRequest, now: float) -> SessionRecord:
        if len(self.sessions) >= self.capacity:  # Each world is a process, so lingering ones must not pile up.
            self._end_session(min(self._empty_sessions(), key=lambda session: session.empty_since), now)
        room = request.room or secrets.token_urlsafe(12)
        environment = self._chosen.get(room) or request.environment or self._environment
        session = SessionRecord(
            room, bool(request.room), environment, self.bundle, played=False, id=secrets.token_hex(6)
        )
        self.sessions[session.id] = self._changed[f"table/{session.id}"] = session
        return session

    def check_capacity(self, seats: int) -> None:
        """For scripts, which are never queued. A session with no seats taken counts as one seat."""
        taken = len(self.seated)
        if self.capacity - taken < max(seats, 1):
            raise ApiError(409, "full", f"the server is full: {taken} of its {self.capacity} seats are taken")

    def seat_script(self, session: SessionRecord, request: TicketRequest, seat: int, now: float) -> Ticket:
        ticket = Ticket("queued", now, request, id=new_ticket_id(), has_connected=True)
        self._record_outcome(ticket, "issued")
        self._give_seat(ticket, session, seat, now)
        self.connect(ticket, now)
        return ticket

    def keep_alive(self, session: SessionRecord, ticket_ids: Iterable[str], keep: bool, now: float) -> list[str]:
        """A script's heartbeat, for its seats and to `keep` a session with none. Returns the tickets still seated."""
        deadline = now + self.config.reconnect_seconds
        seated = [ticket_id for ticket_id in ticket_ids if ticket_id in self.seated]
        for ticket_id in seated:
            self.seated[ticket_id].deadline = deadline
            self.seated[ticket_id].last_active = now
        if keep:
            session.empty_since = deadline
            if not session.played:
                session.played = True
                self._changed[f"table/{session.id}"] = session
        return seated

    def update(self, capacity: int, idle_seconds: Mapping[str, float], now: float) -> None:
        """Expires tickets and sessions, and seats the queue.

        `idle_seconds` has each connected player, with the time since they touched a control on that connection.
        """
        self.capacity = min(capacity, self.config.max_players or capacity)
        for ticket in [*self.matched.values(), *self.queue.values()]:
            ticket.is_connected = ticket.claim is not None and ticket.claim.player in idle_seconds
            if ticket.claim and ticket.is_connected:
                self._no_shows.mark_connected(ticket)
                ticket.last_active = max(ticket.last_active, now - idle_seconds[ticket.claim.player])
                ticket.deadline = now + self.config.reconnect_seconds
            if ticket.deadline <= now:
                self._end_ticket(ticket, "away", now)
            elif self._is_idle(ticket, now):
                self._end_ticket(ticket, "idle" if ticket.is_connected else "away", now)
        for session in self._empty_sessions():
            if now - session.empty_since >= self.config.linger_seconds:
                self._end_session(session, now)
        self._assign_seats(now)
        self._no_shows.update(self.matched.values(), now)

    def reset_deadlines(self, now: float, queue: bool = True) -> None:
        """For after an outage of the server, which must not cost anyone a seat."""
        for ticket in (*self.matched.values(), *(self.queue.values() if queue else ())):
            ticket.deadline = now + max(self.config.reserve_seconds, self.config.reconnect_seconds)
            ticket.last_active = now
        for session in self._empty_sessions():
            session.empty_since = now
        self._no_shows = NoShows()

    def demand(self) -> int:
        """How many players are seated, or would be if the renderers had room."""
        in_room = Counter(session.room for session in self.sessions.values() for _ in session.seats)
        count = len(self.seated)
        for party in self._parties():
            room = party[0].request.room
            if not room or in_room[room] + len(party) <= self.seats:
                count += len(party)
                in_room[room or ""] += len(party)
        return min(count, self.config.max_players or count)

    def take_changes(self) -> dict[str, Any]:
        """The records that have changed since the last call, for the store. None stands for one that is gone."""
        changed, self._changed = self._changed, {}
        return {key: record and record.to_json() for key, record in changed.items()}

    def restore(self, records: Mapping[str, Any], now: float) -> None:
        """`records` must be in the order of their first appearance, which is that of the queue."""
        for session_id, record in records_of("table", records).items():
            self.sessions[session_id] = SessionRecord(**record, id=session_id)
        for ticket_id, record in records_of("ticket", records).items():
            ticket = Ticket(**vars(build(StoredTicket, record, "ticket")), id=ticket_id)
            ticket.address = ticket.id  # Addresses are not stored, so each ticket counts as a person of its own.
            ticket.has_connected = ticket.entered
            if ticket.claim:
                self._add_to_session(ticket)
            elif ticket.state == "queued":
                self.queue[ticket_id] = ticket
            else:
                self._ended[ticket_id] = ticket
        self.reset_deadlines(now)

    def _serving_order(self) -> list[Ticket]:
        """The queue, with the tickets of overdue addresses last."""
        return sorted(self.queue.values(), key=lambda ticket: ticket.address in self._no_shows.overdue)

    def _place_in_queue(self, ticket: Ticket) -> dict[str, Any]:
        """A ticket counts only those that wait for the same thing."""
        taken = {session.room: len(session.seats) for session in self.sessions.values()}
        sizes = Counter(each.request.party for each in self.queue.values())

        def awaited(request: TicketRequest) -> tuple[str, str | None]:
            if request.party and sizes[request.party] < (request.party_size or 1):
                return "party", request.party
            if request.room and taken.get(request.room, 0) + (request.party_size or 1) > self.seats:
                return "room", request.room
            return "server", None

        own = awaited(ticket.request)
        same = [each for each in self._serving_order() if awaited(each.request) == own]
        return {"position": same.index(ticket) + 1, "waits_for": own[0]}

    def _parties(self) -> Iterator[list[Ticket]]:
        """The queue, with each party at the position of its last ticket. Incomplete parties are left out."""
        incomplete: dict[str, list[Ticket]] = {}
        for ticket in self._serving_order():
            code = ticket.request.party or ""
            incomplete.setdefault(code, []).append(ticket)
            if len(incomplete[code]) == (ticket.request.party_size or 1):
                yield incomplete.pop(code)

    def _find_session(self, request: TicketRequest, party_size: int) -> SessionRecord | None:
        """Strangers are kept from the sessions of an older bundle, so that those come to an end."""
        if request.room:
            return next((session for session in self.sessions.values() if session.room == request.room), None)
        suitable = (
            session
            for session in self.sessions.values()
            if session.is_open_to(request) and session.bundle == self.bundle
            if len(session.seats) + party_size <= self.seats
        )
        return max(suitable, key=lambda session: len(session.seats), default=None)

    def _admit_spectator(self, ticket: Ticket, now: float) -> Ticket:
        """Spectators need no renderer's time, so they skip the queue."""
        limit = self.config.max_spectators
        if not limit:
            raise ApiError(403, "no_spectators", "this server takes no spectators")
        playing = (session for session in self.sessions.values() if session.played and session.seats)
        suitable = [session for session in playing if session.is_open_to(ticket.request)]
        if not suitable:
            where = "in this room" if ticket.request.room else "an open game"
            raise ApiError(503, "no_game", f"nobody is playing {where} yet")
        session = max(suitable, key=lambda each: (len(each.spectators) < limit, each.playing, len(each.seats)))
        if len(session.spectators) >= limit:
            reclaimable = self._no_shows.reclaimable(session.spectators.values(), now)
            if not reclaimable or ticket.address in self._no_shows.overdue:
                raise ApiError(503, "full", f"a game may have {limit} spectators, and this one has them")
            self._end_ticket(reclaimable[0], "unused", now)
        self._record_outcome(ticket, "issued")
        seat = next(seat for seat in itertools.count(self._first_spectator) if seat not in session.spectators)
        self._give_seat(ticket, session, seat, now)
        return ticket

    def _give_seat(self, ticket: Ticket, session: SessionRecord, seat: int, now: float) -> None:
        ticket.state = "matched"
        ticket.since = now
        ticket.deadline = now + self.config.reserve_seconds
        ticket.claim = Claim(session.id, seat, secrets.token_hex(6))
        self._add_to_session(ticket)
        self._record_outcome(ticket, "matched")

    def _add_to_session(self, ticket: Ticket) -> None:
        assert ticket.claim
        session = self.sessions[ticket.claim.session]
        if ticket.request.spectate:
            session.spectators[ticket.claim.seat] = self.spectating[ticket.id] = ticket
        else:
            session.seats[ticket.claim.seat] = self.seated[ticket.id] = ticket

    def _is_idle(self, ticket: Ticket, now: float) -> bool:
        """A spectator has no controls to touch, so it idles only until it connects."""
        watching = ticket.request.spectate and ticket.has_connected
        return ticket.entered and not watching and now - ticket.last_active >= self.config.idle_seconds

    def _end_ticket(self, ticket: Ticket, cause: Cause | None, now: float) -> None:
        """With no cause, it is cancelled."""
        if ticket.claim and ticket.request.spectate:
            del self.sessions[ticket.claim.session].spectators[ticket.claim.seat], self.spectating[ticket.id]
        elif ticket.claim:
            session = self.sessions[ticket.claim.session]
            del session.seats[ticket.claim.seat], self.seated[ticket.id]
            session.empty_since = now
            if not session.seats and not session.played:
                self._end_session(session, now)
        else:
            del self.queue[ticket.id]
        ticket.state, ticket.cause = "expired" if cause else "cancelled", cause
        self._ended[ticket.id] = ticket
        self._record_outcome(ticket, ticket.state)
        if len(self._ended) > MAX_ENDED_TICKETS:
            oldest = self._ended.pop(next(iter(self._ended)))
            self._changed[f"ticket/{oldest.id}"] = None

    def _end_session(self, session: SessionRecord, now: float) -> None:
        for spectator in list(session.spectators.values()):
            self._end_ticket(spectator, "game_ended", now)
        del self.sessions[session.id]
        self._changed[f"table/{session.id}"] = None

    def _record_outcome(self, ticket: Ticket, outcome: str) -> None:
        self._changed[f"ticket/{ticket.id}"] = ticket
        self.outcomes[outcome] += 1

    def _lookup(self, ticket_id: str) -> Ticket | None:
        return ChainMap(self.queue, self.seated, self.spectating, self._ended).get(ticket_id)

    def _empty_sessions(self) -> list[SessionRecord]:
        return [session for session in self.sessions.values() if not session.seats]


def _party_disagrees(one: TicketRequest, other: TicketRequest) -> bool:
    terms = {(request.party_size, request.room, request.environment) for request in (one, other)}
    return one.party == other.party and len(terms) > 1
