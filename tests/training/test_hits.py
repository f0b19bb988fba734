"""Hit shapes, delays, walls and endings, which are fitted apart from the networks."""

import itertools

import numpy as np
import pytest
import torch

from agora_ray.adapter import Entity, Kind, Scene, Spec, Tile
from agora_ray.data.transitions.dataset import build_dataset
from agora_ray.data.transitions.statistics import measure
from agora_ray.models.dynamics.contact import between_octagons
from agora_ray.models.dynamics.features import POSES
from agora_ray.models.dynamics.network import DynamicsConfig
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.terms import UNITS
from agora_ray.training.dynamics.fitting import fit_dynamics
from agora_ray.training.dynamics.hit_shapes import fit_hit_shapes
from agora_ray.world.entities.schema import schema_of
from tests.data.orchard import play

WATCHER, DART, PLATE, CANDLE = range(4)
HALF_LENGTH, HALF_WIDTH, CANDLE_TICKS = 17, 6, 61


class Gallery:
    """Darts fly to a wall, and break the spinning plates in their way. A plate is not the size of its picture."""

    spec = Spec(
        "Gallery",
        (200, 120),
        (
            Kind("watcher", (8, 8), "player"),
            Kind("dart", (4, 4)),
            Kind("plate", (24, 24), rotates=True),
            Kind("candle", (4, 4)),
        ),
        camera=(100, 60),
        tile=20,
        tiles=(Tile("air"), Tile("wall")),
    )
    tiles = np.pad(np.zeros((6, 9), int), ((0, 0), (0, 1)), constant_values=1)

    def reset(self, seed):
        self.rng, self.ids, self.tick = np.random.default_rng(seed), itertools.count(), 0
        self.plates = {next(self.ids): complex(130, y) for y in (20, 60, 100)}
        self.darts, self.angle = {}, self.rng.uniform(0, 360)

    def step(self, controls):
        self.tick, self.angle = self.tick + 1, self.angle + 2
        self.darts = {key: (at + speed, speed) for key, (at, speed) in self.darts.items() if at.real + speed < 180}
        for (plate, middle), (dart, (at, _)) in itertools.product([*self.plates.items()], [*self.darts.items()]):
            inside = (at - middle) / np.exp(1j * np.radians(self.angle))
            if abs(inside.real) < HALF_LENGTH and abs(inside.imag) < HALF_WIDTH and plate in self.plates:
                del self.plates[plate], self.darts[dart]
        if self.rng.random() < 0.15:
            self.darts[next(self.ids)] = complex(20, self.rng.uniform(1, 119)), self.rng.uniform(3, 5)

    def scene(self):
        entities = [Entity(key, "plate", at.real, at.imag, self.angle) for key, at in self.plates.items()]
        entities += [Entity(key, "dart", at.real, at.imag) for key, (at, _) in self.darts.items()]
        entities += [Entity("candle", "candle", 5, 5)] * (self.tick < CANDLE_TICKS)
        return Scene([Entity("me", "watcher", 5, 60), *entities], self.tiles, over=not self.plates)

    def frame(self, player):
        return np.zeros((120, 200, 3), np.uint8)


@pytest.fixture(scope="module")
def dynamics():
    schema, episodes = schema_of(Gallery.spec), play(Gallery(), 100)
    statistics = measure(schema, episodes)
    dataset = build_dataset(schema, statistics, episodes)
    fitted = fit_dynamics(DynamicsConfig(), schema, statistics, dataset)
    fit_hit_shapes(fitted, dataset, np.ones(len(episodes), bool))
    return fitted


@pytest.mark.parametrize("edge", [HALF_LENGTH, -HALF_LENGTH, HALF_WIDTH * 1j, -HALF_WIDTH * 1j])
def test_a_dart_touches_a_plate_within_a_pixel_of_its_real_edge(dynamics, edge):
    reach = dynamics.phases[Phase.MOTION].contact.octagons[[PLATE * POSES, DART * POSES]]
    gaps = torch.tensor([[edge.real, edge.imag, edge.real, edge.imag, -edge.real, -edge.imag, 0]], dtype=torch.float32)
    assert abs(between_octagons(reach[None], gaps)) < 1


def test_the_age_at_which_a_candle_goes_out_is_found(dynamics):
    assert CANDLE_TICKS - 1 in dynamics.statistics.delays[:, 1]


def test_only_darts_break_on_walls(dynamics):
    assert np.flatnonzero(dynamics.statistics.brittle).tolist() == [DART]


def test_that_the_last_plate_ends_the_game_is_one_law(dynamics):
    laws = dynamics.phases[Phase.ENDING].laws
    head = laws.columns.tolist().index(dynamics.schema.columns)
    (only,) = np.flatnonzero(laws.prior[0, head])
    assert np.flatnonzero(laws.coefficients[head, :, only]).tolist() == [UNITS + PLATE]
