"""Reads either kind of world as one table of entities, and as an adapter's spec and scenes."""

from collections.abc import Hashable
from functools import cache
from typing import NamedTuple

import numpy as np

from agora_ray import adapter
from agora_ray.world.entities import scenes as entity_scenes
from agora_ray.world.entities.schema import HEALTH
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import NONE, UNIT, State, to_tiles
from agora_ray.world.tables import tables
from agora_ray.world.view import CHEST, FORMAT_1_VIEWPORT, Viewport
from agora_ray.world.worlds import AnySpec, AnyState

_STEERING = {4: "four", 8: "eight"}


class EntityTable(NamedTuple):
    """[worlds, slots, ...]"""

    position: np.ndarray  # In tiles, or a learned game's own units.
    health: np.ndarray  # From 0 to 1.
    team: np.ndarray


def entity_table(spec: AnySpec, state: AnyState) -> EntityTable:
    team = np.array([*(kind.team for kind in spec.kinds), NONE])[state.kind]
    if isinstance(spec, WorldSpec):
        return EntityTable(state.position / UNIT, state.health / tables(spec).health[state.kind], team)
    health = np.minimum(state.values[..., HEALTH] / spec.full_health[state.kind], 1) * state.present
    return EntityTable(state.values[..., :2].astype(float), health, team)


@cache
def game_of(spec: AnySpec, viewport: Viewport = FORMAT_1_VIEWPORT) -> adapter.Spec:
    """A world with rule tables is in tiles, and at the size of the viewport."""
    if isinstance(spec, EntitySpec):
        return spec.game
    looks = {look.name: look for look in spec.looks}

    def zoomed(pair: tuple[int, int]) -> tuple[int, int]:
        return round(pair[0] * viewport.zoom), round(pair[1] * viewport.zoom)

    def kind_of(name: str, look: str, role: str, **more: object) -> adapter.Kind:
        box = looks[look]
        return adapter.Kind(name, zoomed(box.size), role, anchor=zoomed(box.anchor), facings=box.facings, **more)  # type: ignore[arg-type]

    kinds = []
    for kind in spec.kinds:
        timed = zip(spec.modes, kind.animations, strict=True)
        modes = tuple(adapter.Mode(name, len(each.frames), each.ticks[0], each.loop) for name, each in timed)
        steering = "tank" if kind.tank else _STEERING.get(kind.directions, "free")
        traits = {"team": kind.team, "modes": modes, "steering": steering, "aims": kind.aims, "health": kind.health}
        kinds.append(kind_of(kind.name, kind.look, kind.role, **traits))
    kinds += [kind_of(shot.name, shot.look, "projectile") for shot in spec.shots if shot.look]
    first = spec.tiles[0]
    tiles = tuple(
        adapter.Tile(
            tile.name,
            size=zoomed(looks[tile.cover].size) if tile.cover and not tile.period else None,
            colour=tile.colour,
        )
        for tile in spec.tiles
    )
    return adapter.Spec(
        spec.name,
        viewport.size,
        tuple(kinds),
        spec.step_rate,
        spec.buttons,
        tiles=() if first.painted else tiles,
        bounds=spec.bounds,
        camera=spec.camera,
        projection=(zoomed(spec.projection[0]), zoomed(spec.projection[1])),
        day=first.period * looks[first.cover].frames // spec.step_ticks if first.cover and first.period else 0,
    )


def scene_of(spec: AnySpec, state: AnyState) -> adapter.Scene:
    """Of a single world."""
    if isinstance(state, EntityState):
        assert isinstance(spec, EntitySpec)
        return entity_scenes.scene_of(spec, state)
    assert isinstance(spec, WorldSpec)
    return _rule_scene(spec, state)


def _rule_scene(spec: WorldSpec, state: State) -> adapter.Scene:
    lift = np.array([0, -CHEST]) @ tables(spec).unprojection
    entities, cameras = [], dict[Hashable, adapter.Point]()
    for slot in np.flatnonzero(state.present[0]).tolist():
        key, place = int(state.id[0, slot]), complex(to_tiles(state.position[0, slot]))
        angle, mode = int(state.facing[0, slot]) * 360 / spec.facings, spec.modes[state.mode[0, slot]]
        kind, health = spec.kinds[state.kind[0, slot]].name, int(state.health[0, slot])
        entities.append(adapter.Entity(key, kind, place.real, place.imag, angle, mode, health))
        if slot < state.first_agent and not spec.camera:
            cameras[key] = place.real + lift[0], place.imag + lift[1]
    for slot in np.flatnonzero(state.shot_kind[0] != NONE).tolist():
        if (shot := spec.shots[state.shot_kind[0, slot]]).look:
            place, angle = (
                complex(to_tiles(state.shot_position[0, slot])),
                np.angle(state.shot_heading[0, slot], deg=True),
            )
            fired = int(state.tick[0]) // spec.step_ticks - int(state.shot_age[0, slot])
            entities.append(adapter.Entity((slot, fired), shot.name, place.real, place.imag, float(angle)))
    return adapter.Scene(entities, state.tiles[0].copy() if game_of(spec).tiles else None, cameras)
