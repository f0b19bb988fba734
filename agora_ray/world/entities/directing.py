"""Creates learned games for scripts, and edits them between updates. Arguments are users' JSON values."""

import math
from typing import Any

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.schema import HEALTH
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState
from agora_ray.world.state import NONE, SEATS


def check_place(spec: EntitySpec, point: object) -> complex:
    match point:
        case [int() | float() as x, int() | float() as y] if abs(x) + abs(y) < 1e6 * spec.schema.pixel:
            return complex(x, y)
    raise AgoraError(f"{point!r} is not a place: give (x, y) in the game's units")


def set_agents(rules: EntityRules, state: EntityState, agents: Any) -> None:
    """Keeps the first so many of a new game's other entities, or gives it those of the listed kinds."""
    room = rules.spec.slots - SEATS
    if type(agents) is int and 0 <= agents <= room:
        state.kind[0, SEATS + agents :] = NONE
        return
    if not isinstance(agents, list) or len(agents) > room:
        raise AgoraError(f"a session has 0 to {room} agents, not {agents!r}: give a number or a list of kinds")
    spare = [
        (int(kind), values.copy()) for kind, values in zip(state.kind[0, SEATS:], state.values[0, SEATS:], strict=True)
    ]
    state.kind[0, SEATS:] = NONE
    for slot, name in enumerate(agents, SEATS):
        kind = _agent_kind(rules.spec, name)
        index = next((index for index, (each, _) in enumerate(spare) if each == kind), None)
        rules.add(state, slot, kind, rules.levels.typical[kind] if index is None else spare.pop(index)[1])


def _agent_kind(spec: EntitySpec, name: str) -> int:
    names = [kind.name for kind in spec.kinds if kind.name not in spec.playable]
    if name not in names:
        raise AgoraError(f"{name!r} is not a kind of agent: choose from {', '.join(names)}")
    return spec.index("kinds", name)


class EntityEdits:
    """It has the methods of `ScriptEdits`. Slots have been checked."""

    def __init__(self, rules: EntityRules, state: EntityState) -> None:
        self.state, self._rules, self._spec = state, rules, rules.spec

    def spawn(self, kind: str, at: object) -> int:
        index, place = _agent_kind(self._spec, kind), self._clear_of_walls(at)
        if not len(free := np.flatnonzero(self.state.kind[0, SEATS:] == NONE)):
            raise AgoraError(f"all {self._spec.slots - SEATS} agents' slots are taken: remove an agent first")
        values = self._rules.levels.typical[index].copy()
        values[:2] = place.real, place.imag
        self._rules.add(self.state, SEATS + int(free[0]), index, values)
        return SEATS + int(free[0])

    def move(self, slot: int, to: object) -> None:
        place = self._clear_of_walls(to)
        self.state.values[0, slot, :2] = place.real, place.imag
        self.state.rows["since_teleport"][0, slot] = 0

    def heal(self, slot: int, health: float) -> None:
        state, kind = self.state, int(self.state.kind[0, slot])
        if kind == NONE and health:  # A seat whose body has gone.
            self._rules.embody(
                state, slot, np.flatnonzero(state.seated[0] & state.present[0, :SEATS]).tolist(), may_add=True
            )
            kind = int(state.kind[0, slot])
        if health:
            full = self._spec.full_health[kind]
            state.values[0, slot, HEALTH] = max(round(health * full), 1) if full.is_integer() else health * full
        elif kind != NONE:
            state.log_event(0, "death", slot, NONE, kind)
            state.kind[0, slot] = NONE

    def remove(self, slot: int) -> None:
        self._rules.leave(self.state, slot)

    leave = remove

    def set_tile(self, at: object, tile: str) -> None:
        """In the highest layer that has a tile there."""
        place, index = check_place(self._spec, at) / self._spec.game.tile, self._spec.index("tiles", tile)
        x, y, (_, height, width) = math.floor(place.real), math.floor(place.imag), self._spec.map_shape
        if not (0 <= x < width and 0 <= y < height) or self.state.tiles[0, 0, y, x] == self._spec.schema.outside_tile:
            raise AgoraError(f"{at!r} is not on the map")
        filled = np.flatnonzero(self.state.tiles[0, :, y, x] != self._spec.schema.empty_tile)
        self.state.tiles[0, filled.max(initial=0), y, x] = index

    def join(self, kind: str | None) -> int:
        if not len(free := np.flatnonzero(~self.state.seated[0, : self._spec.seats])):
            raise AgoraError(f"this session is full: it seats {self._spec.seats}")
        self._rules.join(self.state, int(free[0]), kind)
        return int(free[0])

    def _clear_of_walls(self, at: object) -> complex:
        """The place, or if it is in a wall the middle of the nearest tile that is not."""
        place, side = check_place(self._spec, at), self._spec.game.tile
        blocked = np.any(np.isin(self.state.tiles[0], (*self._spec.walls, self._spec.schema.outside_tile)), axis=0)
        x, y = math.floor(place.real / side), math.floor(place.imag / side)
        if not (0 <= y < blocked.shape[0] and 0 <= x < blocked.shape[1] and blocked[y, x]) or blocked.all():
            return place
        middles = (np.argwhere(~blocked) @ (1j, 1) + (0.5 + 0.5j)) * side
        return complex(middles[np.abs(middles - place).argmin()])
