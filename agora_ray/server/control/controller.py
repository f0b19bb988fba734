"""The reconcile loop, which keeps making the workers match what the lobby and the operator want."""

import asyncio
import secrets
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import ray

from agora_ray.bundle import Bundle
from agora_ray.ray_utils.cluster import draining_nodes
from agora_ray.server import uptime
from agora_ray.server.control.autoscaler import Autoscaler
from agora_ray.server.control.player_connections import PlayerConnections
from agora_ray.server.control.registry import Registry, WorkerRecord
from agora_ray.server.control.routing import Router, count_load
from agora_ray.server.control.session_manager import SessionManager
from agora_ray.server.control.supervisor import ServerOptions, Supervisor
from agora_ray.server.events import Events
from agora_ray.server.matchmaking.lobby import Lobby
from agora_ray.server.matchmaking.tickets import records_of
from agora_ray.server.matchmaking.tokens import TokenSigner
from agora_ray.server.store.recovery import Recovered
from agora_ray.server.store.writer import JournalWriter
from agora_ray.world.view import TICKS_PER_UPDATE

RECONCILE_SECONDS = 0.25
_PAUSE_SECONDS = 2  # If the time of day jumps by this much, the server was paused or its machine slept.


class Controller:
    def __init__(self, options: ServerOptions, stored: Recovered, events: Events) -> None:
        records = stored.journal.records
        self.events = events
        self.releases = stored.releases
        self.first_bundle = stored.bundles[
            self.releases.current
        ]  # All later ones have its spec, tier and size of view.
        self.spec = self.first_bundle.spec
        self.warm = False  # Whether the server has ever been ready.
        self._bundle_refs = {bundle.id: ray.put(bundle) for bundle in stored.bundles.values()}
        self._server_record = records.get("server", {})
        self._signing_key = self._server_record.get("key") or secrets.token_hex(32)
        self.expected_players: int = self._server_record.get("expected", 0)  # From `agora scale`.
        self._clock_offset = time.time() - uptime.now()
        self._woken = asyncio.Event()

        tokens = TokenSigner(self._signing_key.encode())
        self.lobby = Lobby(
            options.config.matchmaking, tokens, self.spec.environments[0], self.releases.current, self.spec.seats
        )
        self.lobby.restore(records, time.time())
        self.registry = registry = Registry(options.config.pool, TICKS_PER_UPDATE / self.spec.tick_rate)
        registry.drained = set(self._server_record.get("drained", ()))
        self.autoscaler = Autoscaler(registry)
        self.writer = JournalWriter(stored.journal, stored.lease, events, self._take_changes)
        self.supervisor = Supervisor(options, registry, events, self._on_report, self.wake)
        self.connections = PlayerConnections(self.lobby, self.supervisor, self.wake)
        saves = records_of("world", records)
        self.session_manager = SessionManager(
            self.lobby, saves, self.spec.environments, self.supervisor, self.writer, events
        )

    async def run(self) -> None:
        """Returns if another server takes over the store, or if the server has never been ready and will not be."""
        await self.supervisor.adopt()
        nodes_checked = 0.0
        while not self.writer.superseded and (self.warm or not self.startup_error()):
            self._woken.clear()
            if time.monotonic() - nodes_checked > 1:
                nodes_checked = time.monotonic()
                await self._check_nodes()
            began = time.monotonic()
            self._reconcile(time.time())
            # A burst of requests shares one iteration, and iterations take a quarter of the time at most.
            await asyncio.sleep(max(3 * (time.monotonic() - began), 0.01))
            with suppress(TimeoutError):
                async with asyncio.timeout(RECONCILE_SECONDS):
                    await self._woken.wait()

    def wake(self) -> None:
        """Has the loop run again at once."""
        self._woken.set()

    def demand(self) -> int:
        return max(self.lobby.demand(), self.expected_players)

    def start_rollout(self, bundle: Bundle, undoing: bool) -> None:
        self._bundle_refs[bundle.id] = ray.put(bundle)
        self.supervisor.load_errors.pop(bundle.id, None)
        self.releases.start_rollout(bundle.id, undoing)
        self.wake()

    def drain(self, node: str, undo: bool) -> None:
        drained = self.registry.drained
        self.registry.drained = drained - {node} if undo else drained | {node}
        # Renderers that Ray has yet to schedule were asked for with the old list of nodes, so ask for them again.
        for renderer in self.registry.select("renderer", "pending"):
            self.supervisor.stop(renderer)

    def bundles_in_use(self) -> set[str]:
        return {self.releases.current, *(session.bundle for session in self.lobby.sessions.values())}

    def startup_error(self) -> str | None:
        if cause := self.registry.gpu_error():
            return f"{cause}. To serve on the CPU, set pool.gpu = false"
        errors = self.supervisor.load_errors
        return next((errors[bundle] for bundle in errors if bundle in self.bundles_in_use()), None)

    def _reconcile(self, now: float) -> None:
        lobby, registry = self.lobby, self.registry
        registry.update_nodes(now)
        registry.update_costs(len(lobby.seated), sum(bool(session.seats) for session in lobby.sessions.values()))
        offset = now - uptime.now()
        if abs(offset - self._clock_offset) > _PAUSE_SECONDS:
            lobby.reset_deadlines(now)
        self._clock_offset = offset
        self._advance_rollout()
        if not self.warm and self._is_warm():
            self.warm = True
            self.events.emit("ready", bundle=self.releases.current, seats=registry.capacity())
        if not (self.warm and registry.select("gateway", "ready", "leaving")):  # Nobody could connect.
            lobby.reset_deadlines(now, queue=not self.warm)
        lobby.update(registry.capacity(), self.connections.idle_seconds(), now)

        sessions = lobby.sessions.values()
        router = Router(registry, sessions)
        self.connections.reconcile(router)
        router.rebalance()
        unplaced = self.session_manager.reconcile(router)
        played = sum(session.played for session in sessions)
        plan = self.autoscaler.plan(now, self.demand(), played, unplaced, count_load(sessions))
        for worker in plan.stop:
            self.events.emit("worker_stopped", worker=worker.name, node=worker.node)
            self.supervisor.stop(worker)
        for role, node in plan.start:
            self.supervisor.start(role, node)

    def _is_warm(self) -> bool:
        """It waits for every scheduled renderer, or the first players would all crowd onto the quickest."""
        registry = self.registry
        working = all(registry.select(role, "ready", "leaving") for role in ("gateway", "renderer", "simulation"))
        if working and any(session.worker for session in self.lobby.sessions.values()):  # Players are waiting.
            return True
        started = (renderer for renderer in registry.select("renderer") if renderer.process and not renderer.gpu_error)
        measured = all(renderer.unit_seconds for renderer in started)
        return registry.can_serve() and measured and not registry.select("renderer", "warming")

    def _advance_rollout(self) -> None:
        releases, registry = self.releases, self.registry
        if releases.coming and releases.coming in self.supervisor.load_errors:
            releases.failure = self.supervisor.load_errors[releases.coming]
            self.events.emit("rollout_failed", bundle=releases.coming, cause=releases.failure)
            releases.coming = None
        if releases.coming and registry.can_serve():
            ready = (worker for worker in registry.workers.values() if registry.state(worker) == "ready")
            if all(releases.coming in worker.bundles for worker in ready if not worker.session_id):
                releases.finish_rollout()
                self.events.emit("rollout_done", bundle=releases.current)
        self.lobby.bundle = releases.current
        registry.bundles = self.bundles_in_use()
        needed = registry.bundles | {releases.coming}
        self._bundle_refs = {bundle: ref for bundle, ref in self._bundle_refs.items() if bundle in needed}
        self.supervisor.sync_bundles(self._bundle_refs)

    def _on_report(self, worker: WorkerRecord, news: Any) -> None:
        if worker.role == "renderer":
            worker.unit_seconds = news.view_seconds
            worker.half_views, worker.downscaling = news.half_views, news.downscaling
        elif worker.role == "session" and news:
            self.session_manager.on_report(worker, *news)
        elif worker.role == "simulation":
            worker.unit_seconds = news
        elif worker.role == "gateway":
            worker.unit_seconds = news.connection_seconds
            self.connections.on_report(worker.name, news.present)
            self.events.counters.update(news.figures)
            if news.doomed and worker.node:
                self._mark_terminating(worker.node, "it has had a spot notice")

    async def _check_nodes(self) -> None:
        for node in await asyncio.to_thread(draining_nodes):
            self._mark_terminating(node, "Ray is draining it")
        if cordoned := self.registry.cordoned:
            alive = {node["NodeID"] for node in await asyncio.to_thread(ray.nodes) if node["Alive"]}
            self.registry.forget_nodes(cordoned - alive)

    def _mark_terminating(self, node: str, cause: str) -> None:
        if node not in self.registry.terminating:
            self.registry.terminating.add(node)
            self.events.emit("node_ending", node=node, cause=cause)

    def _take_changes(self) -> dict[str, Any]:
        changes = self.lobby.take_changes()
        record = {"key": self._signing_key, "expected": self.expected_players, "drained": sorted(self.registry.drained)}
        record["releases"] = asdict(self.releases)
        if record != self._server_record:
            self._server_record = changes["server"] = record
        return changes
