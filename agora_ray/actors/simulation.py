"""The actor that advances worlds."""

import time
from typing import TYPE_CHECKING, NamedTuple

from agora_ray.actors.batcher import Batcher
from agora_ray.actors.worker import Worker
from agora_ray.world.state import State

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle
    from agora_ray.inference.simulator import Simulator


class Ticks(NamedTuple):
    bundle: str
    states: bytes
    seconds: float  # That their batch took.


class SimulationActor(Worker["Simulator"]):
    """Holds the policies and the simulation model, and no session's state."""

    def __init__(self, detached: bool) -> None:
        super().__init__(detached)
        self._batcher = Batcher(self._advance)

    async def advance(self, bundle: str, world: bytes) -> Ticks:
        """The world's next two ticks."""
        return await self._batcher.submit((bundle, self._loaded[bundle], world))

    def _prepare(self, bundle: "Bundle") -> "Simulator":
        device = self._claim_device(threads=1)
        from agora_ray.inference.simulator import Simulator

        simulator = Simulator(bundle, device)
        simulator.advance([simulator.engine.rules.new_world(0)])
        return simulator

    def _busy_seconds(self) -> float:
        return self._batcher.busy_seconds()

    def _advance(self, jobs: list[tuple[str, "Simulator", bytes]]) -> list[Ticks]:
        began, results = time.monotonic(), {}
        for bundle, simulator in {job[:2] for job in jobs}:
            spec = simulator.engine.rules.spec
            worlds = {index: State.from_bytes(spec, job[2]) for index, job in enumerate(jobs) if job[1] is simulator}
            for index, states in zip(worlds, simulator.advance(list(worlds.values())), strict=True):
                results[index] = Ticks(bundle, states.to_bytes(), time.monotonic() - began)
        return [results[index] for index in range(len(jobs))]
