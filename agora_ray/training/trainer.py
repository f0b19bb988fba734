"""Trains a game with rule tables. It runs a recipe's stages in turn, and saves a playable bundle as it goes."""

import gc
import time
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import nn

from agora_ray.bundle import Bundle, load_bundle
from agora_ray.data.captures.folder import Captures, open_captures
from agora_ray.errors import AgoraError
from agora_ray.folders import locked
from agora_ray.models.device import fast_dtype, find_device
from agora_ray.models.tiers import Tier, tier_named
from agora_ray.training.checkpoint import Saver, Target
from agora_ray.training.datasets.footage import sprite_frames
from agora_ray.training.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from agora_ray.training.objectives.base import TrainingContext
from agora_ray.training.optimizer import Optimizer
from agora_ray.training.recipes import STAMPS, Stage, budgets, recipe
from agora_ray.training.resume import load_state, seeded_networks
from agora_ray.training.sprite_layer.light import fit_gain_map
from agora_ray.training.sprite_layer.stage import SpriteSteps
from agora_ray.training.step import TrainStep

if TYPE_CHECKING:
    from agora_ray.training.logger import TrainingLogger

_SAVE_SECONDS = 60
_WARM_UP_STEPS = 40
_AVERAGE_EVERY = 8  # Steps between updates of the weights' moving average.
_LONGEST_AVERAGE = 10_000  # Steps, which is a decay of 0.9999.


