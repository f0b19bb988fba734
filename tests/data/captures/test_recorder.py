import io
import json

import numpy as np
import pytest
from PIL import Image

from agora_ray.data.captures.episode import read_episode, read_stills, write_arrays
from agora_ray.data.captures.folder import create_captures
from agora_ray.data.captures.recorder import CLIP_UPDATES, CLIPS, LONG_UPDATES, play_episodes
from agora_ray.data.captures.stills import stage_stills
from agora_ray.errors import AgoraError
from agora_ray.evaluation.pictures import psnr
from agora_ray.games import load_game
from agora_ray.world.engine import Engine
from agora_ray.world.game import Split, make_levels, schedule, source_engine
from agora_ray.world.observation import Decision
from agora_ray.world.outcome import pairs
from agora_ray.world.rules import Rules
from agora_ray.world.state import EVENT_TYPES, SEATS, State
from agora_ray.world.view import Viewport, camera_for
from tests.quarry import Quarry
from tests.worlds import arena, recorded

GAME = load_game("cinderkeep")


@pytest.fixture(scope="module")
def episodes():
    played = play_episodes(GAME, Split.TRAINING, 0, dict(enumerate(schedule(GAME.segments, 5))))
    return {each.segment: each for each in played}


@pytest.fixture
def captures(tmp_path):
    return recorded(tmp_path, Quarry(), 1)


def replace_frame(path, change):
    """The second of the first clip. The archive's own checksums stay right."""
    with np.load(path) as file:
        arrays = dict(file)
    write_arrays(path, arrays | {"frames/0/1": np.frombuffer(change(arrays["frames/0/1"].tobytes()), np.uint8)})


def saved(picture, kind="JPEG"):
    picture.save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_five_episodes_cover_the_five_segments(episodes):
    assert set(episodes) == {"combat", "abilities", "corpses", "movement", "portal"}
    assert episodes["combat"].states.present[0].sum() == 20
    assert not episodes["movement"].states.present[0, 4:].any()
    assert (episodes["corpses"].states.prop_kind[0] >= 0).sum() >= 6
    assert (episodes["portal"].states.events["type"] == EVENT_TYPES.index("portal")).any()


def test_a_frame_follows_from_its_state_alone(episodes):
    states = episodes["movement"].states
    in_order = [GAME.draw(states, row, 0) for row in (0, 100, 101)]
    assert np.array_equal(load_game("cinderkeep").draw(states[101], 0, 0), in_order[-1])


def test_frames_are_stored_as_jpeg_and_show_their_states(tmp_path):
    captures = recorded(tmp_path, game := Quarry(), 2)
    manifest = json.loads((tmp_path / "captures.json").read_text())
    assert (manifest["format"], manifest["viewport"]) == (2, {"size": [160, 128], "zoom": 1})
    first, second = map(captures.read, captures.episodes())
    assert [clip.updates for clip in first.clips] == [CLIP_UPDATES] * CLIPS + [LONG_UPDATES]
    assert [clip.updates for clip in second.clips] == [CLIP_UPDATES] * CLIPS
    for clip in first.clips:
        drawn = [game.draw(first.states, clip.row(index), clip.seat) for index in range(clip.length)]
        assert psnr(clip.frames(), np.array(drawn)) > 38
    with np.load(captures.episodes()[0]) as arrays:
        assert Image.open(io.BytesIO(arrays["frames/0/0"].tobytes())).format == "JPEG"


def test_stills_are_stored_with_the_states_that_they_show(tmp_path):
    captures = recorded(tmp_path, game := Quarry(), 1)
    states, clip = read_stills(captures.episodes()[0], game.spec, game.viewport.size)
    assert clip.length == len(states) == 4
    assert psnr(clip.frames(), np.array([game.draw(states, row, clip.seat) for row in range(4)])) > 38


def test_stills_show_every_pose_of_every_entity(episodes):
    camera, played = camera_for(GAME.spec, GAME.viewport), episodes["combat"].states
    stills = stage_stills(camera, State.join([played] * 3), 1, np.random.default_rng(0))
    assert np.array_equal(stills.position[: len(played), 1], played.position[:, 1])
    seen = set()
    for row in range(len(stills)):
        things = camera.things(stills, row)
        place = things.place - camera.origin(stills, row, 1)
        seen.update(things.pose[((place > 0) & (place < GAME.viewport.size)).all(1)].tolist())
    of_tiles = np.isin(camera.look, [*camera.tables.tile_ground, *camera.tables.tile_cover])
    assert seen == set(np.flatnonzero(~of_tiles).tolist())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[: len(data) - 200], "is damaged"),
        (lambda data: b"", "is damaged"),
        (lambda data: saved(Image.new("RGB", (160, 128)), "PNG"), "is damaged"),
        (lambda data: saved(Image.new("RGB", (128, 160))), "has a frame of 128x160, and its folder's are 160x128"),
    ],
    ids=["cut", "empty", "another kind", "another size"],
)
def test_a_bad_frame_is_named_once_it_is_read(captures, change, message):
    replace_frame(path := captures.episodes()[0], change)
    clip = captures.read(path).clips[0]
    assert clip.frame(0).shape == (128, 160, 3)
    with pytest.raises(AgoraError, match=f"{path.name} {message}"):
        clip.frame(1)


