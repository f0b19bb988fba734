from dataclasses import replace

import numpy as np
import pytest
import torch

from agora_ray.bundle import load_bundle
from agora_ray.evaluation.pictures import psnr
from agora_ray.games.cinderkeep.game import Cinderkeep
from agora_ray.inference.networks import random_networks
from agora_ray.inference.painter import Painter, Pipeline, View
from agora_ray.models.tiers import TIERS
from agora_ray.world.prefix import build_prefix, follow
from agora_ray.world.state import UNIT
from tests.worlds import T, fight


def updates(count):
    return [fight()[2 * index : 2 * index + 2].copy() for index in range(count)]


def streamed(painter, seats):
    views = {seat: View() for seat in seats}
    return np.array([painter.paint([(view, ticks, seat) for seat, view in views.items()]) for ticks in updates(5)])


def random_pipeline(tuned, steps=3):
    """Untrained, so that every input matters to it."""
    torch.manual_seed(0)
    tier = replace(TIERS["cpu"], renderer=replace(TIERS["cpu"].renderer, steps=steps))
    networks = random_networks(tier, T.spec)
    return Pipeline(networks["renderer"], networks["codec"], tuned)


@pytest.fixture(scope="module")
def painter():
    return Painter(load_bundle())


def test_the_shipped_weights_draw_what_the_game_would(painter):
    ticks = updates(1)[0]
    camera = follow(T, ticks, 0)
    (frames,) = painter.paint([(View(), ticks, 0)])
    assert frames.shape == (2, 216, 296, 3)
    # A crowd scores well below the average clip, which tests/accept holds to 27 dB.
    truth = camera.crop(Cinderkeep().draw(build_prefix(T, ticks, 0, camera.origin)))
    assert psnr(frames, truth) > psnr(truth.mean((0, 1, 2)), truth) + 7


def test_the_tuned_path_gives_the_plain_one_s_frames(painter):
    assert psnr(streamed(painter, [0]), streamed(Painter(load_bundle(), tuned=False), [0])) > 42


def test_in_one_precision_caches_and_dropped_tokens_change_nothing(monkeypatch):
    monkeypatch.setattr("agora_ray.inference.painter.fast_dtype", lambda device: torch.float32)
    latents = []
    for pipeline in (random_pipeline(tuned=True), random_pipeline(tuned=False)):
        view = View()
        for ticks in updates(4):
            prefix, _ = pipeline.look([(view, ticks, 0)])
            latent = pipeline.generate([view], prefix, pipeline.lay(prefix))
        latents.append(latent)
    torch.testing.assert_close(*latents, atol=1e-4, rtol=0)
    cold = pipeline.generate([View()], prefix, pipeline.lay(prefix))
    assert (cold - latent).abs().max() > 1e-2


def test_a_batch_of_views_gives_each_what_it_would_get_alone(painter):
    together = streamed(painter, [0, 1, 2])
    assert psnr(together[:, 1], streamed(painter, [1])[:, 0]) > 45
    assert psnr(together[:, 0], together[:, 1]) < 25


@pytest.mark.parametrize(
    ("field", "change", "kept"), [("health", -1, 2), ("position", 5 * UNIT * np.array([1, 0]), 1), ("id", 1, 1)]
)
def test_history_starts_again_after_a_jump_or_a_respawn(painter, field, change, kept):
    view, (first, second) = View(), updates(2)
    getattr(second, field)[:, 0] += change
    for ticks in (first, second):
        painter.paint([(view, ticks, 0)])
    assert len(view.past) == kept


def test_painting_never_changes_the_world(painter):
    ticks = updates(1)[0]
    painter.paint([(View(), ticks, 0)])
    assert ticks.to_bytes() == updates(1)[0].to_bytes()
