"""Trains one policy for a party of four, with RLlib's PPO on the multi-agent environment.

    python examples/train_with_rllib.py --iterations 50

It needs the `rllib` extra.
"""

import argparse

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

import agora_ray


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--iterations", type=int, default=50, help="each is 1,600 steps of a world")
    parser.add_argument("--bundle")
    options = parser.parse_args()

    with agora_ray.connect():  # Starts Ray on this machine alone. Give an address to use a cluster.
        register_env("agora", lambda arguments: ParallelPettingZooEnv(agora_ray.parallel_env(**arguments)))
        config = (
            PPOConfig()
            .environment("agora", env_config={"players": 4, "max_cycles": 200, "bundle": options.bundle})
            .multi_agent(policies={"party"}, policy_mapping_fn=lambda *_, **__: "party")
            .env_runners(num_env_runners=0)  # Each further runner holds a copy of the networks.
            .training(train_batch_size_per_learner=1600, minibatch_size=512, num_epochs=6)
            .training(lr=1e-3, gamma=0.95, lambda_=0.9)
            .reporting(metrics_num_episodes_for_smoothing=16)
            .debugging(seed=0)
        )
        trainer = config.build_algo()
        for iteration in range(1, options.iterations + 1):
            reward = trainer.train()["env_runners"]["episode_return_mean"]
            print(f"iteration {iteration}: the party's reward in an episode is {reward:.2f}", flush=True)
        trainer.stop()


if __name__ == "__main__":
    main()
