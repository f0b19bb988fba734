"""Trains the sprites: a step at a time for a world with rule tables, and a turn at a time for a learned game."""

import copy
from collections.abc import Sequence

import numpy as np

from agora_ray.data.captures.footage import Filmed, Footage
from agora_ray.models.renderer import Renderer
from agora_ray.models.sprite_layer.scene_layout import SceneLayout
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.training.sprite_layer.crops import CropSampler, FrameSet, fit_depths, scored_crops, sprite_error
from agora_ray.training.sprite_layer.estimator import ENTITIES, SpriteEstimator
from agora_ray.training.sprite_layer.light import fit_gain_map, measure_light
from agora_ray.training.sprite_layer.silhouettes import trim_rare_poses
from agora_ray.training.sprite_layer.variants import needs

_CROPS = 4  # In a step.
_VARY_AT = 1, 3, 6  # Times the steps that it takes to fit each pose roughly. Sprites may then get more pictures.
_LEAST_STEPS, _STEPS_A_POSE = 400, 8
_VARY_FRAMES = 800  # For each of those times, so that looking for variants keeps to its share of a run.
LIGHT_AT, _BALANCE_EVERY = 300, 100  # Steps.
_DEPTH_EVERY = 50  # Steps, for each group whose depth is searched.


class SpriteSteps:
    """Fits `live`, and keeps `clean` as what ships. `done` counts the steps that they have had.

    A step cannot be shared out, so with several workers each takes the same ones.
    """

    def __init__(self, live: Sprites, clean: Sprites, frames: Sequence[Filmed], done: int, settled: bool) -> None:
        self._live, self._clean, self.filmed, self._done = live, clean, frames, done
        self._rng, self._errors = np.random.default_rng(done), list[float]()
        self.estimator = SpriteEstimator(live, self._rng, settled)
        self.lay_out()

    def lay_out(self) -> None:
        """Again whenever the layout has changed."""
        self._frames = FrameSet(self._live.layout, self.filmed)
        self.estimator.counts = self._frames.counts
        self._sampler = CropSampler(self._frames, self._rng)

    def __call__(self, rate_scale: float = 1) -> None:
        """It has no learning rate."""
        for crop in self._sampler.sample(_CROPS):
            self._errors.append(float(np.square(self.estimator.errors(crop, fit=True)).mean()))
            self._sampler.report(crop, self._errors[-1])
        self._done += 1
        if self._live.lit and self._done % _BALANCE_EVERY == 0:
            self.estimator.balance(self._frames.regions)
        if self._done == LIGHT_AT and not self._live.lit and (factor := measure_light(self._live, self.filmed)):
            seen = np.flatnonzero(self._frames.counts)
            self.estimator.scale(seen.tolist(), np.full(3, factor))
            for sprites in (self._live, self._clean):
                sprites.lit.fill_(1)
                for index in seen[self._frames.regions[seen] == ENTITIES].tolist():
                    sprites.pictures[index].zero_()  # So far it has been drawing its light too, as a haze.
            self.estimator.restart(seen.tolist())

    def mean_losses(self) -> dict[str, float]:
        """Since the last call. It also brings `clean` up to date."""
        self.estimator.publish(self._clean)
        errors, self._errors = self._errors, []
        return {"pixels": 100 * float(np.mean(errors))}

    def fill_unseen(self) -> None:
        """A pose that no frame showed, and that is still clear, takes the nearest of its look that one did."""
        families, seen = self._live.layout.families, np.flatnonzero(self._frames.counts)
        for pose in np.flatnonzero(self._frames.counts == 0).tolist():
            picture = self._clean.pictures[pose]
            if len(own := seen[families[seen] == families[pose]]) and not picture.any():
                picture.copy_(self._clean.pictures[int(own[np.abs(own - pose).argmin()])])


class SpriteStage:
    def __init__(
        self,
        live: Renderer,
        best: Renderer,
        clips: tuple[Sequence[Footage], Sequence[Footage]],
        done: int,
    ) -> None:
        """`clips` are those to train on, and those that are held out."""
        assert live.sprites and best.sprites and isinstance(live.layout, SceneLayout)
        self._live, self.best, self._renderer, self._layout = live.sprites, best.sprites, best, live.layout
        self.candidate = copy.deepcopy(self._live)
        self._training, self._held_out = ([frame for clip in each for frame in clip] for each in clips)
        self._firsts, self._turns = (
            [clip[0] for clip in clips[0]],
            0,
        )  # The frame after another says little that is new.
        self._steps = SpriteSteps(self._live, self.candidate, self._training, done, done > _LEAST_STEPS)
        self._cut_crops()

    def take_turn(self, steps: int, rate: float, done: int) -> None:
        rough = max(_LEAST_STEPS, _STEPS_A_POSE * len(self._layout.config.poses))
        if reached := [each for each in _VARY_AT if done < each * rough <= done + steps]:
            self._vary(done, _VARY_FRAMES * reached[-1])
        for _ in range(steps):
            self._steps()
        self._steps.mean_losses()
        trim_rare_poses(self._live, self.candidate, self._steps.estimator.counts)
        # Pictures that are still clear would settle into a wrong order, and then grow to fit it.
        for _ in range(steps // _DEPTH_EVERY * (done + steps > len(self._layout.config.poses))):
            self._turns -= 1
            fit_depths(self.candidate, self._training_crops, self._turns % len(self.candidate.depths))
        self._live.depths.copy_(self.candidate.depths)

    def error(self, network: Sprites) -> float:
        crops = self._crops if network is self.candidate else scored_crops(network.layout, self._held_out)
        return sprite_error(network, crops)

    def finish(self) -> None:
        if self.best.lit:
            fit_gain_map(self._renderer, self._firsts)

    def _cut_crops(self) -> None:
        self._crops, self._training_crops = (
            scored_crops(self._layout, each) for each in (self._held_out, self._training)
        )

    def _vary(self, done: int, frames: int) -> None:
        known, order = len(self._live.splits), np.random.default_rng(done).permutation(len(self._firsts))
        first = len(self._live.pictures)
        picked = (self._firsts[index] for index in order[:frames])
        splits, drawn = needs(self.candidate, ((each.shown(), each.pixels()) for each in picked))
        for sprites in (self._live, self.candidate):
            sprites.vary(splits, drawn)
        self._steps.estimator.restart(
            splits[known:, 0].astype(int).tolist() + list(range(first, len(self._live.pictures)))
        )
        self._steps.lay_out()
        self._cut_crops()
