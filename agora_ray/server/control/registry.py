"""Tracks a server's workers and nodes: the state of each, and how many players they can take."""

import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from agora_ray.server.control.sizing import PoolConfig

Role = Literal["renderer", "simulation", "gateway", "session"]
WorkerState = Literal["ready", "leaving", "suspect", "warming", "pending", "failed"]
ROLES: tuple[Role, ...] = get_args(Role)
STANDINGS: tuple[WorkerState, ...] = get_args(WorkerState)

SUSPECT_SECONDS = 1.25  # Work is routed around a worker that is this late, if there is another.
CORES_PER_GATEWAY = 2  # A node has a gateway for so many at most.
# What no worker times, as measured on a shared AMD EPYC: a seat's share of its session and of Ray's calls for each
# update, and what Ray takes of a node with no players.
RELAY_SECONDS, IDLE_CORES = 0.0025, 0.1
VACANT_SECONDS = 15  # A node with no renderer is kept this long, since a replacement may be starting on it.


@dataclass(eq=False)
class WorkerRecord:
    name: str
    role: Role
    node: str | None = None  # A renderer's is known only once Ray has scheduled it.
    process: dict[str, Any] | None = None  # Its address, pid, cores, GPUs and log file. None until it has reported.
    bundles: set[str] = field(default_factory=set)
    late_seconds: float = 0.0  # By how much its report or its work is overdue.
    # Its measured time in each update: for a view at full size, for a world or for a connection, by its role.
    unit_seconds: float = 0.0
    half_views: int = 0  # A renderer's views that somebody gets at half size.
    downscaling: bool = False  # Whether a renderer has halved all of its views to keep up.
    session_id: str | None = None  # The session that a session worker runs. A spare has none.
    last_error: str | None = None  # In its work.
    # Why CUDA does not work on its GPU. It is then left to hold that GPU and to count towards the fleet, since a
    # replacement would be given the same GPU, or one new machine after another.
    gpu_error: str | None = None


@dataclass
class _NodeCosts:
    renderers: int = 0  # That work.
    cores: float = 1
    connection_seconds: float = 0.0  # On its slowest gateway.


