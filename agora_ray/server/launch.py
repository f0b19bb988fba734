"""Starts and stops a whole server from this process, as `agora serve` and `agora play` do."""

import errno
import ipaddress
import logging
import secrets
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import serve
from ray.actor import ActorHandle
from ray.exceptions import ActorDiedError, RayError

from agora_ray.bundle import Bundle
from agora_ray.bundle.archive import pack_bundle
from agora_ray.errors import AgoraError
from agora_ray.files import replacing
from agora_ray.ray_utils.calls import cause_of
from agora_ray.ray_utils.cluster import NAMESPACE, check_embedded, embedded, joined
from agora_ray.ray_utils.gpus import free_gpus
from agora_ray.ray_utils.tempdir import SYSTEM_FOLDERS
from agora_ray.server.actors.matchmaker import start_matchmaker
from agora_ray.server.addresses import is_everywhere
from agora_ray.server.app import NO_ACCESS_LOG, application
from agora_ray.server.control.placement import settle
from agora_ray.server.control.sizing import PoolConfig
from agora_ray.server.http.site import Site
from agora_ray.server.store.lease import FOLDER
from agora_ray.server.store.writer import Unsaved

APPLICATION = "agora"
_STOP_SECONDS = 25  # Docker's recipe allows 30.
_FALLBACK_NOTE = "they will go on from the last save that the store has"


@contextmanager
def running(
    bundle: Bundle, info: Site, host: str, port: int, address: str | None, video_host: str
) -> Iterator[Callable[[], list[dict[str, Any]]]]:
    """Entered once the server is healthy. Yields a function that gives its new events, or raises if it has ended."""
    logging.getLogger("ray.serve").disabled = True  # It would log every step of the start to the terminal.
    with ExitStack() as stack:
        if address is None:
            stack.enter_context(embedded(bundle.path))
        else:
            stack.enter_context(joined(address))
            if serve.status().proxies:  # It would keep its own host and port, and ignore these.
                cure = "end it with `serve shutdown`, or add this server to its config as deployments/serve.yaml does"
                raise AgoraError(f"Ray Serve is already running on that cluster: {cure}")
            stack.callback(serve.shutdown)
        config = replace(info.config, pool=_fit_pool(info.config.pool, bundle.tier, can_grow=address is not None))

        name = f"agora-{secrets.token_hex(6)}"
        video_addresses = None if is_everywhere(video_host) else [video_host]
        matchmaker = start_matchmaker(name, config, video_addresses, tier=bundle.tier)
        # An AgoraError that is already being raised must not be hidden by a failure to save.
        stack.push(lambda _, error, __: _stop(matchmaker, None if isinstance(error, AgoraError) else info.config.store))
        matchmaker.begin.remote(pack_bundle(bundle))
        try:
            logs = NO_ACCESS_LOG | {"log_level": "WARNING"}
            serve.start("HeadOnly", {"host": host, "port": port}, logging_config=logs)
            serve.run(application(partial(ray.get_actor, name, NAMESPACE), lambda: info), name=APPLICATION)
            ready = matchmaker.ready.remote()
            while not ray.wait([ready], timeout=1)[0]:
                check_embedded()
            ray.get(ready)
        except (RayError, RuntimeError, TimeoutError) as error:
            raise AgoraError(f"the server failed to start: {cause_of(error)}") from None
        yield _EventReader(matchmaker).read


def claim_port(host: str, port: int, held: ExitStack) -> str:
    """Checks the port now, as Serve would only after Ray's slow start. Returns the address that `host` names.

    Serve binds with SO_REUSEPORT, which lets it start again at once, but would let two servers share the requests.
    So a UDP socket of the same number is `held` as a lock, and anything that already answers counts as the owner.
    """
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        with socket.socket(family) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            listener.bind(where)
            with socket.socket(family) as client:
                client.settimeout(1)
                if client.connect_ex(where) == 0:
                    raise OSError(errno.EADDRINUSE, "in use")
        held.enter_context(socket.socket(family, socket.SOCK_DGRAM)).bind(where)
        return str(where[0])
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise AgoraError(f"port {port} is already in use on {host}: choose another with --port") from None
        cause = (getattr(error, "strerror", None) or "not a host name").partition(" (")[0]
        raise AgoraError(f"cannot listen on {host}, port {port} ({cause}): check --host and --port") from None


def check_video_host(host: str, here: bool) -> None:
    """A wrong one would show only when a player got no video. `here`: whether the gateway is on this machine."""
    try:
        family = socket.AF_INET6 if ipaddress.ip_address(host).version == 6 else socket.AF_INET
        if here:
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.bind((host, 0))
    except (ValueError, OSError):
        raise AgoraError(f"--video-host must be 0.0.0.0 or an IP address of this machine, not {host!r}") from None


def _fit_pool(sizing: PoolConfig, tier: str, can_grow: bool) -> PoolConfig:
    gpus = free_gpus()
    pool = settle(sizing, tier)
    if pool.gpu and not can_grow and (pool.min_renderers or 1) > gpus:
        cure = "lower pool.min_renderers" if gpus else "check NVIDIA's driver with `nvidia-smi`"
        cause = f"the pool needs {pool.min_renderers} GPUs, but this machine has {gpus}"
        raise AgoraError(f"{cause}: {cure}, or set pool.gpu = false")
    if pool.gpu and not gpus:
        logging.getLogger(__name__).warning("Waiting for a free GPU, of which the cluster has none: see `ray status`.")
    return pool


def _stop(matchmaker: ActorHandle, store: str | None) -> None:
    """Stops the server. With a `store`, raises if the games could not be saved there."""
    check_embedded()  # If Ray has died, the call would never be answered.
    try:
        unsaved: Any = ray.get(matchmaker.stop.remote(), timeout=_STOP_SECONDS)
    except RayError:
        if store:
            cause = f"the server did not confirm that it saved the games to {store}"
            raise AgoraError(f"{cause}: {_FALLBACK_NOTE}") from None
    else:
        if store and unsaved:
            raise AgoraError(f"cannot save the games to {store} ({unsaved.cause}): {_save_elsewhere(unsaved, store)}")
    finally:
        ray.kill(matchmaker)


def _save_elsewhere(unsaved: Unsaved, store: str) -> str:
    """Writes the entry that the store refused to a private temporary folder. Returns what to do next."""
    if unsaved.entry is None:
        return _FALLBACK_NOTE
    name, content = unsaved.entry
    for parent in (None, *SYSTEM_FOLDERS):  # The usual place is often on the store's disk.
        with suppress(OSError), ExitStack() as undo:
            folder = Path(tempfile.mkdtemp(prefix="unsaved-games-", dir=parent))
            undo.callback(folder.rmdir)
            with replacing(folder / name) as draft:
                draft.write_bytes(content)
            undo.pop_all()
            cure = f"Before the next start, move that file into {store}/{FOLDER}, or {_FALLBACK_NOTE}"
            return f"they are in {folder / name}. {cure}"
    return _FALLBACK_NOTE


class _EventReader:
    def __init__(self, matchmaker: ActorHandle) -> None:
        self._matchmaker = matchmaker
        self._cursor = 0

    def read(self) -> list[dict[str, Any]]:
        check_embedded()
        try:
            answer: Any = ray.get(self._matchmaker.log.remote(self._cursor), timeout=5)
        except ActorDiedError as error:
            raise AgoraError(f"the server has stopped, because its matchmaker has: {cause_of(error)}") from None
        except RayError:  # It is restarting.
            return []
        self._cursor, events, end = answer
        if end:
            raise AgoraError(f"the server has stopped: {end}")
        return events
