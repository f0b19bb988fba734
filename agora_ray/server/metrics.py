"""The matchmaker's figures as Prometheus text."""

from collections.abc import Mapping

_GAUGES = {
    "sessions": "Sessions open.",
    "seats": "Players that the server admits at once.",
    "seats_taken": "Seats held, connected or not.",
    "players": "Players connected.",
    "queued": "Tickets waiting for a seat.",
}
_COUNTERS = {
    "frames": "Frames generated for players.",
    "video_bytes": "Bytes of H.264 generated for players.",
    "updates_dropped": "Updates that a player missed because their renderer was busy.",
    "inputs_refused": "Malformed input messages.",
}


def exposition(figures: Mapping[str, int]) -> str:
    lines = []
    for kind, suffix, table in (("gauge", "", _GAUGES), ("counter", "_total", _COUNTERS)):
        for key, meaning in table.items():
            name = f"agora_{key}{suffix}"
            lines += [f"# HELP {name} {meaning}", f"# TYPE {name} {kind}", f"{name} {figures.get(key, 0)}"]
    return "\n".join(lines) + "\n"
