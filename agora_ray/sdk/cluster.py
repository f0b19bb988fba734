"""A connection to Ray, with a bundle's models running on it."""

import os
import secrets
from contextlib import ExitStack
from numbers import Integral
from pathlib import Path
from typing import ClassVar, Self

import ray
from ray.exceptions import RayError

from agora_ray.actors.calls import cause_of
from agora_ray.actors.cluster import embedded, joined
from agora_ray.actors.pool import Pool
from agora_ray.bundle import Bundle, load_bundle
from agora_ray.errors import AgoraError
from agora_ray.sdk.session import Session
from agora_ray.world.state import SEATS


def connect(address: str | None = None, *, bundle: str | os.PathLike[str] | None = None) -> "Cluster":
    """Starts the models on the Ray cluster at `address`, or on an embedded one. Ray already running here is used."""
    return Cluster(address, load_bundle(None if bundle is None else Path(bundle)))


class Cluster:
    """Get one from `connect`. Closing it ends its own sessions and models, and nobody else's."""

    # A process has one connection to Ray. If it was made here, the last cluster to close ends it.
    _ray: ClassVar[ExitStack] = ExitStack()
    _open: ClassVar[set["Cluster"]] = set()

    def __init__(self, address: str | None, bundle: Bundle) -> None:
        self.spec = bundle.spec
        self._sessions: dict[str, Session] = {}
        self._pool: Pool | None = None
        if not ray.is_initialized():
            self._ray.close()
            self._ray.enter_context(embedded(bundle.path) if address is None else joined(address))
        self._open.add(self)
        try:
            self._pool = Pool(bundle)
            self._pool.warm()
        except RayError as error:
            self.close()
            raise AgoraError(f"the models failed to start: {cause_of(error)}") from None
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def create_session(
        self, seed: int | None = None, players: int = 1, environment: str | None = None, realtime: bool = False
    ) -> Session:
        """A world with `players` seated from seat 0. It moves only when stepped, unless `realtime`."""
        if self._pool is None:
            raise AgoraError("this cluster is closed: connect again")
        seed = secrets.randbits(32) if seed is None else seed
        if not isinstance(seed, Integral | int) or not 0 <= int(seed) < 2**63:
            raise AgoraError(f"{seed!r} is not a seed: give a whole number from 0 to 2**63 - 1")
        if not isinstance(players, Integral | int) or not 0 <= int(players) <= SEATS:
            raise AgoraError(f"a session has 0 to {SEATS} players, not {players!r}")
        if environment is not None:
            self.spec.index("environments", environment)

        name = secrets.token_hex(6)
        actor = self._pool.open_session(name, int(seed), environment, int(players))
        self._sessions[name] = Session(name, actor, self.spec, int(players), realtime, self._forget)
        return self._sessions[name]

    def close(self) -> None:
        try:
            if self._pool and ray.is_initialized():
                for session in list(self._sessions.values()):
                    session.close()
                self._pool.close()
        finally:
            self._pool = None
            self._open.discard(self)
            if not self._open:
                self._ray.close()

    def _forget(self, session: str) -> None:
        del self._sessions[session]
        if self._pool:
            self._pool.forget(session)
