"""Renders evaluation clips and scores their image quality: PSNR, its baselines, and flicker."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from agora_ray.bundle import Bundle
from agora_ray.evaluation.evaluation_set import EvaluationClip, share
from agora_ray.inference.backends import lay_over
from agora_ray.inference.examples import pack_example, unpack_examples
from agora_ray.inference.networks import load_network
from agora_ray.inference.renderers import AnyRenderer
from agora_ray.inference.rendering import Pipeline
from agora_ray.inference.view_cache import View
from agora_ray.models.autoencoder import to_windows
from agora_ray.models.renderer import enlarged_gain
from agora_ray.world.game import Game
from agora_ray.world.state import LASTING_PROPS
from agora_ray.world.view import TICKS_PER_UPDATE, Camera, Poses

_VISIBLE = 24  # Levels. What is fainter over black is no part of an entity's box.
_MEANS = "psnr", "psnr_mean_frame", "psnr_codec", "psnr_sprites_only", "psnr_entities", "psnr_entities_mean_frame"
PICTURE_KEYS = *_MEANS, "psnr_worst_frames", "flicker", "flicker_between_updates", "clips"


class RenderedClip(NamedTuple):
    truth: np.ndarray  # uint8 [frames, height, width, 3]
    generated: np.ndarray
    things: list[Poses]  # By frame, in the pixels of the whole map.
    origins: np.ndarray  # [frames, 2]
    source: EvaluationClip
    covered: np.ndarray  # bool [height, width]: what the game drew, and so what is scored.

    @property
    def environment(self) -> int:
        return int(self.source.states.environment[self.source.clip.tick])


def psnr(generated: np.ndarray, truth: np.ndarray) -> float:
    errors = np.subtract(generated, truth, dtype=np.float32)
    return float(10 * np.log10(255**2 / max(np.square(errors, out=errors).mean(), 1e-6)))


def overlap(first: np.ndarray, at: np.ndarray, second: np.ndarray, other_at: np.ndarray) -> tuple[np.ndarray, ...]:
    """The parts of two frames [H, W, ...], with origins `at` and `other_at`, that lie over the same ground."""
    corner = np.maximum(at, other_at)
    width, height = np.maximum(np.minimum(at, other_at) + first.shape[1::-1] - corner, 0)
    places = ((first, corner - at), (second, corner - other_at))
    return tuple(frame[y : y + height, x : x + width] for frame, (x, y) in places)


def flicker_of(truth: np.ndarray, generated: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """[2, T]: the change of pixels that are static in the true frames, and their count, by place in an update."""
    sums = np.zeros((2, TICKS_PER_UPDATE))
    for i in range(1, len(truth)):
        same = np.equal(*overlap(truth[i - 1], origins[i - 1], truth[i], origins[i]))
        static = same[..., 0] & same[..., 1] & same[..., 2]
        change = np.abs(np.subtract(*overlap(generated[i - 1], origins[i - 1], generated[i], origins[i]), dtype="i2"))
        sums[:, i % TICKS_PER_UPDATE] += (
            (change[..., 0] + change[..., 1] + change[..., 2])[static].sum() / 3,
            static.sum(),
        )
    return sums


def score_flicker(sums: np.ndarray) -> dict[str, float | None]:
    """In levels of 255, from what `flicker_of` gives."""
    return {"flicker": share(*sums.sum(1)), "flicker_between_updates": share(*sums[:, 0])}


def stream(renderer: AnyRenderer, camera: Camera, source: EvaluationClip) -> RenderedClip:
    """Renders as the server does: from a cold start, and then conditioned on its own generated history."""
    (states, clip), view = source, View()
    updates = [renderer.render([(view, clip.ticks(states, index), clip.seat)])[0] for index in range(clip.updates)]
    rows = list(map(clip.row, range(clip.length)))
    origins = np.array([camera.origin(states, row, clip.seat) for row in rows])
    truth, generated = clip.frames(), np.concatenate(updates)
    if (scale := generated.shape[1] // truth.shape[1]) > 1:  # The larger tiers of format 1.
        generated = np.stack([np.asarray(Image.fromarray(frame).reduce(scale)) for frame in generated])
    covered = _drawn_part(truth[0]) if camera.spec.traced else np.ones(truth.shape[1:3], bool)
    return RenderedClip(truth, generated, [camera.things(states, row) for row in rows], origins, source, covered)


def _drawn_part(frame: np.ndarray) -> np.ndarray:
    """Format 1 put a black border around the frames of a small game with an adapter."""
    covered = np.zeros(frame.shape[:2], bool)
    left, top, right, bottom = Image.fromarray(frame).getbbox() or (0, 0, frame.shape[1], frame.shape[0])
    covered[top:bottom, left:right] = True
    return covered


class Baselines:
    """What parts of the networks give for an update's true frames."""

    def __init__(self, bundle: Bundle, pipeline: Pipeline) -> None:
        self._pipeline, self._autoencoder = pipeline, load_network(bundle, "codec", pipeline.device)
        self._gain_map = torch.tensor(bundle.parts["renderer"].tensors["gain_map"]).float()

    @torch.inference_mode()
    def scores(self, shown: Sequence[Any], truth: np.ndarray) -> tuple[float, float]:
        """The PSNR through the autoencoder, and of the sprites under one gain map. NaN for what there is none of."""
        pipeline, autoencoder = self._pipeline, self._autoencoder
        reconstructed, lit = [], []
        for first in range(0, len(shown), TICKS_PER_UPDATE):
            update = pipeline.update_from(View(), shown[first : first + TICKS_PER_UPDATE])
            window, sprites = update.window, pipeline.sprite_frames(update)
            if not pipeline.sprites_only:
                example = pack_example(window, autoencoder.stride, list(truth[first:][:TICKS_PER_UPDATE]), sprites)
                latent = autoencoder.encode(unpack_examples([example], pipeline.device))
                decoded = to_windows(autoencoder.decoder(latent), int(autoencoder.points[0]))[0]
                reconstructed.append(lay_over(decoded, window, pipeline.size, sprites).cpu().numpy())
            if sprites:
                gain = enlarged_gain(self._gain_map[pipeline.layout.context(shown[first])[1]], pipeline.size)
                lit.append(np.minimum(np.array(sprites) * gain + 0.5, 255).astype(np.uint8))
        codec, sprites_only = (psnr(np.concatenate(each), truth) if each else np.nan for each in (reconstructed, lit))
        return codec, sprites_only


