"""The two kinds of world behind one interface: those with rule tables, as Cinderkeep has, and those learned whole."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.validation import build
from agora_ray.world import levels as rule_levels
from agora_ray.world import state as rule_state
from agora_ray.world import validation as rule_validation
from agora_ray.world.entities import state as entity_state
from agora_ray.world.entities import validation as entity_validation
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState, Starts
from agora_ray.world.records import concatenate
from agora_ray.world.rules import Rules
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State

AnySpec: TypeAlias = WorldSpec | EntitySpec
AnyState: TypeAlias = State | EntityState
AnyRules: TypeAlias = Rules | EntityRules
AnyLevels: TypeAlias = Sequence[rule_levels.Level] | Starts
FORMATS = (1, 2)  # Of the files that hold a spec.
FORMAT = FORMATS[-1]


def spec_entries(spec: AnySpec) -> dict[str, Any]:
    """What a file's manifest says of its world, with the oldest format that can hold it."""
    # A bundle's id covers its manifest, so fields that came after format 1 are written only where they are set.
    entries = {key: value for key, value in dataclasses.asdict(spec).items() if value or key not in ("credit", "large")}
    return {"format": 2 if isinstance(spec, EntitySpec) else 1, "spec": entries}


def read_spec(manifest: Mapping[str, Any]) -> AnySpec:
    entries = build(dict, manifest.get("spec"), "spec")
    shape: Any = EntitySpec if manifest["format"] == FORMAT and "game" in entries else WorldSpec
    return build(shape, entries, "spec")


def rules_of(spec: AnySpec, levels: Any) -> AnyRules:
    return EntityRules(spec, levels) if isinstance(spec, EntitySpec) else Rules(spec, levels)


def empty_state(spec: AnySpec, count: int = 1) -> AnyState:
    return EntityState.empty(spec, count) if isinstance(spec, EntitySpec) else State.empty(spec, count)


def layout(spec: AnySpec) -> np.dtype:
    return entity_state.layout(spec) if isinstance(spec, EntitySpec) else rule_state.layout(spec)


def state_from_bytes(spec: AnySpec, data: bytes) -> AnyState:
    records = np.frombuffer(bytearray(data), layout(spec))
    return EntityState(records) if isinstance(spec, EntitySpec) else State(records)


def join_states(states: Sequence[AnyState]) -> AnyState:
    return type(states[0])(concatenate([state.records for state in states]))


def check_states(spec: AnySpec, states: Any) -> None:
    """For states from files or clients, which must be fit to simulate and draw."""
    check = entity_validation.check_states if isinstance(spec, EntitySpec) else rule_validation.check_states
    check(spec, states)  # type: ignore[arg-type]


def pack_levels(levels: AnyLevels) -> dict[str, np.ndarray]:
    return levels._asdict() if isinstance(levels, Starts) else rule_levels.pack_levels(levels)


def unpack_levels(spec: AnySpec, arrays: Mapping[str, np.ndarray]) -> AnyLevels:
    if isinstance(spec, WorldSpec):
        return rule_levels.unpack_levels(spec, arrays)
    if arrays.keys() != set(Starts._fields):
        raise AgoraError(f"the levels need the arrays {', '.join(Starts._fields)}")
    return entity_validation.check_starts(spec, Starts(**arrays))
