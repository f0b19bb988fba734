"""The actor that simulates worlds, in batches."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from agora_ray.inference.runtime import prepare_process
from agora_ray.server.batcher import Batcher
from agora_ray.server.costs import smoothed
from agora_ray.server.messages import Ticks
from agora_ray.server.worker import Worker
from agora_ray.world.directing import create_world
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.steering import SteeredRollout
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnyState, join_states, state_from_bytes

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle
    from agora_ray.inference.simulator import Simulator

_TRIALS = 4
_SMOOTHING = 0.01  # The weight of each batch in the measured time of a world.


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
        self._world_seconds = 0.0  # The processor time for one update of one world. Larger batches lower it.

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
        device = self._claim_device()
        if device != "cpu" or isinstance(bundle.spec, EntitySpec):  # Only these load torch.
            prepare_process(threads=1)
        from agora_ray.inference.simulator import Simulator

        simulator = Simulator(bundle, device)
        world, times = create_world(simulator.engine.rules, 0, None, bundle.spec.seats, None), []
        for _ in range(_TRIALS):
            began = time.thread_time()
            world = simulator.advance([world])[0][TICKS_PER_UPDATE - 1]
            times.append(time.thread_time() - began)
        self._world_seconds = self._world_seconds or min(times)
        return simulator

    def _details(self) -> float:
        return self._world_seconds

    def _busy_seconds(self) -> float:
        return self._batcher.busy_seconds()

    def _failure(self) -> str | None:
        return self._batcher.failure

    def _advance(self, jobs: list[_SimulationJob]) -> list[Ticks]:
        began, cpu_began = time.monotonic(), time.thread_time()
        results = {}
        for simulator in {job.simulator for job in jobs}:  # There are two while a new bundle is being rolled out.
            batch = {index: job for index, job in enumerate(jobs) if job.simulator is simulator}
            held = np.concatenate([job.held for job in batch.values()])
            advanced = simulator.advance([job.worlds for job in batch.values()], held)
            for index, states in zip(batch, advanced, strict=True):
                results[index] = Ticks(jobs[index].bundle, states.to_bytes(), time.monotonic() - began)
        world_seconds = (time.thread_time() - cpu_began) / sum(len(job.worlds) for job in jobs)
        self._world_seconds = smoothed(self._world_seconds, world_seconds, _SMOOTHING)
        return [results[index] for index in range(len(jobs))]
