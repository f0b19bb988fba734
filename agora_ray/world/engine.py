"""Runs the ticks of a world, with the policies and physics of either a source game or the trained networks."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from agora_ray.world.observation import Decision, Observation, deciding, sense
from agora_ray.world.outcome import Outcome
from agora_ray.world.records import opaque
from agora_ray.world.rules import Rules
from agora_ray.world.state import State
from agora_ray.world.view import TICKS_PER_UPDATE

Physics = Callable[[State], Outcome]
Policy = Callable[[Observation], Decision]


class Tick(NamedTuple):
    outcome: Outcome
    cancelled: np.ndarray  # The moves [S, BODIES] that the rules had to undo.


class Engine:
    """Policies by role, then physics, then rules. The caller sets the players' controls in the state."""

    def __init__(self, rules: Rules, physics: Physics, policies: Mapping[str, Policy]) -> None:
        self.rules, self.physics, self.policies = rules, physics, policies

    def decide(self, state: State, held: np.ndarray | None = None) -> None:
        """Sets agents' controls from their policies. Bodies that are `held` [S, BODIES] keep theirs."""
        world, slot = deciding(self.rules.spec, state)
        if held is not None:
            free = ~held[world, slot]
            world, slot = world[free], slot[free]
        if not len(world):
            return
        observation = sense(self.rules.tables, state, world, slot)
        for index, role in enumerate(self.rules.spec.roles):
            has_role = self.rules.tables.role[observation.kind] == index
            if has_role.any():
                body = world[has_role], slot[has_role]
                decision = self.policies[role](Observation(*(column[has_role] for column in observation)))
                state.move[body], state.aim[body], state.buttons[body] = decision

    def resolve(self, state: State) -> Tick:
        self.rules.prepare(state)
        outcome = self.physics(state)
        return Tick(outcome, self.rules.apply(state, outcome))

    def tick(self, state: State, held: np.ndarray | None = None) -> Tick:
        """Advances every world in place."""
        self.decide(state, held)
        return self.resolve(state)

    def update(self, state: State, held: np.ndarray | None = None) -> State:
        """Advances every world by an update, in place. Returns the ticks, grouped by world."""
        ticks, step = np.empty((len(state), TICKS_PER_UPDATE), state.records.dtype), self.rules.spec.step_ticks
        for first in range(0, TICKS_PER_UPDATE, step):
            self.tick(state, held)
            opaque(ticks)[:, first : first + step] = opaque(state.records)[:, None]
            ticks["tick"][:, first : first + step] -= np.arange(step)[::-1]
        return State(ticks.ravel())
