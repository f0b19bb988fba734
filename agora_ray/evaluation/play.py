"""Says whether the learned game is the same game, by playing both freely and comparing what happens."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from agora_ray.models.dynamics.statistics import Statistics
from agora_ray.models.dynamics.tiles import is_solid, tiles_at
from agora_ray.world.entities.rows import points, wrapped
from agora_ray.world.entities.schema import ANGLE, FRAME, HEALTH, MODE
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.trajectory import Trajectory

RATIO = 1.25  # By which a learned measure may be over or under the real one.
_NOISE = 3.5  # Standard errors. With hundreds of measures, fewer would fail the real game against itself.
_FEW = 10  # Episodes.
_SHOWN = 8  # Differences that a verdict names.
ORDER = "order of "

Tally = dict[str, tuple[float, float, float]]  # By a measure's name: its sum, what that is over, and the least step.


class Estimate(NamedTuple):
    value: float
    error: float  # Standard.
    episodes: float  # In effect. A few may hold most of what was counted.


def tally(spec: EntitySpec, statistics: Statistics, episode: Trajectory, whole: bool = True) -> Tally:
    """One episode's share of every measure. A stretch that is not `whole` has no length to compare."""
    schema, kinds, ticks = spec.schema, spec.schema.world_kind + 1, len(episode) - 1
    kind, stays = episode.kind, np.flatnonzero(episode.following >= 0)
    changes = np.nan_to_num(episode.values[episode.following[stays]].astype(float) - episode.values[stays])
    walked = ~statistics.teleports(kind[stays], points(changes))

    def count(rows: np.ndarray, weights: np.ndarray | None = None) -> list[float]:
        return np.bincount(kind[rows], weights, kinds).tolist()

    present, living = count(episode.tick > 0), count(stays)
    rates = {
        "new {}": count(episode.new & (episode.tick > 0)),
        "{} gone": count((episode.following < 0) & (episode.tick < ticks)),
        "{} teleports": count(stays, ~walked),
    }
    means = {
        "{} speed along x, in pixels a tick": (count(stays, np.abs(changes[:, 0]) * walked / schema.pixel), 0.01),
        "{} speed along y, in pixels a tick": (count(stays, np.abs(changes[:, 1]) * walked / schema.pixel), 0.01),
        "{} turning, in degrees a tick": (count(stays, np.abs(wrapped(changes[:, ANGLE]))), 0.01),
        "{} changes of pose a tick": (count(stays, changes[:, [MODE, FRAME]].any(1)), 0),
    }
    off_map, in_wall = _misplaced(spec, statistics, episode)
    means |= {"share of {} off the map": (count(off_map), 0), "share of {} in a wall": (count(in_wall), 0)}
    measures: Tally = {"tiles changed per 1,000 ticks": (1000 * len(episode.tile_changes), ticks, 1000)}
    measures["endings per 1,000 ticks"] = 1000 * episode.over, ticks, 1000
    if whole:
        measures["ticks in an episode"] = ticks, 1, 1
    for index, name in enumerate([*(each.name for each in schema.kinds), "the world's"]):
        own = changes[kind[stays] == index]
        for attribute, column in {"health": HEALTH, **schema.carried[index]}.items():
            for word, amounts in (("gained", own[:, column].clip(min=0)), ("lost", -own[:, column].clip(max=0))):
                step = 1000 * float(np.median(amounts[amounts > 0])) if amounts.any() else 0
                measures[f"{name} {attribute} {word} per 1,000 ticks"] = 1000 * float(amounts.sum()), ticks, step
        if index < schema.world_kind:
            measures[f"{name} population"] = present[index], ticks, 1
            measures |= {
                f"{key.format(name)} per 1,000 ticks": (1000 * sums[index], ticks, 1000) for key, sums in rates.items()
            }
            for key, (sums, least) in means.items():
                measures[key.format(name)] = sums[index], living[index], max(least * living[index], 1)
    return measures | _births(spec, episode) | _lives(spec, episode, stays[changes[:, HEALTH] < 0])


