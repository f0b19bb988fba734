"""Checks that players move as their controls say: the right way, at the right time, and at all."""

from collections.abc import Iterator

import numpy as np

from agora_ray.data.diagnostics.notes import Note
from agora_ray.data.diagnostics.table import RowTable
from agora_ray.world.entities.rows import pressed

_MAX_SHIFT = 30  # Ticks, each way.
_MIN_CHANGES = 150  # Of the controls, before finding no effect means that there is none.
_MIN_Z = 5
_MAX_ROWS = 30_000  # Of a kind.


def check_controls(table: RowTable) -> Iterator[Note]:
    schema, notes = table.schema, list[Note]()
    for kind, rows in table.by_kind():
        if schema.is_player[kind] and schema.kinds[kind].steering != "tank":
            rows = rows[table.lives_on[rows]][:_MAX_ROWS]
            notes += list(_shifted(table, rows)) or _flipped(table, rows)
    yield from notes or _without_effect(table)


def _on_screen(table: RowTable, ground: np.ndarray) -> np.ndarray:
    """[rows, 2]: the direction, or 0."""
    screen = np.stack([ground.real, ground.imag], 1) @ table.schema.projection
    length = np.linalg.norm(screen, axis=1, keepdims=True)
    return screen / np.maximum(length, 1e-9) * (np.abs(ground) > 1e-3 * min(table.schema.pixel, 1))[:, None]


def _flipped(table: RowTable, rows: np.ndarray) -> Iterator[Note]:
    held, moved = (
        np.sign(each) * (np.abs(each) > 0.3)
        for each in (_on_screen(table, table.controls["move"][rows]), _on_screen(table, table.step[rows]))
    )
    cure = "it is on the screen, with x to the right and y down. If y goes up in the game, `projection` must say so"
    for axis, name in enumerate(("move_x", "move_y")):
        # Each press has one vote, since its ticks are not independent: a long fall may come during one press of up.
        press = np.cumsum(np.diff(held[:, axis], prepend=0) != 0)
        agreement = held[:, axis] * moved[:, axis]
        votes = np.bincount(press, agreement)
        unasked = np.count_nonzero(moved[held[:, axis] == 0, axis]) > 0.05 * len(rows)
        if (votes < 0).sum() >= (12 if unasked else 3) + 4 * (votes > 0).sum():
            yield table.note(rows[agreement.argmin()], f"players move against {name}: {cure}")
    straight, crossed = (np.abs((held * each).sum(0)) for each in (moved, moved[:, ::-1]))
    if (crossed > 30 + 0.5 * np.abs(held).sum(0)).all() and (straight < 0.3 * crossed).all():
        yield table.note(rows[np.abs(held * moved[:, ::-1]).sum(1).argmax()], "move_x and move_y are swapped")


def _shifted(table: RowTable, rows: np.ndarray) -> Iterator[Note]:
    """Cross-correlates the changes of the move with those of the velocity."""
    pushes, turns = (np.diff(each[rows], prepend=0) * ~table.new[rows] for each in (table.controls["move"], table.step))
    if np.count_nonzero(pushes) < 8 or not turns.any():
        return
    limit = np.quantile(np.abs(turns[turns != 0]), 0.9)  # Or one teleport would outweigh the rest.
    turns *= limit / np.maximum(np.abs(turns), limit)
    scores = np.correlate(np.pad(turns, _MAX_SHIFT), pushes).real / np.linalg.norm(pushes) / np.linalg.norm(turns)
    shift = int(scores.argmax()) - _MAX_SHIFT
    # A game may take a tick to respond.
    if shift not in (0, 1) and scores.max() > max(0.6, 2.5 * np.abs(scores[_MAX_SHIFT : _MAX_SHIFT + 2]).max()):
        order = "before" if shift < 0 else "after"
        yield table.note(
            rows[(turns * np.roll(pushes, shift).conj()).real.argmax()],
            f"players turn {order} their controls do, by {abs(shift)} tick{'s' * (abs(shift) > 1)}: "
            "a tick's controls are what is held from that tick until the next",
        )


def _without_effect(table: RowTable) -> Iterator[Note]:
    """Looks for anything that changes within a few ticks of a control, more often than chance would have it."""
    schema = table.schema
    rows = np.flatnonzero(schema.is_player[table.kind] & table.lives_on)[:_MAX_ROWS]
    held = table.controls[rows]
    if not held["move"].any() and not table.step[rows].any():
        return  # Nobody tried to move, and a button with a cooldown does nothing on most presses.
    directions = [part for name in ("move", "aim") for part in (held[name].real, held[name].imag)]
    signals = np.column_stack([*directions, np.abs(held["move"]), pressed(schema, held["buttons"])])
    pushes = np.sign(np.diff(signals, axis=0, prepend=0).round(3))
    if pushes.any(1).sum() < _MIN_CHANGES:
        return
    responses = [table.changes[rows], np.abs(table.step[rows])]
    for kind in np.unique(table.kind):
        own = np.flatnonzero(table.kind == kind)
        for values in (table.goes[own], *table.changes[own].T):
            responses.append(np.bincount(table.clock[own], values, table.ticks)[table.clock[rows]])
        responses.append(
            np.bincount(table.clock[own] - table.born[own], table.born[own], table.ticks)[table.clock[rows]]
        )
    dug, start = np.zeros(table.ticks), 0
    for each in table.episodes:
        dug[start + each.trajectory.tile_changes[:, 0] - 1] = 1
        start += len(each.trajectory)
    levels = np.column_stack([*responses, dug[table.clock[rows]]]).astype(np.float32)
    effects = np.sign(np.diff(levels, axis=0, prepend=levels[:1]).round(4))
    spread = np.outer(np.linalg.norm(pushes, axis=0), np.linalg.norm(effects, axis=0)) / np.sqrt(len(rows))
    # Rare events are far from normal: one coincidence can be many standard errors.
    needed = np.maximum(_MIN_Z * spread, 5 + 0.05 * np.abs(pushes).sum(0)[:, None])
    if not any((np.abs(np.roll(pushes, delay, 0).T @ effects) > needed).any() for delay in range(_MAX_SHIFT)):
        yield table.note(
            rows[pushes.any(1).argmax()],
            "the controls have no effect on anything in the scenes, so this game cannot be learned as one to play: "
            "check that they reach the game, under the player's id, and that they belong to these ticks",
        )
