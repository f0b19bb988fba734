"""The actor that holds the WebRTC peers."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agora_ray.media.video import Update, Video
from agora_ray.protocol import Refusal
from agora_ray.sessions.inputs import InputReader
from agora_ray.sessions.seats import Link
from agora_ray.sessions.tokens import Claim
from agora_ray.world.prefix import TICKS_PER_UPDATE
from agora_ray.world.spec import Spec

if TYPE_CHECKING:
    from agora_ray.media.peer import Peer


@dataclass
class _Line:
    claim: Claim
    peer: "Peer"
    reader: InputReader
    tick: int | None = None  # Of the last update delivered.


class GatewayActor:
    """It calls nobody. Sessions ask it for controls once an update, so no client can add to the cluster's traffic."""

    def __init__(self, spec: Spec, video: Video, addresses: Sequence[str] | None) -> None:
        from agora_ray.media.internals import listen_on
        from agora_ray.media.peer import Peer

        listen_on(addresses)
        self._spec, self._video, self._new_peer = spec, video, Peer
        self._lines: dict[str, _Line] = {}  # By connection.
        self._totals: Counter[str] = Counter()
        self._negotiating = asyncio.Lock()  # One at a time, so that a burst of offers cannot crowd out the video.
        self._closing: set[asyncio.Task[None]] = set()

    async def accept(self, claim: Claim, offer: str) -> tuple[str, str]:
        """Returns a new connection's id and the SDP answer. Only a good offer replaces the player's connection."""
        reader = InputReader(self._spec, time.monotonic())

        def read(message: str | bytes) -> None:
            try:
                reader.read(message, time.monotonic())
            except Refusal:
                self._totals["inputs_refused"] += 1
                raise

        async with self._negotiating:
            peer = self._new_peer(self._spec.tick_rate, self._video, read)
            try:
                answer = await peer.answer(offer)
            except BaseException:
                self._close(peer)
                raise
            await self.drop({claim.player})
            connection = secrets.token_urlsafe(12)
            self._lines[connection] = _Line(claim, peer, reader)
        return connection, answer

    async def links(self, session: str) -> dict[int, Link]:
        now = time.monotonic()
        return {
            line.claim.seat: Link(
                line.claim.player,
                key,
                line.reader.controls(now),
                line.peer.pacer.key_frames(now),
                (line.reader.heard, now),
            )
            for key, line in self._lines.items()
            if line.claim.session == session and line.peer.connected
        }

    async def deliver(self, updates: list[Update]) -> None:
        for update in updates:
            if line := self._lines.get(update.connection):
                line.peer.send(update)
                tick = update.state["tick"]
                self._totals["frames"] += len(update.frames)
                self._totals["video_bytes"] += sum(len(frame.data) for frame in update.frames)
                if line.tick is not None:
                    self._totals["updates_dropped"] += max((tick - line.tick) // TICKS_PER_UPDATE - 1, 0)
                line.tick = tick

    async def drop(self, players: set[str]) -> None:
        for connection in [key for key, line in self._lines.items() if line.claim.player in players]:
            self._close(self._lines.pop(connection).peer)

    async def sweep(self) -> tuple[set[str], Counter[str]]:
        """Closes the peers that are gone. Returns the players still connected, and running totals."""
        now = time.monotonic()
        await self.drop({line.claim.player for line in self._lines.values() if line.peer.gone(now)})
        return {line.claim.player for line in self._lines.values() if line.peer.connected}, self._totals

    def _close(self, peer: "Peer") -> None:
        task = asyncio.create_task(peer.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
