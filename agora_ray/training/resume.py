"""Loads the state that a run starts with: from the bundle and checkpoint in its folder, another bundle, or scratch."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from agora_ray import adapter
from agora_ray.bundle import Bundle, load_bundle
from agora_ray.bundle.folder import LEVELS, MANIFEST, ORIGIN, SCRATCH, file_of, part_names
from agora_ray.checksums import checksum
from agora_ray.errors import AgoraError
from agora_ray.files import read_manifest
from agora_ray.folders import finish_pending
from agora_ray.inference.networks import load_network, load_weights, random_networks, rounded
from agora_ray.models.simulation import Simulation, SimulationConfig
from agora_ray.models.tiers import Tier
from agora_ray.training.checkpoint import (
    CHECKPOINT,
    PICTURE_PARTS,
    Checkpoint,
    Progress,
    TrainingState,
    cannot_resume,
    read_checkpoint,
)
from agora_ray.training.recipes import STAMPS, Stage
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.spec import WorldSpec
from agora_ray.world.view import Viewport
from agora_ray.world.worlds import FORMAT, FORMATS, AnySpec

# At the `cpu` tier. A checkpoint whose bundle has gone does not say its sizes.
_FORMAT_1_SIMULATION = SimulationConfig(width=96, layers=2, heads=2, mlp_width=192, head_width=64)


def load_state(
    out: Path,
    start: Path | None,
    spec: AnySpec,
    tier: str,
    untrained: Callable[[], dict[str, Any]],
    stages: Sequence[Stage],
    viewport: Viewport | None = None,
) -> TrainingState:
    """A part in `out` is what the user plays with, so it wins over a checkpoint that has other weights."""
    finish_pending(out)
    given = load_bundle(start) if start else None
    existing = _load_output(out) if (out / MANIFEST).exists() else None
    outdated, notice = _outdated_files(out, existing), ""
    if isinstance(spec, EntitySpec):  # Format 1 fitted rule tables to such a game.
        first = existing or given
        existing, given = (each if each and each.format == FORMAT else None for each in (existing, given))
        if first and not (existing or given):
            notice = f"{first.path} has format 1, and none of its parts fits today's networks: all start anew"
    elif given and isinstance(given.spec, WorldSpec):  # No network's shape depends on the size of the map.
        given = replace(given, spec=replace(given.spec, map_size=spec.map_size, large=spec.large))
    for each in filter(None, (existing, given)):
        if each.spec != spec or each.tier != tier:
            raise AgoraError(f"the bundle in {each.path} has another spec or tier than this run: give a new folder")
        if viewport and each.format == FORMAT and each.viewport != viewport:
            raise AgoraError(
                f"the bundle in {each.path} has frames of another size than these captures: give a new folder"
            )
    checkpoint = None
    if os.path.lexists(out / CHECKPOINT) and (existing or not outdated):
        checkpoint = read_checkpoint(out / CHECKPOINT, spec)
    if checkpoint and checkpoint.format == 1 and not outdated:
        # Without their manifest, the parts beside it are taken to be as old as it is.
        beside = () if existing else map(file_of, part_names(spec))
        outdated = CHECKPOINT, *(name for name in beside if (out / name).is_file())
    origin = _origin(out, given, existing, checkpoint) or _recorded_origin(out)

    bundle, cpu = existing or given, torch.device("cpu")
    from_bundle, from_checkpoint = (_usable_parts(each, spec) for each in (bundle, checkpoint))
    if (from_bundle or from_checkpoint) and PICTURE_PARTS[0] not in from_bundle + from_checkpoint:
        source = bundle.path if bundle else out / CHECKPOINT
        notice = f"{source} has format 1: its {' and '.join(PICTURE_PARTS)} start anew, and the other parts go on"
    live = {} if from_bundle == part_names(spec) else untrained()
    if checkpoint and checkpoint.format == 1 and not from_bundle and not live["simulation"].config.heads:
        live["simulation"] = Simulation(_FORMAT_1_SIMULATION, cast(WorldSpec, spec))
    live |= {name: load_network(bundle, name, cpu) for name in from_bundle} if bundle else {}
    finished = _finished_stages(bundle, live, _stages_of(from_bundle, stages)) if bundle and stages else set()
    networks = nn.ModuleDict({"live": nn.ModuleDict(live), "average": nn.ModuleDict(copy.deepcopy(live))})
    state = TrainingState(networks, Progress(finished=finished), origin, existing, "", (), outdated, notice)
    if not checkpoint:
        parts = existing.parts if existing else {}
        return replace(state, replaced=tuple(name for name, part in parts.items() if part.stages is None))

    replaced = tuple(name for name in from_bundle if existing and not _same_weights(existing, name, checkpoint))
    try:
        for prefix in [f"{kind}.{name}" for kind in networks for name in from_checkpoint if name not in replaced]:
            load_weights(networks.get_submodule(prefix), checkpoint.weights(f"{prefix}."))
    except (RuntimeError, LookupError, ValueError, TypeError) as error:
        raise cannot_resume(out / CHECKPOINT, error) from error
    progress = checkpoint.progress
    if checkpoint.format == 1:
        progress = _progress_of({stage.name for stage in _stages_of(from_checkpoint, stages)}, progress)
    if existing:
        # Version 0.1.0 marked stages as finished that never ran, so a stage's parts must confirm it.
        of_replaced = {stage.name for stage in stages if set(stage.parts) & set(replaced)}
        unconfirmed = {stage.name for stage in _stages_of(from_bundle, stages)} - finished
        progress.finished = (progress.finished | of_replaced) - unconfirmed
    return replace(state, progress=progress, checkpoint_levels=checkpoint.levels, replaced=replaced)


def _outdated_files(out: Path, existing: Bundle | None) -> tuple[str, ...]:
    """Those of a bundle of format 1, with the checkpoint beside it."""
    if not existing or existing.format == FORMAT:
        return ()
    names = MANIFEST, CHECKPOINT, *map(file_of, (LEVELS, *existing.parts))
    return tuple(name for name in names if (out / name).is_file())


def _usable_parts(source: Bundle | Checkpoint | None, spec: AnySpec) -> tuple[str, ...]:
    return tuple(name for name in part_names(spec) if source and (source.format == FORMAT or name not in PICTURE_PARTS))


def _stages_of(parts: Collection[str], stages: Sequence[Stage]) -> list[Stage]:
    return [stage for stage in stages if set(stage.parts) <= set(parts)]


def _progress_of(stages: set[str], progress: Progress) -> Progress:
    spent = {name: seconds for name, seconds in progress.spent.items() if name in stages}
    updates = Counter({name: steps for name, steps in progress.updates.items() if name in stages})
    return Progress(spent, updates, progress.finished & stages)


def earlier_game(out: Path, start: Path | None, game: adapter.Spec) -> EntitySpec | None:
    """The spec of the bundle that a game's run goes on from, if there is one."""
    finish_pending(out)
    existing = _load_output(out) if (out / MANIFEST).exists() else None
    bundles = list(filter(None, (existing, load_bundle(start) if start else None)))
    for bundle in bundles:
        is_old = bundle.format == 1 and isinstance(bundle.spec, WorldSpec) and bundle.spec.traced
        if not (bundle.spec.name == game.name if is_old else getattr(bundle.spec, "game", None) == game):
            raise AgoraError(f"the bundle in {bundle.path} has another spec or tier than this run: give a new folder")
    return next((bundle.spec for bundle in bundles if isinstance(bundle.spec, EntitySpec)), None)


