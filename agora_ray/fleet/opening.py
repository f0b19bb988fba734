"""What a matchmaker reads from its store before it takes a request."""

from typing import NamedTuple

from agora_ray.bundle import Bundle
from agora_ray.bundle.archive import unpack_bundle
from agora_ray.errors import AgoraError
from agora_ray.fleet.journal import Journal
from agora_ray.fleet.releases import Releases, Shelf, check_successor
from agora_ray.fleet.store import Store

SUPERSEDED = "another server has taken over this one's store"


class Opened(NamedTuple):
    journal: Journal
    releases: Releases
    bundles: dict[str, Bundle]


def open_store(store: Store, packed: bytes | None, owner: str, heir_to: str = "") -> Opened:
    """`packed` is the bundle that the server is started with. A matchmaker that only restarts has none.

    The store passes to `owner` only if its last owner's name starts with `heir_to`.
    """
    journal, shelf = Journal(store), Shelf(store)
    if packed is None and not journal.records:  # As when a disk is not mounted.
        raise FileNotFoundError("its journal is not there")
    if not journal.records.get("owner", heir_to).startswith(heir_to):
        raise AgoraError(SUPERSEDED)
    kept = journal.records.get("server")
    releases = Releases(**kept["releases"]) if kept else None
    used = {record["bundle"] for key, record in journal.records.items() if key.startswith("table/")}
    bundles = {}
    if packed is not None:
        given = unpack_bundle(packed)
        bundles[given.id] = given
        if releases is None or releases.configured != given.id:
            releases = Releases(given.id, given.id)
    if releases is None:
        raise AgoraError("the server's matchmaker died before it had started: start it again")
    for bundle in (used | {releases.current, releases.coming or releases.current}) - bundles.keys():
        bundles[bundle] = shelf.fetch(bundle)
    for bundle in used:
        check_successor(bundles[bundle], bundles[releases.current])
    if packed is not None:
        shelf.add(releases.configured, packed)
    journal.write({"owner": owner})
    return Opened(journal, releases, bundles)
