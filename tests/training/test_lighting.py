"""A game with an adapter that has a light in it."""

import numpy as np
import pytest

from agora_ray.adapter import Entity, Kind, Scene, Spec
from tests.commands import answer

WIDTH, HEIGHT = 160, 120
ART = np.random.default_rng(0)
FLOOR = ART.integers(90, 220, (HEIGHT // 2, WIDTH // 2, 3)).repeat(2, 0).repeat(2, 1)
BODY = ART.integers(60, 220, (8, 8, 3))


class Lantern:
    """The player is put somewhere new in each episode, and lights the floor around it."""

    spec = Spec("Lantern", (WIDTH, HEIGHT), (Kind("bearer", (8, 8), "player"),), camera=(WIDTH / 2, HEIGHT / 2))

    def reset(self, seed):
        self.rng, self.tick = np.random.default_rng(seed), 0
        self.place = self.rng.integers(10, (WIDTH - 10, HEIGHT - 10))

    def step(self, controls):
        self.tick += 1
        step = np.rint(3 * np.array(controls[0].move)).astype(int)
        self.place = np.clip(self.place + step, 10, (WIDTH - 10, HEIGHT - 10))

    def scene(self):
        return Scene([Entity(0, "bearer", *self.place.tolist())], over=self.tick == 60)

    def frame(self, player):
        (x, y), picture = self.place, FLOOR.copy()
        picture[y - 4 : y + 4, x - 4 : x + 4] = BODY
        rows, columns = np.ogrid[:HEIGHT, :WIDTH]
        return (picture * (0.3 + 0.8 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 50**2))[..., None]).astype("u1")


@pytest.mark.accept
def test_the_transformer_learns_the_light_that_the_sprites_cannot(tmp_path):
    game, captures, bundle = f"{__name__}:Lantern", tmp_path / "captures", tmp_path / "bundle"
    answer("record", game, "--out", captures, "--episodes", 40)
    answer("train", captures, "--out", bundle, "--steps", 800, "--only", "renderer", "--only", "codec")
    scores = answer("eval", "--bundle", bundle, "--game", game, "--only", "renderer", "--episodes", 12)["renderer"]
    assert scores["psnr"] > max(30, scores["psnr_sprites_only"] + 8)
