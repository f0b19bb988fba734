"""The interfaces behind a `Session`: its models, and the driver of a stepped or a real-time world."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from agora_ray.client.archive import Origin
from agora_ray.client.policies import CheckedPolicy
from agora_ray.client.recording import Recording
from agora_ray.errors import AgoraError
from agora_ray.server.media.resizing import resize_clip
from agora_ray.server.session.script_inputs import Transition
from agora_ray.world.view import CameraTarget
from agora_ray.world.worlds import AnyRules, AnyState

CLOSED = "this session is closed: create another"


class Models(Protocol):
    bundle_id: str
    rules: AnyRules

    def rollout(self, worlds: AnyState, steering: np.ndarray) -> AnyState:
        """The ticks that follow from `steering` [updates, worlds, BODIES], by update and then by world."""

    def render(self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget]) -> list[np.ndarray]:
        """Each camera's frames [ticks, height, width, 3]. Calls with one `history_key` share the renderer's history."""


@runtime_checkable
class RemoteModels(Protocol):
    def render_resized(
        self, history_key: str, ticks: AnyState, targets: Sequence[CameraTarget], size: tuple[int, int]
    ) -> list[np.ndarray]:
        """`Models.render`, with the frames resized before they cross Ray."""


def render_at(
    models: Models,
    size: tuple[int, int] | None,
    history_key: str,
    ticks: AnyState,
    targets: Sequence[CameraTarget],
    first: int = 0,
) -> list[np.ndarray]:
    """Each camera's frames from the index `first` on, at `size`, or with None at the game's own."""
    if size and isinstance(models, RemoteModels):
        return [clip[first:] for clip in models.render_resized(history_key, ticks, targets, size)]
    return [resize_clip(clip[first:], size) for clip in models.render(history_key, ticks, targets)]


class WorldDriver(ABC):
    def __init__(self, models: Models, origin: Origin) -> None:
        self.models, self.origin, self.spec = models, origin, origin.spec
        self.policies: dict[int, CheckedPolicy] = {}  # Replaced and never mutated, since another thread may be reading.
        self.ended: str | None = None  # The reason, once it has ended.
        self._recordings: list[weakref.ref[Recording]] = []

    @property
    @abstractmethod
    def seats(self) -> list[int]:
        """The seats that the script holds."""

    @abstractmethod
    def world(self) -> AnyState: ...

    @abstractmethod
    def edit(self, edit: str, *arguments: Any) -> Any: ...

    def join(self, kind: str | None, name: str | None) -> int:
        return self.edit("join", kind)

    def leave(self, seat: int) -> None:
        self.edit("leave", seat)

    def control(self, slot: int, policy: CheckedPolicy | None) -> None:
        others = {key: each for key, each in self.policies.items() if key != slot}
        self.policies = others if policy is None else others | {slot: policy}

    def record(self) -> Recording:
        recording = Recording(self.origin, self.world())
        self._recordings = [*map(weakref.ref, self.recordings()), weakref.ref(recording)]
        return recording

    def recordings(self) -> list[Recording]:
        alive = (reference() for reference in self._recordings)
        return [recording for recording in alive if recording is not None and recording._active]

    def add_to_recordings(self, transition: Transition) -> None:
        for recording in self.recordings():
            recording._add(transition)

    def check(self) -> None:
        if self.ended:
            raise AgoraError(self.ended)

    def close(self) -> None:
        self.ended = self.ended or CLOSED
        for recording in self.recordings():
            recording.stop()
