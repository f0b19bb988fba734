"""A Gymnasium `VectorEnv` that steps its worlds in one batch."""

import secrets
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from agora_ray.client.arguments import plain
from agora_ray.client.envs.environments import gym_env
from agora_ray.client.envs.rewards import ended
from agora_ray.client.observation import observe
from agora_ray.client.stepping import steering_for
from agora_ray.errors import AgoraError
from agora_ray.world.steering import idle
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnyState, join_states

MAX_ENVS = 4096


def vector_env(num_envs: int, *arguments: Any, **options: Any) -> VectorEnv:
    """`num_envs` worlds, with the arguments of `gym_env`. One that has ended starts again on its next step."""
    if "max_episode_steps" in options:  # As `gymnasium.make_vec` calls it.
        options["max_cycles"] = options.pop("max_episode_steps")
    if type(count := plain(num_envs)) is not int or not 1 <= count <= MAX_ENVS:
        raise AgoraError(f"num_envs must be a whole number from 1 to {MAX_ENVS}, not {num_envs!r}")
    if options.get("game") is None:
        return BatchedEnv(count, gym_env(*arguments, **options))
    if not isinstance(options["game"], str | type):
        raise AgoraError(
            "each world needs a game of its own: give the adapter's class or its name, and not one instance"
        )
    return SyncVectorEnv([partial(gym_env, *arguments, **options)] * count)  # Real games cannot share a batch.


class BatchedEnv(VectorEnv):
    """World `i` of `reset(seed=n)` is that of `gym_env` with the seed `n + i`."""

    def __init__(self, count: int, single: gym_env) -> None:
        self._task, self._single = single.task, single
        (self._slot,) = self._task.slots.values()
        self.num_envs, self.render_mode = count, single.render_mode
        self.metadata = single.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = single.observation_space, single.action_space
        self.observation_space = batch_space(single.observation_space, count)
        self.action_space = batch_space(single.action_space, count)
        self._seeds = [np.random.default_rng() for _ in range(count)]
        self._cycles, self._ended = np.zeros(count, int), np.zeros(count, bool)
        self._options: list[dict[str, Any]] = [{}] * count  # Of each world's last reset.
        self._keys = [""] * count
        self._has_begun = False
        self._steering: dict[Any, tuple[Any, ...]] = {}  # By action.

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        seeds = [seed + index for index in range(self.num_envs)] if type(seed := plain(seed)) is int else seed
        if (
            not isinstance(seeds := [None] * self.num_envs if seeds is None else seeds, list)
            or len(seeds) != self.num_envs
        ):
            raise AgoraError(f"give one seed, or a list of {self.num_envs}")
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,) or not (self._has_begun or mask.all()):
            raise AgoraError(f"`reset_mask` takes {self.num_envs} booleans, and the first reset must take every world")
        chosen = np.flatnonzero(mask).tolist()
        starts = {index: self._task.start(self._seeds[index], seeds[index], options) for index in chosen}
        if not self._has_begun:
            self._state, self._has_begun = join_states([world for _, world in starts.values()]), True
            self._ticks = self._state[np.arange(self.num_envs).repeat(TICKS_PER_UPDATE)]
        for index, (later_seeds, world) in starts.items():
            self._seeds[index], self._options[index], self._ended[index] = later_seeds, options, False
            self._begin(index, world)
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        task, actions = self._task, plain(actions)
        if not self._has_begun:
            raise AgoraError("no episode is under way: call reset")
        if not isinstance(actions, list) or len(actions) != self.num_envs:
            raise AgoraError(f"give an action for each of the {self.num_envs} worlds")
        steering = idle(task.spec, 1, self.num_envs)
        steering[0, :, self._slot] = np.array(list(map(self._steer, actions)), steering.dtype)
        before, self._ticks = self._state, task.models.rollout(self._state, steering)
        self._state = self._ticks[TICKS_PER_UPDATE - 1 :: TICKS_PER_UPDATE].copy()
        rewards = task.rewards(before, self._ticks, self._slot) * ~self._ended
        self._cycles += 1
        terminated = ended(task.spec, before, self._state, self._slot) & ~self._ended
        for index in np.flatnonzero(self._ended).tolist():
            self._begin(index, task.start(self._seeds[index], None, self._options[index])[1])
        truncated = self._cycles >= task.max_cycles
        self._ended = terminated | truncated
        return self._observe(), rewards, terminated, truncated, {}

    def render(self) -> Any:
        return tuple(self._frames("/shown")) if self.render_mode else None

    def _begin(self, index: int, world: AnyState) -> None:
        self._state.records[index], self._cycles[index], self._keys[index] = world.records[0], 0, secrets.token_hex(6)
        self._ticks.records[TICKS_PER_UPDATE * index : TICKS_PER_UPDATE * (index + 1)] = world.records[0]

    def _steer(self, action: Any) -> tuple[Any, ...]:
        key = tuple(action) if type(action) is list and all(type(each) is int for each in action) else action
        if type(key) not in (int, tuple):
            return steering_for(self._task.spec, self._task.read_action(action))
        if key not in self._steering:
            self._steering[key] = steering_for(self._task.spec, self._task.read_action(action))
        return self._steering[key]

    def _observe(self) -> np.ndarray:
        if self._task.pixels:
            return np.stack(self._frames())
        return observe(self._task.spec, self._state, np.full(self.num_envs, self._slot), np.arange(self.num_envs))

    def _frames(self, suffix: str = "") -> list[np.ndarray]:
        updates = (
            self._ticks[first : first + TICKS_PER_UPDATE] for first in range(0, len(self._ticks), TICKS_PER_UPDATE)
        )
        return [
            self._task.frames(key + suffix, ticks, [self._slot])[0]
            for key, ticks in zip(self._keys, updates, strict=True)
        ]
