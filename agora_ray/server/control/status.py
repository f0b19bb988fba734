"""Describes a server's state for `agora status` and /metrics. No ticket, token or room is in it."""

import time
from collections import Counter
from dataclasses import asdict
from typing import Any

from agora_ray.server.control.controller import Controller
from agora_ray.server.control.registry import Registry, WorkerRecord
from agora_ray.server.control.routing import count_load
from agora_ray.server.matchmaking.tickets import SessionRecord

_UNIT_KEYS = {"renderer": "view_ms", "simulation": "world_ms", "gateway": "connection_ms"}


def describe_server(controller: Controller) -> dict[str, Any]:
    lobby, registry = controller.lobby, controller.registry
    occupied = {worker.node or "" for worker in registry.workers.values()}
    load = count_load(lobby.sessions.values())
    connected = set(controller.connections.idle_seconds())
    return {
        "ready": controller.warm,
        "seats": lobby.capacity,
        "seats_taken": len(lobby.seated),
        "max_players": lobby.config.max_players,
        "queued": len(lobby.queue),
        "expected_players": controller.expected_players,
        "renderers": {
            "wanted": controller.autoscaler.target_renderers,
            "needed": controller.autoscaler.renderers_needed(controller.demand()),
            "most": registry.pool.max_renderers,
        },
        "bundles": asdict(controller.releases),
        "store_up": controller.writer.store_up,
        "draining": sorted(registry.cordoned & occupied),
        "drained": sorted(registry.drained - occupied),
        "workers": [_describe_worker(registry, worker, load[worker.name]) for worker in registry.workers.values()],
        "sessions": [describe_session(controller, session, connected) for session in lobby.sessions.values()],
    }


def describe_session(controller: Controller, session: SessionRecord, connected: set[str]) -> dict[str, Any]:
    saved = controller.session_manager.saves.get(session.id)
    return {
        "id": session.id,
        "private": session.private,
        "bundle": session.bundle,
        "environment": controller.spec.environments[saved["environment"]] if saved else session.environment,
        "tick": saved["tick"] if saved else 0,
        "host": session.worker,
        "simulation": session.simulation,
        "spectators": len(session.spectators),
        "players": [
            {
                "seat": seat,
                "name": ticket.name,
                "connected": bool(ticket.claim and ticket.claim.player in connected),
                "renderer": ticket.renderer,
                "gateway": ticket.gateway,
            }
            for seat, ticket in sorted(session.seats.items())
        ],
    }


def _describe_worker(registry: Registry, worker: WorkerRecord, load: int) -> dict[str, Any]:
    answer: dict[str, Any] = {"name": worker.name, "role": worker.role}
    answer |= {key: (worker.process or {}).get(key) for key in ("address", "pid", "gpus", "device")}
    answer |= {"node": worker.node, "state": registry.state(worker), "load": load}
    if worker.gpu_error:
        answer["fault"] = worker.gpu_error
    if worker.unit_seconds:
        answer[_UNIT_KEYS[worker.role]] = round(1000 * worker.unit_seconds, 1)
        if worker.role == "renderer":
            answer |= {"slots": registry.slots(worker), "half_size_views": worker.half_views}
    return answer


def collect_metrics(controller: Controller) -> dict[tuple[str, ...], float]:
    """By a metric's name and the values of its labels."""
    lobby, registry = controller.lobby, controller.registry
    players = {ticket.claim.player for ticket in lobby.seated.values() if ticket.claim}
    workers = Counter((worker.role, registry.state(worker)) for worker in registry.workers.values())
    return {
        **controller.events.counters,
        ("sessions",): len(lobby.sessions),
        ("seats",): lobby.capacity,
        ("seats_taken",): len(lobby.seated),
        ("players",): len(players & controller.connections.idle_seconds().keys()),
        ("spectators",): len(lobby.spectating),
        ("queued",): len(lobby.queue),
        ("queue_wait_seconds",): max((time.time() - ticket.since for ticket in lobby.queue.values()), default=0),
        ("view_seconds",): max((renderer.unit_seconds for renderer in registry.select("renderer")), default=0),
        ("half_size_views",): sum(renderer.half_views for renderer in registry.select("renderer")),
        ("renderers_wanted",): controller.autoscaler.target_renderers,
        ("store_up",): controller.writer.store_up,
        **{("tickets", outcome): count for outcome, count in lobby.outcomes.items()},
        **{("workers", role, state): count for (role, state), count in workers.items()},
    }
