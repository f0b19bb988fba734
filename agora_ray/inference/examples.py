"""Puts true frames and their sprites into their window, as the autoencoder reads them."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from agora_ray.models.autoencoder import WindowPixels, to_cells
from agora_ray.models.window import CELLS, Window
from agora_ray.world.view import TICKS_PER_UPDATE


def pack_example(
    window: Window, stride: np.ndarray, frames: Sequence[np.ndarray], sprites: Sequence[np.ndarray] | None
) -> Tensor:
    """uint8 [h, w, T, 7, points]: the frames, the sprites, and 255 where they are known.

    A point is the mean of `stride` pixels, and is known if they all lie in the view.
    """
    width, height = CELLS * window.cell // stride
    packed = np.zeros((1, TICKS_PER_UPDATE, height, width, 7), np.uint8)
    for tick, view in enumerate(window.views):
        first, last = -(-view // stride), (view + frames[tick].shape[1::-1]) // stride
        own = packed[0, tick, first[1] : last[1], first[0] : last[0]]
        box = (*(first * stride - view).tolist(), *(last * stride - view).tolist())
        own[..., 6] = 255
        for channel, picture in zip((0, 3), (frames, sprites or ()), strict=True):
            if len(picture):
                whole = Image.fromarray(picture[tick].astype(np.uint8, copy=False))
                own[..., channel : channel + 3] = whole.reduce(tuple(stride.tolist()), box)
    return to_cells(torch.from_numpy(packed).movedim(-1, 2))[0].contiguous()


def unpack_examples(packed: Sequence[Tensor], device: torch.device) -> WindowPixels:
    parts = torch.stack(list(packed)).to(device).split([3, 3, 1], -2)
    return WindowPixels(
        *(part.to(torch.float32, memory_format=torch.contiguous_format).mul_(1 / 255) for part in parts)
    )
