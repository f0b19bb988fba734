"""`agora eval`: builds the evaluation set and computes the scores that were asked for."""

from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

from agora_ray.bundle import Bundle
from agora_ray.data.captures.episode import Episode
from agora_ray.data.captures.folder import FILES, Captures, SceneCaptures, open_captures
from agora_ray.data.captures.recorder import CLIPS
from agora_ray.data.sources import AdapterSource, NativeSource, check_source, open_source
from agora_ray.errors import AgoraError
from agora_ray.evaluation.consistency import AGREEMENT_KEYS, IDENTITY_KEYS
from agora_ray.evaluation.drift import Minute, play_minutes, score_drift
from agora_ray.evaluation.dynamics import (
    score_adherence,
    score_cloning,
    score_free_running,
    score_policies,
    score_steps,
)
from agora_ray.evaluation.evaluation_set import EvaluationClip, episodes_between, moving_clips, new_episodes
from agora_ray.evaluation.games import GameScorer, judge
from agora_ray.evaluation.pictures import PICTURE_KEYS
from agora_ray.evaluation.report import prepare_folder, write_game_report, write_report
from agora_ray.evaluation.subprocesses import iterate_in_subprocess
from agora_ray.evaluation.views import KeptClip, score_views
from agora_ray.games import installed_games, load_game
from agora_ray.inference.renderers import renderer_of
from agora_ray.inference.simulator import Simulator
from agora_ray.models.device import find_device
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.game import Game
from agora_ray.world.view import Viewport

Scores = dict[str, dict[str, Any]]  # By part, and then by key.
PARTS = ("renderer", "simulation", "policies", "agreement", "adherence", "drift", "play")
_MIN_CLIPS = 16  # Scored from captures, if they have so many.
# These are reported as None for a game that cannot be put into a given state.
_NATIVE_ONLY = {
    "renderer": ("psnr", "psnr_entities"),
    "agreement": ("psnr_between_views", "same_kind", "same_tick"),
    "adherence": ("move", "button", "aim"),
    "play": ("measures", "same_game"),  # The other way round: only a game that is learned whole has these.
    "drift": ("psnr_first_minute", "psnr_last_minute", "psnr_drift"),
}


def score_bundle(
    bundle: Bundle,
    seed: int,
    episodes: int,
    minutes: float,
    captures: Path | None,
    game_name: str | None,
    only: Collection[str],
    save: Path | None,
    device: str,
    note: Callable[[str], None],
    show: Callable[[Scores], None] = lambda scores: None,
    solver_steps: int | None = None,
) -> Scores:
    """On new episodes from `seed`, or on captures. Scores that need to set the game's state may be None.

    `show` gets the scores before the report is saved, so that they are not lost if the disk is full.
    """
    if unknown := set(only) - set(PARTS):
        raise AgoraError(f"{unknown.pop()!r} cannot be scored: choose from {', '.join(PARTS)}")
    find_device(device)  # A bad device or folder must fail now, and not after minutes of scoring.
    if save:
        prepare_folder(save)
    wanted = set(only or PARTS)
    source = None if captures else _open_source_of(bundle, game_name)
    game = source.game if isinstance(source, NativeSource) else None
    scores: Scores = {part: dict.fromkeys(_NATIVE_ONLY.get(part, ())) for part in PARTS if part in wanted}
    evaluation_set = "recorded episodes" if captures else f"new episodes from seed {seed}"
    title = f"{bundle.spec.name}: bundle {bundle.id} on {evaluation_set}"
    if isinstance(bundle.spec, EntitySpec):
        scorer = GameScorer(bundle, note, solver_steps)
        if isinstance(source, AdapterSource):
            scores |= scorer.against_game(source.game, seed, episodes, wanted, bool(save))
        elif captures:
            runs = open_captures(captures)
            if not isinstance(runs, SceneCaptures) or runs.spec != bundle.spec.game:
                raise AgoraError(f"the bundle was trained with another spec than the captures in {captures} have")
            scores |= scorer.against_runs(runs.load(note, episodes), wanted, bool(save))
        show(scores)
        if save:
            write_game_report(save, title, scores, judge(scores), scorer.films, scorer.clips)
        return scores
    if not game:
        note("scores that need to put the game into a state of the learned world's will be empty")
    kept: list[KeptClip] = []
    played, viewport = _read_episodes(bundle, captures, episodes) if captures else ([], game and game.viewport)
    if not (comparable := viewport == bundle.recorded_viewport):
        note("the bundle was trained on frames of another size, so the scores of its pictures will be empty")
        empty = {"renderer": (*PICTURE_KEYS, *IDENTITY_KEYS), "agreement": AGREEMENT_KEYS}
        scores |= {part: dict.fromkeys(keys) for part, keys in empty.items() if part in wanted}
    if game and wanted - {"policies", "drift"}:
        played = new_episodes(game, seed, episodes)

    # The long run takes longer than all the rest, so one process simulates it and another renders it.
    long_run = bundle, game_name, seed, minutes, device, solver_steps
    with iterate_in_subprocess(_drift, *long_run) if game and "drift" in wanted else nullcontext() as drift:
        if comparable and ("renderer" in wanted or (game and "agreement" in wanted)):
            note("scoring the renderer")
            renderer, clips = renderer_of(bundle, device, solver_steps), _split_clips(game, played, seed)
            of_views, kept = score_views(bundle, renderer, game, *clips, wanted, keep=bool(save))
            scores |= of_views
        learned = Simulator(bundle, device).engine
        if "simulation" in wanted:
            note("scoring the simulation")
            scores["simulation"] = score_steps(learned, played) | score_free_running(learned, game, seed)
        if game and "adherence" in wanted:
            note("scoring adherence")
            scores["adherence"] = score_adherence(learned, game, played, seed)
        if "policies" in wanted:
            note("scoring the policies")
            scores["policies"] = score_policies(learned, game, seed) | ({} if game else score_cloning(learned, played))
        if drift:
            note(f"finishing {minutes:g} minutes of play, to score drift")
            scores["drift"] = next(drift)
    show(scores)
    if save:
        write_report(save, title, scores, kept)
    return scores


