"""Cinderkeep as a `Game`, and the first tick of each of its five kinds of recorded episode."""

from dataclasses import replace
from functools import partial

import numpy as np

from agora_ray.games.cinderkeep import art, experts, physics, players
from agora_ray.games.cinderkeep.layouts import COMPANIONS, centres_of, make_level
from agora_ray.games.cinderkeep.lighting import Lighting
from agora_ray.games.cinderkeep.routes import steps_to
from agora_ray.games.cinderkeep.spec import COMPANION, CORPSE_TICKS, MONSTER, SPEC
from agora_ray.games.drawing import SpriteDrawer
from agora_ray.world.rules import Rules
from agora_ray.world.state import LASTING_PROPS, NONE, State, to_fixed, to_tiles
from agora_ray.world.view import CameraTarget, Viewport

VIEWPORT = Viewport((640, 480), art.ZOOM)
# Agora-2's corpus, in thousands of segments. The portal joins it in the second phase.
_CORPUS = {"combat": 1200, "abilities": 2016, "corpses": 504, "movement": 512, "portal": 100.8}


class Cinderkeep:
    spec = SPEC

    def __init__(self) -> None:
        self.segments = {"combat": 0.36, "abilities": 0.3, "corpses": 0.12, "movement": 0.12, "portal": 0.1}
        self.curriculum = (_CORPUS | {"portal": 0}, _CORPUS)
        self.experts = {MONSTER: experts.monster, COMPANION: experts.companion}
        self.level = partial(make_level, size=self.spec.map_size, armies=3 if self.spec.large else 1)
        self.stage, self.play = _set_up, players.play
        self.physics, self.viewport = physics.resolve, VIEWPORT
        self._drawer = SpriteDrawer(self.spec, VIEWPORT, art.sprite)
        self._lighting, self.picture = Lighting(self._drawer.camera), self._drawer.picture

    def draw(self, states: State, row: int, target: CameraTarget) -> np.ndarray:
        origin = self._drawer.camera.origin(states, row, target)
        return self._lighting.apply(self._drawer.draw(states, row, target), states, row, origin)


class LargeCinderkeep(Cinderkeep):
    """Its maps have as much ground for each of 64 bodies as the usual ones have for each of 20."""

    spec = replace(SPEC, map_size=44, large=True)


def _set_up(rules: Rules, state: State, segment: str, rng: np.random.Generator, stratum: int) -> None:
    mutator, tiles = rules.editor(state), state.tiles[0]
    seats, boss = state.first_agent, state.slots - 1
    companions = np.flatnonzero(np.isin(state.kind[0], [SPEC.index("kinds", name) for name in COMPANIONS])).tolist()

    def spot(around: complex, least: int, most: int) -> complex:
        steps, centres = steps_to(tiles, around), centres_of(len(tiles))
        return complex(rng.choice(centres[(steps >= min(least, steps[steps <= most].max())) & (steps <= most)]))

    def bring(slot: int, point: complex) -> None:
        mutator.place(slot, point)
        state.home[0, slot], state.facing[0, slot] = state.position[0, slot], rng.integers(SPEC.facings)

    lair = complex(to_tiles(state.home[0, boss]))
    centre = spot(lair, 2, 3) if segment == "portal" else spot(lair, 0, len(tiles) * 5 // 2)
    state.start[0] = to_fixed(centre)
    if segment == "movement":
        rules.leave(state, slice(seats, None))
    else:
        for slot in companions:
            bring(slot, centre)

    # An episode of abilities drills one pair of class and button per seat, and the strata go through them all.
    kinds = rng.choice(SPEC.playable, seats)
    if segment == "abilities":
        state.seed[0] += (stratum - int(state.seed[0])) % len(SPEC.buttons)
        kinds[:] = SPEC.playable[stratum // len(SPEC.buttons) % len(SPEC.playable)]
    for seat in range(seats if segment == "combat" else rng.integers(1, seats + 1)):
        rules.join(state, seat, str(kinds[seat]))

    monsters = rng.permutation(np.arange(companions[-1] + 1, boss))
    if segment in ("combat", "abilities"):
        for slot in monsters[: None if segment == "combat" else rng.integers(3, 9)]:
            bring(slot, spot(centre, 2, 6))
        if rng.random() < 0.45:
            bring(boss, spot(centre, 3, 5))
    elif segment == "corpses":
        for slot in rng.permutation([*companions, *monsters])[: rng.integers(6, 14)]:
            bring(slot, spot(centre, 0, 4))
            mutator.wound(slot, state.health[0, slot])
        state.prop_age[0, :LASTING_PROPS] = rng.integers(CORPSE_TICKS, size=LASTING_PROPS)
    elif segment == "portal":
        state.health[0, boss] = rng.integers(30, 160)
    # Some start close to death, so that players' falls and respawns are recorded too.
    for seat in np.flatnonzero(state.present[0, :seats] & (rng.random(seats) < 0.3)).tolist():
        state.health[0, seat] = rng.integers(1, 25)
    state.prop_kind[0, LASTING_PROPS:] = NONE
