"""Preparing an engine's files: `agora captures init` and `agora captures check`."""

from pathlib import Path
from typing import Annotated

import typer

from agora_ray.cli.arguments import Json
from agora_ray.cli.output import note, show

app = typer.Typer(help="Prepare the tables and videos that an engine wrote.", no_args_is_help=True)
Folder = Annotated[Path, typer.Argument(help="A run, or a folder of runs.")]


@app.command()
def init(folder: Folder, as_json: Json = False) -> None:
    """Draft FOLDER/spec.json from the tables and the video."""
    from agora_ray.data.importer.draft_spec import draft_spec
    from agora_ray.data.importer.layout import SPEC

    guesses = list(draft_spec(folder))
    if as_json:
        return show({"spec": str(folder / SPEC), "guesses": guesses}, as_json)
    typer.echo(f"Wrote {folder / SPEC}. Correct these guesses, and then run `agora captures check`:")
    for guess in guesses:
        typer.echo(f"- {guess}")


@app.command()
def check(
    folder: Folder,
    save: Annotated[Path | None, typer.Option(help="A folder for the pictures. Default: FOLDER/check.")] = None,
    as_json: Json = False,
) -> None:
    """List every fault with its file and row, and draw the tables over the video."""
    from agora_ray.data.importer.check import check_files

    faults, notes, pictures, steps = check_files(folder, save or folder / "check")
    if as_json:
        listed = [fault._asdict() | {"file": str(fault.file)} for fault in faults.listed]
        show({"faults": listed, "notes": notes, "pictures": list(map(str, pictures)), "steps": steps}, as_json)
    else:
        for line in (*faults.listed, *(f"note: {each}" for each in notes), *(f"look at {path}" for path in pictures)):
            typer.echo(line)
        if not faults.count:
            unless = f", but read the note{'s' * (len(notes) > 1)} above" if notes else ""
            typer.echo(f"No faults in {steps} steps{unless}.")
    if faults.count:
        note(f"agora: {faults.count} fault{'s' * (faults.count > 1)}")
        raise typer.Exit(1)
