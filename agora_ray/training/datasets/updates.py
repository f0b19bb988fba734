"""Samples batches of recorded updates for the autoencoder and the transformer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agora_ray.data.captures.footage import Footage
from agora_ray.inference.compositor import Compositor
from agora_ray.inference.examples import pack_example, unpack_examples
from agora_ray.inference.view_cache import MAX_JUMP
from agora_ray.models.autoencoder import Autoencoder, WindowPixels
from agora_ray.models.history import KEPT, entry, scrolled
from agora_ray.models.renderer import Renderer
from agora_ray.models.tokens import Prefix, PrefixBatch, tokenize
from agora_ray.models.window import CELLS, COLUMNS, ROWS, Window
from agora_ray.training.datasets.shuffle_buffer import ShuffleBuffer

_MAX_BYTES = 1000 << 20
_UPDATES_IN_AN_EPISODE = 18  # Roughly, for sizing the buffer.
_FILL_EVERY, _SWAP_EVERY = 10, 100  # Batches. Loading an episode takes as long as four.

# Each gives one episode's clips, and a clip is a list of updates.
EpisodeLoaders = Sequence[Callable[[], list[list[Footage]]]]


@dataclass
class RecordedUpdate:
    prefix: Prefix
    origin: np.ndarray
    example: Tensor  # As `pack_example` gives it.
    before: "RecordedUpdate | None"
    latent: Tensor | None = None  # What it gives to the history of those after it.

    def earlier(self, count: int) -> "list[RecordedUpdate]":
        """Up to so many, newest first."""
        return [self.before, *self.before.earlier(count - 1)] if self.before and count else []


class Batch(NamedTuple):
    updates: list[RecordedUpdate]
    examples: WindowPixels
    prefix: PrefixBatch

    def history(self, length: int, kept: Sequence[bool]) -> Tensor:
        """[B, h, w, length, KEPT], from the earlier updates that have a latent. It is empty where it is not `kept`."""
        history = torch.zeros(len(self.updates), ROWS, COLUMNS, length, KEPT, device=self.examples.known.device)
        for own, update, is_kept in zip(history, self.updates, kept, strict=True):
            for age, earlier in enumerate(update.earlier(length * is_kept)):
                if earlier.latent is None:
                    break
                own[:, :, age] = scrolled(entry(earlier.latent), *(update.origin - earlier.origin).tolist())
        return history


class UpdateSampler:
    """It composites the sprites as they are when it is made."""

    def __init__(
        self, episodes: EpisodeLoaders, renderer: Renderer, autoencoder: Autoencoder, rng: np.random.Generator
    ) -> None:
        self._layout, self._stride, self._rng = renderer.layout, autoencoder.stride, rng
        self._compositor = Compositor(renderer.sprites) if renderer.sprites else None
        self._device = renderer.gain_map.device
        update_bytes = 14 * int((CELLS * autoencoder.points).prod())
        size = max(_MAX_BYTES // (update_bytes * _UPDATES_IN_AN_EPISODE), 1)
        self._buffer = ShuffleBuffer(episodes, self.load, rng, size, _SWAP_EVERY, _FILL_EVERY)

    def load(self, episode: Callable[[], list[list[Footage]]]) -> list[RecordedUpdate]:
        updates = []
        for clip in episode():
            before = None
            for frames in clip:
                updates.append(before := self._prepare(frames, before))
        return updates

    def sample(self, count: int) -> Batch:
        return self.batch([each[self._rng.integers(len(each))] for each in self._buffer.sample(count)])

    def batch(self, updates: list[RecordedUpdate]) -> Batch:
        examples = unpack_examples([each.example for each in updates], self._device)
        return Batch(updates, examples, PrefixBatch.of([each.prefix for each in updates], self._device, 8))

    def _prepare(self, frames: Footage, before: RecordedUpdate | None) -> RecordedUpdate:
        shown: list[Any] = [frame.shown() for frame in frames]
        window = Window.around(list(map(self._layout.corner, shown)), self._layout.view)
        sprites = list(map(self._compositor.draw, shown)) if self._compositor else None
        example = pack_example(window, self._stride, [frame.pixels() for frame in frames], sprites)
        if before and np.abs(window.origin - before.origin).max() > MAX_JUMP:
            before = None
        return RecordedUpdate(tokenize(self._layout, shown, window, not sprites), window.origin, example, before)
