"""Saves a running world as a JSON record, from which another process can resume it."""

import base64
import zlib
from collections.abc import Mapping
from typing import Any

from agora_ray.errors import AgoraError
from agora_ray.server.messages import Player
from agora_ray.world.worlds import (
    AnySpec,
    AnyState,
    layout,
    state_from_bytes,
)


def save_world(state: AnyState, players: Mapping[int, Player]) -> dict[str, Any]:
    return {
        "tick": int(state.tick[0]),
        "environment": int(state.environment[0]),
        "players": [[seat, *player] for seat, player in players.items()],
        "state": base64.b64encode(zlib.compress(state.to_bytes(), 1)).decode(),
    }


def open_world(spec: AnySpec, record: Mapping[str, Any]) -> tuple[AnyState, dict[int, Player]]:
    size = layout(spec).itemsize
    inflater = zlib.decompressobj()
    data = inflater.decompress(base64.b64decode(record["state"]), size + 1)
    if len(data) != size or not inflater.eof:  # zlib compares its checksum only at the end.
        raise AgoraError("the saved state is damaged, or is that of another game")
    return state_from_bytes(spec, data), {seat: Player(*player) for seat, *player in record["players"]}
