"""Reads the footage of captures with rule tables, for the sprites and for the networks."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from agora_ray.data.captures.episode import read_segment, read_stills
from agora_ray.data.captures.folder import Captures
from agora_ray.data.captures.footage import Filmed, Footage, rule_footage, updates_of
from agora_ray.games import BUILT_IN, load_game
from agora_ray.models.sprite_layer.layout import Layout
from agora_ray.training.datasets.updates import EpisodeLoaders
from agora_ray.world.view import TICKS_PER_UPDATE

_MAX_EPISODES = 1200  # Whose frames the sprites are fitted to.


def sprite_frames(captures: Captures, layout: Layout) -> list[Filmed]:
    """The stills, and one frame of each update, since a pose is held for longer than that."""
    frames: list[Filmed] = []
    for path in captures.filmed[:: len(captures.filmed) // _MAX_EPISODES + 1]:
        frames += (frame for clip in _clips(captures, layout, path, TICKS_PER_UPDATE) for frame in clip)
        if stills := read_stills(path, captures.spec, captures.viewport.size):
            frames += rule_footage(layout, *stills)
    return frames


def episode_loaders(captures: Captures, layout: Layout, paths: list[Path]) -> EpisodeLoaders:
    def load(path: Path) -> list[list[Footage]]:
        return list(map(updates_of, _clips(captures, layout, path)))

    return [partial(load, path) for path in paths]


def long_episodes(captures: Captures, history: int) -> list[Path]:
    """Those with a clip that is longer than the history, or all of them if none has."""
    clips = {path: captures.read(path).clips for path in captures.filmed}
    return [path for path, own in clips.items() if max(clip.updates for clip in own) > history] or captures.filmed


def resample_segments(paths: list[Path], phase: int, rng: np.random.Generator) -> list[Path]:
    """The episodes, repeated in the proportions of that phase of their game's curriculum, if it has one."""
    segments = list(map(read_segment, paths))
    counts = Counter(segments)
    # Captures may come from anyone, so the game they name is never loaded. A built-in one is known by its segments.
    for game in map(load_game, BUILT_IN):
        mix = game.curriculum[phase]
        if counts.keys() <= mix.keys() and any(mix[name] for name in counts):
            weights = np.array([mix[name] / counts[name] for name in segments])
            return [paths[index] for index in rng.choice(len(paths), 20 * len(paths), p=weights / weights.sum())]
    return paths


def _clips(captures: Captures, layout: Layout, path: Path, every: int = 1) -> list[Footage]:
    episode = captures.read(path)
    return [rule_footage(layout, episode.states, clip, every) for clip in episode.clips]
