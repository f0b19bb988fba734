"""Reads a view's frames from a video file or a folder of PNG files."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from PIL import Image

from agora_ray.errors import AgoraError

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".ogv", ".ogg", ".mkv", ".webm")
_MAX_SIDE = 8192  # Pixels.
_MAX_DELAY = 0.4  # Ticks between a frame and a tick that it counts as showing.
_UNTAGGED, _HDR = 2, (16, 18)  # FFmpeg's numbers for an unspecified colour space, and for the PQ and HLG curves.
# FFmpeg detects the format by content, and some formats, such as playlists, would make it open other files and URLs.
_WHITELISTS = {"format_whitelist": "mov,mp4,avi,ogg,matroska,webm", "protocol_whitelist": "file"}


class VideoInfo(NamedTuple):
    size: tuple[int, int]  # In stored pixels, once turned as its flags say.
    frames: int
    seconds: float | None = None  # None for PNG files, of which there is one to a tick.
    times: tuple[float, ...] = ()  # Of each frame, in seconds from the first.
    pixel_aspect: float = 1  # A pixel's width over its height.
    notes: tuple[str, ...] = ()  # On flags that are ignored or missing.

    def shown_ticks(self, tick_rate: float) -> np.ndarray:
        """Those that have a frame of their own, in rising order."""
        if self.seconds is None:
            return np.arange(self.frames)
        ticks = np.array(self.times) * tick_rate
        return np.unique(np.rint(ticks)[np.abs(ticks - np.rint(ticks)) < _MAX_DELAY].astype(int))


def probe(path: Path) -> VideoInfo:
    if path.is_dir():
        if not (files := _png_files(path)):
            raise AgoraError("it holds no PNG files")
        return VideoInfo(_read_png(files[0]).shape[1::-1], len(files))
    with _open_video(path) as stream:
        if (frame := next(_frames(stream), None)) is None:
            raise AgoraError("no frame of it can be decoded")
        size, notes = _pixels(frame).shape[1::-1], tuple(_flag_notes(frame))
        aspect = float(stream.sample_aspect_ratio or 1) ** (1 if _orientation(frame)[0, 0] else -1)
    with _open_video(path) as stream:
        # Count the packets, since headers often lack a duration, or give the audio's.
        packets = (packet for packet in _packets(stream) if not packet.is_discard)  # Trimming may only hide frames.
        spans = [(packet.dts if packet.pts is None else packet.pts, packet.duration) for packet in packets]
        timed = [(start, length or 0) for start, length in spans if start is not None]
        if len(timed) < max(len(spans), 2) or not stream.time_base:
            raise AgoraError("it has no run of timed frames")
        first, _ = min(timed)
        last, length = max(timed)
        seconds = float((last - first + (length or (last - first) / (len(spans) - 1))) * stream.time_base)
        times = np.sort([start - first for start, _ in timed]) * float(stream.time_base)
        return VideoInfo(size, len(spans), max(seconds, 1e-3), tuple(times.tolist()), aspect, notes)


def frames_at(path: Path, ticks: Iterable[int], tick_rate: float) -> Iterator[np.ndarray | None]:
    """The frame [H, W, 3] on show at each of the rising `ticks`. None before the start and after the end."""
    if path.is_dir():
        files = _png_files(path)
        yield from (_read_png(files[tick]) if 0 <= tick < len(files) else None for tick in ticks)
        return
    _, count, seconds, *_ = probe(path)
    with _open_video(path) as stream:
        assert seconds and stream.time_base
        frames = _frames(stream)
        shown, upcoming = next(frames, None), next(frames, None)
        assert shown
        # AVI has only decoding timestamps, which B-frames put out of order, so its frames are timed by their index.
        by_index = "avi" in stream.container.format.name and stream.codec_context.has_b_frames
        start, time_base = shown.pts or 0, float(stream.time_base)

        def seconds_at(frame: "VideoFrame", index: int) -> float:
            if by_index:
                return index * seconds / count
            if frame.pts is None:
                raise AgoraError("its frames have no times")
            return (frame.pts - start) * time_base

        index = 1  # Of the upcoming frame.
        tolerance = min(1 / float(stream.guessed_rate or count / seconds), 2 / tick_rate) / 2 - 1e-4
        for tick in ticks:
            now = tick / tick_rate
            while upcoming and seconds_at(upcoming, index) <= now + tolerance:
                shown, upcoming = upcoming, next(frames, None)
                index += 1
            yield _pixels(shown) if 0 <= now < seconds else None


def _frames(stream: "VideoStream") -> Iterator["VideoFrame"]:
    # Theora repeats a frame with an empty packet, which a decoder would take for the end.
    packets = (packet for packet in _packets(stream) if packet.size)
    return (frame for packet in chain(packets, [None]) for frame in stream.decode(packet))


def _display_matrix(frame: "VideoFrame") -> np.ndarray:
    """A stored pixel at (x, y) is shown at `(x, y) @ matrix`."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2] if data else np.eye(2)


