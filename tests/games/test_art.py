import math

import numpy as np
import pytest

from agora_ray.games.cinderkeep.art import ZOOM, sprite
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.world.spec import Look

LOOKS = {look.name: look for look in SPEC.looks}


@pytest.mark.parametrize("look", SPEC.looks, ids=lambda look: look.name)
def test_every_sprite_fits_its_box(look: Look) -> None:
    for facing, frame in np.ndindex(look.facings, look.frames):
        picture = sprite(look.name, facing, frame)
        assert picture.shape == (math.ceil(look.size[1] * ZOOM), math.ceil(look.size[0] * ZOOM), 4)
        assert picture.dtype == np.float32
        assert picture.min() >= 0 and 0.15 < picture.max() <= 1
        assert (picture[..., :3] <= picture[..., 3:]).all()
        if look.layer != "ground":
            border = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
            assert border.max() < 0.1, f"facing {facing}, frame {frame} is clipped"


@pytest.mark.parametrize("name", sorted({tile.cover if tile.joins else tile.ground for tile in SPEC.tiles} - {None}))
def test_ground_has_no_gaps(name: str) -> None:
    look = LOOKS[name]
    clear = np.ones((390, 750))
    for x, y in np.ndindex(5, 5):
        alpha = sprite(name, look.facings - 1, (x + 2 * y) % look.frames)[..., 3]
        left, top = 375 + 60 * (x - y) - int(look.anchor[0] * ZOOM), 60 + 30 * (x + y) - int(look.anchor[1] * ZOOM)
        clear[top : top + alpha.shape[0], left : left + alpha.shape[1]] *= 1 - alpha
    assert clear[120:240, 255:495].max() < 1e-4


def test_drawing_again_gives_the_same_picture() -> None:
    assert np.array_equal(sprite("knight", 3, 8), sprite.__wrapped__("knight", 3, 8))


def test_a_frame_the_look_lacks_is_refused() -> None:
    with pytest.raises(ValueError, match="frames"):
        sprite("imp", 0, 10)
