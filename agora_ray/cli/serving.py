"""Running a server: `agora serve` and `agora play`."""

import json
import os
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Annotated, Any

import typer

from agora_ray.cli.arguments import UsageError, usage_errors
from agora_ray.cli.output import note
from agora_ray.inference.runtime import compiling_kernels

Host = Annotated[str, typer.Option(help="The address to listen on. 0.0.0.0 lets other machines in.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The HTTP port.")]
PublicUrl = Annotated[
    str | None, typer.Option(help="Where players reach this server. Without it, the only name that works is localhost.")
]
BundleFolder = Annotated[
    Path | None, typer.Option(help="A bundle's folder, or hf:OWNER/NAME.", show_default="the shipped bundle")
]
ConfigFile = Annotated[Path | None, typer.Option(help="A TOML file of settings.")]
Lan = Annotated[bool, typer.Option("--lan", help="Let friends on your network join, by a link or a QR code.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster, such as auto.", show_default="an embedded one")]
TakeOver = Annotated[bool, typer.Option("--take-over", help="End a server that is running on the same store.")]
VideoHost = Annotated[
    str | None,
    typer.Option(help="The IP address for video alone, so that HTTP can stay behind a proxy.", show_default="--host"),
]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# The events that `agora play` reports. The rest are routine, or end the server with an error of their own.
_TROUBLE = {
    "worker_lost": "A worker died, so the game may pause while another starts ({cause}).",
    "work_failed": "A worker could not simulate or draw a game ({cause}).",
    "gpu_failed": "A worker cannot use its GPU ({cause}).",
    "world_lost": "A saved game could not be opened, so it starts again ({cause}).",
    "matchmaker_failed": "The matchmaker failed, so nobody can join until it has restarted ({cause}).",
    "store_failed": "Games cannot be saved for now ({cause}).",
    "store_recovered": "Games are being saved again.",
}


def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    public_url: PublicUrl = None,
    bundle: BundleFolder = None,
    config: ConfigFile = None,
    address: Address = None,
    take_over: TakeOver = False,
    video_host: VideoHost = None,
) -> None:
    """Serve a learned world to browsers, until Ctrl-C."""
    _run(host, port, public_url, bundle, config, address, take_over, video_host, for_player=False)


def play(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    public_url: PublicUrl = None,
    bundle: BundleFolder = None,
    config: ConfigFile = None,
    lan: Lan = False,
    take_over: TakeOver = False,
) -> None:
    """Serve a learned world on this machine, and open it in the browser."""
    if lan:
        from agora_ray.server.addresses import lan_address

        if host not in ("127.0.0.1", "0.0.0.0"):
            raise UsageError("--lan listens on every address: leave out --host, and pick one with --public-url")
        host, public_url = "0.0.0.0", public_url or f"http://{lan_address()}:{port}"
    _run(host, port, public_url, bundle, config, None, take_over, None, for_player=True)


def _run(
    host: str,
    port: int,
    public_url: str | None,
    folder: Path | None,
    config_file: Path | None,
    address: str | None,
    take_over: bool,
    video_host: str | None,
    for_player: bool,
) -> None:
    held = ExitStack()
    try:
        _interrupt_on_signals()
        if address is None:
            held.enter_context(compiling_kernels())
        from agora_ray.bundle import load_bundle
        from agora_ray.server.addresses import local_url
        from agora_ray.server.config import Config, read_config
        from agora_ray.server.http.site import describe_site
        from agora_ray.server.launch import check_video_host, claim_port, running

        with usage_errors():
            describe_site(Config(), public_url)  # With the default config, only the URL can be at fault.
            if video_host is not None:
                check_video_host(video_host, here=address is None)
        config = read_config(config_file) if config_file else Config()
        config = replace(config, take_over=take_over or config.take_over)
        # The server must answer to the name in --host, so this is taken before that is resolved.
        site = replace(describe_site(config, public_url), local_url=local_url(host, port))
        bundle = load_bundle(folder)
        if address is None:
            host = claim_port(host, port, held)
        note("Starting Ray and warming the models...")
        with running(bundle, site, host, port, address, video_host or host) as new_events:
            _interrupt_on_signals()  # Ray has put in its own handler for SIGTERM.
            url = local_url(host, port)
            if for_player and site.public_url:
                _show_invitation(site.public_url + ("/" if site.prefix else ""))
            print(f"Serving {bundle.spec.name} at {url} (Ctrl-C stops it)", flush=True)
            if for_player:
                # In a thread, since a browser that runs in the terminal does not return until it is closed.
                threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
                with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):  # Where Ray prints its notices.
                    _follow(new_events, _report_trouble)
            else:
                _follow(new_events, lambda event: note(json.dumps(event)))
    except KeyboardInterrupt:
        note("Stopped.")
    finally:
        held.close()


def _follow(new_events: Callable[[], list[dict[str, Any]]], report: Callable[[dict[str, Any]], None]) -> None:
    while True:
        for event in new_events():
            report(event)
        time.sleep(2)


def _report_trouble(event: dict[str, Any]) -> None:
    if sentence := _TROUBLE.get(event["event"]):
        note(sentence.format(cause=event.get("cause", "").partition("\n")[0].rstrip(".")))


def _show_invitation(url: str) -> None:
    import segno

    print(f"Friends join at {url}")
    segno.make_qr(url).terminal(border=2)  # In colours of its own, so that it scans on a dark terminal or a light one.


def _interrupt_on_signals() -> None:
    def stop(number: int, frame: FrameType | None) -> None:
        for each in _STOP_SIGNALS:  # A second signal must not cut the clean-up short.
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    def try_again(ignored: Any) -> None:
        """Python drops what is raised in a finaliser or in a hook of `fork`."""
        if ignored.exc_type is KeyboardInterrupt:
            _interrupt_on_signals()
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        else:
            sys.__unraisablehook__(ignored)

    sys.unraisablehook = try_again
    for each in _STOP_SIGNALS:
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # nohup has it ignored.
            signal.signal(each, stop)
