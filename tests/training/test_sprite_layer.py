"""A game that reports only places, and draws much more."""

import copy

import numpy as np
import pytest

from agora_ray.adapter import Entity, Kind, Scene, Spec, Tile
from agora_ray.data.adapters import AdapterGame, Filming
from agora_ray.data.captures.footage import scene_footage
from agora_ray.data.captures.scenes import PackedFrame, SceneEpisode
from agora_ray.data.controllers import ways_to_compare
from agora_ray.data.transitions.statistics import fit_spec, measure
from agora_ray.evaluation.pictures import psnr
from agora_ray.inference.compositor import Compositor
from agora_ray.models.renderer import Renderer, RendererConfig
from agora_ray.models.tiers import TIERS
from agora_ray.training.sprite_layer.initial import untrained_sprites
from agora_ray.training.sprite_layer.stage import SpriteStage
from agora_ray.training.sprite_layer.variants import _best_split, _Sightings
from agora_ray.world.game import Split

WIDTH, HEIGHT, TILE = 128, 64, 16
ART = np.random.default_rng(0)
HILLS = ART.integers(60, 160, (HEIGHT // 4, 80, 3), np.uint8).repeat(4, 0).repeat(4, 1)
BRICK, WALK = (
    ART.integers(256, size=(TILE, TILE, 3), dtype=np.uint8),
    ART.integers(256, size=(3, 12, 10, 3), dtype=np.uint8),
)


class Parade:
    """The walker has three frames and faces its way. Hills scroll at a quarter of the pace, and a wall's top is green.

    A badge is fixed to the screen, and a spark shows at random. All places are rounded down.
    """

    spec = Spec(
        "Parade",
        (WIDTH, HEIGHT),
        (Kind("viewer", (2, 2), "player"), Kind("walker", (10, 12))),
        tile=TILE,
        tiles=(Tile("brick"),),
    )

    def __init__(self, sparks):
        self.sparks = sparks

    def reset(self, seed):
        self.rng, self.tick = np.random.default_rng(seed), 0
        self.x, self.offset, self.way = self.rng.uniform(150, 250), 0, 1
        self.tiles = (np.arange(4)[:, None] >= self.rng.integers(2, 5, 26)) - 1

    def step(self, controls):
        self.tick, self.x = self.tick + 1, self.x + self.rng.uniform(0, 1.7)
        self.way = -np.sign(self.offset) if abs(self.offset) > 30 else self.way
        self.offset += 2.37 * self.way

    def scene(self):
        entities = [Entity(0, "viewer", self.x, HEIGHT / 2), Entity(1, "walker", self.x + self.offset, 20)]
        return Scene(entities, self.tiles, over=self.tick == 60)

    def frame(self, player):
        origin = self.x - WIDTH / 2
        picture = np.zeros((HEIGHT, 26 * TILE, 3), np.uint8)
        view = picture[:, int(origin) :][:, :WIDTH]
        view[:] = HILLS[:, int(origin / 4) :][:, :WIDTH]
        for y, x in np.argwhere(self.tiles == 0):
            tile = picture[TILE * y :, TILE * x :][:TILE, :TILE]
            tile[:] = BRICK
            if self.tiles[y - 1, x]:
                tile[:4] = 0, 200, 0
        view[14:, int(WIDTH / 2 + self.offset) - 5 :][:12, :10] = WALK[self.tick // 4 % 3][:, :: int(self.way)]
        view[50:60, 4:30] = 250
        if self.sparks:
            view[self.rng.integers(HEIGHT) :, self.rng.integers(WIDTH) :][:3, :3] = 255
        return view


def filmed(game, seeds):
    source, way = AdapterGame(game), ways_to_compare(game.spec, {})["idle"]
    played = (source.play(Split.TRAINING, (0, seed), way, Filming(film=range(1 + seed % 7, 60, 7))) for seed in seeds)
    return [SceneEpisode("", trajectory, list(map(PackedFrame.of, frames))) for trajectory, frames in played]


def fitted(game, count, steps):
    episodes, schema = filmed(game, range(count)), AdapterGame(game).schema
    trajectories = [each.trajectory for each in episodes]
    spec = fit_spec(schema, trajectories, measure(schema, trajectories))
    live = Renderer(RendererConfig(TIERS["cpu"].transformer), spec, untrained_sprites(spec, episodes))
    clips = [clip for each in episodes for clip in scene_footage(spec, each)]
    stage = SpriteStage(live, copy.deepcopy(live), (clips, clips), 0)
    for done in range(0, steps, 100):
        stage.take_turn(100, 1, done)
    return stage.candidate


@pytest.fixture(scope="module")
def sprites():
    return fitted(Parade(sparks=True), 60, 700)


@pytest.fixture(scope="module")
def frames(sprites):
    """True and learned ones of new episodes without sparks, and where the walker is."""
    renderer, spec = Compositor(sprites), sprites.layout.spec
    pairs = [
        (each.shown(spec, frame), frame) for each in filmed(Parade(False), range(100, 105)) for frame in each.frames
    ]
    placed = [sprites.layout.posed(shown) for shown, _ in pairs]
    return (
        np.stack([frame.pixels(spec.view) for _, frame in pairs]),
        np.stack([renderer.draw(shown) for shown, _ in pairs]),
        np.stack([each.take(each.group == 1).mask(0, spec.view) for each in placed]),
    )


def test_the_parallax_and_the_rounding_are_found(sprites):
    (hills,) = (each for each in sprites.layout.config.backdrops if any(each.travel))
    assert (hills.parallax[0], hills.rounding[0], sprites.layout.config.rounding[0]) == (0.25, 0, 0)
    walker = sprites.layout.config.kinds[1]
    assert (walker.rounding[0], walker.on_screen) == (0, True)


def test_the_walker_is_animated_and_faces_its_way(frames):
    true, learned, walker = frames
    assert psnr(learned[walker], true[walker]) > 35


def test_walls_get_their_tops_and_neither_the_badge_nor_the_sparks_leave_a_mark(frames):
    true, learned, walker = frames
    assert psnr(learned[~walker], true[~walker]) > 38
    assert learned[:, 50:60, 4:30].min() > 220


class Road:
    """Under still hills, a road of 150 pixels scrolls by itself and repeats."""

    spec = Spec("Road", (WIDTH, HEIGHT), (Kind("car", (4, 4), "player"),), camera=(WIDTH / 2, HEIGHT / 2))

    def reset(self, seed):
        self.tick = 0

    def step(self, controls):
        self.tick += 1

    def scene(self):
        return Scene([Entity(0, "car", 20, 10)], over=self.tick == 60)

    def frame(self, player):
        return np.vstack([HILLS[:40, :WIDTH], HILLS[40:, (np.arange(WIDTH) + 3 * self.tick) % 150]])


def test_a_road_scrolls_by_itself_for_longer_than_any_episode():
    game, sprites = Road(), fitted(Road(), 14, 200)
    assert [(each.speed, each.period) for each in sprites.layout.config.backdrops] == [((0, 0), 0), ((3, 0), 150)]
    (episode,) = filmed(game, [0])
    game.tick, shown = 1001, episode.shown(sprites.layout.spec, episode.frames[0])
    assert psnr(Compositor(sprites).draw(shown._replace(clock=1001)), game.frame(0)) > 33


def test_a_few_sightings_are_split_only_by_a_feature_that_has_split_their_pose_before():
    rng = np.random.default_rng(0)
    features = rng.uniform(0, 100, (12, 8))
    above = features[:, 5] > np.median(features[:, 5])
    sightings = _Sightings(np.outer(above, rng.normal(0, 300, 61)), features, 100)
    assert _best_split(sightings, set()) is None
    _, feature, period, threshold = _best_split(sightings, {5})
    assert (feature, period) == (5, 0)
    assert np.array_equal(features[:, 5] > threshold, above)
