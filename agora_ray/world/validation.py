"""Checks that states from files or clients can be simulated and drawn."""

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.world.spec import MAX_COUNT, WorldSpec
from agora_ray.world.state import EVENT_TYPES, LONG_AGO, NONE, State
from agora_ray.world.tables import tables


def check_states(spec: WorldSpec, states: State) -> None:
    """Every field that indexes a table must lie within it."""
    ranges = {
        "kind": (NONE, len(spec.kinds)),
        "shot_kind": (NONE, len(spec.shots)),
        "prop_kind": (NONE, len(spec.props)),
        "environment": (0, len(spec.environments)),
        "tiles": (0, len(spec.tiles)),
        "facing": (0, spec.facings),
        "action": (NONE, len(spec.buttons)),
        "shot_owner": (NONE, spec.slots),
        **dict.fromkeys(("mode", "past_modes"), (0, len(spec.modes))),
        **dict.fromkeys(("tick", "event_count"), (0, 2**31)),
        **dict.fromkeys(("mode_age", "hurt_age", "shot_age", "prop_age"), (0, LONG_AGO + 1)),
        **dict.fromkeys(("health", "wait", "cooldown"), (0, MAX_COUNT + 1)),
    }
    for name, (low, high) in ranges.items():
        require(name, (low <= getattr(states, name)) & (getattr(states, name) < high))
    for name in ("move", "aim", "shot_heading"):
        require(name, np.abs(getattr(states, name)) < 2)
    require("present", ~states.present | (states.kind != NONE))
    require("events", (states.events["type"] >= 0) & (states.events["type"] < len(EVENT_TYPES)))
    prop_facings = tables(spec).look_facings[tables(spec).prop_look[states.prop_kind]]
    require("prop_facing", (states.prop_kind == NONE) | (states.prop_facing < prop_facings))


def require(field: str, valid: np.ndarray) -> None:
    if not valid.all():
        raise AgoraError(f"its {field!r} is out of range")
