"""Joining a Ray cluster, or running one inside this process that the network can neither see nor hear."""

import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from ray._private import ray_constants, state
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from agora_ray.errors import AgoraError

NAMESPACE = "agora"
_QUIET: dict[str, Any] = {"namespace": NAMESPACE, "logging_level": logging.ERROR, "log_to_driver": False}
_EMBEDDED = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this is what binds Ray to loopback.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",  # For training's workers.
    # Serve would kill a proxy that takes over 15 s to start, as it does beside the models on a busy machine.
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
    # Bookkeeping that nothing here reads, and that would take a share of two cores.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25",
    "OPENBLAS_NUM_THREADS": "1",
}
_OBJECT_STORE_BYTES = 2**28  # Beyond the bundle. Everything that is sent each update travels inline.


@contextmanager
def joined(address: str) -> Iterator[None]:
    try:
        where = urlsplit(address if "://" in address else f"//{address}")
        if where.port:  # Ray would keep calling for many minutes.
            socket.create_connection((where.hostname, where.port), 10).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, RuntimeError, ImportError, ray.exceptions.RayError) as error:
        first, *rest = str(error).strip().split("\n")
        cause = rest[-1] if rest and first.endswith(":") else first  # Ray Client quotes its server's traceback.
        raise AgoraError(f"cannot join a Ray cluster at {address!r} ({cause}): check the address") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def embedded(bundle: Path, **resources: Any) -> Iterator[None]:
    """On leaving, every process of the cluster has ended. `bundle` sizes its store; `resources` go to Ray."""
    with ExitStack() as stack:
        # Unless this file is in its home, a Ray head asks cloud metadata hosts which cloud it is on.
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="agora-", ignore_cleanup_errors=True))
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")

        # Given no token, Ray would write one into the user's home. It caches the one that it reads.
        forget_token = AuthenticationTokenLoader.instance().reset_cache
        stack.callback(forget_token)
        stack.enter_context(_environment(_EMBEDDED | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
        forget_token()
        stack.callback(setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER)
        ray_constants.ENABLE_RAY_CLUSTER = False  # It was read from the environment when Ray was imported.

        others, started = set(psutil.Process().children()), set[psutil.Process]()
        stack.callback(_stop, started)
        try:
            with _environment({"HOME": home}):
                store = _OBJECT_STORE_BYTES + 3 * sum(part.stat().st_size for part in bundle.glob("*.safetensors"))
                ray.init("local", include_dashboard=False, object_store_memory=store, **_QUIET, **resources)
        finally:
            started |= set(psutil.Process().children()) - others
        yield


def draining_nodes() -> list[str]:
    """Those that have had SIGTERM, or that the autoscaler is taking away."""
    return list(state.state.get_draining_nodes())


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
