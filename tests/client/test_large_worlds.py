"""16 seats and 48 agents, on the large map."""

import numpy as np
import pytest

import agora_ray
from agora_ray import AgoraError, Recording, Snapshot
from agora_ray.bundle import load_bundle
from agora_ray.bundle.archive import enlarged_archive, pack_bundle, unpack_bundle
from agora_ray.bundle.large import enlarged
from agora_ray.world.directing import create_world
from agora_ray.world.outcome import Outcome, pairs
from agora_ray.world.rules import Rules
from agora_ray.world.state import to_tiles


def test_a_large_session_steps_draws_forks_and_is_saved_beside_a_usual_one(cluster, tmp_path):
    usual, large = cluster.create_session(0, 4), cluster.create_session(0, 16, agents=48)
    assert (usual.state.position.shape, large.state.position.shape) == ((20, 2), (64, 2))
    assert (large.seats, large.state.present.all(), large.state.tiles.shape) == (list(range(16)), True, (44, 44))
    assert large.step({15: {"move": (1, 0)}}, render=[15]).frames[15].std() > 10

    large.snapshot().save(tmp_path / "snapshot")
    fork = cluster.restore(Snapshot.load(tmp_path / "snapshot"))
    cluster.rollout([large, fork], 10, {15: {"buttons": ["attack"]}})[0].save(tmp_path / "recording")
    np.testing.assert_array_equal(fork.state.position, large.state.position)
    again = cluster.rerun(Recording.load(tmp_path / "recording"))
    np.testing.assert_array_equal(again[-1].state.position, large.state.position)
    with pytest.raises(AgoraError, match="share a batch"):
        cluster.rollout([usual, large], 1)
    with pytest.raises(AgoraError, match="0 to 16 players"):
        cluster.create_session(0, 17)


def test_an_environment_names_sixteen_players():
    env = agora_ray.parallel_env(players=16, slots=[15, 16])
    assert list(env.reset(seed=0)[0]) == ["player_15", "agent_16"]


@pytest.mark.parametrize("slot", [31, 32, 63])
def test_a_shot_strikes_a_body_once_whatever_its_slot(slot):
    bundle = enlarged(load_bundle())
    rules = Rules(bundle.spec, bundle.levels)
    state, editor = (state := create_world(rules, 0, None, 1, None)), rules.editor(state)
    piercing = next(index for index, shot in enumerate(bundle.spec.shots) if shot.pierces and shot.life > 1)
    shot = editor.shoot(piercing, editor.context_of(0)._replace(point=complex(to_tiles(state.position[0, slot]))))
    outcome = Outcome.blank(state)
    outcome.hit[0, shot, slot] = slot in pairs(state)[2]
    rules.apply(state, outcome)
    assert state.shot_struck[0, shot] == 1 << slot
    assert slot not in pairs(state)[2]


def test_a_script_and_a_server_agree_on_the_large_bundle():
    usual = load_bundle()
    large = enlarged(usual)
    assert large.id == unpack_bundle(enlarged_archive(pack_bundle(usual))).id == unpack_bundle(pack_bundle(large)).id
    assert (large.id != usual.id, large.game) == (True, "cinderkeep-large")
