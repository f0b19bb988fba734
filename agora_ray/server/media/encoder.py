"""Encodes a view as H.264, VP8 or JPEG, once for all the connections that want the same encoding."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
from av.codec.codec import UnknownCodecError
from av.codec.hwaccel import HWAccel
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter

from agora_ray.server.media.downscaling import half_size
from agora_ray.server.media.video import Codec, Demand, Frame, VideoConfig

SPECTATOR_KEY_GAP = 1.0  # Seconds that a spectator may wait for a key frame, since the player gets it too.
X264, NVENC, VPX, JPEG = "libx264", "h264_nvenc", "libvpx", "mjpeg"
_SOFTWARE = {"h264": X264, "vp8": VPX, "jpeg": JPEG}
# aiortc has no pacer and can resend only its last 128 packets, so no frame may outgrow this much of the bit rate.
_BUFFER_SECONDS = 0.2
# Below this rate key frames are kept smaller, so as not to fill the link, and x264 spends 50% more time for 1 dB.
_LOW_KBPS = 1200
# 30% fewer bits, for a third more time. Fewer bits queue less when a link narrows.
_BETTER_COMPRESSION = ":subme=2:aq-mode=1"
_RETRY_SECONDS = 300  # After NVENC has failed. Trying is slow, and holds up every view.
# Or each stream would make a CUDA context of its own. FFmpeg refuses `primary_ctx` once torch has begun to use that.
_TORCHS_CONTEXT = HWAccel("cuda", options={"current_ctx": "1"})
_retry_times: dict[str, float] = {}
_NO_KEY_FRAMES = str(2**30)
_BT601, _BT709, _SRGB = 6, 1, 13  # H.273's numbers for a matrix, primaries and a transfer curve.


def _options(name: str, video: VideoConfig, kbps: int) -> dict[str, str]:
    low_rate = kbps < _LOW_KBPS
    rate = str(kbps * 1000)
    buffer = str(int(kbps * 1000 * _BUFFER_SECONDS / (2 if low_rate else 1)))
    if name == JPEG:
        return {"b": rate, "bt": buffer, "qmin": "4", "qmax": "31"}
    if name == VPX:  # This smallest quantizer gives about the quality and the size that x264's CRF does.
        quantizer = {"qmin": str(max(video.crf - 10, 0)), "qmax": "63", "g": _NO_KEY_FRAMES}
        rates = {"b": rate, "minrate": rate, "maxrate": rate, "bufsize": buffer}
        return quantizer | rates | {"deadline": "realtime", "cpu-used": "-12", "lag-in-frames": "0"}
    shared = {"profile": "baseline", "forced-idr": "1", "bf": "0"}
    if name == NVENC:
        quality = {"rc": "constqp", "qp": str(video.crf)}
        return shared | quality | {"preset": "p1", "tune": "ull", "zerolatency": "1", "delay": "0", "g": _NO_KEY_FRAMES}
    return shared | {
        "preset": "superfast" if low_rate else "ultrafast",
        "tune": "zerolatency",
        "crf": str(video.crf),
        "maxrate": rate,
        "bufsize": buffer,
        "x264-params": "keyint=infinite:scenecut=0" + _BETTER_COMPRESSION + (":vbv-init=0.6" if low_rate else ""),
    }


class Encoder:
    """It has no delay: each picture in gives its frame out. The first is a key frame."""

    def __init__(self, size: tuple[int, int], rate: int, video: VideoConfig, name: str = X264, kbps: int = 0) -> None:
        codec = av.CodecContext.create(name, "w", _TORCHS_CONTEXT if name == NVENC else None)
        assert isinstance(codec, av.VideoCodecContext)
        codec.width, codec.height = size
        codec.pix_fmt = "yuv420p"
        codec.thread_count = 1
        codec.options = _options(name, video, kbps or video.max_kbps)
        codec.framerate, codec.time_base = Fraction(rate), Fraction(1, rate)
        # Untagged, a browser would guess the matrix that the colours were converted with.
        codec.colorspace, codec.color_primaries, codec.color_trc = _BT601, _BT709, _SRGB
        codec.color_range = self._range = ColorRange.JPEG if name == JPEG else ColorRange.MPEG
        codec.open()
        self.name, self._codec = name, codec
        self._colours = VideoReformatter()
        self._last: int | None = None

    def encode(self, picture: np.ndarray, number: int, key: bool = False) -> Frame:
        """`picture` is uint8: RGB [height, width, 3], or YUV planes [height * 3 / 2, width]. `number` must rise.

        A picture of another size than the encoder's is scaled to it.
        """
        frame = av.VideoFrame.from_numpy_buffer(picture, "rgb24" if picture.ndim == 3 else "yuv420p")
        frame.color_range = ColorRange.JPEG if picture.ndim == 3 else ColorRange.MPEG
        frame = self._colours.reformat(
            frame,
            self._codec.width,
            self._codec.height,
            "yuv420p",
            interpolation="AREA",
            dst_color_range=self._range,
            threads=1,
        )
        frame.pts, frame.pict_type = number, PictureType.I if key else PictureType.NONE
        (packet,) = self._codec.encode(frame)
        after, self._last = self._last, number
        return Frame(bytes(packet), number, packet.is_keyframe, after)


def open_encoder(
    size: tuple[int, int], rate: int, video: VideoConfig, on_gpu: bool, codec: Codec, kbps: int, half: bool = False
) -> Encoder:
    """Only opening NVENC shows whether it works: some GPUs have none, and others allow a few streams at a time.

    It uses the calling thread's current CUDA context.
    """
    size = half_size(size) if half else size
    wanted = on_gpu and (codec, kbps) == ("h264", video.max_kbps)  # At a constant QP it has no ceiling on its bit rate.
    if wanted and time.monotonic() >= _retry_times.get(NVENC, 0):
        try:
            return Encoder(size, rate, video, NVENC)
        except (av.FFmpegError, UnknownCodecError):
            _retry_times[NVENC] = time.monotonic() + _RETRY_SECONDS
    return Encoder(size, rate, video, _SOFTWARE[codec], kbps)


@dataclass
class _SharedEncoder:
    encoder: Encoder
    last_key_frame: float = -math.inf
    # The connections that got its last frame, each with its count of key frame requests when it last got one.
    receivers: dict[str, int] = field(default_factory=dict)


class Broadcast:
    """One view's video, for its player and its spectators. Those who want the same encoding get the same bytes."""

    def __init__(self, open_encoder: Callable[[Codec, int, bool], Encoder]) -> None:
        self._open = open_encoder
        self._encoders: dict[tuple[Codec, int, bool], _SharedEncoder] = {}

    def encode(
        self, clip: Sequence[np.ndarray], first: int, demands: Mapping[str, Demand], player: str | None, now: float
    ) -> dict[str, list[Frame]]:
        """The frames for each connection that can decode them. `first` is the number of the clip's first frame."""
        encodings = {demand.encoding for demand in demands.values()}
        # The old ones close first, since a GPU may have no stream to spare.
        self._encoders = {each: shared for each, shared in self._encoders.items() if each in encodings}
        self._encoders |= {each: _SharedEncoder(self._open(*each)) for each in encodings - self._encoders.keys()}
        sent: dict[str, list[Frame]] = {}
        for encoding, shared in self._encoders.items():
            requests = {name: demand.key_frames for name, demand in demands.items() if demand.encoding == encoding}
            need_key = {name for name, count in requests.items() if shared.receivers.get(name) != count}
            key = player in need_key or (bool(need_key) and now - shared.last_key_frame >= SPECTATOR_KEY_GAP)
            frames = [shared.encoder.encode(picture, first + i, key and i == 0) for i, picture in enumerate(clip)]
            if frames[0].key:
                shared.last_key_frame = now
                shared.receivers = requests
            else:
                shared.receivers = {name: count for name, count in shared.receivers.items() if name in requests}
            sent |= dict.fromkeys(shared.receivers, frames)
        return sent
