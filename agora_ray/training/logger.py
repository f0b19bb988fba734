"""Writes a run's TensorBoard logs, and a picture of sample frames."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboardX.record_writer import RecordWriter  # type: ignore[import-untyped]

from agora_ray.data.captures.folder import AnyCaptures, Captures
from agora_ray.data.captures.footage import Footage, rule_footage, scene_footage
from agora_ray.data.pictures import save_picture
from agora_ray.files import replacing, write_errors
from agora_ray.inference.rendering import Pipeline
from agora_ray.inference.view_cache import View
from agora_ray.world.entities.spec import EntitySpec

SAMPLE = "sample.png"
_SCENES = 3


class TrainingLogger:
    def __init__(self, folder: Path, captures: AnyCaptures) -> None:
        self._folder, self._captures = folder, captures

    def write(self, stage: str, step: int, losses: Mapping[str, float], networks: Any) -> None:
        """With `networks`, by the name of the part, it also renders the sample."""
        values = [summary.scalar(f"{stage}/{name}", loss) for name, loss in losses.items()]
        if networks:
            values.append(summary.image(f"{stage}/sample", self._sample(networks), dataformats="HWC"))
        self._write_events(stage, step, values)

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
        frames = [clip[len(clip) // 2] for clip in islice(self._clips(pipeline), _SCENES)]
        updates = [pipeline.update_from(View(), [frame.shown()] * 2) for frame in frames]
        rows = [frame.pixels() for frame in frames], [each[0] for each in pipeline.render_updates(updates)]
        picture = np.vstack(list(map(np.hstack, rows)))
        save_picture(self._folder / SAMPLE, Image.fromarray(picture))
        return picture

    def _clips(self, pipeline: Pipeline) -> Iterator[Footage]:
        """One of each episode that has any."""
        captures = self._captures
        for path in captures.episodes():
            if isinstance(captures, Captures):
                episode = captures.read(path)
                clips = [rule_footage(pipeline.layout, episode.states, clip) for clip in episode.clips]
            else:
                assert isinstance(pipeline.spec, EntitySpec)
                clips = list(scene_footage(pipeline.spec, captures.read(path)))
            yield from clips[len(clips) // 2 :][:1]
