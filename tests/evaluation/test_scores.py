"""Each score, on clips and episodes whose score is known."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from agora_ray.bundle import load_bundle
from agora_ray.data.captures.recorder import draw_clip
from agora_ray.evaluation.benchmark import count_flops, time_models, update_flops
from agora_ray.evaluation.consistency import AgreementScorer, BodyPatches, IdentityScorer, other_view, train_classifier
from agora_ray.evaluation.descriptions import explain
from agora_ray.evaluation.drift import count_overlaps, play_minutes, score_drift
from agora_ray.evaluation.dynamics import score_adherence
from agora_ray.evaluation.evaluation_set import EvaluationClip, episodes_between, moving_clips, new_episodes
from agora_ray.evaluation.evaluator import score_bundle
from agora_ray.evaluation.pictures import PICTURE_KEYS, PictureScorer, flicker_of, psnr, score_flicker, stream
from agora_ray.evaluation.report import write_report
from agora_ray.evaluation.views import KeptClip, score_views
from agora_ray.games.cinderkeep.game import VIEWPORT, Cinderkeep
from agora_ray.games.drawing import SpriteDrawer
from agora_ray.inference.renderers import renderer_of
from agora_ray.inference.rendering import ViewRenderer
from agora_ray.inference.view_cache import View
from agora_ray.models.window import Window
from agora_ray.world.engine import Engine
from agora_ray.world.game import source_engine
from agora_ray.world.state import BODIES, State, to_fixed
from agora_ray.world.view import Viewport, camera_for
from tests import quarry
from tests.bundles import quarry_bundle
from tests.commands import QUARRY
from tests.worlds import AGENT, CAMERA, START, T, arena, fight

GAME, PIT = Cinderkeep(), quarry.Quarry()
PIT_CAMERA = camera_for(quarry.SPEC, quarry.VIEWPORT)


def block(look, facing, frame):
    """A plain colour for each pose of Cinderkeep, over the middle of its box."""
    index = GAME.spec.index("looks", look)
    width, height = GAME.spec.looks[index].size
    picture, margin = np.zeros((height, width, 4)), 0 if GAME.spec.looks[index].layer == "ground" else width // 4
    picture[:, margin : width - margin] = *np.random.default_rng([index, facing, frame]).random(3), 1
    return picture


# Cinderkeep's fights without its art, which takes seconds to draw, and without its light, which flickers.
DRAWER = SpriteDrawer(GAME.spec, Viewport((296, 216)), block)
BLOCKS = SimpleNamespace(viewport=DRAWER.camera.viewport, draw=DRAWER.draw)


def perfect(game):
    """A renderer that draws what the game does."""
    return SimpleNamespace(
        render=lambda jobs: [np.stack([game.draw(ticks, row, seat) for row in (0, 1)]) for _, ticks, seat in jobs]
    )


@cache
def true_clip(seat):
    return stream(perfect(BLOCKS), DRAWER.camera, EvaluationClip(fight(), draw_clip(BLOCKS, fight(), 0, seat, 12)))


@cache
def pit_clips():
    return list(moving_clips(PIT, new_episodes(PIT, 0, 6), 0))


@pytest.fixture(autouse=True)
def brief_classifier(monkeypatch):
    monkeypatch.setattr("agora_ray.evaluation.consistency._MAX_STEPS", 25)


def with_true_sprites(networks, gain=1.0):
    """Under a decoder that multiplies them by `gain`, and a gain map that halves them."""
    for pose, picture in enumerate(networks["renderer"].sprites.pictures):
        picture.data[:] = torch.tensor(PIT.picture(pose) / 255).movedim(-1, 0)
    networks["renderer"].gain_map.fill_(0.5)
    networks["codec"].decoder.write.bias.data.view(2, 6, -1)[:, 3:] = 4 * (gain - 1)


def test_psnr_is_of_whole_frames_of_entities_and_of_the_worst_frames():
    true = stream(perfect(PIT), PIT_CAMERA, pit_clips()[0])

    def scores(generated):
        scorer = PictureScorer(None, None, PIT_CAMERA, PIT, [true.source])
        scorer.add(true._replace(generated=generated))
        return scorer.scores()

    off_by_one = scores(true.truth ^ 1)
    assert tuple(off_by_one) == PICTURE_KEYS
    assert all(explain(key, 1)[1] for key in PICTURE_KEYS)
    for key in ("psnr", "psnr_entities", "psnr_worst_frames"):
        assert off_by_one[key] == pytest.approx(48.13, abs=0.01)
    assert off_by_one["psnr_mean_frame"] == pytest.approx(psnr(true.truth, true.truth[len(true.truth) // 2]))

    glitching = true.truth ^ 1
    glitching[3:5] = true.truth[3:5] ^ 16
    assert scores(glitching)["psnr_worst_frames"] == pytest.approx(24.05, abs=0.01)
    assert scores(glitching)["psnr"] == pytest.approx(48.13 - 10 * np.log10((14 + 2 * 256) / 16), abs=0.01)

    colours = np.rint(255 * np.array([quarry.COLOURS["digger"], quarry.COLOURS["beetle"]]))
    on_bodies = (true.truth[..., None, :] == colours).all(-1).any(-1)[..., None]
    smudged = scores(np.where(on_bodies, true.truth ^ 16, true.truth))
    assert smudged["psnr_entities"] == pytest.approx(24.05, abs=0.01)
    assert smudged["psnr"] > 35


def test_the_baselines_are_the_autoencoder_and_the_sprites_under_their_gain_map(tmp_path):
    bundle, (clip, *_) = quarry_bundle(tmp_path, lambda networks: with_true_sprites(networks, 0.75)), pit_clips()
    scores = score_views(bundle, ViewRenderer(bundle), PIT, [clip], (), ["renderer"])[0]["renderer"]
    truth = clip.clip.frames()
    assert scores["psnr"] == pytest.approx(psnr(0.75 * truth, truth), abs=0.15)
    assert scores["psnr_codec"] == pytest.approx(psnr(0.75 * truth, truth), abs=0.15)
    assert scores["psnr_sprites_only"] == pytest.approx(psnr(0.5 * truth, truth), abs=0.15)


def test_true_sprites_score_perfectly_in_a_report_that_holds_their_clips(tmp_path):
    bundle = quarry_bundle(tmp_path / "bundle", with_true_sprites)
    scores = score_bundle(bundle, 0, 2, 0, None, QUARRY, ["renderer"], tmp_path, "cpu", print)["renderer"]
    assert min(scores["psnr"], scores["psnr_entities"], scores["psnr_worst_frames"]) > 100
    assert (scores["flicker"], scores["psnr_codec"], scores["clips"]) == (0, None, 2)
    assert scores["identity"] == scores["identity_true_frames"] == 1
    with np.load(tmp_path / "clips.npz") as clips:
        assert (clips["truth"].shape, clips["covered"].shape) == ((2, 16, 128, 160, 3), (2, 128, 160))
        assert np.array_equal(clips["truth"], clips["generated"])


def test_a_clip_keeps_only_its_own_states_of_an_episode_that_is_played_among_any_others(monkeypatch):
    together = new_episodes(PIT, 0, 3)
    monkeypatch.setattr("agora_ray.evaluation.evaluation_set._SIDE_BY_SIDE", 1)
    apart = list(episodes_between(PIT, 0, 1, 3))
    assert [each.states.to_bytes() for each in apart] == [each.states.to_bytes() for each in together[1:]]
    states, clip = next(moving_clips(PIT, together, 0))
    assert len(states) == clip.length
    assert not np.shares_memory(states.records, together[0].states.records)


def test_only_the_first_and_the_worst_clips_are_kept_when_memory_is_short(tmp_path, monkeypatch):
    monkeypatch.setattr("agora_ray.evaluation.views._MAX_KEPT_BYTES", 0)
    monkeypatch.setattr("agora_ray.evaluation.views.CLIPS_SHOWN", 1)
    errors, true = iter(np.repeat([1, 2, 16, 4], 8).tolist()), perfect(PIT)
    renderer = SimpleNamespace(render=lambda jobs: [true.render(jobs)[0] ^ next(errors)])
    _, kept = score_views(quarry_bundle(tmp_path), renderer, PIT, pit_clips()[:4], (), ["renderer"], keep=True)
    assert [clip.number for clip in kept] == [0, 2]


def test_a_black_border_is_scored_unless_format_1_added_it():
    (states, clip), frame = pit_clips()[0], np.pad(np.ones((100, 120, 3), np.uint8), [(14, 14), (20, 20), (0, 0)])
    source = EvaluationClip(states, replace(clip, frame=lambda index: frame))
    traced = camera_for(replace(quarry.SPEC, traced=True), quarry.VIEWPORT)
    assert stream(perfect(PIT), PIT_CAMERA, source).covered.all()
    assert np.array_equal(stream(perfect(PIT), traced, source).covered, frame[..., 0] > 0)


def test_scrolling_and_moving_bodies_are_not_flicker_and_a_pulse_is():
    truth, origins = true_clip(0).truth, true_clip(0).origins
    assert len(np.unique(origins, axis=0)) > 1
    assert score_flicker(flicker_of(truth, truth, origins)) == {"flicker": 0, "flicker_between_updates": 0}
    pulse = (np.arange(24) // 2 % 2 * 4).astype(np.uint8)[:, None, None, None]
    scores = score_flicker(flicker_of(truth, truth // 2 + pulse, origins))
    assert scores == pytest.approx({"flicker": 4 * 11 / 23, "flicker_between_updates": 4}, abs=0.1)


def test_a_body_drawn_as_another_kind_loses_its_identity():
    states = pit_clips()[0].states.copy()
    states.position[:, AGENT] = states.position[:, 0] + to_fixed(1.5 + 0.5j)
    states.tiles[:] = quarry.FLOOR  # Or the ground behind them would tell them apart.
    patches, clip = BodyPatches(PIT_CAMERA), EvaluationClip(states, draw_clip(PIT, states, 0, 0, 8))
    true, scorer = stream(perfect(PIT), PIT_CAMERA, clip), IdentityScorer(patches, train_classifier(patches, [clip]))
    green = true.truth.copy()
    green[(green == np.rint(255 * np.array(quarry.COLOURS["digger"]))).all(-1)] = 26, 153, 26
    scorer.add(true._replace(generated=green))
    assert scorer.scores() == {"identity": 0.5, "identity_true_frames": 1, "identity_commonest": 0.5}


def test_true_views_agree_and_one_that_lags_a_tick_does_not():
    def compared(ours, theirs):
        scorer = AgreementScorer(BodyPatches(DRAWER.camera), lambda patches: patches.sum((1, 2, 3)) // 2000)
        scorer.add(ours, theirs)
        return scorer.scores()

    ours, theirs = true_clip(0), true_clip(1)
    assert (ours.origins != theirs.origins).any()
    assert any((things.source >= BODIES).any() for things in ours.things)
    agreed = compared(ours, theirs)
    assert (agreed["same_kind"], agreed["same_tick"], agreed["pairs"]) == (1, 1, 1)
    assert agreed["psnr_between_views"] > 50
    late = [column[[0, *range(23)]] for column in (theirs.generated, theirs.origins)]
    lagging = compared(ours, theirs._replace(generated=late[0], origins=late[1]))
    assert lagging["same_tick"] < 0.05
    assert lagging["same_kind"] < 0.9
    assert lagging["psnr_between_views"] < 30


def test_the_other_view_overlaps_and_never_shares_the_window():
    rules, state = arena()
    rules.join(state, 1)
    ticks, paired = State.join([state] * 2), set()
    for start, apart in np.ndindex(36, 50):
        pixels = np.array([[start, 0], [start + (apart if apart < 48 else 271 + apart), 0]])
        ticks.position[:, :2] = to_fixed(START + pixels @ CAMERA.unprojection @ (1, 1j))
        if other := other_view(GAME, CAMERA, EvaluationClip(ticks, draw_clip(GAME, ticks, 0, 0, 1))):
            ours, theirs = (Window.around([CAMERA.origin(ticks, 0, seat)] * 2, VIEWPORT.size) for seat in (0, 1))
            assert other.clip.seat == 1
            assert (ours.origin != theirs.origin).any()
            paired.add(int(np.ptp(pixels[:, 0])))
    assert paired == {*range(33, 48), 319}


def test_the_source_game_obeys_every_control_and_frozen_physics_none():
    def frozen(state):
        outcome = GAME.physics(state)._replace(facing=state.facing.copy(), mode=np.zeros_like(state.mode))
        outcome.branch[:] = np.abs(T.branch_step).argmin()
        return outcome

    episodes = new_episodes(GAME, 0, 2)
    rules, _ = arena()
    obeyed = score_adherence(source_engine(GAME, rules), GAME, episodes, 0)
    ignored = score_adherence(Engine(rules, frozen, GAME.experts), GAME, episodes, 0)
    for control in ("move", "button", "aim"):
        assert obeyed[control] == 1
        assert max(obeyed[f"{control}_ignored"], ignored[control]) < 0.3


def test_bodies_inside_walls_and_each_other_are_counted():
    _, state = arena([("imp", START + 3)], {(6, 10): "wall"})
    assert count_overlaps(T, state) == {"in_wall": 0, "in_body": 0}
    state.position[0, AGENT] = to_fixed(START + 0.1)
    assert count_overlaps(T, state) == {"in_wall": 0, "in_body": 2}
    state.position[0, AGENT] = to_fixed(START - 1.5j)
    assert count_overlaps(T, state) == {"in_wall": 1, "in_body": 0}


def test_a_view_that_fades_as_it_streams_has_drifted(tmp_path):
    bundle, true = quarry_bundle(tmp_path), perfect(PIT)

    def render(jobs):
        """Off by one level from a cold start, and by four once a view has had 30 updates."""
        ((view, *_),) = jobs
        view.age = getattr(view, "age", 0) + 1
        return [true.render(jobs)[0] ^ (4 if view.age > 30 else 1)]

    (minute,) = play_minutes(bundle, PIT, 0, 1 / PIT.spec.tick_rate, "cpu")
    drift = score_drift(bundle, PIT, [minute] * 2, SimpleNamespace(render=render))
    assert [drift[f"psnr_{key}"] for key in ("first_minute", "last_minute", "drift")] == pytest.approx(
        [48.13, 36.09, -12.04], abs=0.01
    )
    frames = np.zeros((2, 480, 640, 3), np.uint8)
    write_report(tmp_path, "<b>", {"drift": drift}, [KeptClip(0, 30, frames, frames, frames[0, ..., 0] == 0)])
    page = (tmp_path / "report.html").read_text()
    assert "<h1>&lt;b&gt;</h1>" in page
    assert "psnr_first_minute<td>48.13 dB<td>generated against true frames" in page
    assert page.count("<svg") == 2
    assert page.count(" src=") == page.count(' src="data:image/webp') == 1


@pytest.mark.accept
def test_the_shipped_bundle_gets_a_point_for_each_minute_begun():
    bundle = load_bundle()
    drift = score_drift(bundle, GAME, play_minutes(bundle, GAME, 0, 1.02, "cpu"), renderer_of(bundle))
    assert {len(curve) for curve in drift["by_minute"].values()} == {2}
    assert drift["by_minute"]["hits"][0] > 10 * drift["by_minute"]["false_hits"][0]


def test_the_floor_counts_what_a_view_takes_and_bench_reports_it(tmp_path, monkeypatch):
    monkeypatch.setattr("agora_ray.evaluation.benchmark._UPDATES", 2)
    bundle = quarry_bundle(tmp_path, lambda networks: with_true_sprites(networks, 0.75))
    renderer, job = ViewRenderer(bundle, tuned=False), (View(), pit_clips()[0].states[:2], 0)
    assert update_flops(renderer, [job]) == pytest.approx(count_flops(lambda: renderer.render([job])), rel=0.01)
    timed = time_models(bundle, "cpu", "cpu", 0.001, print)
    assert min(timed["view_ms"], timed["view_ms_plain"], timed["view_ms_floor"], *timed["stage_ms"].values()) > 0
