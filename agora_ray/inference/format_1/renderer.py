"""Renders views: tokenizes two ticks of a world, composites sprites, samples a latent and decodes two frames."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.bundle import Bundle
from agora_ray.errors import AgoraError
from agora_ray.inference.format_1.networks import COLUMNS, ROWS, Format1Decoder, Format1Sampler
from agora_ray.inference.format_1.parts import KEPT, Format1CodecConfig, Format1RendererConfig, checked_config
from agora_ray.inference.format_1.prefix import build_prefix, shown_tokens
from agora_ray.inference.format_1.sprites import Format1Sprites
from agora_ray.inference.format_1.windows import CELL, follow
from agora_ray.inference.view_cache import Job, View
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State
from agora_ray.world.tables import tables
from agora_ray.world.view import TICKS_PER_UPDATE, CameraTarget

_JUMP = 3  # A window that moves more cells than this in one update loses its history.


class Format1Renderer:
    """Runs in float32, a view at a time. Sprites are composited on the CPU, whatever the device."""

    batch = 1

    def __init__(self, bundle: Bundle, device: torch.device) -> None:
        assert isinstance(bundle.spec, WorldSpec)
        self.spec, self.device, self._tables = bundle.spec, device, tables(bundle.spec)
        renderer = checked_config(bundle, self.spec, "renderer", Format1RendererConfig, unused=())
        codec = checked_config(bundle, self.spec, "codec", Format1CodecConfig, unused=("encoder.", "writer."))
        if codec.memory >= renderer.history:
            raise AgoraError("the codec's memory must be shorter than the renderer's history")
        self.viewport, self.size = bundle.viewport, bundle.viewport.size
        self._sprites = Format1Sprites(self._tables, bundle.parts["renderer"].tensors)
        self._sampler = Format1Sampler(renderer, bundle.parts["renderer"].tensors, device)
        self._decoder = Format1Decoder(codec, bundle.parts["codec"].tensors, device)

    @torch.inference_mode()
    def render(self, jobs: Sequence[Job]) -> list[np.ndarray]:
        """For each view, uint8 RGB [T, height, width, 3]."""
        return [self._render(*job) for job in jobs]

    def render_for_encoder(self, jobs: Sequence[Job], half: bool = False) -> list[Sequence[np.ndarray]]:
        """At full size, whatever is asked."""
        return [list(frames) for frames in self.render(jobs)]

    def warm(self) -> None:
        self.render([(View(), State.empty(self.spec, TICKS_PER_UPDATE), 0)])

    def _render(self, view: View, ticks: State, target: CameraTarget) -> np.ndarray:
        camera = follow(self._tables, ticks, target)
        followed = None if isinstance(target, complex) else (int(ticks.id[-1, target]), bool(ticks.present[-1, target]))
        history = self._history(view, followed, camera.origin)
        prefix = build_prefix(self._tables, ticks, target, camera.origin)
        inputs = self._sprites.canvases(prefix), *shown_tokens(self._tables, prefix)
        latent = self._sampler(history, *(torch.as_tensor(each, device=self.device) for each in inputs))
        grown = torch.cat([F.pad(latent.base, (0, 1), value=1)[:, None], history[:, :-1]], 1)
        view.followed, view.origin, view.history = followed, camera.origin, grown.unflatten(0, (ROWS, COLUMNS))
        return np.stack(camera.crop(self._decoder(latent, history).cpu().numpy(), self._decoder.config.scale))

    def _history(self, view: View, followed: tuple[int, bool] | None, origin: np.ndarray) -> Tensor:
        """[N, A, KEPT], newest first, moved so that each cell lies over the same ground as it does now.

        It is dropped on a death, a respawn or a jump of the camera.
        """
        x, y = ((origin - view.origin) // CELL).tolist()
        if view.history is None or followed != view.followed or max(abs(x), abs(y)) > _JUMP:
            return torch.zeros(ROWS * COLUMNS, self._sampler.config.history, KEPT, device=self.device)
        return F.pad(view.history, (0, 0, 0, 0, -x, x, -y, y)).flatten(0, 1)
