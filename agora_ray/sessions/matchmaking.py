"""Who sits where, who waits, and when a seat or a session is given up."""

import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from agora_ray.errors import AgoraError
from agora_ray.protocol import Refusal, TicketRequest
from agora_ray.sessions.seats import Player
from agora_ray.sessions.tokens import Claim, Tokens
from agora_ray.world.state import SEATS

REMEMBERED = 4096  # How many ended tickets still answer with their fate.


@dataclass(frozen=True)
class Limits:
    max_players: int | None = None  # By default four for each renderer, and at least eight.
    max_queue: int = 1000
    reserve_seconds: float = 30  # A matched ticket must connect in this time, and a queued one be asked after.
    reconnect_seconds: float = 15  # A seat outlasts its connection by this long.
    linger_seconds: float = 10  # A world outlasts its last player by this long.

    def __post_init__(self) -> None:
        for key in ("max_players", "reserve_seconds", "reconnect_seconds"):
            if (value := getattr(self, key)) is not None and value <= 0:
                raise AgoraError(f"matchmaking.{key} must be more than 0")
        for key in ("max_queue", "linger_seconds"):
            if getattr(self, key) < 0:
                raise AgoraError(f"matchmaking.{key} must be 0 or more")


@dataclass
class Ticket:
    request: TicketRequest
    deadline: float
    id: str = field(default_factory=lambda: secrets.token_urlsafe(18))
    state: Literal["queued", "matched", "expired", "cancelled"] = "queued"
    claim: Claim | None = None
    token: str = ""
    player: Player | None = None  # Set on the first connection, so that a ticket never used leaves no body about.
    connection: str = ""


@dataclass
class Table:
    """A session as the lobby sees it."""

    room: str
    private: bool
    environment: str
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    seats: dict[int, Ticket] = field(default_factory=dict)
    played: bool = False  # Whether it has a world yet.
    emptied: float = 0.0

    def roster(self) -> dict[int, Player]:
        return {seat: ticket.player for seat, ticket in self.seats.items() if ticket.player}


