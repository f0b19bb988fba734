"""A process's one connection to Ray, and the model actors that its `Cluster`s share there."""

import atexit
import copy
import threading
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray.actor import ActorHandle
from ray.exceptions import RayError
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from agora_ray.bundle import Bundle
from agora_ray.bundle.large import enlarged
from agora_ray.errors import AgoraError
from agora_ray.ray_utils.calls import cause_of, translate_errors
from agora_ray.ray_utils.cluster import embedded, joined
from agora_ray.ray_utils.gpus import default_gpu_nodes, free_gpus
from agora_ray.server.actors.renderer import RendererActor
from agora_ray.server.actors.session import SessionActor
from agora_ray.server.actors.simulation import SimulationActor
from agora_ray.server.control.placement import RENDERER_SHARE, SIMULATION_SHARE, among, spawn
from agora_ray.server.media.video import VideoConfig
from agora_ray.server.messages import Wiring
from agora_ray.server.session.saves import save_world
from agora_ray.server.worker import retire
from agora_ray.world.view import CameraTarget
from agora_ray.world.worlds import AnyState, rules_of, state_from_bytes

if TYPE_CHECKING:
    from agora_ray.server.hosted import HostedServer


class Runtime:
    """One bundle's simulation and renderer actors, which end with this process, and its `Session.invite` server."""

    def __init__(self, bundle: Bundle, gpu: bool | None) -> None:
        """The actors share a GPU if `gpu` says so. With None, the bundle's tier decides."""
        self.bundle, self.bundle_id = bundle, bundle.id
        self.rules = rules_of(bundle.spec, bundle.levels)
        self.server: HostedServer | None = None
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self._job = _current_job()
        self._closed = self._actor_died = False
        self._group = _reserve_gpu(bundle.tier, gpu)
        self._bundle_ref = ray.put(bundle)
        self._simulation = spawn(SimulationActor, False, True, **self._share(SIMULATION_SHARE))
        self._renderer = spawn(RendererActor, False, 1, VideoConfig(), True, **self._share(RENDERER_SHARE))

    @cached_property
    def large(self) -> "Runtime":
        """The same actors, for the bundle's large world."""
        large = copy.copy(self)
        large.bundle = bundle = enlarged(self.bundle)
        large.bundle_id, large.rules, large._bundle_ref = (
            bundle.id,
            rules_of(bundle.spec, bundle.levels),
            ray.put(bundle),
        )
        large.load()
        return large

    def fits(self, bundle: Bundle, gpu: bool | None) -> bool:
        usable = self._job == _current_job() and not self._actor_died
        return usable and self.bundle_id == bundle.id and gpu in (None, self._group is not None)

    def load(self) -> None:
        try:
            ray.get([actor.load.remote(self._bundle_ref) for actor in (self._simulation, self._renderer)])
        except RayError as error:
            raise AgoraError(f"the models failed to start: {cause_of(error)}") from None

    def rollout(self, worlds: AnyState, steering: np.ndarray) -> AnyState:
        ticks = self._call(self._simulation.rollout, worlds.to_bytes(), steering)
        return state_from_bytes(self.rules.spec, ticks)

    def render(self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget]) -> list[np.ndarray]:
        return self.render_resized(history_key, ticks, targets, None)

    def render_resized(
        self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget], size: tuple[int, int] | None
    ) -> list[np.ndarray]:
        return [clip.copy() for clip in self._call(self._renderer.draw, ticks.to_bytes(), history_key, targets, size)]

    def start_realtime(self, session: str, world: AnyState) -> ActorHandle:
        """Starts an actor that runs the world in real time, for as long as its handle is held."""
        actor = spawn(SessionActor, False)
        ray.get(actor.load.remote(self._bundle_ref))
        ray.get(actor.open.remote(session, self.bundle_id, 0, None, save_world(world, {})))
        ray.get(actor.wire.remote(0, Wiring({}, "simulation", {}, None), {"simulation": self._simulation}))
        ray.get(actor.run.remote())
        return actor

    def close(self) -> None:
        self._closed = vars(self).get("large", self)._closed = True
        with suppress(ConnectionError):
            if ray.is_initialized() and self._job == _current_job():
                if self.server:
                    self.server.close()
                retire(self._simulation, self._renderer)
                if self._group:
                    remove_placement_group(self._group)

    def _call(self, method: Any, *arguments: object) -> Any:
        if self._closed or not ray.is_initialized():  # The call would start a new Ray cluster.
            raise AgoraError("this cluster is closed: connect again")
        died = AgoraError("a model's process has died: connect again, and restore a snapshot of this session")
        try:
            with translate_errors(died):
                return ray.get(method.remote(self.bundle_id, *arguments))
        except AgoraError as error:
            self._actor_died |= error is died
            raise

    def _share(self, share: float) -> dict[str, object]:
        if self._group is None:
            return {}
        return {"num_gpus": share, "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group, 0)}


def _reserve_gpu(tier: str, gpu: bool | None) -> PlacementGroup | None:
    if gpu is None:
        nodes = default_gpu_nodes(tier)
        return placement_group([{"GPU": 1}], bundle_label_selector=[among(nodes)]) if nodes else None
    if gpu and not free_gpus():
        raise AgoraError("the cluster has no free GPU: free one, check NVIDIA's driver, or leave out gpu=True")
    return placement_group([{"GPU": 1}]) if gpu else None


class RayConnection:
    def __init__(self) -> None:
        self._ray = ExitStack()
        self._lock = threading.RLock()
        self._address: str | None = None
        self._runtimes: list[Runtime] = []
        self._connected_here = False

    def open(self, user: object, address: str | None, bundle: Bundle, gpu: bool | None) -> Runtime:
        with self._lock:
            if self._connected_here and ray.is_initialized() and address not in (None, "auto", self._address):
                if any(runtime.users for runtime in self._runtimes):
                    where = self._address or "an embedded cluster"
                    raise AgoraError(f"this process is connected to {where}: close that before joining {address}")
                self.close()
            if not ray.is_initialized():
                self.close()
                self._ray.enter_context(embedded(bundle.path) if address is None else joined(address))
                self._address, self._connected_here = address, True
                atexit.register(self.close)  # Registered after Ray's own handler, so that it runs first.
            runtime = next((each for each in self._runtimes if each.fits(bundle, gpu)), None)
            try:
                if runtime is None:
                    self._close_unused()
                    runtime = Runtime(bundle, gpu)
                    self._runtimes.append(runtime)
                runtime.users.add(user)
                runtime.load()
            except BaseException:
                self.leave(user)
                raise
            return runtime

    def leave(self, user: object) -> None:
        """If the connection was made here, the last user ends it."""
        with self._lock:
            for runtime in self._runtimes:
                runtime.users.discard(user)
            self._close_unused()
            if not self._runtimes:
                self.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._connected_here = False
        runtimes, self._runtimes = self._runtimes, []
        with self._ray:
            for runtime in runtimes:
                runtime.close()

    def _close_unused(self) -> None:
        for runtime in [each for each in self._runtimes if not each.users]:
            self._runtimes.remove(runtime)
            runtime.close()


def _current_job() -> str:
    """Tells Ray's connections apart, since the caller may shut one down and make another."""
    context = ray.get_runtime_context()
    return f"{context.gcs_address}/{context.get_job_id()}"


CONNECTION = RayConnection()
