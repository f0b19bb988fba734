"""The episodes and clips on which a bundle is scored."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from agora_ray.data.captures.episode import Episode, RecordedClip
from agora_ray.data.captures.recorder import draw_clip, play_episodes
from agora_ray.world.game import Episodes, Game, Split, schedule, stage_episodes
from agora_ray.world.state import State
from agora_ray.world.view import TICKS_PER_UPDATE

CLIP_UPDATES = 8
_SIDE_BY_SIDE = 30  # Episodes. Each takes 4 MB while it is played.


class EvaluationClip(NamedTuple):
    states: State  # Of the clip's episode, or of its own ticks alone.
    clip: RecordedClip


def new_episodes(game: Game, seed: int, count: int) -> list[Episode]:
    """In the mix of segments that is recorded, on layouts that training cannot draw."""
    return list(episodes_between(game, seed, 0, count))


def episodes_between(game: Game, seed: int, first: int, end: int) -> Iterator[Episode]:
    """The same by their numbers, played a few at a time."""
    planned = islice(enumerate(schedule(game.segments, end)), first, None)
    while plan := dict(islice(planned, _SIDE_BY_SIDE)):
        yield from play_episodes(game, Split.EVALUATION, seed, plan)


def ordinary_play(game: Game, seed: int, count: int) -> Episodes:
    """The starts of `count` episodes of the game's first segment."""
    segment = next(iter(game.segments))
    return stage_episodes(game, Split.EVALUATION, seed, {number: (segment, number) for number in range(count)})


def moving_clips(game: Game, episodes: Iterable[Episode], seed: int) -> Iterator[EvaluationClip]:
    """From each episode, a random stretch in which a living viewer moves on three ticks in four or more."""
    rng = np.random.default_rng(seed)
    length = CLIP_UPDATES * TICKS_PER_UPDATE
    for states in (episode.states for episode in episodes):
        moving = states.past_steps[:, : states.first_agent, 0].any(-1) & states.present[:, : states.first_agent]
        choices = np.argwhere(np.lib.stride_tricks.sliding_window_view(moving, length, 0).mean(-1) >= 0.75)
        if len(choices):
            tick, seat = rng.choice(choices).tolist()
            shown = states[tick : tick + length].copy()  # So that the rest of the episode can be freed.
            yield EvaluationClip(shown, draw_clip(game, shown, 0, seat, CLIP_UPDATES))


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
