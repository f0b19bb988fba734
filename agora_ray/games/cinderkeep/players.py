"""Scripted players. No policy imitates them, so they may read the whole state."""

import cmath
from collections.abc import Sequence

import numpy as np

from agora_ray.games.cinderkeep.routes import waypoint
from agora_ray.games.cinderkeep.spec import HORDE, SPEC
from agora_ray.world.geometry import occlusion
from agora_ray.world.observation import DECIDE_EVERY
from agora_ray.world.rng import Purpose, draw
from agora_ray.world.state import LASTING_PROPS, NONE, State, to_tiles
from agora_ray.world.tables import tables

TABLES = tables(SPEC)
_KEYS = [SPEC.from_screen(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
_PERIOD_TICKS = 20  # How long a player keeps to one random choice of behaviour.
# The distance to keep from a foe, and the distances within which each button is worth pressing.
_STYLES = {"knight": (0.5, (1.1, 1.2, 2.0)), "ranger": (1.7, (3.0, 2.2, 2.1)), "mage": (1.5, (2.8, 1.6, 1.4))}
# The share of time spent roaming as a person at a keyboard does, into walls and all.
_ROAMING = {"combat": 0.25, "abilities": 0.3, "corpses": 0.3, "movement": 1.0, "portal": 0.0}


def play(state: State, segments: Sequence[str]) -> None:
    for world, seat in np.argwhere(state.present[:, : state.first_agent] & (state.tick % DECIDE_EVERY == 0)[:, None]):
        body = world, seat
        state.move[body], state.aim[body], state.buttons[body] = _controls(state, world, seat, segments[world])


def _controls(state: State, world: int, seat: int, segment: str) -> tuple[complex, complex, int]:
    period = (state.tick[world] + 8 * seat) // _PERIOD_TICKS
    roam, key, angle, push, press = draw(Purpose.PLAY, state.seed[world], period, seat, np.arange(5)).tolist()
    move, aim, buttons = _pursue(state, world, seat, segment)
    if roam < _ROAMING[segment]:
        stick = cmath.rect(min(0.3 + 1.5 * push, 1), 2 * cmath.pi * angle)
        move = _KEYS[int(key * 15)] if key < 0.6 else stick
        if push >= 0.4:
            aim = 0j if push < 0.7 else stick * cmath.rect(1, 40 * press)
        buttons = int(press * 40) if press < 0.2 and segment != "movement" else buttons
    if segment == "abilities":
        buttons = 1 << (int(state.seed[world]) + seat) % len(SPEC.buttons)
    return move, aim, buttons


def _pursue(state: State, world: int, seat: int, segment: str) -> tuple[complex, complex, int]:
    """Fights what is near, and otherwise makes for the portal or the boss."""
    position, tiles = to_tiles(state.position[world]), state.tiles[world]
    here = complex(position[seat])

    def towards(goal: complex) -> complex:
        heading = waypoint(tiles, here, goal) - here
        return heading / max(abs(heading), 0.2)

    props, spots = state.prop_kind[world, :LASTING_PROPS], to_tiles(state.prop_position[world, :LASTING_PROPS])
    portals = spots[TABLES.prop_reach[props] > 0]
    if len(portals):
        return towards(portals[0]), 0j, 0
    foes = position[state.present[world] & (TABLES.team[state.kind[world]] == HORDE)]
    foe = complex(foes[np.abs(foes - here).argmin()]) if len(foes) else here + 99
    distance = abs(foe - here)
    if distance > 3:
        corpses = spots[props != NONE]
        if segment == "corpses" and len(corpses):
            return towards(corpses[(state.tick[world] // 50 + seat) % len(corpses)]), 0j, 0
        return towards(foes[-1]) if len(foes) else 0j, 0j, 0

    if occlusion(TABLES, state, np.array([world]), np.array([here]), np.array([foe]))[0] > -0.05:
        return towards(foe), foe - here, 0
    keep, reaches = _STYLES[SPEC.kinds[state.kind[world, seat]].name]
    retreat = (here - foe) / max(distance, 0.01) if distance < keep - 0.5 else 0j
    move = towards(foe) if distance > keep + 0.3 else retreat
    return move, foe - here, sum(1 << button for button, reach in enumerate(reaches) if distance < reach)
