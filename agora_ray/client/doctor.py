"""`agora doctor`: checks this machine, or a server from outside. Each finding says what was seen, or what to do."""

import asyncio
import secrets
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from agora_ray.bundle import load_bundle
from agora_ray.client.http import HttpClient
from agora_ray.client.loadtest.runner import run_load
from agora_ray.errors import AgoraError
from agora_ray.server.config import Config, read_config
from agora_ray.server.media.encoder import open_encoder
from agora_ray.server.media.video import VideoConfig
from agora_ray.server.store.storage import Store

_MIN_MEMORY = 3 << 30
_MIN_DISK = 1 << 30
_PLAY_SECONDS = 5
_MIN_FRAME_RATE = 0.9  # Of the tick rate.


class Finding(NamedTuple):
    check: str
    ok: bool
    detail: str


def examine_machine(folder: Path | None, config_file: Path | None) -> Iterator[Finding]:
    yield _run_check("memory", _memory)
    yield _run_check("disk", _disk)
    try:
        config = read_config(config_file) if config_file else Config()
    except AgoraError as error:
        yield Finding("config", False, str(error))
        return
    yield _run_check("models", lambda: _models(folder, config.pool.gpu))
    yield _run_check("udp", lambda: _udp(config.video))
    if config.store:
        yield _run_check("store", lambda: _store(config.store or ""))


def examine_server(url: str) -> Iterator[Finding]:
    """Takes a seat, and plays for a few seconds."""

    async def describe_world() -> dict[str, int]:
        async with aclosing(HttpClient(url, "AGORA_TICKET_KEY")) as api:
            await api.request("GET", "/healthz")
            return await api.json("GET", "/v1/world")

    try:
        rate = asyncio.run(describe_world())["tick_rate"]
    except AgoraError as error:
        yield Finding("http", False, str(error))
        return
    yield Finding("http", True, "the server is healthy")
    (player,) = asyncio.run(run_load(url, 1, _PLAY_SECONDS, timeout=15))["players"]
    if failure := player["failure"]:
        cure = ". Open video.ports, and behind a NAT set video.announce" if "UDP" in failure else ""
        yield Finding("video", False, failure + cure)
        return
    yield Finding("video", True, f"the first frame came {player['join_ms']:.0f} ms after asking for a ticket")
    smooth = player["fps"] >= _MIN_FRAME_RATE * rate
    cure = "" if smooth else ": the server or the network is overloaded, and `agora load` shows which stage is slow"
    yield Finding("frame rate", smooth, f"{player['fps']:.0f} of {rate} frames a second{cure}")
    delay = player["input_to_frame_ms"]["median"]
    detail = "no input was answered" if delay is None else f"{delay:.0f} ms to its frame"
    yield Finding("input", delay is not None, detail)


def _run_check(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except Exception as error:  # A broken install can fail in any way, and saying how is the point.
        return Finding(name, False, str(error) or repr(error))


def _memory() -> str:
    free = psutil.virtual_memory().available
    detail = f"{free / 2**30:.1f} GiB is free"
    if free < _MIN_MEMORY:
        raise AgoraError(f"{detail}, and a server wants {_MIN_MEMORY >> 30}: close other programs")
    return detail


def _disk() -> str:
    folder = tempfile.gettempdir()
    free = psutil.disk_usage(folder).free
    if free < _MIN_DISK:
        raise AgoraError(f"{folder} has {free >> 20} MiB free, and Ray keeps its logs there: make room")
    return f"{folder} has {free >> 30} GiB free"


def _models(folder: Path | None, gpu: bool | None) -> str:
    from agora_ray.inference.renderers import renderer_of
    from agora_ray.inference.simulator import Simulator
    from agora_ray.inference.view_cache import View

    bundle = load_bundle(folder)
    device = {True: "cuda", False: "cpu", None: "cpu" if bundle.tier == "cpu" else "auto"}[gpu]  # As a server chooses.
    renderer, simulator = renderer_of(bundle, device), Simulator(bundle, device)
    world = simulator.engine.rules.new_world(0)
    simulator.engine.rules.join(world, 0, None)
    (pictures,) = renderer.render_for_encoder([(View(), simulator.advance([world])[0], 0)])
    on_gpu = renderer.device.type == "cuda"
    encoder = open_encoder(renderer.size, bundle.spec.tick_rate, VideoConfig(), on_gpu, "h264", VideoConfig().max_kbps)
    encoder.encode(np.asarray(pictures[0]), 0)
    return f"bundle {bundle.id} simulates and draws on {renderer.device.type}, and {encoder.name} encodes it"


def _udp(video: VideoConfig) -> str:
    first, last = video.ports or (0, 0)
    free = 0
    for port in range(first, last + 1):
        with socket.socket(type=socket.SOCK_DGRAM) as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            free += 1
    if not free:
        raise AgoraError("no UDP port can be bound: choose other video.ports")
    return f"{free} of video.ports are free" if video.ports else "a port can be bound"


def _store(url: str) -> str:
    store, name = Store(url), secrets.token_hex(6)
    store.write(f"probes/{name}", b"")
    store.read(f"probes/{name}")
    store.delete("probes", [name])
    return "it can be written and read"
