"""Renders views: tokenizes two ticks of a world, composites sprites, samples a latent and decodes two frames."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from agora_ray.bundle import Bundle
from agora_ray.errors import AgoraError
from agora_ray.inference.backends import FusedBackend, TorchBackend
from agora_ray.inference.colour import to_yuv420
from agora_ray.inference.cuda import to_host
from agora_ray.inference.networks import load_network
from agora_ray.inference.view_cache import Job, View
from agora_ray.models.autoencoder import Autoencoder
from agora_ray.models.device import fast_dtype, find_device
from agora_ray.models.renderer import Renderer
from agora_ray.models.sprites import FrozenSprites
from agora_ray.world.prefix import TICKS_PER_UPDATE, VIEW, WINDOW, Camera, build_prefix, follow
from agora_ray.world.state import State


class Pipeline:
    """Takes ownership of two networks. Untuned, it runs eagerly in float32, keeps empty tokens and caches nothing."""

    def __init__(self, renderer: Renderer, autoencoder: Autoencoder, tuned: bool = True) -> None:
        self.renderer, self.decoder = renderer, autoencoder.decoder
        self.tables = renderer.stamps.tables
        self.spec = self.tables.spec
        self.device = renderer.noisy.weight.device
        self.scale = autoencoder.config.scale
        self.size = VIEW[0] * self.scale, VIEW[1] * self.scale
        on_cpu = self.device.type == "cpu"
        if autoencoder.config.memory >= renderer.config.history:
            raise AgoraError("the codec's memory must be shorter than the renderer's history")
        self._sprites = FrozenSprites(renderer.stamps) if tuned and on_cpu else renderer.stamps
        self.backend: FusedBackend | TorchBackend
        if tuned and on_cpu and renderer.config.steps == 1 and not autoencoder.config.memory:
            self.backend = FusedBackend(renderer, autoencoder.decoder)
        else:
            dtype = fast_dtype(self.device) if tuned else torch.float32
            self.backend = TorchBackend(renderer, autoencoder.decoder, dtype, graphs=tuned and not on_cpu)

    def warm(self) -> None:
        """Pays the first call's costs before a player has to, for every size of batch."""
        ticks = State.empty(self.tables.spec, TICKS_PER_UPDATE)
        for count in range(self.backend.batch, 0, -1):
            self.render_for_encoder([(View(), ticks, 0) for _ in range(count)])

    def render(self, jobs: Sequence[Job]) -> list[np.ndarray]:
        """For each view, uint8 RGB [T, height, width, 3]."""
        return [
            np.stack(camera.crop(window, self.scale))
            for windows, cameras in self._batches(jobs)
            for window, camera in zip(to_host(windows), cameras, strict=True)
        ]

    def render_for_encoder(self, jobs: Sequence[Job], half: bool = False) -> list[Sequence[np.ndarray]]:
        """Each view's pictures for a video encoder. A GPU gives YUV planes, which halves the copy to the host."""
        clips: list[Sequence[np.ndarray]] = []
        for windows, cameras in self._batches(jobs):
            if self.device.type == "cpu":
                clips += (
                    camera.crop(window, self.scale) for window, camera in zip(windows.numpy(), cameras, strict=True)
                )
            else:
                clips += map(list, to_host(self.planes(windows, cameras)))
        return clips

    def planes(self, windows: Tensor, cameras: Sequence[Camera]) -> Tensor:
        views = [torch.stack(camera.crop(window, self.scale)) for window, camera in zip(windows, cameras, strict=True)]
        return to_yuv420(torch.stack(views))

    @torch.inference_mode()
    def windows(self, jobs: Sequence[Job]) -> tuple[Tensor, list[Camera]]:
        """For one batch, the whole windows [B, T, H, W, 3]. The next call may overwrite them."""
        views = [view for view, _, _ in jobs]
        prefix, cameras = self.tokenize(jobs)
        latents = self.backend.generate(views, prefix, self.composite(prefix))
        return self.backend.decode(views, latents), cameras

    def tokenize(self, jobs: Sequence[Job]) -> tuple[np.ndarray, list[Camera]]:
        prefixes, cameras = [], []
        for view, ticks, target in jobs:
            cameras.append(follow(self.tables, ticks, target))
            view.move(ticks, target, cameras[-1].origin)
            prefixes.append(build_prefix(self.tables, ticks, target, view.origin))
        return np.stack(prefixes), cameras

    def composite(self, prefix: np.ndarray) -> Tensor:
        return self._sprites(prefix, WINDOW)

    def _batches(self, jobs: Sequence[Job]) -> Iterator[tuple[Tensor, list[Camera]]]:
        size = self.backend.batch
        return (self.windows(jobs[first : first + size]) for first in range(0, len(jobs), size))


class ViewRenderer(Pipeline):
    """Renders with a bundle's networks."""

    def __init__(self, bundle: Bundle, device: str = "cpu", tuned: bool = True) -> None:
        where = find_device(device)
        super().__init__(load_network(bundle, "renderer", where), load_network(bundle, "codec", where), tuned)
