"""What users stored with version 0.1.0 opens whole, and can be used."""

import asyncio
from dataclasses import asdict, replace
from unittest import mock

import av
import numpy as np
import pytest

import agora_ray
from agora_ray.bundle import load_bundle, save_bundle
from agora_ray.bundle.archive import pack_bundle
from agora_ray.client.envs.local_models import Networks
from agora_ray.client.loadtest.player import HeadlessPlayer
from agora_ray.client.stepping import SteppedDriver
from agora_ray.data.captures.folder import open_captures
from agora_ray.errors import AgoraError
from agora_ray.evaluation.drift import play_minutes, score_drift
from agora_ray.evaluation.evaluator import score_bundle
from agora_ray.games import load_game
from agora_ray.server.control.releases import BundleStore, check_compatible
from agora_ray.server.session.saves import open_world
from agora_ray.server.store.journal import Journal
from agora_ray.server.store.lease import Lease
from agora_ray.server.store.recovery import open_store
from agora_ray.server.store.storage import Store
from agora_ray.training.checkpoint import PICTURE_PARTS
from agora_ray.training.game_trainer import GameTrainer
from agora_ray.world.directing import create_world
from agora_ray.world.view import Viewport
from tests.bundles import untrained
from tests.data.importer.engines import agora
from tests.disks import contents
from tests.formats.released import format_1, variant
from tests.servers import AGORA, PATIENT, serving

BUNDLE, ROLLED_OUT = "548b1156a815685e", "a592725c07cd8cfd"
ADA, BO, CY = "drbk8V6C0fAkwEONn0qAggL2", "A3DSBKVBk_-4ps_Xw-MWQyjM", "mFbYg5QyAsYhjvr3R2Ymkc8B"
DEN = "d30fc1f38487"
SMALLER = Viewport((160, 128))
RELEASED_PICTURE_KEYS = {
    *("psnr", "psnr_mean_frame", "psnr_codec", "psnr_entities", "psnr_entities_mean_frame", "clips"),
    *("flicker", "flicker_between_updates", "identity", "identity_true_frames", "identity_commonest"),
}


@pytest.fixture
def released(tmp_path):
    return format_1(tmp_path)


def session_of(networks, world):
    """In this process, which spares the start of a cluster."""
    return agora_ray.Session(None, SteppedDriver(networks, world))


def test_bundles_keep_their_ids(released):
    assert load_bundle(released / "bundle").id == BUNDLE


def test_a_bundle_is_described_and_timed(released):
    described = agora("bundle", released / "bundle")
    assert (described["id"], described["format"]) == (BUNDLE, 1)
    bundle = load_bundle(released / "bundle")
    with mock.patch("agora_ray.evaluation.benchmark._UPDATES", 2):
        timed = agora("bench", "--bundle", bundle.path, "--seconds", 0.01, "--device", "cpu")
    assert min(timed["view_ms"], timed["view_ms_plain"], timed["ticks_per_second"]) > 0
    assert (timed["weights"], timed["view_gflop"], timed["view_ms_floor"]) == ("trained", None, None)


def test_its_parts_are_saved_as_format_1_and_never_with_newer_pictures(released):
    old = load_bundle(released / "bundle")
    save_bundle(released / "again", old.tier, old.game, old.spec, old.levels, old.parts)
    again = load_bundle(released / "again")
    assert (again.format, again.id) == (1, BUNDLE)
    new = untrained(released / "new", old.spec, old.levels, SMALLER)
    for name in ("codec", "renderer"):
        with pytest.raises(AgoraError, match="different formats"):
            save_bundle(
                released / "mixed", old.tier, old.game, old.spec, old.levels, old.parts | {name: new.parts[name]}
            )
    assert not (released / "mixed").exists()