class Registry:
    def __init__(self, pool: PoolConfig, update_seconds: float) -> None:
        self.pool, self._update_seconds = pool, update_seconds
        self.workers: dict[str, WorkerRecord] = {}
        self.bundles: set[str] = set()  # Those in use. A worker that lacks one takes no work.
        self.drained: set[str] = set()  # Nodes that the operator wants emptied, as room allows.
        self.terminating: set[str] = set()  # Nodes that are about to end, and are emptied even if there is no room.
        self._active_nodes: dict[str, float] = {}  # When each last had a working renderer.
        self._nodes: dict[str | None, _NodeCosts] = defaultdict(_NodeCosts)
        self._world_seconds = 0.0  # On a typical simulation worker.
        self._players = self._worlds = 0

    def update_costs(self, players: int, worlds: int) -> None:
        """Works out what `slots` needs from the workers' reports. So many `players` share so many `worlds`."""
        self._players, self._worlds = players, worlds
        measured = [worker.unit_seconds for worker in self.select("simulation") if worker.unit_seconds]
        self._world_seconds = statistics.median_low(measured) if measured else 0
        self._nodes.clear()
        for worker in self.workers.values():
            node = self._nodes[worker.node]
            if worker.role == "renderer" and worker.process and not worker.gpu_error:
                node.renderers, node.cores = node.renderers + 1, worker.process["cores"]
            elif worker.role == "gateway":
                node.connection_seconds = max(node.connection_seconds, worker.unit_seconds)

    def update_nodes(self, now: float) -> None:
        working = {worker.node for worker in self.select("renderer") if worker.node and not worker.gpu_error}
        self._active_nodes |= dict.fromkeys(working, now)
        recent = {node: seen for node, seen in self._active_nodes.items() if now - seen < VACANT_SECONDS}
        for node in self.faulty - working:
            recent.pop(node, None)
        if recent.keys() - self.cordoned:  # Otherwise the old nodes' workers have nowhere better to be.
            self._active_nodes = recent

    def forget_nodes(self, dead: set[str]) -> None:
        dead = dead - {worker.node for worker in self.workers.values()}
        self.drained -= dead
        self.terminating -= dead

    @property
    def cordoned(self) -> set[str]:
        """Nodes that take no new work."""
        return self.drained | self.terminating

    @property
    def faulty(self) -> set[str]:
        """Nodes with a GPU that does not work. They get no more renderers."""
        return {worker.node for worker in self.select("renderer") if worker.node and worker.gpu_error}

    def gpu_error(self) -> str | None:
        """The cause, if no renderer can use its GPU, or no simulation can share one that works."""
        renderers = [worker.gpu_error for worker in self.select("renderer") if worker.node]
        simulations = [worker.gpu_error for worker in self.select("simulation") if worker.node not in self.faulty]
        return next((errors[0] for errors in (renderers, simulations) if errors and all(errors)), None)

    def is_leaving(self, worker: WorkerRecord) -> bool:
        if worker.node in self.drained or worker.node in self.terminating:
            return True
        return worker.role != "renderer" and worker.node not in self._active_nodes

    def state(self, worker: WorkerRecord) -> WorkerState:
        if worker.process is None:
            return "pending"
        if worker.gpu_error:
            return "failed"
        if not (worker.session_id or self.bundles <= worker.bundles):
            return "warming"
        if worker.late_seconds >= SUSPECT_SECONDS:
            return "suspect"
        return "leaving" if self.is_leaving(worker) else "ready"

    def get(self, name: str | None) -> WorkerRecord | None:
        return self.workers.get(name or "")

    def select(self, role: Role, *states: WorkerState) -> list[WorkerRecord]:
        """The workers of a role that are in one of `states`, or all of them if none is given."""
        workers = [worker for worker in self.workers.values() if worker.role == role]
        return [worker for worker in workers if self.state(worker) in states] if states else workers

    def slots(self, renderer: WorkerRecord) -> int:
        """How many views it may be given. One at least, or its time could never be measured again.

        Each takes its own time, and some of a simulation's, of a gateway's and of the node's cores. A node has no
        more simulations than renderers.
        """
        if self.pool.fixed_views:
            return self.pool.fixed_views
        node, world = self._nodes[renderer.node], self._world_seconds * max(self._worlds, 1) / max(self._players, 1)
        view, sharers = renderer.unit_seconds, max(node.renderers, 1)
        gateways = node.connection_seconds * sharers / self.most_gateways(renderer.node)
        work = self.pool.threads * view + world + node.connection_seconds + RELAY_SECONDS
        cores = work * sharers / max(node.cores - IDLE_CORES, IDLE_CORES)
        return self._fitting(max(view, world, gateways, cores))

    def worlds_per_simulation(self) -> int:
        return self._fitting(self._world_seconds)

    def connections_per_gateway(self, node: str | None) -> int:
        return self._fitting(self._nodes[node].connection_seconds)

    def most_gateways(self, node: str | None) -> int:
        return max(int(self._nodes[node].cores // CORES_PER_GATEWAY), 1)

    def _fitting(self, seconds: float) -> int:
        return max(int(self.pool.load * self._update_seconds / max(seconds, 1e-6)), 1)

    def is_overloaded(self, renderer: WorkerRecord, views: int) -> bool:
        """This threshold lies above `slots`, so that noise in the timing moves no view."""
        too_slow = renderer.downscaling or views * renderer.unit_seconds > self._update_seconds
        return views > self.slots(renderer) and bool(self.pool.fixed_views or too_slow)

    def capacity(self) -> int:
        """In seats. A renderer that is late still counts, or every stall would send newcomers to the queue."""
        by_node: Counter[str | None] = Counter()
        for renderer in self.select("renderer", "ready", "suspect"):
            by_node[renderer.node] += 0 if self.is_leaving(renderer) else self.slots(renderer)
        if self.pool.fixed_views or not by_node.total():
            return by_node.total()
        gateways = Counter(gateway.node for gateway in self.select("gateway", "ready", "suspect"))
        carried = (min(by_node[node], max(gateways[node], 1) * self.connections_per_gateway(node)) for node in by_node)
        simulations = max(len(self.select("simulation", "ready", "suspect")), 1)
        free_worlds = simulations * self.worlds_per_simulation() - self._worlds  # Each newcomer may want one.
        return max(min(sum(carried), self._players + free_worlds), self.pool.min_players)

    def can_serve(self) -> bool:
        """Whether there is a worker of every role to take a new player."""
        return all(self.select(role, "ready") for role in ROLES)
