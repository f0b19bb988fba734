"""From a game to a bundle: `agora record` and `agora train`."""

from pathlib import Path
from typing import Annotated

import typer

from agora_ray.cli.output import Device, Json, TierName, note, progress, show
from agora_ray.errors import AgoraError
from agora_ray.inference.runtime import prepare_process

MAX_SEED = 2**63 - 1


def record(
    game: Annotated[str, typer.Argument(help="cinderkeep, module:Class or file.py:Class.")],
    out: Annotated[Path, typer.Option(help="The folder of captures to start or add to.")],
    episodes: Annotated[int, typer.Option(min=1, max=1_000_000)] = 600,
    seed: Annotated[int, typer.Option(min=0, max=MAX_SEED)] = 0,
    folder: Annotated[
        Path | None, typer.Option("--bundle", help="Play in this learned world, and record the game's corrections.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Record a source game's states, controls and frames. Run again, it makes only what is missing."""
    from agora_ray.captures import recorder
    from agora_ray.captures.folder import create_captures
    from agora_ray.games import load_game

    source, learned = load_game(game), None
    if folder:
        prepare_process()
        from agora_ray.bundle import load_bundle
        from agora_ray.inference.simulator import Simulator

        if (bundle := load_bundle(folder)).spec != source.spec:
            raise AgoraError(f"the bundle in {folder} has another spec than {game}: give one that was trained on it")
        learned = Simulator(bundle).engine
    captures = create_captures(out, game, source)
    with progress("recording", episodes) as done:
        recorder.record(source, captures, episodes, seed, done, learned)
    show({"path": str(out), "episodes": len(captures.episodes())}, as_json)


def train(
    captures: Annotated[Path, typer.Argument(help="A folder that `agora record` wrote.")],
    out: Annotated[Path, typer.Option(help="The bundle to write, or to go on training.")],
    tier: TierName = "cpu",
    device: Device = "auto",
    minutes: Annotated[
        float | None, typer.Option(min=0.01, max=1e6, help="In all, counting earlier runs. Default: 60.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Instead of --minutes: the same work on any machine.")
    ] = None,
    start: Annotated[Path | None, typer.Option("--from", help="A bundle to start from.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Train only this part; may be repeated.")] = None,
    threads: Annotated[int, typer.Option(min=1, max=1024)] = 1,
    as_json: Json = False,
) -> None:
    """Fit the five parts to captures. Run again, it resumes."""
    if minutes and steps:
        raise AgoraError("give --minutes or --steps, not both")
    prepare_process(threads)
    from agora_ray.training.run import Run

    run = Run(captures, out, tier, device, start)
    show(run.train(steps or 60 * (minutes or 60), only or (), note, bool(steps)).describe(), as_json)