class Lobby:
    def __init__(self, limits: Limits, tokens: Tokens, environment: str, renderers: int) -> None:
        """`environment` is where a session starts unless its first ticket names another."""
        self.tables: dict[str, Table] = {}
        self.queue: dict[str, Ticket] = {}
        self.capacity = limits.max_players or SEATS * max(renderers, 2)
        self._limits, self._tokens, self._environment, self._renderers = limits, tokens, environment, renderers
        self._seated: dict[str, Ticket] = {}
        self._ended: dict[str, Ticket] = {}

    def submit(self, request: TicketRequest, now: float) -> Ticket:
        ticket = Ticket(request, now + self._limits.reserve_seconds)
        # Everyone in the queue is there because no seat suits them, so this jumps nobody.
        if not self._seat(ticket, now):
            if len(self.queue) >= self._limits.max_queue:
                raise Refusal(503, "full", "the server and its queue are full: try again shortly")
            self.queue[ticket.id] = ticket
        return ticket

    def find(self, ticket_id: str, now: float) -> Ticket:
        """Asking after a queued ticket keeps its place."""
        ticket = self.queue.get(ticket_id) or self._seated.get(ticket_id) or self._ended.get(ticket_id)
        if ticket is None:
            raise Refusal(404, "no_ticket", "there is no such ticket: ask for a new one")
        if ticket.state == "queued":
            ticket.deadline = now + self._limits.reserve_seconds
        return ticket

    def describe(self, ticket: Ticket) -> dict[str, Any]:
        answer: dict[str, Any] = {"ticket": ticket.id, "state": ticket.state}
        if ticket.state == "queued":
            answer |= {"position": list(self.queue).index(ticket.id) + 1, "room": ticket.request.room}
        elif ticket.state == "matched" and ticket.claim:
            session, seat, _ = ticket.claim
            answer |= {"session": session, "seat": seat, "token": ticket.token, "room": self.tables[session].room}
        return answer

    def holder(self, token: str, session: str, seat: int, now: float) -> Ticket:
        """The ticket that holds this seat, if the token is its own."""
        claim = self._tokens.read(token, now)
        if (claim.session, claim.seat) != (session, seat):
            raise Refusal(403, "wrong_seat", "the token is for another seat: use the `whep_url` that came with it")
        ticket = self.tables[session].seats.get(seat) if session in self.tables else None
        if ticket is None or ticket.claim != claim:
            raise Refusal(410, "seat_gone", "this seat was given up: ask for a new ticket")
        return ticket

    def connect(self, ticket: Ticket, connection: str, now: float) -> None:
        """Records an accepted offer. The first one brings the player into the world, on the idlest renderer."""
        assert ticket.claim
        if ticket.player is None:
            load = Counter(other.player.renderer for other in self._seated.values() if other.player)
            name = ticket.request.name or f"Player {ticket.claim.seat + 1}"
            renderer = min(range(self._renderers), key=lambda index: load[index])
            ticket.player = Player(ticket.claim.player, name, ticket.request.kind, renderer)
        self.tables[ticket.claim.session].played = True
        ticket.connection, ticket.deadline = connection, now + self._limits.reconnect_seconds

    def cancel(self, ticket: Ticket, now: float) -> None:
        if ticket.state in ("queued", "matched"):
            self._end(ticket, "cancelled", now)
            self._admit(now)

    def close(self, session: str, now: float) -> None:
        """Gives up a session whose world is lost."""
        if table := self.tables.get(session):
            for ticket in list(table.seats.values()):
                self._end(ticket, "expired", now)
            self.tables.pop(session, None)
            self._admit(now)

    def seated(self) -> set[str]:
        """The ids of the players who hold a seat."""
        return {ticket.claim.player for ticket in self._seated.values() if ticket.claim}

    def sweep(self, connected: set[str], now: float) -> None:
        """Renews the seats of these players, and ends whatever is overdue."""
        for ticket in [*self._seated.values(), *self.queue.values()]:
            if ticket.claim and ticket.claim.player in connected:
                ticket.deadline = now + self._limits.reconnect_seconds
            elif ticket.deadline <= now:
                self._end(ticket, "expired", now)
        for table in list(self._empty_tables()):
            if now - table.emptied >= self._limits.linger_seconds:
                del self.tables[table.id]
        self._admit(now)

    def _admit(self, now: float) -> None:
        for ticket in list(self.queue.values()):
            if self._seat(ticket, now):
                del self.queue[ticket.id]

    def _seat(self, ticket: Ticket, now: float) -> bool:
        if len(self._seated) >= self.capacity:
            return False
        table = self._table_for(ticket.request)
        if len(table.seats) == SEATS:
            return False
        seat = min(set(range(SEATS)) - table.seats.keys())
        ticket.state, ticket.deadline = "matched", now + self._limits.reserve_seconds
        ticket.claim = Claim(table.id, seat, secrets.token_hex(6))
        ticket.token = self._tokens.issue(ticket.claim, now)
        table.seats[seat] = self._seated[ticket.id] = ticket
        return True

    def _table_for(self, request: TicketRequest) -> Table:
        if request.room:
            suitable = [table for table in self.tables.values() if table.room == request.room]
        else:
            public = [table for table in self.tables.values() if not table.private and len(table.seats) < SEATS]
            suitable = [table for table in public if request.environment in (None, table.environment)]
        if suitable:
            return max(suitable, key=lambda table: len(table.seats))
        if len(self.tables) >= self.capacity:  # Each world is a process, so lingering ones must not pile up.
            del self.tables[min(self._empty_tables(), key=lambda table: table.emptied).id]
        room = request.room or secrets.token_urlsafe(12)
        table = Table(room, private=bool(request.room), environment=request.environment or self._environment)
        self.tables[table.id] = table
        return table

    def _end(self, ticket: Ticket, state: Literal["expired", "cancelled"], now: float) -> None:
        if ticket.claim:
            table = self.tables[ticket.claim.session]
            del table.seats[ticket.claim.seat], self._seated[ticket.id]
            table.emptied = now
            if not table.seats and not table.played:
                del self.tables[table.id]
        else:
            del self.queue[ticket.id]
        ticket.state, self._ended[ticket.id] = state, ticket
        if len(self._ended) > REMEMBERED:
            del self._ended[next(iter(self._ended))]

    def _empty_tables(self) -> Iterator[Table]:
        return (table for table in self.tables.values() if not table.seats)
