from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from agora_ray.adapter import Tile
from agora_ray.inference.scene_renderer import SceneRenderer
from agora_ray.models.sprite_layer.layout import Backdrop, KindLook, SpriteConfig, tints_of
from agora_ray.models.sprite_layer.placements import Shown
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.world.entities.spec import EntitySpec, Observed
from tests.data.orchard import Orchard

GAME = replace(Orchard.spec, tile=20, tiles=(Tile("grass"), Tile("tree", size=(30, 44))), day=96)
SPEC = EntitySpec(GAME, 20, 1, 1, (Observed(angle=True),) * 3, map_shape=(1, 6, 10))


def random_sprites():
    """Smooth pictures that are clear at their edges, as fitted ones are."""
    looks = KindLook(), KindLook(rounding=None), KindLook(facings=0, rounding=None)
    backdrops = Backdrop(), Backdrop((0.5, 0.5), start=(-20, -10), travel=(60, 40))
    sprites = Sprites(SpriteConfig(looks, tuple(range(5)), backdrops), SPEC).requires_grad_(False)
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
    shown = Shown(rng.integers(3, size=30), values, ages, ages, np.zeros(30), tiles, 7 * seed, camera, np.zeros(4))
    trained = sprites(sprites.layout.draw_list(shown), np.zeros(2, int), np.array(SPEC.view), tints_of(SPEC, shown))
    errors = np.abs(SceneRenderer(sprites).draw(shown) - 255 * trained.clamp(0, 1).permute(1, 2, 0).numpy())
    assert trained.std() > 0.05
    assert errors.mean() < 0.7
    assert errors.max() < 6


def test_a_bundle_stores_only_what_each_picture_shows_and_gives_it_back():
    sprites = random_sprites()
    sprites.pictures[1][:], sprites.pictures[2][:, :40] = 0, 0
    tensors = sprites.packed()
    assert tensors["boxes"][1:3].tolist() == [[0, 0, 0, 0], [1, 40, 127, 127]]
    loaded = Sprites.from_tensors(sprites.config, SPEC, tensors)
    assert all(map(np.array_equal, loaded.as_bytes(), sprites.as_bytes()))
    assert np.array_equal(loaded.layout.variants.splits, sprites.layout.variants.splits)


def test_weights_bring_their_variants_to_sprites_that_have_none():
    sprites = random_sprites()
    fresh = Sprites(sprites.config, SPEC)
    fresh.load_state_dict(sprites.state_dict())
    assert len(fresh.pictures) == len(fresh.layout.sizes) == len(sprites.pictures)
    assert torch.equal(fresh.pictures[-1], sprites.pictures[-1])


def test_a_split_that_leads_to_itself_is_refused():
    sprites = random_sprites()
    tensors = sprites.packed()
    tensors["splits"][0, 0] = len(sprites.pictures) - 2
    with pytest.raises(ValueError, match="a split names"):
        Sprites.from_tensors(sprites.config, SPEC, tensors)
