"""Opens a store when a matchmaker starts: checks its records, takes its lease and loads its bundles."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from agora_ray.bundle import Bundle
from agora_ray.bundle.archive import unpack_bundle
from agora_ray.errors import AgoraError
from agora_ray.server.control.releases import BundleStore, Releases, check_compatible
from agora_ray.server.matchmaking.tickets import StoredSession, StoredTicket, records_of
from agora_ray.server.protocol import MAX_EXPECTED, TicketRequest, check_ticket
from agora_ray.server.store.journal import Journal, cure_for
from agora_ray.server.store.lease import SUPERSEDED, Lease
from agora_ray.server.store.storage import Store
from agora_ray.validation import build
from agora_ray.world.worlds import AnySpec


@dataclass(frozen=True)
class StoredServer:
    key: Annotated[str, Field(min_length=1)]
    expected: Annotated[int, Field(ge=0, le=MAX_EXPECTED)]
    drained: tuple[str, ...]
    releases: Releases


@dataclass(frozen=True)
class StoredWorld:
    tick: int
    environment: int
    players: tuple[tuple[int, str, str, str | None], ...]
    state: str


_SHAPES: dict[str, type] = {  # By the start of a record's key. docs/formats.md lists them.
    "owner": str,
    "server": StoredServer,
    "table": StoredSession,
    "ticket": StoredTicket,
    "world": StoredWorld,
}


class Recovered(NamedTuple):
    lease: Lease
    journal: Journal
    releases: Releases
    bundles: dict[str, Bundle]  # Those that `releases` and the sessions use.


def open_store(
    store: Store, lease: Lease, packed: bytes | None, take_over: bool = False, owner_prefix: str = ""
) -> Recovered:
    """`packed` is the bundle that the server is started with. A matchmaker that only restarts has none.

    The store passes to the lease's owner only if its last owner's name starts with `owner_prefix`.
    """
    configured = None if packed is None else unpack_bundle(packed)
    # Taking the lease ends the server that has it, so first make sure that this one could go on in its place.
    trial = _read(store, lease, configured, owner_prefix, {configured.id: configured} if configured else {})
    if configured and packed and take_over:
        BundleStore(store).add(configured.id, packed)
    term = lease.acquire(take_over, owner_prefix)
    recovered = _read(store, lease, configured, owner_prefix, trial.bundles)
    if configured and packed:  # The last server may have deleted it meanwhile.
        BundleStore(store).add(configured.id, packed)
    recovered.journal.begin(term)
    recovered.journal.write({"owner": lease.owner})
    return recovered


def _read(
    store: Store, lease: Lease, configured: Bundle | None, owner_prefix: str, loaded: dict[str, Bundle]
) -> Recovered:
    journal = Journal(store)
    if configured is None and not journal.records:  # As when a disk is not mounted.
        raise FileNotFoundError("its journal is not there")
    check_records(journal)
    if not journal.records.get("owner", owner_prefix).startswith(owner_prefix):
        raise AgoraError(SUPERSEDED)
    releases = Releases(**journal.records["server"]["releases"]) if "server" in journal.records else None
    if configured and (releases is None or releases.configured != configured.id):
        releases = Releases(configured.id, configured.id)
    if releases is None:
        raise AgoraError("the server's matchmaker died before it had started: start it again")
    in_use = {session["bundle"] for session in records_of("table", journal.records).values()}
    needed = in_use | {releases.current, releases.coming or releases.current}
    bundles = loaded | {bundle: BundleStore(store).fetch(bundle) for bundle in needed - loaded.keys()}
    current = bundles[releases.current]
    for session in records_of("table", journal.records).values():
        own = bundles[session["bundle"]]
        # A server has one size of view, so a world whose bundle has another goes on in the current one. A term's
        # first write is whole, and so stores this.
        if (own.spec, own.tier) == (current.spec, current.tier) and own.viewport != current.viewport:
            session["bundle"] = current.id
        else:
            check_compatible(own, current)
    bundles = {key: bundle for key, bundle in bundles.items() if bundle.viewport == current.viewport}
    check_records(journal, current.spec)
    return Recovered(lease, journal, releases, bundles)


def check_records(journal: Journal, spec: AnySpec | None = None) -> None:
    """With a `spec`, it also checks that they belong to that game. Tickets are secrets, so no message names one."""
    taken_seats: set[tuple[str, int]] = set()
    for key, content in journal.records.items():
        kind = key.partition("/")[0]
        try:
            record = build(_SHAPES[kind], content, kind) if kind in _SHAPES else None
            if isinstance(record, StoredTicket):
                _check_seat(record, journal.records, taken_seats, spec.first_agent if spec else 0)
            if spec:
                _check_game(record, spec)
        except AgoraError as error:
            entry = journal.sources[key]
            raise AgoraError(f"in the store, a record in {entry} is damaged ({error}): {cure_for(entry)}") from None


def _check_seat(ticket: StoredTicket, records: dict[str, Any], taken: set[tuple[str, int]], first_agent: int) -> None:
    if (ticket.state == "matched") != (ticket.claim is not None):
        raise AgoraError("a ticket has a claim if it is matched, and only then")
    if ticket.claim:
        session, seat, _ = ticket.claim
        if f"table/{session}" not in records:
            raise AgoraError("a ticket has a seat in a session that has no record")
        if (
            seat < 0
            or (first_agent and (seat >= first_agent) != bool(ticket.request.spectate))
            or (session, seat) in taken
        ):
            raise AgoraError(f"a ticket has seat {seat}, which is out of range or taken")
        taken.add((session, seat))


def _check_game(record: object, spec: AnySpec) -> None:
    if isinstance(record, StoredTicket):
        check_ticket(TicketRequest(kind=record.request.kind, environment=record.request.environment), spec)
    elif isinstance(record, StoredSession):
        spec.index("environments", record.environment)
    elif isinstance(record, StoredWorld) and not 0 <= record.environment < len(spec.environments):
        raise AgoraError("a world's environment is out of range")
