"""Records episodes of a game that is built on the world's own rules, such as Cinderkeep."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from agora_ray.data.captures.episode import Episode, RecordedClip, write_episode
from agora_ray.data.captures.folder import AnyCaptures, Captures
from agora_ray.world.engine import Engine
from agora_ray.world.game import Game, Split, schedule, source_engine, stage_episodes
from agora_ray.world.outcome import Outcome
from agora_ray.world.prefix import TICKS_PER_UPDATE, build_prefix, follow
from agora_ray.world.rollout import scripted_rollout
from agora_ray.world.state import NONE, SEATS, State
from agora_ray.world.tables import tables

TICKS = 320  # In an episode.
CLIPS = 8  # In an episode.
CLIP_UPDATES = 3
_MAX_BATCH = 32  # Episodes that are played side by side.

Plan = Mapping[int, tuple[str, int]]  # By an episode's number, its segment and stratum.


def play_episodes(game: Game, split: Split, seed: int, plan: Plan, learned: Engine | None = None) -> Iterator[Episode]:
    """The planned episodes, without frames.

    With `learned` this is DAgger: that engine advances the world, while the game and its experts label each tick.
    """
    start = stage_episodes(game, split, seed, plan)
    expert = source_engine(game, start.rules)
    engine = learned or expert
    states, outcomes = [], []
    for state, outcome, _, _ in scripted_rollout(game, start, TICKS, engine.physics, engine.policies):
        if learned:
            expert.decide(state)
            outcome = expert.resolve(state.copy()).outcome
        states.append(state)
        outcomes.append(outcome)
    by_world = Outcome(*(np.stack(column, 1) for column in zip(*outcomes, strict=True)))
    for world, segment in enumerate(start.segments):
        yield Episode(segment, State.join([state[world] for state in states]), by_world.take(world), ())


def draw_clip(game: Game, states: State, tick: int, seat: int, updates: int) -> RecordedClip:
    origins, frames = [], []
    for first in range(tick, tick + updates * TICKS_PER_UPDATE, TICKS_PER_UPDATE):
        ticks = states[first : first + TICKS_PER_UPDATE]
        origins.append(follow(tables(game.spec), ticks, seat).origin)
        frames.append(game.draw(build_prefix(tables(game.spec), ticks, seat, origins[-1])))
    return RecordedClip(tick, seat, np.array(origins), np.array(frames))


def missing(
    segments: Mapping[str, float], captures: AnyCaptures, episodes: int, seed: int, least: int = 1
) -> list[Plan]:
    """Those of the seed's first `episodes` that the folder lacks, in `least` batches or more if there are enough."""
    plan = enumerate(schedule(segments, episodes))
    lacking = [(number, each) for number, each in plan if not captures.episode_path(seed, number).exists()]
    size = min(_MAX_BATCH, len(lacking) // least or 1)
    return [dict(lacking[start : start + size]) for start in range(0, len(lacking), size)]


def record_batch(game: Game, captures: Captures, seed: int, batch: Plan, learned: Engine | None) -> Iterator[int]:
    """Yields each episode's number once it is written."""
    for number, episode in zip(batch, play_episodes(game, Split.TRAINING, seed, batch, learned), strict=True):
        rng = np.random.default_rng([seed, number])
        # One clip from each equal stretch of the episode, since neighbouring frames add little to training.
        stretch = TICKS // CLIPS
        starts = np.arange(CLIPS) * stretch + rng.integers(stretch - CLIP_UPDATES * TICKS_PER_UPDATE, size=CLIPS)
        seats = rng.choice(np.flatnonzero(episode.states.kind[0, :SEATS] != NONE), CLIPS)
        chosen = zip(starts.tolist(), seats.tolist(), strict=True)
        clips = tuple(draw_clip(game, episode.states, tick, seat, CLIP_UPDATES) for tick, seat in chosen)
        write_episode(captures.episode_path(seed, number), replace(episode, clips=clips))
        yield number
