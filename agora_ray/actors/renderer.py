"""The actor that paints and encodes views."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ray.actor import ActorHandle

from agora_ray.actors.batcher import Batcher
from agora_ray.actors.device import claim_device
from agora_ray.media.video import Update, Video
from agora_ray.sessions.hud import describe_view
from agora_ray.world.prefix import TICKS_PER_UPDATE, VIEW
from agora_ray.world.state import State
from agora_ray.world.tables import tables

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle
    from agora_ray.inference.painter import View
    from agora_ray.media.encoder import Encoder

IDLE_SECONDS = 10  # A stream that nobody has asked for in this time is forgotten.


class Viewer(NamedTuple):
    connection: str
    seat: int
    key_frames: int  # When this changes, the next frame is a key frame.
    ack: int | None


class Order(NamedTuple):
    """One update of one session, for the viewers that this renderer serves."""

    beat: int
    names: dict[int, str]
    viewers: list[Viewer]


class _Job(NamedTuple):
    ticks: State
    views: "list[tuple[View, int]]"
    order: Order | None = None  # None when a script wants the arrays.


@dataclass
class _Stream:
    view: "View"
    encoder: "Encoder"
    key_frames: int = 0
    used: float = 0.0


class RendererActor:
    """Holds the renderer and the codec's decoder, and for each view its history and video encoder."""

    def __init__(self, bundle: "Bundle", threads: int, video: Video, gateway: ActorHandle | None) -> None:
        self._place = claim_device(threads)
        from agora_ray.inference.painter import Painter, View
        from agora_ray.media.encoder import Encoder

        self._t, self._gateway = tables(bundle.spec), gateway
        self._painter = Painter(bundle, device=self._place["device"])
        self._painter.warm()
        self._new_view = View
        self._new_stream = lambda: _Stream(View(), Encoder(self._painter.size, bundle.spec.tick_rate, video))
        self._streams: dict[str, _Stream] = {}
        self._scripted: dict[str, dict[int, View]] = {}
        self._batcher = Batcher(self._paint)

    async def describe(self) -> dict[str, Any]:
        """Answers once the models are warm."""
        return self._place | {"view": self._painter.size}

    async def stream(self, ticks: bytes, order: Order) -> None:
        """Sends each viewer's encoded frames and `state` message to the gateway."""
        now = time.monotonic()
        self._streams = {key: stream for key, stream in self._streams.items() if now - stream.used < IDLE_SECONDS}
        for viewer in order.viewers:
            if viewer.connection not in self._streams:
                self._streams[viewer.connection] = self._new_stream()
            self._streams[viewer.connection].used = now
        views = [(self._streams[viewer.connection].view, viewer.seat) for viewer in order.viewers]
        await self._batcher.submit(_Job(State.from_bytes(self._t.spec, ticks), views, order))

    async def draw(self, ticks: bytes, session: str, seats: list[int]) -> list[np.ndarray]:
        """The frames of these seats as arrays. Their histories stay until `forget`."""
        held = self._scripted.setdefault(session, {})
        held |= {seat: self._new_view() for seat in seats if seat not in held}
        views = [(held[seat], seat) for seat in seats]
        return await self._batcher.submit(_Job(State.from_bytes(self._t.spec, ticks), views))

    async def forget(self, session: str) -> None:
        self._scripted.pop(session, None)

    def _paint(self, jobs: list[_Job]) -> list[list[np.ndarray]]:
        streams = self._streams
        painted = iter(self._painter.paint([(view, job.ticks, seat) for job in jobs for view, seat in job.views]))
        clips = [[next(painted) for _ in job.views] for job in jobs]
        updates = [
            self._encode(streams[viewer.connection], job.ticks, job.order, viewer, clip)
            for job, own in zip(jobs, clips, strict=True)
            if job.order
            for viewer, clip in zip(job.order.viewers, own, strict=True)
            if viewer.connection in streams
        ]
        if updates and self._gateway:
            self._gateway.deliver.remote(updates)
        return clips

    def _encode(self, stream: _Stream, ticks: State, order: Order, viewer: Viewer, clip: np.ndarray) -> Update:
        key, stream.key_frames = viewer.key_frames != stream.key_frames, viewer.key_frames
        first = order.beat * TICKS_PER_UPDATE
        frames = [stream.encoder.encode(picture, first + i, key and i == 0) for i, picture in enumerate(clip)]
        state = describe_view(self._t, ticks, viewer.seat, order.names, self._painter.size[0] / VIEW[0])
        return Update(viewer.connection, frames, state | {"ack": viewer.ack})
