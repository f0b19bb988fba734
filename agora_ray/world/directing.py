"""Creates worlds for scripts, and edits them between updates. Arguments come from users, as plain JSON values."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.world.entities.directing import EntityEdits, check_place, set_agents
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.geometry import walls_near
from agora_ray.world.levels import Level, pick_level
from agora_ray.world.rules import OVERLAP, Rules
from agora_ray.world.spec import PLAYER, WorldSpec
from agora_ray.world.state import AGENTS, NONE, SEATS, State, to_fixed, to_tiles
from agora_ray.world.worlds import AnyRules, AnySpec, AnyState

EDITS = ("spawn", "move", "heal", "remove", "set_tile", "join", "leave")


def edited(rules: AnyRules, state: AnyState, edit: str, arguments: Sequence[Any]) -> tuple[AnyState, int | None]:
    """A changed copy of a single world, and the slot that was filled if one was."""
    if edit not in EDITS:
        raise AgoraError(f"{edit!r} is not an edit: choose from {', '.join(EDITS)}")
    if edit in ("move", "heal", "remove", "leave") and arguments:
        slot = check_body(state, arguments[0], state.first_agent if edit == "remove" else 0)
        if edit == "move" and state.kind[0, slot] == NONE:
            raise AgoraError(f"seat {slot} has no body to move: `heal` gives it one")
    if edit == "heal" and len(arguments) > 1 and not (isinstance(arguments[1], int | float) and 0 <= arguments[1] <= 1):
        raise AgoraError(f"{arguments[1]!r} is not a health: give a share from 0 to 1")
    edits = (EntityEdits if isinstance(rules, EntityRules) else ScriptEdits)(rules, state.copy())  # type: ignore[arg-type]
    return edits.state, getattr(edits, edit)(*arguments)


def create_world(rules: AnyRules, seed: object, environment: str | None, players: Any, agents: object) -> AnyState:
    """A new world. `players` and `agents` are each a number, or a list of kinds. Without `agents`, the level's own."""
    spec = rules.spec
    if isinstance(rules, EntityRules):
        state: Any = rules.new_world(check_seed(seed), environment or None)
        if agents is not None:
            set_agents(rules, state, agents)
    else:
        state = State.empty(rules.spec)
        state.seed[0] = check_seed(seed)
        level = pick_level(
            rules.levels, spec.index("environments", environment) if environment else 0, state.seed[0], 0
        )
        rules.editor(state).load_level(level if agents is None else _with_agents(rules.spec, level, agents))
    kinds = [None] * players if _is_below(players, spec.seats + 1) else players
    if not isinstance(kinds, list) or len(kinds) > spec.seats:
        raise AgoraError(f"a session has 0 to {spec.seats} players, not {players!r}: give a number or a list of kinds")
    for seat, kind in enumerate(kinds):
        rules.join(state, seat, kind)
    return state


def needs_large_world(players: object, agents: object) -> bool:
    """They are as `create_world` takes them."""
    counts = (len(each) if isinstance(each, list) else each if type(each) is int else 0 for each in (players, agents))
    return any(count > most for count, most in zip(counts, (SEATS, AGENTS), strict=True))


def check_seed(seed: Any) -> int:
    if not _is_below(seed, 2**63):
        raise AgoraError(f"{seed!r} is not a seed: give a whole number from 0 to 2**63 - 1")
    return int(seed)


def check_point(spec: AnySpec, point: object) -> complex:
    if isinstance(spec, EntitySpec):
        return check_place(spec, point)
    match point:
        case [int() | float() as x, int() | float() as y] if 0 <= x < spec.map_size and 0 <= y < spec.map_size:
            return complex(x, y)
    raise AgoraError(f"{point!r} is not a place on the map: give (x, y) in tiles, from 0 to below {spec.map_size}")


def check_body(state: AnyState, slot: Any, first: int = 0) -> int:
    filled = [
        each
        for each in range(first, state.kind.shape[1])
        if state.kind[0, each] != NONE or (each < state.first_agent and state.seated[0, each])
    ]
    if type(slot) is not int or slot not in filled:
        raise AgoraError(f"{slot!r} is not the slot of {'an agent' if first else 'a body'}: choose from {filled}")
    return slot


