"""Delay-based congestion control: picks a client's bit rate from how soon it confirms what was sent."""

import math
from collections import deque
from itertools import islice
from statistics import median
from typing import NamedTuple

# A change of rate takes a new encoder and so a key frame. With few rates, changes are rare and viewers can share one.
LADDER = (80, 130, 190, 260, 350, 470, 620, 820, 1100, 1500, 2100, 2900)  # In kbit/s.
HEAVY_LOSS = 0.12  # A link that loses this share of packets counts as full, even if nothing queues on it.
_LOSS_WINDOW = 100  # The packets over which that is judged.
_UTILISATION = 0.85  # The share of a link's measured rate that is used. The rest drains its queue.
_OVERHEAD_KBPS = 150  # State messages and headers.

# The rest are in seconds.
MAX_QUEUE = 0.09  # With more queueing delay than this, updates are skipped.
_MARGIN, _RECENT = 0.04, 0.5  # They are also skipped once an echo is _MARGIN later than any before the _RECENT ones.
MIN_BACKOFF, MAX_BACKOFF = 1.5, 16.0  # The time without congestion before the next rate up is probed.
_TRAIN_LENGTH, _TRAIN_DELAY = 0.11, 0.04  # A packet train lowers the rate once it is this long and this much delayed.
_ESTIMATE_AGE, _BACKLOG = 0.3, 0.04  # A measured rate this fresh gives the backlog. With this much, the link is full.
_STANDING_QUEUE = 0.02  # Most echoes are this late on a link that is only just keeping up.
_SETTLE = 0.05  # Until a new rate has come out of the encoder.
_RTT_WINDOW = 5  # The shortest round trip is forgotten after one or two of these, since routes change.


class _Mark(NamedTuple):
    name: bytes
    time: float
    total: int  # Bytes sent up to here.


