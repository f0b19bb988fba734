"""Every use of aiortc's and aioice's private parts. Their versions are pinned, and tests run each of these."""

from collections.abc import Callable, Sequence
from typing import Any

from aioice import ice
from aiortc import RTCRtpSender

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


def last_timestamp(sender: RTCRtpSender) -> int:
    """The RTP timestamp of the frame last sent. aiortc adds a random origin to those that it is given."""
    return vars(sender)["_RTCRtpSender__rtp_timestamp"]
