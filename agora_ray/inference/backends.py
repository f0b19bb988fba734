"""The steps of rendering that depend on the device, and the backend that takes them in numpy and torch."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.inference.colour import to_yuv420
from agora_ray.inference.compositor import Compositor
from agora_ray.inference.cuda import CudaGraph, to_host
from agora_ray.models.autoencoder import Autoencoder, combine, to_windows
from agora_ray.models.device import fast_dtype
from agora_ray.models.history import entry
from agora_ray.models.renderer import Renderer
from agora_ray.models.tokens import TOKENS, Prefix, PrefixBatch
from agora_ray.models.transformer import Transformer
from agora_ray.models.window import CELLS, Window


class UpdateNetwork(nn.Module):
    """It never reads a value back from the device, so a CUDA graph can hold it."""

    def __init__(self, transformer: Transformer, autoencoder: Autoencoder, steps: int) -> None:
        super().__init__()
        self.transformer, self.decoder = transformer, autoencoder.decoder
        self.steps, self.points = steps, autoencoder.points

    def forward(self, history: Tensor, noise: Tensor, *prefix: Tensor) -> tuple[Tensor, Tensor]:
        """The decoded windows [B, T, channels, H, W], at the decoder's points, and the next history."""
        given = self.transformer.condition(PrefixBatch(*prefix), history)
        latent = self.transformer.sample(given, noise, self.steps)
        decoded = self.decoder(latent, history[..., : self.decoder.memory, :])
        return to_windows(decoded, int(self.points[0])), torch.cat(
            [entry(latent)[..., None, :], history[..., :-1, :]], -2
        )


class Backend(Protocol):
    """Canvases and decoded windows are in a form of the backend's own, which only its `finish` reads."""

    batch: int  # The most views that `generate` takes.
    dtype: torch.dtype

    def composite(self, shown: Any, half: bool = False) -> np.ndarray:
        """A canvas with one frame's sprites. It is at `half` size only if that saves time."""

    def generate(
        self, histories: Sequence[Tensor], noises: Sequence[np.ndarray], prefixes: Sequence[Prefix]
    ) -> Sequence[tuple[Any, Tensor]]:
        """Each view's decoded window, which the next call may overwrite, and its next history."""

    def finish(self, canvases: Sequence[np.ndarray], decoded: Any, window: Window, planes: bool) -> list[np.ndarray]:
        """One view's frames, as RGB or YUV `planes`."""


class TorchBackend:
    """With `graphs` it runs in the GPU's fast precision, and every shape depends only on the size of the batch."""

    def __init__(self, renderer: Renderer, network: UpdateNetwork, graphs: bool) -> None:
        self._network, self._device, self._size = network, renderer.gain_map.device, renderer.layout.view
        self._compositor = Compositor(renderer.sprites) if renderer.sprites else None
        self._multiple, self.batch = (TOKENS, 8) if graphs else (1, 1)
        self.dtype = fast_dtype(self._device) if graphs else torch.float32
        self._run: Callable[..., Sequence[Tensor]] = CudaGraph(self._run_eagerly) if graphs else network

    def composite(self, shown: Any, half: bool = False) -> np.ndarray:
        assert self._compositor
        return self._compositor.draw(shown)

    @torch.inference_mode()
    def generate(
        self, histories: Sequence[Tensor], noises: Sequence[np.ndarray], prefixes: Sequence[Prefix]
    ) -> list[tuple[Tensor, Tensor]]:
        noise = torch.as_tensor(np.stack(noises), device=self._device)
        prefix = PrefixBatch.of(prefixes, self._device, self._multiple)
        decoded, grown = self._run(torch.stack(list(histories)), noise, *prefix)
        return list(zip(decoded, grown.clone(), strict=True))  # The next call may overwrite them.

    def finish(
        self, canvases: Sequence[np.ndarray], decoded: Tensor | None, window: Window, planes: bool
    ) -> list[np.ndarray]:
        if decoded is None:
            frames = torch.as_tensor(np.array(canvases))
        else:
            frames = lay_over(decoded, window, self._size, canvases)
        return list(to_host(to_yuv420(frames) if planes else frames))  # Planes halve the copy from a GPU.

    def _run_eagerly(self, *inputs: Tensor) -> Sequence[Tensor]:
        # A graph must not keep autocast's cached weights, which are freed when this ends.
        with torch.autocast("cuda", self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False):
            return self._network(*inputs)


def lay_over(decoded: Tensor, window: Window, size: tuple[int, int], sprites: Sequence[np.ndarray] | None) -> Tensor:
    """One view's frames, uint8 [T, height, width, 3], on the device of its decoded window [T, channels, H, W]."""
    enlarged = F.interpolate(decoded, (CELLS * window.cell)[::-1].tolist(), mode="bilinear")
    corners = zip(enlarged, window.views.tolist(), strict=True)
    views = torch.stack([each[:, y : y + size[1], x : x + size[0]] for each, (x, y) in corners]).movedim(1, -1)
    under = torch.from_numpy(np.array(sprites)).to(views.device) / 255 if sprites else views
    return (255 * combine(under, views, -1)).round().clamp(0, 255).to(torch.uint8).contiguous()
