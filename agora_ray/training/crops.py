"""Batches of recorded frames with their prefixes, cropped on the latent's grid."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agora_ray.captures.episode import Clip, read_episode, read_segment
from agora_ray.training.lesson import Classroom
from agora_ray.training.pool import Pool
from agora_ray.world.prefix import BODY_TOKENS, CAMERA_TOKEN, CELL, LOOK, ROSTER_TOKEN, WINDOW, X, cull
from agora_ray.world.state import NONE
from agora_ray.world.tables import tables

CROP = (96, 96)
_ON_THINGS = 0.65  # The share of crops put on a body or an effect, since those are most of the error.


class Crop(NamedTuple):
    clip: Clip
    prefixes: np.ndarray  # Of the whole clip.
    update: int
    corner: np.ndarray

    def earlier(self, updates: int) -> "Crop":
        return self._replace(update=self.update - updates)


def mixed(paths: list[Path], mix: Mapping[str, float], rng: np.random.Generator) -> list[Path]:
    """The episodes, repeated so that segments come in these proportions. Other games' segments stay as recorded."""
    segments = list(map(read_segment, paths))
    counts = Counter(segments)
    if not counts.keys() <= mix.keys() or not any(mix[name] for name in counts):
        return paths
    weights = np.array([mix[name] / counts[name] for name in segments])
    return [paths[index] for index in rng.choice(len(paths), 20 * len(paths), p=weights / weights.sum())]


def _cells(clip: Clip) -> np.ndarray:
    """The corners of the whole cells that were drawn."""
    return (np.reshape(clip.covered, (2, 2)) + np.array([[CELL - 1], [0]])) // CELL * CELL


class Crops:
    def __init__(self, room: Classroom, mix: Mapping[str, float] | None = None) -> None:
        self.room, self.t = room, tables(room.captures.spec)
        paths = room.captures.filmed()
        self.pool = Pool(
            mixed(paths, mix, room.rng) if mix else paths, self._clips, 128 * room.batch_scale, 20, room.rng
        )

    def _clips(self, path: Path) -> list[tuple[Clip, np.ndarray]]:
        episode = read_episode(path, self.t.spec)
        return [(clip, clip.prefixes(self.t, episode.states)) for clip in episode.clips]

    def draw(self, count: int, size: tuple[int, int]) -> list[Crop]:
        rng, crops = self.room.rng, []
        for clips in self.pool.draw(count):
            clip, prefixes = clips[rng.integers(len(clips))]
            update = int(rng.integers(len(prefixes)))
            things = prefixes[update, -1, BODY_TOKENS.start : CAMERA_TOKEN]
            things = things[things[:, LOOK] != NONE]
            centre = rng.random(2) * WINDOW
            if len(things) and rng.random() < _ON_THINGS:
                # Each look in sight has the same chance, or a crowd would leave little time for the player.
                thing = rng.choice(things[things[:, LOOK] == rng.choice(np.unique(things[:, LOOK]))])
                middle = thing[X:] - self.t.look_anchor[thing[LOOK]] + self.t.look_size[thing[LOOK]] / 2
                centre = middle + rng.uniform(-CELL, CELL, 2)
            least, most = _cells(clip)
            corner = np.rint((centre - np.divide(size, 2)) / CELL).astype(int) * CELL
            crops.append(Crop(clip, prefixes, update, np.clip(corner, least, most - size)))
        return crops

    def whole(self, count: int) -> tuple[list[Crop], tuple[int, int]]:
        """Whole windows, or as much of them as the game drew."""
        crops = self.draw(count, CROP)
        least, most = np.stack([_cells(crop.clip) for crop in crops], 1)
        width, height = (most - least).min(0).tolist()
        return [crop._replace(corner=corner) for crop, corner in zip(crops, least, strict=True)], (width, height)

    def frames(self, crops: list[Crop], size: tuple[int, int]) -> Tensor:
        cut = [clip.frames[update, :, y : y + size[1], x : x + size[0]] for clip, _, update, (x, y) in crops]
        return torch.as_tensor(np.stack(cut), device=self.room.device)

    def prefix(self, crops: list[Crop], size: tuple[int, int]) -> np.ndarray:
        prefix = np.stack([crop.prefixes[crop.update] for crop in crops])
        prefix[:, :, :ROSTER_TOKEN, X:] -= np.array([crop.corner for crop in crops], np.int16)[:, None, None]
        return cull(self.t, prefix, size)
