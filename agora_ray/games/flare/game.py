"""Flare's adapter."""

import cmath
import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from agora_ray.adapter import Bot, Controls, Entity, Kind, Mode, Point, Scene, Spec, Tile
from agora_ray.games.flare import bots, mod
from agora_ray.games.flare.build import built_library
from agora_ray.games.flare.maps import place_bodies
from agora_ray.games.flare.process import FRAME, FlareProcess

_MAPS = "goblin_camp", "goblin_cave", "family_crypt"  # Of grassland, cave and dungeon.
_PARTIES = 1, 1, 2, 4
_POWERS = {"swing": mod.SWING, "fireball": mod.FIREBALL, "quake": mod.QUAKE}
_BOSS = "Krolan"
_BODY: dict[str, Any] = {"size": (128, 128), "anchor": (64, 96), "facings": 8}
_DEATHS = "die", "critdie"
_MODES = {
    "hero": ("stance", "run", "swing", "fireball", "quake", "hit"),
    **dict.fromkeys(mod.ENEMIES, ("stance", "run", "swing", "shoot", "cast", "hit")),
}
_STATUS = {"slow_ice": "slowed", "stun": "stunned"}  # By Flare's name for an effect, the attribute for its ticks.
_BEHAVIOUR = "alert", "wait", "fleeing", "awake", "turn", "flight", "rest"  # An enemy's flags and timers.
_SHOTS = {mod.FIREBALL: "fireball", 173: "mage's fireball", 165: "spear", 171: "arrow"}  # By power.
_BURSTS = {mod.QUAKE: "quake", 157: "stuck arrow", 158: "spark"}
_KINDS = (
    Kind(
        "hero",
        role="player",
        steering="eight",
        aims=True,
        modes=tuple(map(Mode, _MODES["hero"])),
        attributes=("mana", "gold", "slowed", "power", "wait"),
        **_BODY,
    ),
    *(
        Kind(name, modes=tuple(map(Mode, _MODES[name])), attributes=(*_BEHAVIOUR, "stunned"), markov=True, **_BODY)
        for name in mod.ENEMIES
    ),
    *(Kind(f"dead {name}", role="corpse", team=2, modes=tuple(map(Mode, _DEATHS)), **_BODY) for name in _MODES),
    *(Kind(name, (64, 96), "projectile", anchor=(32, 72), facings=8) for name in _SHOTS.values()),
    Kind("quake", (256, 128), "effect"),
    Kind("stuck arrow", (64, 96), "effect", anchor=(32, 72), facings=8),
    Kind("spark", (64, 96), "effect", anchor=(32, 72), modes=(Mode("0"), Mode("1"))),
    Kind("frost", (64, 128), "effect", anchor=(32, 96)),
    Kind("gold", (64, 128), "loot", anchor=(32, 112), attributes=("amount",), markov=True),
)
_BARRIERS = "wall", "pit", "hidden wall", "hidden pit"  # Flare's collision layer counts from 1.
_CREDIT = "Learned from Flare, © Clint Bellanger and others, https://flarerpg.org. Licence: CC BY-SA 3.0 or later."