def _load_output(out: Path) -> Bundle:
    try:
        return load_bundle(out)
    except AgoraError as error:
        if not (out / CHECKPOINT).exists():
            raise
        cure = f"If it is this run's, delete {MANIFEST} and any damaged file, and the checkpoint gives them back."
        raise AgoraError(f"cannot go on with the bundle {out}: {error.__cause__}. {cure}") from error


def _origin(out: Path, given: Bundle | None, existing: Bundle | None, checkpoint: Checkpoint | None) -> str | None:
    """Refuses a `--from` that the run in `out` did not start from. The same command, run again, passes."""
    if given is None:
        return None if existing else SCRATCH
    if existing and existing.path == given.path:
        return None
    if (existing and existing.id == given.id) or (not existing and not checkpoint):
        return given.id
    recorded = _recorded_origin(out) if existing else None
    if recorded == given.id or (recorded is None and checkpoint and _may_descend(given, existing, checkpoint)):
        return given.id
    raise AgoraError(
        f"{out} holds a run that is not known to have started from {given.path}: "
        "leave out --from to go on with that run, or give a new --out"
    )


def _recorded_origin(out: Path) -> str | None:
    return read_manifest(out / MANIFEST, *FORMATS).get(ORIGIN)


def _may_descend(given: Bundle, existing: Bundle | None, checkpoint: Checkpoint) -> bool:
    """Version 0.1.0 recorded no origin. A run from a bundle has stages that are finished with no update of its own."""
    progress = checkpoint.progress
    inherited = {name for name in progress.finished if not progress.updates[name]}
    # The simulation and each policy are changed only by the stage of their own name.
    untouched = inherited & (given.parts.keys() - set(PICTURE_PARTS))
    return bool(inherited) and all(
        checksum(existing.parts[name].tensors, {}) == checksum(given.parts[name].tensors, {})
        for name in untouched
        if existing
    )


