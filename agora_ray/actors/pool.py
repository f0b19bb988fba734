"""A script's own simulation and renderer. They end with the process that made them."""

import ray
from ray.actor import ActorHandle
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from agora_ray.actors.placement import RENDERER_SHARE, SIMULATION_SHARE, free_gpus, spawn
from agora_ray.actors.renderer import RendererActor
from agora_ray.actors.session import SessionActor, Wiring
from agora_ray.actors.simulation import SimulationActor
from agora_ray.bundle import Bundle
from agora_ray.media.video import Video
from agora_ray.sessions.seats import Player


class Pool:
    def __init__(self, bundle: Bundle) -> None:
        """They share a GPU, if one is free."""
        self._group = placement_group([{"GPU": 1}]) if free_gpus() else None
        self._bundle_id, self._bundle = bundle.id, ray.put(bundle)
        self._actors = {
            "simulation": spawn(SimulationActor, False, **self._share(SIMULATION_SHARE)),
            "renderer": spawn(RendererActor, False, 1, Video(), **self._share(RENDERER_SHARE)),
        }

    def warm(self) -> None:
        ray.get([actor.load.remote(self._bundle) for actor in self._actors.values()])

    def open_session(self, session: str, seed: int, environment: str | None, players: int) -> ActorHandle:
        actor, roster = (
            spawn(SessionActor, False),
            {seat: Player(str(seat), f"Player {seat + 1}") for seat in range(players)},
        )
        ray.get(actor.load.remote(self._bundle))
        ray.get(actor.open.remote(session, self._bundle_id, seed, environment))
        ray.get(
            actor.wire.remote(0, Wiring(roster, "simulation", dict.fromkeys(roster, "renderer"), None), self._actors)
        )
        return actor

    def forget(self, session: str) -> None:
        ray.wait([self._actors["renderer"].forget.remote(session)], timeout=5)

    def close(self) -> None:
        for actor in self._actors.values():
            ray.kill(actor)
        if self._group:
            remove_placement_group(self._group)

    def _share(self, share: float) -> dict[str, object]:
        if self._group is None:
            return {}
        return {"num_gpus": share, "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group, 0)}
