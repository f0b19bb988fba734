"""The frozen DINOv2 through which a representation autoencoder reads frames. Serving does not need it."""

import os
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.errors import AgoraError
from agora_ray.models.window import COLUMNS, ROWS

# By width. A bundle gives only that, so it cannot choose what is downloaded.
BACKBONES = {384: "facebook/dinov2-small", 768: "facebook/dinov2-base", 1024: "facebook/dinov2-large"}
PATCHES = 2  # To each side of a cell.
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, with which it was trained.


@torch.no_grad()
def features(windows: Tensor, width: int) -> Tensor:
    """[B, T, 3, H, W], from 0 to 1, to [B, T, width, h, w]. They are resized so that a cell is whole patches."""
    model = _load(os.environ.get("AGORA_DINOV2") or BACKBONES[width], width, windows.device)
    rows, columns, patch = PATCHES * ROWS, PATCHES * COLUMNS, model.config.patch_size
    mean, deviation = (windows.new_tensor(each)[:, None, None] for each in (_MEAN, _STD))
    images = F.interpolate((windows.flatten(0, 1) - mean) / deviation, (rows * patch, columns * patch), mode="bilinear")
    tokens = model(images).last_hidden_state[:, -rows * columns :]
    return tokens.mT.reshape(*windows.shape[:2], width, rows, columns)


@cache
def _load(name: str, width: int, device: torch.device) -> Any:
    try:
        from transformers import Dinov2Model

        model: Any = Dinov2Model.from_pretrained(name, use_safetensors=True)
    except ImportError:
        raise AgoraError("this codec's encoder needs DINOv2: install agora-ray[rae]") from None
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise AgoraError(f"cannot load {name} ({cause}): set AGORA_DINOV2 to a folder that holds it") from error
    if model.config.hidden_size != width:
        raise AgoraError(f"{name} is {model.config.hidden_size} wide, and this codec needs {BACKBONES[width]}")
    return model.to(device).eval().requires_grad_(False)
