"""A real `agora serve`, as a child of the test."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil

AGORA = str(Path(sys.executable).with_name("agora"))
# Deadlines that a busy machine cannot miss, and no world that runs on after its test.
PATIENT = """
video = { connect_seconds = 60, silence_seconds = 60 }
pool = { hang_seconds = 60, views = 64 }
[matchmaking]
reserve_seconds = 120
reconnect_seconds = 60
linger_seconds = 0
"""
T = TypeVar("T")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition: Callable[[], T], what: str, seconds: float = 120) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


def alive(processes: list[psutil.Process]) -> list[psutil.Process]:
    """A container may have nobody to collect its zombies."""
    living = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def started_by(leader: int) -> list[psutil.Process]:
    """The living processes of a terminal session. Unlike a walk through children, this finds orphans."""
    members = []
    for process in psutil.process_iter():
        with suppress(OSError):
            if os.getsid(process.pid) == leader:
                members.append(process)
    return alive(members)


def titled(processes: list[psutil.Process], actor: str) -> list[psutil.Process]:
    """Ray puts an actor's class in the title of its process."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(f"ray::{actor}"):
                found.append(process)
    return found


def bearer(secret: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {secret}"}


@dataclass
class Server:
    url: str
    operator_key: str
    process: subprocess.Popen[bytes]
    log: Path  # Standard output and standard error.
    http: httpx.Client

    @property
    def pid(self) -> int:
        return self.process.pid

    def family(self) -> list[psutil.Process]:
        return started_by(self.pid)

    def status(self) -> dict[str, Any]:
        return self.http.get("/v1/status", headers=bearer(self.operator_key)).raise_for_status().json()

    def sessions(self) -> dict[str, dict[str, Any]]:
        answer = self.http.get("/v1/sessions", headers=bearer(self.operator_key))
        return {session["id"]: session for session in answer.raise_for_status().json()["sessions"]}

    def interrupt(self) -> int:
        """Presses Ctrl-C, and returns the exit status."""
        os.killpg(self.pid, signal.SIGINT)
        return self.process.wait(120)

    def metric(self, name: str) -> float:
        lines = self.http.get("/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def wait_until_serving(self) -> None:
        eventually(lambda: "Serving" in self.log.read_text() or self.process.poll() is not None, "the server", 300)
        assert self.process.poll() is None, self.log.read_text()


@contextmanager
def serving(
    folder: Path,
    config: str = "",
    command: Sequence[str | Path] = (AGORA, "serve"),
    environment: Mapping[str, str] | None = None,
    port: int | None = None,
) -> Iterator[Server]:
    """Starts it as if in a terminal of its own, and does not wait for it."""
    environment = {"AGORA_OPERATOR_KEY": secrets.token_hex(8), **(environment or {})}
    port, key, log = port or free_port(), environment["AGORA_OPERATOR_KEY"], folder / "server.log"
    (folder / "agora.toml").write_text(config)
    url = f"http://127.0.0.1:{port}"
    with log.open("wb") as output, httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        process = subprocess.Popen(
            [*command, "--port", str(port), "--config", folder / "agora.toml"],
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            yield Server(url, key, process, log, http)
        finally:
            stop(process)


def stop(leader: subprocess.Popen[bytes]) -> None:
    """Ends a process that leads a terminal session, and whatever it leaves behind."""
    leader.terminate()
    try:
        leader.wait(120)
    finally:
        for process in started_by(leader.pid):
            with suppress(psutil.NoSuchProcess):
                process.kill()
