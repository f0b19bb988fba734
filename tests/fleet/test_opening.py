"""What a matchmaker makes of a store and a bundle."""

import dataclasses
import shutil
from pathlib import Path

import pytest

from agora_ray.bundle import load_bundle
from agora_ray.bundle.archive import pack_bundle, unpack_bundle
from agora_ray.errors import AgoraError
from agora_ray.fleet.journal import Journal
from agora_ray.fleet.opening import open_store
from agora_ray.fleet.releases import Releases, Shelf
from agora_ray.fleet.store import Store
from agora_ray.sessions.matchmaking import Limits, Lobby
from agora_ray.sessions.saves import open_world
from agora_ray.sessions.tokens import Tokens
from tests.bundles import edited

SHIPPED = load_bundle()


def used_store(folder, releases, tables=()):
    store = Store(str(folder / "store"))
    records = {f"table/{bundle}": {"bundle": bundle} for bundle in tables}
    Journal(store).write(records | {"owner": "one/a", "server": {"releases": dataclasses.asdict(releases)}})
    Shelf(store).add(SHIPPED.id, pack_bundle(SHIPPED))
    return store


def test_an_archive_holds_the_same_bundle():
    assert unpack_bundle(pack_bundle(SHIPPED)).id == SHIPPED.id
    with pytest.raises(AgoraError, match="not a ZIP file of a bundle"):
        unpack_bundle(pack_bundle(SHIPPED)[:-100])


def test_a_rollout_stands_until_the_server_is_started_with_another_bundle(tmp_path):
    first, third = (load_bundle(edited(tmp_path / name, game=name)) for name in ("first", "third"))
    store = used_store(tmp_path, Releases(configured=first.id, current=SHIPPED.id), [SHIPPED.id])
    assert open_store(store, pack_bundle(first), "two/a").releases.current == SHIPPED.id
    opened = open_store(store, pack_bundle(third), "two/a")
    assert (opened.releases.current, opened.bundles.keys()) == (third.id, {third.id, SHIPPED.id})


def test_undoing_twice_does_not_bring_the_bad_bundle_back():
    releases = Releases("good", "good")
    with pytest.raises(AgoraError, match="no rollout"):
        releases.before()
    releases.propose("bad", undoing=False)
    releases.arrive()
    for _ in range(2):
        releases.propose(releases.before(), undoing=True)
    releases.arrive()
    assert releases.before() == releases.current == "good"


def test_worlds_of_another_tier_stop_the_start_and_are_kept(tmp_path):
    store = used_store(tmp_path, Releases(SHIPPED.id, SHIPPED.id), [SHIPPED.id])
    before = Journal(store).records
    with pytest.raises(AgoraError, match="a store of its own"):
        open_store(store, pack_bundle(load_bundle(edited(tmp_path / "other", tier="gpu"))), "two/a")
    assert Journal(store).records == before


def test_a_replaced_cluster_does_not_take_its_store_back(tmp_path):
    store = used_store(tmp_path, Releases(SHIPPED.id, SHIPPED.id))
    open_store(store, None, "one/a", heir_to="one/a")
    open_store(store, pack_bundle(SHIPPED), "two/a")
    with pytest.raises(AgoraError, match="taken over"):
        open_store(store, None, "one/a", heir_to="one/a")


def test_a_store_of_format_1_opens(tmp_path):
    """A running server wrote it, with one player in a world. It must open in every later release."""
    records = Journal(Store(str(shutil.copytree(Path(__file__).with_name("store-1"), tmp_path / "store")))).records
    lobby = Lobby(Limits(), Tokens(records["server"]["key"].encode()), "", "")
    lobby.restore(records, 0)
    (ticket,) = lobby.seated.values()
    saved = records[f"world/{ticket.claim.session}"]
    state, players = open_world(SHIPPED.spec, saved)
    assert (players, ticket.name, state.tick[0]) == ({0: ticket.player}, "Ada", saved["tick"])
    assert SHIPPED.spec.kinds[state.kind[0, 0]].name == ticket.request.kind
    assert Releases(**records["server"]["releases"]).current == lobby.tables[ticket.claim.session].bundle
