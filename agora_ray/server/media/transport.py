"""The base of the WebRTC and WebSocket transports: encoded video and `state` go out, and `input` comes in."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from agora_ray.errors import ApiError
from agora_ray.server.media.congestion import CongestionControl
from agora_ray.server.media.pacing import Pacer
from agora_ray.server.media.video import Codec, Demand, Frame, Update, VideoConfig
from agora_ray.server.rate_limits import MESSAGE_BURST, MESSAGES_PER_SECOND, TokenBucket

RTP_RATE = 90_000
_PROBE_SECONDS = 0.1  # With no frame for this long, a mark goes out alone.
_PICTURE_SECONDS = 0.5  # A client that has confirmed no video for this long has no picture.


class Transport(ABC):
    codec: Codec = "h264"

    def __init__(self, rate: int, video: VideoConfig, on_input: Callable[[str | bytes], None]) -> None:
        """`on_input` may raise an ApiError, which is passed on to the client."""
        self._created = time.monotonic()
        self.pacer = Pacer(rate)
        self.congestion = CongestionControl(video.max_kbps, self._created)
        self.dropped = 0  # Datagrams.
        self._rate, self._video, self._on_input = rate, video, on_input
        self._message_limit = TokenBucket(MESSAGES_PER_SECOND, MESSAGE_BURST)
        self._flooded = False
        self._error_sent = -1.0  # A client gets at most one a second.
        self._ceiling = self.congestion.ceiling

    @property
    @abstractmethod
    def connected(self) -> bool: ...

    def gone(self, now: float) -> bool:
        if self._flooded or self._ended():
            return True
        if not self.connected:
            return now - self._created > self._video.connect_seconds
        self._probe(now)
        return self.congestion.unanswered(now) > self._video.silence_seconds

    def has_picture(self, now: float) -> bool:
        return now - self.congestion.delivered < _PICTURE_SECONDS

    def demand(self, now: float) -> Demand:
        self._probe(now)
        kbps = self.congestion.kbps(now)
        self._discard_if_narrowed()
        return Demand(self.codec, kbps, self.pacer.key_frames(now))

    def send(self, update: Update) -> dict[str, float]:
        """Returns the seconds of each stage, or nothing if the client could not have decoded the update."""
        now = time.monotonic()
        frames = self.pacer.splice(update.generation, update.frames, now)
        if not (frames and self.pacer.add(frames, now)):
            return {}
        received, polled = update.times
        stages = {"wait": polled - received, **update.stages, "relay": now - polled - sum(update.stages.values())}
        spent = {name: round(1000 * seconds, 1) for name, seconds in stages.items()}
        self._send_update(frames, update.state | {"stage_ms": spent})
        return stages

    def read(self, message: str | bytes) -> None:
        now = time.monotonic()
        self._flooded |= not self._message_limit.spend(now)
        try:
            self._on_input(message)
        except ApiError as error:
            if now - self._error_sent >= 1:
                self._error_sent = now
                self._send_error(error)

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def _ended(self) -> bool: ...

    @abstractmethod
    def _send_update(self, frames: list[Frame], state: dict[str, Any]) -> None:
        """The frames are already in the pacer."""

    @abstractmethod
    def _send_mark(self, size: int) -> None:
        """Sends a mark for congestion control. `size` is the bytes sent since the last."""

    @abstractmethod
    def _send_error(self, error: ApiError) -> None: ...

    def _confirm(self, mark: bytes) -> None:
        self.congestion.confirm(mark, time.monotonic())
        self._discard_if_narrowed()

    def _discard_if_narrowed(self) -> None:
        """Frames that were encoded for a higher rate would only delay the new rate's key frame."""
        if self.congestion.ceiling < self._ceiling:
            self.pacer.discard()
        self._ceiling = self.congestion.ceiling

    def _probe(self, now: float) -> None:
        if now - self.congestion.marked > _PROBE_SECONDS:
            self._send_mark(0)

    def _rtp_timestamp(self, number: int) -> int:
        return number * RTP_RATE // self._rate
