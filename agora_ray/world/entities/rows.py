"""Keeps each row's short history. Training and play both use these, so the networks see the same in each."""

from typing import Any, NamedTuple

import numpy as np

from agora_ray.compiling import inlined, jitable, kernel
from agora_ray.world.entities.schema import ANGLE, FIELDS, FRAME, MODE, Schema, X, Y
from agora_ray.world.state import LONG_AGO

SINCE_CHILD, SINCE_TELEPORT, SINCE_MOVE, SINCE_CHANGE = range(4)  # Among a row's timers. The buttons' come last.
_DRIFT_RATE = 1 / 8
_FIELD_BYTES = FIELDS.itemsize


class RowView(NamedTuple):
    """Rows as kernels take them: the same memory three times, in types that do not depend on the game."""

    octets: np.ndarray
    floats: np.ndarray
    shorts: np.ndarray
    columns: int
    buttons: int


def view_rows(rows: np.ndarray) -> RowView:
    """Of a contiguous array with one axis."""
    octets, sizes = rows.view(np.uint8).reshape(len(rows), rows.itemsize), rows.dtype
    return RowView(
        octets, octets.view(np.float32), octets.view(np.int16), *sizes["values"].shape, *sizes["since_press"].shape
    )


@inlined
def fields_of(rows: RowView, index: int) -> Any:
    """A record of `FIELDS`."""
    return rows.octets[index, :_FIELD_BYTES].view(FIELDS)[0]


class RowArrays(NamedTuple):
    values: np.ndarray
    changes: np.ndarray
    timers: np.ndarray


@inlined
def arrays_of(rows: RowView, index: int) -> RowArrays:
    floats, columns = rows.floats[index, _FIELD_BYTES // 4 :], rows.columns
    timers = rows.shorts[index, _FIELD_BYTES // 2 + 4 * columns :][: SINCE_CHANGE + columns + 2 * rows.buttons]
    return RowArrays(floats[:columns], floats[columns : 2 * columns], timers)


def points(values: np.ndarray) -> np.ndarray:
    """The places in `values` [..., columns], as complex numbers."""
    return values[..., X].astype(float) + 1j * values[..., Y].astype(float)


@jitable
def wrapped(degrees: Any) -> Any:
    return degrees - 360 * np.rint(degrees / 360)


def pressed(schema: Schema, buttons: np.ndarray) -> np.ndarray:
    """Bit masks [...] as bool [..., buttons]."""
    return (buttons[..., None] >> np.arange(len(schema.spec.buttons), dtype=np.uint16)) & 1 == 1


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
    values = np.ascontiguousarray(values, np.float32).reshape(len(rows), schema.columns)
    _advance(view_rows(rows), values, bore, teleport, schema.is_player, schema.pixel)


@kernel
def _advance(
    rows: RowView, after: np.ndarray, bore: np.ndarray, teleport: np.ndarray, is_player: np.ndarray, pixel: float
) -> None:
    for index in range(len(after)):
        own, (values, changes, timers) = fields_of(rows, index), arrays_of(rows, index)
        for timer in range(len(timers)):
            timers[timer] = min(timers[timer] + 1, LONG_AGO)
        for column in range(rows.columns):
            change = np.float64(after[index, column]) - values[column]
            values[column], changes[column] = after[index, column], wrapped(change) if column == ANGLE else change
            timers[SINCE_CHANGE + column] *= not changes[column]
        if changes[MODE] or changes[FRAME]:
            own.frame_step = 0 if changes[MODE] else np.sign(changes[FRAME])
        step = complex(changes[X], changes[Y])
        if abs(step) > teleport[own.kind]:
            step, timers[SINCE_TELEPORT] = own.steps[0], 0
        own.steps[0], own.steps[1], own.steps[2] = step, own.steps[0], own.steps[1]
        drift = own.drift + (step - own.drift) * _DRIFT_RATE
        own.drift = drift if abs(drift) > 1e-4 * pixel else 0  # Or it would decay into slow subnormal numbers.
        own.age += 1
        timers[SINCE_CHILD] *= not bore[index]

        # Recorded agents have no controls, so steered ones remember none.
        move, buttons = own.move * is_player[own.kind], own.buttons * is_player[own.kind]
        timers[SINCE_MOVE] *= move == own.last_move
        for button in range(rows.buttons):
            is_held, was_held = np.int64(buttons) >> button & 1, np.int64(own.last_buttons) >> button & 1
            if is_held != was_held:
                timers[SINCE_CHANGE + rows.columns + button + rows.buttons * was_held] = 0
        own.heading, own.last_move, own.last_buttons = move if move != 0 else own.heading, move, buttons


def advance_timers(timers: np.ndarray, born: tuple[np.ndarray, ...], gone: tuple[np.ndarray, ...]) -> np.ndarray:
    """`timers` [worlds, 2, kinds] count from when one of a kind last appeared, and last went.

    `born` and `gone` are arrays of worlds and of kinds.
    """
    reset = np.zeros(timers.shape, bool)
    reset[:, 0][born], reset[:, 1][gone] = True, True
    return np.minimum(timers + 1, LONG_AGO) * ~reset
