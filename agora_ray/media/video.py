"""Encoded video and its settings. Every actor handles these, so nothing here loads a codec."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from agora_ray.errors import AgoraError


@dataclass(frozen=True)
class Video:
    crf: int = 18
    max_kbps: int = 4000
    connect_seconds: float = 10  # An answered offer must connect in this time.
    silence_seconds: float = 10  # A peer that sends neither inputs nor reports for this long has vanished.

    def __post_init__(self) -> None:
        if not 1 <= self.crf <= 51:
            raise AgoraError("video.crf must be from 1 to 51")
        if not 100 <= self.max_kbps <= 100_000:
            raise AgoraError("video.max_kbps must be from 100 to 100000")
        for key in ("connect_seconds", "silence_seconds"):
            if getattr(self, key) <= 0:
                raise AgoraError(f"video.{key} must be more than 0")


class Frame(NamedTuple):
    data: bytes  # One whole H.264 picture, in Annex B.
    number: int  # In ticks of real time. It leaps where updates were dropped.
    key: bool


class Update(NamedTuple):
    """What one connection is sent for one update."""

    connection: str
    frames: list[Frame]
    state: dict[str, Any]
    times: tuple[float, float]  # When its controls came and when they were read, on the gateway's clock.
    stages: dict[str, float]  # The seconds that each took.