class Trainer:
    """Resumes from what is in `out`, or else starts from the bundle in `start`, or else from scratch."""

    def __init__(
        self,
        captures: Path,
        out: Path,
        tier: str = "cpu",
        device: str = "auto",
        start: Path | None = None,
        sizes: Tier | None = None,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        opened = open_captures(captures)
        assert isinstance(opened, Captures)
        self.captures = opened
        _ = self.captures.filmed  # Refuses captures without frames before any time is spent.
        self.out, self.device, self.group = out, find_device(device), group
        sizes = sizes or tier_named(tier)
        self.stages = recipe(self.captures.spec, tier, sizes)
        self.logger: TrainingLogger | None = None

        untrained = partial(seeded_networks, sizes, self.captures.spec, self.captures.viewport)
        state = load_state(out, start, self.captures.spec, tier, untrained, self.stages, self.captures.viewport)
        self._saver = Saver(out, Target(self.captures.game, self.captures.spec, self.captures.levels), tier, state)
        self.progress = state.progress
        state.networks.to(self.device)
        self.networks = cast(nn.ModuleDict, state.networks["live"])
        self.average = cast(nn.ModuleDict, state.networks["average"]).requires_grad_(False)
        self.context = TrainingContext(self.captures, dict(self.networks), dict(self.average), self.device)

    def train(self, total: float, only: Collection[str], note: Callable[[str], None], in_steps: bool = False) -> Bundle:
        """Trains until the stages have had `total` seconds or steps. With `only`, no other part is changed."""
        stages = [stage for stage in self.stages if not only or set(stage.parts) <= set(only)]
        used = self._used(in_steps)
        allowed = budgets(stages, total, used, self.progress.finished)
        if not allowed:
            raise AgoraError("a trained codec and renderer go on together: give --only codec --only renderer")
        self.group.broadcast(0, self.device)  # Every worker must read the folder before the leader writes to it.
        left = {name: max(budget - used.get(name, 0), 0) for name, budget in allowed.items()}
        with locked(self.out) if self.group.is_leader else nullcontext():
            if self.group.is_leader:
                self._saver.begin(self.stages, note)
            for stage in stages:
                if left.pop(stage.name, 0) > 0.01 and self.progress.updates[stage.name] != stage.max_steps:
                    self._run_stage(stage, allowed[stage.name], sum(left.values()), in_steps, note)
                    if any(left.values()):
                        gc.collect()  # Its objective may hold a gigabyte of frames in a reference cycle.
        self.group.broadcast(0, self.device)  # Waits for the leader's last save.
        return load_bundle(self.out)

    def _used(self, in_steps: bool) -> Mapping[str, float]:
        """A live view of each stage's steps or seconds."""
        return self.progress.updates if in_steps else self.progress.spent

    def _run_stage(
        self, stage: Stage, budget: float, later_budget: float, in_steps: bool, note: Callable[[str], None]
    ) -> None:
        name, progress, used = stage.name, self.progress, self._used(in_steps)
        step = self._step_of(stage)
        began = time.monotonic() - progress.spent.get(name, 0.0)
        next_save = progress.spent.get(name, 0.0) + _SAVE_SECONDS
        done = used.get(name, 0) / budget
        steps = 0
        while done < 1:
            steps += 1
            warm_up = min(steps / _WARM_UP_STEPS, 1)
            step(warm_up if stage.max_steps else warm_up * (1 - done))
            progress.updates[name] += 1
            # Clocks differ, and all workers must take the same steps, so they go by the leader's.
            seconds = progress.spent[name] = self.group.broadcast(time.monotonic() - began, self.device)
            done = 1 if progress.updates[name] == stage.max_steps else min(used[name] / budget, 1)
            if stage.objective and (steps % _AVERAGE_EVERY == 0 or done == 1):
                self._update_average(stage)
            if done < 1 and seconds < next_save:
                continue

            save_began = time.monotonic()
            losses = step.mean_losses()
            if not np.isfinite(list(losses.values())).all():
                raise AgoraError(f"the {name} stage diverged; run again to resume from the last checkpoint")
            if done == 1:
                progress.finished.add(name)
                if isinstance(step, SpriteSteps):
                    step.fill_unseen()
                    fit_gain_map(self.context.average["renderer"], step.filmed)
                if not in_steps:  # If the last step overran, the later stages must not pay for it.
                    progress.spent[name] = budget
            if self.group.is_leader:
                self._saver.save(self.stages, stage.parts)
                seconds_left = (budget * (1 - done) + later_budget) * seconds / used[name]
                if self.logger:
                    changes_frames = {"codec", "renderer"} & set(stage.parts)
                    self.logger.write(name, progress.updates[name], losses, self.average if changes_frames else None)
                listed = ", ".join(f"{key} {value:.5f}" for key, value in losses.items())
                so_far = f"{done:.0%} after {seconds / 60:.3g} min, {progress.updates[name]} steps"
                note(f"{name}: {so_far}; {listed}; about {seconds_left / 60:.0f} min left in all")
            # A large model is slow to save, and saving must stay a small share of the time.
            save_seconds = self.group.broadcast(time.monotonic() - save_began, self.device)
            next_save = seconds + max(_SAVE_SECONDS, 20 * save_seconds)

    def _step_of(self, stage: Stage) -> TrainStep | SpriteSteps:
        if not (objective := stage.objective):
            live, shipped = (each["renderer"].sprites for each in (self.context.networks, self.context.average))
            frames, done = sprite_frames(self.captures, live.layout), self.progress.updates[STAMPS]
            return SpriteSteps(live, shipped, frames, done, settled=STAMPS in self.progress.finished or done > 0)
        return TrainStep(
            lambda rng: objective(replace(self.context, rng=rng)),
            lambda modules: Optimizer(modules, stage.rates, fast_dtype(self.device)),
            self.group,
            self._seed(stage),
            stage.accumulation,
        )

    def _seed(self, stage: Stage) -> list[int]:
        """It depends on the weights, so that a run from a trained bundle does not repeat that bundle's batches."""
        weight = next(_trained(self.networks[stage.parts[0]]).parameters()).detach().cpu().numpy()
        return [self.progress.updates[stage.name], self.stages.index(stage), zlib.crc32(weight.tobytes())]

    @torch.no_grad()
    def _update_average(self, stage: Stage) -> None:
        horizon = min(stage.average_span * self.progress.updates[stage.name], _LONGEST_AVERAGE)
        for part in stage.parts:
            means, lives = (_trained(each[part]).parameters() for each in (self.average, self.networks))
            for mean, live in zip(means, lives, strict=True):
                mean.lerp_(live, min(_AVERAGE_EVERY / horizon, 1))


def _trained(network: Any) -> nn.Module:
    """What gradients train of a part."""
    return getattr(network, "transformer", network)
