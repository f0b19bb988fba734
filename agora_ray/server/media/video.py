"""The config file's `[video]` table, and the types that carry video. All actors use them, so they load no codec."""

import ipaddress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from agora_ray.errors import AgoraError

Codec = Literal["h264", "vp8", "jpeg"]
STAGES = ("wait", "simulate", "paint", "encode", "relay")
STAGE_BOUNDS = (0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.067, 0.1, 0.2, 0.5, float("inf"))  # Of histograms, in seconds.


@dataclass(frozen=True)
class VideoConfig:
    crf: int = 18
    max_kbps: int = 4000
    half_size: bool = False  # For every view, and not only when a renderer or a link needs it.
    connect_seconds: float = 10  # An answered offer must connect in this time.
    silence_seconds: float = 15  # A client that confirms nothing for this long has vanished.
    ports: tuple[int, int] | None = None  # The first and the last for UDP. By default the system picks each.
    announce: str | None = None  # An address that leads to these ports from outside.
    turn_urls: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= self.crf <= 51:
            raise AgoraError("video.crf must be from 1 to 51")
        if not 100 <= self.max_kbps <= 100_000:
            raise AgoraError("video.max_kbps must be from 100 to 100000")
        for key in ("connect_seconds", "silence_seconds"):
            if getattr(self, key) <= 0:
                raise AgoraError(f"video.{key} must be more than 0")
        if self.ports and not 1 <= self.ports[0] <= self.ports[1] <= 65535:
            raise AgoraError("video.ports must be a first and a last port, such as [40000, 40999]")
        if self.announce is not None:
            try:
                if ipaddress.ip_address(self.announce).is_unspecified:
                    raise ValueError
            except ValueError:
                wanted = "an IP address that players reach"
                raise AgoraError(f"video.announce or AGORA_ANNOUNCE must be {wanted}, not {self.announce!r}") from None
        if not all(url.startswith(("turn:", "turns:")) for url in self.turn_urls):
            raise AgoraError("each of video.turn_urls must start with turn: or turns:")


class Demand(NamedTuple):
    """What a connection wants of its next update."""

    codec: Codec
    kbps: int  # A ceiling. 0 means that its link is full, so it skips the update.
    key_frames: int = 0  # How many it has asked for. When this changes, it needs one.
    half: bool = False  # Whether it gets half size. The renderer fills this in.

    @property
    def encoding(self) -> tuple[Codec, int, bool]:
        """Connections that want the same can share an encoder."""
        return self.codec, self.kbps, self.half


class Frame(NamedTuple):
    data: bytes  # One whole picture. H.264 is in Annex B.
    number: int  # In ticks of real time. It jumps where updates were dropped.
    key: bool
    after: int | None  # The number that its encoder gave the frame before it.


class Update(NamedTuple):
    """What one connection is sent for one update."""

    connection: str
    frames: list[Frame]
    state: dict[str, Any]
    times: tuple[float, float]  # When its controls arrived and were polled, on the gateway's clock.
    stages: dict[str, float]  # The seconds that each stage took.
    generation: int = 0  # It rises whenever another renderer or session takes over the view.
