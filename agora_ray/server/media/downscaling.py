"""Decides when video goes at half size: for a link that is too narrow, or a renderer that is too busy.

Times are arguments, in seconds.
"""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from agora_ray.server.media.video import Codec, Demand

Size = tuple[int, int]  # Width and height.

SMALL_VIEW = 320 * 240  # Pixels. Such a view costs little, and half of it would be unreadable.

# Below this many bits for each pixel of each frame, half size has the better PSNR. JPEG cannot get below its figure.
MIN_BITS_PER_PIXEL: dict[Codec, float] = {"h264": 0.05, "vp8": 0.05, "jpeg": 0.35}
_HEADROOM = 1.6  # Full size returns at this many times as much, which a failed probe does not fall back through.
HOLD_SECONDS = 3.0  # And only once that rate has outlasted its probe.
_FORGET_SECONDS = 60.0  # A connection is absent from updates while its link is full, so it is remembered this long.

BUSY, ROOM = 0.92, 0.8  # Shares of a renderer's time. ROOM is the default `pool.load`, so admitted views fit.
MIN_WAIT, MAX_WAIT = 4.0, 64.0  # For this long there must be room. It doubles each time that full size soon fails.
_WINDOW_SECONDS, _WINDOW_BATCHES = 1.0, 4  # The load is judged over at least both of these.
_LATE_BATCHES = 3  # In a window. One or two may follow a stall, which a smaller picture would not have prevented.


def half_size(size: Size) -> Size:
    """In even numbers, as video needs. A small view keeps its size."""
    width, height = size
    return size if width * height <= SMALL_VIEW else (width // 4 * 2, height // 4 * 2)


@dataclass
class _NarrowLink:
    too_slow: float  # When its rate was last too low for a return to full size.
    seen: float


class LinkDownscaler:
    """Tracks which of one view's connections have too low a bit rate for its full size."""

    def __init__(self, size: Size, rate: int, max_kbps: int) -> None:
        self._kilopixels = size[0] * size[1] * rate / 1000 if half_size(size) != size else 0  # In a second.
        self._max_kbps = max_kbps
        self._narrow: dict[str, _NarrowLink] = {}

    def update(self, demands: Mapping[str, Demand], now: float) -> set[str]:
        """Those of the connections that get half size."""
        self._narrow = {name: link for name, link in self._narrow.items() if now - link.seen < _FORGET_SECONDS}
        for name, demand in demands.items():
            least = MIN_BITS_PER_PIXEL[demand.codec] * self._kilopixels
            if demand.kbps < least:
                self._narrow[name] = _NarrowLink(now, now)
            elif link := self._narrow.get(name):
                link.seen = now
                if demand.kbps < min(_HEADROOM * least, self._max_kbps):
                    link.too_slow = now
                elif now - link.too_slow >= HOLD_SECONDS:
                    del self._narrow[name]
        return self._narrow.keys() & demands.keys()


class _TimedBatch(NamedTuple):
    ended: float
    seconds: float
    late: bool


class LoadDownscaler:
    """Whether all of a renderer's views go at half size. It goes by wall time, since the cores may be shared."""

    def __init__(self) -> None:
        self._half = False
        self._batches: deque[_TimedBatch] = deque()  # The first only marks where the window begins.
        self._wait = MIN_WAIT
        self._restored = -math.inf
        self._calm_since = 0.0
        self._full_seconds = 0.0  # What the work since then would have taken at full size.

    def half(self, now: float) -> bool:
        """The size for a batch that begins now."""
        if self._half and (calm := now - self._calm_since) >= self._wait:
            if self._full_seconds < ROOM * calm:
                self._half, self._restored = False, now
                self._batches.clear()
            self._calm_since, self._full_seconds = now, 0.0
        return self._half

    def record(self, now: float, seconds: float, full_seconds: float, late: bool) -> None:
        """A batch has just taken `seconds`, and would have taken `full_seconds` had no view shrunk for load.

        It is `late` if an update was superseded while it waited.
        """
        batches = self._batches
        batches.append(_TimedBatch(now, seconds, late))
        while len(batches) > _WINDOW_BATCHES + 1 and now - batches[1].ended >= _WINDOW_SECONDS:
            batches.popleft()
        self._full_seconds += full_seconds
        if self._overloaded(now):
            if not self._half:
                failed = now - self._restored < MAX_WAIT
                self._half, self._wait = True, min(2 * self._wait, MAX_WAIT) if failed else MIN_WAIT
            self._calm_since, self._full_seconds = now, 0.0

    def _overloaded(self, now: float) -> bool:
        first, *window = self._batches
        if sum(batch.late for batch in window) >= _LATE_BATCHES:
            return True
        if len(window) < _WINDOW_BATCHES:
            return False
        longest = max(batch.seconds for batch in window)  # Left out, so that one stall does not pass for load.
        return sum(batch.seconds for batch in window) - longest > BUSY * (now - first.ended - longest)
