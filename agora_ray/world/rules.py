"""Applies a tick's outcome to the state, by the spec's tables. This part is never learned."""

from collections.abc import Sequence

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.world.effects import EventContext, Mutator
from agora_ray.world.geometry import tile_at, tile_underfoot, walls_near, within
from agora_ray.world.levels import Level, pick_level
from agora_ray.world.outcome import NEAR, Outcome, aimed, intended_step
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import LONG_AGO, NONE, State, to_fixed, to_tiles
from agora_ray.world.tables import tables

OVERLAP = 0.03  # How deep into a wall a body may get before its move is cancelled: under 2 px.
STAND_EVERY = 15  # Ticks between the `stand` events of a body on a tile.


class Rules:
    """Makes worlds, seats players and applies outcomes. It needs neither a source game nor torch."""

    def __init__(self, spec: WorldSpec, levels: Sequence[Level]) -> None:
        self.spec, self.levels = spec, levels
        self.tables = tables(spec)

    def editor(self, state: State, world: int = 0) -> Mutator:
        return Mutator(self.tables, self.levels, state, world)

    def new_world(self, seed: int, environment: str | None = None) -> State:
        """One world with its agents and no players."""
        state = State.empty(self.spec)
        state.seed[0] = seed
        index = 0 if environment is None else self.spec.index("environments", environment)
        self.editor(state).load_level(pick_level(self.levels, index, seed, 0))
        return state

    def join(self, state: State, seat: int, kind: str | None = None) -> None:
        """Seats a player in a single world, beside a living one if there is any. Seats take the kinds in turn."""
        kind = self.spec.playable[seat % len(self.spec.playable)] if kind is None else kind
        if kind not in self.spec.playable:
            raise AgoraError(f"{kind!r} is not a playable kind: choose from {', '.join(self.spec.playable)}")
        self.leave(state, seat)
        friends = np.flatnonzero(state.present[0, : state.first_agent])
        state.kind[0, seat] = self.spec.index("kinds", kind)
        state.home[0, seat] = state.position[0, friends[0]] if len(friends) else state.start[0]
        self.editor(state).spawn(seat)
        state.home[0, seat] = state.start[0]

    def leave(self, state: State, seat: int | slice) -> None:
        """Empties a slot of a single world, or several. They may be agents'."""
        state.kind[0, seat] = state.action[0, seat] = NONE
        state.present[0, seat] = state.health[0, seat] = state.wait[0, seat] = 0

    def prepare(self, state: State) -> None:
        """Adds, in place, the shots that this tick's physics must resolve: those of instant abilities and contact."""
        tables = self.tables
        if tables.instant.any():
            abilities, aim = tables.ability[state.kind], aimed(tables, state)
            for world, slot, button in np.argwhere(self._usable(state, instant=True)):
                self._start_ability(state, world, slot, button)
                mutator = self.editor(state, world)
                mutator.fire("release", abilities[world, slot, button], mutator.context_of(slot, aim[world, slot]))
        if (tables.touch != NONE).any():
            position, team = to_tiles(state.position), tables.team[state.kind]
            near = (np.abs(position[..., None] - position[:, None]) < NEAR) & state.present[:, None]
            foes = (near & (team[..., None] != team[:, None])).any(-1)
            for world, slot in np.argwhere(foes & state.present & (tables.touch[state.kind] != NONE)):
                mutator = self.editor(state, world)
                mutator.shoot(tables.touch[state.kind[world, slot]], mutator.context_of(slot))

    def apply(self, state: State, outcome: Outcome) -> np.ndarray:
        """Advances every world one tick, in place. Returns which moves [S, BODIES] had to be cancelled."""
        state.tick[:] += self.spec.step_ticks
        cancelled = self._move(state, outcome)
        self._age(state, outcome)
        self._resolve_shots(state, outcome)
        self._use_abilities(state)
        self._update_bodies(state)
        self._touch_props(state)
        return cancelled

    def _move(self, state: State, outcome: Outcome) -> np.ndarray:
        step = to_fixed(intended_step(self.tables, state) * self.tables.branch_step[outcome.branch])
        world, slot = np.nonzero(step.any(-1))
        walls = walls_near(self.tables, state, world, to_tiles(state.position[world, slot]))
        probes = to_tiles(step[world, slot])[:, None] * np.array([0, 1])
        before, after = walls.grown(self.tables.radius[state.kind[world, slot]]).gaps(probes).min(1).T
        cancelled = np.zeros(state.present.shape, bool)
        cancelled[world, slot] = after < np.minimum(before - 1e-6, -OVERLAP)
        step[cancelled] = 0
        state.position[:] += step
        state.past_steps[:] = np.concatenate([step[:, :, None], state.past_steps[:, :, :-1]], 2)
        return cancelled

    def _age(self, state: State, outcome: Outcome) -> None:
        present = state.present
        # A looping animation must not freeze, so its age wraps where the others stop.
        state.mode_age[:] = np.where(present & (outcome.mode == state.mode), (state.mode_age + 1) % LONG_AGO, 0)
        np.copyto(state.mode, outcome.mode, where=present)
        np.copyto(state.facing, outcome.facing, where=present)
        state.past_modes[:] = np.concatenate([state.mode[..., None], state.past_modes[..., :-1]], 2)
        state.hurt_age[:] += state.hurt_age < LONG_AGO
        state.cooldown[:] -= state.cooldown > 0

        kind, timelines = state.prop_kind, self.tables.prop_timelines
        state.prop_age[:] = np.where(kind != NONE, (state.prop_age + 1) % LONG_AGO, 0)
        expired = (state.prop_age >= timelines.length[kind]) & ~timelines.loop[kind]
        kind[expired], state.prop_age[expired] = self.tables.prop_becomes[kind[expired]], 0

    def _resolve_shots(self, state: State, outcome: Outcome) -> None:
        flying = state.shot_kind != NONE
        if not flying.any():
            return
        kind, owner, team = state.shot_kind.copy(), state.shot_owner.copy(), state.shot_team.copy()
        point, heading = to_tiles(state.shot_position), state.shot_heading.astype(complex)
        ahead = point + heading * self.tables.shot_speed[kind]
        hit = outcome.hit & flying[..., None]
        state.shot_age[:] += flying
        spent = (hit.any(-1) & ~self.tables.shot_pierces[kind]) | (state.shot_age >= self.tables.shot_life[kind])
        ended = flying & (outcome.stopped | spent)
        state.shot_position[flying] = to_fixed(ahead[flying])
        state.shot_kind[ended] = NONE
        bits = state.shot_struck.dtype
        state.shot_struck[:] |= (hit << np.arange(state.slots, dtype=bits)).sum(-1, dtype=bits)

        # Effects may fill the slots just freed, so from here on only the copies above are read.
        for world, slot in np.argwhere(hit.any(-1) | ended):
            shot, mutator = (world, slot), self.editor(state, world)
            context = EventContext(point[shot], heading[shot], owner[shot], NONE, team[shot])
            targets = np.flatnonzero(hit[shot])
            spots = to_tiles(state.position[world, targets])
            nearest_first = np.argsort(np.abs(spots - context.point))
            for index in nearest_first if self.tables.shot_pierces[kind[shot]] else nearest_first[:1]:
                mutator.fire("hit", kind[shot], context._replace(point=spots[index], target=targets[index]))
            if outcome.stopped[shot] and self.tables.shot_strikes[kind[shot]]:
                walls = walls_near(self.tables, state, world[None], ahead[shot][None], tall=True)
                wall = ahead[shot] + walls.offset[0, 0]
                mutator.fire("strike", int(tile_at(state, world, wall)), context._replace(point=wall))
            if ended[shot]:
                mutator.fire("end", kind[shot], context)

    def _use_abilities(self, state: State) -> None:
        tables = self.tables
        state.action_age[:] += state.action != NONE
        state.action[state.action_age >= tables.duration[tables.ability[state.kind, state.action]]] = NONE

        usable = self._usable(state, instant=False)
        for world, slot in np.argwhere(usable.any(-1) & (state.action == NONE)):
            # The last button wins, so that an ability can be used while the attack is held.
            self._start_ability(state, world, slot, np.flatnonzero(usable[world, slot])[-1])

        ability = tables.ability[state.kind, state.action]
        for world, slot in np.argwhere((state.action_age == tables.windup[ability]) & ~tables.instant[ability]):
            mutator = self.editor(state, world)
            aim = aimed(tables, mutator.state)[0, slot]
            mutator.fire("release", ability[world, slot], mutator.context_of(slot, aim))

    def _usable(self, state: State, instant: bool) -> np.ndarray:
        """[S, BODIES, buttons]: the abilities of living bodies that are pressed and have cooled down."""
        ability = self.tables.ability[state.kind][..., :-1]
        pressed = (state.buttons[..., None] >> np.arange(len(self.spec.buttons))) & 1 == 1
        ready = (ability != NONE) & (state.cooldown == 0) & state.present[..., None]
        return pressed & ready & (self.tables.instant[ability] == instant)

    def _start_ability(self, state: State, world: int, slot: int, button: int) -> None:
        state.action[world, slot], state.action_age[world, slot] = button, 0
        state.cooldown[world, slot, button] = self.tables.cooldown[self.tables.ability[state.kind[world, slot], button]]
        self.editor(state, world).log_event("ability", slot, slot, button)

    def _update_bodies(self, state: State) -> None:
        """Regeneration, the effects of tiles underfoot, leashes, exits and respawns."""
        tables, position = self.tables, to_tiles(state.position)
        tick = state.tick[:, None] // self.spec.step_ticks
        mend = tables.mend[state.kind]
        mending = state.present & (mend > 0) & (tick % np.maximum(mend, 1) == 0)
        state.health[:] += mending & (state.health < tables.health[state.kind])

        due = state.present & (tick % (1 if self.spec.traced else STAND_EVERY) == 0)
        if due.any():
            underfoot = tile_underfoot(state)
            for world, slot in np.argwhere(due & tables.tile_acts[underfoot]):
                mutator = self.editor(state, world)
                mutator.fire("stand", underfoot[world, slot], mutator.context_of(slot)._replace(actor=NONE))
            for world, slot in np.argwhere(due & (tables.leash[state.kind] > 0)):
                self._pull_leash(state, world, slot)

        if np.isfinite(tables.exit).any():
            gone = state.present & within(tables.exit[state.kind], position)
            state.present[gone], state.health[gone], state.action[gone] = False, 0, NONE
            state.wait[gone] = tables.respawn[state.kind[gone]]

        waiting = ~state.present & (state.wait > 0)
        state.wait[:] -= waiting
        for world, slot in np.argwhere(waiting & (state.wait == 0)):
            self.editor(state, world).spawn(slot)

    def _pull_leash(self, state: State, world: int, slot: int) -> None:
        team, position = self.tables.team[state.kind[world]], to_tiles(state.position[world])
        leaders = position[: state.first_agent][
            state.present[world, : state.first_agent] & (team[: state.first_agent] == team[slot])
        ]
        distance = np.abs(leaders - position[slot])
        if len(leaders) and distance.min() > self.tables.leash[state.kind[world, slot]]:
            self.editor(state, world).place(slot, leaders[distance.argmin()])

    def _touch_props(self, state: State) -> None:
        tables = self.tables
        ready = (tables.prop_reach[state.prop_kind] > 0) & (state.prop_age >= tables.prop_delay[state.prop_kind])
        for world, prop in np.argwhere(ready):
            kind = state.prop_kind[world, prop]
            distance = np.abs(
                to_tiles(state.position[world, : state.first_agent]) - to_tiles(state.prop_position[world, prop])
            )
            for seat in np.flatnonzero(
                (distance < tables.prop_reach[kind]) & state.present[world, : state.first_agent]
            )[:1]:
                mutator = self.editor(state, world)
                mutator.fire("touch", kind, mutator.context_of(seat))