def _orientation(frame: "VideoFrame") -> np.ndarray:
    """The signs of the display matrix, if it only flips and turns by right angles."""
    signs = np.sign(_display_matrix(frame)).astype(int)
    return signs if (np.abs(signs) @ np.abs(signs) == np.eye(2)).all() else np.eye(2, dtype=int)


def _pixels(frame: "VideoFrame") -> np.ndarray:
    """As a player would show it."""
    pixels, signs = frame.to_ndarray(format="rgb24"), _orientation(frame)
    across, down = signs.sum(0)
    return np.ascontiguousarray((pixels if signs[0, 0] else pixels.swapaxes(0, 1))[::down, ::across])


def _flag_notes(frame: "VideoFrame") -> Iterator[str]:
    if (np.sign(_display_matrix(frame)) != _orientation(frame)).any():
        yield f"its rotation flag of {frame.rotation} degrees is ignored, since it is no right angle"
    if frame.interlaced_frame:
        yield "its interlacing flag is ignored, so what moves will be combed: record whole frames"
    if frame.color_trc in _HDR:
        yield "its HDR flag is ignored, so colours will be pale: record in standard range"
    is_hd = max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
    if is_hd and frame.colorspace == _UNTAGGED and frame.format.name.startswith(("yuv4", "nv")):
        yield (
            "it is HD with no colour space tag, and is read as BT.601, which FFmpeg writes by default. Players take "
            "it for BT.709: if that is right, its colours will be off, so tag it (`-colorspace bt709` in FFmpeg)"
        )


def _packets(stream: "VideoStream") -> Iterator["Packet"]:
    packets = cast("InputContainer", stream.container).demux(stream)
    return (packet for packet in packets if packet.size or packet.dts is not None)


@contextmanager
def _open_video(path: Path) -> Iterator["VideoStream"]:
    import av

    try:
        with av.open(str(path.absolute()), options=_WHITELISTS) as container:
            if not container.streams.video:
                raise AgoraError("it holds no video")
            stream = container.streams.video[0]
            if not stream.codec_context:
                raise AgoraError("its codec cannot be decoded: write H.264, VP9, Theora or Motion JPEG")
            _check_size(stream.width, stream.height)
            yield stream
    except av.FFmpegError as error:
        raise AgoraError(f"it is damaged, unfinished or not a video ({error.strerror})") from error


def _png_files(folder: Path) -> list[Path]:
    """In the order of their numbers, padded or not."""
    files = (path for path in folder.iterdir() if path.suffix.lower() == ".png" and not path.name.startswith("."))
    numbered = sorted(([int(part) for part in re.findall(r"\d+", path.stem)], path) for path in files)
    for (before, earlier), (after, later) in pairwise(numbered):
        if before and before[:-1] == after[:-1] and after[-1:] != [before[-1] + 1]:
            raise AgoraError(f"{later.name} follows {earlier.name}, and there must be one picture for each tick")
    return [path for _, path in numbered]


def _read_png(path: Path) -> np.ndarray:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            _check_size(*image.size)
            return np.array(image.convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise AgoraError(f"{path.name} is damaged or not a PNG file") from error


def _check_size(width: int, height: int) -> None:
    if not 0 < min(width, height) <= max(width, height) <= _MAX_SIDE:
        raise AgoraError(f"its frames are {width}x{height}, and may have 1 to {_MAX_SIDE} pixels to a side")
