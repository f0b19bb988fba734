"""Controls that scripts set for bodies in place of their policies, and the rollout loop that applies them."""

from collections.abc import Iterator

import numpy as np

from agora_ray.world.spec import WorldSpec
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnySpec, AnyState

_CONTROLS = ("move", "aim", "buttons")


def idle(spec: AnySpec, *shape: int) -> np.ndarray:
    """Steering [*shape, slots] in which players stand still, and agents are left alone. What is `held` is steered."""
    buttons = "u1" if isinstance(spec, WorldSpec) else "<u2"
    steering = np.zeros((*shape, spec.slots), [("held", "?"), ("move", "<c8"), ("aim", "<c8"), ("buttons", buttons)])
    steering["held"][..., : spec.first_agent] = True
    return steering


def steering_of(spec: AnySpec, state: AnyState, held: np.ndarray) -> np.ndarray:
    """Reads the controls of the bodies in `held` [worlds, slots] back from a state."""
    steering = idle(spec, len(held))
    steering["held"] = held
    for name in _CONTROLS:
        np.copyto(steering[name], getattr(state, name), where=held)
    return steering


class SteeredRollout:
    """Steps worlds through `steering` [updates, worlds, slots]. The caller simulates, so it may block or await.

    Iterating gives each update's worlds and `held` [worlds, slots]. The caller appends that update's ticks to `ticks`.
    """

    def __init__(self, worlds: AnyState, steering: np.ndarray) -> None:
        self._start, self._steering = worlds, steering
        self.ticks: list[AnyState] = []

    def __iter__(self) -> Iterator[tuple[AnyState, np.ndarray]]:
        worlds = self._start.copy()
        for controls in self._steering:
            for name in _CONTROLS:
                np.copyto(getattr(worlds, name), controls[name], where=controls["held"])
            yield worlds, controls["held"]
            worlds = self.ticks[-1][TICKS_PER_UPDATE - 1 :: TICKS_PER_UPDATE].copy()
