"""Holds WebRTC and WebSocket connections to players: their controls come in, and their updates go out."""

import asyncio
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from agora_ray.errors import ApiError
from agora_ray.server.costs import smoothed
from agora_ray.server.events import Figures
from agora_ray.server.matchmaking.tokens import Claim
from agora_ray.server.media.transport import Transport
from agora_ray.server.media.video import STAGE_BOUNDS, Codec, Update, VideoConfig
from agora_ray.server.media.websocket import WebSocketTransport
from agora_ray.server.messages import ClientStatus, GatewayReport, Presence
from agora_ray.server.session.inputs import InputReader
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnySpec

EVICTION_SECONDS = 10  # A client that is told to reconnect is cut off after this long.
_CONNECTION_SECONDS = 0.0025  # For each update, until there are enough connections to measure.
_MEASURED_CONNECTIONS = 3  # With fewer, most of the process's time would be spent with none at all.
_SMOOTHING = 0.1  # The weight of each report in that time.


@dataclass
class _Client:
    claim: Claim
    transport: Transport
    reader: InputReader
    tick: int | None = None  # Of the last update delivered.
    evicted: float | None = None  # When it was told to reconnect.


class Gateway:
    _spec: AnySpec  # Set before the first connection.

    def __init__(self, video: VideoConfig, addresses: Sequence[str] | None) -> None:
        self._video = video
        self._addresses = addresses
        self._clients: dict[str, _Client] = {}  # By connection id.
        self._by_session: dict[str, dict[str, _Client]] = defaultdict(dict)  # The same.
        self._counters: Figures = Counter()
        self._reported, self._reported_cpu = time.monotonic(), time.process_time()
        self._connection_seconds = _CONNECTION_SECONDS
        self._negotiating = asyncio.Lock()  # One offer at a time, so that a burst of them cannot crowd out the video.
        self._closing: set[asyncio.Task[None]] = set()

    async def accept(self, claim: Claim, offer: str) -> tuple[str, str]:
        """Answers a WebRTC offer with a connection id and the SDP. A bad offer leaves the old connection alone."""
        from agora_ray.server.media.webrtc import WebRtcTransport

        reader = InputReader(self._spec, time.monotonic())
        async with self._negotiating:
            transport = WebRtcTransport(self._spec.tick_rate, self._video, self._addresses, partial(self._read, reader))
            try:
                answer = await transport.answer(offer)
            except BaseException:
                self._close(transport)
                raise
            return self._add(_Client(claim, transport, reader)), answer

    def open_websocket(self, claim: Claim, codec: Codec) -> str:
        """Returns a connection id, to `pull` from and `push` to."""
        reader = InputReader(self._spec, time.monotonic())
        transport = WebSocketTransport(self._spec.tick_rate, self._video, codec, partial(self._read, reader))
        return self._add(_Client(claim, transport, reader))

    async def pull(self, connection: str) -> list[str | bytes] | None:
        """A WebSocket's outgoing messages, or None once its connection has ended."""
        client = self._clients.get(connection)
        return await client.transport.pull() if client and isinstance(client.transport, WebSocketTransport) else None

    async def push(self, connection: str, message: str | bytes) -> None:
        if (client := self._clients.get(connection)) and isinstance(client.transport, WebSocketTransport):
            client.transport.push(message)

    async def poll(self, session: str) -> dict[int, ClientStatus]:
        """A session's connected clients, by seat. Spectators' numbers follow the seats'."""
        now = time.monotonic()
        return {
            client.claim.seat: ClientStatus(
                client.claim.player,
                connection,
                client.reader.controls(now),
                client.transport.demand(now),
                (client.reader.received, now),
                client.transport.has_picture(now),
            )
            for connection, client in self._by_session.get(session, {}).items()
            if client.transport.connected
        }

    async def deliver(self, updates: list[Update]) -> None:
        for update in updates:
            if client := self._clients.get(update.connection):
                if client.evicted is not None:
                    update.state["reconnect"] = True
                if stages := client.transport.send(update):
                    self._count(client, update, stages)

    async def dismiss(self, dropped: list[str], evicted: list[str]) -> None:
        """Closes the `dropped` connections, and tells the clients of the `evicted` ones to connect again."""
        self._drop(dropped)
        for connection in evicted:
            if (client := self._clients.get(connection)) and client.evicted is None:
                client.evicted = time.monotonic()

    def _read(self, reader: InputReader, message: str | bytes) -> None:
        try:
            reader.read(message, time.monotonic())
        except ApiError:
            self._counters["inputs_refused",] += 1
            raise

    def _add(self, client: _Client) -> str:
        """Replaces the player's earlier connection. Returns the new one's id."""
        self._drop([key for key, other in self._clients.items() if other.claim.player == client.claim.player])
        connection = secrets.token_urlsafe(12)
        self._clients[connection] = self._by_session[client.claim.session][connection] = client
        return connection

    def _count(self, client: _Client, update: Update, stages: dict[str, float]) -> None:
        self._counters["frames",] += len(update.frames)
        self._counters["video_bytes",] += sum(len(frame.data) for frame in update.frames)
        if client.tick is not None:
            self._counters["updates_dropped",] += max((update.state["tick"] - client.tick) // TICKS_PER_UPDATE - 1, 0)
        client.tick = update.state["tick"]
        for stage, seconds in stages.items():
            if stage != "wait" or update.state["ack"] is not None:  # Until the first input, none has waited.
                bucket = next(bound for bound in STAGE_BOUNDS if seconds <= bound)
                self._counters["stage", stage, str(bucket)] += 1
                self._counters["stage_microseconds", stage] += round(max(seconds, 0) * 1e6)

    def take_report(self, doomed: bool = False) -> GatewayReport:
        """Also closes the connections whose clients have gone."""
        now = time.monotonic()
        present = []
        for connection, client in list(self._clients.items()):
            self._counters["datagrams_dropped",] += client.transport.dropped
            client.transport.dropped = 0
            if client.transport.gone(now) or (client.evicted is not None and now - client.evicted > EVICTION_SECONDS):
                self._drop([connection])
                continue
            idle = now - client.reader.touched if client.transport.connected else None
            present.append(Presence(connection, client.claim.player, idle))
            if client.tick is not None:
                self._counters["player_milliseconds",] += round(1000 * (now - self._reported))
        counters, self._counters = self._counters, Counter()
        cpu, connected = time.process_time(), sum(each.idle is not None for each in present)
        if connected >= _MEASURED_CONNECTIONS and now > self._reported:
            updates = connected * (now - self._reported) * self._spec.tick_rate / TICKS_PER_UPDATE
            measured = (cpu - self._reported_cpu) / updates
            self._connection_seconds = smoothed(self._connection_seconds, measured, _SMOOTHING)
        self._reported, self._reported_cpu = now, cpu
        return GatewayReport(present, counters, doomed, self._connection_seconds)

    def _drop(self, connections: list[str]) -> None:
        for connection in connections:
            if client := self._clients.pop(connection, None):
                del self._by_session[client.claim.session][connection]
                if not self._by_session[client.claim.session]:
                    del self._by_session[client.claim.session]
                self._close(client.transport)

    def _close(self, transport: Transport) -> None:
        task = asyncio.create_task(transport.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
