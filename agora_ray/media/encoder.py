"""One view's H.264 stream."""

from fractions import Fraction

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from agora_ray.media.video import Frame, Video

# aiortc has no pacer and can resend only its last 128 packets, so no frame may outgrow this much of the bit rate.
_BUFFER_SECONDS = 0.2


class Encoder:
    """Constrained baseline with no delay: each picture in gives its frame out. The first is a key frame."""

    def __init__(self, size: tuple[int, int], rate: int, video: Video) -> None:
        self._codec = av.CodecContext.create("libx264", "w")
        self._codec.width, self._codec.height = size
        self._codec.pix_fmt, self._codec.thread_count = "yuv420p", 1
        self._codec.framerate, self._codec.time_base = Fraction(rate), Fraction(1, rate)
        self._codec.options = {
            "preset": "ultrafast",
            "tune": "zerolatency",
            "profile": "baseline",
            "crf": str(video.crf),
            "maxrate": str(video.max_kbps * 1000),
            "bufsize": str(int(video.max_kbps * 1000 * _BUFFER_SECONDS)),
            "forced-idr": "1",
            # Untagged, a browser would guess the matrix that the colours were converted with.
            "x264-params": "keyint=infinite:scenecut=0:colormatrix=smpte170m:colorprim=bt709:transfer=iec61966-2-1",
        }
        self._colours = VideoReformatter()

    def encode(self, picture: np.ndarray, number: int, key: bool = False) -> Frame:
        """`picture` is uint8 RGB [height, width, 3]. `number` must rise from call to call."""
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
        frame = self._colours.reformat(frame, format="yuv420p", threads=1)
        frame.pts, frame.pict_type = number, PictureType.I if key else PictureType.NONE
        (packet,) = self._codec.encode(frame)
        return Frame(bytes(packet), number, packet.is_keyframe)
