"""Turns one connection's input messages, which may be lost, late or malformed, into the controls that it holds."""

import math
from typing import NamedTuple

from agora_ray.errors import AgoraError
from agora_ray.server.protocol import parse_buttons, parse_direction, parse_input
from agora_ray.server.rate_limits import INPUTS_PER_SECOND, TokenBucket
from agora_ray.world.worlds import AnySpec

SILENCE = 0.5  # Seconds without a message before the controls are released.
_KEY_DOWN = 0.5  # A move this far along an axis counts as a press of that direction's key.
_RELEASED_KEPT = 2  # Released keys remembered. With more, a body would walk on long after the last tap.


class KeyPresses(NamedTuple):
    """Presses of direction keys, inferred from the moves, so that one between two updates is not lost."""

    latest: int = 0  # Presses are numbered from 1.
    began: float = 0.0  # When the latest began.
    ended: tuple[tuple[int, tuple[float, float]], ...] = ()  # The number and move of the last few released.


class HeldControls(NamedTuple):
    """Directions are in screen space."""

    move: tuple[float, float] = (0.0, 0.0)
    aim: tuple[float, float] = (0.0, 0.0)
    buttons: int = 0  # A bit for each button held.
    taps: tuple[int, ...] = ()  # By button: a count of its presses, however short.
    seq: int | None = None  # Of the newest message.
    watch: int | None = None  # The seat that a spectator asks for.
    key_presses: KeyPresses = KeyPresses()

    def released(self) -> "HeldControls":
        key_presses = self.key_presses._replace(ended=())
        return HeldControls(taps=self.taps, seq=self.seq, watch=self.watch, key_presses=key_presses)


def parse_action(action: object, spec: AnySpec) -> HeldControls:
    """Checks a script's action, which is a dict of JSON values."""
    if not isinstance(action, dict) or not set(action) <= {"move", "aim", "buttons"}:
        raise AgoraError(f"{action!r} is not an action: give a dict with any of move, aim, buttons")
    move, aim = (parse_direction(key, action.get(key, (0, 0))) for key in ("move", "aim"))
    return HeldControls(move, aim, parse_buttons(action.get("buttons", ()), spec))


def check_slot(slot: object, spec: AnySpec) -> int:
    if type(slot) is not int or not 0 <= slot < spec.slots:
        raise AgoraError(f"{slot!r} is not a slot: choose from 0 to {spec.slots - 1}")
    return slot


def _keys(move: tuple[float, float]) -> set[tuple[int, bool]]:
    """The direction keys that a move stands for, each as an axis and a sign."""
    return {(axis, along > 0) for axis, along in enumerate(move) if abs(along) > _KEY_DOWN}


class InputReader:
    def __init__(self, spec: AnySpec, now: float) -> None:
        self._spec = spec
        self._controls = HeldControls(taps=(0,) * len(spec.buttons))
        self._presses = [0] * len(spec.buttons)
        self._key_press: tuple[set[tuple[int, bool]], tuple[float, float]] | None = None  # Its keys and move.
        self.received = now  # When the last message came.
        self.touched = -math.inf  # When one last moved or pressed. Merely connecting does not count.
        self._rate_limit = TokenBucket(INPUTS_PER_SECOND)

    def read(self, message: str | bytes, now: float) -> None:
        """Raises an ApiError for a malformed message, which changes nothing. Beyond the rate limit, drops it."""
        if not self._rate_limit.spend(now):
            return
        old = self._controls
        new = parse_input(message, self._spec)
        if old.seq is not None and new.seq <= old.seq:
            return
        pressed = new.buttons & ~old.buttons
        for button, count in new.presses:
            pressed |= (count > self._presses[button]) << button
            self._presses[button] = count
        taps = tuple(count + (pressed >> button & 1) for button, count in enumerate(old.taps))
        key_presses = self._track_key_presses(new.move, now)
        self._controls = HeldControls(new.move, new.aim, new.buttons, taps, new.seq, new.watch, key_presses)
        self.received = now
        if pressed or new.buttons or any(new.move):
            self.touched = now

    def controls(self, now: float) -> HeldControls:
        return self._controls if now - self.received < SILENCE else self._controls.released()

    def _track_key_presses(self, move: tuple[float, float], now: float) -> KeyPresses:
        """A key that joins a held one takes over its press, so that a diagonal counts as one."""
        latest, began, ended = self._controls.key_presses
        keys = _keys(move)
        if self._key_press and not self._key_press[0] & keys:
            ended = (*ended, (latest, self._key_press[1]))[-_RELEASED_KEPT:]
            self._key_press = None
        if pressed := keys - _keys(self._controls.move):
            self._key_press = pressed, move
            return KeyPresses(latest + 1, now, ended)
        return KeyPresses(latest, began, ended)
