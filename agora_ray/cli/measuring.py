"""What a bundle is, how faithful and how fast: `agora bundle`, `agora eval` and `agora bench`."""

import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from agora_ray.cli import arguments
from agora_ray.cli.arguments import MAX_SEED, Device, Json, TierDevice, TierName, check_game
from agora_ray.cli.output import note, print_table, show
from agora_ray.evaluation.descriptions import LISTS, explain
from agora_ray.inference.runtime import prepare_process

BundleFolder = Annotated[Path | None, typer.Option("--bundle", help="Default: the shipped bundle.")]
SolverSteps = Annotated[int | None, typer.Option(min=1, max=5, help="The renderer's. Default: the bundle's own.")]


def bundle(folder: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None, as_json: Json = False) -> None:
    """Check a bundle and describe it. Default: the shipped one."""
    from agora_ray.bundle import load_bundle

    loaded = load_bundle(folder)  # A bad one is named before the seconds that importing torch takes.
    from agora_ray.inference.renderers import renderer_of
    from agora_ray.inference.simulator import Simulator

    Simulator(loaded)
    renderer_of(loaded)
    show(loaded.describe(), as_json)


def evaluate(
    folder: BundleFolder = None,
    seed: Annotated[int, typer.Option(min=0, max=MAX_SEED, help="Picks the episodes, all unseen in training.")] = 0,
    captures: Annotated[Path | None, typer.Option(help="Score on these, or on an engine's files.")] = None,
    game: Annotated[
        str | None, typer.Option(help="The source game, if it is not an installed one.", callback=check_game)
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="renderer, simulation, policies, agreement, adherence, drift or play; may be repeated."),
    ] = None,
    save: Annotated[Path | None, typer.Option(help="A folder for the report and the clips: up to 750 MB.")] = None,
    episodes: Annotated[int, typer.Option(min=1, max=1000, help="How many give a clip and steps to score.")] = 90,
    minutes: Annotated[float, typer.Option(min=0.01, max=1440, help="Of play, in the run that shows drift.")] = 30,
    device: Device = "cpu",
    solver_steps: SolverSteps = None,
    as_json: Json = False,
) -> None:
    """Score a bundle against its source game."""
    prepare_process()
    from agora_ray.bundle import load_bundle
    from agora_ray.bundle.large import GAME_SUFFIX, enlarged
    from agora_ray.data.importer.convert import import_files
    from agora_ray.data.importer.layout import is_export
    from agora_ray.evaluation.evaluator import PARTS, score_bundle
    from agora_ray.evaluation.games import judge
    from agora_ray.world.entities.spec import EntitySpec

    arguments.check_choices(only or (), PARTS, "score")
    loaded = load_bundle(folder)
    if loaded.has_large_levels and game == loaded.game + GAME_SUFFIX:
        loaded = enlarged(loaded)
    with tempfile.TemporaryDirectory() as scratch:
        if captures and is_export(captures):
            captures = import_files(captures, Path(scratch), note).path
        report = partial(show, as_json=True) if as_json else partial(_print_scores, spec=loaded.spec)
        scores = score_bundle(
            loaded, seed, episodes, minutes, captures, game, only or (), save, device, note, report, solver_steps
        )
    for line in judge(scores) if isinstance(loaded.spec, EntitySpec) else ():
        note(line) if as_json else typer.echo(line)


def bench(
    folder: BundleFolder = None,
    tier: TierName = "cpu",
    device: TierDevice = None,
    seconds: Annotated[float, typer.Option(min=0.01, max=3600, help="The least spent on each timing.")] = 2,
    solver_steps: SolverSteps = None,
    as_json: Json = False,
) -> None:
    """Time the models on one core. At a tier other than the bundle's, the renderer and codec get random weights."""
    prepare_process()
    from agora_ray.bundle import load_bundle
    from agora_ray.evaluation.benchmark import time_models

    timings = time_models(load_bundle(folder), tier, arguments.device_for(tier, device), seconds, note, solver_steps)
    if as_json:
        show(timings, as_json)
    else:
        print_table(["", "what was measured"], _timing_rows(timings), right_aligned=[0])


def _print_scores(scores: Mapping[str, Mapping[str, Any]], spec: object) -> None:
    roles = getattr(spec, "roles", ())
    for part, figures in scores.items():
        rows = []
        for event in figures.get("events") or ():
            precision, recall = (explain("hit_recall", event[key])[0] for key in ("precision", "recall"))
            rows.append([f"{precision}, {recall}", f"precision and recall: {event['name']} ({event['count']:,} times)"])
        for key, value in figures.items():
            if key in LISTS or (value is None and not hasattr(spec, "roles")):  # The saved report has the lists.
                continue
            text, description = explain(key, value)
            # A policy's key starts with its role, which the description leaves out.
            owners = [role for role in roles if part == "policies" and key.startswith(f"{role}_")]
            rows.append([text, f"{max(owners, key=len)}: {description}" if owners else description])
        if rows:
            typer.echo()
            print_table([part.rjust(len("not measured")), ""], rows, right_aligned=[0])


def _timing_rows(timings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in timings.items():
        if not isinstance(value, Mapping):
            yield explain(key, value)
            continue
        yield "", f"{explain(key, None)[1]}:"
        for name, milliseconds in value.items():  # A stage's name, or the size of a batch.
            yield explain(key, milliseconds)[0], f"  {explain(name, None)[1] or name}"
