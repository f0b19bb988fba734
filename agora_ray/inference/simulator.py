"""Steps the learned world: policies, then the simulation model, then the rules."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from agora_ray.bundle import Bundle
from agora_ray.inference.faults import faults_of
from agora_ray.inference.numpy_networks import NumpyPolicy, NumpySimulation
from agora_ray.world.engine import Engine
from agora_ray.world.entities.engine import EntityEngine
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.rules import Rules
from agora_ray.world.spec import WorldSpec
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnyState, join_states, rules_of

if TYPE_CHECKING:
    from agora_ray.models.dynamics.model import Dynamics


def game_engine(bundle: Bundle) -> "tuple[EntityEngine, Dynamics]":
    """Of a game that is learned whole. It always runs on the processor."""
    from agora_ray.inference.networks import load_network
    from agora_ray.models.device import find_device
    from agora_ray.models.dynamics.predictor import Predictor

    rules = rules_of(bundle.spec, bundle.levels)
    assert isinstance(rules, EntityRules)
    dynamics = load_network(bundle, "simulation", find_device("cpu"))
    with faults_of(bundle, "simulation"):
        engine = EntityEngine(rules, Predictor(dynamics), dynamics.statistics.teleport)
    engine.tick(rules.new_world(0))  # Kernels are compiled or loaded now, and not while somebody plays.
    return engine, dynamics


def _network(bundle: Bundle, name: str, device: str) -> Any:
    """Cinderkeep's simulation model, or a role's policy. Neither's result depends on the others in a batch."""
    assert isinstance(bundle.spec, WorldSpec)
    if device != "cpu":
        from agora_ray.inference.networks import load_network
        from agora_ray.models.device import find_device

        if (where := find_device(device)).type != "cpu":
            return load_network(bundle, name, where).double()
    with faults_of(bundle, name):
        return (NumpySimulation if name == "simulation" else NumpyPolicy)(bundle.parts[name], bundle.spec)


class Simulator:
    """Holds no world, so any number of sessions can share one."""

    def __init__(self, bundle: Bundle, device: str = "cpu") -> None:
        self.engine: Any
        if isinstance(bundle.spec, EntitySpec):
            self.engine = game_engine(bundle)[0]
        else:
            policies = {role: _network(bundle, role, device).decide for role in bundle.spec.roles}
            physics = _network(bundle, "simulation", device).resolve
            self.engine = Engine(Rules(bundle.spec, bundle.levels), physics, policies)

    def advance(self, states: Sequence[AnyState], held: np.ndarray | None = None) -> list[AnyState]:
        """For each state, the next two ticks of each of its worlds in turn. The inputs are left as they are."""
        ticks = self.engine.update(join_states(states), held)
        bounds = accumulate((TICKS_PER_UPDATE * len(state) for state in states), initial=0)
        return [ticks[start:stop] for start, stop in pairwise(bounds)]
