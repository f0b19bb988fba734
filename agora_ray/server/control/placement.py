"""The resources and nodes that each kind of actor asks Ray's scheduler for."""

from collections.abc import Set
from dataclasses import replace
from typing import Any

import ray

from agora_ray.ray_utils.cluster import node_cores
from agora_ray.ray_utils.gpus import default_gpu_nodes, free_gpus
from agora_ray.server.control.registry import Role
from agora_ray.server.control.sizing import PoolConfig
from agora_ray.world.state import SEATS

# Ray fits a fraction into the fullest GPU that has room, so a simulation joins a renderer and no renderer can.
# Its autoscaler adds up what a node's GPUs have left, so that must never come to a renderer's share.
RENDERER_SHARE, SIMULATION_SHARE = 0.99, 0.01
ON_HEAD = {"node:__internal_head__": 0.001}
_NODE_LABEL = "ray.io/node-id"


def spawn(actor: type, /, *arguments: object, **options: Any) -> Any:
    """By default it reserves no CPU, or a two-core machine would stall. It logs no event for each call."""
    options = {"num_cpus": 0, "enable_task_events": False} | options
    return ray.remote(**options)(actor).remote(*arguments)


def scheduling_options(role: Role, pool: PoolConfig, node: str | None, excluded: Set[str]) -> dict[str, Any]:
    """A renderer that fits nowhere stays pending, which is what makes Ray's autoscaler add a node."""
    if role != "renderer":
        share = {"num_gpus": SIMULATION_SHARE} if role == "simulation" and pool.gpu else {}
        return share | {"label_selector": {_NODE_LABEL: node}}
    where = {"label_selector": {_NODE_LABEL: f"!in({','.join(sorted(excluded))})"}} if excluded else {}
    if pool.gpu:
        return where | {"num_gpus": RENDERER_SHARE}
    # One core beyond its own is for the simulation, the sessions and the gateway.
    return where | ({"num_cpus": pool.threads + 1} if pool.elastic else {"scheduling_strategy": "SPREAD"})


def settle(pool: PoolConfig, tier: str) -> PoolConfig:
    """Fills in the defaults that depend on the cluster and on the bundle's tier."""
    gpus = free_gpus()  # Counted before they are probed, since Ray's count lags.
    gpu = bool(default_gpu_nodes(tier)) if pool.gpu is None else pool.gpu
    renderers_that_fit = max(gpus, 1) if gpu else min(max(_cores() // 2, 1), SEATS)
    minimum = pool.min_renderers or (1 if pool.max_renderers else renderers_that_fit)
    return replace(pool, gpu=gpu, min_renderers=minimum, max_renderers=pool.max_renderers or minimum)


def among(nodes: Set[str]) -> dict[str, str]:
    """A label selector for any of these nodes."""
    return {_NODE_LABEL: f"in({','.join(sorted(nodes))})"}


def _cores() -> int:
    """The cluster's, or on a single node those that this process may use."""
    several = sum(node["Alive"] for node in ray.nodes()) > 1
    return int(ray.cluster_resources().get("CPU", 1) if several else node_cores())
