"""The WebRTC transport: video on an RTP track, and `input` and `state` on data channels."""

import asyncio
import json
import re
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import aiortc
import av

from agora_ray.errors import ApiError
from agora_ray.server import rate_limits
from agora_ray.server.media import aiortc_internals
from agora_ray.server.media.transport import RTP_RATE, Transport
from agora_ray.server.media.video import Frame, VideoConfig
from agora_ray.server.protocol import DEFLATE
from agora_ray.server.rate_limits import TokenBucket

_PREFERENCE = ("video/H264", "video/VP8", "video/rtx")
_MAX_SECTIONS = 4  # Each may open sockets of its own.
_MAX_UNSENT = 4096  # Bytes. A reader this far behind gets no more messages until it catches up.


class _Track(aiortc.MediaStreamTrack):
    kind = "video"

    def __init__(self, next_packet: Callable[[], Any]) -> None:
        super().__init__()
        self._next_packet = next_packet

    async def recv(self) -> av.Packet:
        return await self._next_packet()


class WebRtcTransport(Transport):
    def __init__(
        self, rate: int, video: VideoConfig, addresses: Sequence[str] | None, on_input: Callable[[str | bytes], None]
    ) -> None:
        """It binds to `addresses`, or with None to all of the machine's."""
        super().__init__(rate, video, on_input)
        self._addresses = addresses
        self._datagram_limit = TokenBucket(rate_limits.DATAGRAMS_PER_SECOND)
        self._drop_limit = TokenBucket(rate_limits.DATAGRAMS_PER_SECOND, rate_limits.DROPPED_DATAGRAM_BURST)
        self._cpu_limit = TokenBucket(rate_limits.CHANNEL_CPU_SHARE, rate_limits.CHANNEL_CPU_BURST)
        # By default aiortc would call Google's STUN server.
        self._connection = aiortc.RTCPeerConnection(aiortc.RTCConfiguration(iceServers=[]))
        self._connection.on("datachannel", self._on_channel)
        self._channels: dict[str, aiortc.RTCDataChannel] = {}
        self._arrived = asyncio.Event()
        self._holding = False  # Whether a frame is due, but the link is full.
        self._sent: Frame | None = None
        self._unsent_state: tuple[int, dict[str, Any]] | None = None

        self._transceiver = self._connection.addTransceiver(_Track(self._next_packet), "sendonly")
        sender = self._transceiver.sender
        self._checks = aiortc_internals.ConsentChecks(sender, self._confirm)
        aiortc_internals.disable_playout_delay(sender)
        aiortc_internals.watch_feedback(sender, self.congestion.report_loss, self.pacer.ask_for_key_frame)

    @property
    def connected(self) -> bool:
        return self._connection.connectionState == "connected"

    async def answer(self, offer: str) -> str:
        """Raises an ApiError for an offer that cannot lead to video."""
        codecs = aiortc.RTCRtpSender.getCapabilities("video").codecs
        preferred = [codec for kind in _PREFERENCE for codec in codecs if codec.mimeType == kind]
        self._transceiver.setCodecPreferences(preferred)
        try:
            description = aiortc.RTCSessionDescription(_with_packetization(_without_candidates(offer)), "offer")
            await self._connection.setRemoteDescription(description)
            if self._transceiver.mid is not None:
                aiortc_internals.guard_sockets(self._connection, self._addresses, self._video, self._admit_datagram)
                aiortc_internals.meter_channels(self._connection, self._charge_cpu)
                await self._connection.setLocalDescription()
        except ApiError:
            raise
        except Exception as error:  # aiortc's parser can raise anything on a bad line.
            raise ApiError(400, "bad_offer", f"the SDP offer cannot be used ({error!r:.100})") from None
        if self._transceiver.stopped or self._transceiver.currentDirection != "sendonly":
            codec_names = "VP8, or H.264 baseline in packetization mode 1"
            raise ApiError(406, "no_codec", f"the offer must receive video as {codec_names}")
        answer = self._connection.localDescription.sdp
        if "a=candidate" not in answer:
            raise ApiError(503, "no_ports", "the server has no free UDP port: try again shortly")
        # aiortc sends the first codec of its answer.
        self.codec = "vp8" if re.findall(r"a=rtpmap:\d+ (H264|VP8)/", answer, re.I)[0].upper() == "VP8" else "h264"
        return answer

    async def close(self) -> None:
        await self._connection.close()

    def _ended(self) -> bool:
        return self._connection.connectionState in ("failed", "closed")

    def _send_update(self, frames: list[Frame], state: dict[str, Any]) -> None:
        self._unsent_state = frames[-1].number, state
        self._arrived.set()

    def _send_mark(self, size: int) -> None:
        if name := self._checks.send():
            self.congestion.mark(name, size, time.monotonic())

    def _confirm(self, mark: bytes) -> None:
        super()._confirm(mark)
        if self._holding:
            self._arrived.set()

    def _send_error(self, error: ApiError) -> None:
        self._send_json("input", error.body())

    async def _next_packet(self) -> av.Packet:
        # aiortc asks for a frame as soon as it has sent one, so by now that one's timestamp is known.
        if self._sent:
            size = len(self._sent.data)
            if self._unsent_state:
                number, state = self._unsent_state
                self._unsent_state = None
                ahead = self._rtp_timestamp(number) - self._rtp_timestamp(self._sent.number)
                rtp = aiortc_internals.last_timestamp(self._transceiver.sender) + ahead
                size += self._send_json("state", state | {"rtp": rtp % 2**32})
            self._send_mark(size)
        await self._until_due()
        self._sent = self.pacer.take()
        packet = av.Packet(self._sent.data)
        packet.pts, packet.time_base = self._rtp_timestamp(self._sent.number), Fraction(1, RTP_RATE)
        return packet

    async def _until_due(self) -> None:
        """On a full link a frame waits here, where it can still be dropped."""
        while True:
            now = time.monotonic()
            wait = self.pacer.wait(now)
            self._holding = wait == 0 and self.congestion.full(now)
            if wait == 0 and not self._holding:
                return
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(1 / self._rate if self._holding else wait):
                    await self._arrived.wait()

    def _on_channel(self, channel: aiortc.RTCDataChannel) -> None:
        if channel.label in ("input", "state"):
            self._channels[channel.label] = channel
        if channel.label == "input":
            channel.on("message", self.read)

    def _admit_datagram(self, size: int) -> bool:
        """Decrypting and parsing a flood would take the time of every other peer in the process."""
        now = time.monotonic()
        if not self._flooded and self._datagram_limit.spend(now, max(size / rate_limits.DATAGRAM_BYTES, 1)):
            return True
        self.dropped += 1
        self._flooded |= not self._drop_limit.spend(now)
        return False

    def _charge_cpu(self, seconds: float) -> None:
        self._flooded |= not self._cpu_limit.spend(time.monotonic(), seconds)

    def _send_json(self, label: str, message: dict[str, Any]) -> int:
        """Returns the bytes sent."""
        channel = self._channels.get(label)
        if not (channel and channel.readyState == "open" and channel.bufferedAmount < _MAX_UNSENT):
            return 0
        text = json.dumps(message, separators=(",", ":"))
        data = zlib.compress(text.encode()) if channel.protocol == DEFLATE else text
        channel.send(data)
        return len(data)