def test_a_bundle_gives_the_same_states_and_pictures(released):
    networks = Networks(load_bundle(released / "bundle"))
    session = session_of(networks, create_world(networks.rules, 3, None, 1, None))
    actions = [{"move": (1, 0) if n < 20 else (0, 1), "buttons": ["throw"] * (n % 10 == 0)} for n in range(40)]
    steps = [session.step({0: action}) for action in actions]
    with np.load(released / "played.npz") as played:
        for field in ("position", "health", "present", "kind", "tiles"):
            assert np.array_equal([getattr(step.state, field) for step in steps], played[field]), field
        for step, frame in zip((steps[0], steps[-1]), played["frames"], strict=True):
            assert np.abs(step.frames[0][1] - frame.astype(int)).mean() < 1


def test_captures_train_as_scenes_and_the_bundle_that_they_replace_is_kept(released):
    captures = open_captures(released / "captures")
    episodes = list(map(captures.read, captures.episodes()))
    assert [(len(each.trajectory), len(each.frames)) for each in episodes] == [(320, 48), (320, 48)]
    old = load_bundle(released / "bundle")
    before = contents(old.path)
    for out in ("out", "bundle"):
        notes = []
        GameTrainer(captures, released / out, notes.append, start=old.path).train(3, (), in_steps=True)
        assert "all start anew" in notes[0]
        assert agora_ray.LearnedGame(released / out).spec.name == old.spec.name
    assert contents(released / "bundle/originals" / BUNDLE) == before
    assert not (released / "bundle/monster.safetensors").exists()


def test_a_bundle_is_scored_on_its_captures(released):
    command = "eval", "--captures", released / "captures", "--episodes", 1, "--bundle"
    scores = agora(*command, released / "bundle")
    assert 0 < scores["renderer"]["psnr"] < 60
    assert scores["renderer"]["psnr_codec"] is scores["renderer"]["psnr_sprites_only"] is None
    assert 0 < scores["simulation"]["branch"] <= 1


def test_a_bundle_that_enlarges_its_frames_is_scored_at_the_size_of_its_captures(released):
    old = load_bundle(released / "bundle")
    larger = replace(old, parts=old.parts | variant(old).parts)
    scores = score_bundle(larger, 0, 1, 0, released / "captures", None, ["renderer"], None, "cpu", print)
    assert larger.viewport.size == (592, 432)
    assert 0 < scores["renderer"]["psnr"] < 60


def test_against_a_game_that_now_draws_another_size_only_the_pictures_go_unscored(released):
    """The small bundle's pictures stand in for Cinderkeep's old ones, since they must not be drawn."""
    shipped, old = load_bundle(), load_bundle(released / "bundle")
    bundle = replace(shipped, format=1, parts=shipped.parts | {name: old.parts[name] for name in PICTURE_PARTS})
    notes, only = [], ["renderer", "agreement", "adherence"]
    scores = score_bundle(bundle, 0, 1, 0, None, None, only, released / "report", "cpu", notes.append)
    assert "frames of another size" in notes[0]
    assert scores["renderer"].keys() >= RELEASED_PICTURE_KEYS
    assert scores["agreement"].keys() == {"psnr_between_views", "same_kind", "same_tick", "pairs"}
    assert {*scores["renderer"].values(), *scores["agreement"].values()} == {None}
    assert scores["adherence"]["move"] > 0.5
    assert "not measured" in (released / "report/report.html").read_text()

    game = load_game("cinderkeep")
    drift = score_drift(bundle, game, play_minutes(bundle, game, 0, 0.01, "cpu"), None)
    assert drift["psnr_first_minute"] is drift["psnr_last_minute"] is drift["psnr_drift"] is None
    assert drift["by_minute"]["bodies"][0] > 0


def test_an_engine_s_files_import(released):
    assert agora("captures", "check", released / "files")["faults"] == []
    agora("record", released / "files", "--out", released / "imported")
    captures = open_captures(released / "imported")
    (episode,) = map(captures.read, captures.episodes())
    assert (len(episode.trajectory), len(episode.trajectory.id)) == (40, 202 + 40), "the table's rows, and the world's"
    with av.open(released / "files/run-1/view.mp4") as video:
        filmed = [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]
    assert len(episode.frames) > 10
    for frame in episode.frames:
        assert np.abs(frame.pixels(filmed[0].shape[1::-1]) - filmed[frame.tick]).mean() < 1