class ScriptEdits:
    """One method for each of EDITS. A method that raises may leave the state half changed."""

    def __init__(self, rules: Rules, state: State) -> None:
        self.state, self._rules = state, rules
        self._mutator = rules.editor(state)

    def spawn(self, kind: str, at: object) -> int:
        row, point = _agent_kind(self._rules.spec, kind), check_point(self._rules.spec, at)
        slots = range(self.state.first_agent, self.state.slots)
        slot = self._free_slot(slots, f"all {len(slots)} agents' slots are taken: remove an agent first")
        self.state.kind[0, slot], self.state.home[0, slot] = row, to_fixed(point)
        self._mutator.spawn(slot)
        self._check_clearance(slot, at)
        return slot

    def move(self, slot: int, to: object) -> None:
        self._mutator.place(slot, check_point(self._rules.spec, to))
        self._check_clearance(slot, to)
        if slot >= self.state.first_agent:  # Or it would walk back to its post.
            self.state.home[0, slot] = self.state.position[0, slot]

    def heal(self, slot: int, health: float) -> None:
        state, body = self.state, (0, slot)
        if health == 0:
            self._mutator.wound(slot, int(state.health[body]))
            return
        if not state.present[body]:
            self._mutator.place(slot, complex(to_tiles(state.position[body])))
            self._mutator.enliven(slot)
        state.health[body] = max(round(health * self._rules.tables.health[state.kind[body]]), 1)

    def remove(self, slot: int) -> None:
        self._rules.leave(self.state, slot)

    def set_tile(self, at: object, tile: str) -> None:
        spec = self._rules.spec
        point, row = check_point(spec, at), spec.index("tiles", tile)
        x, y = int(point.real), int(point.imag)
        if not 0 < min(x, y) <= max(x, y) < spec.map_size - 1:
            raise AgoraError(f"the map's rim keeps bodies in: edit tiles from 1 to {spec.map_size - 2}")
        self.state.tiles[0, y, x] = row

    def join(self, kind: str | None) -> int:
        seats = self._rules.spec.seats
        seat = self._free_slot(range(seats), f"this session is full: it seats {seats}")
        self._rules.join(self.state, seat, kind)
        return seat

    def leave(self, seat: int) -> None:
        self._rules.leave(self.state, seat)

    def _free_slot(self, slots: range, message: str) -> int:
        for slot in slots:
            if self.state.kind[0, slot] == NONE:
                return slot
        raise AgoraError(message)

    def _check_clearance(self, slot: int, asked: object) -> None:
        tables, state = self._rules.tables, self.state
        gap = walls_near(tables, state, np.zeros(1, int), to_tiles(state.position[:, slot])).gap().min()
        if gap < tables.radius[state.kind[0, slot]] - OVERLAP:
            raise AgoraError(f"there is no room at {asked}: choose open ground, or clear it with `set_tile`")


def _is_below(value: object, limit: int) -> bool:
    return type(value) is int and 0 <= value < limit


def _agent_kind(spec: WorldSpec, name: str) -> int:
    names = [kind.name for kind in spec.kinds if kind.role != PLAYER]
    if name not in names:
        raise AgoraError(f"{name!r} is not a kind of agent: choose from {', '.join(names)}")
    return spec.index("kinds", name)


def _with_agents(spec: WorldSpec, level: Level, agents: Any) -> Level:
    """Each agent takes a post of its own kind if one is left, or else one of its team's."""
    room = len(level.kinds)
    if _is_below(agents, room + 1):
        return dataclasses.replace(level, kinds=np.where(np.arange(room) < agents, level.kinds, NONE))
    if not isinstance(agents, list) or len(agents) > room:
        raise AgoraError(f"a session has 0 to {room} agents, not {agents!r}: give a number or a list of kinds")
    kinds, posts = np.full(room, NONE), level.posts.copy()
    used = np.zeros(room)
    teams = np.array([NONE if row == NONE else spec.kinds[row].team for row in level.kinds])
    for index, name in enumerate(agents):
        row = kinds[index] = _agent_kind(spec, name)
        post = np.lexsort((level.kinds != row, used, teams != spec.kinds[row].team))[0]
        posts[index] = level.start if teams[post] == NONE else level.posts[post]
        used[post] += 1
    return dataclasses.replace(level, kinds=kinds, posts=posts)
