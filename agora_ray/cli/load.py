"""The load test: `agora load`."""

import asyncio
import textwrap
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from agora_ray.cli.arguments import Json, check_url
from agora_ray.cli.output import note, print_table, show

_PLAYERS_PER_TABLE = 4  # As many as fit in 80 columns.
_STAGES = {
    "wait": "waiting for an update",
    "simulate": "simulating",
    "paint": "rendering",
    "encode": "encoding",
    "relay": "relaying",
    "transit": "network and decoding",
}


def load(
    url: Annotated[str, typer.Argument(help="The server, such as http://127.0.0.1:8000.", callback=check_url)],
    players: Annotated[int, typer.Option(min=1, help="Players, who fill one room after another.")] = 4,
    seconds: Annotated[
        float, typer.Option(min=0.01, max=1e6, help="How long to measure, once all have joined.")
    ] = 20.0,
    decode: Annotated[
        bool, typer.Option(help="Decode the video. Without that, players cost less and find no distinct frames.")
    ] = True,
    as_json: Json = False,
) -> None:
    """Play on a server with real WebRTC players, and report frame rate, delay and failures.

    Exits with status 1 if any player failed, or got no video while it was measured.
    """
    from agora_ray.client.loadtest.runner import run_load

    report = asyncio.run(run_load(url, players, seconds, note, decode=decode))
    if as_json:
        show(report, as_json)
    else:
        _print_report(report)
    for failure in report["failures"]:
        note(f"{failure['player']} failed: {failure['cause']}")
    if report["failures"]:
        raise typer.Exit(1)


def _print_report(report: dict[str, Any]) -> None:
    for first in range(0, len(report["players"]), _PLAYERS_PER_TABLE):
        players = report["players"][first : first + _PLAYERS_PER_TABLE]
        columns = [dict(_figures(player)) for player in players]
        header = ["", *(player["name"] for player in players)]
        rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
        print_table(header, rows, right_aligned=range(1, len(header)))
        typer.echo()
    typer.echo(textwrap.fill(report["distinct_rule"], 80))


def _figures(player: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each row's label, and this player's cell."""
    ticks, gap = player["ticks_per_second"], player["frame_gap_ms"]
    to_ack, to_frame = player["input_to_ack_ms"], player["input_to_frame_ms"]
    yield "frames a second", _cell("{:.1f}", player["fps"])
    yield "distinct frames a second", _cell("{:.1f}", player["distinct_fps"])
    yield "  baseline: ticks a second", _cell("{:.1f}", ticks)
    yield "share of frames at full size", _cell("{:.0%}", player["full_size"])
    yield "frame gap, ms: median / p99", _cell("{:.0f}", gap["median"], gap["p99"])
    yield "  longest", _cell("{:.0f}", gap["max"])
    yield "  baseline: one tick", _cell("{:.0f}", 1000 / ticks if ticks else None)
    yield "input to ack, ms: median / p95", _cell("{:.0f}", to_ack["median"], to_ack["p95"])
    yield "input to frame, ms: median / p95", _cell("{:.0f}", to_frame["median"], to_frame["p95"])
    for stage, label in _STAGES.items():
        yield f"  {label}", _cell("{:.0f}", player["stage_ms"][stage]["median"], player["stage_ms"][stage]["p95"])
    yield "  median, first / last quarter", _cell("{:.0f}", to_frame["first_quarter"], to_frame["last_quarter"])
    yield "share of the time alive", _cell("{:.0%}", player["alive_share"])
    yield "bodies in view", _cell("{:.1f}", player["bodies_in_view"])
    yield "living agents", _cell("{:.1f}", player["living_agents"])
    yield "reconnections", str(player["reconnections"])


def _cell(template: str, *values: float | None) -> str:
    return " / ".join("-" if value is None else template.format(value) for value in values)
