"""A dancer has 20 poses of a body 16 pixels tall, in a box that is far larger."""

import copy

import numpy as np
import pytest

from agora_ray.adapter import Kind, Spec
from agora_ray.models.sprite_layer.heights import drawn_heights
from agora_ray.models.sprite_layer.scene_layout import KindLook, SceneLayout, SpriteConfig
from agora_ray.models.sprite_layer.sprites import Sprites
from agora_ray.training.sprite_layer.silhouettes import trim_rare_poses
from agora_ray.world.entities.spec import EntitySpec, Observed

POSES = 20
BODY, SPECK, BLAST = np.s_[:, 34:50, 28:38], np.s_[:, 5:7, 50:52], np.s_[:, 8:20, 4:16]


@pytest.fixture
def sprites():
    game = Spec("Dance", (64, 64), (Kind("dancer", (60, 60), "player", anchor=(30, 48)),))
    spec = EntitySpec(game, 20, 1, 1, (Observed(False, True, None),), False, (0, 0, 0), ())
    sprites = Sprites(SceneLayout(spec, SpriteConfig((KindLook(POSES),), tuple(range(POSES)))))
    for picture in list(sprites.pictures)[-POSES:]:
        picture[BODY] = 1
    return sprites


def test_a_rare_pose_loses_its_specks_and_keeps_what_is_solid(sprites):
    counts = np.full(len(sprites.pictures), 100)
    counts[-1] = 2
    for picture in list(sprites.pictures)[-2:]:
        picture[SPECK] = picture[BLAST] = 1
    clean = copy.deepcopy(sprites)
    trim_rare_poses(sprites, clean, counts)
    common, rare = list(clean.pictures)[-2:]
    assert [float(rare[part].mean()) for part in (BODY, SPECK, BLAST)] == [1, 0, 1]
    assert common.equal(sprites.pictures[-2])


def test_a_kind_is_as_tall_as_most_of_its_poses(sprites):
    sprites.pictures[-1][SPECK] = 1
    assert drawn_heights(sprites) == {0: 16}
