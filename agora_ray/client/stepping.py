"""Worlds that advance only when stepped. The caller holds their state, so an idle one costs the cluster nothing."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from agora_ray.client.archive import Origin
from agora_ray.client.driver import Models, WorldDriver
from agora_ray.client.policies import SlotActions, query_policies
from agora_ray.server.session.inputs import parse_action
from agora_ray.server.session.script_inputs import Transition
from agora_ray.world.directing import edited
from agora_ray.world.steering import idle
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnySpec, AnyState, join_states

ActionSchedule = Sequence[SlotActions]  # By update.
# These two bound one call to the models, and so the wait for an interrupt.
MAX_CALL_UPDATES = 32
_MAX_CALL_WORK = 256  # Updates times worlds.


class SteppedDriver(WorldDriver):
    def __init__(self, models: Models, world: AnyState, size: tuple[int, int] | None = None) -> None:
        super().__init__(models, Origin(models.rules.spec, models.bundle_id, size))
        self.state = world
        self.lock = threading.RLock()

    @property
    def seats(self) -> list[int]:
        return np.flatnonzero(self.state.seated[0]).tolist()

    def world(self) -> AnyState:
        self.check()
        return self.state

    def edit(self, edit: str, *arguments: Any) -> Any:
        with self.lock:
            self.state, slot = edited(self.models.rules, self.world(), edit, arguments)
        return slot

    def step(self, actions: SlotActions) -> Transition:
        (transitions,) = next(advance([self], [[actions]], 1))
        return transitions[0]


def advance(
    drivers: Sequence[SteppedDriver], schedules: Sequence[ActionSchedule], updates: int
) -> Iterator[list[list[Transition]]]:
    """Yields each driver's new transitions, a few updates at a time. A world only ever moves by whole updates."""
    spec = drivers[0].spec
    done = 0
    while done < updates:
        with ExitStack() as stack:
            for driver in sorted(drivers, key=id):  # A fixed order, so that two batches cannot deadlock.
                stack.enter_context(driver.lock)
            # A policy that is a function must see each state before the next update.
            closed_loop = any(callable(policy) for driver in drivers for policy in driver.policies.values())
            count = 1 if closed_loop else min(updates - done, max(_MAX_CALL_WORK // len(drivers), 1), MAX_CALL_UPDATES)
            steering = idle(spec, count, len(drivers))
            for index, (driver, schedule) in enumerate(zip(drivers, schedules, strict=True)):
                from_policies = query_policies(spec, driver.world(), driver.policies)
                for update in range(count):
                    for slot, action in (from_policies | schedule[done + update]).items():
                        steering[update, index, slot] = steering_for(spec, action)
            by_driver = simulate(drivers[0].models, [driver.state for driver in drivers], steering)
            for driver, transitions in zip(drivers, by_driver, strict=True):
                driver.state = transitions[-1].ticks[TICKS_PER_UPDATE - 1]
                for transition in transitions:
                    driver.add_to_recordings(transition)
        done += count
        yield by_driver


def steering_for(spec: AnySpec, action: object) -> tuple[bool, complex, complex, int]:
    move, aim, buttons, *_ = parse_action(action, spec)
    return True, spec.from_screen(*move), spec.from_screen(*aim), buttons


def simulate(models: Models, worlds: Sequence[AnyState], steering: np.ndarray) -> list[list[Transition]]:
    """Each world's transitions under `steering` [updates, worlds, slots]."""
    all_ticks = models.rollout(join_states(worlds), steering)
    by_world: list[list[Transition]] = [[] for _ in worlds]
    for index, before in enumerate(worlds):
        for update in range(len(steering)):
            first = (update * len(worlds) + index) * TICKS_PER_UPDATE
            ticks = all_ticks[first : first + TICKS_PER_UPDATE].copy()
            by_world[index].append(Transition(before, steering[update, index, None], ticks))
            before = ticks[TICKS_PER_UPDATE - 1]
    return by_world
