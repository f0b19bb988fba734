"""Parses and checks what clients send, before anything else sees it."""

import json
import math
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from agora_ray.errors import AgoraError, ApiError
from agora_ray.validation import build
from agora_ray.world.worlds import AnySpec

MAX_TICKET_BYTES = 4096
MAX_OFFER_BYTES = 65536
MAX_INPUT_BYTES = 1024
MAX_SCRIPT_BYTES = 262144
DEFLATE = "deflate"  # The protocol of a data channel on which the server is to compress what it sends.
MAX_EXPECTED = 1_000_000  # Players that an operator may scale up for.
MAX_NAME = 32
MAX_ROOM = 64
_MAX_COUNT = 2**53  # The largest integer that JavaScript holds exactly.


@dataclass(frozen=True)
class TicketRequest:
    name: str | None = None
    room: str | None = None
    kind: str | None = None
    environment: str | None = None
    spectate: bool | None = None
    party: str | None = None
    party_size: int | None = None


@dataclass(frozen=True)
class Input:
    """One message of the `input` channel. Directions are in screen space, and no longer than 1."""

    seq: int
    move: tuple[float, float] = (0.0, 0.0)
    aim: tuple[float, float] = (0.0, 0.0)
    buttons: int = 0  # A bit for each of the spec's buttons.
    presses: tuple[tuple[int, int], ...] = ()  # Pairs of a button and how often it has been pressed.
    watch: int | None = None  # The seat that a spectator asks for.


@contextmanager
def _bad_request(code: str) -> Iterator[None]:
    """Turns an AgoraError into a 400 with this code."""
    try:
        yield
    except AgoraError as error:
        raise ApiError(400, code, str(error)) from None


@_bad_request("bad_ticket")
def parse_ticket(body: bytes, spec: AnySpec) -> TicketRequest:
    """An empty body, a null and an empty name or room all leave the choice to the server."""
    return check_ticket(build(TicketRequest, _parse_json(body) if body.strip() else {}, "ticket"), spec)


@_bad_request("bad_ticket")
def check_ticket(request: TicketRequest, spec: AnySpec) -> TicketRequest:
    if request.kind is not None and request.kind not in spec.playable:
        raise AgoraError(f"{request.kind!r} is not a playable kind: choose from {', '.join(spec.playable)}")
    if request.environment is not None:
        spec.index("environments", request.environment)
    name = _parse_label("name", request.name, MAX_NAME)
    room = _parse_label("room", request.room, MAX_ROOM)
    party = _parse_label("party", request.party, MAX_ROOM)
    if (party or request.party_size is not None) and not (party and 1 <= (request.party_size or 0) <= spec.seats):
        raise AgoraError(f"party and party_size go together: a code that its members share, and 1 to {spec.seats}")
    if party and request.spectate:
        raise AgoraError("a spectator cannot be in a party: give its room instead")
    return replace(request, name=name, room=room, party=party)


@dataclass(frozen=True)
class _RoomChoice:
    environment: str | None = None


@_bad_request("bad_room")
def parse_room(name: str, body: bytes, spec: AnySpec) -> tuple[str, str | None]:
    """A room's name, and the environment that the body chooses for it."""
    environment = build(_RoomChoice, _parse_json(body) if body.strip() else {}, "room").environment
    if environment is not None:
        spec.index("environments", environment)
    if not (room := _parse_label("room", name, MAX_ROOM)):
        raise AgoraError("give the room's name as ?name=")
    return room, environment


@_bad_request("bad_scale")
def parse_scale(body: bytes) -> int:
    data = _parse_json(body)
    players = _parse_count("players", data.get("players") if isinstance(data, dict) else None)
    if players > MAX_EXPECTED:
        raise AgoraError(f"players may be at most {MAX_EXPECTED}")
    return players


def parse_script(body: bytes) -> dict[str, Any]:
    with suppress(AgoraError):
        if isinstance(arguments := _parse_json(body), dict):
            return arguments
    raise ApiError(400, "bad_script", "send a JSON object")


def parse_greeting(message: str | bytes) -> tuple[str, str]:
    """A WebSocket's first message, as its token and its codec."""
    with suppress(AgoraError):
        match _parse_json(message):
            case {"token": str(token), "codec": "h264" | "vp8" | "jpeg" as codec}:
                return token, codec
    raise ApiError(400, "bad_greeting", 'start with {"token": the ticket\'s, "codec": "h264", "vp8" or "jpeg"}')


@_bad_request("bad_input")
def parse_input(message: str | bytes, spec: AnySpec) -> Input:
    if len(message) > MAX_INPUT_BYTES:
        raise AgoraError(f"an input may have at most {MAX_INPUT_BYTES} bytes")
    data = _parse_json(message)
    if not isinstance(data, dict):
        raise AgoraError("an input must be a JSON object")
    presses = data.get("presses", {})
    if not isinstance(presses, dict):
        raise AgoraError("presses must map buttons to counts")
    return Input(
        _parse_count("seq", data.get("seq")),
        parse_direction("move", data.get("move", (0, 0))),
        parse_direction("aim", data.get("aim", (0, 0))),
        parse_buttons(data.get("buttons", ()), spec),
        tuple((spec.index("buttons", name), _parse_count(f"presses.{name}", n)) for name, n in presses.items()),
        None if data.get("watch") is None else _parse_count("watch", data["watch"]),
    )


def parse_direction(key: str, value: object) -> tuple[float, float]:
    """A pair of numbers, shortened to length 1 if it is longer."""
    if not (isinstance(value, list | tuple) and len(value) == 2 and all(map(_is_number, value))):
        raise AgoraError(f"{key} must be a pair of finite numbers, such as [1, 0]")
    length = max(math.hypot(*value), 1.0)
    return value[0] / length, value[1] / length


def parse_buttons(names: object, spec: AnySpec) -> int:
    """A list of names as a bit mask."""
    if not isinstance(names, list | tuple):
        raise AgoraError(f"buttons must be a list of names from {', '.join(spec.buttons)}")
    return sum({1 << spec.index("buttons", name) for name in names})


def _parse_json(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise AgoraError("this is not valid JSON") from None


def _is_number(value: object) -> bool:
    # The comparison also rejects NaN, and integers that no float can hold.
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def _parse_count(key: str, value: object) -> int:
    if type(value) is not int or not 0 <= value <= _MAX_COUNT:
        raise AgoraError(f"{key} must be a whole number, 0 or more")
    return value


def _parse_label(key: str, text: str | None, limit: int) -> str | None:
    text = (text or "").strip()
    what = {"name": "a player's name", "room": "a room's name", "party": "a party's code"}[key]
    if len(text) > limit:
        raise AgoraError(f"{what} may have at most {limit} characters")
    if odd := [character for character in text if unicodedata.category(character) in ("Cc", "Cs")]:
        raise AgoraError(f"{what} may have no control characters, such as a tab, and this has U+{ord(odd[0]):04X}")
    return text or None
