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
from agora_ray.data.captures.folder import AnyCaptures, create_captures, open_captures
from agora_ray.errors import AgoraError
from agora_ray.evaluation.dynamics import score_steps
from agora_ray.evaluation.evaluation_set import moving_clips, new_episodes
from agora_ray.evaluation.pictures import score_pictures, stream
from agora_ray.games import load_game
from agora_ray.inference.runtime import prepare_process
from agora_ray.inference.simulator import Simulator
from agora_ray.models.tiers import TIERS
from agora_ray.training.trainer import Trainer
from agora_ray.world.game import Game

Without = StrEnum("Without", ["nothing", "history_dropout", "stamps", "blocks"])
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
    """Trains the codec and renderer from scratch for STEPS: whole, and then without each of three things."""
    prepare_process()
    source = load_game(game)
    unseen = new_episodes(source, 0, episodes)
    sizes = TIERS["cpu"]
    bare = replace(sizes, renderer=replace(sizes.renderer, blocks=0, temporal=()))
    scores = {}
    for without in only or Without:
        trainer = Trainer(captures, out / f"without_{without}", sizes=bare if without == "blocks" else sizes)
        if without == "history_dropout":
            trainer.context.history_dropout = 0
        if without == "stamps":  # Their stage's time goes to the others.
            trainer.stages = [stage for stage in trainer.stages if stage.name != "stamps"]
            for networks in (trainer.networks, trainer.average):
                networks.get_parameter("renderer.stamps.atlas").requires_grad_(False).zero_()
        bundle = trainer.train(steps, ("codec", "renderer"), _note, in_steps=True)
        scores[f"without_{without}"] = _score_frames(bundle, source, unseen)
    print(json.dumps(scores))


@app.command()
def transfer(captures: Path, out: Path, steps: int = 4000, game: str = "cinderkeep", episodes: int = 30) -> None:
    """Trains for STEPS without the last environment, and then for a fifth of that on it alone."""
    prepare_process()
    source, recorded = load_game(game), open_captures(captures)
    if recorded.spec != source.spec:
        raise AgoraError(f"{captures} holds captures of {recorded.spec.name}: name their game with --game")
    held_out = len(source.spec.environments) - 1

    def split_of(episode: Episode) -> str:
        there = episode.states.environment == held_out
        return "held_out" if there.all() else "both" if there.any() else "seen"

    splits = {path: split_of(read_episode(path, source.spec, frames=False)) for path in recorded.episodes()}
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


def _score_frames(bundle: Bundle, game: Game, episodes: list[Episode]) -> dict[str, Any]:
    return score_pictures(bundle, stream(bundle, list(moving_clips(game, episodes, 0)), "auto"), game)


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
