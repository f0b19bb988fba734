"""docs/tutorial.md on a tiny budget: the whole path, by the public commands, for a platformer in one file."""

import json
import shutil

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image
from safetensors.numpy import load_file

import agora_ray
from agora_ray.adapter import Controls
from agora_ray.bundle import load_bundle
from agora_ray.client.envs.local_models import Networks
from agora_ray.client.rollouts import rerun_recording
from agora_ray.client.stepping import SteppedDriver
from agora_ray.data.captures.folder import open_captures
from agora_ray.evaluation.pictures import psnr
from agora_ray.games import find_game
from agora_ray.training.game_trainer import GameTrainer
from agora_ray.world.directing import create_world
from tests.commands import COIN_HOP, agora, answer, complaint

pytestmark = pytest.mark.timeout(1800)
RIGHT, JUMP = Controls((1, 0)), Controls(buttons=("jump",))


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coins") / "captures"
    assert answer("record", COIN_HOP, "--out", folder, "--episodes", 150)["episodes"] == 150
    return folder


@pytest.fixture(scope="module")
def bundle(captures):
    """In steps, so that it learns as much on a slow machine as on a fast one."""
    done = agora("train", captures, "--out", captures.with_name("bundle"), "--steps", 3000)
    assert done.returncode == 0, done.stderr
    assert "same game" in done.stderr.splitlines()[-1] or "It is not the same game" in done.stderr
    return captures.with_name("bundle")


@pytest.fixture(scope="module")
def few(captures):
    later = shutil.ignore_patterns("0-0001*", "0-0000[1-9]*", "0-00000[2-9]*")
    return shutil.copytree(captures, captures.with_name("few"), ignore=later)


def session_of(bundle, seed=3):
    """In this process, which spares the start of a cluster."""
    networks = Networks.shared(load_bundle(bundle))
    world = create_world(networks.rules, seed, None, 1, None)
    return agora_ray.Session(None, SteppedDriver(networks, world))


def before_the_last_two_coins(bundle):
    """They lie on the ground, one tile and two to the frog's right."""
    session = session_of(bundle)
    for slot in (6, 7, 8):
        session.remove(slot)
    session.move(4, (80, 272))
    session.move(5, (112, 272))
    return session


def test_it_is_the_same_game(bundle, tmp_path):
    scores = answer("eval", "--bundle", bundle, "--game", COIN_HOP, "--episodes", 24, "--save", tmp_path)
    assert [each for each in scores["play"]["measures"] if not each["holds"]] == []
    assert scores["play"]["same_game"]
    ways = {each["controls"] for each in scores["play"]["measures"]}
    assert ways >= {"idle", "random", "jump held", "jump tapped", "bot collector"}
    assert scores["renderer"]["psnr"] > scores["renderer"]["psnr_mean_frame"] + 8
    assert scores["simulation"]["step_errors"] < 0.1 * scores["simulation"]["step_errors_repeated"]
    coins = next(each for each in scores["simulation"]["events"] if each["name"] == "coin goes")
    assert min(coins["precision"], coins["recall"]) > 0.8
    report = (tmp_path / "report.html").read_text()
    assert "It is the same game" in report
    assert "running freely: real on the left" in report


def test_an_undertrained_world_is_not(few, tmp_path):
    assert agora("train", few, "--out", tmp_path, "--steps", 4).returncode == 0
    done = agora("eval", "--bundle", tmp_path, "--game", COIN_HOP, "--episodes", 9, "--only", "play")
    assert done.returncode == 0
    assert "It is not the same game" in done.stdout
    assert "frog speed along" in done.stdout


def test_one_function_measures_a_jump_in_both_games(bundle):
    def jump(game):
        game.reset(1)
        heights = []
        for controls in [JUMP] + [Controls()] * 29:
            frog = next(each for each in game.scene().entities if each.kind == "frog")
            game.step({frog.id: controls})
            heights.append(frog.y)
        assert game.frame(frog.id).shape == (320, 448, 3)
        return heights

    learned, real = agora_ray.LearnedGame(bundle), find_game(COIN_HOP)
    assert learned.spec == real.spec
    assert jump(learned) == jump(real)
    assert min(jump(real)) == 278 - 91


def test_a_coin_goes_and_scores_and_the_last_ends_the_game_until_the_next(bundle):
    session = before_the_last_two_coins(bundle)
    steps = [session.step({0: {"move": (1, 0)}}, render=False) for _ in range(55)]
    scenes = [step.state.scene() for step in steps]
    assert [(scene.attributes["score"], scene.over) for scene in (scenes[0], scenes[2], scenes[5])] == [
        (0, False),
        (10, False),
        (20, True),
    ]
    assert [event.slot for step in steps[1:6] for event in step.events if event.type == "death"] == [4, 5]
    assert (scenes[-1].over, scenes[-1].attributes["score"]) == (False, 0)
    assert sum(each.kind == "coin" for each in scenes[-1].entities) == 5


