"""Runs the ticks of learned games: asks the dynamics what happens, and writes that into the tables."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from agora_ray.world.entities.rows import advance, advance_timers, children, pressed
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.schema import HEALTH, X, Y
from agora_ray.world.entities.state import EntityState
from agora_ray.world.records import opaque, take
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.state import NONE, SEATS

PAUSE_SECONDS = 3  # Between one game and the next.
_ABSENCE_SECONDS = 5  # Without a body in any seat, after which bodies that nobody plays do not keep a game going.


class Births(NamedTuple):
    parent: np.ndarray  # Rows.
    kind: np.ndarray
    values: np.ndarray


class TickOutcome(NamedTuple):
    """By row, but for the births and the tiles."""

    values: np.ndarray
    goes: np.ndarray  # For a world's own row, whether its game is over.
    bore: np.ndarray  # Whether it made an entity or changed a tile.
    births: Births
    tile_changes: np.ndarray  # [changes, 5]: a world, a layer, y, x and the new tile.
    corrected: np.ndarray  # The rows that had to be kept out of a wall.


# From rows, each one's world, and the worlds' timers, maps and random keys.
Predict = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray], TickOutcome]


class EntityEngine:
    """The caller sets the players' controls in the state. `teleport` is, by kind, the longest ordinary step."""

    def __init__(self, rules: EntityRules, predict: Predict, teleport: np.ndarray) -> None:
        self.rules, self._predict, self._teleport = rules, predict, teleport

    def update(self, state: EntityState, held: np.ndarray | None = None) -> EntityState:
        """Advances every world by an update, in place. Returns its two frames' states, grouped by world."""
        spec = self.rules.spec
        for world in np.flatnonzero(state.over & (state.waited >= PAUSE_SECONDS * spec.tick_rate / 2)).tolist():
            state.stage[world] += 1
            controls = [each[world, :SEATS].copy() for each in (state.move, state.aim, state.buttons)]
            self.rules.begin(state[world])
            state.move[world, :SEATS], state.aim[world, :SEATS], state.buttons[world, :SEATS] = controls
            state.log_event(world, "portal", NONE, NONE, 0)
        state.tick[:] += 1
        for _ in range((spec.update_ticks + 1) // 2):
            self.tick(state, held)
        first = state.copy()
        if spec.update_ticks > 1 and spec.update_ticks % 2:  # The first frame falls between two ticks.
            back = first.rows["steps"][..., 0] / 2 * (first.rows["since_teleport"] > 0) * ~first.over[:, None]
            first.rows["values"][..., X] -= back.real
            first.rows["values"][..., Y] -= back.imag
        state.tick[:] += 1
        for _ in range(spec.update_ticks // 2):
            self.tick(state, held)
        playing = (state.present[:, :SEATS] & state.seated).any(1) | ~state.seated.any(1)
        state.waited[:] = np.where(state.over | ~playing, state.waited + 1, 0)
        abandoned = ~state.over & (state.waited >= _ABSENCE_SECONDS * spec.tick_rate / 2)
        state.over[abandoned], state.waited[abandoned] = True, 0
        return EntityState.join([first, state])[np.arange(2 * len(state)).reshape(2, -1).T.ravel()]

    def tick(self, state: EntityState, held: np.ndarray | None = None) -> TickOutcome | None:
        """Advances, in place, every world whose game is not over. Agents that are `held` are steered."""
        state.rows["steered"][:, SEATS:-1] = False if held is None else held[:, SEATS:]
        np.copyto(state.last_kinds, state.kind[:, :SEATS], where=state.present[:, :SEATS])
        schema, live = self.rules.spec.schema, np.flatnonzero(~state.over)
        if not len(live):
            return None
        group, slot = np.nonzero(state.rows["kind"][live] != NONE)
        world = live[group]
        rows = take(state.rows, (world, slot))
        controlled = (slot < SEATS) | rows["steered"]
        rows["move"] = schema.snap(rows["kind"], rows["move"]) * controlled
        rows["aim"] *= controlled
        rows["buttons"] *= controlled
        keys = (
            draw(Purpose.DYNAMICS, state.seed[live], state.stage[live], state.rows["age"][live, -1]) * 2**53
        ).astype(int)
        outcome = self._predict(rows, group, state.timers[live], state.tiles[live], keys)
        self.apply(state, rows, world, slot, outcome)
        index, layer, y, x, tile = outcome.tile_changes.T
        state.tiles[live[index], layer, y, x] = tile
        return outcome

    def apply(
        self, state: EntityState, rows: np.ndarray, world: np.ndarray, slot: np.ndarray, outcome: TickOutcome
    ) -> None:
        schema, births = self.rules.spec.schema, outcome.births
        is_world = rows["kind"] == schema.world_kind
        gone = (outcome.goes | (outcome.values[:, HEALTH] <= 0)) & ~is_world
        self._log(
            state, rows, world, slot, np.where(gone, 0, outcome.values[:, HEALTH] - rows["values"][:, HEALTH]), gone
        )
        advance(schema, rows, outcome.values, outcome.bore, self._teleport)
        opaque(state.rows)[world, slot] = opaque(rows)
        state.rows["kind"][world[gone], slot[gone]] = NONE
        newborn = children(schema, take(rows, births.parent), births.kind, 0 * births.kind, births.values)
        for row, parent in zip(newborn, births.parent.tolist(), strict=True):
            self._add(state, int(world[parent]), row, NONE if is_world[parent] else int(slot[parent]))
        live = world[is_world]
        timers = advance_timers(state.timers, (world[births.parent], births.kind), (world[gone], rows["kind"][gone]))
        state.timers[live] = timers[live]
        state.over[live] = outcome.goes[is_world] | ~state.present[live, :SEATS].any(1)
        state.waited[live[state.over[live]]] = 0

    def _add(self, state: EntityState, world: int, row: np.void, parent: int) -> None:
        """A player's body takes its parent's seat if that has gone, or else an empty one. A full table drops it."""
        free = np.flatnonzero(state.kind[world] == NONE)
        if self.rules.spec.schema.is_player[row["kind"]]:
            seats = free[free < SEATS].tolist()
            free = np.array(sorted(seats, key=lambda seat: (seat != parent, not state.seated[world, seat])))
        else:
            free = free[free >= SEATS]
        state.next_id[world] += 1
        if len(free):
            row["id"] = state.next_id[world]
            if free[0] < SEATS:  # The seat's controls are held for the rest of the update.
                for name in ("move", "aim", "buttons"):
                    row[name] = state.rows[name][world, free[0]]
            state.rows[world, free[0]] = row
            state.log_event(world, "spawn", int(free[0]), parent, int(row["kind"]))

    def _log(
        self,
        state: EntityState,
        rows: np.ndarray,
        world: np.ndarray,
        slot: np.ndarray,
        healed: np.ndarray,
        gone: np.ndarray,
    ) -> None:
        schema = self.rules.spec.schema
        presses = pressed(schema, (rows["buttons"] & ~rows["last_buttons"]) * (slot < SEATS))
        for row, button in np.argwhere(presses).tolist():
            state.log_event(world[row], "ability", slot[row], slot[row], button)
        for row in np.flatnonzero(np.abs(healed) >= 0.5).tolist():
            state.log_event(world[row], "heal" if healed[row] > 0 else "hit", slot[row], NONE, round(abs(healed[row])))
        for row in np.flatnonzero(gone).tolist():
            state.log_event(world[row], "death", slot[row], NONE, int(rows["kind"][row]))
