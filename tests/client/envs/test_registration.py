import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import agora_ray

ID = "agora_ray:AgoraRay/World-v0"


@pytest.mark.parametrize("imports", ["agora_ray, gymnasium", "gymnasium, agora_ray"])
def test_the_id_is_known_in_either_order_of_imports(imports):
    subprocess.run([sys.executable, "-c", f"import {imports}; gymnasium.spec('AgoraRay/World-v0')"], check=True)


def test_make_and_make_vec_give_the_worlds_of_gym_env():
    seen = agora_ray.gym_env(agents=3).reset(seed=5)[0]
    np.testing.assert_array_equal(gymnasium.make(ID, agents=3).reset(seed=5)[0], seen)
    np.testing.assert_array_equal(gymnasium.make_vec(ID, 2, agents=3).reset(seed=4)[0][1], seen)


def test_the_state_holds_every_learner_s_observation():
    env = agora_ray.parallel_env(players=2)
    seen = env.reset(seed=1)[0]
    assert env.state() in env.state_space
    np.testing.assert_array_equal(env.state(), np.concatenate(list(seen.values())))
