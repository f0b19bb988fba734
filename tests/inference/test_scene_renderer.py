from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from agora_ray.adapter import Tile
from agora_ray.inference.scene_renderer import SceneRenderer
from agora_ray.models.sprite_layer.layout import Shown, SpriteConfig, day_phase
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.world.entities.spec import EntitySpec, Observed
from tests.data.orchard import Orchard

GAME = replace(Orchard.spec, tile=20, tiles=(Tile("grass"), Tile("tree", size=(30, 44))), day=96)
SPEC = EntitySpec(GAME, 20, 1, 1, (Observed(angle=True),) * 3, map_shape=(1, 6, 10))


def random_sprites():
    """Smooth pictures that are clear at their edges, as fitted ones are."""
    sprites = Sprites(SpriteConfig((1, 1, 1), tuple(range(5))), SPEC).requires_grad_(False)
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
    shown = Shown(rng.integers(3, size=30), values, np.zeros(30, int), tiles, 7 * seed, rng.uniform(50, 110, 2))
    trained = sprites(sprites.layout.draw_list(shown), np.zeros(2, int), np.array(SPEC.view), day_phase(SPEC, 7 * seed))
    errors = np.abs(SceneRenderer(sprites).draw(shown) - 255 * trained.clamp(0, 1).permute(1, 2, 0).numpy())
    assert trained.std() > 0.05
    assert errors.mean() < 0.7
    assert errors.max() < 6
