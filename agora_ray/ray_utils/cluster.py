"""Joins a Ray cluster, or runs an embedded one that listens only on loopback and makes no outside connection."""

import logging
import os
import secrets
import shutil
import signal
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil
import ray
from ray._private import ray_constants, state, worker
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from agora_ray.errors import AgoraError
from agora_ray.ray_utils.logs import last_error
from agora_ray.ray_utils.tempdir import private_folder

NAMESPACE = "agora"
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this is what binds Ray to loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
    # Serve would kill a proxy that takes over 15 s to start, as it does beside the models on a busy machine.
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
    # Bookkeeping that nothing here reads, and that would take a share of two cores.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25",
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise Ray's own logs grow with every game and every minute, for as long as the server runs.
    "RAY_BACKEND_LOG_LEVEL": "warning",
    "RAY_LOGGER_LEVEL": "warning",
}
_OBJECT_STORE_BYTES = 2**28  # In addition to the bundle. Everything that is sent each update travels inline.
_LOG_BYTES = 2**26
_SHARED_MEMORY = "/dev/shm"
_VITAL_PROCESSES = ("gcs_server", "raylet")
_USERS_HOME = "AGORA_USERS_HOME"
_JOIN_TRIES = 3


@contextmanager
def joined(address: str) -> Iterator[None]:
    try:
        where = urlsplit(address if "://" in address else f"//{address}")
        if where.port:  # Ray would keep retrying a dead address for many minutes.
            socket.create_connection((where.hostname, where.port), 10).close()
        _join(address)
    except (OSError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
        raise AgoraError(f"cannot join a Ray cluster at {address!r} ({_summary(error)}): check the address") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def embedded(bundle: Path, **resources: Any) -> Iterator[None]:
    """On leaving, no process or file of the cluster is left. `bundle` sizes its store; `resources` go to Ray."""
    weights = sum(part.stat().st_size for part in bundle.glob("*.safetensors"))
    store = _OBJECT_STORE_BYTES + 3 * weights
    in_memory = os.access(_SHARED_MEMORY, os.W_OK) and shutil.disk_usage(_SHARED_MEMORY).free >= store
    on_disk = _LOG_BYTES + 2 * weights + (0 if in_memory else store)  # A server with no store keeps bundles there.
    with ExitStack() as stack:
        folder = stack.enter_context(private_folder(on_disk))
        # Unless this file is in its home, a Ray head asks cloud metadata hosts which cloud it is on.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")

        # Given no token, Ray would write one into the user's home. It caches the one that it reads.
        forget_token = AuthenticationTokenLoader.instance().reset_cache
        stack.callback(forget_token)
        token, home = secrets.token_hex(32), os.path.expanduser("~")
        stack.enter_context(_environment(_EMBEDDED | {"RAY_AUTH_TOKEN": token, _USERS_HOME: home}))
        forget_token()
        # Child processes still get this from `os.environ`. Ray's C++ core in this one would print it to the terminal.
        os.unsetenv("RAY_BACKEND_LOG_LEVEL")
        # Ray read this setting from the environment on import, which has already happened.
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # That process polls the workers' logs for a driver that prints them, and `ray.init` has no option for it.
        stack.enter_context(patch.object(Node, "start_log_monitor", lambda node: None))

        others = set(psutil.Process().children())
        started: set[psutil.Process] = set()
        stack.callback(_stop, started)
        options = {"object_store_memory": store, "_plasma_directory": _SHARED_MEMORY if in_memory else str(folder)}
        tempfile.gettempdir()  # Python remembers its first answer, which must not be the folder that will be deleted.
        try:
            with _environment(dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(folder))):
                _init("local", include_dashboard=False, **options, **resources)
        except Exception as error:  # Ray raises a bare Exception if its node does not come up.
            logged = (last_error(folder / "ray/session_latest/logs", process) for process in _VITAL_PROCESSES)
            raise AgoraError(f"Ray failed to start: {next(filter(None, logged), _summary(error))}") from None
        finally:
            started |= set(psutil.Process().children()) - others
        try:
            yield
        except Exception:
            check_embedded()  # If Ray has died, that is the cause, and its logs are about to go.
            raise


def restore_home() -> None:
    """For a worker that needs the user's own files. One on an embedded cluster starts with a home of Ray's own."""
    if _USERS_HOME in os.environ:
        os.environ["HOME"] = os.environ[_USERS_HOME]


def check_embedded() -> None:
    """Raises if this process runs a cluster that has died. Ray's own calls would wait for it to come back."""
    node: Any = worker._global_node
    for name, process in node.dead_processes() if node else []:
        if name in _VITAL_PROCESSES:
            status = process.returncode
            end = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
            guess = "the system may have run out of memory" if status == -signal.SIGKILL else "it logged no error"
            cause = last_error(Path(node.get_logs_dir_path()), name) or guess
            raise AgoraError(f"Ray's {name} process {end}: {cause}") from None


def draining_nodes() -> list[str]:
    """The nodes that have had SIGTERM, or that the autoscaler is taking away."""
    return list(state.state.get_draining_nodes())


def _join(address: str) -> None:
    """Retries, because the process that Ray Client forks for each connection sometimes dies as it starts."""
    for tries_left in reversed(range(_JOIN_TRIES)):
        try:
            return _init(address)
        except (ConnectionError, RuntimeError) as error:
            if not tries_left or "Starting Ray client server failed" not in str(error):
                raise
            ray.shutdown()


def _init(address: str, **options: Any) -> None:
    # Under `uv run`, Ray would copy the current folder and have uv build an environment there for its workers.
    with patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
        ray.init(address, namespace=NAMESPACE, logging_level=logging.ERROR, log_to_driver=False, **options)


def _summary(error: Exception) -> str:
    first, *rest = str(error).strip().split("\n")
    return rest[-1] if rest and first.endswith(":") else first  # Ray Client quotes its server's traceback.


def _stop(roots: set[psutil.Process]) -> None:
    """`ray.shutdown` leaves workers and agents to notice for themselves, and misses a cluster that is half started."""
    family = set(roots)
    for root in roots:
        with suppress(psutil.Error):
            family.update(root.children(recursive=True))
    try:
        ray.shutdown()
    finally:
        for process in family:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(list(family), timeout=2)


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                os.environ.pop(key, None)
            else:
                os.environ[key] = value


def node_cores() -> float:
    """Those that this process may use. Ray's own count knows of a container's quota, and ignores affinity."""
    here = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    (node,) = (each for each in ray.nodes() if each["NodeID"] == ray.get_runtime_context().get_node_id())
    return min(here, node["Resources"].get("CPU") or here)
