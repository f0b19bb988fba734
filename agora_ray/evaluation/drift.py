"""Whether pictures or physics get worse over one long run of the learned world."""

from collections import Counter
from typing import Any

import numpy as np

from agora_ray.bundle import Bundle
from agora_ray.evaluation.material import ordinary_play
from agora_ray.evaluation.pictures import as_captured, psnr
from agora_ray.inference.painter import Painter, View
from agora_ray.inference.simulator import Simulator
from agora_ray.world.engine import Engine
from agora_ray.world.game import Game
from agora_ray.world.geometry import bodies_near, walls_near
from agora_ray.world.prefix import TICKS_PER_UPDATE, build_prefix
from agora_ray.world.state import State, to_tiles
from agora_ray.world.tables import Tables

INVARIANTS = ("in_wall", "in_body", "false_hits")
_SCORED_EVERY = 15  # Updates. All are streamed.
_DEEP = 0.1  # Tiles of overlap that count as being inside something.


def score_drift(bundle: Bundle, game: Game, seed: int, minutes: float, device: str) -> dict[str, Any]:
    """Scripted players play on, and the first of them has one view throughout.

    Some scenes are harder than others, so each scored update is also drawn from a cold start, which cannot drift.
    """
    rules, state, segments = ordinary_play(game, seed, 1)
    learned, painter, view = Simulator(bundle, device).engine, Painter(bundle, device), View()
    engine, rows = Engine(rules, learned.physics, learned.minds), []
    per_minute = 60 * game.spec.tick_rate // TICKS_PER_UPDATE
    total = max(round(minutes * per_minute), 1)
    for first in range(0, total, per_minute):
        asked, hits, pictures = [], [], []
        for update in range(min(per_minute, total - first)):
            after = []
            for _ in range(TICKS_PER_UPDATE):
                game.play(state, segments)
                engine.decide(state)
                asked.append(state.copy())
                hits.append(engine.resolve(state).outcome.hit[0])
                after.append(state.copy())
            ticks = State.join(after)
            streamed = as_captured(painter.windows([(view, ticks, 0)])[0][0])
            if update % _SCORED_EVERY == 0:
                cold = as_captured(painter.windows([(View(), ticks, 0)])[0][0])
                pictures.append((streamed, cold, game.draw(build_prefix(rules.t, ticks, 0, view.origin))))
        states = State.join(asked)
        broken = overlaps(rules.t, states) + Counter(false_hits=int((np.array(hits) & ~game.physics(states).hit).sum()))
        quality = (
            np.mean([[psnr(made, truth), psnr(cold, truth)] for made, cold, truth in pictures], 0).round(3).tolist()
        )
        rows.append([*quality, *(broken[name] for name in INVARIANTS), int(np.sum(hits)), int(states.present.sum())])

    by_minute = dict(
        zip(("psnr", "psnr_cold", *INVARIANTS, "hits", "bodies"), map(list, zip(*rows, strict=True)), strict=True)
    )
    over_cold = np.subtract(by_minute["psnr"], by_minute["psnr_cold"])
    return {
        "minutes": total / per_minute,
        "psnr_first_minute": by_minute["psnr"][0],
        "psnr_last_minute": by_minute["psnr"][-1],
        "psnr_drift": float(over_cold[-1] - over_cold[0]) if len(rows) > 1 else None,
        "by_minute": by_minute,
    }


def overlaps(t: Tables, states: State) -> Counter[str]:
    """How many times a living body is deep inside a wall, and inside another body."""
    world, slot = np.nonzero(states.present)
    radius = t.radius[states.kind[world, slot]]
    near = {
        "in_wall": walls_near(t, states, world, to_tiles(states.position[world, slot])),
        "in_body": bodies_near(t, states, world, slot),
    }
    return Counter({name: int((each.grown(radius).gap().min(1) < -_DEEP).sum()) for name, each in near.items()})
