"""The controls that scripts hold in a real-time world, and the recent updates that they read back."""

import base64
import math
import zlib
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from agora_ray.server.session.inputs import SILENCE, HeldControls
from agora_ray.world.steering import idle
from agora_ray.world.worlds import AnySpec, AnyState, state_from_bytes

SCRIPT_TIMEOUT = 5  # Seconds without a call, after which a script counts as gone.
_KEPT_UPDATES = 150  # Updates. A script that falls further behind misses some.


class Transition(NamedTuple):
    """One update of one world."""

    before: AnyState  # Without its controls.
    steering: np.ndarray  # [1, slots]
    ticks: AnyState

    def pack(self) -> str:
        data = self.steering.tobytes() + self.before.to_bytes() + self.ticks.to_bytes()
        return base64.b64encode(zlib.compress(data, 1)).decode()

    @classmethod
    def unpack(cls, spec: AnySpec, text: str) -> "Transition":
        data = zlib.decompress(base64.b64decode(text))
        steering = np.frombuffer(data, idle(spec, 0).dtype, spec.slots)
        states = state_from_bytes(spec, data[steering.nbytes :])
        return cls(states[0], steering[None], states[1:])


class ScriptInputs:
    def __init__(self) -> None:
        self._held: dict[str, tuple[float, Mapping[int, HeldControls]]] = {}  # By script: when they came, and by slot.
        self._transitions: deque[Transition] = deque(maxlen=_KEPT_UPDATES)
        self._received = self._driven = -math.inf

    def receive(self, script: str, controls: Mapping[int, HeldControls], drives: bool, now: float) -> None:
        """A script that `drives` keeps the clock running with no person connected."""
        self._held = {key: held for key, held in self._held.items() if now - held[0] < SILENCE}
        self._held[script] = now, controls
        self._received = now
        self._driven = now if drives else self._driven

    def is_polled(self, now: float) -> bool:
        """Whether any script is following this world. If none is, the recent updates are dropped."""
        if now - self._received >= SCRIPT_TIMEOUT:
            self._transitions.clear()
        return now - self._received < SCRIPT_TIMEOUT

    def driven(self, now: float) -> bool:
        return now - self._driven < SCRIPT_TIMEOUT

    def held(self, now: float) -> dict[int, HeldControls]:
        fresh = (controls for received, controls in self._held.values() if now - received < SILENCE)
        return {slot: each for controls in fresh for slot, each in controls.items()}

    def record(self, transition: Transition) -> None:
        self._transitions.append(transition)

    def since(self, tick: int | None) -> list[Transition]:
        """The updates after a tick. With none, or one that a restored save has undone, just the newest."""
        if self._transitions and (tick is None or tick > self._transitions[-1].ticks.tick[-1]):
            return [self._transitions[-1]]
        return [transition for transition in self._transitions if transition.ticks.tick[-1] > tick]
