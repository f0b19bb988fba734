"""The lobby's records of tickets and sessions, and their stored form."""

import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from agora_ray.server.matchmaking.tokens import Claim
from agora_ray.server.messages import Player
from agora_ray.server.protocol import TicketRequest

# Why a ticket has expired.
Cause = Literal["idle", "away", "unused", "queue_full", "game_ended"]


def new_ticket_id() -> str:
    return secrets.token_urlsafe(18)


def records_of(kind: str, records: Mapping[str, Any]) -> dict[str, Any]:
    """The stored records of one kind, by id. A session's kind is "table"."""
    return {key.partition("/")[2]: record for key, record in records.items() if key.startswith(f"{kind}/")}


@dataclass(eq=False)
class StoredTicket:
    state: Literal["queued", "matched", "expired", "cancelled"]
    since: float  # When it joined the queue, or got its seat.
    request: TicketRequest = field(default_factory=TicketRequest)
    claim: Claim | None = None
    entered: bool = False  # Set by the first accepted offer. Until then the player has no body in the world.
    cause: Cause | None = None


@dataclass(eq=False, kw_only=True)
class Ticket(StoredTicket):
    """Adds what is not stored, which a new matchmaker works out again."""

    id: str
    address: str = ""  # Of the client that asked for it.
    has_connected: bool = False  # An offer alone only makes it `entered`.
    is_connected: bool = False
    client: str = ""  # What the newest connection's client called itself.
    last_active: float = 0.0  # When its player entered, or last touched a control.
    deadline: float = 0.0
    connection: str = ""
    gateway: str | None = None
    renderer: str | None = None

    @property
    def name(self) -> str:
        return self.request.name or (f"Player {self.claim.seat + 1}" if self.claim else "")

    @property
    def player(self) -> Player | None:
        if self.claim and self.entered and not self.request.spectate:
            return Player(self.claim.player, self.name, self.request.kind)
        return None

    def to_json(self) -> dict[str, Any]:
        if self.state in ("expired", "cancelled"):
            return {"state": self.state, "since": self.since} | ({"cause": self.cause} if self.cause else {})
        request = {key: value for key, value in asdict(self.request).items() if value is not None}
        claim = self.claim and list(self.claim)
        return {"state": self.state, "since": self.since, "request": request, "claim": claim, "entered": self.entered}


@dataclass(eq=False)
class StoredSession:
    room: str
    private: bool
    environment: str  # Where its players are now.
    bundle: str
    played: bool  # Whether it has a world yet.


@dataclass(eq=False, kw_only=True)
class SessionRecord(StoredSession):
    id: str
    seats: dict[int, Ticket] = field(default_factory=dict)
    spectators: dict[int, Ticket] = field(default_factory=dict)  # Their numbers follow the seats'.
    empty_since: float = 0.0
    worker: str | None = None  # The session worker that runs its world.
    simulation: str | None = None

    @property
    def tickets(self) -> dict[int, Ticket]:
        return self.seats | self.spectators

    @property
    def players(self) -> dict[int, Player]:
        return {seat: ticket.player for seat, ticket in self.seats.items() if ticket.player}

    @property
    def playing(self) -> int:
        return sum(ticket.is_connected for ticket in self.seats.values())

    def is_open_to(self, request: TicketRequest) -> bool:
        if request.room:
            return self.room == request.room
        return not self.private and request.environment in (None, self.environment)

    def free_seat(self) -> int:
        return min(set(range(len(self.seats) + 1)) - self.seats.keys())

    def to_json(self) -> dict[str, Any]:
        return {stored.name: getattr(self, stored.name) for stored in fields(StoredSession)}
