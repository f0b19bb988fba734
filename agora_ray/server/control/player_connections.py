"""Opens players' connections on the gateways, and closes those that no longer match a seat."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

from agora_ray.errors import ApiError
from agora_ray.ray_utils.calls import ask
from agora_ray.server.control.routing import Router
from agora_ray.server.control.supervisor import Supervisor
from agora_ray.server.matchmaking.lobby import Lobby
from agora_ray.server.messages import Presence
from agora_ray.server.rate_limits import TokenBucket

OFFER_BURST = 20  # For one seat. It earns one more offer each second.


class PlayerConnections:
    def __init__(self, lobby: Lobby, supervisor: Supervisor, on_change: Callable[[], None]) -> None:
        self._lobby, self._supervisor, self._on_change = lobby, supervisor, on_change
        self._reports: dict[str, list[Presence]] = {}  # Each gateway's latest.
        self._unreconciled: set[str] = set()  # Gateways whose latest report is new.
        self._connecting: Counter[str] = Counter()  # Offers under way, by player.
        self._offer_limits: dict[str, TokenBucket] = {}  # By ticket.

    def on_report(self, gateway: str, present: list[Presence]) -> None:
        self._reports[gateway] = present
        self._unreconciled.add(gateway)

    def idle_seconds(self) -> dict[str, float]:
        """For each connected player, the time since they touched a control."""
        self._reports = {name: report for name, report in self._reports.items() if name in self._supervisor.handles}
        present = (presence for report in self._reports.values() for presence in report)
        return {presence.player: presence.idle for presence in present if presence.idle is not None}

    async def connect(
        self,
        token: str,
        session_id: str,
        seat: int,
        method: Literal["accept", "accept_websocket"],
        offer: str,
        client: str,
    ) -> tuple[str, Any]:
        """Calls that method of a gateway, and returns the connection's id with the gateway's answer."""
        ticket = self._lobby.authenticate(token, session_id, seat, time.time())
        assert ticket.claim
        if not self._offer_limits.setdefault(ticket.id, TokenBucket(1, OFFER_BURST)).spend(time.monotonic()):
            raise ApiError(429, "too_many", "this seat has made too many offers: try again in a second")
        router = Router(self._supervisor.registry, self._lobby.sessions.values())
        if not ticket.request.spectate:
            router.assign_renderer(self._lobby.sessions[session_id], ticket)
        if (gateway := router.choose_gateway(ticket)) is None:
            raise ApiError(503, "unavailable", "no gateway is ready: try again shortly")
        actor = self._supervisor.handles[gateway.name]
        self._connecting[ticket.claim.player] += 1
        try:
            connection, answer = await ask(getattr(actor, method).remote(ticket.claim, offer), 10)
        finally:
            self._connecting -= Counter([ticket.claim.player])  # This drops a count that reaches 0.
        ticket.gateway, ticket.connection, ticket.client = gateway.name, connection, client
        self._lobby.authenticate(token, session_id, seat, time.time())  # The seat may have been given up meanwhile.
        self._lobby.connect(ticket, time.time())
        self._on_change()
        return connection, answer

    def reconcile(self, router: Router) -> None:
        """Acts on each gateway's report once."""
        matched = self._lobby.matched
        tickets = {ticket.claim.player: ticket for ticket in matched.values() if ticket.claim}
        self._offer_limits = {key: bucket for key, bucket in self._offer_limits.items() if key in matched}
        for gateway in self._unreconciled & self._supervisor.handles.keys():
            dropped, evicted = [], []
            for connection, player, _ in self._reports[gateway]:
                ticket = tickets.get(player)
                if player in self._connecting:
                    continue
                if ticket and ticket.gateway is None:  # An earlier matchmaker made the connection.
                    ticket.gateway, ticket.connection = gateway, connection
                    self._lobby.connect(ticket, time.time())
                if ticket is None or ticket.connection != connection:
                    dropped.append(connection)
                elif router.must_reconnect(ticket):
                    evicted.append(connection)
            if dropped or evicted:
                self._supervisor.handles[gateway].dismiss.remote(dropped, evicted)
        self._unreconciled.clear()
