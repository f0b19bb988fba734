"""Checks entities' ids, angles and health."""

from collections.abc import Iterator

import numpy as np

from agora_ray.data.diagnostics.notes import Note, Severity
from agora_ray.data.diagnostics.table import RowTable
from agora_ray.world.entities.rows import wrapped
from agora_ray.world.entities.schema import ANGLE, HEALTH

_MIN_ROWS = 20


def check_entities(table: RowTable) -> Iterator[Note]:
    kinds = list(table.by_kind())
    nameless = [rows[0] for _, rows in kinds if _ids_change(table, rows)]
    cure = "give each an id that stays the same for as long as it lives"
    if nameless and not table.lives_on[table.kind != table.schema.world_kind].any():
        text = f"no entity keeps its id from one tick to the next, so this game cannot be learned: {cure}"
        yield table.note(nameless[0], text, Severity.FATAL)
    else:
        for row in nameless:
            yield table.note(row, f"ids change on every tick, so no movement can be learned: {cure}")
    for kind, rows in kinds:
        if not table.schema.is_player[kind]:  # A player is often put back at a start.
            yield from _reused_ids(table, kind, rows)
        yield from _angles(table, rows[~np.isnan(table.values[rows, ANGLE])])
        yield from _health(table, kind, rows[~np.isnan(table.values[rows, HEALTH])])


def _ids_change(table: RowTable, rows: np.ndarray) -> bool:
    """A flash also lasts for one tick, but is seldom followed by another."""
    followed = np.isin(table.clock[rows] + 1, table.clock[rows])
    return len(rows) >= _MIN_ROWS and table.lives_on[rows].mean() < 0.1 and followed.mean() > 0.8


def _reused_ids(table: RowTable, kind: int, rows: np.ndarray) -> Iterator[Note]:
    """An id that passes straight to a new entity shows as a jump."""
    schema, step = table.schema, table.step[rows]
    length, (width, height) = np.abs(step), 2 * schema.half_size[kind]
    clear = (np.abs(step.real) > 1.6 * width) | (np.abs(step.imag) > 1.6 * height)  # Of where it was.
    # Its own steps on either side tell a jump from a fast flight.
    usual = np.minimum(np.roll(length, 1), np.roll(length, -1))
    sustained = length[(usual > length / 3) & (length > 0)]
    speed = np.quantile(sustained, 0.99) if len(sustained) else 0
    jumps = clear & (length > np.maximum(4 * usual, 2 * speed))
    # One that wraps round crosses its whole range on an axis, and goes on as before on the other.
    view = np.abs(schema.spec.frame @ schema.unprojection)
    moved = np.abs(table.changes[rows, :2])
    across = moved > 0.85 * np.clip(np.ptp(table.values[rows, :2], axis=0), view / 2, view)
    jumps &= ~(across.any(1) & (across | (moved < 2 * speed + schema.pixel)).all(1))
    if jumps.any():
        first = jumps.argmax()
        yield table.note(
            rows[first] + 1,
            f"it jumps {length[first] / schema.pixel:.0f} pixels in one tick and keeps its id "
            f"(jumps in all: {jumps.sum()}). If the id was reused for a new entity, give each its own. "
            "As it is, this is learned as a teleport, and not as one going and another appearing",
        )


def _angles(table: RowTable, rows: np.ndarray) -> Iterator[Note]:
    degrees = wrapped(table.values[rows, ANGLE])
    if len(np.unique(degrees.round(2))) > 2 and np.abs(degrees).max() < 2 * np.pi + 0.01:
        yield table.note(
            rows[np.abs(degrees).argmax()], "every angle is within 6.3 of 0: give degrees, and not radians"
        )
        return
    rows = rows[~table.new[rows]]
    rows = rows[np.abs(table.step[rows - 1]) > 0.05 * table.schema.pixel]
    facing, heading = np.radians(table.values[rows, ANGLE]), np.angle(table.step[rows - 1])
    # Each direction of travel weighs the same, however long it was kept.
    _, direction, counts = np.unique(np.rint(heading * 8 / np.pi) % 16, return_inverse=True, return_counts=True)
    weights = (counts >= 3)[direction] / counts[direction]
    if weights.sum() < 3.5:
        return
    for fold in (1, 2):  # Doubled angles take driving backwards for driving forwards.
        same, mirrored = (
            np.abs(np.average(np.exp(1j * fold * (heading - sign * facing)), weights=weights)) for sign in (1, -1)
        )
        if mirrored > max(0.75, same + 0.4):
            yield table.note(
                rows[np.abs(np.sin(facing - heading)).argmax()],
                "angles turn the other way round from the way that it moves: they go from +x towards +y, which is "
                "clockwise where y goes down the screen, and counterclockwise where it goes up. Negate them",
            )
            return


def _health(table: RowTable, kind: int, rows: np.ndarray) -> Iterator[Note]:
    health, full = table.values[rows, HEALTH], table.schema.kinds[kind].health
    if len(rows) and full > 1 and health.max() <= 1:
        yield table.note(
            rows[health.argmin()],
            f"health is never over 1, and the spec gives the kind {full}: give it in points and not as a fraction, "
            "or make the kind's `health` 1",
            Severity.MISTAKE if health.min() < 1 else Severity.NOTE,
        )
