"""What a client needs from aiortc and aioice that they keep private."""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

from aiortc import RTCRtpReceiver, rtcrtpreceiver
from aiortc.codecs.h264 import H264Decoder
from av import VideoFrame

_SEQUENCE_PARAMETERS = 7  # The type of the H.264 unit with which a key frame begins.


def offer_only(receiver: RTCRtpReceiver, address: str) -> None:
    """Makes `address` the only ICE candidate of the receiver's connection. aioice would never offer loopback."""
    transport: Any = receiver.transport.transport
    connection = transport.iceGatherer._connection
    gather = connection.get_component_candidates
    connection.get_component_candidates = lambda component, addresses: gather(component, [address])


def rtp_timestamp(receiver: Any, pts: int) -> int:
    """The timestamp that a decoded frame had on the wire. aiortc counts `pts` from the first frame that it got."""
    return int(receiver._RTCRtpReceiver__timestamp_mapper._origin + pts) % 2**32


class _KeyFrameDecoder(H264Decoder):
    """It decodes only key frames, which give the size, and answers each frame with a blank one of that size."""

    _size = 0, 0

    def decode(self, encoded_frame: Any) -> list[Any]:
        if encoded_frame.data[4] & 0x1F == _SEQUENCE_PARAMETERS:
            for key in super().decode(encoded_frame):
                assert isinstance(key, VideoFrame)
                self._size = key.width, key.height
        frame = VideoFrame(*self._size)
        frame.pts = encoded_frame.timestamp
        return [frame] if frame.width else []


def without_decoding() -> AbstractContextManager[Any]:
    """For every H.264 receiver of this process that starts meanwhile."""
    return patch.object(rtcrtpreceiver, "get_decoder", lambda codec: _KeyFrameDecoder())
