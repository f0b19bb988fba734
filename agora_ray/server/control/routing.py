"""Chooses the worker that serves each player and each session."""

from collections import Counter
from collections.abc import Iterable

from agora_ray.server.control.registry import Registry, WorkerRecord
from agora_ray.server.matchmaking.tickets import SessionRecord, Ticket

Load = Counter[str | None]  # By worker: how many views, connections or sessions it serves.


def count_load(sessions: Iterable[SessionRecord]) -> Load:
    names: list[str | None] = []  # Counting them in one call is several times faster, and each offer pays for this.
    for session in sessions:
        names += session.simulation, session.worker
        for ticket in (*session.seats.values(), *session.spectators.values()):
            names += ticket.renderer, ticket.gateway
    return Counter(names)


class Router:
    """Made anew for each use, from the present load. It writes its choices into the sessions and their tickets."""

    def __init__(self, registry: Registry, sessions: Iterable[SessionRecord]) -> None:
        self._registry = registry
        self._sessions = list(sessions)
        self._load = count_load(self._sessions)
        self._renderers = registry.select("renderer", "ready")
        self._views_on_node: Counter[str | None] = Counter()
        for renderer in self._renderers:
            self._views_on_node[renderer.node] += self._load[renderer.name]

    def rebalance(self) -> None:
        """Moves work off the workers that are lost, late, leaving or overloaded."""
        for session in self._sessions:
            if session.played:
                self._assign_simulation(session)
            for ticket in session.seats.values():
                if ticket.player:
                    self.assign_renderer(session, ticket)

    def assign_renderer(self, session: SessionRecord, ticket: Ticket) -> None:
        registry, load = self._registry, self._load
        old = registry.get(ticket.renderer)
        if old and registry.state(old) == "ready" and not registry.is_overloaded(old, load[old.name]):
            return
        choices = [renderer for renderer in self._renderers if load[renderer.name] < registry.slots(renderer)]
        # Dropped frames are better than no video, but a view that still works must not overload another renderer.
        if not choices and (old is None or registry.state(old) == "suspect" or old.node in registry.terminating):
            choices = self._renderers or ([] if old else registry.select("renderer", "leaving"))
        if not choices:
            return
        gateway_node = self._node(ticket.gateway)
        nearby = {gateway_node, self._node(session.worker), *self._renderer_nodes(session)}

        def cost(renderer: WorkerRecord) -> tuple[float, ...]:
            """Prefers one with room, then a nearby one, and then the fullest node, so that the others can empty."""
            node = renderer.node
            fill = load[renderer.name] / registry.slots(renderer)
            return fill if fill >= 1 else 0, node != gateway_node, node not in nearby, -self._views_on_node[node], fill

        new = min(choices, key=cost)
        load[ticket.renderer] -= 1
        load[new.name] += 1
        self._views_on_node[new.node] += 1
        ticket.renderer = new.name

    def choose_gateway(self, ticket: Ticket) -> WorkerRecord | None:
        """Prefers the one beside the player's renderer, so that video crosses no network but the player's."""
        registry = self._registry

        def cost(gateway: WorkerRecord) -> tuple[int, ...]:
            remote = gateway.node != self._node(ticket.renderer)
            return registry.state(gateway) == "suspect", remote, registry.is_leaving(gateway), self._load[gateway.name]

        return min(registry.select("gateway", "ready", "leaving", "suspect"), key=cost, default=None)

    def must_reconnect(self, ticket: Ticket) -> bool:
        """Whether the player's gateway is leaving, and a new connection would get one on another node."""
        old = self._registry.get(ticket.gateway)
        new = old and self._registry.is_leaving(old) and self.choose_gateway(ticket)
        return bool(old and new and new.node != old.node)

    def choose_session_worker(self, session: SessionRecord, *, urgent: bool) -> WorkerRecord | None:
        """A spare, near the session's renderers. If it is `urgent`, one on a leaving node will do."""
        nearby = self._renderer_nodes(session)
        usable = self._registry.select("session", "ready", "leaving" if urgent else "ready")
        spares = (worker for worker in usable if worker.session_id is None)
        return min(spares, key=lambda spare: (self._registry.is_leaving(spare), -nearby[spare.node]), default=None)

    def _assign_simulation(self, session: SessionRecord) -> None:
        registry = self._registry
        old = registry.get(session.simulation)
        if old and registry.state(old) == "ready":
            return
        choices = registry.select("simulation", "ready") or ([] if old else registry.select("simulation", "leaving"))
        if choices:
            new = min(choices, key=lambda worker: (self._load[worker.name], worker.node != self._node(session.worker)))
            self._load[session.simulation] -= 1
            self._load[new.name] += 1
            session.simulation = new.name

    def _renderer_nodes(self, session: SessionRecord) -> Counter[str | None]:
        return Counter(self._node(ticket.renderer) for ticket in session.seats.values())

    def _node(self, name: str | None) -> str | None:
        worker = self._registry.get(name)
        return worker.node if worker else None
