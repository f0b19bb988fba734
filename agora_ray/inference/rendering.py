"""Renders views: composites their sprites, samples a latent from their tokens, and lays its decoding over them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from agora_ray.bundle import Bundle
from agora_ray.errors import AgoraError
from agora_ray.inference.backends import Backend, TorchBackend, UpdateNetwork
from agora_ray.inference.networks import load_network
from agora_ray.inference.view_cache import Job, View
from agora_ray.models.autoencoder import Autoencoder
from agora_ray.models.device import find_device
from agora_ray.models.history import KEPT
from agora_ray.models.noise import noise_field
from agora_ray.models.renderer import Renderer
from agora_ray.models.sprite_layer.heights import drawn_heights
from agora_ray.models.tokens import Prefix, tokenize
from agora_ray.models.window import COLUMNS, ROWS, Window
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import empty_state


class ViewUpdate(NamedTuple):
    view: View
    shown: Sequence[Any]  # What each of the two frames is drawn from.
    window: Window


class Pipeline:
    """Takes ownership of two networks. Untuned, it runs eagerly in float32, with numpy and torch alone."""

    def __init__(
        self, renderer: Renderer, autoencoder: Autoencoder, tuned: bool = True, steps: int | None = None
    ) -> None:
        self.spec, self.layout, self.size = renderer.spec, renderer.layout, renderer.layout.view
        self.device, self._config = renderer.gain_map.device, renderer.transformer.config
        self._with_sprites = renderer.config.with_sprites
        if autoencoder.config.memory > self._config.history:
            raise AgoraError("the codec's memory must not be longer than the renderer's history")
        self.sprites_only = bool(renderer.sprites) and autoencoder.decoder.is_idle
        self.heights = drawn_heights(renderer.sprites) if renderer.sprites and isinstance(self.spec, EntitySpec) else {}
        self.network = UpdateNetwork(renderer.transformer, autoencoder, steps or self._config.steps)
        self.backend = self._pick_backend(renderer, tuned)
        self.batch, self.dtype = self.backend.batch, self.backend.dtype
        self._no_history = torch.zeros(ROWS, COLUMNS, self._config.history, KEPT, device=self.device)

    def _pick_backend(self, renderer: Renderer, tuned: bool) -> Backend:
        on_gpu = self.device.type == "cuda"
        if tuned and not on_gpu and renderer.sprites:
            from agora_ray.inference import cpu_backend, fused_network

            if self.sprites_only or fused_network.can_fuse(self.network):
                return cpu_backend.CpuBackend(renderer.sprites, None if self.sprites_only else self.network)
        return TorchBackend(renderer, self.network, graphs=tuned and on_gpu)

    def warm(self) -> None:
        """Pays the first call's costs before a player has to, for every size of batch."""
        ticks = empty_state(self.spec, TICKS_PER_UPDATE)
        for count in range(self.batch, 0, -1):
            self.render_for_encoder([(View(), ticks, 0) for _ in range(count)], half=True)

    def render(self, jobs: Sequence[Job]) -> list[np.ndarray]:
        """For each view, uint8 RGB [T, height, width, 3]."""
        return self.render_updates([self.update_of(*job) for job in jobs])

    def render_updates(self, updates: Sequence[ViewUpdate]) -> list[np.ndarray]:
        return list(map(np.stack, self._frames(updates, half=False, planes=False)))

    def render_for_encoder(self, jobs: Sequence[Job], half: bool = False) -> list[Sequence[np.ndarray]]:
        """Each view's YUV planes: at `half` size, if that is asked for and saves time."""
        return list(self._frames([self.update_of(*job) for job in jobs], half, planes=True))

    def update_of(self, view: View, ticks: Any, target: Any) -> ViewUpdate:
        view.follow(ticks, target)
        return self.update_from(view, [self.layout.show(ticks, row, target) for row in range(TICKS_PER_UPDATE)])

    def update_from(self, view: View, shown: Sequence[Any]) -> ViewUpdate:
        return ViewUpdate(view, shown, Window.around(list(map(self.layout.corner, shown)), self.size))

    def tokenize(self, update: ViewUpdate) -> Prefix:
        return tokenize(self.layout, update.shown, update.window, floors=not self._with_sprites)

    def composite(self, update: ViewUpdate, half: bool = False) -> list[np.ndarray]:
        return [self.backend.composite(each, half) for each in update.shown] if self._with_sprites else []

    def sprite_frames(self, update: ViewUpdate) -> list[np.ndarray]:
        """The sprites alone, as uint8 RGB, or none if they are off."""
        return self.backend.finish(self.composite(update), None, update.window, planes=False)

    def generate(self, updates: Sequence[ViewUpdate], prefixes: Sequence[Prefix]) -> Sequence[Any]:
        """A batch's decoded windows, which the next call may overwrite. Its latents join the views' histories."""
        histories, noises = [], []
        for view, shown, window in updates:
            view.move(window.origin)
            histories.append(self._no_history if view.history is None else view.history)
            noises.append(noise_field(shown[-1].seed, shown[-1].clock, window.origin, self._config.noise_grain))
        decoded, grown = zip(*self.backend.generate(histories, noises, prefixes), strict=True)
        for update, history in zip(updates, grown, strict=True):
            update.view.history = history
        return decoded

    def _frames(self, updates: Sequence[ViewUpdate], half: bool, planes: bool) -> Iterator[list[np.ndarray]]:
        for first in range(0, len(updates), self.batch):
            batch = updates[first : first + self.batch]
            decoded = (
                [None] * len(batch) if self.sprites_only else self.generate(batch, list(map(self.tokenize, batch)))
            )
            for own, update in zip(decoded, batch, strict=True):
                yield self.backend.finish(self.composite(update, half), own, update.window, planes)


class ViewRenderer(Pipeline):
    """Renders with a bundle's networks."""

    def __init__(self, bundle: Bundle, device: str = "cpu", tuned: bool = True, steps: int | None = None) -> None:
        where = find_device(device)
        self.viewport = bundle.viewport
        super().__init__(
            load_network(bundle, "renderer", where, frozen=True), load_network(bundle, "codec", where), tuned, steps
        )
