"""Play runs each network through compiled code. That must draw what the torch definition gives."""

import copy
import dataclasses

import numpy as np
import pytest
import torch

from agora_ray.adapter import Entity, Kind, Scene, Spec, Tile
from agora_ray.compiling import kernel
from agora_ray.models.dynamics.blocking import slid
from agora_ray.models.dynamics.laws import COMPONENTS
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.predictor import Predictor
from agora_ray.models.dynamics.sampling import ATTEMPTS
from agora_ray.models.dynamics.senses import IN_SIGHT, ROUTE, sense
from agora_ray.models.dynamics.statistics import TIMING_STEPS, WOUNDS
from agora_ray.models.dynamics.terms import ABSOLUTE, ONE
from agora_ray.models.dynamics.transitions import Queries
from agora_ray.models.dynamics.trees import tree_columns
from agora_ray.training.dynamics.calibration import kept_chances
from agora_ray.training.dynamics.examples import examples_of
from agora_ray.world.entities.rows import advance, first_rows, points, wrapped
from agora_ray.world.entities.schema import ANGLE, FRAME, HEALTH, MODE
from agora_ray.world.rng import Purpose, draw
from tests.data.orchard import fit, play

KEEPER, MOTH = range(2)
FLOOR, MOSS, RUBBLE, WALL = range(4)


