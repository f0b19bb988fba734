"""`connect` and `Cluster`: a bundle's models on a Ray cluster, and the sessions made with them."""

import secrets
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from agora_ray.bundle import Bundle, load_bundle
from agora_ray.client import rollouts
from agora_ray.client.archive import Origin, PathLike
from agora_ray.client.arguments import plain, read_size
from agora_ray.client.clip import Clip
from agora_ray.client.driver import WorldDriver
from agora_ray.client.policies import Actions
from agora_ray.client.realtime import ActorWorldHandle, RealtimeDriver, ServerWorldHandle
from agora_ray.client.recording import Recording, Snapshot
from agora_ray.client.results import Camera
from agora_ray.client.runtime import CONNECTION, Runtime
from agora_ray.client.script_client import HttpScriptClient, RayScriptClient, ScriptClient, find_server
from agora_ray.client.session import Session
from agora_ray.client.stepping import SteppedDriver
from agora_ray.errors import AgoraError
from agora_ray.world.directing import check_seed, create_world, needs_large_world
from agora_ray.world.worlds import AnyState

MAX_REALTIME = 32  # Each is a process, and one simulation actor can keep about this many in real time.

ManyActions = Actions | Sequence[Actions | Sequence[Actions] | None] | None


def connect(
    address: str | None = None, *, bundle: PathLike | None = None, server: str | None = None, gpu: bool | None = None
) -> "Cluster":
    """Starts the models on the Ray cluster at `address`, or on an embedded one. Ray already running here is used.

    `server` is the URL of an `agora serve` whose sessions to join, if that does not run on the same cluster.
    `gpu` is whether the models take a GPU. By default only a tier above `cpu` does, and only where CUDA works.
    """
    if not isinstance(gpu, bool | None):
        raise AgoraError(f"gpu cannot be {gpu!r}: choose from True, False, None")
    client = None if server is None else HttpScriptClient(str(server))
    if client:
        client.call("about")  # So that a wrong address or key fails before Ray starts.
    return Cluster(address, load_bundle(None if bundle is None else str(bundle)), client, gpu)


