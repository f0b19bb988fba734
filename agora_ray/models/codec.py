"""Two frames to a 15x20x32 latent, and back."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from agora_ray.models.layers import Conv, Patches, Residual, unfold
from agora_ray.world.prefix import CELL, TICKS_PER_UPDATE

LATENT = 32
_CHANNELS = TICKS_PER_UPDATE * 3


@dataclass(frozen=True)
class CodecConfig:
    scale: int  # Pixels of the video per pixel of the prefix.
    encoder_width: int
    # The decoder's stages, each on cells half the size of the last: width, then the inner width of each residual
    # layer. A negative inner width makes that layer spatial.
    stages: tuple[tuple[int, ...], ...]


class Decoder(nn.Module):
    def __init__(self, config: CodecConfig) -> None:
        super().__init__()
        widths = [stage[0] for stage in config.stages]
        self.side = CELL * config.scale >> (len(widths) - 1)
        outputs = [4 * width for width in widths[1:]] + [self.side**2 * _CHANNELS]
        self.entry = Conv(LATENT, widths[0])
        self.stages = nn.ModuleList(
            nn.Sequential(*(Residual(width, abs(inner), inner < 0) for inner in inners), nn.Linear(width, output))
            for (width, *inners), output in zip(config.stages, outputs, strict=True)
        )

    def forward(self, latent: Tensor) -> Tensor:
        """[B, h, w, LATENT] to pixels [B, H, W, T * 3]."""
        x = self.entry(latent)
        for index, stage in enumerate(self.stages, 1):
            x = unfold(stage(x), 2 if index < len(self.stages) else self.side)
        return x


class Codec(nn.Module):
    def __init__(self, config: CodecConfig) -> None:
        super().__init__()
        self.config, width = config, config.encoder_width
        patches = Patches(_CHANNELS, CELL * config.scale, width // 2, width)
        self.encoder = nn.Sequential(patches, Residual(width, 2 * width), nn.Linear(width, LATENT))
        self.decoder = Decoder(config)

    def encode(self, pixels: Tensor) -> Tensor:
        """[B, H, W, T * 3] to latents of about unit scale."""
        return 2 * torch.tanh(self.encoder(pixels).float())


def to_pixels(frames: Tensor) -> Tensor:
    """uint8 [B, T, H, W, 3] to [B, H, W, T * 3]."""
    return frames.permute(0, 2, 3, 1, 4).flatten(3).float().mul_(1 / 127.5).sub_(1)


def to_frames(pixels: Tensor) -> Tensor:
    """The inverse of `to_pixels`, as a strided view."""
    levels = pixels.float().mul(127.5).add_(128).clamp_(0, 255).to(torch.uint8)
    return levels.unflatten(3, (TICKS_PER_UPDATE, 3)).permute(0, 3, 1, 2, 4)
