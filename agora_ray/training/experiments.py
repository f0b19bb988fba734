"""The model card's experiments. Each resumes if it is run again.

python -m agora_ray.training.experiments ablations CAPTURES OUT --steps N
python -m agora_ray.training.experiments transfer CAPTURES OUT --steps N
"""

import json
import sys
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from agora_ray.bundle import Bundle
from agora_ray.data.captures.episode import Episode, read_episode
from agora_ray.data.captures.folder import AnyCaptures, Captures, create_captures, open_captures
from agora_ray.errors import AgoraError
from agora_ray.evaluation.dynamics import score_steps
from agora_ray.evaluation.evaluation_set import moving_clips, new_episodes
from agora_ray.evaluation.views import score_views
from agora_ray.games import load_game
from agora_ray.inference.rendering import ViewRenderer
from agora_ray.inference.runtime import prepare_process
from agora_ray.inference.simulator import Simulator
from agora_ray.models.tiers import TIERS
from agora_ray.training.trainer import Trainer
from agora_ray.world.game import Game

Without = StrEnum("Without", ["nothing", "attention", "history", "stamps"])
_note = partial(print, file=sys.stderr)
app = typer.Typer(add_completion=False)


@app.command()
def ablations(
    captures: Path,
    out: Path,
    steps: int = 2400,
    game: str = "cinderkeep",
    episodes: int = 30,
    only: Annotated[list[Without] | None, typer.Option(help="For sharing the runs among processes.")] = None,
) -> None:
    """Trains the codec and renderer from scratch for STEPS: whole, and then without each of three things.

    Without attention, wider convolutions take its place.
    """
    prepare_process()
    source = _game_of(open_captures(captures), game)
    unseen = new_episodes(source, 0, episodes)
    sizes = TIERS["cpu"]
    convolutions = replace(sizes.transformer, heads=0, blocks=6, kernel=5)
    variants = {
        "nothing": sizes,
        "attention": replace(sizes, transformer=convolutions),
        "history": replace(sizes, transformer=replace(sizes.transformer, temporal=())),
        "stamps": replace(sizes, with_sprites=False),
    }
    scores = {}
    for without in only or Without:
        trainer = Trainer(captures, out / f"without_{without}", sizes=variants[without])
        bundle = trainer.train(steps, ("codec", "renderer"), _note, in_steps=True)
        scores[f"without_{without}"] = _score_frames(bundle, source, unseen)
    print(json.dumps(scores))


@app.command()
def transfer(captures: Path, out: Path, steps: int = 4000, game: str = "cinderkeep", episodes: int = 30) -> None:
    """Trains for STEPS without the last environment, and then for a fifth of that on it alone."""
    prepare_process()
    recorded = open_captures(captures)
    source = _game_of(recorded, game)
    held_out = len(source.spec.environments) - 1

    def split_of(episode: Episode) -> str:
        there = episode.states.environment == held_out
        return "held_out" if there.all() else "both" if there.any() else "seen"

    splits = {path: split_of(read_episode(path, source.spec)) for path in recorded.episodes()}
    folders = {
        name: _subset(recorded, source, out / name, [path for path in splits if splits[path] == name])
        for name in ("seen", "held_out")
    }
    before = Trainer(folders["seen"], out / "before").train(steps, (), _note, in_steps=True)
    after = Trainer(folders["held_out"], out / "after", start=before.path).train(steps / 5, (), _note, in_steps=True)
    unseen = new_episodes(source, 0, episodes * len(source.spec.environments))

    def scored(bundle: Bundle, name: str) -> dict[str, Any]:
        played = [episode for episode in unseen if split_of(episode) == name][:episodes]
        return _score_frames(bundle, source, played) | score_steps(Simulator(bundle).engine, played)

    bundles = {"before": before, "after": after}
    print(json.dumps({when: {name: scored(bundle, name) for name in folders} for when, bundle in bundles.items()}))


def _game_of(captures: AnyCaptures, name: str) -> Game:
    game = load_game(name)
    if not isinstance(captures, Captures) or captures.spec != game.spec:
        raise AgoraError(f"{captures.path} holds captures of {captures.spec.name}: name their game with --game")
    if captures.viewport != game.viewport:
        raise AgoraError(f"{captures.path} holds frames of another size than {name} draws now: record it anew")
    return game


def _score_frames(bundle: Bundle, game: Game, episodes: list[Episode]) -> dict[str, Any]:
    clips = list(moving_clips(game, episodes, 0))
    return score_views(bundle, ViewRenderer(bundle, "auto"), game, clips, (), ["renderer"])[0]["renderer"]


def _subset(captures: AnyCaptures, game: Game, folder: Path, episodes: list[Path]) -> Path:
    create_captures(folder, captures.game, game)
    for path in episodes:
        if not (link := folder / path.relative_to(captures.path)).exists():
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(path.resolve())
    return folder


if __name__ == "__main__":
    try:
        app()
    except (AgoraError, OSError) as error:
        sys.exit(f"experiments: {error}")
