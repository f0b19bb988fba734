"""The actor that answers the HTTP routes, and runs the controller that starts all the other actors."""

import asyncio
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray.actor import ActorHandle

from agora_ray.bundle.archive import enlarged_archive, unpack_bundle
from agora_ray.errors import AgoraError, ApiError
from agora_ray.ray_utils.cluster import restore_home
from agora_ray.server import uptime
from agora_ray.server.config import Config
from agora_ray.server.control.controller import Controller
from agora_ray.server.control.placement import ON_HEAD, settle, spawn
from agora_ray.server.control.releases import BundleStore, check_compatible
from agora_ray.server.control.script_api import ScriptApi
from agora_ray.server.control.status import collect_metrics, describe_server
from agora_ray.server.control.supervisor import ServerOptions
from agora_ray.server.events import Events
from agora_ray.server.protocol import parse_room, parse_ticket
from agora_ray.server.store.lease import SUPERSEDED, Lease
from agora_ray.server.store.recovery import Recovered, open_store
from agora_ray.server.store.storage import Store
from agora_ray.server.store.writer import Unsaved, no_store_error
from agora_ray.server.world_description import describe_world
from agora_ray.world.spec import SEATS

RESTARTING = "restarting"
ORPHAN_SECONDS = 120  # It ends the server once no Serve replica has checked on it for this long.
_STARTING = ApiError(503, "starting", "the models are warming up: try again shortly")


def start_matchmaker(
    name: str, config: Config, addresses: Sequence[str] | None, detached: bool = True, *, tier: str
) -> ActorHandle:
    """Or finds it. It is detached, since Serve replaces replicas at will."""
    options = ServerOptions(name, replace(config, pool=settle(config.pool, tier)), addresses, detached)
    actor_options = options.actor_options(name)
    return spawn(MatchmakerActor, options, resources=ON_HEAD, max_restarts=-1, get_if_exists=True, **actor_options)


