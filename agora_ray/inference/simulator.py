"""The learned world: policies, then the simulation model, then the rules."""

from collections.abc import Sequence

from agora_ray.bundle import Bundle
from agora_ray.inference.networks import load_network
from agora_ray.models.device import find_device
from agora_ray.world.engine import Engine
from agora_ray.world.prefix import TICKS_PER_UPDATE
from agora_ray.world.rules import Rules
from agora_ray.world.state import State


class Simulator:
    """Holds no world, so any number of sessions can share one."""

    def __init__(self, bundle: Bundle, device: str = "cpu") -> None:
        where = find_device(device)
        # Kernels sum in an order that depends on the size of the batch. In float32 that can tip a decision, and a
        # world's future would depend on its neighbours.
        physics, *policies = (load_network(bundle, name, where).double() for name in ("simulation", *bundle.spec.roles))
        minds = {role: policy.decide for role, policy in zip(bundle.spec.roles, policies, strict=True)}
        self.engine = Engine(Rules(bundle.spec, bundle.levels), physics.resolve, minds)

    def advance(self, states: Sequence[State]) -> list[State]:
        """For each single world, its next two ticks as the rows of one state. The inputs are left as they are."""
        worlds, ticks = State.join(states), []
        for _ in range(TICKS_PER_UPDATE):
            self.engine.tick(worlds)
            ticks.append(worlds.copy())
        return [State.join([tick[world] for tick in ticks]) for world in range(len(worlds))]
