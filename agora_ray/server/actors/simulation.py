"""The actor that simulates worlds, in batches."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agora_ray.server.batcher import Batcher
from agora_ray.server.messages import Ticks
from agora_ray.server.worker import Worker
from agora_ray.world.steering import SteeredRollout
from agora_ray.world.worlds import AnyState, join_states, state_from_bytes

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle
    from agora_ray.inference.simulator import Simulator


class _SimulationJob(NamedTuple):
    bundle: str
    simulator: "Simulator"
    worlds: AnyState
    held: np.ndarray  # [worlds, slots]


class SimulationActor(Worker["Simulator"]):
    """Holds the policies and the simulation model, and no session's state."""

    def __init__(self, detached: bool, background: bool = False) -> None:
        super().__init__(detached)
        self._batcher = Batcher(self._advance, background)

    async def advance(self, bundle: str, world: bytes, held: Sequence[int] = ()) -> Ticks:
        """The world's next two ticks. The agents in the slots `held` keep their controls."""
        simulator = self._loaded[bundle]
        state = state_from_bytes(simulator.engine.rules.spec, world)
        held_mask = np.isin(np.arange(state.kind.shape[1]), held)[None]
        return await self._batcher.submit(_SimulationJob(bundle, simulator, state, held_mask))

    async def rollout(self, bundle: str, worlds: bytes, steering: np.ndarray) -> bytes:
        """The ticks that follow from `steering` [updates, worlds, slots], by update and then by world."""
        simulator = self._loaded[bundle]
        spec = simulator.engine.rules.spec
        rollout = SteeredRollout(state_from_bytes(spec, worlds), steering)
        for state, held in rollout:  # Each update is a job of its own, so that real-time worlds wait for one at most.
            ticks = await self._batcher.submit(_SimulationJob(bundle, simulator, state, held))
            rollout.ticks.append(state_from_bytes(spec, ticks.states))
        return join_states(rollout.ticks).to_bytes()

    def _prepare(self, bundle: "Bundle") -> "Simulator":
        device = self._claim_device(threads=1)
        from agora_ray.inference.simulator import Simulator

        simulator = Simulator(bundle, device)
        simulator.advance([simulator.engine.rules.new_world(0)])
        return simulator

    def _busy_seconds(self) -> float:
        return self._batcher.busy_seconds()

    def _failure(self) -> str | None:
        return self._batcher.failure

    def _advance(self, jobs: list[_SimulationJob]) -> list[Ticks]:
        began = time.monotonic()
        results = {}
        for simulator in {job.simulator for job in jobs}:  # There are two while a new bundle is being rolled out.
            batch = {index: job for index, job in enumerate(jobs) if job.simulator is simulator}
            held = np.concatenate([job.held for job in batch.values()])
            advanced = simulator.advance([job.worlds for job in batch.values()], held)
            for index, states in zip(batch, advanced, strict=True):
                results[index] = Ticks(jobs[index].bundle, states.to_bytes(), time.monotonic() - began)
        return [results[index] for index in range(len(jobs))]
