"""One `agora play` from start to Ctrl-C, watched from outside. The tests read what was seen."""

import asyncio
import ipaddress
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from agora_ray.client.loadtest.player import HeadlessPlayer
from agora_ray.errors import AgoraError
from tests.clusters import ONE_GPU, with_python_path
from tests.servers import AGORA, PATIENT, eventually, serving, titled

# -DD keeps the server our own child, and keeps Ctrl-C from the tracer.
STRACE = ["strace", "-DD", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o"]


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def can_trace(folder):
    return shutil.which("strace") and subprocess.run([*STRACE, folder / "probe", "true"]).returncode == 0


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder, imports = tmp_path_factory.mktemp("play"), tmp_path_factory.mktemp("imports")
    browser, opened = folder / "browser", folder / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o755)
    temporary = tempfile.TemporaryDirectory(prefix="", dir="/tmp")  # Short enough for Ray's sockets.
    environment = with_python_path(Path(__file__).with_name("spy")) | ONE_GPU
    environment |= {"IMPORTS_FOLDER": str(imports), "BROWSER": str(browser), "TMPDIR": temporary.name}
    seen = SimpleNamespace(trace=folder / "trace" if can_trace(folder) else None, sockets=[])
    command = [*([*STRACE, seen.trace] if seen.trace else []), AGORA, "play"]

    async def play(server):
        async with HeadlessPlayer(server.url, timeout=180) as player:
            seen.beyond_capacity = [server.http.post("/v1/tickets") for _ in range(2)]
            family, seen.workers = server.family(), server.status()["workers"]
            seen.files_in_use = list(Path(temporary.name).rglob("raylet.out"))
            seen.own_logs = "".join(path.read_text() for path in Path(temporary.name).rglob("gcs_server.out"))
            assert set(psutil.Process(server.pid).children(recursive=True)) <= set(family)
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    seen.sockets += process.net_connections("inet")
            seen.actors = {name: titled(family, name) for name in ("SessionActor", "SimulationActor", "RendererActor")}

            for process in (*seen.actors["SimulationActor"], *seen.actors["RendererActor"]):
                process.kill()
            frames = player.frames
            with suppress(AgoraError):
                await player.until(lambda: player.frames >= frames + 30)
            seen.frames_after_kill = player.frames - frames
            seen.status, seen.left = server.interrupt(), server.family()

    with temporary, serving(folder, PATIENT + "max_players = 1\nmax_queue = 1", command, environment) as server:
        server.wait_until_serving()
        seen.url, seen.opened = server.url, eventually(lambda: opened.exists() and opened.read_text(), "the browser")
        asyncio.run(play(server))
        seen.output = server.log.read_text()
        seen.files_left = [path.name for path in Path(temporary.name).iterdir()]
    seen.imports = {int(file.name): set(file.read_text().split()) for file in imports.iterdir()}
    return seen


def test_it_opens_the_page(seen):
    assert seen.opened.strip() == seen.url


def test_every_socket_is_on_loopback(seen):
    assert {socket.type.name for socket in seen.sockets} == {"SOCK_STREAM", "SOCK_DGRAM"}
    ends = {end for socket in seen.sockets for end in (socket.laddr, socket.raddr) if end}
    assert [end for end in ends if not is_loopback(end.ip)] == []


def test_it_contacts_nothing_outside(seen):
    if seen.trace is None:
        pytest.skip("needs strace")
    called = re.findall(r'port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', seen.trace.read_text())
    assert called
    assert {(host, port) for port, host in called if not is_loopback(host) or port == "53"} == set()


def test_no_process_imports_a_source_game(seen):
    modules = set().union(*seen.imports.values())
    assert {"agora_ray.cli", "agora_ray.server.http.routes", "agora_ray.inference.rendering"} <= modules
    assert [name for name in modules if name.startswith("agora_ray.games")] == []


def test_only_the_renderers_load_torch(seen):
    def ids(*actors):
        return {process.pid for actor in actors for process in seen.actors[actor]}

    with_torch = {pid for pid, modules in seen.imports.items() if "torch" in modules}
    assert ids("RendererActor") <= with_torch
    assert all("agora_ray.inference.runtime" in seen.imports[pid] for pid in with_torch)
    for actor in ("SessionActor", "SimulationActor"):
        assert ids(actor) & seen.imports.keys()
        assert not ids(actor) & with_torch


def test_the_cpu_tier_leaves_a_gpu_alone(seen):
    """The GPU is only declared to Ray, and so stands in for a Mac's or an old card."""
    models = [each for each in seen.workers if each["role"] in ("renderer", "simulation")]
    assert {(each["device"], *each["gpus"]) for each in models if each["device"]} == {("cpu",)}


def test_it_leaves_no_file(seen):
    assert seen.files_in_use
    assert seen.files_left == []


def test_ray_logs_no_routine_work(seen):
    """Or its logs would grow with every game."""
    assert re.findall(r"^\[\S+ \S+ I .*actor.*", seen.own_logs, re.MULTILINE) == []


def test_a_full_server_queues_and_then_asks_for_patience(seen):
    queued, turned_away = seen.beyond_capacity
    assert (queued.status_code, queued.json()["position"]) == (202, 1)
    assert (turned_away.status_code, turned_away.json()["error"]["code"]) == (503, "full")
    assert int(turned_away.headers["Retry-After"]) > 0


def test_video_comes_back_after_the_models_die(seen):
    assert seen.frames_after_kill >= 30


def test_ctrl_c_mid_game_leaves_no_process(seen):
    assert (seen.status, seen.left) == (0, [])
    said = [line.split()[0] for line in seen.output.splitlines() if "A worker died" not in line]  # Those were killed.
    assert said == ["Starting", "Serving", "Stopped."], seen.output
