"""`agora record --human`, on the tutorial's game."""

import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from agora_ray.data.captures.folder import HUMAN, open_captures
from agora_ray.world.entities.schema import X
from tests.browser.tab import Tab
from tests.commands import answer
from tests.servers import AGORA, eventually, stop

GAME = f"{Path(__file__).parents[2] / 'examples/coin_hop.py'}:CoinHop"


def test_what_people_play_is_recorded_and_trains_beside_random_play(tab: Tab, tmp_path: Path) -> None:
    out, log = tmp_path / "captures", tmp_path / "log"
    command = [AGORA, "record", GAME, "--human", "--out", out, "--port", "0"]
    with log.open("wb") as said:
        process = subprocess.Popen(command, stderr=said, env=os.environ | {"BROWSER": "true"}, start_new_session=True)
    try:
        url = eventually(lambda: re.search(r"http://\S+", log.read_text()), "its address")[0]
        for script in ("", "delete window.RTCPeerConnection"):
            tab.page.add_init_script(script)
            tab.page.goto(url)
            expect(tab.page.locator("#eyebrow")).to_have_text("The real game")
            tab.click("Play")
            tab.expect_game()
            expect(tab.page.locator("#recording")).to_be_visible()
            if not script:
                tab.walk("KeyD", 1)
                tab.page.keyboard.press("Space")
                tab.settle()
                assert tab.look().pixels.std() > 10
                tab.leave()
                eventually(lambda: "episode 1 is saved" in log.read_text(), "the episode")
        tab.page.wait_for_timeout(1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0, log.read_text()
        tab.expect_message("your play is saved")
        expect(tab.page.locator("#recording")).to_be_hidden()
    finally:
        stop(process)

    answer("record", GAME, "--out", out, "--episodes", 2)
    episodes = open_captures(out).load(print)
    assert [each.segment == HUMAN for each in episodes[:2] + episodes[-2:]] == [True, True, False, False]
    played = episodes[0].trajectory
    rows, held = played.controls["row"], played.controls
    assert np.ptp(played.values[rows, X]) > 0
    assert (held["move"].real > 0).any()
    assert held["buttons"].any()
    assert episodes[0].frames
    answer("train", out, "--out", tmp_path / "bundle", "--steps", 2)