def _lives(spec: EntitySpec, episode: Trajectory, wounded: np.ndarray) -> Tally:
    """How long players live, and how long what has health takes to kill. `wounded` are rows that are to lose some."""
    ticks, measures = len(episode) - 1, Tally()
    ids, first = np.unique(episode.id[wounded], return_index=True)
    gone = np.flatnonzero((episode.following < 0) & (episode.tick < ticks) & np.isin(episode.id, ids))
    lasted = episode.tick[gone] - episode.tick[wounded[first]][np.searchsorted(ids, episode.id[gone])]
    for index, kind in enumerate(spec.schema.kinds):
        own = lasted[episode.kind[gone] == index]
        measures[f"ticks from {kind.name}'s first wound to its end"] = float(own.sum()), len(own), 1
        if spec.schema.is_player[index]:
            rows = episode.kind == index
            measures[f"ticks that {kind.name} lives"] = int(rows.sum()), int(episode.new[rows].sum()), 1
    return measures


def _births(spec: EntitySpec, episode: Trajectory) -> Tally:
    """How much a kind's new ones differ from the last that appeared: in place, and in the gap to another new one."""
    born, measures = np.flatnonzero(episode.new & (episode.tick > 0)), Tally()
    tick, place = episode.tick[born], points(episode.values[born]) / spec.schema.pixel
    gap = np.full(len(born), np.nan)
    for rows in np.split(np.arange(len(born)), np.flatnonzero(np.diff(tick)) + 1):
        if len(rows) > 1:
            gap[rows] = np.partition(np.abs(place[rows] - place[rows, None]), 1)[:, 1]
    spreads = {"x": place.real, "y": place.imag, "the gap to what appears with it": gap}
    for (index, kind), (name, values) in product(enumerate(spec.schema.kinds), spreads.items()):
        own = (episode.kind[born] == index) & ~np.isnan(values)
        by_tick = np.unique(tick[own], return_inverse=True)[1]
        changes = np.abs(np.diff(np.bincount(by_tick, values[own]) / np.bincount(by_tick)))
        step = max(len(changes) / 4, changes.sum() / max(len(changes), 1))
        measures[f"new {kind.name} spread in {name}, in pixels"] = float(changes.sum()), len(changes), step
    return measures


def _misplaced(spec: EntitySpec, statistics: Statistics, episode: Trajectory) -> tuple[np.ndarray, np.ndarray]:
    """By row. The map is the tiles, or else the spec's bounds, or else what a fixed camera shows."""
    schema, game, place = spec.schema, spec.game, episode.values[:, :2]
    off_map, in_wall = np.zeros((2, len(place)), bool)
    if game.tiles:
        for rows, tiles in episode.maps():
            kind = episode.kind[rows]
            under = tiles_at(schema, tiles[None, : statistics.solid.shape[1]], 0 * kind, points(place[rows]))
            off_map[rows] = under[:, 0] == schema.outside_tile
            in_wall[rows] = is_solid(statistics.solid, kind, under) & ~off_map[rows]
    elif game.bounds:
        off_map = np.any((place < game.bounds[:2]) | (place > game.bounds[2:]), axis=1)
    elif game.camera:
        off_map = (np.abs((place - game.camera) @ schema.projection) > np.divide(game.frame, 2)).any(1)
    return off_map, in_wall


def _estimate(tallies: Sequence[Tally], name: str, step: float) -> Estimate | None:
    """A ratio of sums, whose error comes from how episodes differ. It is never less than one `step` would make."""
    sums, counts, _ = np.array([each[name] for each in tallies]).T
    if not counts.sum():
        return None
    value = sums.sum() / counts.sum()
    episodes = float(counts.sum() ** 2 / np.square(counts).sum())
    variance = np.square(sums - value * counts).sum() * episodes / max(episodes - 1, 0.1)
    return Estimate(float(value), float(np.sqrt(variance + step**2) / counts.sum()), episodes)