class MatchmakerActor:
    """Each request changes the lobby, and is answered once that is in the store.

    All requests are idempotent, except for some calls from scripts.
    """

    def __init__(self, options: ServerOptions) -> None:
        restore_home()  # A bucket's credentials are there.
        context = ray.get_runtime_context()
        self._options = options
        self._events = Events()
        self._urls: dict[str, str | None] = dict.fromkeys(("public_url", "local_url"))
        self._cluster = context.get_session_name()
        self._temporary_store = Path(context.get_temp_dir(), self._cluster, options.name)
        self._controller: Controller | None = None
        self._lease: Lease | None = None
        self._ended = False
        self._rollout_lock = asyncio.Lock()
        self._running: asyncio.Task[None] | None = None
        self._not_serving = _STARTING  # The answer to requests while it is not serving.
        if context.was_current_actor_reconstructed:
            self._not_serving = ApiError(503, RESTARTING, "the matchmaker is restarting: try again shortly")
            self._running = asyncio.create_task(self._run(None, f"{self._cluster}/{options.name}"))
        self._last_heartbeat = uptime.now()
        self._orphan_watch = asyncio.create_task(self._end_if_orphaned())

    async def begin(self, packed: bytes) -> None:
        """Gives it the configured bundle. If it is running with another, that is a rollout."""
        if self._running is None or self._ended:
            # Once another cluster has the store, this one never takes it back.
            owner_prefix = self._cluster if self._not_serving.message == SUPERSEDED else ""
            self._controller = None
            self._not_serving = _STARTING
            self._ended = False
            self._running = asyncio.create_task(self._run(packed, owner_prefix))
            return
        await self.ready()
        bundle = await asyncio.to_thread(lambda: unpack_bundle(self._sized(packed)))
        controller = self._serving()
        if bundle.id != controller.releases.configured:
            try:
                controller.releases.configured = await self.roll_out(packed)
            except ApiError as error:
                self._events.emit("rollout_failed", bundle=bundle.id, cause=error.message)

    async def ready(self) -> None:
        """Returns once the models are warm, or raises what stopped them."""
        while not (self._ended or (self._controller and self._controller.warm)):
            await asyncio.sleep(0.05)
        self._serving()

    async def check(self, public_url: str | None, local_url: str | None) -> None:
        """A Serve replica's heartbeat, with the URLs at which players reach it."""
        self._last_heartbeat = uptime.now()
        self._urls = {"public_url": public_url, "local_url": local_url}

    async def health(self) -> None:
        self._serving()

    async def log(self, cursor: int) -> tuple[int, list[dict[str, Any]], ApiError | None]:
        """Returns the next cursor, the events after this one, and what has ended the server, if anything has."""
        return *self._events.since(cursor), self._not_serving if self._ended else None

    async def world(self, public_url: str | None) -> dict[str, Any]:
        controller = self._serving()
        return describe_world(controller.spec, controller.first_bundle.viewport, public_url) | {
            "seats": controller.lobby.seats
        }

    async def submit(self, ticket_id: str, body: bytes, address: str) -> dict[str, Any]:
        controller = self._serving()
        request = parse_ticket(body, controller.spec)
        controller.writer.check_store()
        ticket = controller.lobby.submit(ticket_id, request, time.time(), address)
        controller.wake()
        try:
            return await self.ticket(ticket_id, cancel=False)
        except ApiError:  # Nobody has been told of it, so nobody would give it back.
            controller.lobby.cancel(ticket, time.time())
            raise

    async def ticket(self, ticket_id: str, cancel: bool) -> dict[str, Any]:
        controller = self._serving()
        ticket = controller.lobby.poll(ticket_id, time.time())
        if cancel:
            controller.lobby.cancel(ticket, time.time())
            controller.wake()
        answer = controller.lobby.describe(ticket)
        await controller.writer.flush()
        return answer

    async def room(self, name: str, choice: bytes | None) -> dict[str, Any]:
        controller = self._serving()
        room, environment = parse_room(name, choice or b"", controller.spec)
        if choice is not None:
            controller.lobby.choose_environment(room, environment)
        return controller.lobby.describe_room(room)

    async def connect(self, token: str, session: str, seat: int, offer: str, client: str) -> tuple[str, str]:
        """Returns the connection's id and the SDP answer."""
        return await self._serving().connections.connect(token, session, seat, "accept", offer, client)

    async def accept_websocket(
        self, token: str, session: str, seat: int, codec: str, client: str
    ) -> tuple[str, ActorHandle]:
        """Returns the connection's id and its gateway."""
        return await self._serving().connections.connect(token, session, seat, "accept_websocket", codec, client)

    async def leave(self, token: str, session: str, seat: int, connection: str) -> None:
        controller = self._serving()
        ticket = controller.lobby.authenticate(token, session, seat, time.time())
        if ticket.connection not in (connection, "") or not ticket.entered:
            raise ApiError(404, "no_connection", "that is not the seat's connection: use the newest `Location`")
        controller.lobby.cancel(ticket, time.time())
        controller.wake()

    async def script(self, call: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return await ScriptApi(self._serving(), self._urls).dispatch(call, arguments)

    async def status(self) -> dict[str, Any]:
        return describe_server(self._started())

    async def figures(self) -> dict[tuple[str, ...], float]:
        return collect_metrics(self._started())

    async def scale(self, players: int) -> None:
        controller = self._started()
        controller.writer.check_store()
        controller.expected_players = players
        self._events.emit("scale", players=players)
        await controller.writer.flush()

    async def drain(self, name: str, undo: bool) -> str:
        """Returns the id of the node that `name` stands for."""
        controller = self._started()
        nodes = {node["NodeID"]: node for node in await asyncio.to_thread(ray.nodes) if node["Alive"]}
        found = [key for key, node in nodes.items() if key.startswith(name) or node["NodeManagerAddress"] == name]
        if len(found) != 1:
            fault = "several nodes match" if found else "no node matches"
            raise ApiError(404, "no_node", f"{fault} {name[:80]!r}: give an id or an address that `agora status` shows")
        controller.writer.check_store()
        controller.drain(found[0], undo)
        self._events.emit("drain_undone" if undo else "drain", node=found[0])
        await controller.writer.flush()
        return found[0]

    async def roll_out(self, packed: bytes | None) -> str:
        """With no bundle, it undoes the last rollout. Returns the id of the one that new sessions will get."""
        async with self._rollout_lock:  # Or one rollout could delete the file that another has just added.
            controller = self._serving()
            bundle_store = BundleStore(self._store)
            try:
                if packed is None:
                    bundle = await asyncio.to_thread(bundle_store.fetch, controller.releases.undo_target())
                else:
                    packed = await asyncio.to_thread(self._sized, packed)
                    bundle = await asyncio.to_thread(unpack_bundle, packed)
                    check_compatible(controller.first_bundle, bundle)
                    await asyncio.to_thread(bundle_store.add, bundle.id, packed)
            except AgoraError as error:
                raise ApiError(400, "bad_rollout", str(error)) from None
            except Exception:  # Each kind of bucket has errors of its own.
                raise no_store_error() from None
            controller.start_rollout(bundle, undoing=packed is None)
            self._events.emit("rollout", bundle=bundle.id)
            await controller.writer.flush()
            await asyncio.to_thread(bundle_store.keep_only, controller.releases.ids() | controller.bundles_in_use())
            return bundle.id

    async def stop(self) -> Unsaved | None:
        """Saves the worlds as they stand, and ends the workers."""
        unsaved = None
        if self._running:
            self._running.cancel()
        controller = self._controller
        if controller and not self._ended:
            self._end(ApiError(503, "stopping", "the server is stopping: try again shortly"))
            await controller.session_manager.stop_all()
            controller.supervisor.stop_all()
            unsaved = await controller.writer.close()
        elif self._not_serving.code == RESTARTING:
            unsaved = Unsaved("the matchmaker has restarted, and has not been able to open it since", None)
        if controller:
            await controller.supervisor.wait_until_stopped()
        await self._release_lease()
        shutil.rmtree(self._temporary_store, ignore_errors=True)
        return unsaved

    async def _run(self, packed: bytes | None, owner_prefix: str) -> None:
        try:
            stored = await self._open(packed and await asyncio.to_thread(self._sized, packed), owner_prefix)
            self._controller = controller = Controller(self._options, stored, self._events)
            await controller.run()
            if controller.writer.superseded:
                self._end(ApiError(503, "superseded", SUPERSEDED))
            else:
                self._end(ApiError(503, "broken", str(controller.startup_error())))
        except Exception as error:
            if self._controller and (packed is None or self._controller.warm):
                # Ray restarts it, and the games go on meanwhile.
                self._events.emit("matchmaker_failed", cause=repr(error))
                ray.kill(ray.get_runtime_context().current_actor, no_restart=False)
                raise
            self._end(ApiError(503, "broken", str(error) if isinstance(error, AgoraError) else repr(error)))
        if self._controller:
            self._controller.supervisor.stop_all()
            await self._controller.writer.close()
        await self._release_lease()

    async def _open(self, packed: bytes | None, owner_prefix: str) -> Recovered:
        """A store that fails at the start is a mistake. After a restart it is an outage, and games are running."""
        while True:
            try:
                self._store = Store(self._options.config.store or str(self._temporary_store))
                self._lease = Lease(self._store, f"{self._cluster}/{self._options.name}")
                take_over = self._options.config.take_over
                return await asyncio.to_thread(open_store, self._store, self._lease, packed, take_over, owner_prefix)
            except AgoraError:
                raise
            except Exception as error:  # Each kind of bucket has errors of its own.
                if packed is not None:
                    raise AgoraError(f"cannot use the store ({error})") from None
                self._events.emit("store_failed", cause=str(error))
            await self._release_lease()
            await asyncio.sleep(5)

    def _sized(self, packed: bytes) -> bytes:
        return enlarged_archive(packed) if self._options.config.matchmaking.session_players > SEATS else packed

    async def _release_lease(self) -> None:
        if self._lease:
            await asyncio.to_thread(self._lease.release)

    def _end(self, error: ApiError) -> None:
        self._not_serving = error
        self._ended = True
        self._events.emit(error.code, cause=error.message)

    def _started(self) -> Controller:
        if self._controller is None or self._ended:
            raise ApiError(*self._not_serving.args)
        return self._controller

    def _serving(self) -> Controller:
        controller = self._started()
        if not controller.warm:
            raise ApiError(*self._not_serving.args)
        return controller

    async def _end_if_orphaned(self) -> None:
        while (left := self._last_heartbeat + ORPHAN_SECONDS - uptime.now()) > 0:
            await asyncio.sleep(left)
        await self.stop()
        ray.kill(ray.get_runtime_context().current_actor)