class CongestionControl:
    """The sender puts named marks between its frames. The client's echo of one confirms all that went before."""

    def __init__(self, max_kbps: int, now: float) -> None:
        self._rates = [*(rate for rate in LADDER if rate < max_kbps), max_kbps]
        self._level = len(self._rates) - 1
        self._changed = self._calm_since = self._rtt_window_began = now
        self._full = False
        self._probing_until = now  # Until then, a link that fills lowers the rate. Later it may only have stalled.
        self._queue_before_probe = math.inf
        self._measured = 0.0, -math.inf  # The link's bytes a second, and when that was measured.
        self._backoff = [MIN_BACKOFF] * len(self._rates)  # By level. It doubles each time that the level fails.
        self._marks: deque[_Mark] = deque(maxlen=1024)
        self._sent_bytes = self._confirmed_bytes = 0
        self._min_rtts = [math.inf, math.inf]  # In the last window and in this one.
        self._train: deque[tuple[_Mark, float]] = deque(maxlen=30)  # Marks that queued in a row, and their echo times.
        self._waits = deque([(now, math.inf)], maxlen=150)  # When each echo came, and how long it was waited for.
        self._usual_wait = math.inf  # The longest of those waits, except for the most recent.
        self._loss_counts: tuple[int, int, float] | None = None  # Lost, sent and the time, as the window began.
        self.marked = -math.inf  # When the newest mark was sent.
        self.delivered = -math.inf  # When the client last confirmed video.

    @property
    def round_trip(self) -> float:
        """In seconds, with no queue. Infinite until the first echo."""
        return min(self._min_rtts)

    def mark(self, name: bytes, size: int, now: float) -> None:
        """`size` is the bytes sent since the last mark."""
        self._sent_bytes += size
        self.marked = now
        self._marks.append(_Mark(name, now, self._sent_bytes))

    def confirm(self, name: bytes, now: float) -> None:
        if all(mark.name != name for mark in self._marks):
            return
        self._waits.append((now, self.unanswered(now)))
        while self._marks[0].name != name:
            self._marks.popleft()
        mark = self._marks.popleft()
        if now - self._rtt_window_began > _RTT_WINDOW:
            self._min_rtts = [self._min_rtts[1], math.inf]
            self._rtt_window_began = now
        self._min_rtts[1] = min(self._min_rtts[1], now - mark.time)
        if self._train and mark.time + self.round_trip > self._train[-1][1]:  # It did not queue behind the last.
            self._train.clear()
        if mark.total > self._confirmed_bytes:
            self._confirmed_bytes = mark.total
            self.delivered = now
            if mark.time > self._changed + _SETTLE:
                self._train.append((mark, now))
                self._measure(now)

    def report_loss(self, lost: int, sent: int, now: float) -> None:
        """Takes running counts. Each NACK brings a report, and over so few packets a single loss would look heavy."""
        self._loss_counts = self._loss_counts or (lost, sent, now)
        lost_before, sent_before, began = self._loss_counts
        if not 0 <= sent - sent_before < _LOSS_WINDOW:
            self._loss_counts = lost, sent, now
            # A window that began before a change of rate or an outage says nothing about the present.
            if lost - lost_before > HEAVY_LOSS * (sent - sent_before) > 0 and began >= self._calm_since:
                self._lower_rate(now)

    def unanswered(self, now: float) -> float:
        """The age of the oldest mark that has no echo yet."""
        return now - self._marks[0].time if self._marks else 0.0

    @property
    def ceiling(self) -> int:
        return self._rates[self._level]

    def full(self, now: float) -> bool:
        """Whether anything more would only queue."""
        rate, measured = self._measured
        if now < measured + _ESTIMATE_AGE:  # This sees a backlog, and its end, a round trip before the echoes do.
            unconfirmed = self._sent_bytes - self._confirmed_bytes
            return unconfirmed / rate > self.round_trip + _BACKLOG + now - self._waits[-1][0]
        waiting = next((now - mark.time for mark in self._marks if mark.total > self._confirmed_bytes), 0.0)
        return waiting > min(self._usual_wait + _MARGIN, min(self.round_trip, 1) + MAX_QUEUE)

    def kbps(self, now: float) -> int:
        """The ceiling for the next update, or 0 if it should be skipped."""
        self._usual_wait = max((wait for came, wait in self._waits if came < now - _RECENT), default=math.inf)
        was_full, self._full = self._full, self.full(now)
        if self._full:
            if not was_full and now < self._probing_until:
                self._lower_rate(now)
            self._calm_since = now
            return 0
        if was_full and now - self._changed > 1:  # If it fills again soon, that was more than a stall.
            self._probing_until, self._queue_before_probe = now + MIN_BACKOFF, math.inf
        calm = now - self._calm_since
        queue = median(wait for _, wait in islice(reversed(self._waits), 15)) - self.round_trip
        # A link with a standing queue has no room for more. Jitter looks the same, so this delays a probe only a while.
        crowded = queue > _STANDING_QUEUE and calm < 2 * MAX_BACKOFF
        if self._changed + _RECENT < now < self._probing_until and queue > self._queue_before_probe + _STANDING_QUEUE:
            self._lower_rate(now)
        elif self.ceiling < self._rates[-1] and calm > self._backoff[self._level + 1] and not crowded:
            self._level += 1
            self._changed = self._calm_since = now
            self._probing_until, self._queue_before_probe = now + MIN_BACKOFF, queue
        elif calm > 2 * MIN_BACKOFF:
            self._backoff[self._level] = MIN_BACKOFF
        return self.ceiling

    def _measure(self, now: float) -> None:
        """Takes the link's rate from the spacing of a train's echoes. After a mere stall they come all at once."""
        (first, began), (last, ended) = self._train[0], self._train[-1]
        delay = ended - began - (last.time - first.time)
        if delay > 0:
            self._measured = (last.total - first.total) / (ended - began), now
            if len(self._train) > 2 and ended - began > _TRAIN_LENGTH and delay > _TRAIN_DELAY:
                self._lower_rate(now)

    def _lower_rate(self, now: float) -> None:
        """By one level at least, and further if the link's rate was measured in the last second."""
        rate, measured = self._measured
        kbps = _UTILISATION * rate / 125 - _OVERHEAD_KBPS if now < measured + 1 else math.inf
        self._backoff[self._level] = min(2 * self._backoff[self._level], MAX_BACKOFF)
        fitting = sum(each <= kbps for each in self._rates) - 1
        self._level = max(min(self._level - 1, fitting), 0)
        self._changed = self._calm_since = self._probing_until = now
        self._train.clear()
