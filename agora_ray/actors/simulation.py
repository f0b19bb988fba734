"""The actor that advances worlds."""

import time
from typing import TYPE_CHECKING, Any, NamedTuple

from agora_ray.actors.batcher import Batcher
from agora_ray.actors.device import claim_device
from agora_ray.world.rules import Rules
from agora_ray.world.state import State

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle


class Ticks(NamedTuple):
    states: bytes
    seconds: float  # That their batch took.


class SimulationActor:
    """Holds the policies and the simulation model, and no session's state."""

    def __init__(self, bundle: "Bundle") -> None:
        self._place = claim_device(threads=1)
        from agora_ray.inference.simulator import Simulator

        self._spec, self._simulator = bundle.spec, Simulator(bundle, device=self._place["device"])
        self._batcher = Batcher(self._advance)
        self._simulator.advance([Rules(bundle.spec, bundle.levels).new_world(0)])

    async def describe(self) -> dict[str, Any]:
        """Answers once the models are warm."""
        return self._place

    async def advance(self, world: bytes) -> Ticks:
        """The world's next two ticks."""
        return await self._batcher.submit(world)

    def _advance(self, worlds: list[bytes]) -> list[Ticks]:
        began = time.monotonic()
        advanced = self._simulator.advance([State.from_bytes(self._spec, world) for world in worlds])
        return [Ticks(states.to_bytes(), time.monotonic() - began) for states in advanced]
