"""Starts, health-checks and stops a server's workers. They are detached, so they outlive a matchmaker's restart."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import ray
from ray.actor import ActorHandle
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from agora_ray.ray_utils.calls import cause_of
from agora_ray.ray_utils.cluster import NAMESPACE
from agora_ray.ray_utils.logs import crash_report
from agora_ray.server import uptime
from agora_ray.server.actors.gateway import GatewayActor
from agora_ray.server.actors.renderer import RendererActor
from agora_ray.server.actors.session import SessionActor
from agora_ray.server.actors.simulation import SimulationActor
from agora_ray.server.config import Config
from agora_ray.server.control.placement import scheduling_options, spawn
from agora_ray.server.control.registry import ROLES, Registry, Role, WorkerRecord
from agora_ray.server.events import Events
from agora_ray.server.messages import Report
from agora_ray.server.worker import RETIRE_SECONDS, GpuError

REPORT_SECONDS = 0.75
_REPORTS_PER_SECOND = 600  # From all workers. Each is a Ray call, so those of a larger fleet report less often.
START_SECONDS = 300  # To start, or to load a bundle. A renderer may wait for a node as long as it likes.
_ADOPT_SECONDS = 5
_MAX_LOAD_TRIES = 3  # A start is given up once this many workers have been lost while loading its bundle.
_STEP_SECONDS = 0.25  # Lateness is counted in steps, not by the clock, so a stall here is blamed on no worker.


class ServerOptions(NamedTuple):
    name: str  # The matchmaker's, in Ray. Its workers' names start with it.
    config: Config
    addresses: Sequence[str] | None  # That WebRTC binds. None means all.
    detached: bool  # Whether the actors outlive the process that started them.

    def actor_options(self, name: str) -> dict[str, Any]:
        return {"name": name, "namespace": NAMESPACE, "lifetime": "detached" if self.detached else None}


class Supervisor:
    def __init__(
        self, options: ServerOptions, registry: Registry, events: Events, on_report: Callable, on_change: Callable
    ) -> None:
        self.handles: dict[str, ActorHandle] = {}
        self.load_errors: dict[str, str] = {}  # By bundle: why a worker could not load it.
        self._prefix = f"{options.name}/"
        self._options, self.registry, self._events = options, registry, events
        self._on_report, self._on_change = on_report, on_change
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._loads: dict[str, tuple[str, asyncio.Task[None]]] = {}  # By worker: a bundle, and the task that loads it.
        self._lost_while_loading: Counter[str] = Counter()  # By bundle.
        self._stopping: set[asyncio.Task[None]] = set()
        config = options.config
        self._actor_arguments: dict[Role, tuple[Any, ...]] = {
            "renderer": (RendererActor, True, config.pool.threads, config.video, False, config.pool.solver_steps),
            "simulation": (SimulationActor, True),
            "gateway": (GatewayActor, True, config.video, options.addresses, config.pool.spot_metadata_url),
            "session": (SessionActor, True),
        }

    async def adopt(self) -> None:
        """Takes over an earlier matchmaker's workers, and ends those that do not answer."""
        for name, handle in (await asyncio.to_thread(self._find_actors)).items():
            role = next(role for role in ROLES if name.startswith(role))
            self._register(WorkerRecord(name, role), handle)
        for _ in range(int(_ADOPT_SECONDS / 0.05)):
            silent = [worker for worker in self.registry.workers.values() if worker.process is None]
            if not silent:
                return
            await asyncio.sleep(0.05)
        for worker in silent:
            ray.kill(self._remove(worker))

    def start(self, role: Role, node: str | None) -> None:
        worker = WorkerRecord(f"{role}-{secrets.token_hex(4)}", role, node)
        options = self._options.actor_options(self.actor_name(worker.name))
        options |= scheduling_options(role, self.registry.pool, node, self.registry.cordoned | self.registry.faulty)
        self._register(worker, spawn(*self._actor_arguments[role], **options))

    def stop(self, worker: WorkerRecord) -> None:
        """Ends a worker that is no longer needed."""
        if worker.name not in self.registry.workers:
            return
        handle = self._remove(worker)
        if worker.role == "renderer" and worker.process is None:  # It has no logs, and is asking for a node.
            ray.kill(handle)
        else:
            task = asyncio.create_task(_stop_actor(handle))
            self._stopping.add(task)
            task.add_done_callback(self._stopping.discard)

    def stop_all(self) -> None:
        for worker in list(self.registry.workers.values()):
            self.stop(worker)

    async def wait_until_stopped(self) -> None:
        await asyncio.gather(*self._stopping)

    def kill(self, worker: WorkerRecord, cause: str) -> None:
        """Ends a worker that has failed. Its logs are kept."""
        if worker.name not in self.registry.workers:
            return
        log = (worker.process or {}).get("log")
        if crash := crash_report(log):
            cause = f"{cause}: {crash}"
        self._events.emit("worker_lost", worker=worker.name, node=worker.node, cause=cause, log=log)
        self._events.counters["workers_lost", worker.role] += 1
        if worker.name in self._loads:
            bundle = self._loads[worker.name][0]
            self._lost_while_loading[bundle] += 1
            # That is how running out of memory looks, so a new bundle is not tried on the others.
            if bundle not in self.registry.bundles or self._lost_while_loading[bundle] >= _MAX_LOAD_TRIES:
                failure = f"a {worker.role} was lost while loading the bundle ({cause}): check that memory is not short"
                self.load_errors.setdefault(bundle, failure)
        ray.kill(self._remove(worker))

    def actor_name(self, worker: str) -> str:
        return self._prefix + worker

    def sync_bundles(self, bundles: Mapping[str, Any]) -> None:
        """Has each worker load these, which are object refs by bundle id, and unload any others.

        One that is not yet in use goes to a single worker of each role first, as a canary.
        """
        workers = self.registry.workers
        proven = {(worker.role, bundle) for worker in workers.values() for bundle in worker.bundles}
        tried = {(workers[name].role, bundle) for name, (bundle, _) in self._loads.items()} - proven
        for worker in workers.values():
            if worker.process is None or worker.gpu_error or worker.session_id or worker.name in self._loads:
                continue
            if missing := [bundle for bundle in bundles if bundle not in worker.bundles]:
                bundle = min(missing, key=lambda bundle: bundle not in self.registry.bundles)  # In use first.
                if bundle in self.registry.bundles or (worker.role, bundle) not in tried:
                    tried |= {(worker.role, bundle)} - proven
                    self._loads[worker.name] = bundle, asyncio.create_task(self._load(worker, bundle, bundles[bundle]))
            else:
                for bundle in worker.bundles - bundles.keys():
                    worker.bundles.remove(bundle)
                    self.handles[worker.name].unload.remote(bundle)

    def _find_actors(self) -> dict[str, ActorHandle]:
        found = {}
        for entry in ray.util.list_named_actors(all_namespaces=True):
            if entry["namespace"] == NAMESPACE and entry["name"].startswith(self._prefix):
                with suppress(ValueError):  # It has just died.
                    found[entry["name"].removeprefix(self._prefix)] = ray.get_actor(entry["name"], NAMESPACE)
        return found

    def _register(self, worker: WorkerRecord, handle: ActorHandle) -> None:
        self.registry.workers[worker.name] = worker
        self.handles[worker.name] = handle
        self._watches[worker.name] = asyncio.create_task(self._watch(worker, handle))

    def _remove(self, worker: WorkerRecord) -> ActorHandle:
        del self.registry.workers[worker.name]
        self._watches.pop(worker.name).cancel()
        if worker.name in self._loads:
            self._loads.pop(worker.name)[1].cancel()
        self._on_change()
        return self.handles.pop(worker.name)

    async def _load(self, worker: WorkerRecord, bundle: str, reference: Any) -> None:
        try:
            async with uptime.timeout(START_SECONDS):
                await self.handles[worker.name].load.remote(reference)
            worker.bundles.add(bundle)
        except RayTaskError as error:
            if isinstance(error.cause, GpuError):
                worker.gpu_error = cause_of(error)
                self._events.emit("gpu_failed", worker=worker.name, node=worker.node, cause=worker.gpu_error)
            else:
                self.load_errors[bundle] = cause_of(error)
                if bundle in self.registry.bundles:
                    self.kill(worker, self.load_errors[bundle])
        except (RayError, TimeoutError):
            self.kill(worker, "it died or hung")
        self._loads.pop(worker.name, None)
        self._on_change()

    async def _watch(self, worker: WorkerRecord, handle: ActorHandle) -> None:
        """Long-polls the worker for reports, and kills it once it is too late."""
        try:
            while worker.late_seconds <= self._allowed_delay(worker):
                wait = max(REPORT_SECONDS, len(self.handles) / _REPORTS_PER_SECOND) if worker.process else 0
                call: asyncio.Future[Report] = asyncio.ensure_future(handle.report.remote(wait))
                late = -wait
                try:
                    while not call.done() and late <= self._allowed_delay(worker):
                        step = _STEP_SECONDS - min(late, 0)
                        await asyncio.wait([call], timeout=step)
                        late += step
                        if not call.done():
                            worker.late_seconds = max(worker.late_seconds, late)
                    if call.done():
                        self._apply_report(worker, call.result())
                finally:
                    call.cancel()
            self.kill(worker, "it hung, or its work kept failing")
        except OutOfMemoryError:
            self.kill(worker, "its node ran out of memory")
        except RayError as error:
            self.kill(worker, "it died" if worker.process else f"it could not start: {cause_of(error)}")

    def _allowed_delay(self, worker: WorkerRecord) -> float:
        if worker.process is None and worker.role == "renderer":
            return float("inf")
        starting = worker.process is None or worker.name in self._loads
        return START_SECONDS if starting else self.registry.pool.hang_seconds

    def _apply_report(self, worker: WorkerRecord, report: Report) -> None:
        if worker.process is None:
            worker.node, worker.bundles = report.place["node"], report.bundles
            self._events.emit("worker_up", worker=worker.name, node=worker.node)
            self._on_change()
        if report.failure and report.failure != worker.last_error:
            self._events.emit("work_failed", worker=worker.name, node=worker.node, cause=report.failure[:500])
        worker.last_error = report.failure
        worker.process = report.place
        worker.late_seconds = report.busy
        self._on_report(worker, report.news)


async def _stop_actor(actor: ActorHandle) -> None:
    try:
        with suppress(RayError, TimeoutError):
            async with uptime.timeout(RETIRE_SECONDS):
                await actor.delete_logs.remote()
    finally:
        ray.kill(actor)
