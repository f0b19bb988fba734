"""Loads the state that a run starts with: from the bundle and checkpoint in its folder, another bundle, or scratch."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from agora_ray import adapter
from agora_ray.bundle import Bundle, load_bundle
from agora_ray.bundle.folder import MANIFEST, ORIGIN, SCRATCH, read_files
from agora_ray.checksums import checksum
from agora_ray.errors import AgoraError
from agora_ray.files import read_manifest
from agora_ray.folders import finish_pending, locked, replacing_together
from agora_ray.inference.networks import load_network, random_networks, to_part
from agora_ray.models.tiers import Tier
from agora_ray.training.checkpoint import (
    CHECKPOINT,
    ORIGINALS,
    Checkpoint,
    Progress,
    TrainingState,
    cannot_resume,
    read_checkpoint,
)
from agora_ray.training.distributed.process_group import ProcessGroup
from agora_ray.training.recipes import Stage
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.spec import WorldSpec
from agora_ray.world.worlds import FORMATS, AnySpec


def load_state(
    out: Path,
    start: Path | None,
    spec: AnySpec,
    tier: str,
    untrained: Callable[[], dict[str, Any]],
    stages: Sequence[Stage],
) -> TrainingState:
    """A part in `out` is what the user plays with, so it wins over a checkpoint that has other weights."""
    finish_pending(out)
    given = load_bundle(start) if start else None
    existing = _load_output(out) if (out / MANIFEST).exists() else None
    for each in filter(None, (existing, given)):
        if each.spec != spec or each.tier != tier:
            raise AgoraError(f"the bundle in {each.path} has another spec or tier than this run: give a new folder")
    checkpoint = read_checkpoint(out / CHECKPOINT, spec) if os.path.lexists(out / CHECKPOINT) else None
    origin = _origin(out, given, existing, checkpoint)

    bundle = existing or given
    cpu = torch.device("cpu")
    live = {name: load_network(bundle, name, cpu) for name in bundle.parts} if bundle else untrained()
    finished = _finished_stages(bundle, live, stages) if bundle and stages else set()
    networks = nn.ModuleDict({"live": nn.ModuleDict(live), "average": nn.ModuleDict(copy.deepcopy(live))})
    if not checkpoint:
        unrecorded = tuple(name for name, part in existing.parts.items() if part.stages is None) if existing else ()
        return TrainingState(networks, Progress(finished=finished), origin, existing, "", unrecorded)

    replaced = tuple(name for name in live if existing and not _same_weights(existing, name, live[name], checkpoint))
    try:
        for prefix in [f"{kind}.{name}" for kind in networks for name in live if name not in replaced]:
            weights = {key: torch.from_numpy(tensor) for key, tensor in checkpoint.weights(f"{prefix}.").items()}
            networks.get_submodule(prefix).load_state_dict(weights)
    except RuntimeError as error:
        raise cannot_resume(out / CHECKPOINT, error) from error
    progress = checkpoint.progress
    if existing:
        # Version 0.1.0 marked stages as finished that never ran, so a stage's parts must confirm it.
        of_replaced = {stage.name for stage in stages if set(stage.parts) & set(replaced)}
        progress.finished = finished & (progress.finished | of_replaced)
    return TrainingState(networks, progress, origin, existing, checkpoint.levels, replaced)


def earlier_game(
    out: Path, start: Path | None, game: adapter.Spec, note: Callable[[str], None], group: ProcessGroup
) -> tuple[EntitySpec | None, Path | None]:
    """The spec of the bundle that a game's run goes on from, if there is one, and `start` if that can be used."""
    finish_pending(out)
    existing = _load_output(out) if (out / MANIFEST).exists() else None
    given = load_bundle(start) if start else None
    for bundle in filter(None, (existing, given)):
        is_old = isinstance(bundle.spec, WorldSpec) and bundle.spec.traced and bundle.spec.name == game.name
        if not is_old and (not isinstance(bundle.spec, EntitySpec) or bundle.spec.game != game):
            raise AgoraError(f"the bundle in {bundle.path} has another spec or tier than this run: give a new folder")
    group.broadcast(0, torch.device("cpu"))  # Every worker must have read the folder before the leader changes it.
    if given and isinstance(given.spec, WorldSpec):
        note(f"{given.path} has format 1, and none of its parts fits today's networks: all start anew")
        given = None
    if existing and isinstance(existing.spec, WorldSpec):
        kept = out / ORIGINALS / existing.id
        note(f"{out} has format 1, and none of its parts fits today's networks: all start anew, and it moves to {kept}")
        if group.is_leader:
            _move_bundle(out, kept)
        existing = None
    group.broadcast(0, torch.device("cpu"))
    found = existing or given
    return (found.spec if found and isinstance(found.spec, EntitySpec) else None), given.path if given else None


