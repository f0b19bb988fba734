"""Plays a source game and keeps what happened."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from agora_ray.captures.episode import Clip, Episode, write_episode
from agora_ray.captures.folder import Captures
from agora_ray.world.engine import Engine
from agora_ray.world.game import Game, Split, schedule, source_engine, stage_episodes
from agora_ray.world.outcome import Outcome
from agora_ray.world.prefix import TICKS_PER_UPDATE, build_prefix, follow
from agora_ray.world.state import NONE, SEATS, State
from agora_ray.world.tables import tables

TICKS = 320
CLIPS, CLIP_UPDATES = 8, 3
_SIDE_BY_SIDE = 32


def play_episodes(
    game: Game, split: Split, seed: int, plan: Mapping[int, tuple[str, int]], learned: Engine | None = None
) -> Iterator[Episode]:
    """The planned episodes, without frames.

    With `learned`, that moves the world on, and each tick records what the teachers and the game would have done there.
    """
    rules, state, segments = stage_episodes(game, split, seed, plan)
    engine, states, outcomes = source_engine(game, rules), [], []
    for _ in range(TICKS):
        game.play(state, segments)
        taught = state.copy() if learned else state
        engine.decide(taught)
        states.append(taught.copy())
        outcomes.append(engine.resolve(taught).outcome)
        if learned:
            Engine(rules, learned.physics, learned.minds).tick(state)
    columns = [np.stack(column, 1) for column in zip(*outcomes, strict=True)]
    for world, segment in enumerate(segments):
        trajectory = State.join([tick[world] for tick in states])
        yield Episode(segment, trajectory, Outcome(*(column[world] for column in columns)), ())


def film(game: Game, states: State, tick: int, seat: int, updates: int) -> Clip:
    t, origins, frames = tables(game.spec), [], []
    for first in range(tick, tick + updates * TICKS_PER_UPDATE, TICKS_PER_UPDATE):
        ticks = states[first : first + TICKS_PER_UPDATE]
        origins.append(follow(t, ticks, seat).origin)
        frames.append(game.draw(build_prefix(t, ticks, seat, origins[-1])))
    return Clip(tick, seat, np.array(origins), np.array(frames))


def record(
    game: Game, captures: Captures, episodes: int, seed: int, done: Callable[[int], None], learned: Engine | None = None
) -> None:
    """Writes those of the seed's first `episodes` that the folder lacks. `done` is told how many it has."""
    plan = schedule(game.segments, episodes)
    missing = [number for number in range(episodes) if not captures.episode_path(seed, number).exists()]
    done(finished := episodes - len(missing))
    for start in range(0, len(missing), _SIDE_BY_SIDE):
        batch = {number: plan[number] for number in missing[start : start + _SIDE_BY_SIDE]}
        for number, episode in zip(batch, play_episodes(game, Split.TRAINING, seed, batch, learned), strict=True):
            rng, states = np.random.default_rng([seed, number]), episode.states
            # One clip from each equal stretch of the episode, since neighbouring frames teach little.
            stretch = TICKS // CLIPS
            starts = np.arange(CLIPS) * stretch + rng.integers(stretch - CLIP_UPDATES * TICKS_PER_UPDATE, size=CLIPS)
            seats = rng.choice(np.flatnonzero(states.kind[0, :SEATS] != NONE), CLIPS)
            clips = (film(game, states, int(t), int(s), CLIP_UPDATES) for t, s in zip(starts, seats, strict=True))
            write_episode(captures.episode_path(seed, number), replace(episode, clips=tuple(clips)))
            done(finished := finished + 1)
