"""Which actors run, and where."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import ray
from ray.actor import ActorHandle
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from agora_ray.actors.renderer import RendererActor
from agora_ray.actors.session import SessionActor
from agora_ray.actors.simulation import SimulationActor
from agora_ray.errors import AgoraError
from agora_ray.media.video import Video
from agora_ray.world.state import SEATS

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle

SIMULATION_SHARE = 0.25  # Of the first GPU.
ON_HEAD = {"node:__internal_head__": 0.001}


@dataclass(frozen=True)
class Sizing:
    gpus: int | None = None  # One renderer on each. By default, all that are free.
    cpu_renderers: int | None = None  # When there are no GPUs. By default one for every two cores, up to four.
    threads: int = 1  # For each renderer.

    def __post_init__(self) -> None:
        for key, least in (("gpus", 0), ("cpu_renderers", 1), ("threads", 1)):
            if (value := getattr(self, key)) is not None and not least <= value <= 1024:
                raise AgoraError(f"pool.{key} must be from {least} to 1024")


def spawn(actor: type, *arguments: object, **options: Any) -> Any:
    """Starts an actor that reserves no CPU, or a two-core machine would stall, and logs no event for each call."""
    options |= {"num_cpus": 0, "enable_task_events": False}
    return ray.remote(**options)(actor).remote(*arguments)


def free_gpus() -> int:
    return int(ray.available_resources().get("GPU", 0))


class Pool:
    """The simulation and the renderers. They end with the process that made them."""

    def __init__(self, bundle: "Bundle", sizing: Sizing, video: Video, gateway: ActorHandle | None = None) -> None:
        # Only a server's restart if they die. For those, Ray prints a false alarm about the shared bundle, which
        # would land in a script's output.
        restarts = -1 if gateway else 0
        gpus = free_gpus() if sizing.gpus is None else sizing.gpus
        self._group = placement_group([{"GPU": 1}] * gpus) if gpus else None
        if self._group:
            places = [self._on_gpu(0, 1 - SIMULATION_SHARE), *(self._on_gpu(index, 1) for index in range(1, gpus))]
        else:
            places = [{"scheduling_strategy": "SPREAD"}] * (sizing.cpu_renderers or min(max(_cores() // 2, 1), SEATS))
        beside = self._on_gpu(0, SIMULATION_SHARE) if self._group else {}
        shared = self._bundle = ray.put(bundle)  # An actor can restart only while this reference is held.
        self._world = bundle.spec, bundle.levels
        self.simulation = spawn(SimulationActor, shared, max_restarts=restarts, **beside)
        self.renderers = [
            spawn(RendererActor, shared, sizing.threads, video, gateway, max_restarts=restarts, **place)
            for place in places
        ]

    def describe(self) -> list[Any]:
        """References to where the simulation and then each renderer runs. They resolve once it is warm."""
        return [actor.describe.remote() for actor in (self.simulation, *self.renderers)]

    def new_session(self) -> ActorHandle:
        return spawn(SessionActor, *self._world, self.simulation, self.renderers)

    def close(self) -> None:
        for actor in (self.simulation, *self.renderers):
            ray.kill(actor)
        if self._group:
            remove_placement_group(self._group)

    def _on_gpu(self, index: int, share: float) -> dict[str, Any]:
        assert self._group
        return {"num_gpus": share, "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group, index)}


def _cores() -> int:
    """Those that this process may use, if the cluster has as many. Ray's own count ignores affinity."""
    here = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cluster = int(ray.cluster_resources().get("CPU", 1))
    return cluster if sum(node["Alive"] for node in ray.nodes()) > 1 else min(here, cluster)