def test_a_flipped_bit_in_a_frame_is_named(captures):
    data = bytearray((path := captures.episodes()[0]).read_bytes())
    data[data.index(b"JFIF") + 800] ^= 1
    path.write_bytes(data)
    with pytest.raises(AgoraError, match=f"{path.name} is damaged"):
        captures.read(path).clips[0].frame(0)


def test_a_game_that_draws_another_size_than_it_says_is_refused(tmp_path):
    game = Quarry()
    game.viewport = Viewport((192, 128))
    with pytest.raises(AgoraError, match=r"drew uint8 \(128, 160, 3\)"):
        recorded(tmp_path, game, 1)


def test_the_outcomes_and_the_rules_give_each_next_state(episodes):
    episode = episodes["combat"]
    states, following = episode.states[:-1].copy(), episode.states[1:]
    Rules(GAME.spec, make_levels(GAME, Split.TRAINING, 0, 2)).apply(states, episode.outcomes.take(slice(-1)))
    for field in ("position", "health", "facing", "mode", "shot_kind", "shot_position", "prop_kind", "tiles"):
        assert np.array_equal(getattr(states, field), getattr(following, field)), field


def test_near_misses_are_there_as_well_as_hits(episodes):
    episode = episodes["combat"]
    verdicts = episode.outcomes.hit[pairs(episode.states)]
    assert 0 < verdicts.sum() == episode.outcomes.hit.sum() < len(verdicts) / 2


def test_a_second_run_makes_only_what_is_missing_and_makes_it_the_same(tmp_path):
    first, second, _ = recorded(tmp_path, Quarry(), 3).episodes()
    modified, before = first.stat().st_mtime_ns, read_episode(second, Quarry().spec)
    second.unlink()
    recorded(tmp_path, Quarry(), 3)
    assert first.stat().st_mtime_ns == modified
    assert read_episode(second, Quarry().spec).states.to_bytes() == before.states.to_bytes()


def test_a_folder_takes_one_game_at_one_size_only(captures):
    with pytest.raises(AgoraError, match="another spec"):
        create_captures(captures.path, "cinderkeep", GAME)
    with pytest.raises(AgoraError, match="holds frames of 160x128 at zoom 1, and the game draws 192x128"):
        create_captures(captures.path, "quarry", Quarry(Viewport((192, 128))))


@pytest.mark.parametrize("kept", [0, 10, 5000])
def test_a_cut_episode_is_named(tmp_path, kept):
    (path,) = recorded(tmp_path, Quarry(), 1).episodes()
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(AgoraError, match=f"{path.name} is damaged"):
        read_episode(path, Quarry().spec)


def test_dagger_follows_the_learned_world_and_records_the_experts_labels():
    def idle(observation):
        zeros = np.zeros(len(observation.kind), int)
        return Decision(zeros, zeros, zeros)

    rules, _ = arena()
    lazy = Engine(rules, GAME.physics, dict.fromkeys(GAME.spec.roles, idle))
    (episode,) = play_episodes(GAME, Split.TRAINING, 0, {0: ("combat", 0)}, lazy)
    states, relabelled = episode.states, episode.states.copy()
    assert not states.past_steps[:, SEATS:].any()
    assert states.move[:, SEATS:].any()
    source_engine(GAME, rules).decide(relabelled)
    assert relabelled.to_bytes() == states.to_bytes()
    assert (GAME.physics(states).branch == episode.outcomes.branch).all()


def test_a_package_can_name_a_game(tmp_path, monkeypatch):
    (about := tmp_path / "pits-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: pits")
    (about / "entry_points.txt").write_text("[agora_ray.games]\npit = tests.quarry:Quarry")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_game("pit").spec.name == "quarry"
    with pytest.raises(AgoraError, match=r"give aliens, .* kaz, pit, .* module:Class"):
        load_game("pot")
