"""Keeps a server's bundles in its store, and tracks which of them new sessions get."""

import re
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass

from agora_ray.bundle import Bundle
from agora_ray.bundle.archive import unpack_bundle
from agora_ray.errors import AgoraError
from agora_ray.server.store.storage import Store

_FOLDER = "bundles"


@dataclass
class Releases:
    """The state of rollouts. It names bundles by id."""

    configured: str  # What the server was last started with. A rollout stands until that changes.
    current: str
    previous: str | None = None
    coming: str | None = None  # It becomes current once the workers have loaded it.
    failure: str | None = None  # Why the last rollout failed.
    undoing: bool = False  # Whether the last change was an undo, which cannot itself be undone.

    def start_rollout(self, bundle: str, undoing: bool) -> None:
        self.coming = None if bundle == self.current else bundle
        self.failure = None
        self.undoing = undoing

    def undo_target(self) -> str:
        if self.undoing and not self.failure:
            return self.coming or self.current
        if self.coming:
            return self.current
        if self.previous:
            return self.previous
        raise AgoraError("there is no rollout to undo")

    def finish_rollout(self) -> None:
        assert self.coming
        self.previous, self.current, self.coming = self.current, self.coming, None

    def ids(self) -> set[str]:
        return {bundle for bundle in (self.configured, self.current, self.previous, self.coming) if bundle}


def check_compatible(old: Bundle, new: Bundle) -> None:
    """Open pages and running workers rely on the spec and the size of the view staying the same."""
    if (new.spec, new.tier) != (old.spec, old.tier):
        ours, theirs = (f"spec {bundle.spec.name} {bundle.spec.id} at tier {bundle.tier}" for bundle in (old, new))
        raise AgoraError(f"the server has {ours}, and this bundle {theirs}: serve it apart, with a store of its own")
    if new.viewport != old.viewport:
        ours, theirs = ("{}x{}".format(*bundle.viewport.size) for bundle in (old, new))
        raise AgoraError(f"the server's frames are {ours}, and this bundle's {theirs}: start the server again with it")


class BundleStore:
    """The bundles in a store. Every call blocks."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, bundle: str, packed: bytes) -> None:
        """One that is already there and intact is left alone, so that a store with little room can still be opened."""
        with suppress(AgoraError):
            if self.fetch(bundle).id == bundle:
                return
        self._store.write(f"{_FOLDER}/{bundle}.zip", packed)

    def fetch(self, bundle: str) -> Bundle:
        try:
            return unpack_bundle(self._store.read(f"{_FOLDER}/{bundle}.zip"))
        except (FileNotFoundError, AgoraError):
            raise AgoraError(f"in the store, {_FOLDER}/{bundle}.zip is missing or damaged: restore it") from None

    def keep_only(self, bundles: Set[str]) -> None:
        ours = (name for name in self._store.names(_FOLDER) if re.fullmatch(r"[0-9a-f]{16}\.zip", name))
        self._store.delete(_FOLDER, [name for name in ours if name.removesuffix(".zip") not in bundles])
