"""A resumable run: takes the stages in turn, and keeps a checkpoint and a playable bundle up to date."""

import copy
import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from agora_ray.bundle import Bundle, load_bundle, save_bundle
from agora_ray.bundle.folder import MANIFEST
from agora_ray.captures.folder import open_captures
from agora_ray.errors import AgoraError
from agora_ray.files import replacing
from agora_ray.inference.networks import load_network, random_networks, to_part
from agora_ray.models.device import fast_dtype, find_device
from agora_ray.models.tiers import Tier, tier_named
from agora_ray.training.lesson import Classroom
from agora_ray.training.optimiser import Optimiser
from agora_ray.training.stages import Stage, budgets, recipe

CHECKPOINT, CHECKPOINT_FORMAT = "checkpoint.safetensors", "1"
_SAVE_SECONDS = 60
_WARM_UP_STEPS = 40
_AVERAGE_EVERY = 8
_LONGEST_AVERAGE = 10_000  # Updates: a decay of 0.9999.


class Run:
    """Goes on from the checkpoint in `out`, or else from the bundle in `out` or `start`, or else from nothing."""

    def __init__(
        self,
        captures: Path,
        out: Path,
        tier: str = "cpu",
        device: str = "auto",
        start: Path | None = None,
        sizes: Tier | None = None,
    ) -> None:
        self.captures, self.out, self.tier, self.device = open_captures(captures), out, tier, find_device(device)
        self.captures.episodes()
        spec, sizes = self.captures.spec, sizes or tier_named(tier)
        self.stages, self.history_dropout = recipe(spec, tier), 0.5
        self.spent: dict[str, float] = {}
        self.updates: Counter[str] = Counter()
        self.finished: set[str] = set()

        if start := out if (out / MANIFEST).exists() else start:
            bundle = load_bundle(start)
            if bundle.spec != spec or bundle.tier != tier:
                raise AgoraError(f"the bundle in {start} has another spec or tier than this run: give a new folder")
            networks = {name: load_network(bundle, name, self.device) for name in bundle.parts}
            self.finished = {stage.name for stage in self.stages}
        else:
            torch.manual_seed(0)
            networks = random_networks(sizes, spec)
        # What is trained, and its moving average, which is what the bundle gets.
        self.networks = nn.ModuleDict(networks).to(self.device)
        self.average = copy.deepcopy(self.networks).requires_grad_(False)
        self._both = nn.ModuleDict({"live": self.networks, "average": self.average})
        if (out / CHECKPOINT).exists():
            self._restore()

    def train(self, seconds: float, only: Collection[str], note: Callable[[str], None]) -> Bundle:
        """Until the stages that change only the parts named, or all stages, have had `seconds` between them."""
        if unknown := set(only) - set(self.networks):
            raise AgoraError(f"{unknown.pop()!r} is not a part: choose from {', '.join(self.networks)}")
        stages = [stage for stage in self.stages if not only or set(stage.parts) <= set(only)]
        allowed = budgets(stages, seconds, self.spent, self.finished)
        if not allowed:
            raise AgoraError("a trained codec and renderer go on together: give --only codec --only renderer")
        self._save()
        for stage in stages:
            left = allowed.get(stage.name, 0) - self.spent.get(stage.name, 0)
            if left > 0.01 and self.updates[stage.name] != stage.updates:
                self._teach(stage, allowed[stage.name], note)
        return load_bundle(self.out)

    def _teach(self, stage: Stage, budget: float, note: Callable[[str], None]) -> None:
        before, began = self.spent.get(stage.name, 0.0), time.monotonic()
        room = Classroom(self.captures, dict(self.networks), self.device, np.random.default_rng(), self.history_dropout)
        lesson = stage.lesson(room)
        optimiser = Optimiser(lesson.modules, stage.rates, fast_dtype(self.device))
        recent: dict[str, list[torch.Tensor]] = defaultdict(list)
        due, steps, spent = before + _SAVE_SECONDS, 0, before
        while spent < budget:
            for _ in range(stage.passes):
                losses = lesson.losses()
                (torch.stack(list(losses.values())).sum() / stage.passes).backward()
                for name, loss in losses.items():
                    recent[name].append(loss.detach())
            steps += 1
            self.updates[stage.name] += 1
            optimiser.step(min(steps / _WARM_UP_STEPS, 1) * (1 if stage.updates else 1 - spent / budget))
            spent = budget if self.updates[stage.name] == stage.updates else before + time.monotonic() - began
            if steps % _AVERAGE_EVERY == 0 or spent >= budget:
                span = min(stage.span * self.updates[stage.name], _LONGEST_AVERAGE)
                self._follow(stage, min(_AVERAGE_EVERY / span, 1))
            if spent >= min(due, budget):
                means = {name: torch.stack(recent.pop(name)).mean().item() for name in list(recent)}
                if not np.isfinite(list(means.values())).all():
                    raise AgoraError(f"the {stage.name} stage diverged; run again to resume from the last checkpoint")
                saved = self.spent[stage.name] = min(spent, budget)
                self.finished |= {stage.name} if spent >= budget else set()
                self._save()
                # A large model takes long to save, and that must stay a small share of the time.
                due = spent + max(_SAVE_SECONDS, 20 * (before + time.monotonic() - began - spent))
                report = ", ".join(f"{name} {value:.5f}" for name, value in means.items())
                note(f"{stage.name}: {saved / 60:.3g} of {budget / 60:.3g} min, {steps} steps; {report}")

    @torch.no_grad()
    def _follow(self, stage: Stage, weight: float) -> None:
        for part in stage.parts:
            for mean, live in zip(self.average[part].parameters(), self.networks[part].parameters(), strict=True):
                mean.lerp_(live, weight)

    def _save(self) -> None:
        progress = json.dumps({"spent": self.spent, "updates": self.updates, "finished": sorted(self.finished)})
        metadata = {"format": CHECKPOINT_FORMAT, "spec": self.captures.spec.id, "progress": progress}
        with replacing(self.out / CHECKPOINT) as draft:
            save_file({key: value.contiguous() for key, value in self._both.state_dict().items()}, draft, metadata)
        parts = {name: to_part(network) for name, network in self.average.items()}
        save_bundle(self.out, self.tier, self.captures.game, self.captures.spec, self.captures.levels, parts)

    def _restore(self) -> None:
        path = self.out / CHECKPOINT
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                for key, wanted in (("format", CHECKPOINT_FORMAT), ("spec", self.captures.spec.id)):
                    if metadata[key] != wanted:
                        raise ValueError(f"it has {key} {metadata[key]}, and this run needs {key} {wanted}")
                self._both.load_state_dict({key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
            progress = json.loads(metadata["progress"])
            self.spent, self.finished = progress["spent"], set(progress["finished"])
            self.updates = Counter(progress["updates"])
        except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
            cause = str(error).splitlines()[0]
            raise AgoraError(
                f"cannot resume from {path} ({cause}): delete it to go on from the bundle alone"
            ) from error
