"""Logs what one player sent and received, and computes its statistics. Times are arguments, in seconds."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from agora_ray.server.media.video import STAGES as SERVER_STAGES

BLOCK = 4
LEVELS = 6
BLOCKS = 4
REMEMBERED = 8
_RECONNECTION_GAP = 90_000  # One second of RTP time, put between two connections' timestamps.
DISTINCT_RULE = (
    f"A frame is distinct if, against each of the last {REMEMBERED} distinct frames, the mean luma of at least "
    f"{BLOCKS} of its {BLOCK}x{BLOCK} blocks differs by more than {LEVELS} of 255."
)


class RepeatDetector:
    """Tells new pictures from repeats, by DISTINCT_RULE. Means over blocks cancel the noise of encoding anew."""

    def __init__(self) -> None:
        self._seen: deque[np.ndarray] = deque(maxlen=REMEMBERED)

    def is_new(self, luma: np.ndarray) -> bool:
        """`luma` is [height, width]."""
        height, width = (side // BLOCK * BLOCK for side in luma.shape)
        rows = luma[:height, :width].reshape(-1, BLOCK, width).sum(1, dtype=np.int16)
        sums = np.add.reduce([rows[:, column::BLOCK] for column in range(BLOCK)], dtype=np.int16)
        if self._seen and self._seen[-1].shape != sums.shape:  # The video has changed size.
            self._seen.clear()
        changed = (np.count_nonzero(np.abs(sums - seen) > LEVELS * BLOCK**2) for seen in self._seen)
        new = all(count >= BLOCKS for count in changed)
        if new:
            self._seen.append(sums)
        return new


class PlayerStats:
    """One player's log, a few numbers per message and frame."""

    def __init__(self, view: Sequence[int], decodes: bool = True) -> None:
        """`view` is the width and height of video at full size. Unless it `decodes`, no frame is known as distinct."""
        self._full_shape = view[1], view[0]
        self._repeats = RepeatDetector() if decodes else None
        self._inputs: list[tuple[float, int]] = []
        self._frames: list[tuple[float, int, bool, bool]] = []
        self._states: list[tuple[float, ...]] = []
        self._stages: list[tuple[float, ...]] = []
        self._rtp: int | None = None
        self._shift: int | None = None

    def reconnected(self) -> None:
        """A new connection's timestamps have an origin of their own."""
        self._shift = None

    def add_input(self, now: float, seq: int) -> None:
        self._inputs.append((now, seq))

    def add_frame(self, now: float, rtp: int, luma: np.ndarray) -> None:
        is_new = bool(self._repeats and self._repeats.is_new(luma))
        self._frames.append((now, self._unwrap(rtp), is_new, luma.shape == self._full_shape))

    def add_state(self, now: float, state: dict[str, Any]) -> None:
        if state.get("rtp") is None:
            return
        alive, bodies = state["you"]["alive"], len(state.get("entities", ()))
        ack, rtp = state.get("ack") or 0, self._unwrap(state["rtp"])
        self._states.append((now, state["tick"], ack, rtp, alive, bodies, state["agents"]))
        self._stages.append(tuple(state["stage_ms"][name] / 1000 for name in SERVER_STAGES))

    def summary(self, start: float, end: float) -> dict[str, Any]:
        """The figures between two times. What arrived after `end` only answers the inputs sent before it."""
        sent, seq = _columns(self._inputs, 2)
        shown, frame_rtp, distinct, full_size = _columns(self._frames, 4)
        received, tick, ack, rtp, alive, bodies, agents = _columns(self._states, 7)
        inputs, frames, states = ((start <= times) & (times < end) for times in (sent, shown, received))
        sent, seq = sent[inputs], seq[inputs]
        seconds = end - start

        # For each input, the first update that had applied it, and the first frame of that update or a later one.
        # The infinity stands for the answer that never came.
        update = np.asarray(np.searchsorted(np.maximum.accumulate(ack), seq))
        frame_step = np.diff(frame_rtp).min() if len(frame_rtp) > 1 else 0
        frame = np.searchsorted(frame_rtp, np.append(rtp, np.inf)[update] - frame_step)
        to_ack, to_frame = np.append(received, np.inf)[update] - sent, np.append(shown, np.inf)[frame] - sent
        answered = np.isfinite(to_frame)
        served = _columns(self._stages, len(SERVER_STAGES))[:, update[answered]]
        stages = dict(zip(SERVER_STAGES, served, strict=True)) | {"transit": to_frame[answered] - served.sum(0)}

        # The edges count as frames, so that video which stops shows as one long gap.
        gaps = np.diff([start, *shown[frames], end])
        span = np.ptp(received[states]) if states.any() else 0
        return {
            "fps": round(int(frames.sum()) / seconds, 2),
            "distinct_fps": round(float(distinct[frames].sum()) / seconds, 2) if self._repeats else None,
            "full_size": _mean(full_size[frames]),
            "frame_gap_ms": _percentiles(gaps, median=50, p95=95, p99=99, max=100),
            "ticks_per_second": round(float(np.ptp(tick[states]) / span), 2) if span else None,
            "input_to_ack_ms": _delays(to_ack, (sent - start) / seconds),
            "input_to_frame_ms": _delays(to_frame, (sent - start) / seconds),
            "stage_ms": {name: _percentiles(each, median=50, p95=95) for name, each in stages.items()},
            "alive_share": _mean(alive[states]),
            "bodies_in_view": _mean(bodies[states]),
            "living_agents": _mean(agents[states]),
        }

    def missing_stream(self, start: float, end: float) -> str | None:
        """Says whether video or state was absent between two times, even if it had arrived before them."""
        for what, rows in (("video", self._frames), ("state", self._states)):
            if not any(start <= row[0] < end for row in rows):
                return f"no {what} in the {end - start:g} s that were measured"
        return None

    def timeline(self, start: float, end: float) -> dict[str, list[float]]:
        """For each whole second, the distinct frames and the longest gap that ended in it."""
        shown, _, distinct, _ = _columns(self._frames, 4)
        seconds = int(end - start + 1e-6)
        second = np.floor(shown - start).astype(int)
        inside = (second >= 0) & (second < seconds)
        gaps = np.diff(shown, prepend=shown[:1])
        longest = np.zeros(seconds)
        np.maximum.at(longest, second[inside], gaps[inside])
        counts = np.bincount(second[inside], distinct[inside], seconds).astype(int)
        return {"distinct_frames": counts.tolist(), "longest_gap_ms": (1000 * longest).round(1).tolist()}

    def _unwrap(self, rtp: int) -> int:
        """Extends 32-bit RTP timestamps to a count that keeps rising across wraps and reconnections."""
        if self._rtp is None:
            self._rtp = rtp
        elif self._shift is None:
            self._shift = self._rtp + _RECONNECTION_GAP - rtp
        self._shift = self._shift or 0
        self._rtp += (rtp + self._shift - self._rtp + 2**31) % 2**32 - 2**31
        return self._rtp


def _columns(rows: Sequence[tuple[float, ...]], count: int) -> np.ndarray:
    return np.array(rows, float).reshape(-1, count).T


def _mean(values: np.ndarray) -> float | None:
    return round(float(values.mean()), 2) if len(values) else None


def _percentiles(seconds: np.ndarray, **wanted: float) -> dict[str, float | None]:
    return {
        name: round(1000 * float(np.percentile(seconds, rank)), 1) if len(seconds) else None
        for name, rank in wanted.items()
    }


def _delays(seconds: np.ndarray, progress: np.ndarray) -> dict[str, float | None]:
    answered = np.isfinite(seconds)
    return (
        _percentiles(seconds[answered], median=50, p95=95)
        | _percentiles(seconds[answered & (progress < 0.25)], first_quarter=50)
        | _percentiles(seconds[answered & (progress >= 0.75)], last_quarter=50)
        | {"unanswered": int((~answered).sum())}
    )
