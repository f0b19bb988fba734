import pickle
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test
from PIL import Image

import agora_ray
from agora_ray import AgoraError
from agora_ray.client.observation import DIRECTIONS, FOES, FRIENDS, SHOTS

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
FOE = -(4 * (FOES + FRIENDS + 1) + 5 * SHOTS)


@pytest.mark.parametrize(
    "options",
    [{}, {"slots": range(20)}, {"players": 0, "slots": [4, 19]}, {"observation": "pixels", "players": 2}],
    ids=["players", "everybody", "agents", "pixels"],
)
def test_pettingzoo_s_checks(options):
    parallel_api_test(agora_ray.parallel_env(max_cycles=12, **options), 30)
    parallel_seed_test(lambda: agora_ray.parallel_env(max_cycles=12, **options), 30)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"slot": 7},
        {"observation": "pixels", "render_mode": "rgb_array"},
        {"observation": "pixels", "game": "cinderkeep"},
    ],
    ids=["player", "monster", "pixels", "source game"],
)
def test_gymnasium_s_checks(options):
    check_env(agora_ray.gym_env(**options))


@pytest.mark.parametrize("game", [None, "cinderkeep"])
def test_going_where_the_observation_points_earns_reward_and_death_ends_nothing(game):
    env, earned, lives = agora_ray.gym_env(agents=["imp", "ogre"] * 8, max_cycles=300, game=game), [], []
    seen, _ = env.reset(seed=4)
    for cycle in range(1, 301):
        if cycle == 240:
            env._env._driver.edit("heal", 0, 0)
        way = 1 + np.argmax(DIRECTIONS[1:] / np.linalg.norm(DIRECTIONS[1:], axis=1)[:, None] @ seen[FOE : FOE + 2])
        seen, reward, terminated, truncated, _ = env.step([way, way, 1])
        assert (terminated, truncated, seen in env.observation_space) == (False, cycle == 300, True)
        earned.append(reward), lives.append(seen[0])
    assert min(earned) < 0 < max(earned)
    assert {-1, 1} <= set(np.diff(lives))
    with pytest.raises(AgoraError, match="call reset"):
        env.step([0, 0, 0])


@pytest.mark.parametrize("game", [None, "cinderkeep"])
def test_a_size_gives_the_same_pictures_resized(game):
    options = {"observation": "pixels", "render_mode": "rgb_array", "game": game}
    own, _ = agora_ray.gym_env(**options).reset(seed=3)
    env = agora_ray.gym_env(size=(85, 60), **options)
    seen, _ = env.reset(seed=3)
    assert seen.shape == env.observation_space.shape == env.render().shape == (60, 85, 3)
    assert np.abs(seen - np.array(Image.fromarray(own).resize((85, 60)), int)).mean() < 5
    many = agora_ray.vector_env(2, size=np.array([85, 60]), **options)
    assert many.reset(seed=3)[0].shape == many.observation_space.shape == (2, 60, 85, 3)
    copy = pickle.loads(pickle.dumps(agora_ray.parallel_env(size=(85, 60), **options)))
    assert copy.observation_space("player_0") == env.observation_space


@pytest.mark.parametrize(
    "size", [84, "84x84", (84,), (84, 84, 3), (84.0, 84), (0, 84), (True, True), (84, 10**6), {8, 9}]
)
def test_a_bad_size_is_refused(size):
    with pytest.raises(AgoraError, match=r"size cannot be .* a width and a height"):
        agora_ray.parallel_env(size=size)


def test_a_reset_mask_leaves_the_other_worlds_alone():
    (some, none), actions = (agora_ray.vector_env(3, max_episode_steps=6) for _ in range(2)), [[1, 0, 1]] * 3
    with pytest.raises(AgoraError, match="first reset must take every world"):
        some.reset(options={"reset_mask": np.array([True, False, False])})
    first, _ = some.reset(seed=1)
    none.reset(seed=1)
    for _ in range(5):
        some.step(actions)
        before, *_ = none.step(actions)
    seen, _ = some.reset(seed=1, options={"reset_mask": np.array([False, True, False])})
    np.testing.assert_array_equal(seen, [before[0], first[1], before[2]])
    seen, _, _, truncated, _ = some.step(actions)
    np.testing.assert_array_equal(seen[::2], none.step(actions)[0][::2])
    assert truncated.tolist() == [True, False, True]


def test_a_snapshot_of_a_large_world_is_refused_for_its_size():
    with pytest.raises(AgoraError, match="for over 4 players or 16 agents, and cannot go on in one for up to 4"):
        agora_ray.gym_env().reset(options={"snapshot": agora_ray.gym_env(players=16).snapshot()})


def test_actions_of_the_wrong_shape_are_told_the_right_one():
    env = agora_ray.parallel_env(players=1)
    env.reset()
    with pytest.raises(AgoraError, match="a dict with any of the agents player_0"):
        env.step([[0, 0, 0]])
    with pytest.raises(AgoraError, match="three whole numbers"):
        env.step({"player_0": 3})


def tick(step, slot):
    return step.state.tick + slot


def test_the_reward_is_replaceable_and_survives_pickling():
    env = pickle.loads(pickle.dumps(agora_ray.parallel_env(players=2, reward=tick)))
    env.reset(seed=1)
    assert env.step({})[1] == {"player_0": 2, "player_1": 3}


def test_resets_after_a_seed_differ_from_each_other_and_repeat():
    def starts():
        return [env.reset(seed=seed)[0].tobytes() for seed in (3, None, None)]

    env = agora_ray.gym_env()
    assert (starts() == starts(), len(set(starts()))) == (True, 3)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: agora_ray.parallel_env(observation="rgb"), "choose from 'state', 'pixels'"),
        (lambda: agora_ray.parallel_env(players=0), "somebody must learn"),
        (lambda: agora_ray.gym_env(slot=2, agents=1), r"choose from \[0, 4\]"),
        (lambda: agora_ray.parallel_env(players=1).action_space("player_1"), "choose from 'player_0'"),
    ],
)
def test_a_wrong_name_gets_the_valid_ones(use, message):
    with pytest.raises(AgoraError, match=message):
        use()


def test_a_bad_seed_or_reward_is_named():
    env = agora_ray.parallel_env(players=1, reward=lambda step, slot: None)
    with pytest.raises(AgoraError, match="0 or more, not -1"):
        env.reset(seed=-1)
    env.reset(seed=np.int64(1))
    with pytest.raises(AgoraError, match="a number, not None"):
        env.step({})


def test_an_environment_needs_no_ray_torch_or_source_game():
    script = "import sys, agora_ray; e = agora_ray.gym_env(); e.reset(); e.step([1, 1, 1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"numpy", "torch", "ray", "agora_ray.games"} & set(modules) == {"numpy"}


def test_environments_work_in_forked_workers():
    script = """
import gymnasium, torch, agora_ray
torch.set_num_threads(2)
make = lambda: agora_ray.gym_env(observation="pixels")
envs = gymnasium.vector.AsyncVectorEnv([make] * 2, context="fork")
envs.reset(seed=1)
print(envs.step(envs.action_space.sample())[0].shape)
envs.close()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=180)
    assert done.stdout == "(2, 480, 640, 3)\n"
