"""Running a whole server from this process."""

import errno
import ipaddress
import logging
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import ray
from ray import serve
from ray.actor import ActorHandle
from ray.exceptions import RayError

from agora_ray.actors.calls import cause_of
from agora_ray.actors.cluster import NAMESPACE, embedded, joined
from agora_ray.actors.config import Config
from agora_ray.actors.matchmaker import MatchmakerActor
from agora_ray.actors.placement import ON_HEAD, free_gpus, spawn
from agora_ray.bundle import Bundle
from agora_ray.errors import AgoraError
from agora_ray.server.app import NO_ACCESS_LOG, application
from agora_ray.server.routes import Site

APPLICATION = "agora"


@contextmanager
def running(
    bundle: Bundle, config: Config, site: Site, host: str, port: int, address: str | None
) -> Iterator[Callable[[], None]]:
    """Entered once the server is healthy. Yields a check that raises if it has since failed."""
    logging.getLogger("ray.serve").disabled = True  # It would narrate the start on the terminal.
    with ExitStack() as stack:
        if address is None:
            stack.enter_context(embedded(bundle.path))
            if (config.pool.gpus or 0) > free_gpus():
                raise AgoraError(f"pool.gpus is {config.pool.gpus}, but this machine has {free_gpus()}: lower it")
        else:
            stack.enter_context(joined(address))
            if serve.status().proxies:  # It would keep its own host and port, and ignore these.
                cure = "end it with `serve shutdown`, or add this server to its config as deployments/serve.yaml does"
                raise AgoraError(f"Ray Serve is already running on that cluster: {cure}")
            stack.callback(serve.shutdown)

        name = f"matchmaker-{secrets.token_hex(6)}"
        media = None if _is_everywhere(host) else [host]
        matchmaker = spawn(MatchmakerActor, bundle, config, media, False, name=name, resources=ON_HEAD)
        try:
            logs = NO_ACCESS_LOG | {"log_level": "WARNING"}
            serve.start("HeadOnly", {"host": host, "port": port}, logging_config=logs)
            serve.run(application(partial(ray.get_actor, name, NAMESPACE), site), name=APPLICATION)
            ray.get(matchmaker.ready.remote())
        except (RayError, RuntimeError, TimeoutError) as error:
            raise AgoraError(f"the server failed to start: {cause_of(error)}") from None
        yield partial(_check, matchmaker)


def claim_port(host: str, port: int) -> str:
    """Fails at once where Serve would fail after Ray's slow start. Returns the address that `host` names."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, where = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        with socket.create_server(where[:2], family=family):
            return str(where[0])
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise AgoraError(f"port {port} is already in use on {host}: choose another with --port") from None
        cause = (getattr(error, "strerror", None) or "not a host name").partition(" (")[0]
        raise AgoraError(f"cannot listen on {host}, port {port} ({cause}): check --host and --port") from None


def _is_everywhere(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return False


def _check(matchmaker: ActorHandle) -> None:
    try:
        ray.get(matchmaker.check.remote())
    except RayError:
        raise AgoraError("the server has stopped, because its matchmaker died: Ray's logs say why") from None
