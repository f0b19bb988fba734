"""Resizes the frames that a script asked for at a size of its own."""

import numpy as np
from PIL import Image


def resize_clip(clip: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """`clip` is uint8 RGB [T, height, width, 3], and `size` a width and a height. None leaves it as it is."""
    if size is None or size == (clip.shape[2], clip.shape[1]):
        return clip
    return np.stack([np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BOX)) for frame in clip])