def test_forks_batches_files_and_reruns_are_exact(bundle, tmp_path):
    rng = np.random.default_rng(0)
    actions = [{0: [int(rng.integers(9)), 0, int(rng.integers(2))]} for _ in range(60)]
    session = session_of(bundle)
    recording = session.rollout(60, actions, progress=False)
    recording.save(tmp_path / "played.zip")
    loaded = agora_ray.Recording.load(tmp_path / "played.zip")
    rerun = rerun_recording(session._driver.models, loaded, False)
    assert rerun._states(60).to_bytes() == recording._states(60).to_bytes()
    assert recording.table()["world_score"].iloc[-1] == session.state.scene().attributes["score"]
    assert "<img" in session._repr_html_()

    batch, single = agora_ray.vector_env(5, bundle=bundle), agora_ray.gym_env(bundle=bundle)
    assert (batch.reset(seed=7)[0][2] == single.reset(seed=9)[0]).all()
    for chosen in rng.integers(6, size=(40, 5)):
        together, alone = batch.step(chosen), single.step(chosen[2])
        assert all(np.array_equal(ours[2], theirs) for ours, theirs in zip(together[:4], alone[:4], strict=True))
        if alone[2]:
            break


@pytest.mark.parametrize("game", [None, COIN_HOP])
def test_an_environment_has_fitted_actions_a_score_and_an_end(bundle, game):
    env = agora_ray.gym_env(bundle=bundle, game=game)
    assert env.action_space == gymnasium.spaces.Discrete(6), "up and down do nothing"
    check_env(env, skip_render_check=True)
    envs, rng = agora_ray.vector_env(8, bundle=bundle, game=game), np.random.default_rng(0)
    envs.reset(seed=0)
    steps = [envs.step(actions) for actions in rng.integers(6, size=(25, 8)).repeat(8, 0)]
    assert {reward for step in steps for reward in step[1]} - {20} == {0, 10}
    assert any(step[2].any() for step in steps)


def test_an_environment_resets_from_a_snapshot_and_a_batch_starts_again_by_itself(bundle):
    session = before_the_last_two_coins(bundle)
    envs = agora_ray.vector_env(2, bundle=bundle)
    first = envs.reset(options={"snapshot": session.snapshot()})[0]
    right = envs._single.actions.index({"move": [1, 0], "aim": [0, 0], "buttons": []})
    while not (result := envs.step([right, 0]))[2].any():
        pass
    assert (result[1].tolist(), result[2].tolist()) == ([10, 0], [True, False])
    seen, rewards, terminated, *_ = envs.step([right, 0])
    assert (seen[0] == first[0]).all()
    assert not rewards.any()
    assert not terminated.any()


def test_training_leaves_curves_and_a_sample(bundle):
    truth, generated = np.vsplit(np.array(Image.open(bundle / "logs/sample.png")), 2)
    assert psnr(generated, truth) > 30
    written = b"".join(path.read_bytes() for path in bundle.glob("logs/events.out.tfevents.*"))
    assert all(tag in written for tag in (b"sprites/held_out_error", b"sprites/sample"))


def test_eval_never_imports_a_game_that_only_the_bundle_names(bundle):
    assert "--game" in complaint("eval", "--bundle", bundle)


@pytest.mark.accept
def test_a_thinned_dataset_is_drawn_anew_and_the_trees_stay(few, tmp_path, monkeypatch):
    monkeypatch.setattr("agora_ray.data.transitions.dataset._MAX_BYTES", 2 << 20)
    monkeypatch.setattr("agora_ray.training.game_trainer._SAMPLE_STEPS", 10)
    trainer = GameTrainer(open_captures(few), tmp_path, print)
    first, trees = trainer._dataset, trainer.best["simulation"].phases[0].trees
    trainer.train(30, ["simulation"], in_steps=True)
    assert sum(trainer.progress.updates.values()) == 30
    assert trainer._dataset.episode.tolist() != first.episode.tolist()
    assert trainer.best["simulation"].phases[0].trees is trees


def test_training_resumes_and_changes_only_what_it_is_asked_to(few, tmp_path):
    command = "train", few, "--out", tmp_path / "out", "--steps"
    answer(*command, 6)
    before = {part: load_file(tmp_path / "out" / f"{part}.safetensors") for part in ("simulation", "renderer")}
    done = agora(*command, 60, "--only", "renderer", "--json")
    assert "going on from" not in done.stderr, "the checkpoint is the bundle's own"
    for part, changed in (("simulation", False), ("renderer", True)):
        after = load_file(tmp_path / "out" / f"{part}.safetensors")
        assert any((after[key] != old).any() for key, old in before[part].items()) == changed
    assert answer(*command, 60, "--only", "renderer")["id"] == json.loads(done.stdout)["id"], "its steps were used up"


def test_the_models_are_timed(bundle):
    timings = answer("bench", "--bundle", bundle, "--seconds", 0.01)
    assert timings["view_ms"] > 0
    assert list(timings["simulation_ms_by_sessions"]) == ["1", "10", "100"]
    assert list(timings["simulation_ms_by_entities"]) == ["20", "64", "200"]