def _within_ratio(one: float, other: float) -> bool:
    return other / RATIO <= one <= other * RATIO


def _differ(one: Estimate, other: Estimate) -> bool:
    """Episodes that are few may happen to agree, so this takes Student's t with the same tail, to first order."""
    if (freedom := min(one.episodes, other.episodes) - 1) < 0.5:
        return False  # One episode does not show how episodes differ.
    noise = _NOISE * (1 + (_NOISE**2 + 1) / (4 * freedom))
    return not _within_ratio(one.value, other.value) and abs(one.value - other.value) > noise * np.hypot(
        one.error, other.error
    )


def compare(real: Mapping[str, Sequence[Tally]], learned: Mapping[str, Sequence[Tally]]) -> dict[str, Any]:
    """From each game's episodes, by the way that they were played, the `play` group of `agora eval`."""
    measures = []
    by_name: dict[str, dict[str, tuple[Estimate, Estimate]]] = defaultdict(dict)
    for way in real:
        for name in real[way][0]:
            step = max(each[name][2] for each in (*real[way], *learned[way]))
            true, made = _estimate(real[way], name, step), _estimate(learned[way], name, step)
            if true and made and (true.value or made.value):  # A kind that one game lacks shows in its population.
                by_name[name][way] = true, made
                measures.append(_measure(name, way, true.value, made.value, not _differ(true, made)))
    measures += _orders(by_name)
    episodes = sum(map(len, real.values()))
    return {"measures": measures, "same_game": all(each["holds"] for each in measures), "episodes": episodes}


def _orders(by_name: Mapping[str, Mapping[str, tuple[Estimate, Estimate]]]) -> Iterator[dict[str, Any]]:
    """Ways of playing that differ in the real game must rank the same. Each measure gives its least clear pair."""
    for name, ways in by_name.items():
        ranked = sorted(ways, key=lambda way: -ways[way][0].value)
        leads = [
            (
                ways[one][1].value - ways[other][1].value,
                ways[one][0].value - ways[other][0].value,
                f"{one} less {other}",
            )
            for one, other in combinations(ranked, 2)
            if _differ(ways[one][0], ways[other][0])
        ]
        if leads:
            made, true, pair = min(leads, key=lambda lead: lead[0] / lead[1])
            yield _measure(ORDER + name, pair, true, made, made > 0)


def _measure(name: str, controls: str, real: float, learned: float, holds: bool) -> dict[str, Any]:
    return {"name": name, "controls": controls, "real": real, "learned": learned, "holds": bool(holds)}


def _distance(measure: Mapping[str, Any]) -> float:
    return abs(measure["learned"] - measure["real"]) / (abs(measure["learned"]) + abs(measure["real"]))


def verdict(play: Mapping[str, Any]) -> list[str]:
    """In sentences. The measures that are furthest off come first, each under the controls that show it most."""
    measures = play["measures"]
    if failed := [each for each in measures if not each["holds"]]:
        return [f"It is not the same game: {len(failed)} of {len(measures)} measures differ.", *_worst(failed)]
    if play["episodes"] < _FEW:
        return [f"No measure differs, but {play['episodes']} episodes are too few to say that it is the same game."]
    noisy = sum(
        not _within_ratio(each["real"], each["learned"]) for each in measures if not each["name"].startswith(ORDER)
    )
    doubt = f" {noisy} of them hold only within their sampling noise, which more episodes would narrow." * bool(noisy)
    return [f"It is the same game: all {len(measures)} measures hold.{doubt}"]


def _worst(measures: Sequence[Mapping[str, Any]]) -> list[str]:
    worst = sorted({each["name"]: each for each in sorted(measures, key=_distance)}.values(), key=_distance)[::-1]
    lines = [
        f"  {each['name']} ({each['controls']}): {each['real']:.4g} in the real game, {each['learned']:.4g} learned"
        for each in worst[:_SHOWN]
    ]
    return lines + [f"  and {len(worst) - _SHOWN} more"] * (len(worst) > _SHOWN)
