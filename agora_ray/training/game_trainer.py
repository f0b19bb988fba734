"""Trains a game that has an adapter or files. Its stages take turns, and the one that scores worst gets the most."""

import gc
import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np
import torch

from agora_ray.bundle import Bundle, load_bundle
from agora_ray.data.captures.folder import SceneCaptures, is_held_out
from agora_ray.data.captures.footage import scene_footage
from agora_ray.data.transitions.dataset import TickSampler, TransitionDataset
from agora_ray.data.transitions.statistics import fit_spec, measure, pick_starts
from agora_ray.errors import AgoraError
from agora_ray.folders import locked
from agora_ray.inference.networks import picture_networks
from agora_ray.models.device import find_device
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.renderer import Renderer, RendererConfig
from agora_ray.models.tiers import tier_named
from agora_ray.training.checkpoint import Saver, Target
from agora_ray.training.distributed.process_group import SINGLE_PROCESS, ProcessGroup
from agora_ray.training.dynamics.actions import fit_actions
from agora_ray.training.dynamics.examples import examples_of
from agora_ray.training.dynamics.fitting import fit_dynamics
from agora_ray.training.dynamics.imputation import impute_last_steps
from agora_ray.training.dynamics.objective import PhaseData
from agora_ray.training.dynamics.pickups import give_to_nearest
from agora_ray.training.dynamics.stage import PhaseStage
from agora_ray.training.dynamics.tree_search import fit_trees
from agora_ray.training.lighting_stage import LightingStage
from agora_ray.training.resume import earlier_game, load_state
from agora_ray.training.schedule import Schedule
from agora_ray.training.sprite_layer.initial import untrained_sprites
from agora_ray.training.sprite_layer.stage import SpriteStage

if TYPE_CHECKING:
    from agora_ray.training.logger import TrainingLogger

SPRITES, JOINT = "sprites", "joint"
_PARTS = {phase.name.lower(): {"simulation"} for phase in Phase} | {SPRITES: {"renderer"}, JOINT: {"renderer", "codec"}}
_JOINT_SHARE = 0.4  # Of a run, in a game that has light.
_FIRST_STEPS, _TURN_STEPS = 50, 200
_SAMPLE_STEPS = 3000  # That the dynamics take on one sample of a thinned dataset. More would learn its events by heart.
_SAVE_SECONDS, _SAVING_SHARE = 120, 0.1  # Saving calibrates, which in a game of many kinds takes a minute.


