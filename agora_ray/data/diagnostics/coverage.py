"""Checks that the episodes hold enough of the game to learn it from."""

from collections.abc import Iterator

import numpy as np

from agora_ray.data.diagnostics.notes import Note, Severity
from agora_ray.data.diagnostics.table import RowTable
from agora_ray.world.entities.schema import HEALTH

_MIN_CASES = 10
_AMPLE_TICKS, _AMPLE_EPISODES = 20_000, 20  # In less, most events are few, and naming them would not help.
_CURE = "record more, or play so that it happens: an adapter may have `bots`"


def check_coverage(table: RowTable, whole: bool, map_replaced: bool) -> Iterator[Note]:
    """`whole` says that the table has all of the episodes. `map_replaced` says that recording saw a new map."""
    schema = table.schema
    first_player = schema.is_player[table.kind].argmax()
    if table.tick.max() <= 1:
        text = "every episode ends after one tick, so this game cannot be learned: check `over`, and that players stay"
        yield table.note(first_player, text, Severity.FATAL)
        return
    yield from _replaced_maps(table, map_replaced)
    if not whole:
        return
    if unseen := [kind.name for index, kind in enumerate(schema.kinds) if index not in table.kind]:
        yield Note(f"never seen in {table.ticks:,} ticks, so never in the learned game: {_CURE}", tuple(unseen))
    if table.ticks >= _AMPLE_TICKS and len(table.episodes) >= _AMPLE_EPISODES:
        yield from _rare_events(table)


def _rare_events(table: RowTable) -> Iterator[Note]:
    schema = table.schema
    for kind in range(schema.world_kind + 1):
        own = table.kind == kind
        events = {"it appears": table.born & own, "it goes": table.goes & own}
        for name, column in {"health": HEALTH, **schema.carried[kind]}.items():
            events[f"{name} changes"] = (table.changes[:, column] != 0) & own
        counts = {name: count for name, rows in events.items() if 0 < (count := rows.sum()) < _MIN_CASES}
        if counts:
            listed = ", ".join(f"{name} ({count})" for name, count in counts.items())
            text = f"too few cases in {table.ticks:,} ticks to learn when {listed}: {_CURE}"
            yield table.note(events[next(iter(counts))].argmax(), text)


def _replaced_maps(table: RowTable, known: bool) -> Iterator[Note]:
    """Captures show one as an episode that ends with its last scene repeated, though things were moving."""
    repeated, abrupt = [], []
    for number, episode in enumerate(table.episodes):
        each = episode.trajectory
        if each.over and len(each.tiles) and len(each) > 2:
            earlier, before, last = (each.values[each.rows_of(len(each) - back)] for back in (3, 2, 1))
            if np.array_equal(before, last, equal_nan=True):
                repeated.append(number)
                abrupt += [number] * (not np.array_equal(earlier, before, equal_nan=True))
    ended = sum(each.trajectory.over for each in table.episodes)
    if repeated and (known or len(abrupt) > max(1, 0.15 * ended)):
        found = abrupt or repeated
        rows = np.flatnonzero((table.episode == found[0]) & table.schema.is_player[table.kind])
        text = (
            "the map was replaced, which ends the episode, so the learned game ends there too: "
            "have episodes start on each of the maps, or join them into one"
        )
        yield table.note(rows[table.tick[rows].argmax()], text if known else f"it seems that {text}")
