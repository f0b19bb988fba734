"""Whether a body's kind can be read off generated frames, by a classifier that has seen only true ones."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.evaluation.material import Sample
from agora_ray.evaluation.pictures import Footage
from agora_ray.world.prefix import BODY_TOKENS, LOOK, WINDOW, X
from agora_ray.world.state import NONE
from agora_ray.world.tables import Tables

_CORNER, _SIZE = np.array([16, 36]), np.array([32, 40])  # The patch around a body's feet.
_STEPS = 800


def _portraits(frames: np.ndarray, prefixes: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """Patches and looks of the visible bodies: wholly in the window, with no other body right in front."""
    found = []
    for frame, bodies in zip(frames, prefixes[:, BODY_TOKENS], strict=True):
        bodies = bodies[bodies[:, LOOK] != NONE]
        for body in bodies:
            (x, y), (across, down) = body[X:] - _CORNER, (bodies[:, X:] - body[X:]).T
            covered = ((np.abs(across) < 16) & (down >= 0) & (down < 28)).sum() > 1
            if not covered and min(x, y) >= 0 and (np.add((x, y), _SIZE) <= WINDOW).all():
                found.append((frame[y : y + _SIZE[1], x : x + _SIZE[0]], int(body[LOOK])))
    return found


def _tensors(portraits: Sequence[tuple[np.ndarray, int]]) -> tuple[Tensor, Tensor]:
    patches, looks = zip(*portraits, strict=True)
    return torch.from_numpy(np.stack(patches)).permute(0, 3, 1, 2) / 127.5 - 1, torch.tensor(looks)


def score_identity(t: Tables, lessons: Sequence[Sample], footage: Footage) -> dict[str, float | None]:
    """`lessons` are true clips of other episodes than the footage's."""
    taught = [
        portrait
        for states, clip in lessons
        for portrait in _portraits(clip.frames[:, 0], clip.prefixes(t, states)[:, 0])
    ]
    prefixes = np.concatenate(footage.prefixes[:, ::4])
    true, made = (_portraits(np.concatenate(each[:, ::4]), prefixes) for each in (footage.truth, footage.generated))
    if not (taught and true):
        return {"identity": None, "identity_true_frames": None}

    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        stages = [(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in ((3, 24), (24, 48), (48, 64))]
        layers = [layer for stage in stages for layer in stage]
        classifier = nn.Sequential(*layers, nn.Flatten(), nn.Linear(_SIZE.prod(), len(t.spec.looks)))
        optimiser, (patches, looks) = torch.optim.AdamW(classifier.parameters(), weight_decay=0.1), _tensors(taught)
        for step in range(_STEPS):
            optimiser.param_groups[0]["lr"] = 3e-3 * (1 - step / _STEPS)
            rows = torch.randint(len(looks), (48,))
            F.cross_entropy(classifier(patches[rows]), looks[rows]).backward()
            optimiser.step()
            optimiser.zero_grad()

    @torch.inference_mode()
    def accuracy(patches: Tensor, looks: Tensor) -> float:
        return (classifier.eval()(patches).argmax(1) == looks).float().mean().item()

    return {"identity": accuracy(*_tensors(made)), "identity_true_frames": accuracy(*_tensors(true))}
