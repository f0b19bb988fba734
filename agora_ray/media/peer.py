"""One WebRTC connection: video that is already encoded and `state` go out, `input` comes in."""

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from aiortc import (
    MediaStreamTrack,
    RTCConfiguration,
    RTCDataChannel,
    RTCPeerConnection,
    RTCRtpSender,
    RTCSessionDescription,
)

from agora_ray.allowance import Allowance
from agora_ray.media.internals import ask_for_no_buffering, guard_sockets, last_timestamp, watch_feedback
from agora_ray.media.pacing import Pacer
from agora_ray.media.video import Frame, Update, Video
from agora_ray.protocol import Refusal

RTP_RATE = 90_000
_MAX_SECTIONS = 4  # Each may open sockets of its own.
_MAX_UNSENT = 16_384  # Bytes. A reader this far behind gets no more messages until it catches up.
DATAGRAMS = 500  # Read from a client each second. A larger one than _DATAGRAM_BYTES counts as several.
_DATAGRAM_BYTES = 256
FLOOD = 5000  # Datagrams beyond twice that rate, after which the connection is closed.


class _Track(MediaStreamTrack):
    kind = "video"

    def __init__(self, next_packet: Callable[[], Any]) -> None:
        super().__init__()
        self._next_packet = next_packet

    async def recv(self) -> av.Packet:
        return await self._next_packet()


