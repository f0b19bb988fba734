"""Starts a learned game, and seats its players. Nothing here says how the game is played."""

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.world.entities.rows import first_rows
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import ANY_KIND, EntityState, Starts
from agora_ray.world.records import opaque
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.state import LONG_AGO, NONE, SEATS


class EntityRules:
    """It has the methods of `Rules` that a session uses, and needs no torch."""

    def __init__(self, spec: EntitySpec, levels: Starts) -> None:
        self.spec, self.levels = spec, levels
        self._first = np.concatenate([[0], np.cumsum(levels.counts)])
        players = np.add.reduceat(spec.schema.is_player[levels.kind], self._first[:-1], dtype=int)
        self._fullest = np.flatnonzero(players == players.max())  # Starts that have a place for whoever may join.

    def new_world(self, seed: int, environment: str | None = None) -> EntityState:
        """One world with no seat taken."""
        if environment is not None:
            self.spec.index("environments", environment)
        state = EntityState.empty(self.spec)
        state.seed[0] = seed
        self.begin(state)
        return state

    def begin(self, state: EntityState, everyone: bool = False) -> None:
        """Starts a single world's game. With `everyone`, all players of the recorded start get a seat."""
        number, rows = self._start(state, everyone)
        schema, table = self.spec.schema, state.rows[0]
        rows["id"][:-1] = state.next_id[0] + 1 + np.arange(len(rows) - 1)
        state.next_id[0] += len(rows) - 1
        players, others = rows[schema.is_player[rows["kind"]]], rows[~schema.is_player[rows["kind"]]]
        if everyone:
            state.wishes[0, : len(players)] = ANY_KIND
        opaque(table)[:] = opaque(np.zeros(1, table.dtype))
        table["kind"] = NONE
        table[SEATS : SEATS + len(others) - 1], table[-1] = others[:-1], others[-1]
        count = min(max(self.spec.least_players, int(state.seated.sum())), len(players))
        table[:count] = players[:count]
        state.tiles[0], state.timers[0] = self.levels.tiles[number], LONG_AGO
        state.timers[0, 0, rows["kind"][:-1]] = 0
        state.over[0], state.waited[0] = False, 0
        seats = np.flatnonzero(state.seated[0]).tolist()
        taken: list[int] = []
        for seat in sorted(seats, key=lambda seat: state.wishes[0, seat] == ANY_KIND):
            self.embody(state, seat, taken, may_add=True)
            taken.append(seat)

    def join(self, state: EntityState, seat: int, kind: str | None = None) -> None:
        """Gives a seat a body that nobody has. If there is none to be had, its player waits for the next game."""
        if kind is not None and kind not in self.spec.playable:
            raise AgoraError(f"{kind!r} is not a playable kind: choose from {', '.join(self.spec.playable)}")
        state.wishes[0, seat] = NONE
        taken = np.flatnonzero(state.seated[0]).tolist()
        state.wishes[0, seat] = ANY_KIND if kind is None else self.spec.index("kinds", kind)
        self.embody(state, seat, taken, may_add=len(taken) >= self.spec.least_players)

    def leave(self, state: EntityState, slot: int) -> None:
        """Empties an agent's slot or a seat. A seat's body stays, idle, if the game needs so many."""
        if slot < SEATS:
            state.wishes[0, slot] = NONE
        if slot >= SEATS or state.present[0, :SEATS].sum() > self.spec.least_players:
            state.kind[0, slot] = NONE

    def add(self, state: EntityState, slot: int, kind: int, values: np.ndarray) -> None:
        state.next_id[0] += 1
        state.rows[0, slot] = first_rows(self.spec.schema, np.array([kind]), state.next_id[:1], values[None])[0]
        state.log_event(0, "spawn", slot, NONE, kind)

    def _start(self, state: EntityState, any_party: bool = False) -> tuple[int, np.ndarray]:
        choices = range(len(self.levels.counts)) if any_party else self._fullest
        number = int(choices[int(draw(Purpose.LEVEL, state.seed[0], state.stage[0])[0] * len(choices))])
        rows = slice(self._first[number], self._first[number + 1])
        kind = self.levels.kind[rows]
        return number, first_rows(self.spec.schema, kind, np.zeros(len(kind), int), self.levels.values[rows])

    def embody(self, state: EntityState, seat: int, taken: list[int], may_add: bool) -> None:
        """Swaps a free body into the seat: of the kind that it asked for if there is one, and its own if it can."""
        wish, kinds = state.wishes[0, seat], state.kind[0]
        free = [slot for slot in range(SEATS) if kinds[slot] != NONE and slot not in taken]
        if free:
            best = min(free, key=lambda slot: (wish not in (ANY_KIND, kinds[slot]), slot != seat))
            table = opaque(state.rows[0])
            table[[seat, best]] = table[[best, seat]]
        elif may_add:
            rows = self._start(state)[1]
            players = rows[self.spec.schema.is_player[rows["kind"]]]
            alike = players[players["kind"] == wish] if wish in players["kind"] else players
            player = alike[seat % len(alike)]
            self.add(state, seat, int(player["kind"]), player["values"])
