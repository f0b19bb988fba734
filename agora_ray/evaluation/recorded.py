"""Scores a learned game against recorded episodes: one tick ahead, and running freely on their controls."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from agora_ray.data.transitions.dataset import groups_of
from agora_ray.data.transitions.parents import find_parents
from agora_ray.data.transitions.replay import RecordedTick, replay
from agora_ray.evaluation.evaluation_set import share
from agora_ray.evaluation.free_running import run_freely
from agora_ray.evaluation.play import Tally, tally
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.predictor import Predictor
from agora_ray.models.dynamics.tiles import is_solid, padded, tiles_at
from agora_ray.world.entities.engine import EntityEngine, TickOutcome
from agora_ray.world.entities.rows import points, wrapped
from agora_ray.world.entities.schema import ANGLE, FRAME, HEALTH, MODE, Schema
from agora_ray.world.entities.state import ANY_KIND, EntityState
from agora_ray.world.entities.trajectory import CONTROLS, Trajectory
from agora_ray.world.records import concatenate, take
from agora_ray.world.state import SEATS

_BATCH_ROWS, _MAX_ROWS = 1500, 1_500_000
_MAX_STRETCHES = 100


def _ticks(dynamics: Dynamics, trajectories: Sequence[Trajectory]) -> Iterator[tuple[int, RecordedTick]]:
    """Each with the number of the first episode of its group."""
    lineages = find_parents(dynamics.schema, dynamics.statistics, trajectories)
    for group in groups_of(trajectories):
        for recorded in replay(dynamics.schema, dynamics.statistics, trajectories[group], lineages[group]):
            yield group.start, recorded


def score_ticks(dynamics: Dynamics, trajectories: Sequence[Trajectory]) -> dict[str, Any]:
    """Each tick is predicted as in play, from the recorded one before. An event must come on its very tick."""
    schema, counts, predict = dynamics.schema, Counter[tuple[str, str]](), Predictor(dynamics)
    pending: list[RecordedTick] = []
    if (total := sum(len(each.id) for each in trajectories)) > _MAX_ROWS:
        order = np.random.default_rng(0).permutation(len(trajectories))[: len(trajectories) * _MAX_ROWS // total + 1]
        trajectories = [trajectories[index] for index in order]
    turns = np.zeros(schema.world_kind + 1, bool)  # Whether the game gives a kind's angle.
    for each in trajectories:
        turns[each.kind[~np.isnan(each.values[:, ANGLE])]] = True

    def flush() -> None:
        rows = concatenate([each.rows for each in pending])
        is_world = rows["kind"] == schema.world_kind
        timers, tiles, outcome = (
            np.concatenate([getattr(each, name) for each in pending]) for name in ("timers", "tiles", "outcome")
        )
        outcome[:, : schema.columns] = np.concatenate([each.values for each in pending])
        rows["move"] *= schema.is_player[rows["kind"]]
        world = np.cumsum(is_world) - is_world
        made = predict(rows, world, timers, tiles, counts["ticks", ""] + np.arange(len(timers)))
        counts["ticks", ""] += len(timers)
        _count(schema, turns, counts, rows, world, outcome, made, _is_blocked(dynamics, rows, world, tiles))
        pending.clear()

    for _, recorded in _ticks(dynamics, trajectories):
        pending.append(
            recorded._replace(
                rows=take(recorded.rows, np.arange(len(recorded.rows))), tiles=recorded.tiles[recorded.episodes]
            )
        )
        if sum(len(each.rows) for each in pending) > _BATCH_ROWS:
            flush()
    if pending:
        flush()

    def rate(name: str, part: str) -> float | None:
        return share(counts[name, part], counts[name, "all"])

    names = sorted({name for name, part in counts if part == "true" and counts[name, "true"] + counts[name, "made"]})
    events = {
        name: {
            "count": counts[name, "true"],
            "precision": share(counts[name, "both"], counts[name, "made"]),
            "recall": share(counts[name, "both"], counts[name, "true"]),
        }
        for name in names
    }
    hits = events.pop("hits", {})
    scores = {"step_errors": rate("players", "wrong"), "step_errors_repeated": rate("players", "repeated")}
    scores |= {"agent_step_errors": rate("agents", "wrong"), "agent_step_errors_repeated": rate("agents", "repeated")}
    for name in ("facing", "animation"):
        scores |= {name: rate(name, "right"), f"{name}_unchanged": rate(name, "unchanged")}
    for name in ("branch", "branch_blocked"):
        scores |= {name: rate(name, "right"), f"{name}_repeated": rate(name, "repeated")}
    scores |= {"hit_precision": hits.get("precision"), "hit_recall": hits.get("recall")}
    return scores | {"events": [{"name": name, **event} for name, event in events.items()]}


def _is_blocked(dynamics: Dynamics, rows: np.ndarray, world: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """By row, whether the move that it holds presses into a solid tile."""
    statistics, kind, move = dynamics.statistics, rows["kind"], rows["move"]
    if not tiles.shape[1]:
        return np.zeros(len(rows), bool)
    ahead = points(rows["values"]) + move * (statistics.speed + statistics.clearance.max(1))[kind]
    return is_solid(statistics.solid, kind, tiles_at(dynamics.schema, tiles, world, ahead)) & (move != 0)


def _count(
    schema: Schema,
    turns: np.ndarray,
    counts: Counter[tuple[str, str]],
    rows: np.ndarray,
    world: np.ndarray,
    outcome: np.ndarray,
    made: TickOutcome,
    is_blocked: np.ndarray,
) -> None:
    kind, before, after, goes = (
        rows["kind"],
        rows["values"],
        outcome[:, : schema.columns],
        outcome[:, schema.columns] > 0,
    )
    is_world = kind == schema.world_kind
    stays, worlds = ~goes & ~is_world, int(is_world.sum())

    def add(name: str, **parts: np.ndarray) -> None:
        counts.update({(name, part): int(flags.sum()) for part, flags in parts.items()})

    def event(name: str, true: np.ndarray, predicted: np.ndarray, right: np.ndarray | bool = True) -> None:
        add(name, true=true, made=predicted, both=np.minimum(true, predicted) * right)

    wrong, repeated = (
        np.abs(guess - points(after)) > schema.pixel * 1.001
        for guess in (points(made.values), points(before) + rows["steps"][:, 0])
    )
    for name, own in (("players", stays & schema.is_player[kind]), ("agents", stays & ~schema.is_player[kind])):
        add(name, all=own, wrong=wrong[own], repeated=repeated[own])
    moves = stays & ((points(after) != points(before)) | (rows["steps"][:, 0] != 0) | (rows["move"] != 0))
    for name, own in (("branch", moves), ("branch_blocked", stays & is_blocked)):
        add(name, all=own, right=~wrong[own], repeated=~repeated[own])
    faces = stays & turns[kind]
    right, same = (np.abs(wrapped(guess[faces, ANGLE] - after[faces, ANGLE])) < 2 for guess in (made.values, before))
    add("facing", all=faces, right=right, unchanged=same)
    right, same = (
        (guess[stays][:, [MODE, FRAME]] == after[stays][:, [MODE, FRAME]]).all(1) for guess in (made.values, before)
    )
    add("animation", all=stays, right=right, unchanged=same)
    event(
        "hits",
        *(
            (gone | (values[:, HEALTH] < before[:, HEALTH])) & ~is_world
            for gone, values in ((goes, after), (made.goes, made.values))
        ),
    )

    playing = np.bincount(world, schema.is_player[kind] & ~made.goes, worlds) > 0
    event("the game ends", goes[is_world], made.goes[is_world] | ~playing)
    born = np.add.reduceat(outcome[:, schema.columns + 1 :], np.searchsorted(world, np.arange(worlds)))
    event(
        "a tile changes",
        born[:, schema.world_kind + 1 :].sum(1),
        np.bincount(made.tile_changes[:, 0], minlength=worlds),
    )
    for index, name in enumerate([*(each.name for each in schema.kinds), "the world"]):
        own = kind == index
        if index < schema.world_kind:
            event(f"{name} goes", goes[own], made.goes[own])
            event(
                f"{name} appears",
                born[:, index],
                np.bincount(world[made.births.parent[made.births.kind == index]], minlength=worlds),
            )
            own &= ~goes
        for attribute, column in {"mode": MODE, "health": HEALTH, **schema.carried[index]}.items():
            old, true, predicted = (values[own, column].astype(np.float32) for values in (before, after, made.values))
            event(f"{name}'s {attribute} changes", true != old, predicted != old, np.isclose(predicted, true, 1e-3))


def replay_freely(
    engine: EntityEngine, dynamics: Dynamics, trajectories: Sequence[Trajectory], ticks: int, whole: bool
) -> tuple[list[Tally], list[Tally], list[tuple[Trajectory, Trajectory]]]:
    """The recorded and the learned measures over stretches of `ticks`, with the recorded controls. Also the stretches.

    Controls that answered what a player saw soon stop fitting the learned game, so those need short stretches. With
    `whole`, each episode is one stretch, and its controls repeat if the learned game lasts longer.
    """
    spec, schema = engine.rules.spec, dynamics.schema
    starts = [
        (number, tick)
        for number, each in enumerate(trajectories)
        for tick in range(0, 1 if whole else len(each) - 1, ticks)
    ]
    wanted: dict[int, set[int]] = defaultdict(set)
    for number, tick in starts[:: len(starts) // _MAX_STRETCHES + 1]:
        wanted[tick].add(number)
    states, stretches, plans = list[EntityState](), [], []
    heads = [each.cut(0, 2) for each in trajectories] if whole else trajectories
    for first, recorded in _ticks(dynamics, heads):
        for world, episode in enumerate(recorded.episodes.tolist()):
            rows = take(recorded.rows, recorded.world == world) if first + episode in wanted[recorded.tick] else None
            if rows is None or len(rows) > spec.slots - SEATS:
                continue
            state, is_player = EntityState.empty(spec), schema.is_player[rows["kind"]]
            players, others = rows[is_player], rows[~is_player]
            state.rows[0, : len(players)], state.wishes[0, : len(players)] = players, ANY_KIND
            state.rows[0, SEATS : SEATS + len(others) - 1], state.rows[0, -1] = others[:-1], others[-1]
            state.seed[0], state.next_id[0], state.timers[0] = len(states), rows["id"].max(), recorded.timers[world]
            state.tiles[0] = padded(schema, recorded.tiles[episode], spec.map_shape)
            states.append(state)
            stretches.append(trajectories[first + episode].cut(recorded.tick, recorded.tick + ticks + 1))
            plans.append(_controls(stretches[-1], players["id"], ticks))
    if not states:
        return [], [], []
    plan = np.stack(plans, 1)
    # A run that was cut off says nothing about what came after.
    limits = np.array([ticks if each.over else len(each) - 1 for each in stretches])

    def steer(state: EntityState, tick: int) -> None:
        for name in ("move", "aim", "buttons"):
            getattr(state, name)[:, :SEATS] = plan[name][tick]

    made = run_freely(engine, EntityState.join(states), steer, int(limits.max()))[0]
    made = [each.cut(0, limit + 1) for each, limit in zip(made, limits.tolist(), strict=True)]
    real, learned = (
        [tally(spec, dynamics.statistics, each, whole) for each in episodes] for episodes in (stretches, made)
    )
    return real, learned, list(zip(stretches, made, strict=True))


def _controls(stretch: Trajectory, players: np.ndarray, ticks: int) -> np.ndarray:
    """[ticks, SEATS]. Those of a player who has gone start again."""
    plan = np.zeros((ticks, SEATS), CONTROLS)
    for seat, player in enumerate(players):
        own = stretch.controls[stretch.id[stretch.controls["row"]] == player]
        by_tick = np.zeros(max((stretch.id == player).sum() - 1, 1), CONTROLS)
        own = own[stretch.tick[own["row"]] < len(by_tick)]
        by_tick[stretch.tick[own["row"]]] = own
        plan[:, seat] = np.resize(by_tick, ticks)
    return plan
