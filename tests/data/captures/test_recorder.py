import numpy as np
import pytest

from agora_ray.data.captures.episode import read_episode
from agora_ray.data.captures.folder import create_captures, open_captures
from agora_ray.data.captures.recorder import play_episodes
from agora_ray.errors import AgoraError
from agora_ray.games import load_game
from agora_ray.world.engine import Engine
from agora_ray.world.game import Split, make_levels, source_engine
from agora_ray.world.observation import Decision
from agora_ray.world.outcome import pairs
from agora_ray.world.rules import Rules
from agora_ray.world.state import EVENT_TYPES, SEATS
from tests.quarry import Quarry
from tests.worlds import T, arena, recorded

GAME = load_game("cinderkeep")


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    captures = open_captures(recorded(tmp_path_factory.mktemp("captures"), GAME, 5).path)
    return {each.segment: each for each in (read_episode(path, captures.spec) for path in captures.episodes())}


def test_five_episodes_cover_the_five_segments(episodes):
    assert set(episodes) == {"combat", "abilities", "corpses", "movement", "portal"}
    assert episodes["combat"].states.present[0].sum() == 20
    assert not episodes["movement"].states.present[0, 4:].any()
    assert (episodes["corpses"].states.prop_kind[0] >= 0).sum() >= 6
    assert (episodes["portal"].states.events["type"] == EVENT_TYPES.index("portal")).any()


def test_every_frame_follows_from_its_prefix_alone(episodes):
    fresh = load_game("cinderkeep")
    for episode in episodes.values():
        for clip in episode.clips[::-1]:
            assert np.array_equal([fresh.draw(prefix) for prefix in clip.prefixes(T, episode.states)], clip.frames)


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


def test_a_folder_takes_one_game_only(tmp_path):
    recorded(tmp_path, Quarry(), 1)
    with pytest.raises(AgoraError, match="another spec"):
        create_captures(tmp_path, "cinderkeep", GAME)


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