def _move_bundle(source: Path, target: Path) -> None:
    """It is whole in its new folder before any of it leaves the old."""
    with locked(source):
        files = read_files(source)
        with locked(target), replacing_together(target) as draft:
            for name, data in files.items():
                (draft / name).write_bytes(data)
        if os.path.lexists(source / CHECKPOINT):
            (source / CHECKPOINT).replace(target / CHECKPOINT)
        for name in files:
            (source / name).unlink()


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
    recorded = read_manifest(out / MANIFEST, *FORMATS).get(ORIGIN) if existing else None
    if recorded == given.id or (recorded is None and checkpoint and _may_descend(given, existing, checkpoint)):
        return given.id
    raise AgoraError(
        f"{out} holds a run that is not known to have started from {given.path}: "
        "leave out --from to go on with that run, or give a new --out"
    )


def _may_descend(given: Bundle, existing: Bundle | None, checkpoint: Checkpoint) -> bool:
    """Version 0.1.0 recorded no origin. A run from a bundle has stages that are finished with no update of its own."""
    progress = checkpoint.progress
    inherited = {name for name in progress.finished if not progress.updates[name]}
    # The simulation and each policy are changed only by the stage of their own name.
    untouched = inherited & (given.parts.keys() - {"codec", "renderer"})
    return bool(inherited) and all(
        checksum(existing.parts[name].tensors, {}) == checksum(given.parts[name].tensors, {})
        for name in untouched
        if existing
    )


def _same_weights(bundle: Bundle, name: str, network: nn.Module, checkpoint: Checkpoint) -> bool:
    """Whether a part is the checkpoint's average, but for the rounding with which parts are saved."""
    average, loaded = checkpoint.weights(f"average.{name}."), network.state_dict()
    if {key: tensor.shape for key, tensor in average.items()} != {key: value.shape for key, value in loaded.items()}:
        return False
    if isinstance(bundle.spec, EntitySpec):
        saved = copy.deepcopy(network)
        saved.load_state_dict({key: torch.tensor(tensor) for key, tensor in average.items()})
        return checksum(to_part(saved).tensors, {}) == checksum(bundle.parts[name].tensors, {})
    for key, tensor in average.items():
        if bundle.parts[name].tensors[key].dtype == np.int8:
            step = max(np.abs(tensor).max() / 127, 1e-4)
            same = np.abs(loaded[key].numpy() - tensor).max() <= step
        else:
            same = np.array_equal(loaded[key].half().numpy(), tensor.astype(np.float16))
        if not same:
            return False
    return True


def seeded_networks(sizes: Tier, spec: WorldSpec) -> dict[str, Any]:
    torch.manual_seed(0)
    return random_networks(sizes, spec)


def _finished_stages(bundle: Bundle, networks: Mapping[str, Any], stages: Sequence[Stage]) -> set[str]:
    """As the parts record them. A part with no record has had a stage if the weights that it trains have changed."""
    had = {name: part.stages for name, part in bundle.parts.items() if part.stages is not None}
    if unrecorded := bundle.parts.keys() - had.keys():
        assert isinstance(bundle.spec, WorldSpec)
        # Every run from scratch has the same seed, so its initial weights can be made again.
        policy = networks[bundle.spec.roles[0]].config if bundle.spec.roles else None
        configs = {name: networks[name].config for name in ("simulation", "codec", "renderer")}
        initial = seeded_networks(Tier(policy=policy, **configs), bundle.spec)  # type: ignore[arg-type]
        for name in unrecorded:
            had[name] = tuple(stage.name for stage in stages if _has_changed(stage, networks[name], initial[name]))
    return {stage.name for stage in stages if all(stage.name in had[name] for name in stage.parts)}


def _has_changed(stage: Stage, network: nn.Module, untrained: nn.Module) -> bool:
    initial = untrained.state_dict()
    for key, weight in network.state_dict().items():
        # The renderer's sprites have a stage to themselves. Their atlas is rounded too coarsely to compare.
        if key.startswith("stamps.") != (stage.name == "stamps") or key == "stamps.atlas":
            continue
        same_shape = key in initial and initial[key].shape == weight.shape
        if not same_shape or not torch.allclose(weight, initial[key], rtol=2e-3, atol=1e-6):
            return True
    return False
