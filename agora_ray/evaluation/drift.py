"""Scores drift: whether the frames or the physics get worse over one long rollout of the learned world."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from agora_ray.bundle import Bundle
from agora_ray.evaluation.evaluation_set import ordinary_play
from agora_ray.evaluation.pictures import psnr
from agora_ray.inference.renderers import AnyRenderer
from agora_ray.inference.simulator import Simulator
from agora_ray.inference.view_cache import View
from agora_ray.world.game import Game
from agora_ray.world.geometry import bodies_near, walls_near
from agora_ray.world.rollout import scripted_rollout
from agora_ray.world.state import State, to_tiles
from agora_ray.world.tables import Tables
from agora_ray.world.view import TICKS_PER_UPDATE

INVARIANTS = ("in_wall", "in_body", "false_hits")
_SCORED_EVERY = 15  # Updates. The others are rendered too, since the view's history needs them.
_MAX_OVERLAP = 0.1  # Tiles. A body that overlaps something by more counts as inside it.


class Minute(NamedTuple):
    """One minute of a rollout. The last may be short."""

    ticks: State
    counts: dict[str, int]  # Of each broken invariant, and of the cases in which it could have broken.


def play_minutes(bundle: Bundle, game: Game, seed: int, minutes: float, device: str) -> Iterator[Minute]:
    """One learned world, with scripted players."""
    learned = Simulator(bundle, device).engine
    per_minute = 60 * game.spec.tick_rate
    total = max(round(minutes * per_minute / TICKS_PER_UPDATE), 1) * TICKS_PER_UPDATE
    ticks = scripted_rollout(game, ordinary_play(game, seed, 1), total, learned.physics, learned.policies)
    while minute := list(islice(ticks, per_minute)):
        states = State.join([tick.before for tick in minute])
        hits = np.concatenate([tick.outcome.hit for tick in minute])
        counts = count_overlaps(learned.rules.tables, states)
        counts["false_hits"] = int((hits & ~game.physics(states).hit).sum())
        counts["hits"] = int(hits.sum())
        counts["bodies"] = int(states.present.sum())
        yield Minute(State.join([tick.after for tick in minute]), counts)


def score_drift(bundle: Bundle, game: Game, minutes: Iterable[Minute], renderer: AnyRenderer) -> dict[str, Any]:
    """Renders the first player's view without a break.

    Some scenes are harder than others, so each scored update is also rendered from a cold start, which cannot drift.
    Frames of another size than the game's are not scored.
    """
    view, comparable = View(), game.viewport == bundle.viewport
    total_ticks = 0
    by_minute = defaultdict(list)
    for minute in minutes:
        total_ticks += len(minute.ticks)
        psnrs = []
        for update, first in enumerate(range(0, len(minute.ticks), TICKS_PER_UPDATE) if comparable else ()):
            ticks = minute.ticks[first : first + TICKS_PER_UPDATE]
            (streamed,) = renderer.render([(view, ticks, 0)])
            if update % _SCORED_EVERY == 0:
                true = np.stack([game.draw(ticks, row, 0) for row in range(len(ticks))])
                psnrs.append((psnr(streamed, true), psnr(renderer.render([(View(), ticks, 0)])[0], true)))
        means = zip(("psnr", "psnr_cold"), np.mean(psnrs, 0).round(3).tolist(), strict=True) if psnrs else ()
        for name, value in (*means, *minute.counts.items()):
            by_minute[name].append(value)

    over_cold = np.subtract(by_minute["psnr"], by_minute["psnr_cold"])
    return {
        "minutes": total_ticks / (60 * game.spec.tick_rate),
        "psnr_first_minute": next(iter(by_minute["psnr"]), None),
        "psnr_last_minute": next(reversed(by_minute["psnr"]), None),
        "psnr_drift": float(over_cold[-1] - over_cold[0]) if len(over_cold) > 1 else None,
        "by_minute": dict(by_minute),
    }


def count_overlaps(tables: Tables, states: State) -> dict[str, int]:
    """How many times a living body is inside a wall, and inside another body."""
    world, slot = np.nonzero(states.present)
    radius = tables.radius[states.kind[world, slot]]
    obstacles = {
        "in_wall": walls_near(tables, states, world, to_tiles(states.position[world, slot])),
        "in_body": bodies_near(tables, states, world, slot),
    }
    return {name: int((near.grown(radius).gap().min(1) < -_MAX_OVERLAP).sum()) for name, near in obstacles.items()}
