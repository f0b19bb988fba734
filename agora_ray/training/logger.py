"""Writes a run's TensorBoard logs, and a picture of sample frames."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboardX.record_writer import RecordWriter  # type: ignore[import-untyped]

from agora_ray.data.captures.episode import read_episode
from agora_ray.data.captures.folder import AnyCaptures, Captures
from agora_ray.data.captures.scenes import SceneEpisode
from agora_ray.data.pictures import save_picture
from agora_ray.files import replacing, write_errors
from agora_ray.inference.rendering import Pipeline, View
from agora_ray.inference.scene_renderer import SceneRenderer
from agora_ray.models.sprite_layer.sprites import Sprites

SAMPLE = "sample.png"
_SCENES = 3


class TrainingLogger:
    def __init__(self, folder: Path, captures: AnyCaptures) -> None:
        self._folder = folder
        if not isinstance(captures, Captures):
            return
        episodes = (read_episode(path, captures.spec) for path in captures.filmed[:_SCENES])
        middles = [(each.states, each.clips[len(each.clips) // 2]) for each in episodes]
        self._scenes = [(clip.ticks(states, 0), clip.seat) for states, clip in middles]
        self._truth = np.hstack([clip.frames[0, -1] for _, clip in middles])

    def write(self, stage: str, step: int, losses: Mapping[str, float], networks: Any) -> None:
        """With `networks`, by the name of the part, it also renders the sample."""
        values = [summary.scalar(f"{stage}/{name}", loss) for name, loss in losses.items()]
        if networks:
            values.append(summary.image(f"{stage}/sample", self._sample(networks), dataformats="HWC"))
        self._write_events(stage, step, values)

    def write_scenes(self, step: int, sprites: Sprites, episodes: Sequence[SceneEpisode]) -> None:
        """The sample of a game that is drawn by sprites."""
        renderer = SceneRenderer(sprites)
        frames = [(each, each.frames[-1]) for each in episodes if each.frames][-_SCENES:]
        true = [frame.pixels(renderer.size) for _, frame in frames]
        picture = np.vstack(
            [np.hstack(true), np.hstack([renderer.draw(each.shown(renderer.spec, frame)) for each, frame in frames])]
        )
        save_picture(self._folder / SAMPLE, Image.fromarray(picture))
        self._write_events("sprites", step, [summary.image("sprites/sample", picture, dataformats="HWC")])

    def _write_events(self, stage: str, step: int, values: Sequence[Any]) -> None:
        now = time.time()
        events = [Event(wall_time=now, file_version="brain.Event:2")]
        events += [Event(wall_time=now, step=step, summary=value) for value in values]
        path = self._folder / f"events.out.tfevents.{now:.6f}.{stage}.{step}"  # TensorBoard reads them in name order.
        # A SummaryWriter writes in a thread of its own, where no caller could catch the error of a full disk.
        with write_errors(path), replacing(path) as draft, closing(RecordWriter(str(draft))) as writer:
            for event in events:
                writer.write(event.SerializeToString())

    def _sample(self, networks: Any) -> np.ndarray:
        """True frames above generated ones."""
        pipeline = Pipeline(networks["renderer"], networks["codec"], tuned=False)
        windows, _ = pipeline.windows([(View(), ticks, seat) for ticks, seat in self._scenes])
        generated = windows[:, -1, :: pipeline.scale, :: pipeline.scale].cpu().numpy()
        picture = np.vstack([self._truth, np.hstack(list(generated))])
        save_picture(self._folder / SAMPLE, Image.fromarray(picture))
        return picture