class Peer:
    def __init__(
        self, rate: int, video: Video, addresses: Sequence[str] | None, on_input: Callable[[str | bytes], None]
    ) -> None:
        """It binds `addresses`, or all. `on_input` may raise a Refusal, which is passed on to the client."""
        self.pacer = Pacer(rate)
        self.dropped = 0  # Datagrams.
        self._addresses, self._flooded = addresses, False
        self._datagrams, self._excess = Allowance(DATAGRAMS, DATAGRAMS), Allowance(DATAGRAMS, FLOOD)
        self._rate, self._video, self._on_input = rate, video, on_input
        self._connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))  # The default is Google's STUN server.
        self._connection.on("datachannel", self._adopt)
        self._channels: dict[str, RTCDataChannel] = {}
        self._arrived = asyncio.Event()
        self._created = self._heard = self._streamed = time.monotonic()
        self._refused = -1.0
        self._sent: Frame | None = None
        self._unsent_state: tuple[int, dict[str, Any]] | None = None

        transceiver = self._connection.addTransceiver(_Track(self._next_packet), "sendonly")
        codecs = RTCRtpSender.getCapabilities("video").codecs
        transceiver.setCodecPreferences([codec for codec in codecs if codec.mimeType in ("video/H264", "video/rtx")])
        self._transceiver = transceiver
        ask_for_no_buffering(transceiver.sender)
        watch_feedback(transceiver.sender, self._hear, self.pacer.ask_for_key_frame)

    @property
    def connected(self) -> bool:
        return self._connection.connectionState == "connected"

    def gone(self, now: float) -> bool:
        """aiortc never gives up on an abandoned offer, and takes half a minute over a vanished peer."""
        if self._flooded or self._connection.connectionState in ("failed", "closed"):
            return True
        if self.connected:
            # A client that gets no video has nothing to report, so only the time up to the last frame counts.
            return self._streamed - self._heard > self._video.silence_seconds
        self._heard = now
        return now - self._created > self._video.connect_seconds

    async def answer(self, offer: str) -> str:
        """Raises a Refusal for an offer that cannot lead to video."""
        try:
            await self._connection.setRemoteDescription(RTCSessionDescription(_without_candidates(offer), "offer"))
            if self._transceiver.mid is not None:
                guard_sockets(self._connection, self._addresses, self._video, self._admit)
                await self._connection.setLocalDescription()
        except Refusal:
            raise
        except Exception as error:  # aiortc's parser fails in whatever way the bad line leads it to.
            raise Refusal(400, "bad_offer", f"the SDP offer cannot be used ({error!r:.100})") from None
        if self._transceiver.stopped or self._transceiver.currentDirection != "sendonly":
            raise Refusal(406, "no_h264", "the offer must receive video as H.264 baseline, packetization mode 1")
        if "a=candidate" not in (answer := self._connection.localDescription.sdp):
            raise Refusal(503, "no_ports", "the server has no free UDP port: try again shortly")
        return answer

    def send(self, update: Update) -> dict[str, float]:
        """Returns the seconds of each stage, or nothing if the update is of no use."""
        now = time.monotonic()
        frames = self.pacer.splice(update.feed, update.frames, now)
        if not (frames and self.pacer.add(frames, now)):
            return {}
        if now - self._streamed > 1:
            self._heard = now
        self._streamed, (heard, read) = now, update.times
        stages = {"wait": read - heard, **update.stages, "relay": now - read - sum(update.stages.values())}
        spent = {name: round(1000 * seconds, 1) for name, seconds in stages.items()}
        self._unsent_state = frames[-1].number, update.state | {"stage_ms": spent}
        self._arrived.set()
        return stages

    async def close(self) -> None:
        await self._connection.close()

    async def _next_packet(self) -> av.Packet:
        # aiortc asks for a frame as soon as it has sent one, so by now that one's timestamp is known.
        if self._sent and self._unsent_state:
            (number, state), self._unsent_state = self._unsent_state, None
            rtp = last_timestamp(self._transceiver.sender) + self._stamp(number) - self._stamp(self._sent.number)
            self._tell("state", state | {"rtp": rtp % 2**32})
        while (wait := self.pacer.wait(time.monotonic())) != 0:
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._arrived.wait()
        self._sent = self.pacer.take()
        packet = av.Packet(self._sent.data)
        packet.pts, packet.time_base = self._stamp(self._sent.number), Fraction(1, RTP_RATE)
        return packet

    def _stamp(self, number: int) -> int:
        return number * RTP_RATE // self._rate

    def _adopt(self, channel: RTCDataChannel) -> None:
        if channel.label in ("input", "state"):
            self._channels[channel.label] = channel
        if channel.label == "input":
            channel.on("message", self._read)

    def _admit(self, size: int) -> bool:
        """Decrypting and parsing a flood would take the time of every other peer in the process."""
        now = time.monotonic()
        if self._datagrams.spend(now, max(size / _DATAGRAM_BYTES, 1)):
            return True
        self.dropped += 1
        self._flooded |= not self._excess.spend(now)
        return False

    def _hear(self) -> None:
        self._heard = time.monotonic()

    def _read(self, message: str | bytes) -> None:
        self._hear()
        try:
            self._on_input(message)
        except Refusal as refusal:
            if self._heard - self._refused >= 1:
                self._refused = self._heard
                self._tell("input", refusal.body())

    def _tell(self, label: str, message: dict[str, Any]) -> None:
        channel = self._channels.get(label)
        if channel and channel.readyState == "open" and channel.bufferedAmount < _MAX_UNSENT:
            channel.send(json.dumps(message, separators=(",", ":")))


def _without_candidates(offer: str) -> str:
    """The client's checks reveal its address. So no offer can make the server look up a name or call a stranger."""
    lines = offer.splitlines()
    if not lines or lines[0] != "v=0" or not 1 <= sum(line.startswith("m=") for line in lines) <= _MAX_SECTIONS:
        raise Refusal(400, "bad_offer", f"the body must be an SDP offer with 1 to {_MAX_SECTIONS} media sections")
    if not any(line.startswith("a=fingerprint:") for line in lines):  # aiortc would answer, and fail only later.
        raise Refusal(400, "bad_offer", "the SDP offer has no DTLS fingerprint")
    return "".join(f"{line}\r\n" for line in lines if not line.startswith(("a=candidate", "a=end-of-candidates")))