def _drift(
    bundle: Bundle, game_name: str | None, seed: int, minutes: float, device: str, solver_steps: int | None
) -> Iterator[dict[str, Any]]:
    with iterate_in_subprocess(_minutes, bundle, game_name, seed, minutes, device) as played:
        yield score_drift(
            bundle, load_game(game_name or bundle.game), played, renderer_of(bundle, device, solver_steps)
        )


def _minutes(bundle: Bundle, game_name: str | None, seed: int, minutes: float, device: str) -> Iterator[Minute]:
    return play_minutes(bundle, load_game(game_name or bundle.game), seed, minutes, device)


def _open_source_of(bundle: Bundle, name: str | None) -> NativeSource | AdapterSource:
    # A bundle may come from anyone, so never import code that only the bundle names.
    if name is None and bundle.game not in installed_games():
        if bundle.game == FILES:
            raise AgoraError("this bundle was trained on files: give other runs of the game as --captures")
        raise AgoraError(f"this bundle was recorded from {bundle.game!r}: give that as --game, or give --captures")
    source = open_source(name or bundle.game)
    check_source(source, bundle.spec)
    return source


def _read_episodes(bundle: Bundle, folder: Path, count: int) -> tuple[list[Episode], Viewport]:
    captures = open_captures(folder, as_states=True)
    if not isinstance(captures, Captures) or captures.spec != bundle.spec:
        raise AgoraError(f"the bundle has the spec {bundle.spec.name} {bundle.spec.id}, and the captures have another")
    paths = captures.episodes()
    return list(map(captures.read, paths[:: max(len(paths) // count, 1)][:count])), captures.viewport


def _split_clips(
    game: Game | None, played: list[Episode], seed: int
) -> tuple[list[EvaluationClip], list[EvaluationClip]]:
    """The clips to score, and clips of other episodes on which to train the identity classifier."""
    if game:
        more = episodes_between(game, seed, len(played), 3 * len(played))
        moving = list(moving_clips(game, chain(played, more), seed))
        clips, training_clips = moving[: len(played)], moving[len(played) :]
    else:
        clips = [EvaluationClip(each.states, clip) for each in played[::2] for clip in each.clips[:CLIPS]]
        stride = max(len(clips) // max(len(played), _MIN_CLIPS), 1)
        clips = clips[stride // 2 :: stride]
        training_clips = [EvaluationClip(each.states, clip) for each in played[1::2] for clip in each.clips]
    if not clips:
        raise AgoraError("there is no clip of a moving player to score the renderer on")
    return clips, training_clips
