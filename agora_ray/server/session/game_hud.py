"""Describes a game that is learned whole to a page: the world once, and then a `state` message with each update."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from agora_ray.server.session.hud import MAX_ENTITIES, RECENT_EVENTS, RECENT_TICKS, describe_events, describe_map
from agora_ray.world.entities.engine import PAUSE_SECONDS
from agora_ray.world.entities.scenes import attributes_of, camera_in, map_colours, map_of
from agora_ray.world.entities.schema import ANGLE, HEALTH
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState
from agora_ray.world.state import NONE, SEATS

_DIRECTIONS = {"four": 4, "eight": 8}


def describe_game(spec: EntitySpec) -> dict[str, Any]:
    """The keys of `GET /v1/world` that differ between the two kinds of world."""
    game = spec.game
    abilities = [{"button": button, "name": button, "cooldown": 0, "range": 0} for button in spec.buttons]
    kinds = [
        {
            "name": kind.name,
            "health": float(spec.full_health[index]),
            "has_health": spec.observed[index].health is not None,
            "tank": kind.steering == "tank",
            "directions": _DIRECTIONS.get(kind.steering, 0),
            "aims": kind.aims,
            "abilities": abilities,
        }
        for index, kind in enumerate(spec.kinds)
        if kind.name in spec.playable
    ]
    return {
        "kinds": kinds,
        "map": {
            "size": max(spec.map_shape[1:]),
            "grid": spec.step_ticks > 1 and bool(game.tiles),
            "projection": (_projection(spec) * game.tile).tolist(),
            "tiles": [{"name": name, "colour": colour, "half": 0.5 * wall} for name, colour, wall in map_colours(spec)],
        },
        "camera": game.camera and [along / game.tile for along in game.camera],
        "learned_rules": True,
        "players_return": spec.players_return,
    }


def _projection(spec: EntitySpec) -> np.ndarray:
    return spec.schema.projection * np.divide(spec.view, spec.game.frame)


def describe_game_view(
    spec: EntitySpec, ticks: EntityState, seat: int, names: Mapping[int, str], heights: Mapping[int, int] = {}
) -> dict[str, Any]:
    """Describes the last of one update's `ticks`. Positions are in tiles, as a rule world's are.

    A kind that is not among `heights` is as tall as its box.
    """
    last, schema = len(ticks) - 1, spec.schema
    tick, kind, values = int(ticks.tick[last]), ticks.kind[last], ticks.values[last].astype(float)
    screen = (values[:, :2] - camera_in(spec, ticks, last, seat)) @ _projection(spec) + np.divide(spec.view, 2)
    places = values[:, :2] / spec.game.tile
    has_health = np.array([*(each.health is not None for each in spec.observed), False])[kind]
    shares = np.where(has_health, np.clip(values[:, HEALTH] / spec.full_health[kind], 0, 1), kind != NONE)
    health = shares.round(3).tolist()
    seen = np.flatnonzero((kind != NONE) & ((screen > 0) & (screen < spec.view)).all(1))
    nearest = np.lexsort((np.abs(screen[seen] - screen[seat]).sum(1), ~has_health[seen], seen >= SEATS))
    events = ticks.events_since(int(ticks.event_count[last]) - RECENT_EVENTS, last)

    def kind_of(slot: int) -> int:
        """A seat whose body has gone keeps that body's kind."""
        return int(ticks.last_kinds[last, slot]) if kind[slot] == NONE else int(kind[slot])

    def shown(carrier: int, own: np.ndarray) -> dict[str, float]:
        attributes = attributes_of(schema.carried[carrier], own.tolist())
        return {name: value for name, value in attributes.items() if name not in spec.game.hidden}

    def status(slot: int) -> dict[str, Any]:
        attributes = shown(kind_of(slot), values[slot])
        alive, name = bool(kind[slot] != NONE), spec.kinds[kind_of(slot)].name
        return {"seat": slot, "kind": name, "alive": alive, "health": health[slot], "attributes": attributes}

    def entity(slot: int) -> dict[str, Any]:
        own = spec.kinds[kind[slot]]
        height = (own.anchor[1] if own.anchor else own.size[1] / 2) * spec.view[1] / spec.game.frame[1]
        return {
            "slot": slot,
            "id": int(ticks.id[last, slot]),
            "kind": own.name,
            "role": own.role,
            "friendly": own.team == spec.kinds[kind_of(seat)].team,
            "health": health[slot],
            "screen": np.rint(screen[slot]).astype(int).tolist(),
            "height": heights.get(int(kind[slot]), round(height)),
        }

    def nearest_foe() -> dict[str, Any] | None:
        if not len(foes := np.flatnonzero(np.isin(kind, spec.foes))):
            return None
        foe = foes[np.hypot(*(places[foes] - places[seat]).T).argmin()]
        apart = places[foe] - places[seat]
        return {
            "name": spec.kinds[kind[foe]].name,
            "direction": spec.to_screen(apart).round(3).tolist(),
            "distance": round(float(np.hypot(*apart)), 1),
            "position": places[foe].round(1).tolist(),
            "health": health[foe],
            "points": float(spec.full_health[kind[foe]]),
            "left": len(foes),
        }

    angle = np.radians(values[seat, ANGLE])
    waited = int(ticks.waited[last]) * 2 / spec.tick_rate
    return {
        "tick": tick,
        "environment": spec.name,
        "stage": int(ticks.stage[last]),
        "map": describe_map(map_of(spec, ticks.tiles[last]), tick, complex(*places[seat])) if spec.tiles else None,
        "you": {
            **status(seat),
            "position": places[seat].round(3).tolist(),
            "screen": np.rint(screen[seat]).astype(int).tolist(),
            "facing": spec.to_screen((np.cos(angle), np.sin(angle))).round(2).tolist(),
            "cooldowns": dict.fromkeys(spec.buttons, 0),
            "respawn": 0,
        },
        "party": [
            status(slot) | {"name": name, "position": places[slot].round(1).tolist()}
            for slot, name in sorted(names.items())
        ],
        "entities": list(map(entity, sorted(seen[nearest[:MAX_ENTITIES]].tolist()))),
        "agents": int((kind[SEATS:] != NONE).sum()),
        "goal": nearest_foe(),
        "events": describe_events(events[events["tick"] > tick - RECENT_TICKS]),
        "attributes": shown(-1, ticks.rows["values"][last, -1]),
        "next_game": round(max(PAUSE_SECONDS - waited, 0), 1) if ticks.over[last] else None,
    }
