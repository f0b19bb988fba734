"""Trains the transformer and the autoencoder of a learned game that has light, a turn at a time."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from agora_ray.data.captures.footage import Footage, updates_of
from agora_ray.models.device import fast_dtype
from agora_ray.training.distributed.process_group import ProcessGroup
from agora_ray.training.objectives.renderer import JointObjective, cold_error
from agora_ray.training.optimizer import Optimizer
from agora_ray.training.recipes import JOINT_RATES
from agora_ray.training.step import TrainStep

_CLIPS_A_LOAD, _SCORED_CLIPS = 8, 24
_WARM_UP_STEPS = 40


class LightingStage:
    def __init__(
        self,
        live: Any,
        best: Any,
        clips: tuple[Sequence[Footage], Sequence[Footage]],
        group: ProcessGroup,
        seed: Sequence[int],
    ) -> None:
        """`clips` are those to train on, and those that are held out. They are lit over the sprites that ship."""
        renderer = best["renderer"]
        self.candidate, self.best = (
            nn.ModuleList([each["renderer"].transformer, each["codec"]]) for each in (live, best)
        )
        training, held_out = ([updates_of(clip, renderer.spec.step_ticks) for clip in each] for each in clips)
        loaders = [training[first:][:_CLIPS_A_LOAD].copy for first in range(0, len(training), _CLIPS_A_LOAD)]
        objective = partial(JointObjective, loaders, renderer, live["renderer"].transformer, live["codec"])
        optimizer = partial(Optimizer, rates=JOINT_RATES, dtype=fast_dtype(renderer.gain_map.device))
        self._step, self._steps = TrainStep(objective, optimizer, group, seed), 0
        sampler = objective(np.random.default_rng(0)).sampler
        scored = [clip[:1] for clip in held_out[:: len(held_out) // _SCORED_CLIPS + 1]]
        self._batch = sampler.batch(sampler.load(lambda: scored))
        frames, sprites, known = self._batch.examples
        self._baseline = float(((frames - sprites).square() * known).mean() / known.mean()) + 1e-8

    def take_turn(self, steps: int, rate: float, done: int) -> None:
        for _ in range(steps):
            self._steps += 1
            self._step(rate * min(self._steps / _WARM_UP_STEPS, 1))
        self._step.mean_losses()

    def error(self, network: Any) -> float:
        """Over that of the sprites alone."""
        return cold_error(self._batch, *network) / self._baseline

    def finish(self) -> None:
        pass
