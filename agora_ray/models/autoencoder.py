"""The autoencoder, which is conditional: a latent of 15x20x32 holds what two frames add to their sprites.

The decoder gives a gain and an offset for each colour. With sprites off there is nothing to multiply, and the offset is
the frame.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from agora_ray.errors import AgoraError
from agora_ray.models.backbone import BACKBONES, PATCHES, features
from agora_ray.models.history import Temporal
from agora_ray.models.layers import ConvBlock, Count, Width
from agora_ray.models.window import COLUMNS, LATENT, ROWS
from agora_ray.world.view import TICKS_PER_UPDATE

MAX_GAIN = 255 / 128
OUTPUT_SCALE = 0.25
_HEADS = 8


@dataclass(frozen=True)
class AutoencoderConfig:
    points: Literal[0, 2, 3, 6]  # That it decodes along each side of a cell. With 0, every pixel.
    encoder_width: Width
    encoder_layers: Count
    decoder_width: Width
    decoder_layers: Count
    backbone: int = 0  # The width of the DINOv2 whose features are encoded. With 0, pixels are.
    memory: Annotated[int, Field(ge=0, le=31)] = 0  # How many earlier latents the decoder attends to.

    def __post_init__(self) -> None:
        if self.backbone and self.backbone not in BACKBONES:
            raise AgoraError(f"its backbone must be 0 or one of {', '.join(map(str, BACKBONES))}")


class WindowPixels(NamedTuple):
    """Windows at the decoder's points, by cell: [B, h, w, T, 3, points], from 0 to 1."""

    frames: Tensor
    sprites: Tensor
    known: Tensor  # [B, h, w, T, 1, points]: 1 inside the view.


def to_cells(windows: Tensor) -> Tensor:
    """[B, T, C, H, W] to [B, h, w, T, C, points]."""
    return windows.unflatten(4, (COLUMNS, -1)).unflatten(3, (ROWS, -1)).permute(0, 3, 5, 1, 2, 4, 6).flatten(-2)


def to_windows(cells: Tensor, across: int) -> Tensor:
    """The inverse, for cells that are so many points `across`."""
    return cells.unflatten(-1, (-1, across)).permute(0, 3, 4, 1, 5, 2, 6).flatten(5).flatten(3, 4)


def combine(sprites: Tensor, decoded: Tensor, axis: int) -> Tensor:
    """The decoded channels along `axis` are three offsets, and with sprites three gains less 1."""
    if decoded.shape[axis] == 3:
        return decoded
    offset, gain = decoded.chunk(2, axis)
    return torch.addcmul(offset, sprites, (1 + gain).clamp(0, MAX_GAIN))


class Decoder(nn.Module):
    def __init__(self, config: AutoencoderConfig, points: int, channels: int) -> None:
        super().__init__()
        width, self.memory, self._shape = config.decoder_width, config.memory, (TICKS_PER_UPDATE, channels, points)
        self.read = nn.Linear(LATENT, width)
        self.temporal = Temporal(width, _HEADS, config.memory) if config.memory else None
        self.layers = nn.Sequential(*(ConvBlock(width, width) for _ in range(config.decoder_layers)))
        self.write = nn.Linear(width, TICKS_PER_UPDATE * channels * points)
        for weight in self.write.parameters():
            weight.data.zero_()

    @property
    def is_idle(self) -> bool:
        """Until it is trained it leaves the sprites as they are. So it stays in a game where they can do it all."""
        return not any(weight.any() for weight in self.write.parameters())

    def forward(self, latent: Tensor, past: Tensor | None = None) -> Tensor:
        """[B, h, w, LATENT] to [B, h, w, T, channels, points]. `past` is a history of `memory` earlier latents."""
        x = self.read(latent.to(self.read.weight.dtype))
        if self.temporal and past is not None:
            x = self.temporal(x.flatten(1, 2), past.flatten(1, 2)).view(x.shape)
        return OUTPUT_SCALE * self.write(self.layers(x)).unflatten(-1, self._shape).float()


class Autoencoder(nn.Module):
    def __init__(self, config: AutoencoderConfig, cell: np.ndarray, with_sprites: bool) -> None:
        """`cell` is its size in pixels."""
        super().__init__()
        self.config, width = config, config.encoder_width
        self.points = np.full(2, config.points) if config.points else cell
        self.stride = cell // self.points  # Pixels between the decoder's points.
        count = int(self.points.prod())
        self.pixels = nn.Linear(TICKS_PER_UPDATE * (3 if config.backbone else 9) * count, width)
        self.features = nn.Linear(TICKS_PER_UPDATE * config.backbone * PATCHES**2, width) if config.backbone else None
        layers = (ConvBlock(width, width) for _ in range(config.encoder_layers))
        self.encoder = nn.Sequential(*layers, nn.Linear(width, LATENT))
        self.decoder = Decoder(config, count, 6 if with_sprites else 3)

    def encode(self, examples: WindowPixels) -> Tensor:
        frames, sprites, known = examples
        if self.features:
            seen = to_cells(features(to_windows(frames, int(self.points[0])), self.config.backbone))
            return self.encoder(self.features(seen.flatten(3)) + self.pixels(sprites.flatten(3))).float()
        change = frames - sprites
        seen = torch.cat([2 * change, change / (sprites + 0.1), (sprites + 0.5) * known], -2)
        return self.encoder(self.pixels(seen.flatten(3))).float()
