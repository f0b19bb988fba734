"""Builds the `state` message: what a page needs to draw the HUD over one seat's video."""

import base64
from collections.abc import Iterable, Mapping
from operator import itemgetter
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


class Hud:
    """Describes the last of one update's `ticks`. What all seats share is worked out once, by slot."""

    def __init__(self, camera: Camera, ticks: State, names: Mapping[int, str]) -> None:
        spec, tables, last = camera.spec, camera.tables, len(ticks) - 1
        self._camera, self._ticks, self._tick = camera, ticks, int(ticks.tick[last])
        kind, points = ticks.kind[last], to_tiles(ticks.position[last])
        self._points, self._feet = points.tolist(), camera.project(points)
        self._kinds, self._teams = [spec.kinds[index] for index in kind.tolist()], tables.team[kind].tolist()
        self._alive, self._ids = ticks.present[last].tolist(), ticks.id[last].tolist()
        self._health = (ticks.health[last] / tables.health[kind]).round(4).tolist()
        self._heights = (tables.look_anchor[tables.kind_look[kind], 1] * camera.viewport.zoom).tolist()
        self._bosses = np.flatnonzero(ticks.present[last] & (kind != NONE) & (tables.respawn[kind] == 0)).tolist()
        self._exits = np.flatnonzero(tables.prop_reach[ticks.prop_kind[last]] > 0).tolist()
        events = ticks.events_since(0, last)
        self._events = describe_events(events[events["tick"] > self._tick - RECENT_TICKS])
        self._party = [
            self._status(slot) | {"name": name, "position": _rounded(self._points[slot])}
            for slot, name in sorted(names.items())
        ]

    def describe(self, seat: int) -> dict[str, Any]:
        camera, ticks, spec = self._camera, self._ticks, self._camera.spec
        screen = (self._feet - camera.origin(ticks, -1, seat)).tolist()
        shown, facing = self._in_sight(seat, screen), camera.tables.facing_direction[ticks.facing[-1, seat]]
        cooldowns = zip(spec.buttons, self._kinds[seat].abilities, ticks.cooldown[-1, seat].tolist(), strict=False)
        return {
            "tick": self._tick,
            "environment": spec.environments[ticks.environment[-1]],
            "stage": int(ticks.stage[-1]),
            "map": describe_map(ticks.tiles[-1], self._tick, self._points[seat]),
            "you": {
                **self._status(seat),
                "position": _rounded(self._points[seat], 3),
                "screen": screen[seat],
                "facing": spec.to_screen((facing.real, facing.imag)).round(2).tolist(),
                "cooldowns": {button: round(left / max(ability.cooldown, 1), 2) for button, ability, left in cooldowns},
                "cause": None if self._alive[seat] else _cause_of_death(camera, ticks, seat),
                "respawn": round(int(ticks.wait[-1, seat]) / spec.step_rate, 1),
            },
            "party": self._party,
            "entities": [
                {
                    "slot": slot,
                    "id": self._ids[slot],
                    "kind": self._kinds[slot].name,
                    "role": self._kinds[slot].role,
                    "friendly": self._teams[slot] == self._teams[seat],
                    "health": self._health[slot],
                    "screen": screen[slot],
                    "height": round(self._heights[slot]),
                }
                for slot in shown
            ],
            "agents": sum(self._alive[spec.seats :]),
            "goal": self._goal(seat),
            "events": self._events_for(seat, shown),
        }

    def _status(self, slot: int) -> dict[str, Any]:
        return {"seat": slot, "kind": self._kinds[slot].name, "alive": self._alive[slot], "health": self._health[slot]}

    def _nearest_first(self, seat: int, slots: Iterable[int]) -> list[int]:
        return sorted(slots, key=lambda slot: abs(self._points[slot] - self._points[seat]))

    def _in_sight(self, seat: int, screen: list[list[int]]) -> list[int]:
        (width, height), margin = self._camera.viewport.size, _MARGIN * self._camera.viewport.zoom
        seen = (
            slot
            for slot, (x, y) in enumerate(screen)
            if self._alive[slot] and -margin < x < width + margin and -margin < y < height + self._heights[slot]
        )
        return sorted(self._nearest_first(seat, seen)[:MAX_ENTITIES])

    def _events_for(self, seat: int, shown: list[int]) -> list[dict[str, Any]]:
        """In a crowd, the player's own come first, and then those in sight."""
        ranked = sorted(
            self._events, key=lambda each: (seat in (each["slot"], each["by"]), each["slot"] in (*shown, NONE))
        )
        return sorted(ranked[-RECENT_EVENTS:], key=itemgetter("number"))

    def _goal(self, seat: int) -> dict[str, Any] | None:
        """The way out, or else the nearest foe that does not respawn."""
        spec, ticks = self._camera.spec, self._ticks
        goal: dict[str, Any]
        if self._exits:
            prop = -1, self._exits[0]
            point, goal = complex(to_tiles(ticks.prop_position[prop])), {"name": spec.props[ticks.prop_kind[prop]].name}
        elif foes := [slot for slot in self._bosses if self._teams[slot] != self._teams[seat]]:
            boss = self._nearest_first(seat, foes)[0]
            point, kind = self._points[boss], self._kinds[boss]
            goal = {"name": kind.name, "health": self._health[boss], "points": kind.health}
        else:
            return None
        apart = point - self._points[seat]
        direction = spec.to_screen((apart.real, apart.imag)).round(3).tolist()
        return goal | {"direction": direction, "distance": round(abs(apart), 1), "position": _rounded(point)}


def _rounded(point: complex, digits: int = 1) -> list[float]:
    return [round(point.real, digits), round(point.imag, digits)]