def _same_weights(bundle: Bundle, name: str, checkpoint: Checkpoint) -> bool:
    """Whether a part is the checkpoint's average, but for the rounding with which parts are saved."""
    average, part = checkpoint.weights(f"average.{name}."), bundle.parts[name].tensors
    if part.keys() < average.keys() or not average:
        return False
    ours, theirs = rounded(average), rounded({key: part.get(key, np.zeros(0)) for key in average})
    return all(np.array_equal(ours[key], theirs[key]) for key in ours)


def seeded_networks(sizes: Tier, spec: WorldSpec, viewport: Viewport) -> dict[str, Any]:
    torch.manual_seed(0)
    return random_networks(sizes, spec, viewport)


def _finished_stages(bundle: Bundle, networks: Mapping[str, Any], stages: Sequence[Stage]) -> set[str]:
    """As the parts record them. A part with no record has had a stage if the weights that it trains have changed."""
    had = {name: part.stages for name, part in bundle.parts.items() if part.stages is not None}
    if unrecorded := bundle.parts.keys() - had.keys():
        assert isinstance(bundle.spec, WorldSpec)
        # Every run from scratch has the same seed, so its initial weights can be made again.
        policy = networks[bundle.spec.roles[0]].config if bundle.spec.roles else None
        renderer = networks["renderer"].config
        sizes = Tier(networks["simulation"].config, policy, networks["codec"].config, renderer.transformer)  # type: ignore[arg-type]
        initial = seeded_networks(replace(sizes, with_sprites=renderer.with_sprites), bundle.spec, renderer.viewport)
        for name in unrecorded:
            had[name] = tuple(stage.name for stage in stages if _has_changed(stage, networks[name], initial[name]))
    return {stage.name for stage in stages if all(stage.name in had[name] for name in stage.parts)}


def _has_changed(stage: Stage, network: nn.Module, untrained: nn.Module) -> bool:
    initial = untrained.state_dict()
    for key, weight in network.state_dict().items():
        if key.startswith(("sprites.", "gain_map")) != (stage.name == STAMPS):  # They have a stage to themselves.
            continue
        same_shape = key in initial and initial[key].shape == weight.shape
        if not same_shape or not torch.allclose(weight, initial[key], rtol=2e-3, atol=1e-6):
            return True
    return False
