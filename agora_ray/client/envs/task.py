"""What every environment shares: its models, its learners, their spaces and rewards, and how an episode starts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from agora_ray.bundle import Bundle, load_bundle
from agora_ray.bundle.large import enlarged
from agora_ray.client.archive import PathLike
from agora_ray.client.arguments import plain, read_size
from agora_ray.client.driver import Models, render_at
from agora_ray.client.envs.local_models import Networks, source_models
from agora_ray.client.envs.rewards import Reward, rewards_of
from agora_ray.client.game_observation import fitted_actions
from agora_ray.client.observation import action_sizes, observation_size
from agora_ray.client.policies import read_action
from agora_ray.client.recording import Snapshot
from agora_ray.errors import AgoraError
from agora_ray.world.directing import check_body, create_world, needs_large_world
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnyState, join_states

if TYPE_CHECKING:
    from agora_ray.client.cluster import Cluster


class Task:
    def __init__(
        self,
        players: int | Sequence[str] | None,
        observation: str,
        max_cycles: int,
        slots: Sequence[int] | None,
        reward: Reward | str | None,
        environment: str | None,
        agents: int | Sequence[str] | None,
        bundle: PathLike | None,
        cluster: "Cluster | None",
        game: object,
        gpu: bool,
        size: Sequence[int] | None,
    ) -> None:
        self.size = read_size(size)
        self.pixels = choose("observation", observation, ("state", "pixels")) == "pixels"
        if type(plain(max_cycles)) is not int or max_cycles < 1:
            raise AgoraError(f"max_cycles must be a whole number, 1 or more, not {max_cycles!r}")
        self.max_cycles = max_cycles
        large = needs_large_world(plain(players), plain(agents))
        self.models, loaded = _find_models(bundle, cluster, game, choose("gpu", gpu, (False, True)), large)
        self._cluster = cluster  # Held so that its models stay up.
        self.spec = spec = self.models.rules.spec
        self.rewards = rewards_of(spec, reward)
        self._world_options = environment, spec.seats if players is None else plain(players), plain(agents)
        world = self._new_world(0)
        wanted = np.flatnonzero(world.seated[0]).tolist() if slots is None else plain(slots)
        if not isinstance(wanted, list) or not wanted:
            raise AgoraError("somebody must learn: give players, or a list of slots")
        self.slots = {
            f"{'player' if check_body(world, slot) < spec.first_agent else 'agent'}_{slot}": slot for slot in wanted
        }

        self.actions: list[dict[str, Any]] = []
        if isinstance(spec, EntitySpec):
            self.actions = fitted_actions(
                spec, loaded.parts["simulation"].tensors["controls"].tolist() if loaded else None
            )
        self._shape: tuple[int, ...] = (observation_size(spec),)
        if self.pixels:
            self._shape = self.frames("", join_states([world] * TICKS_PER_UPDATE), wanted[:1])[0].shape

    def frames(self, history_key: str, ticks: AnyState, slots: list[int]) -> list[np.ndarray]:
        """Each body's view of the last tick."""
        return [clip[0] for clip in render_at(self.models, self.size, history_key, ticks, slots, first=-1)]

    def observation_space(self) -> spaces.Box:
        return spaces.Box(0, 255, self._shape, np.uint8) if self.pixels else spaces.Box(-1, 1, self._shape, np.float32)

    def action_space(self) -> spaces.Space[Any]:
        return spaces.Discrete(len(self.actions)) if self.actions else spaces.MultiDiscrete(action_sizes(self.spec))

    def read_action(self, action: object) -> dict[str, Any]:
        if not self.actions or type(number := plain(action)) is not int:
            return read_action(self.spec, action)
        if not 0 <= number < len(self.actions):
            raise AgoraError(f"{action!r} is not an action: give a whole number below {len(self.actions)}, or a dict")
        return self.actions[number]

    def start(
        self, seeds: np.random.Generator, seed: int | None, options: dict[str, Any] | None
    ) -> tuple[np.random.Generator, AnyState]:
        """An episode's first state, and what seeds those after it."""
        if seed is not None:
            if type(plain(seed)) is not int or seed < 0:
                raise AgoraError(f"a seed must be a whole number, 0 or more, not {seed!r}")
            seeds = np.random.default_rng(seed)
        number = int(seeds.integers(2**63)) if seed is None else int(seed) % 2**63
        if (snapshot := (options or {}).get("snapshot")) is None:
            return seeds, self._new_world(number)
        if not isinstance(snapshot, Snapshot):
            raise AgoraError(f"the option `snapshot` takes a Snapshot, such as `Snapshot.load` gives, not {snapshot!r}")
        if hasattr(self.models, "restart"):
            raise AgoraError("a real game cannot go on from a snapshot")
        spec = self.spec
        snapshot._origin.check_compatible("this snapshot", spec.id, spec.name, spec.large, self.models.bundle_id)
        world = snapshot._world.copy()
        for slot in self.slots.values():
            check_body(world, slot)
        if seed is not None:
            world.seed[0] = number
        return seeds, world

    def _new_world(self, seed: int) -> AnyState:
        if hasattr(self.models, "restart"):
            if self._world_options[2] is not None:
                raise AgoraError("a real game has its own agents: leave out `agents`")
            self.models.restart(seed)
        return create_world(self.models.rules, seed, *self._world_options)


def choose(what: str, value: Any, valid: Sequence[Any]) -> Any:
    if value not in valid:
        raise AgoraError(f"{what} cannot be {value!r}: choose from {', '.join(map(repr, valid))}")
    return value


def _find_models(
    folder: PathLike | None, cluster: "Cluster | None", game: object, gpu: bool, large: bool
) -> tuple[Models, Bundle | None]:
    if gpu and (cluster is not None or game is not None):
        raise AgoraError("`gpu` is for networks in this process: leave it out, and for a cluster give it to `connect`")
    if cluster is not None:
        if folder is not None or game is not None:
            raise AgoraError("a cluster has its own bundle: leave out `bundle` and `game`")
        runtime = cluster._runtime_for(large)
        return runtime, runtime.bundle
    bundle = None if folder is None else load_bundle(str(folder))
    if game is not None:
        return source_models(game, bundle), bundle
    bundle = bundle or load_bundle()
    bundle = enlarged(bundle) if large and bundle.has_large_levels else bundle
    return Networks.shared(bundle, "cuda" if gpu else "cpu"), bundle