def _without_candidates(offer: str) -> str:
    """So that no offer can make the server look up a name or call a stranger. ICE checks give the real address."""
    lines = offer.splitlines()
    if not lines or lines[0] != "v=0" or not 1 <= sum(line.startswith("m=") for line in lines) <= _MAX_SECTIONS:
        raise ApiError(400, "bad_offer", f"the body must be an SDP offer with 1 to {_MAX_SECTIONS} media sections")
    if not any(line.startswith("a=fingerprint:") for line in lines):  # aiortc would answer, and fail only later.
        raise ApiError(400, "bad_offer", "the SDP offer has no DTLS fingerprint")
    return "".join(f"{line}\r\n" for line in lines if not line.startswith(("a=candidate", "a=end-of-candidates")))


def _with_packetization(offer: str) -> str:
    """GStreamer names no mode for H.264, and takes any. Browsers name theirs, and mode 0 cannot carry our frames."""
    for number in re.findall(r"^a=rtpmap:(\d+) H264/", offer, re.I | re.M)[:1]:
        if "packetization-mode" not in offer:
            offer, found = re.subn(rf"^a=fmtp:{number} ", r"\g<0>packetization-mode=1;", offer, flags=re.M)
            line = f"a=fmtp:{number} packetization-mode=1\r\n" * (not found)
            offer = re.sub(rf"^a=rtpmap:{number} H264/.*\n", r"\g<0>" + line, offer, flags=re.I | re.M)
    return offer
