"""The ways in which recording and evaluation play a game that has an adapter."""

from collections.abc import Callable, Hashable, Mapping
from typing import Protocol

import numpy as np

from agora_ray import adapter
from agora_ray.errors import AgoraError

_HOLD_SECONDS = 0.5  # For how long a random control is held, on average.
_TAP_SECONDS = 0.13  # Down, and then up for as long.
_DIRECTIONS = {"four": 4, "eight": 8, "tank": 8}
IDLE, RANDOM, VARIED = "idle", "random", "varied"


class PlayerController(Protocol):
    """Plays one player. It is called once a tick, and `scene` is a function since few need one."""

    def __call__(self, scene: Callable[[], adapter.Scene], player: Hashable) -> adapter.Controls: ...


Way = Callable[[adapter.Kind, np.random.Generator], PlayerController]


class RandomController:
    """Each control is held for a random time, and then drawn again. A `button` is held or tapped throughout."""

    def __init__(
        self,
        spec: adapter.Spec,
        kind: adapter.Kind,
        rng: np.random.Generator,
        *,
        seconds: tuple[float, float] = (_HOLD_SECONDS, _HOLD_SECONDS),  # For directions, and for buttons.
        moving: float = 0.85,
        pressing: float = 1,
        button: str | None = None,
        tap: float | None = None,  # Seconds.
    ) -> None:
        self._spec, self._kind, self._rng = spec, kind, rng
        self._rates = 1 / np.array([seconds[0], seconds[0], seconds[1]]) / spec.tick_rate
        self._moving, self._pressing = moving, pressing * 0.6 / max(len(spec.buttons), 2)
        self._button, self._tap = button, tap and max(round(tap * spec.tick_rate), 1)
        self._tick, self._due = 0, [0, 0, 0]
        self._move: adapter.Point = (0, 0)
        self._aim: adapter.Point = (0, 0)
        self._buttons: tuple[str, ...] = ()

    def __call__(self, scene: Callable[[], adapter.Scene], player: Hashable) -> adapter.Controls:
        if self._is_due(0):
            self._move = self._direction(self._moving)
        if self._kind.aims and self._is_due(1):
            self._aim = self._direction(0.7 * bool(self._moving))
        if self._button:
            self._buttons = () if self._tap and self._tick // self._tap % 2 else (self._button,)
        elif self._is_due(2):
            self._buttons = tuple(name for name in self._spec.buttons if self._rng.random() < self._pressing)
        self._tick += 1
        return adapter.Controls(self._move, self._aim, self._buttons)

    def _is_due(self, control: int) -> bool:
        if due := self._tick >= self._due[control]:
            self._due[control] = self._tick + int(self._rng.geometric(min(self._rates[control], 1)))
        return due

    def _direction(self, probability: float) -> adapter.Point:
        rng, steering = self._rng, self._kind.steering
        if rng.random() >= probability:
            return 0, 0
        # Free steering will get 8 directions from keyboards, and any angle from sticks and mice.
        count = _DIRECTIONS.get(steering) or (8 if rng.random() < 0.7 else 360)
        direction = complex(np.exp(2j * np.pi * rng.integers(count) / count))
        if steering in ("four", "eight"):  # These directions are on the ground, and controls on the screen.
            direction = complex(*((direction.real, direction.imag) @ np.array(self._spec.projection)))
        return round(direction.real / abs(direction), 6) + 0.0, round(direction.imag / abs(direction), 6) + 0.0


class VariedController:
    """Changes now and then between standing, mashing, holding on and tapping, so that all of those are learned."""

    def __init__(
        self, spec: adapter.Spec, kind: adapter.Kind, rng: np.random.Generator, bot: adapter.Bot | None
    ) -> None:
        """With a `bot`, that plays for most of the time."""
        self._spec, self._kind, self._rng, self._bot = spec, kind, rng, bot
        self._seconds = rng.choice([2, 8, 1000])
        self._left = 0
        self._playing: PlayerController | None = None

    def __call__(self, scene: Callable[[], adapter.Scene], player: Hashable) -> adapter.Controls:
        if not self._left:
            self._change()
        self._left -= 1
        return self._playing(scene, player) if self._playing else ask_bot(self._bot, scene(), player)

    def _change(self) -> None:
        rng, spec = self._rng, self._spec
        interrupts = self._bot is not None and self._playing is None and rng.random() < 0.7 and self._seconds < 100
        seconds = 0.4 if interrupts else self._seconds
        self._left = int(rng.geometric(min(1 / (seconds * spec.tick_rate), 1)))
        if self._bot and not interrupts:
            self._playing = None
            return
        move_seconds, button_seconds, tap = np.exp(
            rng.uniform(np.log([0.08, 0.05, 0.03]), np.log([4, 2, 0.4]))
        ).tolist()
        style = rng.random()
        self._playing = RandomController(
            spec,
            self._kind,
            rng,
            seconds=(move_seconds, button_seconds),
            moving=rng.choice([0, 0.5, 0.85, 1], p=[0.15, 0.2, 0.45, 0.2]),
            pressing=rng.choice([0, 1, 2], p=[0.4, 0.4, 0.2]),
            button=spec.buttons[rng.integers(len(spec.buttons))] if spec.buttons and style < 0.45 else None,
            tap=tap if style < 0.27 else None,
        )


def ask_bot(bot: adapter.Bot | None, scene: adapter.Scene, player: Hashable) -> adapter.Controls:
    controls = bot(scene, player) if bot else None
    if not isinstance(controls, adapter.Controls):
        raise AgoraError(f"a bot must return Controls, and one returned {controls!r}")
    return controls


def bots_of(game: object) -> Mapping[str, adapter.Bot]:
    bots = getattr(game, "bots", None) or {}
    if not isinstance(bots, Mapping) or not all(isinstance(name, str) and callable(bot) for name, bot in bots.items()):
        raise AgoraError("an adapter's `bots` must be a dict of names, each with a function of (scene, player)")
    return bots


def ways_to_compare(spec: adapter.Spec, bots: Mapping[str, adapter.Bot]) -> dict[str, Way]:
    """A held or tapped button goes with random moves."""

    def randomly(**options: object) -> Way:
        return lambda kind, rng: RandomController(spec, kind, rng, **options)  # type: ignore[arg-type]

    def by(bot: adapter.Bot) -> Way:
        return lambda kind, rng: lambda scene, player: ask_bot(bot, scene(), player)

    ways = {IDLE: randomly(moving=0, pressing=0), RANDOM: randomly()}
    for button in spec.buttons:
        ways |= {
            f"{button} held": randomly(button=button),
            f"{button} tapped": randomly(button=button, tap=_TAP_SECONDS),
        }
    return ways | {f"bot {name}": by(bot) for name, bot in bots.items()}