def test_a_recording_and_a_snapshot_open_and_go_on(released):
    recording = agora_ray.Recording.load(released / "recording.zip")
    snapshot = agora_ray.Snapshot.load(released / "snapshot.zip")
    hits = [(event.tick, event.slot, event.by, event.value) for event in recording.events if event.type == "hit"]
    assert hits == [(25, 19, 0, 17), (34, 0, 19, 5), (36, 19, 5, 5), (39, 19, 0, 17)]
    assert (len(recording), recording[8:].start.state.health[0]) == (10, 0.5)
    assert recording._steering[-1]["held"][0, 1]
    assert snapshot._world.to_bytes() == recording[-1].state._whole[1].to_bytes()
    assert snapshot.state.position[0].tolist() == [5.533935546875, 3.069091796875]
    assert session_of(Networks(load_bundle()), snapshot._world).step(render=False).state.tick == 42


def test_a_store_s_records_bundles_and_world_open(released):
    store = Store(str(released / "store"))
    records = Journal(store).records
    assert [records[f"ticket/{ticket}"]["state"] for ticket in (ADA, BO, CY)] == ["matched", "matched", "queued"]
    assert records["server"]["releases"]["current"] == BundleStore(store).fetch(ROLLED_OUT).id == ROLLED_OUT
    bundle = BundleStore(store).fetch(records[f"table/{DEN}"]["bundle"])
    state, players = open_world(bundle.spec, records[f"world/{DEN}"])
    assert (bundle.id, state.tick[0], players[0].name) == (BUNDLE, 142, "Ada")


def reopened(store, bundle):
    lease = Lease(store, "two/a")
    try:
        return open_store(store, lease, bundle and pack_bundle(bundle))
    finally:
        lease.release()


def test_a_store_s_sessions_go_on_in_a_bundle_with_another_size_of_view(released):
    store, old = Store(str(released / "store")), load_bundle(released / "bundle")
    new, before = untrained(released / "new", old.spec, old.levels, SMALLER), Journal(store).records
    for configured in (new, None, new):  # The upgrade, a matchmaker's restart, and the server's.
        opened = reopened(store, configured)
        assert (opened.releases.ids(), opened.bundles.keys()) == ({new.id}, {new.id})
        opened.journal.write({"server": before["server"] | {"releases": asdict(opened.releases)}})
        BundleStore(store).keep_only(opened.releases.ids())
        records = Journal(store).records
        assert records[f"table/{DEN}"] == before[f"table/{DEN}"] | {"bundle": new.id}
        assert all(records[key] == before[key] for key in (f"world/{DEN}", f"ticket/{ADA}"))


def test_they_do_not_go_on_at_another_tier_and_a_rollout_cannot_change_the_size(released):
    store, old = Store(str(released / "store")), load_bundle(released / "bundle")
    before = Journal(store).records
    with pytest.raises(AgoraError, match="a store of its own"):
        reopened(store, untrained(released / "gpu", old.spec, old.levels, SMALLER, "gpu"))
    assert Journal(store).records == before
    with pytest.raises(AgoraError, match="frames are 296x216, and this bundle's 160x128"):
        check_compatible(old, untrained(released / "new", old.spec, old.levels, SMALLER))


@pytest.mark.accept
def test_a_server_goes_on_from_a_store(released):
    config = f'store = "store"\n{PATIENT}max_players = 2\n'
    with serving(released, config, (AGORA, "serve", "--bundle", released / "bundle")) as server:
        server.wait_until_serving()
        ada, bo, cy = (server.http.get(f"/v1/tickets/{ticket}").json() for ticket in (ADA, BO, CY))
        assert (ada["session"], bo["state"], cy["state"]) == (DEN, "matched", "queued")
        assert server.status()["bundles"]["current"] == ROLLED_OUT

        async def come_back():
            player = HeadlessPlayer(server.url)
            player.ticket = ada
            async with player:
                return player.state["tick"]

        assert asyncio.run(come_back()) >= 142
