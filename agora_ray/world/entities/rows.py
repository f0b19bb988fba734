"""Keeps each row's short history. Training and play both use these, so the networks see the same in each."""

import numpy as np

from agora_ray.world.entities.schema import ANGLE, Schema, X, Y
from agora_ray.world.state import LONG_AGO

_DRIFT_RATE = 1 / 8


def points(values: np.ndarray) -> np.ndarray:
    """The places in `values` [..., columns], as complex numbers."""
    return values[..., X].astype(float) + 1j * values[..., Y].astype(float)


def wrapped(degrees: np.ndarray) -> np.ndarray:
    return degrees - 360 * np.rint(degrees / 360)


def pressed(schema: Schema, buttons: np.ndarray) -> np.ndarray:
    """Bit masks [...] as bool [..., buttons]."""
    return (buttons[..., None] >> np.arange(len(schema.spec.buttons), dtype=np.uint16)) & 1 == 1


def count_up(timers: np.ndarray, reset: np.ndarray) -> np.ndarray:
    return np.minimum(timers + 1, LONG_AGO) * ~reset


def first_rows(schema: Schema, kind: np.ndarray, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Entities that have no past."""
    rows = np.zeros(len(kind), schema.row)
    rows["kind"], rows["id"], rows["values"] = kind, ids, values
    for name in ("since_child", "since_teleport", "since_press", "since_release"):
        rows[name] = LONG_AGO
    return rows


def children(schema: Schema, parents: np.ndarray, kind: np.ndarray, ids: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`parents` have been advanced. A child remembers how its parent moved and aimed, since it may inherit that."""
    rows = first_rows(schema, kind, ids, values)
    rows["parent"] = parents["id"]
    rows["steps"][:, 1] = parents["steps"][:, 0]
    rows["heading"] = np.where(parents["aim"] != 0, parents["aim"], parents["heading"])
    return rows


def advance(schema: Schema, rows: np.ndarray, values: np.ndarray, bore: np.ndarray, teleport: np.ndarray) -> None:
    """Moves rows on one tick, in place, to new `values`. `teleport` is, by kind, the longest ordinary step."""
    changes = values.astype(float) - rows["values"]
    changes[:, ANGLE] = wrapped(changes[:, ANGLE])
    changes *= values.astype(np.float32) != rows["values"]
    step, steps = points(changes), rows["steps"]
    teleported = np.abs(step) > teleport[rows["kind"]]
    step = np.where(teleported, steps[:, 0], step)
    steps[:, 1:] = steps[:, :-1].copy()
    steps[:, 0] = step
    drift = rows["drift"] + (step - rows["drift"]) * _DRIFT_RATE
    rows["drift"] = drift * (np.abs(drift) > 1e-4 * schema.pixel)  # Or it would decay into slow subnormal numbers.
    rows["values"], rows["changes"] = values, changes
    rows["age"] += 1
    rows["since_change"] = count_up(rows["since_change"], changes != 0)
    rows["since_child"] = count_up(rows["since_child"], bore)
    rows["since_teleport"] = count_up(rows["since_teleport"], teleported)

    is_player = schema.is_player[rows["kind"]]  # Recorded agents have no controls, so steered ones remember none.
    move, buttons = rows["move"] * is_player, rows["buttons"] * is_player
    rows["since_move"] = count_up(rows["since_move"], move != rows["last_move"])
    rows["since_press"] = count_up(rows["since_press"], pressed(schema, buttons & ~rows["last_buttons"]))
    rows["since_release"] = count_up(rows["since_release"], pressed(schema, ~buttons & rows["last_buttons"]))
    rows["heading"] = np.where(move != 0, move, rows["heading"])
    rows["last_move"], rows["last_buttons"] = move, buttons


def advance_timers(timers: np.ndarray, born: tuple[np.ndarray, ...], gone: tuple[np.ndarray, ...]) -> np.ndarray:
    """`timers` [worlds, 2, kinds] count from when one of a kind last appeared, and last went.

    `born` and `gone` are arrays of worlds and of kinds.
    """
    reset = np.zeros(timers.shape, bool)
    reset[:, 0][born], reset[:, 1][gone] = True, True
    return count_up(timers, reset)
