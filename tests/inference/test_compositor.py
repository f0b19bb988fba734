from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from agora_ray.adapter import Tile
from agora_ray.games.cinderkeep.spec import SPEC as CINDERKEEP
from agora_ray.inference.compositor import Compositor
from agora_ray.inference.cpu_backend import CpuBackend
from agora_ray.inference.pixel_kernels import to_rgb
from agora_ray.models.sprite_layer.placements import Shown
from agora_ray.models.sprite_layer.rule_layout import RuleLayout
from agora_ray.models.sprite_layer.scene_layout import Backdrop, KindLook, SceneLayout, SpriteConfig
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.training.sprite_layer.estimator import FrameCrop, SpriteEstimator
from agora_ray.world.entities.spec import EntitySpec, Observed
from agora_ray.world.view import Viewport
from tests.data.orchard import Orchard
from tests.worlds import fight

GAME = replace(Orchard.spec, tile=20, tiles=(Tile("grass"), Tile("tree", size=(30, 44))), day=96)
SPEC = EntitySpec(GAME, 20, 1, 1, (Observed(angle=True),) * 3, map_shape=(1, 6, 10))


def random_sprites():
    """Smooth pictures that are clear at their edges, as fitted ones are."""
    looks = KindLook(), KindLook(rounding=None), KindLook(facings=0, rounding=None)
    backdrops = Backdrop(), Backdrop((0.5, 0.5), start=(-20, -10), travel=(60, 40))
    sprites = Sprites(SceneLayout(SPEC, SpriteConfig(looks, tuple(range(5)), backdrops)))
    chunks = len(sprites.drawn)
    sprites.vary(np.array([[chunks + 2, 1, 2, 0.5], [0, 0, 0, 10]], np.float32), np.arange(chunks) < chunks - 1)
    for picture in sprites.pictures:
        noise = F.interpolate(torch.rand(1, 4, 3, 3), picture.shape[1:], mode="bilinear")[0]
        picture[:, 1:-1, 1:-1] = torch.cat([noise[:3] * noise[3], noise[3:]])[:, 1:-1, 1:-1]
    sprites.tints.uniform_(-0.1, 0.1)
    return sprites


@pytest.mark.parametrize("seed", range(4))
def test_serving_draws_what_training_does(seed):
    torch.manual_seed(seed)
    rng, sprites = np.random.default_rng(seed), random_sprites()
    values = np.zeros((30, SPEC.schema.columns), np.float32)
    values[:, :3] = rng.uniform(-10, (210, 130, 360), (30, 3))
    tiles = rng.integers(3, size=SPEC.map_shape)
    ages, camera = rng.integers(9, size=30), rng.uniform(50, 110, 2)
    shown = Shown(
        rng.integers(3, size=30), values, *[ages] * 3, np.zeros(30), tiles, 7 * seed, camera, np.zeros(4), 0, ages
    )
    served = Compositor(sprites).draw(shown)
    crop = FrameCrop(0, sprites.layout.draw_list(shown), np.zeros(2, int), sprites.layout.tints(shown), served)
    errors = 255 * np.abs(SpriteEstimator(sprites, rng).errors(crop))[np.moveaxis(served, -1, 0) % 255 > 0]
    assert served.std() > 12
    assert np.abs(to_rgb(CpuBackend(sprites, None).composite(shown)) - served.astype(int)).mean() < 0.7
    assert errors.mean() < 0.9
    assert errors.max() < 6


def test_cached_ground_gives_what_compositing_every_sprite_does():
    torch.manual_seed(0)
    sprites = Sprites(layout := RuleLayout(CINDERKEEP, Viewport((300, 200), 0.5)))
    for picture in sprites.pictures:
        picture[:3].uniform_(0, 0.7), picture[3].fill_(0.7)
    compositor, estimator = Compositor(sprites), SpriteEstimator(sprites, np.random.default_rng(0))
    for target in (0, 1, -3 + 2j, 24 + 24j):
        shown = layout.show(fight(), 5, target)
        crop = FrameCrop(0, layout.draw_list(shown), np.zeros(2, int), (), compositor.draw(shown))
        assert 255 * np.abs(estimator.errors(crop)).max() < 4


def blank(sprites):
    return Sprites(SceneLayout(SPEC, sprites.layout.config))


def test_a_bundle_stores_only_what_each_picture_shows_and_gives_it_back():
    sprites = random_sprites()
    sprites.pictures[1][:], sprites.pictures[2][:, :40] = 0, 0
    tensors = sprites.packed()
    assert tensors["boxes"][1:3].tolist() == [[0, 0, 0, 0], [1, 40, 127, 127]]
    (loaded := blank(sprites)).unpack(tensors)
    assert all(map(np.array_equal, loaded.as_bytes(), sprites.as_bytes()))
    assert np.array_equal(loaded.layout.variants.splits, sprites.layout.variants.splits)


def test_weights_bring_their_variants_to_sprites_that_have_none():
    sprites = random_sprites()
    fresh = blank(sprites)
    fresh.load_state_dict(sprites.state_dict())
    assert len(fresh.pictures) == len(fresh.layout.sizes) == len(sprites.pictures)
    assert torch.equal(fresh.pictures[-1], sprites.pictures[-1])


@pytest.mark.parametrize(("column", "change"), [(0, -5), (2, 500), (3, -1)])
def test_boxes_that_would_lead_a_compiled_loop_astray_are_refused(column, change):
    sprites = random_sprites()
    tensors = sprites.packed()
    tensors["boxes"][0, column] += change
    with pytest.raises(ValueError, match="sprite"):
        blank(sprites).unpack(tensors, frozen=True)


def test_a_split_that_leads_to_itself_is_refused():
    sprites = random_sprites()
    tensors = sprites.packed()
    tensors["splits"][0, 0] = len(sprites.pictures) - 2
    with pytest.raises(ValueError, match="a split names"):
        blank(sprites).unpack(tensors)


@pytest.mark.parametrize(("anchor", "stands"), [((4, 30), True), ((10, 10), False)])
def test_a_tile_lies_on_its_anchor_and_stands_only_if_it_rises(anchor, stands):
    spec = replace(SPEC, game=replace(GAME, tiles=(Tile("cliff", size=(20, 40), anchor=anchor),)))
    tiles = np.ones(spec.map_shape, int)
    tiles[0, 2, 3] = 0
    nobody = np.zeros(0, int), np.zeros((0, spec.schema.columns)), *[np.zeros(0, int)] * 4
    shown = Shown(*nobody, tiles, 0, np.array([100, 60]), np.zeros(4), 0, np.zeros(0, int))
    placed = SceneLayout(spec, SpriteConfig((KindLook(),) * 3)).posed(shown)
    assert (placed.corner + anchor).tolist() == [[70, 50]]
    assert placed.group.tolist() == [3 + stands]
