"""The notebooks in examples/, each in a kernel of its own."""

import ast
import base64
import io
import re

import av
import pytest

from tests.notebooks.kernels import run_example, shown

pytestmark = pytest.mark.accept
TRAINING = "MINUTES, EPISODES = 15, 100"
SCORES = "scores.to_dict('index')"


def videos(notebook):
    found = re.findall(r'src="data:video/mp4;base64,([^"]+)"', "".join(shown(notebook, "text/html")))
    return [list(av.open(io.BytesIO(base64.b64decode(text))).decode(video=0)) for text in found]


def result(notebook):
    return ast.literal_eval(shown(notebook, "text/plain")[-1])


def test_first_steps(tmp_path):
    notebook = run_example("first_steps", tmp_path)
    assert [len(frames) for frames in videos(notebook)] == [90, 120]
    assert sum('alt="seat 0: ' in html for html in shown(notebook, "text/html")) == 2
    assert (tmp_path / "ambush.mp4").stat().st_size > 10_000


def test_sixteen_futures(tmp_path):
    notebook = run_example("sixteen_futures", tmp_path, last="len(outcomes), len(outcomes.drop_duplicates())")
    assert result(notebook)[0] == 16
    assert result(notebook)[1] > 8
    assert len(videos(notebook)) == 2


def test_bot_beside_a_person(tmp_path):
    notebook = run_example("bot_beside_a_person", tmp_path, last="link, listed[0]['players']")
    link, players = result(notebook)
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?room=\S+", link)
    assert (players, len(videos(notebook))) == ({0: "Squire"}, 1)


def test_train_an_agent_briefly(tmp_path):
    notebook = run_example("train_an_agent", tmp_path, (TRAINING, "MINUTES, EPISODES = 0.02, 2"), last=SCORES)
    assert len(result(notebook)) == 4


@pytest.mark.timeout(3000)
def test_an_agent_trained_in_the_learned_world_beats_a_random_one_in_the_source_game(tmp_path, capsys):
    last = f"{SCORES}, model.num_timesteps"
    scores, steps = result(run_example("train_an_agent", tmp_path, (TRAINING, TRAINING), last=last))
    with capsys.disabled():
        print(f"\nafter {steps} steps: {scores}")
    assert scores["source", "trained"]["low"] > scores["source", "random"]["high"]
