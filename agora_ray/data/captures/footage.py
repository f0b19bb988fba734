"""Either kind of captures as clips of frames, each with what it should be drawn from."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agora_ray.data.captures.episode import RecordedClip
from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode
from agora_ray.models.sprite_layer.layout import Layout
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.state import State
from agora_ray.world.view import TICKS_PER_UPDATE


class Filmed(NamedTuple):
    """One frame. Both are made when they are asked for, since a run's would not fit in memory."""

    shown: Callable[[], Any]
    pixels: Callable[[], np.ndarray]  # uint8 [height, width, 3]


Footage = list[Filmed]  # One view's consecutive frames.


def rule_footage(layout: Layout, states: State, clip: RecordedClip, every: int = 1) -> Footage:
    """The last of `every` so many frames. It keeps only the states that those show."""
    indices = range(every - 1, clip.length, every)
    shown = states[np.array(list(map(clip.row, indices)))]
    return [
        Filmed(partial(layout.show, shown, row, clip.seat), partial(clip.frame, index))
        for row, index in enumerate(indices)
    ]


def scene_footage(spec: EntitySpec, episode: SceneEpisode) -> Iterator[Footage]:
    clip: list[PackedFrame] = []
    for frame in (*episode.frames, None):
        if clip and (not frame or (clip[-1].tick + 1, clip[-1].player) != frame[:2]):
            yield [Filmed(partial(episode.shown, spec, each), partial(each.pixels, spec.view)) for each in clip]
            clip = []
        clip += [frame] if frame else []


def updates_of(clip: Footage, step_ticks: int = 1) -> list[Footage]:
    """Its frames in pairs. Each shows `step_ticks` times, and one that is left over shows twice."""
    frames = [frame for frame in clip for _ in range(step_ticks)]
    frames += frames[-1:] * (len(frames) % TICKS_PER_UPDATE)
    return [frames[first : first + TICKS_PER_UPDATE] for first in range(0, len(frames), TICKS_PER_UPDATE)]
