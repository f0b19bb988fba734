"""Applies the effects of a spec's rules to one world: damage, healing, shots, props, tiles and travel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agora_ray.world.geometry import cell_of
from agora_ray.world.levels import Level, free_spot, pick_level
from agora_ray.world.state import EVENT_TYPES, LASTING_PROPS, LONG_AGO, NONE, State, to_fixed, to_tiles
from agora_ray.world.tables import Tables


class EventContext(NamedTuple):
    """Where an event happened, and the slots of the bodies involved."""

    point: complex
    heading: complex = 1
    actor: int = NONE
    target: int = NONE
    team: int = NONE


class Mutator:
    """Changes one world of a batch in place."""

    def __init__(self, tables: Tables, levels: Sequence[Level], state: State, world: int) -> None:
        self.tables = tables
        self.levels = levels
        self.state = state[int(world)]  # A view, in which this world is row 0.

    def context_of(self, slot: int, heading: complex | None = None) -> EventContext:
        """For an event that a body causes to itself. By default the heading is the way it faces."""
        heading = self.tables.facing_direction[self.state.facing[0, slot]] if heading is None else heading
        point = complex(to_tiles(self.state.position[0, slot]))
        return EventContext(point, heading, slot, slot, self.tables.team[self.state.kind[0, slot]])

    def fire(self, on: str, subject: int, event: EventContext) -> None:
        """Applies the effects that the rules give to this event."""
        spec = self.tables.spec
        for effect in self.tables.effects.get((on, int(subject)), ()):
            heading = event.heading * np.exp(1j * np.radians(effect.turn))
            context = event._replace(point=event.point + heading * effect.ahead, heading=heading)
            match effect.do:
                case "damage":
                    self.wound(context.target, effect.amount, context.actor)
                case "heal":
                    self._heal(context.target, effect.amount, context.actor)
                case "shoot":
                    self.shoot(spec.index("shots", effect.what), context)
                case "spawn":
                    self._spawn_prop(spec.index("props", effect.what), context)
                case "set_tile":
                    cell = cell_of(self.state.tiles, np.array(context.point))
                    self.state.tiles[0, *cell] = spec.index("tiles", effect.what)
                case "travel":
                    self._travel(context.actor)

    def log_event(self, event: str, slot: int = NONE, by: int = NONE, value: int = 0) -> None:
        number = self.state.event_count[0]
        self.state.events[0, number % self.state.events.shape[1]] = (
            number,
            self.state.tick[0],
            EVENT_TYPES.index(event),
            slot,
            by,
            value,
        )
        self.state.event_count[0] += 1

    def load_level(self, level: Level) -> None:
        """Replaces the map and the agents. Seated players come along, alive."""
        state = self.state
        state.environment[0], state.tiles[0] = level.environment, level.tiles
        state.shot_kind[0] = state.prop_kind[0] = NONE
        state.present[0] = state.health[0] = state.wait[0] = 0
        state.start[0] = state.home[0, : state.first_agent] = to_fixed(level.start)
        state.kind[0, state.first_agent :], state.home[0, state.first_agent :] = level.kinds, to_fixed(level.posts)
        for slot in np.flatnonzero(state.kind[0] != NONE).tolist():
            self.spawn(slot)

    def spawn(self, slot: int) -> None:
        """Brings the slot's kind to life at its home."""
        self.place(slot, complex(to_tiles(self.state.home[0, slot])))
        self.enliven(slot)

    def enliven(self, slot: int) -> None:
        """Brings the slot's kind to life where it is, under a new id."""
        state, kind = self.state, self.state.kind[0, slot]
        state.id[0, slot] = state.next_id[0]
        state.next_id[0] += 1
        state.present[0, slot] = True
        state.health[0, slot] = self.tables.health[kind]
        state.hurt_age[0, slot] = LONG_AGO
        state.action[0, slot] = NONE
        facing = self.tables.spec.kinds[kind].facing
        state.facing[0, slot] = self.tables.facing_of(1 + 1j) if facing is None else facing
        for field in ("mode", "mode_age", "action_age", "cooldown", "past_modes", "wait", "move", "aim", "buttons"):
            getattr(state, field)[0, slot] = 0
        self.log_event("spawn", slot, value=kind)
        self.fire("spawn", kind, self.context_of(slot))

    def place(self, slot: int, near: complex) -> None:
        self.state.position[0, slot] = to_fixed(free_spot(self.tables, self.state, slot, near))
        self.state.past_steps[0, slot] = 0

    def wound(self, slot: int, amount: int, by: int = NONE) -> None:
        state = self.state
        if slot == NONE or not state.present[0, slot]:
            return
        amount = min(amount, state.health[0, slot])
        state.health[0, slot] -= amount
        state.hurt_age[0, slot] = 0
        self.log_event("hit", slot, by, amount)
        if state.health[0, slot] == 0:
            kind = state.kind[0, slot]
            state.present[0, slot], state.action[0, slot] = False, NONE
            state.wait[0, slot] = self.tables.respawn[kind]
            self.log_event("death", slot, by, kind)
            self.fire("death", kind, self.context_of(slot))

    def _heal(self, slot: int, amount: int, by: int) -> None:
        if slot != NONE and self.state.present[0, slot]:
            amount = min(amount, self.tables.health[self.state.kind[0, slot]] - self.state.health[0, slot])
            self.state.health[0, slot] += amount
            self.log_event("heal", slot, by, amount)

    def shoot(self, kind: int, context: EventContext) -> int:
        """Returns the shot's slot. If every slot is taken, the oldest shot is replaced."""
        state = self.state
        slot = int(np.argmax(np.where(state.shot_kind[0] == NONE, LONG_AGO, state.shot_age[0])))
        state.shot_kind[0, slot] = kind
        state.shot_owner[0, slot], state.shot_team[0, slot] = context.actor, context.team
        state.shot_position[0, slot], state.shot_heading[0, slot] = to_fixed(context.point), context.heading
        state.shot_age[0, slot] = state.shot_struck[0, slot] = 0
        return slot

    def _spawn_prop(self, kind: int, context: EventContext) -> None:
        state, tables = self.state, self.tables
        slots = slice(0, LASTING_PROPS) if tables.prop_lasting[kind] else slice(LASTING_PROPS, None)
        kinds = state.prop_kind[0, slots]
        # The oldest is replaced, except that a portal outlasts any number of corpses.
        permanent = tables.prop_timelines.loop[kinds] | (tables.prop_becomes[kinds] != NONE)
        age = np.where(permanent, -1, state.prop_age[0, slots])
        prop = 0, slots.start + np.where(kinds == NONE, LONG_AGO, age).argmax()
        state.prop_kind[prop], state.prop_position[prop], state.prop_age[prop] = kind, to_fixed(context.point), 0
        state.prop_facing[prop] = tables.facing_of(context.heading, tables.look_facings[tables.prop_look[kind]])
        if tables.prop_lasting[kind]:
            self.log_event("appear", by=context.actor, value=kind)

    def _travel(self, by: int) -> None:
        self.state.stage[0] += 1
        environment = (self.state.environment[0] + 1) % len(self.tables.spec.environments)
        self.load_level(pick_level(self.levels, environment, self.state.seed[0], self.state.stage[0]))
        self.log_event("portal", by=by, value=environment)
