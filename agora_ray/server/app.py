"""The Serve application, and its builder for Serve config files."""

import hashlib
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from fastapi import FastAPI
from ray import serve
from ray.actor import ActorHandle

from agora_ray.actors.cluster import NAMESPACE
from agora_ray.actors.config import Config
from agora_ray.actors.matchmaker import MatchmakerActor
from agora_ray.actors.placement import ON_HEAD, spawn
from agora_ray.bundle import load_bundle
from agora_ray.errors import AgoraError
from agora_ray.server.routes import Site, create_api, digest
from agora_ray.world import schema

NO_ACCESS_LOG = {"enable_access_log": False}  # Paths hold tickets, which are secrets.


class Api:
    def __init__(self, find_matchmaker: Callable[[], ActorHandle], site: Site) -> None:
        _keep_grpc_on_node_address()
        self._matchmaker, self._site = find_matchmaker(), site

    def __serve_build_asgi_app__(self) -> FastAPI:
        return create_api(self._matchmaker, self._site)

    async def check_health(self) -> None:
        await self._matchmaker.check.remote()


def application(find_matchmaker: Callable[[], ActorHandle], site: Site) -> serve.Application:
    deployment: Any = serve.deployment(
        serve.ingress()(Api),
        name="Api",
        max_ongoing_requests=200,
        ray_actor_options={"num_cpus": 0},
        logging_config=NO_ACCESS_LOG,
        graceful_shutdown_wait_loop_s=0.1,
    )
    return deployment.bind(find_matchmaker, site)


def describe_site(public_url: str | None) -> Site:
    """Takes the operator key from this process's environment."""
    if public_url is not None:
        try:
            parts = urlsplit(public_url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise AgoraError(f"{public_url!r} cannot be the public URL: give one such as https://play.example.com")
    key = os.environ.get("AGORA_OPERATOR_KEY", "").strip()
    return Site(public_url and public_url.rstrip("/"), digest(key) if key else None)


def build(args: Mapping[str, Any]) -> serve.Application:
    """`args` may hold `bundle`, a folder on every node that runs Serve; `public_url`; and the config file's tables."""
    tables = dict(args)
    folder, public_url = tables.pop("bundle", None), tables.pop("public_url", None)
    for key, value in (("bundle", folder), ("public_url", public_url)):
        if not isinstance(value, str | None):
            raise AgoraError(f"args.{key} must be of type str")
    config, site = schema.build(Config, tables, "args"), describe_site(public_url)
    path = Path(folder).resolve() if folder else None
    name = "matchmaker-" + hashlib.sha256(f"{load_bundle(path).id} {config}".encode()).hexdigest()[:12]
    return application(partial(_shared_matchmaker, name, path, config), site)


def _shared_matchmaker(name: str, path: Path | None, config: Config) -> ActorHandle:
    """The first replica starts it. It is detached, since Serve replaces replicas at will."""
    try:
        return ray.get_actor(name, NAMESPACE)
    except ValueError:
        options = {"name": name, "namespace": NAMESPACE, "lifetime": "detached", "get_if_exists": True}
        return spawn(MatchmakerActor, load_bundle(path), config, None, True, resources=ON_HEAD, **options)


def _keep_grpc_on_node_address() -> None:
    """Each replica opens a gRPC port on all addresses, even when the rest of Ray is on loopback. There is no option."""
    if ray.util.get_node_ip_address() == "127.0.0.1":
        from ray.serve._private import replica

        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, address: add_port(server, "127.0.0.1:0")
