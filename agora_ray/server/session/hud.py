"""Builds the `state` message: what a page needs to draw the HUD over one seat's video."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from agora_ray.world.state import EVENT_TYPES, NONE, State, to_tiles
from agora_ray.world.view import TICKS_PER_UPDATE, Camera

RECENT_TICKS = 20  # An event is repeated for this long, since messages may be lost.
RECENT_EVENTS = 12
MAX_ENTITIES = 24  # In a message.
MAP_SLICE = 53  # Tiles in each message. A prime, so that the slices cover a map even if every nth message is lost.
LARGE_MAP = 30  # Tiles to a side. From here on even longer slices repeat slowly, so nearby tiles go in every message.
LARGE_SLICE, NEAR = 211, 12
_MARGIN = 16  # The spec's pixels beyond the view's edge at which part of a body may still show.


def describe_events(events: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"number": number, "tick": tick, "type": EVENT_TYPES[kind], "slot": slot, "by": by, "value": value}
        for number, tick, kind, slot, by, value in events.tolist()
    ]


def describe_map(tiles: np.ndarray, tick: int, point: complex) -> dict[str, Any]:
    """Each update has the next slice of the rows laid end to end, and the last wraps round to the first."""
    length = MAP_SLICE if len(tiles) < LARGE_MAP else LARGE_SLICE
    start = tick // TICKS_PER_UPDATE * length % tiles.size
    message = {"start": start, "tiles": _base64(tiles.take(np.arange(start, start + length), mode="wrap"))}
    if len(tiles) >= LARGE_MAP:
        x, y = (min(max(round(along) - NEAR // 2, 0), len(tiles) - NEAR) for along in (point.real, point.imag))
        message["near"] = {"corner": [x, y], "tiles": _base64(tiles[y : y + NEAR, x : x + NEAR])}
    return message


def _base64(tiles: np.ndarray) -> str:
    return base64.b64encode(tiles.tobytes()).decode()


def _cause_of_death(camera: Camera, ticks: State, seat: int) -> str | None:
    """The killer's kind, or else the tile underfoot if that hurts. None once the event has left the ring."""
    spec, events = camera.spec, ticks.events_since(0, len(ticks) - 1)
    deaths = events[(events["type"] == EVENT_TYPES.index("death")) & (events["slot"] == seat)]
    if not len(deaths):
        return None
    if (by := int(deaths["by"][-1])) not in (NONE, seat) and ticks.kind[-1, by] != NONE:
        return spec.kinds[ticks.kind[-1, by]].name
    point = complex(to_tiles(ticks.position[-1, seat]))
    tile = spec.tiles[ticks.tiles[-1][tuple(np.clip([int(point.imag), int(point.real)], 0, spec.map_size - 1))]].name
    return tile if any(rule.on == "stand" and rule.subject == tile for rule in spec.rules) else None


def describe_view(camera: Camera, ticks: State, seat: int, names: Mapping[int, str]) -> dict[str, Any]:
    """Describes the last of one update's `ticks`."""
    spec, tables, viewport = camera.spec, camera.tables, camera.viewport
    last = len(ticks) - 1
    tick = int(ticks.tick[last])
    kind, alive, points = ticks.kind[last], ticks.present[last], to_tiles(ticks.position[last])  # Each by slot.
    feet = camera.project(points) - camera.origin(ticks, last, seat)
    height, margin = tables.look_anchor[tables.kind_look[kind], 1] * viewport.zoom, _MARGIN * viewport.zoom
    x, y = feet.T
    seen = alive & (x > -margin) & (x < viewport.size[0] + margin) & (y > -margin) & (y - height < viewport.size[1])
    friendly = tables.team[kind] == tables.team[kind[seat]]

    health = (ticks.health[last] / tables.health[kind]).round(4).tolist()
    screen, heights = feet.tolist(), np.rint(height).astype(int).tolist()
    kinds = [spec.kinds[index] for index in kind.tolist()]
    cooldowns = zip(spec.buttons, kinds[seat].abilities, ticks.cooldown[last, seat].tolist(), strict=False)
    shown = np.flatnonzero(seen)
    if len(shown) > MAX_ENTITIES:
        shown = np.sort(shown[np.argsort(np.abs(points[shown] - points[seat]), kind="stable")[:MAX_ENTITIES]])
    events = ticks.events_since(0, last)
    events = events[events["tick"] > tick - RECENT_TICKS]
    # In a crowd, the player's own come first, and then those in sight.
    if len(events) > RECENT_EVENTS:
        in_sight = (events["slot"][:, None] == shown).any(1) | (events["slot"] == NONE)
        rank = 2 * ((events["slot"] == seat) | (events["by"] == seat)) + in_sight
        events = events[np.sort(np.argsort(rank, kind="stable")[-RECENT_EVENTS:])]
    facing = tables.facing_direction[ticks.facing[last, seat]]

    def status(slot: int) -> dict[str, Any]:
        return {"seat": slot, "kind": kinds[slot].name, "alive": bool(alive[slot]), "health": health[slot]}

    def rounded(point: complex, digits: int = 1) -> list[float]:
        return [round(float(point.real), digits), round(float(point.imag), digits)]

    def heading(name: str, point: complex) -> dict[str, Any]:
        apart = complex(point - points[seat])
        direction = spec.to_screen((apart.real, apart.imag)).round(3).tolist()
        return {"name": name, "direction": direction, "distance": round(abs(apart), 1), "position": rounded(point)}

    goal = None
    exits = np.flatnonzero(tables.prop_reach[ticks.prop_kind[last]] > 0)
    bosses = np.flatnonzero(alive & ~friendly & (kind != NONE) & (tables.respawn[kind] == 0))
    if len(exits):
        prop = last, exits[0]
        goal = heading(spec.props[ticks.prop_kind[prop]].name, complex(to_tiles(ticks.prop_position[prop])))
    elif len(bosses):
        boss = bosses[np.abs(points[bosses] - points[seat]).argmin()]
        goal = heading(kinds[boss].name, points[boss]) | {"health": health[boss], "points": kinds[boss].health}

    return {
        "tick": tick,
        "environment": spec.environments[ticks.environment[last]],
        "stage": int(ticks.stage[last]),
        "map": describe_map(ticks.tiles[last], tick, complex(points[seat])),
        "you": {
            **status(seat),
            "position": rounded(points[seat], 3),
            "screen": screen[seat],
            "facing": spec.to_screen((facing.real, facing.imag)).round(2).tolist(),
            "cooldowns": {button: round(left / max(ability.cooldown, 1), 2) for button, ability, left in cooldowns},
            "cause": None if alive[seat] else _cause_of_death(camera, ticks, seat),
            "respawn": round(int(ticks.wait[last, seat]) / spec.step_rate, 1),
        },
        "party": [
            status(slot) | {"name": name, "position": rounded(points[slot])} for slot, name in sorted(names.items())
        ],
        "entities": [
            {
                "slot": slot,
                "id": int(ticks.id[last, slot]),
                "kind": kinds[slot].name,
                "role": kinds[slot].role,
                "friendly": bool(friendly[slot]),
                "health": health[slot],
                "screen": screen[slot],
                "height": heights[slot],
            }
            for slot in shown.tolist()
        ],
        "agents": int(alive[spec.seats :].sum()),
        "goal": goal,
        "events": describe_events(events),
    }
