"""The states, steps and events that the API returns. Their arrays are copies, which the caller may change."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from agora_ray import adapter
from agora_ray.client.arguments import plain
from agora_ray.client.display import show_state
from agora_ray.client.observation import observe
from agora_ray.server.session.hud import describe_events
from agora_ray.server.session.inputs import check_slot
from agora_ray.world.entities.scenes import tile_layers
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.scenes import entity_table, scene_of
from agora_ray.world.state import NONE
from agora_ray.world.worlds import AnySpec, AnyState

Camera = int | tuple[float, float]  # The slot of a body to follow, or a place on the map.


class Event(NamedTuple):
    """`slot` is who it happened to and `by` who did it, or -1."""

    number: int
    tick: int
    type: str
    slot: int
    by: int
    value: int


@dataclass(frozen=True, eq=False, repr=False)
class WorldState:
    """Arrays by slot, seats first."""

    tick: int
    environment: str
    position: np.ndarray  # [slots, 2], in tiles, or in a learned game's own units.
    health: np.ndarray  # From 0 to 1.
    id: np.ndarray  # Never reused; -1 for an empty slot.
    present: np.ndarray  # Alive and in the world.
    kind: np.ndarray  # A row of `spec.kinds`; -1 for an empty slot.
    team: np.ndarray  # Those of different teams fight; -1 for an empty slot.
    tiles: np.ndarray  # [y, x]: rows of `spec.tiles`.
    _whole: tuple[AnySpec, AnyState] = field(kw_only=True)

    def observe(self, slot: int) -> np.ndarray:
        """The world around one body as float32 numbers from -1 to 1, which is what the environments give."""
        spec, state = self._whole
        return observe(spec, state, np.array([check_slot(plain(slot), spec)]))[0]

    def scene(self) -> adapter.Scene:
        """Every entity, projectiles too, as the game's adapter would list them."""
        return scene_of(*self._whole)

    def __repr__(self) -> str:
        return f"<WorldState at tick {self.tick} in {self.environment}, {self.present.sum()} alive>"

    def _repr_html_(self) -> str:
        return show_state(*self._whole, {})


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One update: two ticks."""

    state: WorldState
    frames: dict[Camera, np.ndarray]  # uint8 RGB [2, height, width, 3]. Empty if nothing was rendered.
    events: list[Event]

    def __repr__(self) -> str:
        return f"<Step to tick {self.state.tick}, with {len(self.events)} events and frames of {list(self.frames)}>"

    def _repr_html_(self) -> str:
        return show_state(*self.state._whole, {camera: frames[-1] for camera, frames in self.frames.items()})


def read_state(spec: AnySpec, state: AnyState) -> WorldState:
    kind, entities = state.kind[0], entity_table(spec, state)
    tiles = tile_layers(spec, state.tiles[0]) if isinstance(spec, EntitySpec) else state.tiles[:1].copy()
    return WorldState(
        tick=int(state.tick[0]),
        environment=spec.environments[state.environment[0]],
        position=entities.position[0],
        health=entities.health[0],
        id=np.where(kind == NONE, NONE, state.id[0]),
        present=state.present[0].copy(),
        kind=kind.copy(),
        team=entities.team[0],
        tiles=tiles[0] if len(tiles) == 1 else tiles if len(tiles) else np.zeros((0, 0), int),
        _whole=(spec, state.copy()),
    )


def read_step(spec: AnySpec, before: AnyState, ticks: AnyState, frames: dict[Camera, np.ndarray]) -> Step:
    """Events are read tick by tick, because a state's ring buffer may not hold those of a whole update."""
    firsts = [before.event_count[0], *ticks.event_count[:-1]]
    events = [each for row, first in enumerate(firsts) for each in describe_events(ticks.events_since(first, row))]
    return Step(read_state(spec, ticks[len(ticks) - 1]), frames, [Event(**event) for event in events])
