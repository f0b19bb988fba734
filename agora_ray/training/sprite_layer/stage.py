"""Trains the sprites, a turn at a time."""

import copy
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from agora_ray.data.captures.scenes import SceneEpisode
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.training.distributed.process_group import ProcessGroup
from agora_ray.training.sprite_layer.objective import (
    FrameSet,
    SpriteLayerObjective,
    SpriteOptimizer,
    fit_depths,
    scored_crops,
    sprite_error,
)
from agora_ray.training.sprite_layer.variants import needs
from agora_ray.training.step import TrainStep

_VARY_AT = 1, 3, 9  # Times the steps that it takes to fit each pose roughly. Sprites may then get more pictures.
_LEAST_STEPS, _STEPS_A_POSE = 400, 8
_VARY_FRAMES = 800
_DEPTH_EVERY = 50  # Steps, for each group whose depth is searched.


class SpriteStage:
    def __init__(
        self,
        live: Sprites,
        best: Sprites,
        episodes: Sequence[SceneEpisode],
        is_held_out: np.ndarray,
        group: ProcessGroup,
        seed: Sequence[int],
    ) -> None:
        self._live, self.best, self._group = live, best, group
        self.candidate = copy.deepcopy(self._live)
        self._optimizer = SpriteOptimizer(self._live, self.candidate)
        training, held_out = (
            [(episodes[index], frame) for index in np.flatnonzero(own) for frame in episodes[index].frames]
            for own in (~is_held_out, is_held_out)
        )
        self._training, self._held_out, self._turns = training or held_out, held_out or training, 0
        self._lay_out(seed)

    def take_turn(self, steps: int, rate: float, done: int) -> None:
        rough = max(_LEAST_STEPS, _STEPS_A_POSE * len(self._live.config.poses))
        if any(done < each * rough <= done + steps for each in _VARY_AT):
            self._vary(done)
        for _ in range(steps):
            self._step(rate)
        self._step.mean_losses()
        for _ in range(steps // _DEPTH_EVERY):
            self._turns -= 1
            fit_depths(self.candidate, self._training_crops, self._turns % len(self.candidate.depths))
        self._live.depths.copy_(self.candidate.depths)

    def error(self, network: Sprites) -> float:
        crops = self._crops if network is self.candidate else scored_crops(network.layout, self._held_out)
        return sprite_error(network, crops)

    def finish(self) -> None:
        pass

    def _lay_out(self, seed: Sequence[int]) -> None:
        layout = self._live.layout
        self._crops, self._training_crops = (scored_crops(layout, each) for each in (self._held_out, self._training))
        objective = partial(SpriteLayerObjective, FrameSet(layout, self._training), self._live)
        self._step = TrainStep(objective, lambda _: self._optimizer, self._group, seed)

    def _vary(self, done: int) -> None:
        spec, known = self._live.layout.spec, len(self._live.splits)
        # The frame after another says little that is new.
        frames = self._training[:1] + [
            (episode, frame)
            for (earlier, before), (episode, frame) in pairwise(self._training)
            if episode is not earlier or before.tick != frame.tick - 1
        ]
        picked = (frames[index] for index in np.random.default_rng(done).permutation(len(frames))[:_VARY_FRAMES])
        splits, drawn = needs(
            self.candidate, ((each.shown(spec, frame), frame.pixels(spec.view)) for each, frame in picked)
        )
        for sprites in (self._live, self.candidate):
            sprites.vary(splits, drawn)
        self._optimizer.restart(splits[known:, 0].astype(int).tolist())
        self._lay_out([done])
