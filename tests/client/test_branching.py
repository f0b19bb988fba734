"""Snapshots, forks, recordings and their files."""

import dataclasses
import io
import json
import zipfile
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agora_ray import AgoraError, Recording, Snapshot
from tests.client.scenes import FIGHT, arena, history, hunter

FORMAT_1 = Path(__file__).with_name("format-1")


def rewritten(source, target, about=(), **arrays):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        members["about.json"] = json.dumps(json.loads(members["about.json"]) | dict(about))
        for name, change in arrays.items():
            np.save(data := io.BytesIO(), change(np.load(io.BytesIO(members[f"states/{name}.npy"]))), allow_pickle=True)
            members[f"states/{name}.npy"] = data.getvalue()
        for name, content in members.items():
            new.writestr(name, content)
    return target


@pytest.mark.parametrize("updates", [150, pytest.param(1000, marks=pytest.mark.accept)])
def test_a_restored_and_a_rerun_session_match_whatever_shares_their_batch(cluster, tmp_path, updates):
    session, rng = cluster.create_session(seed=5, players=2), np.random.default_rng(0)
    session.control(1, hunter(cluster.spec))
    session.rollout(20)
    session.snapshot().save(tmp_path / "saved")
    twin = cluster.restore(Snapshot.load(tmp_path / "saved"))
    twin.control(1, hunter(cluster.spec))
    actions = [{0: action} for action in rng.integers([9, 9, 4], size=(updates // 10, 3)).repeat(10, 0)]

    original = session.rollout(updates, actions)
    assert sum(event.type == "death" for event in original.events) >= updates / 150
    crowd = [cluster.create_session(seed, players=seed) for seed in (0, 3)]
    assert history(cluster.rollout([crowd[0], twin, crowd[1]], updates, [None, actions, FIGHT])[1]) == history(original)
    original.save(tmp_path / "recorded")
    loaded = Recording.load(tmp_path / "recorded")
    assert list(loaded._cuts) == [0], "only its inputs carry it on"
    assert history(cluster.rerun(loaded)) == history(loaded) == history(original)


def test_another_seed_draws_another_future(cluster):
    session = cluster.create_session(seed=5)
    ends = [each[-1].state.position for each in cluster.rollout([session.fork(seed) for seed in (None, 5, 6)], 40)]
    assert (np.array_equal(ends[0], ends[1]), np.array_equal(ends[0], ends[2])) == (True, False)
    assert session.state.tick == 0


@pytest.mark.parametrize("realtime", [False, True])
def test_a_recording_holds_edits_and_policies(cluster, tmp_path, realtime):
    with arena(cluster, realtime=realtime) as session, session.record() as recording:
        session.control(0, hunter(cluster.spec))
        session.rollout(5)
        session.control(imp := session.spawn("imp", (11.5, 10.5)), {"move": (0, 0.1)})
        session.rollout(25)
    recording.save(tmp_path / "r")
    loaded = Recording.load(tmp_path / "r")
    assert ("hit", imp, 0) in {(event.type, event.slot, event.by) for event in loaded.events}
    assert history(cluster.rerun(loaded)) == history(recording)
    assert history(cluster.rerun(loaded[3:20])) == history(recording)[3:20]
    assert np.diff([step.state.tick for step in loaded]).tolist() == [2] * (len(loaded) - 1)


def test_a_replay_gives_the_frames_that_stepping_did_and_an_mp4_of_them(cluster, tmp_path):
    session = cluster.create_session(seed=2)
    with session.record() as recording:
        stepped = np.concatenate([session.step(FIGHT).frames[0] for _ in range(20)])
    session.step()
    clip = cluster.replay(recording, 0)
    assert np.array_equal(clip.frames, stepped)
    assert np.abs(cluster.replay(recording[:1], 12).frames.astype(int) - stepped[:2]).mean() > 5

    clip.save(tmp_path / "clip.mp4")
    with av.open(tmp_path / "clip.mp4") as file:
        assert file.streams.video[0].average_rate == 30
        decoded = np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    assert np.abs(decoded.astype(int) - stepped).mean() < 4
    with pytest.raises(AgoraError, match=r"ends in \.mp4"):
        clip.save(tmp_path / "clip.gif")


def test_a_table_has_a_row_for_each_body_and_update(cluster):
    recording = cluster.create_session(seed=2, agents=["imp"]).rollout(3, FIGHT)
    table = recording.table()
    assert table[["tick", "kind"]].values.tolist() == [[t, kind] for t in (2, 4, 6) for kind in ("knight", "imp")]
    last = table[table.slot == 0].iloc[-1]
    assert [last.x, last.y] == recording[-1].state.position[0].tolist()
    assert [last.move_x, last.move_y, last.button_attack] == pytest.approx([1, 0, True], abs=1e-6)
    assert recording[:0].table().empty


def test_other_weights_get_a_warning_and_another_spec_is_refused_by_name(cluster, tmp_path):
    session = cluster.create_session(seed=2)
    session.snapshot().save(tmp_path / "snapshot")
    session.rollout(2).save(tmp_path / "recording")
    other = dataclasses.asdict(dataclasses.replace(cluster.spec, name="Elsewhere"))
    for name, form, use in (("snapshot", Snapshot, cluster.restore), ("recording", Recording, cluster.rerun)):
        with pytest.warns(UserWarning, match="made with bundle older"):
            use(form.load(rewritten(tmp_path / name, tmp_path / "a", {"bundle": "older"})))
        with pytest.raises(AgoraError, match=f"is of Elsewhere .* cannot go on in {cluster.spec.name}"):
            use(form.load(rewritten(tmp_path / name, tmp_path / "b", {"spec": other})))


@pytest.mark.filterwarnings("ignore:.*made with bundle")
def test_files_of_format_1_open_whole(cluster):
    snapshot, recording = Snapshot.load(FORMAT_1 / "snapshot.zip"), Recording.load(FORMAT_1 / "recording.zip")
    assert (len(recording), list(recording._cuts), recording[-1].state.health[0]) == (4, [0, 2], 0.5)
    assert snapshot._world.to_bytes() == history(recording)[-1][0]
    assert cluster.restore(snapshot).step().state.tick == 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"about": {"format": 3}}, "has format 3"),
        ({"about": {"kind": "recording"}}, "holds a recording"),
        ({"kind": lambda kind: kind + 90}, "'kind' is out of range"),
        ({"move": lambda move: move * np.nan}, "'move' is out of range"),
        ({"tiles": lambda tiles: tiles[:, 1:]}, "wrong shape"),
        ({"seed": lambda seed: seed.astype(object)}, "damaged"),
    ],
)
def test_a_bad_snapshot_is_named(tmp_path, changes, message):
    with pytest.raises(AgoraError, match=message):
        Snapshot.load(rewritten(FORMAT_1 / "snapshot.zip", tmp_path / "bad", **changes))


@settings(max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.binary(max_size=4), st.booleans())
def test_a_damaged_recording_is_named_or_opens_the_same(tmp_path_factory, where, junk, cut):
    whole, path = (FORMAT_1 / "recording.zip").read_bytes(), tmp_path_factory.getbasetemp() / "damaged"
    at = int(where * len(whole))
    path.write_bytes(whole[:at] + junk + whole[len(whole) if cut else at + len(junk) :])
    try:
        loaded = Recording.load(path)
    except AgoraError as error:
        assert str(path) in str(error)
    else:
        assert history(loaded) == history(Recording.load(FORMAT_1 / "recording.zip"))
