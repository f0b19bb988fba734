"""One view's H.264 stream."""

from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
from av.codec.codec import UnknownCodecError
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from agora_ray.media.video import Frame, Video

X264, NVENC = "libx264", "h264_nvenc"
# aiortc has no pacer and can resend only its last 128 packets, so no frame may outgrow this much of the bit rate.
_BUFFER_SECONDS = 0.2
_BT601, _BT709, _SRGB = 6, 1, 13  # As H.273 numbers a matrix, primaries and a transfer curve.


def _options(name: str, video: Video) -> dict[str, str]:
    shared = {"profile": "baseline", "forced-idr": "1", "bf": "0"}
    if name == NVENC:
        quality = {"rc": "constqp", "qp": str(video.crf)}
        return shared | quality | {"preset": "p1", "tune": "ull", "zerolatency": "1", "delay": "0", "g": str(2**30)}
    return shared | {
        "preset": "ultrafast",
        "tune": "zerolatency",
        "crf": str(video.crf),
        "maxrate": str(video.max_kbps * 1000),
        "bufsize": str(int(video.max_kbps * 1000 * _BUFFER_SECONDS)),
        "x264-params": "keyint=infinite:scenecut=0",
    }


class Encoder:
    """Constrained baseline with no delay: each picture in gives its frame out. The first is a key frame."""

    def __init__(self, size: tuple[int, int], rate: int, video: Video, name: str = X264) -> None:
        codec = av.CodecContext.create(name, "w")
        assert isinstance(codec, av.VideoCodecContext)
        codec.width, codec.height = size
        codec.pix_fmt, codec.thread_count, codec.options = "yuv420p", 1, _options(name, video)
        codec.framerate, codec.time_base = Fraction(rate), Fraction(1, rate)
        # Untagged, a browser would guess the matrix that the colours were converted with.
        codec.colorspace, codec.color_primaries, codec.color_trc = _BT601, _BT709, _SRGB
        codec.open()
        self.name, self._codec, self._colours = name, codec, VideoReformatter()

    def encode(self, picture: np.ndarray, number: int, key: bool = False) -> Frame:
        """`picture` is uint8: RGB [height, width, 3], or YUV planes [height * 3 / 2, width]. `number` must rise."""
        frame = av.VideoFrame.from_numpy_buffer(picture, "rgb24" if picture.ndim == 3 else "yuv420p")
        frame = self._colours.reformat(frame, format="yuv420p", threads=1)
        frame.pts, frame.pict_type = number, PictureType.I if key else PictureType.NONE
        (packet,) = self._codec.encode(frame)
        return Frame(bytes(packet), number, packet.is_keyframe)


def open_encoder(size: tuple[int, int], rate: int, video: Video, on_gpu: bool) -> Encoder:
    """Only opening NVENC shows whether it works: some GPUs have none, and others allow a few streams at a time."""
    if on_gpu:
        with suppress(av.FFmpegError, UnknownCodecError):
            return Encoder(size, rate, video, NVENC)
    return Encoder(size, rate, video)
