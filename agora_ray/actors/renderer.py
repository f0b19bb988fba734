"""The actor that paints and encodes views."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from ray.actor import ActorHandle

from agora_ray.actors.batcher import Batcher
from agora_ray.actors.device import claim_device
from agora_ray.actors.simulation import Ticks
from agora_ray.media.video import Update, Video
from agora_ray.sessions.hud import describe_view
from agora_ray.world.prefix import TICKS_PER_UPDATE, VIEW
from agora_ray.world.state import State
from agora_ray.world.tables import tables

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle
    from agora_ray.inference.painter import Job, View
    from agora_ray.media.encoder import Encoder

IDLE_SECONDS = 10  # A stream that nobody has asked for in this time is forgotten.


class Viewer(NamedTuple):
    connection: str
    seat: int
    key_frames: int  # When this changes, the next frame is a key frame.
    ack: int | None
    times: tuple[float, float]


class Order(NamedTuple):
    """One update of one session, for the viewers that this renderer serves."""

    beat: int
    names: dict[int, str]
    viewers: list[Viewer]


@dataclass
class _Stream:
    view: "View"
    encoder: "Encoder"
    key_frames: int = 0
    used: float = 0.0


class _Live(NamedTuple):
    ticks: Ticks
    order: Order


class RendererActor:
    """Holds the renderer and the codec's decoder, and for each view its history and video encoder."""

    def __init__(self, bundle: "Bundle", threads: int, video: Video, gateway: ActorHandle | None) -> None:
        self._place = claim_device(threads)
        from agora_ray.inference.painter import Painter, View
        from agora_ray.media.encoder import open_encoder

        self._t, self._gateway = tables(bundle.spec), gateway
        self._painter = Painter(bundle, device=self._place["device"])
        self._painter.warm()
        self._new_view = View
        settings = self._painter.size, bundle.spec.tick_rate, video, self._place["device"] == "cuda"
        self._new_stream = lambda: _Stream(View(), open_encoder(*settings))
        self._streams: dict[str, _Stream] = {}
        self._scripted: dict[str, dict[int, View]] = {}
        self._batcher = Batcher(self._work)

    async def describe(self) -> dict[str, Any]:
        """Answers once the models are warm."""
        return self._place | {"view": self._painter.size}

    async def stream(self, ticks: Ticks, order: Order) -> None:
        """Sends each viewer's encoded frames and `state` message to the gateway."""
        await self._batcher.submit(_Live(ticks, order))

    async def draw(self, ticks: Ticks, session: str, seats: list[int]) -> list[np.ndarray]:
        """The frames of these seats as arrays. Their histories stay until `forget`."""
        held, states = self._scripted.setdefault(session, {}), State.from_bytes(self._t.spec, ticks.states)
        held |= {seat: self._new_view() for seat in seats if seat not in held}
        return await self._batcher.submit([(held[seat], states, seat) for seat in seats])

    async def forget(self, session: str) -> None:
        self._scripted.pop(session, None)

    def _work(self, batch: "list[_Live | list[Job]]") -> list[list[np.ndarray]]:
        """Players come first."""
        self._send([each for each in batch if isinstance(each, _Live)])
        wanted = [[] if isinstance(each, _Live) else each for each in batch]
        clips = iter(self._painter.paint([job for jobs in wanted for job in jobs]))
        return [[next(clips) for _ in jobs] for jobs in wanted]

    def _send(self, batch: list[_Live]) -> None:
        began, shots, updates = time.monotonic(), [], []
        self._streams = {key: stream for key, stream in self._streams.items() if began - stream.used < IDLE_SECONDS}
        for live in batch:
            states = State.from_bytes(self._t.spec, live.ticks.states)
            for viewer in live.order.viewers:
                stream = self._streams[viewer.connection] = self._streams.get(viewer.connection) or self._new_stream()
                stream.used = began
                shots.append((stream, states, viewer, live))
        clips = self._painter.film([(stream.view, states, viewer.seat) for stream, states, viewer, _ in shots])
        painted = time.monotonic()
        for (stream, states, viewer, (ticks, order)), clip in zip(shots, clips, strict=True):
            key, stream.key_frames = viewer.key_frames != stream.key_frames, viewer.key_frames
            first = order.beat * TICKS_PER_UPDATE
            frames = [stream.encoder.encode(picture, first + i, key and i == 0) for i, picture in enumerate(clip)]
            state = describe_view(self._t, states, viewer.seat, order.names, self._painter.size[0] / VIEW[0])
            spent = {"simulate": ticks.seconds, "paint": painted - began}
            updates.append(Update(viewer.connection, frames, state | {"ack": viewer.ack}, viewer.times, spent))
        for update in updates:
            update.stages["encode"] = time.monotonic() - painted
        if updates and self._gateway:
            self._gateway.deliver.remote(updates)
