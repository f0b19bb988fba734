"""Renders evaluation clips and scores their image quality: PSNR and flicker."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from agora_ray.bundle import Bundle
from agora_ray.evaluation.evaluation_set import EvaluationClip, share
from agora_ray.inference.networks import load_network
from agora_ray.inference.rendering import View, ViewRenderer
from agora_ray.world.game import Game
from agora_ray.world.prefix import COVER, ENTITY_TOKENS, FIELDS, FRAME, LOOK, TICKS_PER_UPDATE, TOKENS, WINDOW, X
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import NONE
from agora_ray.world.tables import tables


class RenderedClips(NamedTuple):
    truth: np.ndarray  # uint8 [clips, frames, H, W, 3]
    generated: np.ndarray
    prefixes: np.ndarray  # [clips, frames, TOKENS, FIELDS]
    origins: np.ndarray  # [clips, frames, 2]
    environments: np.ndarray  # [clips]
    covered: np.ndarray  # bool [clips, H, W]: what the game drew, and so what is scored.


def psnr(generated: np.ndarray, truth: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / max(np.square(generated.astype(np.float32) - truth).mean(), 1e-6)))


def as_captured(windows: torch.Tensor) -> np.ndarray:
    """Windows [N, H, W, 3] of any tier, at the size of true frames."""
    if (scale := windows.shape[2] // WINDOW[0]) > 1:
        windows = F.avg_pool2d(windows.movedim(3, 1).float(), scale).round().byte().movedim(1, 3)
    return windows.cpu().numpy()


def overlap(first: np.ndarray, at: np.ndarray, second: np.ndarray, other_at: np.ndarray) -> tuple[np.ndarray, ...]:
    """The parts of two windows [H, W, ...], with origins `at` and `other_at`, that lie over the same ground."""
    corner = np.maximum(at, other_at)
    width, height = np.maximum(np.minimum(at, other_at) + WINDOW - corner, 0)
    places = ((first, corner - at), (second, corner - other_at))
    return tuple(window[y : y + height, x : x + width] for window, (x, y) in places)


def score_flicker(rendered: RenderedClips) -> dict[str, float | None]:
    """The mean change, in levels of 255, of the pixels that do not change in the true frames."""
    change, count = np.zeros((2, TICKS_PER_UPDATE))  # By a frame's place in its update.
    for truth, generated, _, origins, _, covered in zip(*rendered, strict=True):
        for i in range(1, len(truth)):
            true_last, true_now = overlap(truth[i - 1], origins[i - 1], truth[i], origins[i])
            last, now = overlap(generated[i - 1], origins[i - 1], generated[i], origins[i])
            drawn_in_both = np.logical_and(*overlap(covered, origins[i - 1], covered, origins[i]))
            static = (true_last == true_now).all(-1) & drawn_in_both
            change[i % TICKS_PER_UPDATE] += np.abs(last.astype(np.int16) - now)[static].sum() / 3
            count[i % TICKS_PER_UPDATE] += static.sum()
    return {"flicker": share(change.sum(), count.sum()), "flicker_between_updates": share(change[0], count[0])}


def stream(bundle: Bundle, clips: Sequence[EvaluationClip], device: str) -> RenderedClips:
    """Renders as the server does: each clip from a cold start, and then conditioned on its own generated history."""
    renderer = ViewRenderer(bundle, device)
    rows = []
    for states, clip in clips:
        view = View()
        updates = (renderer.windows([(view, clip.ticks(states, i), clip.seat)]) for i in range(len(clip.origins)))
        generated = np.concatenate([as_captured(windows[0]) for windows, _ in updates])
        left, top, right, bottom = clip.covered
        covered = np.zeros(WINDOW[::-1], bool)
        covered[top:bottom, left:right] = True
        generated[:, ~covered] = 0
        prefixes = np.concatenate(clip.prefixes(renderer.tables, states))
        origins = clip.origins.repeat(TICKS_PER_UPDATE, 0)
        rows.append((np.concatenate(clip.frames), generated, prefixes, origins, states.environment[clip.tick], covered))
    return RenderedClips(*map(np.stack, zip(*rows, strict=True)))


@torch.inference_mode()
def score_pictures(bundle: Bundle, rendered: RenderedClips, game: Game | None) -> dict[str, float | None]:
    assert isinstance(bundle.spec, WorldSpec)
    autoencoder = load_network(bundle, "codec", torch.device("cpu"))
    box_of = cache(partial(_entity_box, bundle.spec, game))

    @cache
    def mean_frame(environment: int) -> np.ndarray:
        clips = rendered.environments == environment
        return rendered.truth[clips].mean((0, 1), np.float32) / rendered.covered[clips].mean(0).clip(1e-9)[..., None]

    whole, boxed = [], []
    for true, generated, prefixes, _, environment, covered in zip(*rendered, strict=True):
        baseline = np.broadcast_to(mean_frame(environment), true.shape)
        latents = autoencoder.encode(torch.from_numpy(true).unflatten(0, (-1, TICKS_PER_UPDATE)))
        reconstructed = as_captured(autoencoder.decoder(latents).flatten(0, 1))
        part = ... if covered.all() else np.ix_(np.arange(len(true)), covered.any(1), covered.any(0))
        whole.append([psnr(frames[part], true[part]) for frames in (generated, baseline, reconstructed)])
        if (game or bundle.spec.traced) and (mask := _entity_mask(prefixes, box_of) & covered).any():
            boxed.append([psnr(frames[mask], true[mask]) for frames in (generated, baseline)])
    scores: dict[str, float | None] = {}
    scores["psnr"], scores["psnr_mean_frame"], scores["psnr_codec"] = np.mean(whole, 0).tolist()
    scores["psnr_entities"], scores["psnr_entities_mean_frame"] = np.mean(boxed, 0).tolist() if boxed else (None, None)
    return scores | score_flicker(rendered) | {"clips": len(rendered.truth)}


def _entity_box(spec: WorldSpec, game: Game | None, *pose: int) -> np.ndarray:
    """A tight box [2, 2], found by having the game draw the pose alone. A look's own box holds too much easy ground.

    A game with an adapter cannot do that, so it gets the sizes in its spec.
    """
    if game is None:
        return tables(spec).look_box[:, pose[0]].reshape(2, 2) + np.array([[1], [-1]])  # Less its 1-pixel margin.
    middle = np.array(WINDOW) // 2
    prefix = np.zeros((2, TOKENS, FIELDS), np.int16)
    prefix[..., [LOOK, COVER]] = NONE
    prefix[1, ENTITY_TOKENS.start, [*range(LOOK, FRAME + 1), X, X + 1]] = (*pose, *middle)
    empty, alone = game.draw(prefix).astype(int)
    drawn = np.argwhere(np.abs(alone - empty).max(-1) > 24)[:, ::-1]
    return np.array([drawn.min(0), drawn.max(0) + 1]) - middle if len(drawn) else np.zeros((2, 2), int)


def _entity_mask(prefixes: np.ndarray, box_of: Callable[..., np.ndarray]) -> np.ndarray:
    """bool [frames, H, W], from prefixes [frames, TOKENS, FIELDS]."""
    mask = np.zeros((len(prefixes), *WINDOW[::-1]), bool)
    for frame, entities in enumerate(prefixes[:, ENTITY_TOKENS]):
        for entity in entities[entities[:, LOOK] != NONE]:
            (left, top), (right, bottom) = np.maximum(box_of(*entity[: FRAME + 1].tolist()) + entity[X:], 0)
            mask[frame, top:bottom, left:right] = True
    return mask
