"""Streams views: from two ticks of a world to two frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from agora_ray.bundle import Bundle
from agora_ray.inference.networks import load_network
from agora_ray.models.codec import LATENT, Codec, to_frames
from agora_ray.models.device import fast_dtype, find_device
from agora_ray.models.renderer import History, Renderer, scrolled
from agora_ray.models.stamps import FrozenStamps
from agora_ray.world.prefix import CELL, TICKS_PER_UPDATE, VIEW, WINDOW, Camera, build_prefix, follow
from agora_ray.world.state import State

CELLS = WINDOW[1] // CELL, WINDOW[0] // CELL
_JUMP = 3  # A window that moves more cells than this in one update starts cold.


@dataclass
class View:
    """One viewer's streaming state. It starts cold again on a death, a respawn or a jump of the camera."""

    life: tuple[int, bool] | None = None  # The id of the body followed, and whether it is alive.
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2, int))
    past: list[tuple[np.ndarray, Tensor]] = field(default_factory=list)  # Origins and memories, newest first.

    def move(self, ticks: State, seat: int, origin: np.ndarray) -> None:
        life = int(ticks.id[-1, seat]), bool(ticks.present[-1, seat])
        if life != self.life or np.abs(origin - self.origin).max() > _JUMP * CELL:
            self.past.clear()
        self.life, self.origin = life, origin


class Pipeline:
    """Takes over two networks. Untuned, it is in float32, keeps empty tokens and caches nothing."""

    def __init__(self, renderer: Renderer, codec: Codec, tuned: bool = True) -> None:
        self.device, self.tuned, self.t = renderer.head.weight.device, tuned, renderer.stamps.t
        self.dtype = fast_dtype(self.device) if tuned else torch.float32
        self.stamps = FrozenStamps(renderer.stamps) if tuned and self.device.type == "cpu" else renderer.stamps
        for module in (*(child for child in renderer.children() if child is not renderer.stamps), codec.decoder):
            module.to(self.dtype)
        self.renderer, self.decoder, self.scale = renderer, codec.decoder, codec.config.scale
        self.size = VIEW[0] * self.scale, VIEW[1] * self.scale
        # The same noise on every update, so that what the prefix leaves open does not flicker.
        self._noise = torch.randn(1, *CELLS, LATENT, generator=torch.Generator().manual_seed(0)).to(self.device)

    def warm(self) -> None:
        """Pays the first call's costs before a player has to."""
        ticks = State.empty(self.t.spec, TICKS_PER_UPDATE)
        for count in (1, 2):
            self.paint([(View(), ticks, 0) for _ in range(count)])

    def paint(self, jobs: Sequence[tuple[View, State, int]]) -> list[np.ndarray]:
        """For each view, two ticks and seat: uint8 [T, height, width, 3]."""
        windows, cameras = self.windows(jobs)
        return [camera.crop(window, self.scale) for window, camera in zip(windows, cameras, strict=True)]

    def windows(self, jobs: Sequence[tuple[View, State, int]]) -> tuple[np.ndarray, list[Camera]]:
        """The whole windows [B, T, H, W, 3] from which the views are cropped."""
        prefix, cameras = self.look(jobs)
        return self.decode(self.generate([view for view, _, _ in jobs], prefix, self.lay(prefix))), cameras

    def look(self, jobs: Sequence[tuple[View, State, int]]) -> tuple[np.ndarray, list[Camera]]:
        prefixes, cameras = [], []
        for view, ticks, seat in jobs:
            cameras.append(follow(self.t, ticks, seat))
            view.move(ticks, seat, cameras[-1].origin)
            prefixes.append(build_prefix(self.t, ticks, seat, view.origin))
        return np.stack(prefixes), cameras

    @torch.inference_mode()
    def lay(self, prefix: np.ndarray) -> Tensor:
        return self.stamps(prefix, WINDOW).to(self.dtype)

    @torch.inference_mode()
    def generate(self, views: Sequence[View], prefix: np.ndarray, canvas: Tensor) -> Tensor:
        """The next latent of each view, which joins its history."""
        tokens = self.renderer.tokens.pack(prefix, drop_empty=self.tuned)
        given = self.renderer.condition(canvas, tokens, self._history(views))
        latents = self.renderer.sample(self._noise.expand(len(views), -1, -1, -1), given).to(self.dtype)
        for view, kept in zip(views, self.renderer.remember(latents) if self.tuned else latents, strict=True):
            view.past = [(view.origin, kept), *view.past][: self.renderer.config.history]
        return latents

    @torch.inference_mode()
    def decode(self, latents: Tensor) -> np.ndarray:
        return to_frames(self.decoder(latents)).cpu().numpy()

    def _history(self, views: Sequence[View]) -> History:
        config = self.renderer.config
        width = 2 * config.heads * config.head_width * len(config.temporal) if self.tuned else LATENT
        known = torch.zeros(len(views), *CELLS, config.history, dtype=torch.bool, device=self.device)
        kept = torch.zeros(*known.shape, width, dtype=self.dtype, device=self.device)
        for row, view in enumerate(views):
            for age, (origin, cells) in enumerate(view.past):
                x, y = ((view.origin - origin) // CELL).tolist()
                kept[row, :, :, age], known[row, :, :, age] = (
                    scrolled(cells, x, y),
                    scrolled(known.new_ones(CELLS), x, y),
                )
        return History(kept if self.tuned else self.renderer.remember(kept), known)


class Painter(Pipeline):
    """A bundle's pipeline."""

    def __init__(self, bundle: Bundle, device: str = "cpu", tuned: bool = True) -> None:
        where = find_device(device)
        super().__init__(load_network(bundle, "renderer", where), load_network(bundle, "codec", where), tuned)
