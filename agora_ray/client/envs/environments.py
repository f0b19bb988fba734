"""A PettingZoo environment for any of a world's bodies, and a Gymnasium environment for one of them."""

import secrets
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle
from pettingzoo import ParallelEnv

from agora_ray.client.archive import PathLike
from agora_ray.client.envs.rewards import Reward, ended
from agora_ray.client.envs.task import Task, choose
from agora_ray.client.observation import observation_size, observe
from agora_ray.client.policies import SlotActions
from agora_ray.client.recording import Snapshot
from agora_ray.client.stepping import SteppedDriver
from agora_ray.errors import AgoraError
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import join_states

if TYPE_CHECKING:
    from agora_ray.client.cluster import Cluster


class parallel_env(ParallelEnv[str, np.ndarray, Any], EzPickle):  # Lower case, as PettingZoo names them.
    """The bodies in `slots` learn, by default all the players. docs/learning.md has the arguments."""

    metadata: ClassVar[dict[str, Any]] = {"name": "agora_v1", "render_modes": ["rgb_array"], "is_parallelizable": True}

    def __init__(
        self,
        players: int | Sequence[str] | None = None,
        observation: str = "state",
        render_mode: str | None = None,
        max_cycles: int = 1000,
        *,
        slots: Sequence[int] | None = None,
        reward: Reward | str | None = None,
        environment: str | None = None,
        agents: int | Sequence[str] | None = None,
        bundle: PathLike | None = None,
        cluster: "Cluster | None" = None,
        game: object = None,
        gpu: bool = False,
        size: Sequence[int] | None = None,
    ) -> None:
        options = {"slots": slots, "reward": reward, "environment": environment, "agents": agents, "game": game}
        EzPickle.__init__(
            self,
            players,
            observation,
            render_mode,
            max_cycles,
            bundle=bundle,
            cluster=cluster,
            gpu=gpu,
            size=size,
            **options,
        )
        self.render_mode, self.max_cycles = choose("render_mode", render_mode, (None, "rgb_array")), max_cycles
        task = Task(
            players, observation, max_cycles, slots, reward, environment, agents, bundle, cluster, game, gpu, size
        )
        self.task, self._slots, self.actions = task, task.slots, task.actions
        self._seeds = np.random.default_rng()
        self._start_episode(None, None)
        self.metadata = self.metadata | {"render_fps": task.spec.tick_rate / TICKS_PER_UPDATE}  # type: ignore[misc]
        self.possible_agents = list(self._slots)
        self.agents: list[str] = []
        self.observation_spaces = {name: task.observation_space() for name in self._slots}
        self.state_space = spaces.Box(-1, 1, (len(self._slots) * observation_size(task.spec),), np.float32)
        self.action_spaces = {name: task.action_space() for name in self._slots}

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[choose("the agent", agent, self.possible_agents)]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[choose("the agent", agent, self.possible_agents)]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, dict[str, Any]]]:
        """A `seed` gives the world of `create_session` with that seed, and decides those of later resets."""
        self._start_episode(seed, options)
        self.agents = list(self.possible_agents)
        return self._observe(self.agents), {name: {} for name in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """One update. An agent left out stands still."""
        if not self.agents:
            raise AgoraError("no episode is under way: call reset")
        if not isinstance(actions, Mapping):
            raise AgoraError(f"actions must be a dict with any of the agents {', '.join(self.agents)}")
        task, names = self.task, self.agents
        held: SlotActions = {self._slots[name]: {} for name in names}
        for name in actions:
            held[self._slots[choose("the agent", name, names)]] = task.read_action(actions[name])
        before, _, self._ticks = self._driver.step(held)
        self._cycles += 1
        rewards = {name: float(task.rewards(before, self._ticks, self._slots[name])[0]) for name in names}
        terminated = {name: bool(ended(task.spec, before, self._driver.state, self._slots[name])[0]) for name in names}
        truncated = self._cycles >= self.max_cycles
        self.agents = [name for name in names if not (truncated or terminated[name])]
        infos: dict[str, Any] = {name: {} for name in names}
        return self._observe(names), rewards, terminated, dict.fromkeys(names, truncated), infos

    def state(self) -> np.ndarray:
        """Every learner's state observation, end to end, for a centralized critic."""
        return observe(self.task.spec, self._driver.state, np.array(list(self._slots.values()))).ravel()

    def snapshot(self) -> Snapshot:
        """For `reset(options={"snapshot": ...})`, or a cluster's `restore`."""
        return Snapshot(self._driver.origin, self._driver.state)

    def render(self) -> np.ndarray | None:
        """The first learner's view."""
        return self._frames(list(self._slots.values())[:1], "/shown")[0] if self.render_mode else None

    def close(self) -> None:
        self.agents = []

    def _start_episode(self, seed: int | None, options: dict[str, Any] | None) -> None:
        self._seeds, world = self.task.start(self._seeds, seed, options)
        self._driver = SteppedDriver(self.task.models, world, self.task.size)
        self._ticks = join_states([self._driver.state] * TICKS_PER_UPDATE)
        self._cycles = 0
        self._history_key = secrets.token_hex(6)

    def _observe(self, names: list[str]) -> dict[str, np.ndarray]:
        slots = list(self._slots.values())
        seen = self._frames(slots) if self.task.pixels else observe(self.task.spec, self._driver.state, np.array(slots))
        return {name: each for name, each in zip(self._slots, seen, strict=True) if name in names}

    def _frames(self, slots: list[int], key_suffix: str = "") -> list[np.ndarray]:
        return self.task.frames(self._history_key + key_suffix, self._ticks, slots)


class gym_env(gymnasium.Env[np.ndarray, Any]):  # Named like `parallel_env`.
    """The body in `slot` learns. Other players idle. `options` are those of `parallel_env`."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        slot: int = 0,
        observation: str = "state",
        render_mode: str | None = None,
        max_cycles: int = 1000,
        *,
        players: int | Sequence[str] = 1,
        **options: Any,
    ) -> None:
        self._env = env = parallel_env(players, observation, render_mode, max_cycles, slots=[slot], **options)
        (self._name,) = env.possible_agents
        self.observation_space = env.observation_space(self._name)
        self.action_space = env.action_space(self._name)
        self.render_mode, self.task, self.actions = render_mode, env.task, env.actions
        self.metadata = self.metadata | {"render_fps": env.metadata["render_fps"]}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        observations, infos = self._env.reset(seed, options)
        return observations[self._name], infos[self._name]

    def step(self, action: Any) -> Any:
        return tuple(each[self._name] for each in self._env.step({self._name: action}))

    def snapshot(self) -> Snapshot:
        return self._env.snapshot()

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()
