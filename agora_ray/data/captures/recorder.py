"""Records episodes of a game that is built on the world's own rules, such as Cinderkeep."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from agora_ray.data.captures.episode import Episode, RecordedClip, Stills, write_episode
from agora_ray.data.captures.folder import AnyCaptures, Captures
from agora_ray.data.captures.stills import stage_stills
from agora_ray.errors import AgoraError
from agora_ray.world.engine import Engine
from agora_ray.world.game import Game, Split, schedule, source_engine, stage_episodes
from agora_ray.world.outcome import Outcome
from agora_ray.world.rollout import scripted_rollout
from agora_ray.world.state import NONE, State
from agora_ray.world.view import TICKS_PER_UPDATE, camera_for

TICKS = 320  # In an episode.
CLIPS, CLIP_UPDATES = 7, 2  # In an episode.
# One episode in so many has a long clip too: an update, and the longest history that a tier gives it.
LONG_EVERY, LONG_UPDATES = 8, 21
STILL_UPDATES = 2  # An episode has as many stills as these have frames.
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
    """Its frames are drawn when they are asked for."""

    def frame(index: int) -> np.ndarray:
        drawn, wanted = game.draw(states, tick + index, seat), (*game.viewport.size[::-1], 3)
        if (drawn.shape, drawn.dtype) != (wanted, np.uint8):
            raise AgoraError(f"the game drew {drawn.dtype} {drawn.shape}, and its viewport calls for uint8 {wanted}")
        return drawn

    return RecordedClip(tick, seat, updates * TICKS_PER_UPDATE, frame)


def _choose_clips(game: Game, states: State, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Each one's first tick and seat. They show as many different poses as they can, or rare ones would be missed."""
    camera, length = camera_for(game.spec, game.viewport), CLIP_UPDATES * TICKS_PER_UPDATE
    starts = np.arange(rng.integers(length), TICKS - length, length)
    seats = rng.choice(np.flatnonzero(states.kind[0, : states.first_agent] != NONE), len(starts))
    shows = np.zeros((len(starts), len(camera.look)), bool)
    for own, tick, seat in zip(shows, starts.tolist(), seats.tolist(), strict=True):
        things = camera.things(states, tick + 1)
        place = things.place - camera.origin(states, tick + 1, seat)
        own[things.pose[((place > 0) & (place < game.viewport.size)).all(1)]] = True
    # An episode holds a pose for long if all of them do, so a short stay is a sign that it is rare.
    worth = 1 / np.maximum(shows.sum(0), 1)
    for stretch in np.array_split(np.arange(len(starts)), CLIPS):
        best = stretch[np.argmax(shows[stretch] @ worth + 1e-3 * rng.random(len(stretch)))]
        worth[shows[best]] = 0
        yield int(starts[best]), int(seats[best])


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
        chosen = list(_choose_clips(game, episode.states, rng))
        clips = [draw_clip(game, episode.states, tick, seat, CLIP_UPDATES) for tick, seat in chosen]
        seat = chosen[0][1]
        if number % LONG_EVERY == 0:
            tick = int(rng.integers(TICKS - LONG_UPDATES * TICKS_PER_UPDATE))
            clips.append(draw_clip(game, episode.states, tick, seat, LONG_UPDATES))
        rows = rng.integers(TICKS, size=STILL_UPDATES * TICKS_PER_UPDATE)
        staged = stage_stills(camera_for(game.spec, game.viewport), episode.states[rows], seat, rng)
        stills = Stills(staged, draw_clip(game, staged, 0, seat, STILL_UPDATES))
        write_episode(captures.episode_path(seed, number), replace(episode, clips=tuple(clips)), stills)
        yield number
