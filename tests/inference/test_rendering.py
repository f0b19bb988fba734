from dataclasses import replace

import numpy as np
import pytest
import torch

from agora_ray.bundle import load_bundle
from agora_ray.evaluation.pictures import overlap, psnr
from agora_ray.games.cinderkeep.game import Cinderkeep
from agora_ray.inference.colour import to_yuv420
from agora_ray.inference.networks import random_networks
from agora_ray.inference.rendering import Pipeline, ViewRenderer
from agora_ray.inference.view_cache import View
from agora_ray.models.tiers import TIERS
from agora_ray.world.directing import create_world
from agora_ray.world.state import UNIT
from agora_ray.world.view import Viewport
from agora_ray.world.worlds import join_states, rules_of
from tests.worlds import T, fight


def updates(count):
    return [fight()[2 * index : 2 * index + 2].copy() for index in range(count)]


def streamed(view_renderer, seats, count=4):
    views = {seat: View() for seat in seats}
    jobs = ([(view, ticks, seat) for seat, view in views.items()] for ticks in updates(count))
    return np.array([view_renderer.render(batch) for batch in jobs])


def untrained_networks(with_sprites=True, **sizes):
    """Random, so that every input matters to them."""
    torch.manual_seed(0)
    tier = replace(TIERS["cpu"], transformer=replace(TIERS["cpu"].transformer, **sizes), with_sprites=with_sprites)
    networks = random_networks(tier, T.spec, Viewport((160, 120), 0.25))
    for picture in networks["renderer"].sprites.pictures if with_sprites else ():
        picture[:3].uniform_(0, 0.7), picture[3].fill_(0.7)
    networks["codec"].decoder.write.weight.data.normal_(0, 0.1)
    return networks["renderer"], networks["codec"]


@pytest.fixture(scope="module")
def view_renderer():
    return ViewRenderer(load_bundle())


def test_the_shipped_weights_draw_what_the_game_would_and_the_sprites_alone_do_not(view_renderer):
    """In a crowd, which scores below the average clip. tests/accept checks that."""
    (ticks,), game = updates(1), Cinderkeep()
    (frames,) = view_renderer.render([(View(), ticks, 0)])
    truth = np.stack([game.draw(ticks, row, 0) for row in range(2)])
    sprites = np.array(view_renderer.sprite_frames(view_renderer.update_of(View(), ticks, 0)))
    assert frames.shape == (2, 480, 640, 3)
    assert psnr(frames, truth) > 32
    assert psnr(sprites * (truth.mean() / sprites.mean()), truth) < 27


def test_the_tuned_path_draws_what_the_plain_one_does(view_renderer):
    assert psnr(streamed(view_renderer, [0]), streamed(ViewRenderer(load_bundle(), tuned=False), [0])) > 48


@pytest.mark.parametrize(
    "sizes",
    [
        {"steps": 1},
        {"steps": 4, "heads": 2, "history": 4},
        {"heads": 0, "kernel": 5},
        {"flow_blocks": 1, "spatial": (2,)},
        {"with_sprites": False},
    ],
)
def test_so_it_does_at_other_sizes_in_which_the_history_matters(sizes):
    tuned, plain = (streamed(Pipeline(*untrained_networks(**sizes), tuned), [0]) for tuned in (True, False))
    assert psnr(tuned, plain) > 45
    (cold,) = Pipeline(*untrained_networks(**sizes), tuned=False).render([(View(), updates(4)[-1], 0)])
    assert psnr(cold, plain[-1, 0]) < 70


def test_one_solver_step_gives_the_mean_and_the_served_number_samples(view_renderer):
    def of_seeds(renderer):
        first, second = updates(1) + updates(1)
        second.seed[:] += 1
        return renderer.render([(View(), first, 0), (View(), second, 0)])

    assert np.array_equal(*of_seeds(ViewRenderer(load_bundle(), steps=1)))
    assert 35 < psnr(*of_seeds(view_renderer)) < 65


def test_two_players_see_the_same_spot_alike(view_renderer):
    (ticks,) = updates(1)
    frames = view_renderer.render([(View(), ticks, seat) for seat in (0, 1)])
    corners = [view_renderer.layout.show(ticks, 1, seat).corner for seat in (0, 1)]
    assert psnr(*frames) < 25
    assert psnr(*overlap(frames[0][1], corners[0], frames[1][1], corners[1])) > 40


def test_views_that_take_turns_or_share_a_batch_get_what_they_would_alone(view_renderer):
    assert (streamed(view_renderer, [0, 1, 2], 2)[:, 1] == streamed(view_renderer, [1], 2)[:, 0]).all()
    renderer, autoencoder = untrained_networks()
    batched = Pipeline(renderer, autoencoder, tuned=False)
    alone = streamed(batched, [1])[:, 0]
    batched.batch = 8
    assert psnr(streamed(batched, [0, 1, 2])[:, 1], alone) > 55


@pytest.mark.parametrize("environment", load_bundle().spec.environments)
def test_the_encoder_gets_the_same_views_at_full_size_or_half(view_renderer, environment):
    """At half size a view begins on an even pixel."""
    spec, levels = view_renderer.spec, load_bundle().levels
    ticks = join_states([create_world(rules_of(spec, levels), 3, environment, 4, None)] * 2)
    for step in range(4):
        ticks.position[:, 1, 0] += UNIT // 23
        (frames,) = view_renderer.render([(View(), ticks, 1)])
        full, halved = (
            np.array(view_renderer.render_for_encoder([(View(), ticks, 1)], half)[0]) for half in (False, True)
        )
        assert np.abs(full.astype(int) - to_yuv420(torch.from_numpy(frames)).numpy()).max() <= 1
        moved = np.roll(frames, view_renderer.layout.show(ticks, 0, 1).corner % 2, (2, 1))
        small = to_yuv420(torch.from_numpy(moved.reshape(2, 240, 2, 320, 2, 3).mean((2, 4)))).numpy()
        assert psnr(halved[:, 1:240, 1:], small[:, 1:240, 1:]) > 42, step


@pytest.mark.parametrize(
    ("field", "change", "kept"), [("health", -1, 2), ("position", 5 * UNIT * np.array([1, 0]), 1), ("id", 1, 1)]
)
def test_history_starts_again_after_a_jump_or_a_respawn(view_renderer, field, change, kept):
    view, (first, second) = View(), updates(2)
    getattr(second, field)[:, 0] += change
    for ticks in (first, second):
        view_renderer.render([(view, ticks, 0)])
    assert view.history[7, 10, :, -1].sum() == kept


def test_rendering_never_changes_the_world(view_renderer):
    ticks = updates(1)[0]
    view_renderer.render([(View(), ticks, 0)])
    assert ticks.to_bytes() == updates(1)[0].to_bytes()