class GameStage(Protocol):
    best: Any
    candidate: Any  # What is scored after a turn.

    def take_turn(self, steps: int, rate: float, done: int) -> None: ...

    def error(self, network: Any) -> float:
        """On held-out episodes, where 1 is a trivial guess's."""

    def finish(self) -> None:
        """Readies `best` to be saved."""


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """The moments of weights that seldom get a gradient decay into those, which are slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


class GameTrainer:
    """`live` is what is trained. `best` has each stage's best weights on the held-out episodes, and ships."""

    def __init__(
        self,
        captures: SceneCaptures,
        out: Path,
        note: Callable[[str], None],
        tier: str = "cpu",
        device: str = "auto",
        start: Path | None = None,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        self.out, self.device, self.group, self._note = out, find_device(device), group, note
        self.logger: TrainingLogger | None = None
        self.episodes = captures.load(note)
        self.held_out = is_held_out(len(self.episodes))
        self._schema, self._trajectories = captures.schema, [each.trajectory for each in self.episodes]
        self._sampled = 0  # The dynamics' steps when the dataset was drawn.
        earlier = earlier_game(out, start, captures.spec)
        self._statistics: Statistics = measure(self._schema, self._trajectories)
        self.spec = earlier or fit_spec(self._schema, self._trajectories, self._statistics)

        def untrained() -> dict[str, Any]:
            torch.manual_seed(0)
            # Sprites do nearly all of such a game's picture, so every tier has the small transformer.
            sizes, sprites = tier_named("cpu"), untrained_sprites(self.spec, self.episodes)
            config = RendererConfig(sizes.transformer, sprites=cast(Any, sprites.layout).config)
            pictures = picture_networks(sizes, Renderer(config, self.spec, sprites))
            torch.manual_seed(0)
            dynamics = fit_dynamics(
                tier_named(tier).dynamics, self._schema, self._statistics, self._dataset, self.held_out
            )
            return {"simulation": dynamics} | pictures

        state = load_state(out, start, self.spec, tier, untrained, ())
        state.networks.to(self.device)
        self.progress = state.progress
        self._sampled = self._dynamics_steps()
        self.live = cast(Any, state.networks["live"])
        self.best: Any = state.networks["average"].requires_grad_(False)
        self._statistics = self.live.simulation.statistics
        starts = pick_starts(
            self.spec,
            [each for each, held in zip(self._trajectories, self.held_out, strict=True) if not held]
            or self._trajectories,
        )
        self._saver = Saver(out, Target(captures.game, self.spec, starts), tier, state)

    def train(self, total: float, only: Collection[str], in_steps: bool = False) -> Bundle:
        """Until the stages have had `total` seconds or steps, or none improves. With `only`, no other part changes."""
        used = self.progress.updates if in_steps else self.progress.spent
        names = [name for name, parts in _PARTS.items() if not only or parts <= {*only}]
        self.group.broadcast(0, self.device)  # Every worker must read the folder before the leader writes to it.
        with locked(self.out) if self.group.is_leader else nullcontext(), _without_subnormals():
            if self.group.is_leader:
                self._saver.begin((), self._note)
            first = [name for name in names if name != JOINT]

            def budget() -> float:
                """The sprites find out on the way whether the game has light. Its stage then comes after all others."""
                return total * (1 - _JOINT_SHARE * (JOINT in names and bool(self.best["renderer"].sprites.lit)))

            def had(stages: Collection[str]) -> float:
                return sum(used.get(name, 0) for name in stages)

            if had(first) < budget() and had(names) < total:
                self._take_turns(first, budget, partial(had, first), in_steps)
            if budget() < total and had(names) < total:
                self._take_turns([JOINT], lambda: total - had(first), partial(had, [JOINT]), in_steps)
        self.group.broadcast(0, self.device)  # Waits for the leader's last save.
        return load_bundle(self.out)

    def _take_turns(
        self, names: list[str], total: Callable[[], float], used: Callable[[], float], in_steps: bool
    ) -> None:
        stages = {name: stage for name in names if (stage := self._stage(name))}
        schedule, progress = Schedule(), self.progress
        turn = int(np.clip(total() / (4 * len(stages) + 1) * (1 if in_steps else 60), 1, _TURN_STEPS))
        for entered, stage in stages.items():
            schedule.enter(entered, stage.error(stage.best), progress.updates[entered])
        phases = [name for name in names if "simulation" in _PARTS[name]]
        changed = set(phases)  # Their trees may be new.
        next_save = time.monotonic() + _SAVE_SECONDS
        while used() < total() and (name := schedule.choose()):
            began = time.monotonic()
            if name in phases and self._dynamics_steps() >= self._sampled + _SAMPLE_STEPS and self._dataset.is_thinned:
                self._resample(stages, phases, schedule)
                if name not in stages:
                    continue
            stage = stages[name]
            steps = min(turn, max(progress.updates[name] // 3, _FIRST_STEPS))  # What is random is overfitted soon.
            steps = int(min(steps, math.ceil(total() - used()))) if in_steps else steps
            stage.take_turn(
                steps, schedule.rate(name) * min(1.3 * (1 - used() / total()) + 0.02, 1), progress.updates[name]
            )
            progress.updates[name] += steps
            # Devices and clocks differ, and all workers must take the same turns, so they go by the leader's.
            error = self.group.broadcast(stage.error(stage.candidate), self.device)
            if not np.isfinite(error):
                raise AgoraError(f"the {name} stage diverged; run again to resume from the last checkpoint")
            if schedule.report(name, error, steps):
                stage.best.load_state_dict(stage.candidate.state_dict())
                changed.add(name)
            if name == "motion" and (progress.updates[name] - steps).bit_length() < progress.updates[name].bit_length():
                stage.finish()
                self._impute()
            progress.spent[name] = progress.spent.get(name, 0) + self.group.broadcast(
                time.monotonic() - began, self.device
            )
            del stage  # It holds the dataset, and two may not fit in memory.
            if self.logger:
                self.logger.write(name, progress.updates[name], {"held_out_error": error}, None)
            if self.group.broadcast(time.monotonic() > next_save, self.device):
                began = time.monotonic()
                self._save(stages, schedule, changed, used() / total())
                next_save = time.monotonic() + max(_SAVE_SECONDS, (time.monotonic() - began) / _SAVING_SHARE)
        self._save(stages, schedule, changed, used() / total())
        if used() < total():
            self._note("no stage improves any more, so training stops early: more episodes would help most")

    def _save(self, stages: dict[str, GameStage], schedule: Schedule, changed: set[str], done: float) -> None:
        if self.group.is_leader:
            for name in changed & stages.keys():
                stages[name].finish()
            parts = {part for name in changed for part in _PARTS[name]}
            if "simulation" in parts:
                fit_actions(self.best["simulation"], self._dataset)
            self._saver.save((), parts)
            if self.logger and "renderer" in parts:
                steps = self.progress.updates[SPRITES] + self.progress.updates[JOINT]
                self.logger.write(SPRITES, steps, {}, self.best)
            errors = ", ".join(
                f"{name} {each.error:.3f} after {self.progress.updates[name]}"
                for name, each in schedule.standings.items()
            )
            self._note(f"{min(done, 1):.0%}; held-out errors, where 1 is a trivial guess's, and steps: {errors}")
        changed.clear()

    def _resample(self, stages: dict[str, GameStage], phases: list[str], schedule: Schedule) -> None:
        """Gives the phases other ticks of the same episodes."""
        for name in phases:
            stages.pop(name, None)
        del self._dataset
        gc.collect()
        self._sampled = self._dynamics_steps()
        for name in phases:
            if stage := self._stage(name):
                stages[name], error = stage, self.group.broadcast(stage.error(stage.best), self.device)
                schedule.enter(name, error, self.progress.updates[name])
            else:
                schedule.standings.pop(name, None)

    def _dynamics_steps(self) -> int:
        return sum(self.progress.updates[phase.name.lower()] for phase in Phase)

    @cached_property
    def _ticks(self) -> TickSampler:
        return TickSampler(self._schema, self._statistics, self._trajectories)

    @cached_property
    def _dataset(self) -> TransitionDataset:
        dataset = self._ticks.sample(self._statistics, self._sampled)
        give_to_nearest(self._schema, self._statistics, dataset)
        return dataset

    def _impute(self) -> None:
        impute_last_steps(self.best["simulation"], self._dataset)

    def _stage(self, name: str) -> GameStage | None:
        """None if the game leaves it nothing to learn."""
        seed = [self.progress.updates[name], list(_PARTS).index(name)]
        if name in (SPRITES, JOINT):
            training, held_out = (
                [clip for index in np.flatnonzero(own) for clip in scene_footage(self.spec, self.episodes[index])]
                for own in (~self.held_out, self.held_out)
            )
            clips = training or held_out, held_out or training
            if name == JOINT:
                return LightingStage(self.live, self.best, clips, self.group, seed)
            return SpriteStage(self.live["renderer"], self.best["renderer"], clips, seed[0])
        phase = Phase[name.upper()]
        if phase == Phase.MOTION:
            self._impute()
        examples = examples_of(self._schema, self._statistics, self._dataset, phase)
        live, best = (each["simulation"].phases[phase] for each in (self.live, self.best))
        if live.trees.grown_from[0] != self._dataset.recorded:  # The captures have changed. No step changes a tree.
            trees = fit_trees(self._schema, self.best["simulation"].featurizer, live.laws, examples, self.held_out)
            for network in (live, best):
                network.use(trees)
        data = PhaseData(self.live["simulation"], examples, self.held_out)
        return PhaseStage(live, best, data, self.group, seed) if len(data.training) else None
