"""Checks that a learned game's states and starts, which come from files or clients, can be simulated and drawn."""

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.world.entities.schema import FRAME, MODE
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import ANY_KIND, EntityState, Starts
from agora_ray.world.entities.trajectory import MAX_FRAME
from agora_ray.world.state import EVENT_TYPES, NONE, SEATS
from agora_ray.world.validation import require


def check_states(spec: EntitySpec, states: EntityState) -> None:
    schema, rows = spec.schema, states.rows
    require(
        "kind", (states.kind >= NONE) & (states.kind < schema.world_kind) & (rows["kind"][:, -1:] == schema.world_kind)
    )
    require("kind", (states.kind == NONE) | (schema.is_player[states.kind] == (np.arange(spec.slots) < SEATS)))
    _check_values(spec, rows["kind"], rows["values"])
    for name in ("changes", "steps", "drift"):
        require(name, np.isfinite(rows[name]))
    for name in ("move", "aim", "last_move", "heading"):
        require(name, np.abs(rows[name]) < 2)
    for name in schema.row.names or ():
        if name.startswith("since") or name in ("id", "age"):
            require(name, rows[name] >= 0)
    for name in ("tick", "event_count", "timers", "next_id", "stage"):
        require(name, getattr(states, name) >= 0)
    require("environment", states.environment == 0)
    require("wishes", (states.wishes >= ANY_KIND) & (states.wishes < schema.world_kind))
    require("last_kinds", (states.last_kinds >= 0) & (states.last_kinds < schema.world_kind))
    require("tiles", states.tiles <= schema.outside_tile)
    require("events", (states.events["type"] >= 0) & (states.events["type"] < len(EVENT_TYPES)))


def _check_values(spec: EntitySpec, kind: np.ndarray, values: np.ndarray) -> None:
    modes = np.array([*(len(each.modes) or 1 for each in spec.kinds), 1])
    require("values", np.abs(values) < 1e15)
    poses = (values[..., MODE] >= 0) & (values[..., MODE] < modes[kind]) & (values[..., FRAME] >= 0)
    require("values", (kind == NONE) | (poses & (values[..., FRAME] <= MAX_FRAME)))


def check_starts(spec: EntitySpec, starts: Starts) -> Starts:
    schema, (counts, kind, values, tiles, typical) = spec.schema, starts
    whole = counts.ndim == 1 and len(counts) and all(each.dtype.kind in "iu" for each in (counts, kind, tiles))
    shapes = [
        (counts.sum(),),
        (counts.sum(), schema.columns),
        (counts.size, *spec.map_shape),
        (schema.world_kind + 1, schema.columns),
    ]
    if (
        not whole
        or [each.shape for each in starts[1:]] != shapes
        or counts.min() < 2
        or counts.max() > spec.slots - SEATS
    ):
        raise AgoraError("the levels do not fit the spec")
    is_last = np.isin(np.arange(len(kind)), np.cumsum(counts) - 1)
    require("kind", (kind >= 0) & (kind <= schema.world_kind) & ((kind == schema.world_kind) == is_last))
    players = np.add.reduceat(schema.is_player[kind], np.cumsum(counts) - counts, dtype=int)
    require("kind", (players >= 1) & (players <= SEATS))
    require("tiles", (tiles >= 0) & (tiles <= schema.outside_tile))
    _check_values(spec, kind, values)
    _check_values(spec, np.arange(len(typical)), typical)
    return starts
