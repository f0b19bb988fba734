"""One world, driven from Python."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import ray
from ray.actor import ActorHandle
from ray.exceptions import RayActorError

from agora_ray.errors import AgoraError
from agora_ray.protocol import parse_buttons, parse_direction
from agora_ray.sdk.results import Event, Step, WorldState, read_state
from agora_ray.sessions.hud import describe_events
from agora_ray.sessions.inputs import Controls
from agora_ray.world.spec import Spec
from agora_ray.world.state import State

_KEYS = ("move", "aim", "buttons")


class Session:
    """Get one from `Cluster.create_session`."""

    def __init__(
        self, name: str, actor: ActorHandle, spec: Spec, players: int, realtime: bool, on_close: Callable[[str], None]
    ) -> None:
        self.id, self.players, self.realtime = name, players, realtime
        self._actor: ActorHandle | None = actor
        self._spec, self._on_close = spec, on_close
        if realtime:
            self._call("run")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def state(self) -> WorldState:
        """The world as it is now."""
        return read_state(self._spec, State.from_bytes(self._spec, self._call("state")))

    def step(self, actions: Mapping[int, Mapping[str, Any]] | None = None, *, render: bool = True) -> Step:
        """Advances one update. An action may hold `move`, `aim` and `buttons`, and a seat left out idles."""
        if self.realtime:
            raise AgoraError("a real-time session runs by its own clock: read `state`, or create one without realtime")
        if not isinstance(actions, Mapping | None):
            raise AgoraError("actions must map seats to actions, as in {0: {'move': (1, 0)}}")
        controls = {self._seat(seat): self._controls(action) for seat, action in (actions or {}).items()}
        world, first_event, frames = self._call("step", controls, render)
        state = State.from_bytes(self._spec, world)
        events = [Event(**event) for event in describe_events(state.events_since(first_event))]
        return Step(read_state(self._spec, state), {seat: frames[seat].copy() for seat in sorted(frames)}, events)

    def close(self) -> None:
        actor, self._actor = self._actor, None
        if actor:
            ray.kill(actor)
            self._on_close(self.id)

    def _call(self, method: str, *arguments: object) -> Any:
        if self._actor is None:
            raise AgoraError("this session is closed: create another")
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments))
        except RayActorError as error:
            raise AgoraError(
                "an actor that this session needs has died: close the cluster and connect again"
            ) from error

    def _seat(self, seat: object) -> int:
        if not isinstance(seat, Integral) or int(seat) not in range(self.players):
            raise AgoraError(f"{seat!r} is not a seat of this session: choose from {list(range(self.players))}")
        return int(seat)

    def _controls(self, action: object) -> Controls:
        if not isinstance(action, Mapping) or not set(action) <= set(_KEYS):
            raise AgoraError(f"{action!r} is not an action: give a dict with any of {', '.join(_KEYS)}")
        move, aim = (parse_direction(key, _plain(action.get(key, (0, 0)))) for key in ("move", "aim"))
        return Controls(move, aim, parse_buttons(_plain(action.get("buttons", ())), self._spec))


def _plain(value: object) -> object:
    """Arrays, sets and numpy's numbers as JSON would have them."""
    if isinstance(value, list | tuple | set):
        return [item.item() if isinstance(item, np.generic) else item for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value
