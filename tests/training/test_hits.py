"""Hit shapes, delays, walls and endings, which are fitted apart from the networks."""

import itertools

import numpy as np
import pytest
import torch

from agora_ray.adapter import Entity, Kind, Scene, Spec, Tile
from agora_ray.compiling import kernel
from agora_ray.data.transitions.parents import find_parents
from agora_ray.models.dynamics.hits import BODY, FAR, REACH, count_victims
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.terms import UNITS
from agora_ray.training.dynamics.hit_geometry import geometry, separation
from agora_ray.world.entities.rows import points
from tests.data.orchard import fit, play

compiled_count = kernel(count_victims)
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
def gallery():
    return fit(Gallery(), play(Gallery(), 100))


@pytest.fixture(scope="module")
def dynamics(gallery):
    return gallery[0]


def test_play_measures_the_distances_that_fitting_did(gallery):
    hits, shown = gallery[0].featurizer.hits, gallery[1].transitions
    distances, shapes = hits.contacts(shown, True).distances[..., BODY], hits.shapes
    row, slot = np.nonzero(distances < FAR)
    pairs = np.stack([row, shown.neighbours[row, slot]], 1)
    rows, after = shown.rows[pairs], shown.outcome[pairs].astype(float)
    shape, vectors, turn, _ = geometry(
        gallery[0].schema, rows, points(after) - points(rows["values"]), after[..., 2], 0 * row
    )
    relation = *rows["kind"].T, 0
    arrays = shapes.octagons.reshape(-1, 8)[shape], shapes.moved[relation], shapes.axes[relation], vectors, turn
    assert len(row) > 1000
    np.testing.assert_allclose(distances[row, slot], separation(*map(torch.tensor, arrays)), atol=1e-3)


@pytest.mark.parametrize("edge", [HALF_LENGTH, -HALF_LENGTH, HALF_WIDTH * 1j, -HALF_WIDTH * 1j])
def test_a_dart_touches_a_plate_within_a_pixel_of_its_real_edge(dynamics, edge):
    shapes, gap = dynamics.featurizer.hits.shapes, [edge.real, edge.imag, -edge.real, -edge.imag]
    arrays = shapes.octagons[[PLATE, DART], 0], [0, 0], shapes.axes[PLATE, DART, 0], [gap, [0] * 4, [0] * 4], 0
    assert abs(separation(*(torch.tensor(each, dtype=torch.float32)[None] for each in arrays))) < 1


def test_the_age_at_which_a_candle_goes_out_is_found(dynamics):
    assert CANDLE_TICKS - 1 in dynamics.statistics.delays[:, 1]


def test_only_darts_break_on_walls(dynamics):
    assert np.flatnonzero(dynamics.statistics.brittle).tolist() == [DART]


def test_that_the_last_plate_ends_the_game_is_one_law(dynamics):
    laws = dynamics.phases[Phase.ENDING].laws
    head = laws.columns.tolist().index(dynamics.schema.columns)
    (only,) = np.flatnonzero(laws.prior[0, head])
    assert np.flatnonzero(laws.coefficients[head, :, only]).tolist() == [UNITS + PLATE]


class Swatters:
    """Two players stand close and turn at random. A swat kills the flies before one, where they were last shown.

    It leaves a puff there, for a tick. Gnats swarm beside a fly that stays still.
    """

    spec = Spec(
        "Swatters",
        (120, 120),
        (Kind("swatter", (20, 20), "player"), Kind("fly", (6, 6)), Kind("puff", (20, 20)), Kind("gnat", (20, 20))),
        tick_rate=5,
        camera=(0, 0),
        buttons=("swat",),
    )

    def reset(self, seed):
        self.rng, self.ids, self.tick = np.random.default_rng(seed), itertools.count(), 0
        self.angles, self.flies, self.puffs = {-4: 0, 4: 180}, {}, {}

    def step(self, controls):
        self.tick, self.puffs = self.tick + 1, {}
        for x, angle in self.angles.items():
            facing = np.exp(1j * np.radians(angle))
            self.angles[x] = self.rng.uniform(0, 360)
            if not controls[x].buttons:
                continue
            self.puffs[f"puff {next(self.ids)}"] = x + 25 * facing
            for key, at in [*self.flies.items()]:
                if abs((at - x) / facing - 22) < 10:
                    del self.flies[key]
        for key, at in self.flies.items():
            self.flies[key] = 0.95 * at + complex(*self.rng.uniform(-9, 9, 2))
        if len(self.flies) < 3:
            self.flies[f"fly {next(self.ids)}"] = -60j

    def scene(self):
        entities = [Entity(x, "swatter", x, 0, angle) for x, angle in self.angles.items()]
        entities += [Entity(key, key.split()[0], at.real, at.imag) for key, at in (self.flies | self.puffs).items()]
        entities += [Entity(f"gnat {index}", "gnat", 70 + index / 9, 0) for index in range(8)]
        return Scene([*entities, Entity("bait", "fly", 78, 0)], over=self.tick == 200)

    def frame(self, player):
        return np.zeros((120, 120, 3), np.uint8)


SWATTER, FLY, PUFF, GNAT = range(4)


@pytest.fixture(scope="module")
def swatting():
    episodes = play(Swatters(), 40)
    return *fit(Swatters(), episodes), episodes


def test_a_swat_reaches_the_flies_that_it_kills_where_they_were_before_their_step(swatting):
    dynamics, dataset, _ = swatting
    hits, shown = dynamics.featurizer.hits, dataset.transitions
    assert hits.shapes.hits[FLY, SWATTER].tolist() == [False, True]
    assert hits.shapes.moved[FLY, SWATTER, 1, 0] == 0
    flies = shown.rows["kind"] == FLY
    reached, killed = (
        hits.contacts(shown, True).threats[flies, REACH] < 0,
        shown.outcome[flies, dynamics.schema.columns] > 0,
    )
    assert (reached & killed).sum() > 0.9 * max(reached.sum(), killed.sum())
    counts = np.zeros((len(flies), 2 * 4))
    for row in np.flatnonzero(shown.rows["kind"] == SWATTER):
        compiled_count(dynamics.featurizer.game, shown.view, hits.contacts(shown, True), row, counts[row])
    victims = counts.reshape(-1, 2, 4)[:, REACH, FLY]
    assert len(np.unique(shown.world[victims > 0])) == pytest.approx(
        len(np.unique(shown.world[flies][killed])), rel=0.03
    )
    assert shown.rows["buttons"][victims > 0].all()


def test_a_puff_comes_from_the_player_who_faces_it(swatting):
    dynamics, _, episodes = swatting
    right = []
    for episode, births in zip(episodes, find_parents(dynamics.schema, dynamics.statistics, episodes), strict=True):
        x, _, angle = episode.values[births.parent, :3].T
        right += list((np.abs(x + 25 * np.exp(1j * np.radians(angle)) - births.place) < 0.1)[births.kind == PUFF])
    assert np.mean(right) > 0.98


def test_a_crowd_does_not_hide_the_one_of_another_kind_behind_it(swatting):
    shown = swatting[1].transitions
    kind = shown.rows["kind"]
    assert (kind[shown.neighbours[kind == GNAT]] == FLY).any(1).all()
