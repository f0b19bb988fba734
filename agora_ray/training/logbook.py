"""What a run leaves to look at: TensorBoard's logs, and a picture of how it draws."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboardX import SummaryWriter

from agora_ray.captures.episode import read_episode
from agora_ray.captures.folder import Captures
from agora_ray.files import replacing
from agora_ray.inference.painter import Pipeline, View

SAMPLE = "sample.png"
_SCENES = 3


class Logbook:
    def __init__(self, folder: Path, captures: Captures) -> None:
        self._folder = folder
        episodes = (read_episode(path, captures.spec) for path in captures.filmed[:_SCENES])
        middles = [(each.states, each.clips[len(each.clips) // 2]) for each in episodes]
        self._scenes = [(clip.ticks(states, 0), clip.seat) for states, clip in middles]
        self._truth = np.hstack([clip.frames[0, -1] for _, clip in middles])

    def write(self, stage: str, step: int, losses: Mapping[str, float], painters: Mapping[str, Any] | None) -> None:
        """`painters` has the renderer and the codec, if they have changed."""
        # A writer's file is named by the second, and two stages may end within one.
        with SummaryWriter(str(self._folder), filename_suffix=f".{stage}.{step}") as writer:
            for name, loss in losses.items():
                writer.add_scalar(f"{stage}/{name}", loss, step)
            if painters:
                writer.add_image(f"{stage}/sample", self._sample(painters), step, dataformats="HWC")

    def _sample(self, painters: Mapping[str, Any]) -> np.ndarray:
        """True frames above generated ones."""
        pipeline = Pipeline(painters["renderer"], painters["codec"], tuned=False)
        windows, _ = pipeline.windows([(View(), ticks, seat) for ticks, seat in self._scenes])
        made = windows[:, -1, :: pipeline.scale, :: pipeline.scale].cpu().numpy()
        picture = np.vstack([self._truth, np.hstack(list(made))])
        with replacing(self._folder / SAMPLE) as draft:
            Image.fromarray(picture).save(draft, "PNG")
        return picture
