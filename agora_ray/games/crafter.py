"""Crafter, by Danijar Hafner, with its needs, its inventory and all of its actions."""

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import crafter
import numpy as np

from agora_ray.adapter import Bot, Controls, Entity, Kind, Mode, Scene, Spec, Tile

_SIDE, _GRID = 48, (11, 9)  # Of a tile in pixels, and of a frame in tiles.
_SIZE = (_SIDE, _SIDE)
_MOVES = {(-1, 0): "move_left", (1, 0): "move_right", (0, -1): "move_up", (0, 1): "move_down"}
_BUTTONS = tuple(name for name in crafter.constants.actions if name != "noop" and name not in _MOVES.values())
_ITEMS = tuple(name for name in crafter.constants.items if name != "health")
_COUNTERS = {  # By kind, an attribute's name and the game's.
    "player": {"hunger": "_hunger", "thirst": "_thirst", "fatigue": "_fatigue", "recovery": "_recover"},
    "zombie": {"wait": "cooldown"},
    "skeleton": {"wait": "reload"},
}
_TILES = tuple(crafter.constants.materials)


def gatherer(scene: Scene, player: Hashable) -> Controls:
    """Walks to what it lacks, takes it, and makes a table and a pickaxe."""
    me = next(each for each in scene.entities if each.id == player)
    has, tiles, here = me.attributes, np.asarray(scene.tiles), complex(int(me.x), int(me.y))
    near = tiles[max(int(me.y) - 1, 0) : int(me.y) + 2, max(int(me.x) - 1, 0) : int(me.x) + 2]
    if not has["wood_pickaxe"] and has["wood"] and _TILES.index("table") in near:
        return Controls(buttons=("make_wood_pickaxe",))
    facing = complex(np.exp(1j * math.radians(me.angle or 0)).round())
    ahead = _TILES[tiles[int((here + facing).imag) % len(tiles), int((here + facing).real) % len(tiles)]]
    if not has["wood_pickaxe"] and has["wood"] > 2 and ahead == "grass":
        return Controls(buttons=("place_table",))
    wanted = "water" if has["drink"] < 5 else "stone" if has["wood_pickaxe"] else "tree"
    places = list(np.argwhere(tiles == _TILES.index(wanted)) @ (1j, 1))
    prey = ("zombie", "cow") if has["food"] < 6 else ("zombie",)
    places += [complex(int(each.x), int(each.y)) for each in scene.entities if each.kind in prey]
    gap = places[np.abs(np.array(places) - here).argmin()] - here if places else 1
    way = complex(np.sign(gap.real), 0) if abs(gap.real) > abs(gap.imag) else complex(0, np.sign(gap.imag))
    blocked = way == facing and (abs(gap) == 1 or ahead not in crafter.constants.walkable)
    return Controls(buttons=("do",)) if blocked else Controls((way.real, way.imag))


class Crafter:
    spec = Spec(
        name="Crafter",
        frame=(_GRID[0] * _SIDE, _GRID[1] * _SIDE),
        tick_rate=5,
        projection=((_SIDE, 0), (0, _SIDE)),
        day=300,
        buttons=_BUTTONS,
        kinds=(
            Kind(
                "player",
                _SIZE,
                "player",
                facings=4,
                steering="four",
                modes=(Mode("awake"), Mode("asleep")),
                attributes=(*_ITEMS, *_COUNTERS["player"]),
            ),
            *(
                Kind(name, _SIZE, attributes=(*_COUNTERS.get(name, ()),))
                for name in ("cow", "zombie", "skeleton", "plant")
            ),
            Kind("arrow", _SIZE, facings=4),
        ),
        tiles=tuple(map(Tile, _TILES)),
        hidden=(*_COUNTERS["player"],),
    )
    bots: ClassVar[dict[str, Bot]] = {"gatherer": gatherer}

    def reset(self, seed: int) -> None:
        self._env: Any = crafter.Env(seed=seed)
        self._env._obs = lambda: None  # Each step would draw a frame.
        self._env.reset()
        balance = self._env._balance_chunk  # It picks from a set, whose order differs from run to run.
        self._env._balance_chunk = lambda chunk, things: balance(chunk, sorted(things, key=lambda each: [*each.pos]))
        self._world, self._player = self._env._world, self._env._player
        self._view = crafter.engine.LocalView(self._world, self._env._textures, _GRID)
        self._numbers = itertools.count()

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        (held,) = controls.values()
        pressed = [name for name in _BUTTONS if name in held.buttons]
        action = pressed[0] if pressed else _MOVES.get((round(held.move[0]), round(held.move[1])), "noop")
        self._env.step(self._env.action_names.index(action))

    def scene(self) -> Scene:
        entities = []
        for thing in self._world.objects:
            kind, (x, y) = type(thing).__name__.lower(), thing.pos.tolist()
            angle = math.degrees(math.atan2(*thing.facing[::-1])) if kind in ("player", "arrow") else None
            mode = "asleep" if getattr(thing, "sleeping", False) else None
            health = None if kind == "arrow" else thing.health
            items = {name: thing.inventory[name] for name in _ITEMS} if kind == "player" else {}
            items |= {name: getattr(thing, own) for name, own in _COUNTERS.get(kind, {}).items()}
            number = vars(thing).setdefault("number", next(self._numbers))
            entities.append(Entity(number, kind, x + 0.5, y + 0.5, angle, mode, health, items))
        return Scene(entities, self._world._mat_map.T.astype(int) - 1)

    def frame(self, player: Hashable) -> np.ndarray:
        # The night's grain would otherwise use up the world's random numbers, and change what happens next.
        state = self._world.random.get_state()
        picture = self._view(self._player, _SIZE).astype(np.uint8).transpose(1, 0, 2)
        self._world.random.set_state(state)
        return picture
