"""A benchmark: from a key press to the view scrolling. It needs two cores with nothing else to do."""

import random
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.accept

PRESSES = 100
FRAME = 3000  # In RTP time.


def test_the_view_scrolls_within_120_ms_of_a_key(tab, link, capsys):
    tab.join(link)
    page, chance, delays, missed = tab.page, random.Random(0), [], 0
    page.evaluate(Path(__file__).with_name("scroll.js").read_text().rstrip().removesuffix(";"))
    while len(delays) < PRESSES:
        page.wait_for_timeout(chance.uniform(400, 500))  # The view comes to rest, and the phase is any.
        tab.until("spy.state.you.alive")
        start = page.evaluate("(spy.scroll = null, spy.state.you.position)")
        key = "KeyA" if (len(delays) + missed) % 2 else "KeyD"
        page.keyboard.down(key)
        page.wait_for_timeout(400)
        page.keyboard.up(key)
        scroll, state = page.evaluate("[spy.scroll, spy.state]")
        if scroll is None:
            # Only a body that is dead or walled in may fail to scroll its view.
            assert not state["you"]["alive"] or np.allclose(state["you"]["position"], start, atol=0.1)
            missed += 1
            assert missed < PRESSES
            continue
        stamps = [scroll["rtp"], (scroll["rtp"] + FRAME) % 2**32]
        (shown,) = filter(None, page.evaluate("stamps => stamps.map((each) => spy.states.get(each))", stamps))
        assert shown["ack"] >= scroll["seq"], "the frame that scrolled was made before the input came"
        delays.append(scroll["ms"])

    median, p95 = np.percentile(delays, [50, 95])
    with capsys.disabled():
        print(f"\nkey to scroll: median {median:.0f} ms, p95 {p95:.0f} ms; {missed} presses could not move the body")
    assert median <= 120
    assert p95 <= 180
