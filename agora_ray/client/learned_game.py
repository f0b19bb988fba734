"""`LearnedGame`: a bundle behind an adapter's own interface, so that one function can measure the real game and it."""

from collections.abc import Hashable, Mapping

import numpy as np

from agora_ray import adapter
from agora_ray.bundle import load_bundle
from agora_ray.client.archive import PathLike
from agora_ray.client.arguments import plain
from agora_ray.client.envs.local_models import Networks
from agora_ray.errors import AgoraError
from agora_ray.world.directing import check_seed, create_world
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.schema import schema_of
from agora_ray.world.entities.trajectory import read_controls
from agora_ray.world.scenes import game_of, scene_of
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import empty_state, join_states


class LearnedGame:
    """It runs in this process, without Ray. Without a `bundle`, it is the shipped one."""

    def __init__(self, bundle: PathLike | None = None) -> None:
        loaded = load_bundle(None if bundle is None else str(bundle))
        self._models = Networks.shared(loaded)
        self._rules = self._models.rules
        self.spec = game_of(loaded.spec, loaded.viewport)
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Starts an episode, with as many players as the recorded one that it begins like."""
        seed = check_seed(plain(seed))
        if isinstance(self._rules, EntityRules):
            self._state = empty_state(self._rules.spec)
            self._state.seed[0] = seed
            self._rules.begin(self._state, everyone=True)  # type: ignore[arg-type]
        else:
            self._state = create_world(self._rules, seed, None, 1, None)
        self._frames = 0

    def step(self, controls: Mapping[Hashable, adapter.Controls]) -> None:
        """Runs one tick. A player who is left out idles, and any other entity that is named is steered."""
        if not isinstance(controls, Mapping):
            raise AgoraError("step takes a dict of Controls by id")
        state, schema = self._state, schema_of(self.spec)
        held = {self._slot(key): read_controls(schema, each) for key, each in controls.items()}
        steered = np.zeros(state.kind.shape, bool)
        steered[0, [*range(state.first_agent), *held]] = True
        for slot in np.flatnonzero(steered).tolist():
            state.move[0, slot], state.aim[0, slot], state.buttons[0, slot] = held.get(slot, (0, 0, 0))
        self._models.engine.tick(state, steered)

    def scene(self) -> adapter.Scene:
        return scene_of(self._rules.spec, self._state)

    def frame(self, player: Hashable) -> np.ndarray:
        """What that entity sees, as uint8 RGB at the size of the spec's `frame`."""
        from PIL import Image

        self._frames += 1  # A history of its own each time, so that a frame depends on the state alone.
        ticks = join_states([self._state] * TICKS_PER_UPDATE)
        (clip,) = self._models.render(f"{id(self)}/{self._frames}", ticks, [self._slot(player)])
        return np.array(Image.fromarray(clip[-1]).resize(self.spec.frame))

    def _slot(self, key: Hashable) -> int:
        """A player that has just gone is still known, so that the last scene can be drawn."""
        state = self._state
        known = state.present[0] | (np.arange(state.kind.shape[1]) < state.first_agent) & (state.id[0] > 0)
        if not isinstance(key, int | np.integer) or not len(slots := np.flatnonzero(known & (state.id[0] == key))):
            raise AgoraError(f"no entity of the scene has the id {key!r}")
        return int(slots[0])
