"""What users stored with version 0.1.0 opens whole, and can be used."""

import asyncio

import av
import numpy as np
import pytest

import agora_ray
from agora_ray.bundle import load_bundle
from agora_ray.client.envs.local_models import Networks
from agora_ray.client.loadtest.player import HeadlessPlayer
from agora_ray.client.stepping import SteppedDriver
from agora_ray.data.captures.folder import open_captures
from agora_ray.server.control.releases import BundleStore
from agora_ray.server.session.saves import open_world
from agora_ray.server.store.journal import Journal
from agora_ray.server.store.storage import Store
from agora_ray.training.trainer import Trainer
from agora_ray.world.directing import create_world
from tests import commands
from tests.data.importer.engines import agora
from tests.formats.released import format_1, with_rule_tables
from tests.servers import AGORA, PATIENT, serving

BUNDLE, ROLLED_OUT = "548b1156a815685e", "a592725c07cd8cfd"
ADA, BO, CY = "drbk8V6C0fAkwEONn0qAggL2", "A3DSBKVBk_-4ps_Xw-MWQyjM", "mFbYg5QyAsYhjvr3R2Ymkc8B"
DEN = "d30fc1f38487"


@pytest.fixture
def released(tmp_path):
    return format_1(tmp_path)


def session_of(networks, world):
    """In this process, which spares the start of a cluster."""
    return agora_ray.Session(None, SteppedDriver(networks, world))


def test_bundles_keep_their_ids(released):
    assert load_bundle(released / "bundle").id == BUNDLE
    assert load_bundle().id == "57e9160d418d86d5"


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


def test_training_resumes_from_a_checkpoint(released):
    before, notes = load_bundle(with_rule_tables(released) / "bundle"), []
    after = Trainer(released / "captures", released / "bundle").train(28, ["monster"], notes.append, in_steps=True)
    (note,) = notes
    assert "monster: 100%" in note
    assert "28 steps" in note
    for name, part in before.parts.items():
        moved = max(np.abs(after.parts[name].tensors[key] - old).max() for key, old in part.tensors.items())
        assert 0 < moved < 0.2 if name == "monster" else moved == 0
    notes.clear()
    Trainer(released / "captures", released / "bundle").train(161, ["simulation"], notes.append, in_steps=True)
    assert notes == [], "the simulation has had that many steps"


def test_captures_train_as_scenes_and_the_bundle_that_they_replace_is_kept(released):
    captures = open_captures(released / "captures")
    episodes = list(map(captures.read, captures.episodes()))
    assert [(len(each.trajectory), len(each.frames)) for each in episodes] == [(320, 48), (320, 48)]
    old = load_bundle(released / "bundle")
    for out in ("out", "bundle"):
        done = commands.agora("train", captures.path, "--from", old.path, "--out", released / out, "--steps", 3)
        assert "all start anew" in done.stderr
        assert agora_ray.LearnedGame(released / out).spec.name == old.spec.name
    kept = released / "bundle/originals" / BUNDLE
    assert load_bundle(kept).id == BUNDLE
    assert (kept / "checkpoint.safetensors").exists()


def test_a_bundle_is_scored_on_its_captures(released):
    scores = agora("eval", "--bundle", released / "bundle", "--captures", released / "captures", "--episodes", 1)
    assert 0 < scores["renderer"]["psnr"] < 60
    assert 0 < scores["simulation"]["branch"] <= 1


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
