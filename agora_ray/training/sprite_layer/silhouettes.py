"""Clears what seldom seen poses have picked up from their surroundings."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.models.sprite_layer.scene_layout import SceneLayout
from agora_ray.models.sprite_layer.sprites import Sprites

_LEAST_POSES = 16  # Of a kind. With fewer, their mean says little.
_RARE = 30  # Sightings.
_SILHOUETTE = 0.05  # The mean opacity of a kind's poses, within which all is kept.
_SOLID = 0.9  # Outside that, a pose keeps only patches that are so opaque, such as an explosion.
_PATCH = 7  # Pixels to a side.


def trim_rare_poses(fitted: Sprites, clean: Sprites, counts: np.ndarray) -> None:
    """A few sightings cannot tell a body from the errors around it, but the kind's other poses show where it is."""
    assert isinstance(fitted.layout, SceneLayout)
    for pictures, _ in fitted.layout.upright_pictures().values():
        if len(pictures) < _LEAST_POSES:
            continue
        weights = torch.from_numpy(np.minimum(counts[pictures], _RARE)).float()
        opacities = torch.stack([fitted.pictures[index][3] for index in pictures.tolist()])
        silhouette = _blurred(torch.tensordot(F.normalize(weights, 1, 0), opacities, 1)[None]) > _SILHOUETTE
        for index in pictures[counts[pictures] < _RARE].tolist():
            picture = clean.pictures[index]
            picture *= silhouette | (_blurred((_blurred(picture[3:]) > _SOLID).float()) > 0)


def _blurred(plane: Tensor) -> Tensor:
    return F.avg_pool2d(plane, _PATCH, 1, _PATCH // 2)
