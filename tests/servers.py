"""A real `agora serve`, as a child of the test."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil

AGORA = str(Path(sys.executable).with_name("agora"))
T = TypeVar("T")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition: Callable[[], T], what: str, seconds: float = 60) -> T:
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
        return alive(psutil.Process(self.pid).children(recursive=True))

    def actors(self, name: str) -> list[psutil.Process]:
        """Ray puts an actor's class in the title of its process."""
        found = []
        for process in self.family():
            with suppress(psutil.Error):
                if " ".join(process.cmdline()).startswith(f"ray::{name}"):
                    found.append(process)
        return found

    def sessions(self) -> dict[str, dict[str, Any]]:
        answer = self.http.get("/v1/sessions", headers={"Authorization": f"Bearer {self.operator_key}"})
        return {session["id"]: session for session in answer.raise_for_status().json()["sessions"]}

    def metric(self, name: str) -> float:
        lines = self.http.get("/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))

    def wait_until_serving(self) -> None:
        eventually(lambda: "Serving" in self.log.read_text() or self.process.poll() is not None, "the server", 240)
        assert self.process.poll() is None, self.log.read_text()


@contextmanager
def serving(
    folder: Path, config: str = "", command: str = "serve", environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Starts it in a process group of its own, as a shell would, and does not wait for it."""
    port, key, log = free_port(), secrets.token_hex(8), folder / "server.log"
    (folder / "agora.toml").write_text(config)
    url = f"http://127.0.0.1:{port}"
    with log.open("wb") as output, httpx.Client(base_url=url, trust_env=False, timeout=30) as http:
        process = subprocess.Popen(
            [AGORA, command, "--port", str(port), "--config", folder / "agora.toml"],
            env={**(os.environ if environment is None else environment), "AGORA_OPERATOR_KEY": key},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        try:
            yield Server(url, key, process, log, http)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
