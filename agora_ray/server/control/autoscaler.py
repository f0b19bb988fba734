"""Decides when the fleet grows and shrinks: which workers to start, and which to stop."""

import math
import statistics
from collections import Counter, defaultdict
from typing import NamedTuple

from agora_ray.server.control.registry import ROLES, Registry, Role, WorkerRecord
from agora_ray.server.control.routing import Load

_GATEWAY_FILL = 0.75  # A node whose gateways are this full gets another, so that it is ready in time.
_MAX_SESSIONS_STARTING = 4  # On one node. Each start takes a core for a second or two.


class ScalingPlan(NamedTuple):
    start: list[tuple[Role, str | None]]  # Each with its node. Ray chooses a renderer's.
    stop: list[WorkerRecord]


class Autoscaler:
    """Renderers follow demand. The other workers follow the renderers onto their nodes, and off them."""

    def __init__(self, registry: Registry) -> None:
        self.target_renderers = 0
        self._registry, self._pool = registry, registry.pool
        self._last_needed: dict[int, float] = {}  # By number of renderers: when that many were last needed.

    def plan(self, now: float, players: int, sessions: int, unplaced: int, load: Load) -> ScalingPlan:
        """`players` have or want a seat. Of the `sessions`, `unplaced` are waiting for a session worker."""
        registry = self._registry
        plan = ScalingPlan([], [])
        staying: dict[Role, list[WorkerRecord]] = {role: [] for role in ROLES}
        for worker in registry.workers.values():
            if not registry.is_leaving(worker):
                staying[worker.role].append(worker)
            elif not load[worker.name] and not worker.session_id:
                plan.stop.append(worker)
        self._update_target(now, players)
        self._scale_renderers(plan, staying["renderer"], load)

        unfit = {*plan.stop, *registry.select("renderer", "suspect", "failed")}
        nodes = Counter(renderer.node for renderer in staying["renderer"] if renderer.node and renderer not in unfit)
        by_node: dict[tuple[Role, str | None], list[WorkerRecord]] = defaultdict(list)
        for worker in staying["gateway"] + [each for each in staying["session"] if not each.session_id]:
            by_node[worker.role, worker.node].append(worker)
        self._scale_simulations(plan, staying["simulation"], nodes, sessions, load)
        for node in nodes:
            self._scale_gateways(plan, node, by_node["gateway", node], load)
            spares = by_node["session", node]
            target = max(self._pool.spares, 1) + min(math.ceil(unplaced / len(nodes)), _MAX_SESSIONS_STARTING - 1)
            plan.start.extend([("session", node)] * (target - len(spares)))
            plan.stop.extend(spares[target:])
        return plan

    def renderers_needed(self, players: int) -> int:
        """Including the spares, and before the pool's limits are applied."""
        renderers = [each for each in self._registry.select("renderer") if not each.gpu_error]
        measured = [self._registry.slots(renderer) for renderer in renderers if renderer.unit_seconds]
        views = statistics.median_low(measured) if measured else self._pool.fixed_views
        return (math.ceil(players / views) if views else 0) + self._pool.spares

    def _update_target(self, now: float, players: int) -> None:
        """The target is the most that were needed in the last `shrink_seconds`: it grows at once and shrinks late."""
        needed = min(max(self.renderers_needed(players), self._pool.min_renderers or 1), self._pool.max_renderers or 1)
        self._last_needed[needed] = now
        recent = (count for count, when in self._last_needed.items() if now - when <= self._pool.shrink_seconds)
        self.target_renderers = max(recent)

    def _scale_renderers(self, plan: ScalingPlan, renderers: list[WorkerRecord], load: Load) -> None:
        surplus = len(renderers) - self.target_renderers
        if surplus <= 0:
            plan.start.extend([("renderer", None)] * -surplus)
            return
        node_load: Load = Counter()
        for worker in self._registry.select("renderer") + self._registry.select("gateway"):
            node_load[worker.node] += load[worker.name]
        remaining = Counter(renderer.node for renderer in renderers)

        def stop_order(renderer: WorkerRecord) -> tuple[object, ...]:
            """Those not yet scheduled go first, then those that failed, then whole nodes, the emptiest first."""
            node = renderer.node
            return node is not None, not renderer.gpu_error, node_load[node], remaining[node], node

        for renderer in sorted(renderers, key=stop_order):
            last_on_busy_node = node_load[renderer.node] and remaining[renderer.node] == 1 and not renderer.gpu_error
            if surplus and not load[renderer.name] and not last_on_busy_node:
                plan.stop.append(renderer)
                remaining[renderer.node] -= 1
                surplus -= 1

    def _scale_gateways(self, plan: ScalingPlan, node: str, gateways: list[WorkerRecord], load: Load) -> None:
        """One with no connection goes once the others would be half as full as would bring it back."""
        connections = sum(load[gateway.name] for gateway in gateways)
        needed = connections / (_GATEWAY_FILL * self._registry.connections_per_gateway(node))
        if len(gateways) <= needed and len(gateways) < self._registry.most_gateways(node):
            plan.start.append(("gateway", node))
        elif len(gateways) - 1 > 2 * needed:
            plan.stop.extend([gateway for gateway in gateways if not load[gateway.name]][-1:])

    def _scale_simulations(
        self, plan: ScalingPlan, simulations: list[WorkerRecord], nodes: Counter[str], sessions: int, load: Load
    ) -> None:
        """Each shares a renderer's GPU, so a node has no more of them than renderers, counting those that failed."""
        spares = self._pool.spares
        needed = sessions // self._registry.worlds_per_simulation() + 1  # With room for the next world.
        target = min(needed + spares, max(nodes.total(), 1))
        running = [worker for worker in simulations if not worker.gpu_error]
        on_node = Counter(worker.node for worker in running)
        unshared_gpus = Counter(renderer.node for renderer in self._registry.select("renderer"))
        unshared_gpus.subtract(worker.node for worker in simulations)
        with_room = [node for node in nodes if on_node[node] < nodes[node] and unshared_gpus[node] > 0]
        should_spread = spares and len(on_node) == 1 and nodes.keys() - on_node.keys()
        if with_room and (len(running) < target or should_spread):
            plan.start.append(("simulation", min(with_room, key=lambda node: on_node[node])))
        elif len(running) > target and all(self._registry.state(worker) == "ready" for worker in running):
            idle = [worker for worker in running if not load[worker.name]]
            if spares and len(on_node) <= 2:  # A node keeps its last one, or they would all be on one other node.
                idle = [worker for worker in idle if on_node[worker.node] > 1 or worker.node not in nodes]
            plan.stop.extend(sorted(idle, key=lambda worker: (worker.node in nodes, -on_node[worker.node]))[:1])
