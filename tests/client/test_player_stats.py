"""The load tool's figures, on made-up runs whose answers are known."""

from collections.abc import Callable
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from agora_ray.client.loadtest.stats import PlayerStats, RepeatDetector

STAGES = {"wait": 40, "simulate": 5, "paint": 12, "encode": 2, "relay": 4}


def landscape(seed: int = 0) -> np.ndarray:
    """Soft shapes with fine grain, wider than a view so that it can scroll."""
    random = np.random.default_rng(seed)
    shapes = Image.fromarray(random.integers(40, 200, (27, 60), np.uint8)).resize((480, 216), Image.Resampling.BICUBIC)
    return (np.asarray(shapes) + random.normal(0, 6, (216, 480))).clip(0, 255).astype(np.uint8)


def through_h264(pictures: list[np.ndarray]) -> list[np.ndarray]:
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 296, 216, "yuv420p", Fraction(1, 30)
    encoder.options = {"crf": "18", "preset": "ultrafast", "tune": "zerolatency", "g": "7"}
    decoded = []
    for number, picture in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "gray").reformat(format="yuv420p")
        frame.pts = number
        decoded += [out.to_ndarray()[:216] for packet in encoder.encode(frame) for out in decoder.decode(packet)]
    return decoded


def count_distinct(pictures: list[np.ndarray]) -> int:
    return sum(map(RepeatDetector().is_new, pictures))


def test_a_picture_encoded_again_is_not_distinct():
    decoded = through_h264([landscape()[:, :296]] * 30)
    assert len({picture.tobytes() for picture in decoded}) > 1, "a hash would have done"
    assert count_distinct(decoded) == 1


@pytest.mark.parametrize(
    ("offset", "expected"),
    [(lambda n: n, 30), (lambda n: n // 2 * 2, 15), (lambda n: n % 2 * 3, 2)],
    ids=["scrolling by a pixel", "each frame sent twice", "one update sent over and over"],
)
def test_only_new_pictures_count(offset: Callable[[int], int], expected: int):
    ground = landscape()
    assert count_distinct(through_h264([ground[:, offset(n) : offset(n) + 296] for n in range(30)])) == expected


def test_one_small_body_moving_is_distinct():
    pictures = [landscape()[:, :296] for _ in range(20)]
    for number, picture in enumerate(pictures):
        picture[100:124, 50 + 2 * number : 62 + 2 * number] = 240
    assert count_distinct(through_h264(pictures)) == 20


def run(delay: Callable[[float], float], origin: int = 5, video_until: float = 99.0) -> dict:
    """An input per update for 9 s. Its state comes `delay` later, and its two frames 10 and 43 ms after that."""
    stats, random = PlayerStats((32, 32)), np.random.default_rng(0)
    for update in range(135):
        now, rtp = update / 15, origin + 6000 * update
        answered = now + delay(now)
        stats.add_input(now, update + 1)
        state = {"tick": 2 * update, "ack": update + 1, "rtp": (rtp + 3000) % 2**32, "you": {"alive": True}}
        stats.add_state(answered, state | {"stage_ms": STAGES, "agents": 16})
        for half in range(2 * (now < video_until)):
            picture = random.integers(0, 256, (32, 32), np.uint8)
            stats.add_frame(answered + 0.01 + half / 30, (rtp + 3000 * half) % 2**32, picture)
    return stats.summary(0.5, 8.5) | stats.timeline(0.5, 8.5)


@pytest.mark.parametrize("origin", [5, 2**32 - 300_000], ids=["plain", "timestamps wrap"])
def test_a_steady_run(origin: int):
    figures = run(lambda now: 0.08, origin)
    assert (figures["fps"], figures["distinct_fps"], figures["ticks_per_second"]) == (30, 30, 30)
    assert figures["frame_gap_ms"]["p99"] == 33.3
    assert figures["input_to_ack_ms"]["median"] == 80
    steady = {"median": 90, "p95": 90, "first_quarter": 90, "last_quarter": 90, "unanswered": 0}
    assert figures["input_to_frame_ms"] == steady
    stages = {name: figure["median"] for name, figure in figures["stage_ms"].items()}
    assert stages == STAGES | {"transit": 27}
    assert (figures["distinct_frames"], figures["longest_gap_ms"]) == ([30] * 8, [33.3] * 8)


def test_growing_delay_shows():
    delay = run(lambda now: 0.05 + now / 20)["input_to_frame_ms"]
    assert delay["last_quarter"] - delay["first_quarter"] == pytest.approx(300, abs=5)


def test_video_that_stops_shows_as_a_gap_and_unanswered_inputs():
    figures = run(lambda now: 0.08, video_until=4.5)
    assert figures["frame_gap_ms"]["max"] > 3800
    assert figures["distinct_frames"][3:] == [30, 3, 0, 0, 0]
    assert figures["input_to_frame_ms"]["unanswered"] == 60
    assert figures["input_to_frame_ms"]["last_quarter"] is None
    assert figures["input_to_ack_ms"]["unanswered"] == 0


def test_a_player_who_got_nothing_has_no_delays():
    figures = PlayerStats((32, 32)).summary(0, 2)
    assert (figures["fps"], figures["ticks_per_second"], figures["input_to_frame_ms"]["median"]) == (0, None, None)


def test_frames_at_half_size_count_as_frames_but_not_as_full_size():
    stats, ground = PlayerStats((296, 216)), landscape()
    for number, step in enumerate([1, 2, 1, 1]):
        stats.add_frame(number / 4, 3000 * number, ground[::step, 4 * number : 4 * number + 296 : step])
    figures = stats.summary(0, 1)
    assert (figures["fps"], figures["distinct_fps"], figures["full_size"]) == (4, 4, 0.75)
