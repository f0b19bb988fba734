"""From a game to a bundle: `agora record` and `agora train`."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from agora_ray.cli import arguments
from agora_ray.cli.arguments import MAX_SEED, Json, TierDevice, TierName, UsageError
from agora_ray.cli.human import record_people
from agora_ray.cli.output import note, show
from agora_ray.errors import AgoraError
from agora_ray.inference.runtime import prepare_process

Workers = Annotated[int, typer.Option(min=1, max=1024, help="More than one run on Ray.")]
Address = Annotated[str | None, typer.Option(help="The Ray cluster to run on. Default: this machine.")]


def record(
    game: Annotated[str, typer.Argument(help="A game's name, module:Class, file.py:Class, or a folder of files.")],
    out: Annotated[Path, typer.Option(help="The folder of captures to start or add to.")],
    episodes: Annotated[int | None, typer.Option(min=1, max=1_000_000, help="Default: 600.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=MAX_SEED)] = 0,
    folder: Annotated[
        Path | None, typer.Option("--bundle", help="Record for this bundle: to score it, or to train it further.")
    ] = None,
    workers: Workers = 1,
    address: Address = None,
    human: Annotated[bool, typer.Option("--human", help="Record what people play in the browser.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the page for --human.")] = 8000,
    lan: Annotated[bool, typer.Option("--lan", help="With --human, let other machines play too.")] = False,
    as_json: Json = False,
) -> None:
    """Record a game's states, controls and frames, or import an engine's files. Run again, it makes what is missing."""
    from agora_ray.bundle import load_bundle
    from agora_ray.data.captures import recorder
    from agora_ray.data.captures.boxes import draw_boxes
    from agora_ray.data.captures.folder import SceneCaptures
    from agora_ray.data.diagnostics.checks import diagnose_captures
    from agora_ray.data.diagnostics.report import NOTES, report
    from agora_ray.data.importer.convert import import_files
    from agora_ray.data.sources import AdapterSource, NativeSource, check_source, open_source
    from agora_ray.games import installed_games
    from agora_ray.progress import progress_bar

    bundle = load_bundle(folder) if folder else None
    if human:
        if episodes or seed or workers > 1 or address or folder:
            raise UsageError("people play until Ctrl-C: leave out --episodes, --seed, --workers and --bundle")
        return show({"path": str(out), "episodes": record_people(game, out, port, lan)}, as_json)
    if lan:
        raise UsageError("--lan is for --human")
    if game not in installed_games() and Path(game).is_dir():
        if episodes or seed or workers > 1 or address:
            raise UsageError("files are imported whole, in one process: leave out --episodes, --seed and --workers")
        imported = import_files(Path(game), out, note, out / NOTES)
        return show({"path": str(out), "episodes": len(imported.episodes())}, as_json)
    arguments.check_game(game)
    source = open_source(game)
    episodes = episodes or 600
    if bundle:
        check_source(source, bundle.spec)
        bundle = bundle if isinstance(source, NativeSource) else None  # Only DAgger needs it.
    captures = source.open(out)
    batches = recorder.missing(source.segments, captures, episodes, seed)
    kept = episodes - sum(map(len, batches))
    if workers > 1 or address:
        from agora_ray.data.distributed import record_on_ray

        with _cluster(address, out, workers), progress_bar("recording", episodes - kept, "episode") as bar:

            def on_progress(in_folder: int) -> None:
                bar.update(in_folder - kept - bar.n)

            record_on_ray(game, captures, episodes, seed, on_progress, bundle, workers)
    else:
        learned = None
        if bundle:
            prepare_process()
            from agora_ray.inference.simulator import Simulator

            learned = Simulator(bundle).engine
        with progress_bar("recording", episodes - kept, "episode") as bar:
            for batch in batches:
                for _ in source.write(captures, seed, batch, learned):
                    bar.update()
    if isinstance(source, AdapterSource) and isinstance(captures, SceneCaptures):
        if kept:
            note(f"note: {kept} episodes were there already: if the game has changed since, record into a new folder")
        report(captures.schema, diagnose_captures(captures, source.game.map_replaced), out / NOTES, note)
        note(f"look at {draw_boxes(captures)}: each entity should lie in its box")
    show({"path": str(out), "episodes": len(captures.episodes())}, as_json)


def train(
    captures: Annotated[Path, typer.Argument(help="A folder that `agora record` wrote, or an engine's files.")],
    out: Annotated[Path, typer.Option(help="The bundle to write, or to go on training.")],
    tier: TierName = "cpu",
    device: TierDevice = None,
    minutes: Annotated[
        float | None,
        typer.Option(min=0.01, max=1e6, help="In all, counting earlier runs. Default: 60."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Instead of --minutes: the same work on any machine.")
    ] = None,
    start: Annotated[Path | None, typer.Option("--from", help="A bundle for a new --out to start from.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Train only this part; may be repeated.")] = None,
    threads: Annotated[int, typer.Option(min=1, max=1024)] = 1,
    workers: Workers = 1,
    address: Address = None,
    batches: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Averaged in each step. Default: one for each worker.")
    ] = None,
    logs: Annotated[bool, typer.Option(help="Write TensorBoard's logs and sample pictures to OUT/logs.")] = True,
    as_json: Json = False,
) -> None:
    """Fit a bundle's networks to captures. Run again, it resumes."""
    if minutes and steps:
        raise UsageError("give --minutes or --steps, not both")
    batches = batches or workers
    if batches % workers:
        raise UsageError(f"{workers} workers cannot share {batches} batches: give a multiple of --workers")
    from agora_ray.bundle import load_bundle
    from agora_ray.bundle.folder import part_names
    from agora_ray.data.captures.folder import Captures, SceneCaptures, open_captures
    from agora_ray.data.diagnostics.checks import diagnose_captures
    from agora_ray.data.diagnostics.report import NOTES, refuse_if_fatal, report
    from agora_ray.data.importer.convert import import_files
    from agora_ray.data.importer.layout import is_export
    from agora_ray.training.job import Job

    initial = load_bundle(start) if start else None
    if is_export(captures):
        captures = import_files(captures, out / "captures", note, out / NOTES).path
    elif isinstance(recorded := open_captures(captures), SceneCaptures):
        report(recorded.schema, notes := diagnose_captures(recorded), out / NOTES, note)
        refuse_if_fatal(notes)
    if only:
        opened = open_captures(captures)
        parts = part_names(opened.spec) if isinstance(opened, Captures) else ("simulation", "codec", "renderer")
        arguments.check_choices(only, parts, "part")
    job = Job(
        captures=captures.absolute(),
        out=out.absolute(),
        tier=tier,
        device=arguments.device_for(tier, device),
        start=initial.path if initial else None,
        total=steps or 60 * (minutes or 60),
        in_steps=bool(steps),
        only=tuple(only or ()),
        batches=batches,
        threads=threads,
        logs=logs,
    )
    if workers > 1 or address:
        try:
            from agora_ray.training.distributed.ray_train import train_on_ray
        except ImportError:
            raise AgoraError("several workers need Ray Train: pip install 'agora-ray[train]'") from None
        open_captures(captures).episodes()  # Refuses empty captures before a cluster is started.
        with _cluster(address, out, workers * threads):
            train_on_ray(job, workers, note)
    else:
        job.run(note)
    show(load_bundle(job.out).describe(), as_json)


def _cluster(address: str | None, folder: Path, cores: int) -> AbstractContextManager[None]:
    from agora_ray.ray_utils.cluster import embedded, joined

    return joined(address) if address else embedded(folder, num_cpus=cores)
