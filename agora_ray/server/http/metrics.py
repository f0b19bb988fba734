"""Formats the matchmaker's metrics as Prometheus text. docs/operating.md lists them."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, product
from types import SimpleNamespace
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from agora_ray.server.control.registry import ROLES, STANDINGS
from agora_ray.server.media.video import STAGE_BOUNDS, STAGES

_GAUGES = {
    "sessions": "Sessions open.",
    "seats": "Players that the server admits at once.",
    "seats_taken": "Seats held, connected or not.",
    "players": "Players connected.",
    "spectators": "Spectators with a ticket.",
    "queued": "Tickets waiting for a seat.",
    "queue_wait_seconds": "How long the oldest of them has waited.",
    "workers": "Worker processes.",
    "renderers_wanted": "Renderers that the server is asking Ray for.",
    "view_seconds": "The slowest renderer's measured time for one update of one view, at full size.",
    "half_size_views": "Views sent at half size, because of a busy renderer or a poor link.",
    "store_up": "Whether the last write to the store succeeded.",
}
_COUNTERS = {
    "frames": "Frames sent to players.",
    "player_seconds": "Time that players have spent watching.",
    "video_bytes": "Bytes of H.264 sent to players.",
    "updates_dropped": "Updates that a player missed because their renderer was busy.",
    "inputs_refused": "Malformed input messages.",
    "datagrams_dropped": "Datagrams beyond a client's rate.",
    "tickets": "Tickets, by what became of them.",
    "workers_lost": "Workers that died or hung.",
    "sessions_restored": "Worlds that went on from their last save.",
}
_LABELS: dict[str, dict[str, tuple[str, ...]]] = {
    "workers": {"role": ROLES, "state": STANDINGS},
    "workers_lost": {"role": ROLES},
    "tickets": {"outcome": ("issued", "matched", "expired", "cancelled")},
}


def exposition(figures: Mapping[tuple[str, ...], float]) -> str:
    """Each key is a metric's name and the values of its labels. Those left out are 0."""
    collector: Any = SimpleNamespace(collect=lambda: _families(figures))
    return generate_latest(collector).decode()


def _families(figures: Mapping[tuple[str, ...], float]) -> Iterator[Metric]:
    figures = {**figures, ("player_seconds",): figures.get(("player_milliseconds",), 0) / 1000}
    for kind, table in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
        for name, description in table.items():
            labels = _LABELS.get(name, {})
            family = kind(f"agora_{name}", description, labels=list(labels))
            for values in product(*labels.values()):
                family.add_metric(values, figures.get((name, *values), 0))
            yield family
    stages = HistogramMetricFamily("agora_stage_seconds", "Time in each stage of a player's update.", labels=["stage"])
    for stage in STAGES:
        counts = accumulate(figures.get(("stage", stage, str(bound)), 0) for bound in STAGE_BOUNDS)
        buckets = list(zip(map(floatToGoString, STAGE_BOUNDS), counts, strict=True))
        stages.add_metric([stage], buckets, figures.get(("stage_microseconds", stage), 0) / 1e6)
    yield stages