class Cluster(AbstractContextManager["Cluster"]):
    """Get one from `connect`. Closing it ends its own sessions, and the models unless another has them open."""

    def __init__(self, address: str | None, bundle: Bundle, server: ScriptClient | None, gpu: bool | None) -> None:
        self.spec, self._server = bundle.spec, server
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self._open: Runtime | None = CONNECTION.open(self, address, bundle, gpu)

    def create_session(
        self,
        seed: int | None = None,
        players: int | Sequence[str] = 1,
        environment: str | None = None,
        realtime: bool = False,
        *,
        agents: int | Sequence[str] | None = None,
        size: Sequence[int] | None = None,
    ) -> Session:
        """A new world. `players` and `agents` are numbers or lists of kinds. It moves when stepped, or in real time.

        `size` is the frames' width and height, where the game's own is not wanted.
        """
        seed = secrets.randbits(32) if seed is None else plain(seed)
        runtime = self._runtime_for(needs_large_world(plain(players), plain(agents)))
        world = create_world(runtime.rules, seed, environment, plain(players), plain(agents))
        return self._start(runtime, world, realtime, read_size(size))

    def restore(
        self, snapshot: Snapshot, seed: int | None = None, *, realtime: bool = False, size: Sequence[int] | None = None
    ) -> Session:
        """A session that goes on from a snapshot, with the same future unless a `seed` draws another."""
        if not isinstance(snapshot, Snapshot):
            raise AgoraError("restore takes a Snapshot: `session.snapshot()`, `recording[n:].start` or `Snapshot.load`")
        runtime = self._continuing("this snapshot", snapshot._origin)
        world = snapshot._world.copy()
        if seed is not None:
            world.seed[0] = check_seed(plain(seed))
        return self._start(runtime, world, realtime, read_size(size) or snapshot._origin.size)

    def rollout(
        self, sessions: Sequence[Session], updates: int, actions: ManyActions = None, *, progress: bool = True
    ) -> list[Recording]:
        """Steps sessions in one batch. `actions` is for them all, or a list with what each one's `rollout` takes."""
        return self._rollout(sessions, updates, actions, progress)

    async def rollout_async(
        self, sessions: Sequence[Session], updates: int, actions: ManyActions = None, *, progress: bool = True
    ) -> list[Recording]:
        """`rollout`, without holding up the event loop. Cancelling it stops the sessions after a whole update."""
        cancelled = threading.Event()
        try:
            return await rollouts.in_thread(lambda: self._rollout(sessions, updates, actions, progress, cancelled))
        finally:
            cancelled.set()

    def replay(
        self, recording: Recording, camera: Camera = 0, *, size: Sequence[int] | None = None, progress: bool = True
    ) -> Clip:
        """Renders a recording's states, as seen from any slot or place, and by default at its session's `size`."""
        runtime = self._continuing("this recording", self._check_recording(recording)._origin)
        return rollouts.render_clip(runtime, recording, camera, read_size(size) or recording._origin.size, progress)

    def rerun(self, recording: Recording, *, progress: bool = True) -> Recording:
        """Simulates a recording again from its inputs. With the bundle that made it, the states are the same."""
        runtime = self._continuing("this recording", self._check_recording(recording)._origin)
        return rollouts.rerun_recording(runtime, recording, progress)

    def sessions(self) -> list[dict[str, Any]]:
        """The server's live sessions: `id`, `environment`, `tick`, `spectators`, and `players`' names by seat."""
        server = self._find_server()
        if server is None:
            return []
        return [
            {key: each[key] for key in ("id", "environment", "tick", "spectators")}
            | {"players": {player["seat"]: player["name"] for player in each["players"]}}
            for each in server.call("about")["sessions"]
        ]

    def attach(self, session: str) -> Session:
        """One of `sessions`, by its id, to watch, direct or `join`. It starts with no seat."""
        server = self._find_server()
        if server is None:
            raise AgoraError("no server runs on this cluster: connect with `server=URL` to join one elsewhere")
        about = server.call("about")
        live = {each["id"]: each for each in about["sessions"]}
        if not isinstance(session, str) or session not in live:
            raise AgoraError(f"{session!r} is not a live session: choose from {list(live)}")
        runtime = self._runtime_for(about["spec"] != self.spec.id)
        if about["spec"] != runtime.rules.spec.id:
            raise AgoraError(f"the server plays {about['game']} (spec {about['spec']}): connect with its bundle")
        handle = ServerWorldHandle(server, session, live[session]["room"], {}, keep=False)
        origin = Origin(runtime.rules.spec, live[session]["bundle"])
        return self._add_session(RealtimeDriver(runtime, origin, handle))

    def serve(self, host: str = "127.0.0.1", port: int = 0, public_url: str | None = None) -> str:
        """Starts a server in this process for `Session.invite` to use, and returns its URL. There is only one."""
        from agora_ray.server.hosted import HostedServer

        runtime = self._runtime
        if runtime.server is None:
            runtime.server = HostedServer(runtime.bundle, host, port, public_url)
        elif runtime.server.options != (host, port, public_url):
            url = runtime.server.url
            raise AgoraError(f"this process is serving at {url} already: close its clusters to change that")
        self._server = None
        return runtime.server.url

    def close(self) -> None:
        try:
            for session in list(self._sessions):
                session.close()
        finally:
            self._open = None
            CONNECTION.leave(self)

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        status = f"bundle {self._open.bundle_id}" if self._open else "closed"
        return f"<Cluster of {self.spec.name}, {status}>"

    @property
    def _runtime(self) -> Runtime:
        if self._open is None:
            raise AgoraError("this cluster is closed: connect again")
        return self._open

    def _runtime_for(self, large: bool) -> Runtime:
        return self._runtime.large if large and self._runtime.bundle.has_large_levels else self._runtime

    def _continuing(self, what: str, origin: Origin) -> Runtime:
        runtime = self._runtime_for(origin.spec.large)
        spec = runtime.rules.spec
        origin.check_compatible(what, spec.id, spec.name, spec.large, runtime.bundle_id, depth=1)
        return runtime

    def _check_recording(self, recording: object) -> Recording:
        if not isinstance(recording, Recording):
            raise AgoraError("this takes a Recording: get one from a rollout, `session.record()` or `Recording.load`")
        return recording

    def _rollout(
        self, sessions: object, updates: int, actions: object, progress: bool, cancelled: threading.Event | None = None
    ) -> list[Recording]:
        self._runtime_for(large=False)  # It raises if the cluster is closed.
        count = rollouts.check_updates(updates)
        if not isinstance(sessions, Sequence) or not all(isinstance(each, Session) for each in sessions):
            raise AgoraError("a rollout takes a list of sessions")
        drivers = [session._stepped() for session in sessions]
        if len(set(drivers)) < len(drivers) or any(
            driver.models is not self._runtime_for(driver.spec.large) for driver in drivers
        ):
            raise AgoraError("a rollout takes each session once, and only this cluster's: `fork` makes copies")
        if len({driver.spec.large for driver in drivers}) > 1:
            raise AgoraError("large worlds cannot share a batch with usual ones: give each size a rollout")
        by_session = [actions] * len(drivers) if isinstance(actions, Mapping | None) else actions
        if not isinstance(by_session, Sequence) or len(by_session) != len(drivers):
            raise AgoraError(f"give one dict of actions for all {len(drivers)} sessions, or a list with one for each")
        return rollouts.roll_out(drivers, count, by_session, progress, cancelled) if drivers else []

    def _start(self, runtime: Runtime, world: AnyState, realtime: bool, size: tuple[int, int] | None) -> Session:
        stepped = SteppedDriver(runtime, world, size)
        if not realtime:
            return self._add_session(stepped)
        if sum(session.realtime and not session._driver.ended for session in self._sessions) >= MAX_REALTIME:
            raise AgoraError(f"this cluster is full, with {MAX_REALTIME} real-time sessions: close one")
        name = secrets.token_hex(6)
        handle = ActorWorldHandle(name, runtime.start_realtime(name, world), stepped.seats)
        return self._add_session(RealtimeDriver(runtime, stepped.origin, handle))

    def _add_session(self, driver: WorldDriver) -> Session:
        session = Session(self, driver)
        self._sessions.add(session)
        return session

    def _find_server(self) -> ScriptClient | None:
        """The server that `connect` was given, else this process's own, else one that runs on the Ray cluster."""
        hosted = self._runtime.server
        if hosted and not self._server:
            return RayScriptClient(hosted.matchmaker, hosted.url)
        return self._server or find_server()

    def _find_or_start_server(self) -> ScriptClient:
        while not (server := self._find_server()):
            self.serve()
        return server
