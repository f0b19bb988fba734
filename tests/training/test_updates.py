"""Batches of recorded updates."""

import numpy as np
import pytest
import torch

from agora_ray.data.captures.footage import rule_footage, updates_of
from agora_ray.data.captures.recorder import CLIP_UPDATES, CLIPS, LONG_UPDATES, draw_clip
from agora_ray.models.autoencoder import to_windows
from agora_ray.models.window import COLUMNS, LATENT, ROWS, cell_size
from agora_ray.training.datasets.footage import episode_loaders
from agora_ray.training.datasets.updates import UpdateSampler
from agora_ray.training.resume import seeded_networks
from agora_ray.training.trainer import Trainer
from agora_ray.world.state import to_fixed
from tests.bundles import TINY
from tests.quarry import SPEC, VIEWPORT, Quarry
from tests.worlds import recorded

GAME = Quarry()
CELL = int(cell_size(VIEWPORT.size)[0])


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("captures"), GAME, 1)


@pytest.fixture(scope="module")
def networks():
    return seeded_networks(TINY, SPEC, VIEWPORT)


@pytest.fixture
def sampler(captures, networks):
    loaders = episode_loaders(captures, networks["renderer"].layout, captures.filmed)
    return UpdateSampler(loaders, networks["renderer"], networks["codec"], np.random.default_rng(0))


@pytest.fixture
def walk(captures, networks, sampler):
    def walk(*cells):
        """The updates of a clip in which the player stands so many cells to the east."""
        states = captures.read(captures.filmed[0]).states[np.zeros(2 * len(cells), int)]
        states.position[:, 0] = to_fixed(4.5 + 4.5j + np.repeat(cells, 2) * CELL / 32)
        footage = rule_footage(networks["renderer"].layout, states, draw_clip(GAME, states, 0, 0, len(cells)))
        return sampler.load(lambda: [updates_of(footage)]), states

    return walk


def test_a_point_is_the_mean_of_its_pixels_and_only_those_in_view_are_known(walk, sampler, networks):
    (update,), states = walk(0.25)
    frames, _, known = (to_windows(each, 2)[0, 1].numpy() for each in sampler.batch([update]).examples)
    stride = int(networks["codec"].stride[0])
    x, y = networks["renderer"].layout.corner(networks["renderer"].layout.show(states, 1, 0)) - update.origin * CELL
    window = np.full((ROWS * CELL, COLUMNS * CELL, 3), np.nan)
    window[y : y + VIEWPORT.size[1], x : x + VIEWPORT.size[0]] = GAME.draw(states, 1, 0)
    means = window.reshape(2 * ROWS, stride, 2 * COLUMNS, stride, 3).mean((1, 3)).transpose(2, 0, 1)
    assert np.array_equal(known[0] == 1, np.isfinite(means[0]))
    assert np.nanmax(np.abs(255 * frames - means)) < 1


def test_history_never_reaches_into_another_clip(captures, networks, sampler):
    (episode,) = episode_loaders(captures, networks["renderer"].layout, captures.filmed)
    lengths = [len(update.earlier(99)) for update in sampler.load(episode)]
    assert lengths == [*range(CLIP_UPDATES)] * CLIPS + [*range(LONG_UPDATES)]


def test_history_holds_the_earlier_latents_over_the_same_ground(walk, sampler):
    updates, _ = walk(0, 1, 3)
    for update in updates:
        update.latent = torch.rand(ROWS, COLUMNS, LATENT)
    history, dropped, first = sampler.batch([updates[2], updates[2], updates[0]]).history(3, [True, False, True])
    for age, (earlier, moved) in enumerate([(updates[1], 2), (updates[0], 3)]):
        assert torch.equal(history[:, :-moved, age, :-1], earlier.latent[:, moved:])
        assert history[:, :-moved, age, -1].all()
        assert not history[:, -moved:, age].any()
    assert not (history[:, :, 2].any() or dropped.any() or first.any())


def test_history_ends_at_a_jump_and_at_an_update_with_no_latent(walk, sampler):
    updates, _ = walk(-4, 0, 1, 2)
    assert [len(update.earlier(9)) for update in updates] == [0, 0, 1, 2]
    updates[1].latent = torch.rand(ROWS, COLUMNS, LATENT)
    assert not sampler.batch(updates[3:]).history(2, [True]).any()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.cuda
def test_a_gpu_learns_from_them(captures, tmp_path):
    """With no sprites fitted, the networks have the whole picture to learn."""
    trainer, notes = Trainer(captures.path, tmp_path, device="cuda"), []
    trainer.stages = trainer.stages[-1:]
    for steps in (1, 200, 220):
        trainer.train(steps, (), notes.append, in_steps=True)
    first, last = (float(note.partition("pixels ")[2][:7]) for note in (notes[0], notes[-1]))
    assert last < first / 2
