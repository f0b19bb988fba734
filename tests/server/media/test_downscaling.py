"""When video goes at half size: over a simulated link, and on a simulated renderer."""

import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agora_ray.server.media.congestion import LADDER
from agora_ray.server.media.downscaling import (
    HOLD_SECONDS,
    MAX_WAIT,
    MIN_WAIT,
    LinkDownscaler,
    LoadDownscaler,
    half_size,
)
from agora_ray.server.media.video import Demand
from tests.server.media.test_congestion import run

LARGE, UPDATE = (640, 480), 1 / 15
seeds = st.integers(0, 2**32)


def changes(sizes):
    """The times at which a list of (time, half) changes."""
    return [now for (_, before), (now, half) in pairwise(sizes) if half != before]


def test_half_size_is_even_and_a_small_view_has_none():
    sizes = [LARGE, (642, 470), (320, 240), (296, 216)]
    assert list(map(half_size, sizes)) == [(320, 240), (320, 234), (320, 240), (296, 216)]


def over_link(trace, codec="h264", size=LARGE, max_kbps=4000):
    links = LinkDownscaler(size, 30, max_kbps)
    return [(now, bool(links.update({"a": Demand(codec, kbps)}, now))) for now, kbps, *_ in trace if kbps]


def test_size_follows_the_link_down_and_up_again():
    down, up = changes(over_link(run(90, lambda now: 500 if 10 <= now < 50 else 20_000)))
    assert 10 < down < 12 and 50 < up < 80


@settings(max_examples=25)
@given(st.integers(350, 3000), st.floats(0.001, 0.25))
def test_on_a_steady_link_the_size_settles(kbps, trip):
    assert len(changes(over_link(run(90, lambda now: kbps, lambda now: trip)))) <= 2


@pytest.mark.parametrize(("codec", "low", "max_kbps"), [("h264", 350, 470), ("jpeg", 2900, 4000)])
def test_the_highest_ceiling_gets_full_size_back_but_a_probe_that_fails_does_not(codec, low, max_kbps):
    trace = [(tenth / 10, max_kbps if tenth % 50 >= 35 or tenth >= 300 else low) for tenth in range(400)]
    assert changes(over_link(trace, codec, max_kbps=max_kbps)) == [pytest.approx(28.5 + HOLD_SECONDS, abs=0.2)]


@pytest.mark.parametrize("codec", ["h264", "vp8", "jpeg"])
def test_a_small_view_keeps_its_size_at_any_rate(codec):
    assert over_link([(0, LADDER[0])], codec, (320, 240)) == [(0, False)]


def test_each_connection_has_its_own_size_and_keeps_it_through_skipped_updates():
    links, wide = LinkDownscaler(LARGE, 30, 4000), {"player": Demand("h264", 620)}
    assert links.update(wide | {"fan": Demand("h264", 350)}, 0) == {"fan"}
    assert links.update(wide, 1) == set()
    assert links.update(wide | {"fan": Demand("h264", 620)}, 9) == {"fan"}


def render(seconds, load_at, seed=0, half_cost=0.6, told_cost=None, noise=0.1):
    """One session on a renderer whose views take `load_at(now)` of its time at full size.

    Returns each batch's time and size, and the times of dropped updates. It takes half size to cost `told_cost`.
    """
    downscaler, rng = LoadDownscaler(), random.Random(seed)
    now, number, sizes, dropped = 0.0, -1, [], []
    while now < seconds:
        newest = max(int(now / UPDATE), number + 1)
        late, number, now = newest > number + 1, newest, max(now, newest * UPDATE)
        dropped += [now] * late
        sizes.append((now, half := downscaler.half(now)))
        took = load_at(now) * UPDATE * (half_cost if half else 1) * rng.uniform(1 - noise, 1 + noise)
        now += took
        downscaler.record(now, took, took / (told_cost or half_cost) if half else took, late)
    return sizes, dropped


@given(st.floats(0.01, 0.8), seeds)
def test_views_that_fit_never_shrink(load, seed):
    sizes, _ = render(30, lambda now: load, seed)
    assert not any(half for _, half in sizes)


@given(st.floats(0.97, 30), seeds)
def test_views_that_do_not_fit_shrink_soon_and_stay_so(load, seed):
    (down,) = changes(render(60, lambda now: load, seed)[0])
    assert down < max(1.5, 6 * load * UPDATE)


@given(st.floats(0.3, 0.78), seeds)
def test_a_rising_load_costs_size_and_no_update_and_the_size_comes_back(calm, seed):
    sizes, dropped = render(40, lambda now: min(calm + now / 20, 1.3) if now < 25 else calm, seed)
    _, up = changes(sizes)
    assert (dropped, 25 < up < 26 + 2 * MIN_WAIT) == ([], True)


@given(st.floats(0.1, 0.7), st.floats(0.1, 10), seeds)
def test_one_stall_is_not_load(load, stall, seed):
    stalls = [stall / UPDATE]
    sizes, _ = render(20, lambda now: stalls.pop() if now > 5 and stalls else load, seed)
    assert not changes(sizes)


def test_updates_that_keep_being_superseded_shrink_views_though_there_is_idle_time():
    downscaler = LoadDownscaler()
    for batch in range(8):
        downscaler.record(batch / 8, 0.05, 0.05, late=batch % 2 == 1)
    assert downscaler.half(1)


@settings(max_examples=25)
@given(st.floats(0.5, 2), st.floats(0.3, 1), st.floats(0.3, 1), seeds)
def test_the_size_seldom_changes_even_if_the_saving_is_misjudged(load, half_cost, told_cost, seed):
    times = changes(render(400, lambda now: load, seed, half_cost, told_cost, noise=0.3)[0])
    assert all(up - down >= MIN_WAIT - 0.2 for down, up in zip(times[::2], times[1::2], strict=False))
    assert len(times) <= 2 * (400 / MAX_WAIT + 5)


def test_a_renderer_that_has_been_idle_starts_at_full_size():
    downscaler = LoadDownscaler()
    for batch in range(10):
        downscaler.record(batch / 10, 0.1, 0.1, late=True)
    assert (downscaler.half(1), downscaler.half(100)) == (True, False)