class Flare:
    bots: ClassVar[dict[str, Bot]] = {"fighter": bots.fighter, "runner": bots.runner, "explorer": bots.explorer}
    maps: ClassVar[tuple[str, ...]] = _MAPS

    def __init__(self) -> None:
        library = built_library()
        self._processes = {name: FlareProcess(library, name) for name in dict.fromkeys(_MAPS + self.maps)}
        self._playing: FlareProcess | None = None
        tiles, self._numbers = [Tile(name) for name in _BARRIERS], dict[tuple[str, int], int]()
        for loaded in (self._processes[name].map for name in _MAPS):
            for number, width, height, *anchor in loaded["boxes"]:
                self._numbers[loaded["tile set"], number] = len(tiles)
                name = loaded["tile set"].rpartition("_")[2].removesuffix(".txt")
                tiles.append(Tile(f"{name} {number}", size=(width, height), anchor=(anchor[0], anchor[1])))
        self.spec = Spec(
            "Flare",
            FRAME,
            _KINDS,
            tick_rate=60,
            buttons=tuple(_POWERS),
            tiles=tuple(tiles),
            projection=((32, 16), (-32, 16)),
            seats=4,
            credit=_CREDIT,
            hidden=("power", "wait", "slowed"),
        )

    def reset(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        if self._playing:
            self._playing.ask("end")
        self._playing = self._flare = self._processes[rng.choice(self.maps)]
        loaded = self._flare.map
        number = np.vectorize(lambda tile: self._numbers.get((loaded["tile set"], tile), -1))
        barriers = np.array(loaded["collision"])
        barriers[barriers > len(_BARRIERS)] = 0  # These only mark the minimap.
        self._tiles = np.stack([number(loaded["background"]), number(loaded["object"]), barriers - 1])
        party, packs = place_bodies(barriers == 0, rng.choice(_PARTIES), rng)
        self._enemies = [*rng.choice([name for name in mod.ENEMIES if name != _BOSS], len(packs) - 1).tolist(), _BOSS]
        self._flare.ask("begin", seed)
        self._aims: dict[int, float] = {}  # By hero: that of its last power, until it turns or runs.
        for x, y in party:
            self._flare.ask("hero", x + 0.5, y + 0.5)
        for name, (x, y) in zip(self._enemies, packs, strict=True):
            self._state = self._flare.ask("enemy", mod.enemy_file(name), x + 0.5, y + 0.5)

    def step(self, controls: Mapping[Hashable, Controls]) -> None:
        words: list[float] = []
        before = self._state["heroes"]
        for hero in range(len(self._state["heroes"])):
            held = controls.get(hero, Controls())
            move, aim = map(_on_ground, (held.move, held.aim))
            direction = (round(cmath.phase(move) * 4 / math.pi + 1e-3) - 3) % 8 if math.hypot(*held.move) > 0.2 else -1
            words += [
                direction,
                next((_POWERS[name] for name in _POWERS if name in held.buttons), 0),
                aim.real,
                aim.imag,
            ]
        self._state = self._flare.ask("step", *words)
        for number, (old, new) in enumerate(zip(before, self._state["heroes"], strict=True)):
            if "target" in new and "target" not in old:
                self._aims[number] = math.degrees(cmath.phase(complex(*new["target"]) - complex(*old["place"])))
            elif "target" not in new and (new["animation"] == "run" or new["direction"] != old["direction"]):
                self._aims.pop(number, None)

    def scene(self) -> Scene:
        cameras: dict[Hashable, Point] = dict(enumerate(hero["camera"] for hero in self._state["heroes"]))
        entities = list(self._entities())
        return Scene(entities, self._tiles, cameras, over=not any(each.kind in mod.ENEMIES for each in entities))

    def frame(self, player: Hashable) -> np.ndarray:
        assert isinstance(player, int)
        return self._flare.frame(player)

    def _entities(self) -> Iterator[Entity]:
        state = self._state
        for number, hero in enumerate(state["heroes"]):
            power = [*_POWERS.values()].index(hero["power"]) + 1 if "target" in hero else 0
            attributes = {"mana": hero["mana"], "gold": hero["gold"], "slowed": 0, "power": power, "wait": hero["wait"]}
            yield from _body(number, "hero", hero, attributes, self._aims.get(number))
        for number, (name, enemy) in enumerate(zip(self._enemies, state["enemies"], strict=True)):
            if not enemy["gone"]:
                attributes = {each: enemy[each] for each in _BEHAVIOUR} | {"stunned": 0}
                yield from _body(f"enemy {number}", name, enemy, attributes)
        for each in state["hazards"]:
            key, (x, y), name = f"hazard {each['id']}", each["place"], (_SHOTS | _BURSTS)[each["power"]]
            angle = math.degrees(cmath.phase(complex(*each["step"]))) if any(each["step"]) else _degrees(each["look"])
            is_turned = each["power"] in _SHOTS or name == "stuck arrow"
            mode = str(each["look"]) if name == "spark" else None
            yield Entity(key, name, x, y, angle if is_turned else 0, mode, frame=each["frame"])
        for each in state["loot"]:
            x, y = each["place"]
            yield Entity((x, y), "gold", x, y, attributes={"amount": each["amount"]}, frame=each["frame"])


class UnseenFlare(Flare):
    """The same game on a map that `Flare` never plays, of a tile set that it does."""

    maps: ClassVar[tuple[str, ...]] = ("salted_field",)


def _on_ground(screen: Point) -> complex:
    way = complex(screen[1] + screen[0] / 2, screen[1] - screen[0] / 2)
    return way / (abs(way) or 1)


def _degrees(direction: int) -> int:
    return (135 + 45 * direction) % 360


def _body(
    key: Hashable, kind: str, body: dict[str, Any], attributes: dict[str, float], aim: float | None = None
) -> Iterator[Entity]:
    """A hero or an enemy, or its corpse, and the frost on one that is slowed."""
    (x, y), animation, frame = body["place"], body["animation"], body["frame"]
    angle: float = _degrees(body["direction"])
    for effect in body["effects"]:
        if (status := _STATUS.get(effect["name"])) in attributes:
            attributes[status] = max(attributes[status], effect["ticks"])
        if effect["name"] == "slow_ice" and "frame" in effect:
            yield Entity(f"frost on {key}", "frost", x, y, 0, frame=effect["frame"])
    if animation in _DEATHS:
        yield Entity(f"corpse of {key}", f"dead {kind}", x, y, angle, animation, frame=frame)
        return
    angle = angle if aim is None else round(aim, 2)
    if kind == "hero" and animation == "cast":
        animation = next(name for name, power in _POWERS.items() if power == body["power"])
    # One that has been killed is drawn standing for a tick more.
    yield Entity(key, kind, x, y, angle, animation, max(body["health"], 0.01), attributes, frame)
