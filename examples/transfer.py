"""Does what an agent learns in a learned game hold in the real one?

    python examples/transfer.py runs/aliens aliens --steps 150000

For each seed this trains PPO twice, at equal steps: in the learned game alone, and in the real one. Both agents are
then scored in the real game. It needs the `examples` extra.
"""

import argparse

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

import agora_ray

WORLDS, MAX_CYCLES = 32, 400
SCORED_SEEDS = 10**6  # And up. Training draws others.


class Batch(VecEnv):
    """A Gymnasium `VectorEnv` as Stable-Baselines3 wants it. The step that starts a world again has no reward."""

    def __init__(self, envs):
        self.envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self):
        return self.envs.reset(seed=self._seeds)[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        seen, rewards, terminated, truncated, _ = self.envs.step(self.actions)
        cut_off = truncated & ~terminated
        infos = [
            {"terminal_observation": each, "TimeLimit.truncated": cut} for each, cut in zip(seen, cut_off, strict=True)
        ]
        return seen, rewards, terminated | truncated, infos

    def get_attr(self, name, indices=None):
        return [getattr(self.envs, name)] * self.num_envs

    def close(self):
        self.envs.close()

    set_attr = env_method = env_is_wrapped = None


def train(bundle, game, steps, seed):
    """In the learned game if `game` is None. Returns the agent's policy."""
    envs = Batch(agora_ray.vector_env(WORLDS, bundle=bundle, game=game, max_cycles=MAX_CYCLES))
    agent = PPO(
        "MlpPolicy",
        VecNormalize(envs, norm_obs=False, gamma=0.97),
        learning_rate=lambda left: 1.5e-3 * left,
        n_steps=64,
        batch_size=256,
        n_epochs=6,
        gamma=0.97,
        ent_coef=0.005,
        seed=seed * WORLDS,
    )
    agent.learn(steps)
    envs.close()
    return lambda seen: agent.predict(seen)[0]


def score(env, policy, episodes):
    """The mean reward of an episode."""
    total = 0
    for episode in range(episodes):
        seen, ended = env.reset(seed=SCORED_SEEDS + episode)[0], False
        while not ended:
            seen, reward, terminated, truncated, _ = env.step(policy(seen))
            total, ended = total + reward, terminated or truncated
    return total / episodes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("game", help="as `agora record` takes it")
    parser.add_argument("--steps", type=int, default=150_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=60)
    options = parser.parse_args()
    torch.set_num_threads(1)

    real = agora_ray.gym_env(bundle=options.bundle, game=options.game, max_cycles=MAX_CYCLES)
    real.action_space.seed(0)
    chance = score(real, lambda seen: real.action_space.sample(), options.episodes)
    print(f"at random: {chance:.1f}", flush=True)
    gains = {}
    for name, game in (("learned", None), ("real", options.game)):
        scores = []
        for seed in options.seeds:
            scores.append(score(real, train(options.bundle, game, options.steps, seed), options.episodes))
            print(f"trained in the {name} game, seed {seed}: {scores[-1]:.1f}", flush=True)
        gains[name] = np.mean(scores) - chance
    print(f"the learned game gives {gains['learned'] / gains['real']:.0%} of the real game's gain over random play")


if __name__ == "__main__":
    main()
