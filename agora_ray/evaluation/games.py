"""`agora eval` for a game that has an adapter or files."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from agora_ray.bundle import Bundle
from agora_ray.data.adapters import AdapterGame, Filming, episode_ticks
from agora_ray.data.captures.footage import scene_footage
from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode
from agora_ray.data.controllers import RANDOM, VARIED, ways_to_compare
from agora_ray.errors import AgoraError
from agora_ray.evaluation.free_running import new_games, run_freely, steer_by
from agora_ray.evaluation.pictures import Baselines, flicker_of, picture_scores, psnr
from agora_ray.evaluation.play import Tally, compare, tally, verdict
from agora_ray.evaluation.recorded import replay_freely, score_ticks
from agora_ray.inference.rendering import ViewRenderer
from agora_ray.inference.simulator import game_engine
from agora_ray.inference.view_cache import View
from agora_ray.models.sprite_layer.scene_layout import SceneLayout, SpriteConfig, declared_looks
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.trajectory import Trajectory
from agora_ray.world.game import Split
from agora_ray.world.view import TICKS_PER_UPDATE

_CLIP = 6  # Frames.
_MAX_CLIPS = 60
_SIDE_BY_SIDE = 160  # Episodes of the learned game.
_STRETCH_SECONDS = 3
_LEAST_EVENTS, _FORETOLD = 10, 0.85  # Under that precision or recall, an event is named.
_FILM_FRAMES, _FILM_RATE, _FILM_WIDTH, _FILMS = 60, 10, 480, 6
# A key, its baseline's, and whether more is better.
_BASELINES = {
    "renderer": [("psnr", "psnr_mean_frame", True), ("psnr_entities", "psnr_entities_mean_frame", True)],
    "simulation": [
        ("step_errors", "step_errors_repeated", False),
        ("facing", "facing_unchanged", True),
        ("animation", "animation_unchanged", True),
    ],
}
# These belong to worlds with rule tables.
_EMPTY = {
    "renderer": "identity identity_true_frames identity_commonest",
    "simulation": "branch_as_asked blocked_share "
    "hit_precision_always switch_rate switch_rate_recorded recovery_rate recovery_rate_as_asked kill_rate_ratio "
    "kill_rate_ratio_as_asked",
}


class Film(NamedTuple):
    title: str
    true: np.ndarray  # uint8 [frames, height, width, 3]
    learned: np.ndarray


class GameScorer:
    def __init__(self, bundle: Bundle, note: Callable[[str], None], solver_steps: int | None = None) -> None:
        assert isinstance(bundle.spec, EntitySpec)
        self._spec, self._note = bundle.spec, note
        self.engine, self._dynamics = game_engine(bundle)
        self._renderer = ViewRenderer(bundle, steps=solver_steps)
        self._baselines = Baselines(bundle, self._renderer)
        self._boxes = SceneLayout(bundle.spec, SpriteConfig(declared_looks(bundle.spec)))  # Not those that were fitted.
        self.films: list[Film] = []
        self.clips: list[Film] = []  # Of recorded states.

    def against_game(
        self, game: AdapterGame, seed: int, episodes: int, wanted: Collection[str], filmed: bool
    ) -> dict[str, Any]:
        """Each way of playing gets a third of `episodes`, in both games."""
        spec, statistics = self._spec, self._dynamics.statistics
        ways, count = ways_to_compare(spec.game, game.bots), max(episodes // 3, 2)
        real: dict[str, list[Tally]] = {}
        recorded = []
        for index, (name, way) in enumerate(ways.items()):
            pictured = name == RANDOM or name.startswith("bot")
            if pictured or {*wanted} & {"play", "simulation"}:
                self._note(f"playing {count} episodes of the real game: {name}")
                filming = Filming(2, _CLIP) if pictured and "renderer" in wanted else None
                played = [game.play(Split.EVALUATION, (seed, index, number), way, filming) for number in range(count)]
                recorded += [SceneEpisode(name, each, list(map(PackedFrame.of, frames))) for each, frames in played]
                real[name] = [tally(spec, statistics, each) for each, _ in played]
        scores = self._score_recorded(recorded, wanted)
        if "play" not in wanted:
            return scores

        self._note("playing as many of the learned game")
        learned: dict[str, list[Tally]] = {name: [] for name in ways}
        rng, names, corrected = np.random.default_rng([Split.EVALUATION, seed]), [*ways] * count, []
        stride = max(round(spec.game.tick_rate / _FILM_RATE), 1)
        for first in range(0, len(names), _SIDE_BY_SIDE):
            batch = names[first : first + _SIDE_BY_SIDE]
            state = new_games(self.engine, rng.integers(2**63, size=len(batch)).tolist())
            steer = steer_by(self.engine, [ways[name] for name in batch], rng)
            made, kept_out = run_freely(self.engine, state, steer, episode_ticks(spec.game))
            corrected.append(kept_out)
            for index, (name, each) in enumerate(zip(batch, made, strict=True), first):
                learned[name].append(tally(spec, statistics, each))
                if filmed and index < len(ways) and (index < _FILMS - len(game.bots) or name.startswith("bot")):
                    filming = Filming(film=range(0, stride * _FILM_FRAMES, stride))
                    frames = game.play(Split.EVALUATION, (seed, index, 0), ways[name], filming)[1]
                    self._add_film(
                        name, [PackedFrame.of(frame).pixels(spec.view) for frame in frames], self._film(each, stride)
                    )
        if "simulation" in scores:
            scores["simulation"]["recovery_rate"] = float(np.mean(corrected))
        return scores | {"play": compare(real, learned)}

    def against_runs(
        self, episodes: Sequence[SceneEpisode], wanted: Collection[str], filmed: bool = False
    ) -> dict[str, Any]:
        spec, scores = self._spec, self._score_recorded(episodes, wanted)
        if "play" not in wanted:
            return scores
        self._note("playing the held-out episodes' controls in the learned game")
        real, learned = {}, {}
        short = max(round(_STRETCH_SECONDS * spec.game.tick_rate), 10)
        ways = {
            f"{way}, replayed": [each.trajectory for each in episodes if each.segment == way]
            for way in (RANDOM, VARIED)
        }
        # Controls that answered what a player saw miss once chance has moved the target, so they are the last resort.
        if not (whole := any(ways.values())):
            ways = {"recorded, in stretches": [each.trajectory for each in episodes]}
        for name, own in ways.items():
            if not own:
                continue
            true, made, pairs = replay_freely(
                self.engine, self._dynamics, own, episode_ticks(spec.game) if whole else short, whole
            )
            if pairs:
                real[name], learned[name] = true, made
            stride = max(round(spec.game.tick_rate / _FILM_RATE), 1)
            for pair in pairs[:2] if filmed else ():
                self._add_film(f"{name}, both drawn by the sprites", *(self._film(each, stride) for each in pair))
        if not real:
            raise AgoraError("every held-out episode has more entities than the bundle holds")
        return scores | {"play": compare(real, learned)}

    def _score_recorded(self, episodes: Sequence[SceneEpisode], wanted: Collection[str]) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        if "renderer" in wanted:
            self._note("scoring the renderer")
            scores["renderer"] = self._score_pictures(episodes)
        if "simulation" in wanted:
            self._note("scoring the simulation")
            scores["simulation"] = score_ticks(self._dynamics, [each.trajectory for each in episodes])
        return {part: own | dict.fromkeys(_EMPTY[part].split()) for part, own in scores.items()}

    def _score_pictures(self, episodes: Sequence[SceneEpisode]) -> dict[str, Any]:
        spec, layout = self._spec, self._renderer.layout
        clips = [clip[:_CLIP] for episode in episodes for clip in scene_footage(spec, episode)]
        if not (clips := clips[:: len(clips) // _MAX_CLIPS + 1]):
            raise AgoraError("there is no frame to score the renderer on")
        mean_frame = np.mean([clip[0].pixels() for clip in clips], 0, np.float32)
        whole, boxed, by_frame, flicker = [], [], list[float](), np.zeros((2, TICKS_PER_UPDATE))
        for clip in clips:
            clip += clip[-1:] * (len(clip) % TICKS_PER_UPDATE)
            shown, true = [frame.shown() for frame in clip], np.stack([frame.pixels() for frame in clip])
            made, posed = self._render(View(), shown), map(self._boxes.posed, shown)
            inside = np.stack([each.take(each.are_entities(layout.entity_groups)).mask(0, spec.view) for each in posed])
            baseline = np.broadcast_to(mean_frame, true.shape)
            whole.append([psnr(made, true), psnr(baseline, true), *self._baselines.scores(shown, true)])
            by_frame += map(psnr, made, true)
            if inside.any():
                boxed.append([psnr(made[inside], true[inside]), psnr(baseline[inside], true[inside])])
            flicker += flicker_of(true, made, np.array(list(map(layout.corner, shown))))
            self.clips.append(Film(f"{whole[-1][0]:.1f} dB", true, made))
        return picture_scores(whole, boxed, by_frame, flicker)

    def _render(self, view: View, shown: Sequence[Any]) -> np.ndarray:
        pairs = (shown[first : first + TICKS_PER_UPDATE] for first in range(0, len(shown), TICKS_PER_UPDATE))
        return np.concatenate(
            [self._renderer.render_updates([self._renderer.update_from(view, own)])[0] for own in pairs]
        )

    def _film(self, trajectory: Trajectory, stride: int) -> list[np.ndarray]:
        episode, frames, view = SceneEpisode("", trajectory, ()), [], View()
        for tick in range(0, min(len(trajectory), stride * _FILM_FRAMES), stride):
            rows = trajectory.rows_of(tick)
            if len(players := trajectory.id[rows][self._spec.schema.is_player[trajectory.kind[rows]]]):
                frames.append(
                    self._render(view, [episode.shown(self._spec, PackedFrame(tick, players[0], bytes))] * 2)[0]
                )
        return frames

    def _add_film(self, title: str, true: list[np.ndarray], learned: list[np.ndarray]) -> None:
        """The shorter holds its last frame."""
        step, length = -(-self._spec.view[0] // _FILM_WIDTH), max(len(true), len(learned))
        films = (
            np.stack([each[min(index, len(each) - 1)][::step, ::step] for index in range(length)])
            for each in (true, learned)
        )
        self.films.append(Film(title, *films))


def judge(scores: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The parts that do worse than their trivial baselines, the events that are missed, and then the verdict."""
    lines = []
    for part, keys in _BASELINES.items():
        for key, baseline, more_is_better in keys:
            ours, theirs = (scores.get(part, {}).get(name) for name in (key, baseline))
            if ours is not None and theirs is not None and (theirs - ours) * (1 if more_is_better else -1) > 0.002:
                lines.append(
                    f"The {part} does worse than its trivial baseline: {key} is {ours:.3g}, {baseline} {theirs:.3g}."
                )
    events = [each for each in scores.get("simulation", {}).get("events", ()) if each["count"] >= _LEAST_EVENTS]
    if missed := [each["name"] for each in events if min(each["precision"] or 0, each["recall"] or 0) < _FORETOLD]:
        lines.append(f"These are often not foretold, which is right only for what is random: {'; '.join(missed)}.")
    return lines + (verdict(scores["play"]) if scores.get("play", {}).get("measures") else [])