class PictureScorer:
    """It takes a clip at a time, since they would not all fit in memory."""

    def __init__(
        self, bundle: Bundle, renderer: AnyRenderer, camera: Camera, game: Game | None, clips: Iterable[EvaluationClip]
    ) -> None:
        self._pipeline = renderer if isinstance(renderer, Pipeline) else None
        self._baselines = Baselines(bundle, self._pipeline) if self._pipeline else None
        self._box_of = cache(lambda pose: _entity_box(camera, game, pose)) if game or camera.spec.traced else None
        self._slots = camera.spec.slots
        frames: dict[int, list[np.ndarray]] = {}
        for states, clip in clips:
            frames.setdefault(int(states.environment[clip.tick]), []).append(clip.frame(clip.length // 2))
        self._mean_frames = {environment: np.mean(own, 0, np.float32) for environment, own in frames.items()}
        self._whole, self._boxed, self._frames = list[list[float]](), list[list[float]](), list[float]()
        self._flicker = np.zeros((2, TICKS_PER_UPDATE))

    def add(self, rendered: RenderedClip) -> float:
        """Returns its PSNR."""
        (states, clip), covered, truth = rendered.source, rendered.covered, rendered.truth
        rows, columns = (np.flatnonzero(covered.any(axis)) for axis in (1, 0))
        part = np.s_[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        both = rendered.generated, np.broadcast_to(self._mean_frames[rendered.environment], truth.shape)
        baselines = np.nan, np.nan
        if self._pipeline and self._baselines:
            shown = [self._pipeline.layout.show(states, clip.row(index), clip.seat) for index in range(clip.length)]
            baselines = self._baselines.scores(shown, truth)
        self._whole.append([*(psnr(frames[part], truth[part]) for frames in both), *baselines])
        self._frames += map(psnr, rendered.generated[part], truth[part])
        if self._box_of and (mask := _entity_mask(rendered, self._box_of, self._slots) & covered).any():
            self._boxed.append([psnr(frames[mask], truth[mask]) for frames in both])
        self._flicker += flicker_of(truth[part], rendered.generated[part], rendered.origins)
        return self._whole[-1][0]

    def scores(self) -> dict[str, float | None]:
        return picture_scores(self._whole, self._boxed, self._frames, self._flicker)


def picture_scores(
    whole: Sequence[Sequence[float]], boxed: Sequence[Sequence[float]], frames: Sequence[float], flicker: np.ndarray
) -> dict[str, float | None]:
    """From each clip's PSNR and baselines, over whole frames and in entities' boxes, and each frame's PSNR."""
    means = np.concatenate([np.mean(whole, 0), np.mean(boxed or [[np.nan] * 2], 0)]).tolist()
    scores = {key: None if np.isnan(mean) else mean for key, mean in zip(_MEANS, means, strict=True)}
    return scores | {
        "psnr_worst_frames": float(np.quantile(frames, 0.01)),
        **score_flicker(flicker),
        "clips": len(whole),
    }


def _entity_box(camera: Camera, game: Game | None, pose: int) -> np.ndarray:
    """A tight box [2, 2] around the game's own picture. A look's box holds too much easy ground.

    A game with an adapter cannot give that, so it gets the sizes in its spec, less their margin.
    """
    if game is None:
        return np.array([(1, 1), camera.size[pose] - 1]) - camera.anchor[pose]
    drawn = np.argwhere(game.picture(pose)[..., :3].max(-1) > _VISIBLE)[:, ::-1]
    return np.array([drawn.min(0), drawn.max(0) + 1]) - camera.anchor[pose] if len(drawn) else np.zeros((2, 2), int)


def _entity_mask(rendered: RenderedClip, box_of: Callable[[int], np.ndarray], bodies: int) -> np.ndarray:
    """bool [frames, height, width]. It leaves out effects and shots."""
    mask = np.zeros(rendered.truth.shape[:3], bool)
    for own, things, origin in zip(mask, rendered.things, rendered.origins, strict=True):
        for pose, place in zip(*(each[things.source < bodies + LASTING_PROPS] for each in things[:2]), strict=True):
            (left, top), (right, bottom) = np.maximum(box_of(int(pose)) + place - origin, 0)
            own[top:bottom, left:right] = True
    return mask
