"""One camera's rendered frames, which can be saved as MP4 or shown in a notebook."""

import io
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from agora_ray.client.archive import PathLike, save_as
from agora_ray.client.display import camera_caption, data_url, draw_map, figure
from agora_ray.client.results import Camera
from agora_ray.errors import AgoraError
from agora_ray.world.worlds import AnySpec, AnyState

_BT601 = 6  # The colour space's number in H.273. Without it, a video player would guess.


class Clip:
    """Get one from `Session.film` or `Cluster.replay`."""

    def __init__(self, spec: AnySpec, frames: np.ndarray, ticks: AnyState, camera: Camera) -> None:
        self.frames = frames  # uint8 RGB [ticks, height, width, 3]
        self.fps = spec.tick_rate
        self._spec, self._ticks, self._camera = spec, ticks, camera

    def save(self, path: PathLike) -> None:
        """As H.264 in MP4."""
        target = Path(path).expanduser()
        if target.suffix.lower() != ".mp4":
            raise AgoraError(f"a clip is saved as MP4: give a name that ends in .mp4, not {target.name!r}")
        save_as(path, "clip", self._encode(self.frames, crf=18))

    def __repr__(self) -> str:
        return f"<Clip of {len(self.frames)} frames from camera {self._camera}>"

    def _repr_html_(self) -> str:
        height = self.frames.shape[1]
        maps = (np.array(draw_map(self._spec, self._ticks[row], height)) for row in range(len(self.frames)))
        mp4 = self._encode(map(np.hstack, zip(self.frames, maps, strict=True)), crf=21)
        video = f'<video autoplay loop muted controls src="{data_url("video/mp4", mp4)}"></video>'
        first, last = self._ticks.tick[[0, -1]]
        return figure(video, f"{camera_caption(self._spec, self._ticks, self._camera)}, ticks {first} to {last}")

    def _encode(self, frames: Iterable[np.ndarray], crf: int) -> bytes:
        file = io.BytesIO()
        with av.open(file, "w", "mp4") as container:
            stream = container.add_stream("libx264", self.fps, {"crf": str(crf), "preset": "veryfast"})
            stream.pix_fmt, stream.codec_context.colorspace = "yuv420p", _BT601
            for number, frame in enumerate(frames):
                # H.264 needs even sides, which a size that a script chose may not have.
                frame = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
                if not number:
                    stream.height, stream.width = frame.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())
        return file.getvalue()
