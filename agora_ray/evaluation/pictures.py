"""How close generated frames are to true ones."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from agora_ray.bundle import Bundle
from agora_ray.evaluation.material import Sample
from agora_ray.inference.networks import load_network
from agora_ray.inference.painter import Painter, View
from agora_ray.world.game import Game
from agora_ray.world.prefix import COVER, ENTITY_TOKENS, FIELDS, FRAME, LOOK, TOKENS, WINDOW, X
from agora_ray.world.state import NONE
from agora_ray.world.tables import tables


class Footage(NamedTuple):
    truth: np.ndarray  # uint8 [clips, frames, H, W, 3]
    generated: np.ndarray
    prefixes: np.ndarray  # [clips, frames, TOKENS, FIELDS]
    environments: np.ndarray  # [clips]


def psnr(made: np.ndarray, truth: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / max(np.square(made.astype(np.float32) - truth).mean(), 1e-6)))


def stream(bundle: Bundle, samples: Sequence[Sample], device: str) -> Footage:
    """Through the path that serves: each clip from a cold start, on its own history."""
    painter, generated = Painter(bundle, device), []
    for states, clip in samples:
        view = View()
        updates = (painter.windows([(view, clip.ticks(states, i), clip.seat)]) for i in range(len(clip.origins)))
        generated.append(np.concatenate([windows[0].cpu().numpy() for windows, _ in updates]))
    return Footage(
        np.stack([np.concatenate(clip.frames) for _, clip in samples]),
        np.stack(generated),
        np.stack([np.concatenate(clip.prefixes(tables(bundle.spec), states)) for states, clip in samples]),
        np.array([states.environment[clip.tick] for states, clip in samples]),
    )


@torch.inference_mode()
def score_pictures(bundle: Bundle, footage: Footage, game: Game | None) -> dict[str, float | None]:
    truth, generated, prefixes, environments = footage
    means = {each: truth[environments == each].mean((0, 1), np.float32) for each in np.unique(environments)}
    codec = load_network(bundle, "codec", torch.device("cpu"))

    def through_codec(frames: np.ndarray) -> np.ndarray:
        return codec.decoder(codec.encode(torch.from_numpy(frames).unflatten(0, (-1, 2)))).flatten(0, 1).numpy()

    masks = map(EntityBoxes(game).mask, prefixes) if game else ()
    boxed = [psnr(made[m], true[m]) for m, made, true in zip(masks, generated, truth, strict=False) if m.any()]
    return {
        "psnr": float(np.mean(list(map(psnr, generated, truth)))),
        "psnr_mean_frame": float(np.mean([psnr(means[e], clip) for e, clip in zip(environments, truth, strict=True)])),
        "psnr_codec": float(np.mean([psnr(through_codec(clip), clip) for clip in truth])),
        "psnr_entities": float(np.mean(boxed)) if boxed else None,
        "clips": len(truth),
    }


class EntityBoxes:
    """Tight boxes, found by having the game draw each pose alone. A look's own box holds too much easy ground."""

    def __init__(self, game: Game) -> None:
        self._game, self._box = game, cache(self._measure)
        self._middle = np.array(WINDOW) // 2

    def _measure(self, *pose: int) -> np.ndarray:
        prefix = np.zeros((2, TOKENS, FIELDS), np.int16)
        prefix[..., [LOOK, COVER]] = NONE
        prefix[1, ENTITY_TOKENS.start, [*range(LOOK, FRAME + 1), X, X + 1]] = (*pose, *self._middle)
        empty, alone = self._game.draw(prefix).astype(int)
        drawn = np.argwhere(np.abs(alone - empty).max(-1) > 24)[:, ::-1]
        return np.array([drawn.min(0), drawn.max(0) + 1]) - self._middle if len(drawn) else np.zeros((2, 2), int)

    def mask(self, prefixes: np.ndarray) -> np.ndarray:
        """bool [frames, H, W]"""
        mask, entities = np.zeros((len(prefixes), *WINDOW[::-1]), bool), prefixes[:, ENTITY_TOKENS]
        for frame, token in np.argwhere(entities[..., LOOK] != NONE):
            row = entities[frame, token]
            (left, top), (right, bottom) = np.maximum(self._box(*row[: FRAME + 1].tolist()) + row[X:], 0)
            mask[frame, top:bottom, left:right] = True
        return mask
