"""The model card's experiments. A network's training resumes if they are run again.

python -m agora_ray.training.experiments ablations CAPTURES OUT --steps N
python -m agora_ray.training.experiments transfer CAPTURES OUT --steps N
"""

import json
import math
import sys
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer

from agora_ray.bundle import Bundle, load_bundle
from agora_ray.data.captures.episode import Episode, read_episode
from agora_ray.data.captures.folder import AnyCaptures, Captures, create_captures, open_captures
from agora_ray.data.captures.footage import Filmed
from agora_ray.errors import AgoraError
from agora_ray.evaluation.dynamics import score_steps
from agora_ray.evaluation.evaluation_set import moving_clips, new_episodes
from agora_ray.evaluation.views import score_views
from agora_ray.games import load_game
from agora_ray.inference.networks import load_network, to_part
from agora_ray.inference.rendering import ViewRenderer
from agora_ray.inference.runtime import prepare_process
from agora_ray.inference.simulator import Simulator
from agora_ray.models.renderer import enlarged_gain
from agora_ray.models.tiers import TIERS
from agora_ray.training.checkpoint import PICTURE_PARTS
from agora_ray.training.datasets.footage import sprite_frames
from agora_ray.training.recipes import STAMPS
from agora_ray.training.sprite_layer.light import fit_gain_map
from agora_ray.training.sprite_layer.stage import LIGHT_AT, SpriteSteps
from agora_ray.training.trainer import Trainer
from agora_ray.world.game import Game
from agora_ray.world.worlds import FORMAT

Without = StrEnum("Without", ["nothing", "attention", "history", "stamps", "networks"])
_SPRITE_STEPS = 4  # They take as long as one step of the networks.
_GAIN_MAP_FITS = 3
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
    sprites: Annotated[Path | None, typer.Option(help="A bundle whose sprites to use. Default: fit them.")] = None,
) -> None:
    """Trains the codec and the transformer from scratch for STEPS: whole, and then without each of four things.

    Without attention, wider convolutions take its place. Without the networks, the sprites get their time.
    """
    prepare_process()
    recorded = open_captures(captures)
    source = _game_of(recorded, game)
    if sprites is None:
        fitting = Trainer(captures, out / "sprites")
        sprites = fitting.train(_SPRITE_STEPS * steps, ("renderer",), _note, in_steps=True).path
    fitted = load_bundle(sprites)
    if (fitted.spec, fitted.viewport, fitted.format) != (source.spec, source.viewport, FORMAT):
        raise AgoraError(f"{sprites} has no sprites for these frames: give a bundle that was trained on {captures}")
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
        folder = out / f"without_{without}"
        if without in variants:
            bundle = _train_networks(Trainer(captures, folder, sizes=variants[without]), fitted, steps)
            scores[folder.name] = _score_frames(bundle, source, unseen)
        else:
            bundle = _fit_sprites_alone(recorded, fitted, _SPRITE_STEPS * steps)
            scores[folder.name] = {"psnr": _score_frames(bundle, source, unseen)["psnr_sprites_only"]}
    print(json.dumps(scores))


def _train_networks(trainer: Trainer, fitted: Bundle, steps: int) -> Bundle:
    """Over the sprites of the bundle that is `fitted`."""
    theirs = load_network(fitted, "renderer", torch.device("cpu"))
    for networks in (trainer.context.networks, trainer.context.average):
        if networks["renderer"].sprites:
            networks["renderer"].sprites = theirs.sprites
            networks["renderer"].gain_map.copy_(theirs.gain_map)
    trainer.stages = [stage for stage in trainer.stages if stage.name != STAMPS]
    return trainer.train(steps, PICTURE_PARTS, _note, in_steps=True)


def _fit_sprites_alone(captures: AnyCaptures, fitted: Bundle, steps: int) -> Bundle:
    """Fits the sprites and the gain map in turn, so that the sprites take on what light they can."""
    assert isinstance(captures, Captures)
    live, clean = (load_network(fitted, "renderer", torch.device("cpu")) for _ in range(2))
    live.sprites.lit.zero_()  # No crop gets a gain of its own.
    frames = sprite_frames(captures, live.layout)

    def without_gain(frame: Filmed) -> np.ndarray:
        gain = enlarged_gain(clean.gain_map[clean.layout.context(frame.shown())[1]], clean.layout.view)
        return np.minimum(frame.pixels() / gain + 0.5, 255).astype(np.uint8)

    divided = [Filmed(frame.shown, partial(without_gain, frame)) for frame in frames]
    step = SpriteSteps(live.sprites, clean.sprites, divided, LIGHT_AT, settled=True)
    for _ in range(_GAIN_MAP_FITS):
        for _ in range(math.ceil(steps / _GAIN_MAP_FITS)):
            step()
        _note(f"sprites alone: pixels {step.mean_losses()['pixels']:.5f}")
        fit_gain_map(clean, frames)
    return replace(fitted, parts={**fitted.parts, "renderer": to_part(clean)})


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
