"""From one connection's messages, which may be lost, late or malformed, to the controls that it holds."""

from typing import NamedTuple

from agora_ray.allowance import Allowance
from agora_ray.protocol import parse_input
from agora_ray.world.spec import Spec

SILENCE = 0.5  # Seconds without a message before the controls are released.
RATE = 120  # Messages read per second, and in one burst: twice what a client may send.


class Controls(NamedTuple):
    """Directions are on the screen."""

    move: tuple[float, float] = (0.0, 0.0)
    aim: tuple[float, float] = (0.0, 0.0)
    buttons: int = 0  # A bit for each button held.
    taps: tuple[int, ...] = ()  # By button. It rises with each press, however short.
    seq: int | None = None  # Of the newest message.
    watch: int | None = None

    def released(self) -> "Controls":
        return Controls(taps=self.taps, seq=self.seq, watch=self.watch)


class InputReader:
    def __init__(self, spec: Spec, now: float) -> None:
        self._spec = spec
        self._controls = Controls(taps=(0,) * len(spec.buttons))
        self._presses = [0] * len(spec.buttons)
        self.heard = self.touched = now  # The last message, and the last that moved or pressed.
        self._allowance = Allowance(RATE, RATE)

    def read(self, message: str | bytes, now: float) -> None:
        """Raises a Refusal for a malformed message, which changes nothing. A flood is dropped unread."""
        if not self._allowance.spend(now):
            return
        new, old = parse_input(message, self._spec), self._controls
        if old.seq is not None and new.seq <= old.seq:
            return
        pressed = new.buttons & ~old.buttons
        for button, count in new.presses:
            pressed |= (count > self._presses[button]) << button
            self._presses[button] = count
        taps = tuple(count + (pressed >> button & 1) for button, count in enumerate(old.taps))
        self._controls, self.heard = Controls(new.move, new.aim, new.buttons, taps, new.seq, new.watch), now
        if pressed or new.buttons or any(new.move):
            self.touched = now

    def controls(self, now: float) -> Controls:
        return self._controls if now - self.heard < SILENCE else self._controls.released()
