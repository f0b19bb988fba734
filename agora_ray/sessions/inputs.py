"""From one connection's messages, which may be lost, late or malformed, to the controls that it holds."""

from typing import NamedTuple

from agora_ray.allowance import Allowance
from agora_ray.errors import AgoraError
from agora_ray.protocol import parse_buttons, parse_direction, parse_input
from agora_ray.world.spec import Spec
from agora_ray.world.state import BODIES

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


def parse_action(action: object, spec: Spec) -> Controls:
    """A script's, as JSON would have it."""
    if not isinstance(action, dict) or not set(action) <= {"move", "aim", "buttons"}:
        raise AgoraError(f"{action!r} is not an action: give a dict with any of move, aim, buttons")
    move, aim = (parse_direction(key, action.get(key, (0, 0))) for key in ("move", "aim"))
    return Controls(move, aim, parse_buttons(action.get("buttons", ()), spec))


def check_slot(slot: object) -> int:
    if type(slot) is not int or not 0 <= slot < BODIES:
        raise AgoraError(f"{slot!r} is not a slot: choose from 0 to {BODIES - 1}")
    return slot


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
