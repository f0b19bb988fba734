"""Lessons in what things look like: the codec, the stamps, the renderer, and then all of them together."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.models.codec import LATENT, Codec
from agora_ray.models.device import fast_dtype
from agora_ray.models.layers import unfold
from agora_ray.models.renderer import Conditioning, History, Renderer, scrolled
from agora_ray.models.stamps import GRAIN, FrozenStamps
from agora_ray.training.crops import CROP, Crop, Crops
from agora_ray.training.lesson import Classroom
from agora_ray.world.prefix import CELL, TICKS_PER_UPDATE, WINDOW

HISTORY_DROPOUT = 0.5
_LATENT_NOISE = 0.02  # Keeps the decoder from leaning on digits that the renderer will not get right.


class _PictureLesson:
    def __init__(self, room: Classroom) -> None:
        self.room, self.crops = room, Crops(room)
        self.codec: Codec = room.networks["codec"]
        self.renderer: Renderer = room.networks["renderer"]

    def _mixed_precision(self) -> torch.autocast:
        dtype = fast_dtype(self.room.device)
        return torch.autocast(self.room.device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


class CodecLesson(_PictureLesson):
    @property
    def modules(self) -> list[nn.Module]:
        return [self.codec]

    def losses(self) -> dict[str, Tensor]:
        pixels = self.crops.pixels(self.crops.draw(16, CROP), CROP)
        with self._mixed_precision():
            latent = self.codec.encode(pixels)
            made = self.codec.decoder(latent + _LATENT_NOISE * torch.randn_like(latent))
        return {"pixels": F.mse_loss(made.float(), pixels)}


class StampLesson(_PictureLesson):
    """Gives the stamps a start: a linear probe, thrown away afterwards, has to read the frames off the canvas."""

    def __init__(self, room: Classroom) -> None:
        super().__init__(room)
        self.probe = nn.Linear(self.renderer.stamps.channels, GRAIN * GRAIN * 3, device=room.device)
        self.modules = [self.renderer.stamps, self.probe]

    def losses(self) -> dict[str, Tensor]:
        crops = self.crops.draw(16, CROP)
        canvas = self.renderer.stamps(self.crops.prefix(crops, CROP), CROP)
        read = self.probe(canvas.unflatten(-1, (TICKS_PER_UPDATE, -1))).unflatten(-1, (-1, 3)).transpose(3, 4)
        return {"probe": F.mse_loss(unfold(read.flatten(3), GRAIN), self.crops.pixels(crops, CROP))}


class RendererLesson(_PictureLesson):
    """Flow matching on the codec's latents, with the model's own earlier latents as its history."""

    def __init__(self, room: Classroom) -> None:
        super().__init__(room)
        self.modules = [child for child in self.renderer.children() if child is not self.renderer.stamps]
        self._freeze_stamps()

    def _freeze_stamps(self) -> None:
        stamps = self.renderer.stamps
        self.frozen = FrozenStamps(stamps) if self.room.device.type == "cpu" else torch.no_grad()(stamps.forward)

    def _draw(self) -> tuple[list[Crop], tuple[int, int]]:
        # Crops teach more for their cost, but attention has to meet whole windows too.
        count, size = (2, WINDOW) if self.room.rng.random() < 0.15 else (16, CROP)
        return self.crops.draw(count, size), size

    def _times(self, count: int, share: float) -> Tensor:
        """Mostly 0, which is where a one-step solver works."""
        device = self.room.device
        return torch.rand(count, device=device) * (torch.rand(count, device=device) < share)

    def _condition(self, crops: list[Crop], size: tuple[int, int], history: History, live: bool) -> Conditioning:
        prefix = self.crops.prefix(crops, size)
        canvas = self.renderer.stamps(prefix, size) if live else self.frozen(prefix, size)
        return self.renderer.condition(canvas, self.renderer.tokens.pack(prefix), history)

    def _no_past(self, count: int, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        shape = count, size[1] // CELL, size[0] // CELL, self.renderer.config.history
        return torch.zeros(*shape, LATENT, device=self.room.device), torch.zeros(shape, device=self.room.device).bool()

    def _history(self, crops: list[Crop], size: tuple[int, int]) -> History:
        latents, known = self._no_past(len(crops), size)
        kept = np.flatnonzero(self.room.rng.random(len(crops)) >= HISTORY_DROPOUT)
        wanted = [(row, age) for row in kept for age in range(min(crops[row].update, latents.shape[3]))]
        if wanted:
            # Autocast must not cache the copies that it makes here, since they carry no gradient.
            with torch.no_grad():
                blank, unknown = self._no_past(len(wanted), size)
                earlier = [crops[row].earlier(age + 1) for row, age in wanted]
                given = self._condition(earlier, size, History(self.renderer.remember(blank), unknown), False)
                made = self.renderer.sample(torch.randn_like(blank[:, :, :, 0]), given)
            torch.clear_autocast_cache()
            for (row, age), then, latent in zip(wanted, earlier, made, strict=True):
                x, y = ((then.clip.origins[crops[row].update] - then.clip.origins[then.update]) // CELL).tolist()
                latents[row, :, :, age] = scrolled(latent + _LATENT_NOISE * torch.randn_like(latent), x, y)
                known[row, :, :, age] = scrolled(known.new_ones(latent.shape[:2]), x, y)
        return History(self.renderer.remember(latents), known)

    def _denoise(self, crops: list[Crop], size: tuple[int, int], clean: Tensor, time: Tensor, live: bool) -> Tensor:
        noisy = torch.lerp(torch.randn_like(clean), clean, time[:, None, None, None])
        return self.renderer(noisy, time, self._condition(crops, size, self._history(crops, size), live))

    def losses(self) -> dict[str, Tensor]:
        crops, size = self._draw()
        with self._mixed_precision():
            with torch.no_grad():
                latent = self.codec.encode(self.crops.pixels(crops, size))
            made = self._denoise(crops, size, latent, self._times(len(crops), 0.25), live=False)
        return {"latent": F.mse_loss(made, latent)}


class JointLesson(RendererLesson):
    """The renderer and the decoder together, on the error of the pixels that a player would see."""

    def __init__(self, room: Classroom) -> None:
        super().__init__(room)
        self.modules = [self.renderer, self.codec]
        self._steps = 0

    def losses(self) -> dict[str, Tensor]:
        self._steps += 1
        if self._steps % 100 == 0:
            self._freeze_stamps()
        crops, size = self._draw()
        pixels = self.crops.pixels(crops, size)
        # A quarter of the batch also goes through the encoder, which keeps codec and flow on the same latents.
        encoded = max(len(crops) // 4, 1)
        with self._mixed_precision():
            latent = self.codec.encode(pixels[:encoded])
            rest = len(crops) - encoded
            clean, time = F.pad(latent.detach(), (0,) * 7 + (rest,)), F.pad(self._times(encoded, 0.5), (0, rest))
            # The stamps go on learning here, or rare poses would stay faint.
            made = self._denoise(crops, size, clean, time, live=size == CROP)
            decoded = self.codec.decoder(torch.cat([made, latent[: encoded // 2]])).float()
        return {
            "pixels": F.mse_loss(decoded[: len(crops)], pixels),
            "codec": (decoded[len(crops) :] - pixels[: encoded // 2]).square().sum() / pixels.numel(),
            "latent": 0.02 * F.mse_loss(made[:encoded], latent),
        }
