"""The Serve application, and its builder for Serve config files."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve
from ray.actor import ActorHandle

from agora_ray.actors.matchmaker import start_matchmaker
from agora_ray.actors.placement import ON_HEAD
from agora_ray.bundle import load_bundle
from agora_ray.bundle.archive import pack_bundle
from agora_ray.errors import AgoraError
from agora_ray.fleet.config import Config
from agora_ray.server.keeper import Keeper
from agora_ray.server.routes import create_api
from agora_ray.server.site import Site, describe_site
from agora_ray.world import schema

NO_ACCESS_LOG = {"enable_access_log": False}  # Paths hold tickets, which are secrets.


class Api:
    def __init__(self, find_matchmaker: Callable[[], ActorHandle], find_site: Callable[[], Site]) -> None:
        _keep_grpc_on_node_address()
        self._site = find_site()
        self._keeper = Keeper(find_matchmaker(), self._site)
        self._watching = asyncio.create_task(self._keeper.watch())

    def __serve_build_asgi_app__(self) -> FastAPI:
        return create_api(self._keeper, self._site)

    async def check_health(self) -> None:
        """That this runs at all shows that the routes' event loop does."""
        if self._keeper.orphaned:
            raise AgoraError("the matchmaker has ended for good")


def application(find_matchmaker: Callable[[], ActorHandle], find_site: Callable[[], Site]) -> serve.Application:
    deployment: Any = serve.deployment(
        serve.ingress()(Api),
        name="Api",
        max_ongoing_requests=1000,
        ray_actor_options={"num_cpus": 0, "resources": ON_HEAD},
        logging_config=NO_ACCESS_LOG,
        graceful_shutdown_wait_loop_s=0.1,
        graceful_shutdown_timeout_s=2,
        health_check_period_s=1,
        health_check_timeout_s=5,
    )
    return deployment.bind(find_matchmaker, find_site)


def build(args: Mapping[str, Any]) -> serve.Application:
    """`args` may hold `bundle`, a folder on the head; `public_url`; and the config file's keys."""
    tables = dict(args)
    folder, public_url = tables.pop("bundle", None), tables.pop("public_url", None)
    for key, value in (("bundle", folder), ("public_url", public_url)):
        if not isinstance(value, str | None):
            raise AgoraError(f"args.{key} must be of type str")
    config = schema.build(Config, tables, "args")
    # Serve may build on any node. The replica runs on the head, where the bundle and the keys are.
    return application(partial(_shared_matchmaker, folder, config), partial(describe_site, config, public_url))


def _shared_matchmaker(folder: str | None, config: Config) -> ActorHandle:
    packed = pack_bundle(load_bundle(Path(folder) if folder else None))
    matchmaker = start_matchmaker("agora-" + hashlib.sha256(repr(config).encode()).hexdigest()[:12], config, None)
    matchmaker.begin.remote(packed)
    return matchmaker


def _keep_grpc_on_node_address() -> None:
    """Each replica opens a gRPC port on all addresses, even when the rest of Ray is on loopback. There is no option."""
    if ray.util.get_node_ip_address() == "127.0.0.1":
        from ray.serve._private import replica

        add_port = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, address: add_port(server, "127.0.0.1:0")
