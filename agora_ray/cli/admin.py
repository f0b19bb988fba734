"""Running a fleet: `agora status`, `scale`, `drain`, `rollout` and `doctor`."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agora_ray.cli.arguments import Json, UsageError, check_url
from agora_ray.cli.output import print_table, show

if TYPE_CHECKING:
    from agora_ray.client.admin import AdminClient

Url = Annotated[str, typer.Option(help="The server. Its key is read from AGORA_OPERATOR_KEY.", callback=check_url)]
Wait = Annotated[float, typer.Option(min=0, help="Seconds to wait for it. With 0, only ask.")]
LOCAL = "http://127.0.0.1:8000"


def status(url: Url = LOCAL, as_json: Json = False) -> None:
    """Show a server's seats, queue, bundles and workers."""
    report = _request(url, 0, lambda client: client.status())
    if as_json:
        show(report, True)
    else:
        _print_status(report)


def scale(
    players: Annotated[int, typer.Option(min=0, help="0 leaves the fleet to follow demand alone.")],
    url: Url = LOCAL,
    wait: Wait = 900,
    as_json: Json = False,
) -> None:
    """Keep seats ready for this many players, until told another number."""
    show(_request(url, wait, lambda client: client.scale(players)), as_json)


def drain(
    node: Annotated[str, typer.Argument(help="Its address, or the start of its id.")],
    undo: Annotated[bool, typer.Option("--undo", help="Use the node again.")] = False,
    url: Url = LOCAL,
    wait: Wait = 900,
    as_json: Json = False,
) -> None:
    """Move every game off a node, and put no more on it."""
    show(_request(url, wait, lambda client: client.drain(node, undo)), as_json)


def rollout(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[BUNDLE]", help="A bundle's folder on this machine.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the bundle before.")] = False,
    url: Url = LOCAL,
    wait: Wait = 900,
    as_json: Json = False,
) -> None:
    """Give a bundle to new sessions, while the old ones finish on theirs."""
    from agora_ray.bundle import load_bundle
    from agora_ray.bundle.archive import pack_bundle

    if undo == (folder is not None):
        raise UsageError("give either a bundle's folder or --undo")
    packed = None if undo else pack_bundle(load_bundle(folder))
    show(_request(url, wait, lambda client: client.roll_out(packed)), as_json)


def doctor(
    url: Annotated[
        str | None, typer.Argument(help="A server to play on for a few seconds.", callback=check_url)
    ] = None,
    bundle: Annotated[Path | None, typer.Option(help="Default: the shipped bundle.")] = None,
    config: Annotated[Path | None, typer.Option(help="Also check this file, its ports and its store.")] = None,
    as_json: Json = False,
) -> None:
    """Check this machine, or a server's video from outside. Exits with status 1 if a check fails."""
    from agora_ray.client.doctor import examine_machine, examine_server

    findings = []
    for finding in examine_machine(bundle, config) if url is None else examine_server(url):
        findings.append(finding)
        typer.echo(f"{'ok  ' if finding.ok else 'FAIL'}  {finding.check}: {finding.detail}", err=as_json)
    ok = all(finding.ok for finding in findings)
    if as_json:
        show({"ok": ok, "checks": [finding._asdict() for finding in findings]}, True)
    raise typer.Exit(not ok)


def _request(url: str, wait: float, act: Callable[["AdminClient"], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    from agora_ray.client.admin import AdminClient

    async def run() -> dict[str, Any]:
        client = AdminClient(url, wait)
        try:
            return await act(client)
        finally:
            await client.close()

    return asyncio.run(run())


def _print_status(report: dict[str, Any]) -> None:
    renderers, sessions = report["renderers"], report["sessions"]
    state = "starting" if not report["ready"] else "ready" if report["seats"] else "no renderer is taking players"
    summary = {
        "state": state + ("" if report["store_up"] else ", but the store fails"),
        "seats": f"{report['seats_taken']} of {report['seats']} taken",
        "sessions": str(len(sessions)),
        "views at half size": sum(worker.get("half_size_views", 0) for worker in report["workers"]),
        "queued": str(report["queued"]),
        "expected players": report["expected_players"],
        "renderers": f"{renderers['wanted']} wanted, {renderers['most']} at most",
        "bundles": {key: value for key, value in report["bundles"].items() if value and key != "configured"},
        **{key: [node[:8] for node in report[key]] for key in ("draining", "drained")},
    }
    show({key: value for key, value in summary.items() if value}, False)
    rows = []
    for worker in sorted(report["workers"], key=lambda each: (each["node"] or "~", each["name"])):
        load = f"{worker['load']} of {worker['slots']}" if "slots" in worker else str(worker["load"])
        where = (worker["node"] or "-")[:8], worker["address"] or "-"
        cost = worker.get("view_ms") or worker.get("world_ms") or worker.get("connection_ms", "")
        rows.append([*where, worker["name"], worker["state"], load, str(cost)])
    print_table(["node", "address", "worker", "state", "load", "ms each"], rows)
    for fault in sorted({worker["fault"] for worker in report["workers"] if "fault" in worker}):
        typer.echo(f"failed: {fault}")
