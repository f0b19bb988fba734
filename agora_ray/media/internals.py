"""Every use of aiortc's and aioice's private parts. Their versions are pinned, and tests run each of these."""

from collections.abc import Callable, Sequence
from typing import Any

from aioice import ice
from aiortc import RTCRtpSender, rtp
from aiortc.codecs import HEADER_EXTENSIONS
from aiortc.rtcrtpparameters import RTCRtpHeaderExtensionParameters, RTCRtpParameters

PLAYOUT_DELAY = "http://www.webrtc.org/experiments/rtp-hdrext/playout-delay"
HEADER_EXTENSIONS["video"].append(RTCRtpHeaderExtensionParameters(id=6, uri=PLAYOUT_DELAY))
_outward_addresses = ice.get_host_addresses


def listen_on(addresses: Sequence[str] | None) -> None:
    """Chooses where this process's peers bind; None is everywhere. Left alone, aioice takes all but loopback."""

    def chosen(use_ipv4: bool, use_ipv6: bool) -> list[str]:
        return list(addresses or [*_outward_addresses(use_ipv4, use_ipv6), "127.0.0.1"])

    ice.get_host_addresses = chosen


def watch_feedback(sender: RTCRtpSender, heard: Callable[[], None], key_frame_wanted: Callable[[], None]) -> None:
    """Reports RTCP from the receiver. aiortc would pass a PLI or FIR only to an encoder of its own."""
    private: Any = sender
    handle = private._handle_rtcp_packet

    async def handle_and_report(packet: object) -> None:
        heard()
        await handle(packet)

    private._handle_rtcp_packet, private._send_keyframe = handle_and_report, key_frame_wanted


class _NoPlayoutDelay(rtp.HeaderExtensionsMap):
    _id: int | None = None

    def configure(self, parameters: RTCRtpParameters) -> None:
        super().configure(parameters)
        self._id = next((each.id for each in parameters.headerExtensions if each.uri == PLAYOUT_DELAY), None)

    def set(self, values: rtp.HeaderExtensions) -> tuple[int, bytes]:
        packed = super().set(values)
        if self._id is None:
            return packed
        # The least and the most delay, of 12 bits each.
        return rtp.pack_header_extensions([*rtp.unpack_header_extensions(*packed), (self._id, bytes(3))])


def ask_for_no_buffering(sender: RTCRtpSender) -> None:
    """Tells a receiver that offered the playout-delay extension, which aiortc lacks, to show each frame at once."""
    vars(sender)["_RTCRtpSender__rtp_header_extensions_map"] = _NoPlayoutDelay()


def last_timestamp(sender: RTCRtpSender) -> int:
    """The RTP timestamp of the frame last sent. aiortc adds a random origin to those that it is given."""
    return vars(sender)["_RTCRtpSender__rtp_timestamp"]