class Cellar:
    """Moths flutter and spin on both sides of a wall, which has rubble under it. They sting on their fifth frame."""

    spec = Spec(
        "Cellar",
        (120, 120),
        (Kind("keeper", (30, 30), "player"), Kind("moth", (30, 30), markov=True)),
        tick_rate=10,
        tile=10,
        tiles=tuple(map(Tile, ("floor", "moss", "rubble", "wall"))),
    )
    walls = np.pad(np.zeros((10, 10), bool), 1, constant_values=True)
    walls[:9, 6] = True
    tiles = np.stack(
        [np.where(walls & (np.arange(12) % 2 == 0), RUBBLE, np.eye(12, dtype=int)), np.where(walls, WALL, -1)]
    )

    def reset(self, seed):
        self.rng, self.tick, self.health = np.random.default_rng(seed), 0, 500.0
        self.places, self.angles = [45 + 25j, 35 + 35j, 85 + 25j], [0.0] * 3

    def step(self, controls):
        self.health -= self.rng.uniform(1, 9) * (self.tick % 8 == 5 and abs(self.places[1] - self.places[0]) < 40)
        self.tick += 1
        for index, at in enumerate(self.places):
            ahead = at + (complex(*self.rng.normal(0, 3, 2)) if index else complex(*controls[0].move))
            self.places[index] = at if self.walls[int(ahead.imag // 10) % 12, int(ahead.real // 10) % 12] else ahead
            self.angles[index] += self.rng.normal(0, 9) * (self.rng.random() < 0.5)

    def scene(self):
        keeper, *moths = ((at.real, at.imag, angle) for at, angle in zip(self.places, self.angles, strict=True))
        entities = [Entity(index + 1, "moth", *each, frame=self.tick % 8) for index, each in enumerate(moths)]
        return Scene([Entity(0, "keeper", *keeper, health=self.health), *entities], self.tiles, over=self.tick == 120)

    def frame(self, player):
        return np.zeros((120, 120, 3), np.uint8)


@pytest.fixture(scope="module")
def cellar():
    torch.manual_seed(0)
    return fit(Cellar(), play(Cellar(), 30))


@pytest.mark.parametrize(("trust", "least_mixed"), [((0.4, 0.4, 0.4), 0.02), ((0.6, 0, 1), 0), ((1, 1, 1), 0)])
@pytest.mark.parametrize("phase", [Phase.MOTION, Phase.TURNING, Phase.HEALTH])
@torch.no_grad()
def test_the_compiled_network_draws_what_the_torch_one_does(cellar, phase, trust, least_mixed):
    dynamics, dataset, rng = copy.deepcopy(cellar[0]), cellar[1], np.random.default_rng(0)
    network, featurizer, shown = dynamics.phases[phase], dynamics.featurizer, dataset.transitions
    torch.manual_seed(0)
    for weight in network.parameters():
        weight += 0.05 * torch.randn_like(weight)
    network.trust[:] = torch.tensor(trust) * network.tensor(network.trees.roots).any(-1, keepdim=True)
    network.thresholds[:], network.plateaus[:] = 0.1, torch.tensor([-1, 2, -0.5])
    examples, laws = examples_of(dynamics.schema, dynamics.statistics, dataset, phase), network.laws
    examples = examples.take(rng.permutation(np.flatnonzero(network.open[examples.keys].all(1)))[:500])
    keys, group = rng.integers(2**40, size=len(shown.timers)), examples.keys
    made = Predictor(dynamics).samplers[phase](shown, examples.queries, keys)

    inputs, terms = featurizer.inputs(phase, shown, examples.queries), examples.answers(featurizer, laws).terms
    what = (np.arange(2 * len(laws.columns)).reshape(-1, 2) * len(Phase) + phase) * ATTEMPTS
    noise = draw(
        Purpose.DYNAMICS, keys[examples.world, None, None], shown.rows["id"][examples.queries.index, None, None], what
    )
    tensors, change = network.tensors(group, inputs), np.zeros(made.shape)
    by_tree = network.tensor(network.trees.chances(group, tree_columns(featurizer.widths(phase), inputs)))
    for _ in range(2):  # The second time, y knows what became of x.
        predicted = network.decode(tensors[0], network.encode(*tensors), *map(network.tensor, (terms, change[:, 0])))
        chances = network.chances(tensors[0], predicted.logits, by_tree, network.tree_share(tensors[0], by_tree))
        chances = kept_chances(chances, network.thresholds[group]).numpy().cumsum(-1)
        chosen, tail = (
            (chances < noise[..., :1] * chances[..., -1:]).sum(-1, keepdims=True),
            noise[..., 1:].clip(0.01, 0.99),
        )
        drawn = predicted.mean.numpy() + predicted.spread.numpy() * np.log(tail / (1 - tail))
        drawn = (wrapped(drawn) if ANGLE in laws.columns else drawn).clip(
            -laws.reach[group, :, None], laws.reach[group, :, None]
        )
        if phase == Phase.HEALTH:
            drawn = drawn.clip(-laws.fall[group, :, None], laws.rise[group, :, None])
        change = np.take_along_axis(np.concatenate([laws.changes(terms), drawn], -1), chosen, -1)[..., 0]
    bounds = (each[group[:, None], laws.columns] for each in (dynamics.statistics.floor, dynamics.statistics.ceiling))
    expected = change - terms[..., ABSOLUTE]
    assert least_mixed < (chosen >= chances.shape[-1] - COMPONENTS).mean() < 1
    assert np.abs(wrapped(made - (expected.clip(*bounds) if phase == Phase.HEALTH else expected))).max() < 0.01


def test_a_wall_is_solid_and_what_lies_under_it_is_not(cellar):
    statistics, outside = cellar[0].statistics, cellar[0].schema.outside_tile
    walls = [[0, outside], [1, WALL], [1, outside]]
    assert np.argwhere(statistics.solid[MOTH]).tolist() == np.argwhere(statistics.opaque).tolist() == walls


def test_a_moth_behind_the_wall_senses_the_way_round(cellar):
    shown = cellar[1].transitions
    moths = np.flatnonzero(shown.rows["kind"] == MOTH)
    place, keeper = points(shown.rows["values"][moths]), points(shown.rows["values"][shown.neighbours[moths, 0]])
    is_clear, _, _, down, detour = shown.surroundings[moths, ROUTE:IN_SIGHT].T
    behind = (place.real > 70) & (keeper.real < 60) & (np.maximum(place.imag, keeper.imag) < 70)
    assert is_clear[(place.real < 60) & (keeper.real < 60)].all()
    assert behind.sum() > 1000
    assert not is_clear[behind].any()
    assert (down[behind] > 0).all()
    assert (detour[behind] > 2).all()


def test_a_moth_sees_the_keeper_where_it_has_just_stepped_to(cellar):
    shown = cellar[1].transitions
    moths = np.flatnonzero(shown.rows["kind"] == MOTH)
    place, keeper = points(shown.rows["values"][moths]), points(shown.outcome[shown.neighbours[moths, 0]])
    sees = shown.surroundings[moths, IN_SIGHT + 1]
    assert sees[(place.real < 60) & (keeper.real < 60)].all()
    is_across = (place.real > 70) & (keeper.real < 60) & (np.maximum(place.imag, keeper.imag) < 90)
    assert is_across.sum() > 1000
    assert not sees[is_across & (np.abs(place - keeper) > 20)].any()


@pytest.mark.parametrize("phase", [Phase.MOTION, Phase.EFFECTS])
def test_only_a_markov_kind_is_not_told_how_long_things_have_been_so(phase):
    dynamics, dataset = fit(Cellar(), play(Cellar(), 3))
    shown, rows = dataset.transitions, dataset.transitions.rows
    queries = examples_of(dynamics.schema, dynamics.statistics, dataset, phase).queries
    before = dynamics.featurizer.inputs(phase, shown, queries)
    rows["since_change"][:, : ANGLE + 1] += 7
    rows["age"][rows["age"] > 0] += 7
    rows["drift"] += 1
    shown.timers += 7
    after = dynamics.featurizer.inputs(phase, shown, queries)
    differs = (before.dense != after.dense).any(1) | (before.tokens != after.tokens).any(1)
    np.testing.assert_array_equal(differs, rows["kind"][queries.index] == KEEPER)


def test_a_markov_kind_is_told_of_the_walls_around_it_and_of_no_scenery(cellar):
    dynamics, dataset = cellar
    queries = examples_of(dynamics.schema, dynamics.statistics, dataset, Phase.MOTION).queries
    tiles = dynamics.featurizer.inputs(Phase.MOTION, dataset.transitions, queries).tiles
    is_moth = dataset.transitions.rows["kind"][queries.index] == MOTH
    assert {*tiles[is_moth, 4, 0]} == {FLOOR, MOSS}
    assert {*tiles[is_moth, 5].ravel()} == {dynamics.schema.empty_tile, dynamics.schema.outside_tile}
    assert {*tiles[~is_moth, 5, 0]} >= {FLOOR, MOSS}


def test_a_row_remembers_which_way_its_animation_goes(cellar):
    schema, statistics = cellar[0].schema, cellar[0].statistics
    rows, steps = first_rows(schema, np.array([MOTH]), np.ones(1), np.zeros((1, schema.columns))), []
    for pose in ((0, 1), (0, 1), (0, 0), (0, 0), (1, 2), (1, 3)):
        values = rows["values"].copy()
        values[0, [MODE, FRAME]] = pose
        advance(schema, rows, values, np.zeros(1, bool), statistics.teleport)
        steps.append(rows["frame_step"][0])
    assert steps == [1, 1, -1, -1, 0, 1]


def test_the_frame_on_which_a_moth_stings_is_found(cellar):
    assert np.argwhere(cellar[0].statistics.timing[MOTH, ..., WOUNDS + 1] > TIMING_STEPS / 2).tolist() == [[5, 0]]


@pytest.mark.parametrize(
    ("table", "field"), [("trees", "column"), ("trees", "roots"), ("ranges", "dense"), ("laws", "columns")]
)
def test_a_table_that_points_outside_its_array_is_refused(cellar, monkeypatch, table, field):
    network = cellar[0].phases[Phase.MOTION]
    indices = getattr(getattr(network, table), field)
    monkeypatch.setattr(network, table, dataclasses.replace(getattr(network, table), **{field: indices * 100_000 - 9}))
    with pytest.raises(ValueError, match="indices"):
        Predictor(cellar[0])


def test_a_step_slides_along_a_wall_or_a_cell_that_a_player_is_in(cellar):
    dynamics, game = cellar[0], cellar[0].featurizer.game
    kinds, values = np.array([KEEPER, MOTH, dynamics.schema.world_kind]), np.zeros((3, dynamics.schema.columns))
    tiles = np.where(Cellar.tiles < 0, dynamics.schema.empty_tile, Cellar.tiles)[None]

    @kernel
    def slide(game, batch, step):
        return slid(game, batch, 1, step)

    for keeper, moth, free in [
        ((15, 15), (35, 35), 2 + 2j),
        ((15, 15), (59, 35), 2j),
        ((35, 45), (35, 39), 2),
        ((55, 45), (59, 39), 0),
        ((35, 35), (34, 34), 2 + 2j),
    ]:
        values[:2, :2] = keeper, moth
        rows = first_rows(dynamics.schema, kinds, np.arange(3), values)
        batch = sense(game, dynamics.statistics, rows, 0 * kinds, np.zeros((1, 2, 2)), tiles)
        assert slide(game, batch.view, 2 + 2j) == free


def test_no_law_heals_a_kind_that_was_only_ever_wounded():
    dynamics, dataset = fit(Cellar(), play(Cellar(), 10))
    network, shown = dynamics.phases[Phase.HEALTH], dataset.transitions
    network.laws.coefficients[:, ONE] += 5
    keepers = np.flatnonzero(shown.rows["kind"] == KEEPER)
    made = Predictor(dynamics).samplers[Phase.HEALTH](shown, Queries(keepers), np.arange(len(shown.timers)))
    assert (made[:, 0] <= shown.rows["values"][keepers, HEALTH]).all()
