"""Wraps, respawns, leaps, springs, spacing, facings and endings, which are fitted apart from the networks."""

import itertools

import numpy as np
import pytest

from agora_ray.adapter import Entity, Kind, Scene, Spec, Tile
from agora_ray.evaluation.recorded import score_ticks
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.predictor import Predictor
from agora_ray.models.dynamics.terms import ANCHOR
from agora_ray.models.dynamics.transitions import Queries
from agora_ray.world.entities.rows import points, wrapped
from agora_ray.world.entities.schema import ANGLE
from tests.data.orchard import fit, play


class Game:
    ticks = 150

    def reset(self, seed):
        self.rng, self.tick = np.random.default_rng(seed), 0
        self.start()

    def step(self, controls):
        self.tick += 1
        self.advance(complex(*controls["me"].move))

    def scene(self):
        entities = [Entity(key, key.split()[0], at.real, at.imag) for key, at in self.places.items()]
        return Scene(entities, over=self.tick == self.ticks)

    def frame(self, player):
        return np.zeros((100, 200, 3), np.uint8)


def predicted(dynamics, dataset):
    shown = dataset.transitions
    worlds = len(shown.timers)
    tiles = np.zeros((worlds, 0, 0, 0), int)
    return Predictor(dynamics)(shown.rows, shown.world, shown.timers, tiles, np.arange(worlds))


class Crossing(Game):
    """Cars wrap round the road, and send a walker whom they hit back to the start. A frog leaps now and then."""

    spec = Spec(
        "Crossing",
        (200, 100),
        (Kind("me", (10, 10), "player"), Kind("car", (20, 10)), Kind("frog", (4, 4))),
        tick_rate=10,
        camera=(100, 50),
    )
    ticks = 300

    def start(self):
        self.speeds = {f"car {lane}": self.rng.uniform(2, 5) for lane in (40, 55)}
        self.places = {key: complex(self.rng.uniform(0, 200), int(key[4:])) for key in self.speeds}
        self.places |= {"me": 100 + 95j, "frog": -300j}

    def advance(self, move):
        places = self.places
        me = places["me"] + 3 * move - 1.5j
        places["me"] = complex(np.clip(me.real, 0, 200), np.clip(me.imag, 40, 95))
        places["frog"] += 50 if self.tick % 100 == 0 else 1
        for key, speed in self.speeds.items():
            places[key] += speed - 200 * (places[key].real + speed > 200)
            gap = places[key] - places["me"]
            if abs(gap.real) < 15 and abs(gap.imag) < 10:
                places["me"] = 100 + 95j


@pytest.fixture(scope="module")
def crossing():
    return fit(Crossing(), play(Crossing(), 60))[0]


def test_wraps_respawns_and_leaps_are_told_apart(crossing):
    statistics, kinds = crossing.statistics, np.arange(3)
    assert statistics.respawns(kinds, np.array([50j, -197, 50])).tolist() == [True, False, False]
    assert statistics.wrap[:3].round(-1).tolist() == [[0, 0], [200, 0], [0, 0]]


def test_cars_wrap_and_the_walker_is_sent_back_on_the_right_tick(crossing):
    episodes = play(Crossing(), 10, seed=1)
    scores = score_ticks(crossing, episodes)
    steps = np.concatenate(
        [(points(each.values)[each.following] - points(each.values))[each.kind == 0] for each in episodes]
    )
    assert scores["step_errors"] < 0.2 * (np.abs(steps) > 20).mean()
    assert scores["agent_step_errors"] < 0.4 * scores["agent_step_errors_repeated"]


class Bumpers(Game):
    """A body with drag and a top speed, among soft posts."""

    spec = Spec(
        "Bumpers", (200, 100), (Kind("me", (20, 20), "player"), Kind("post", (30, 30))), tick_rate=10, camera=(0, 0)
    )

    def start(self):
        self.places = {f"post {index}": 60 * 1j ** (index / 1.5) for index in range(6)} | {"me": 0j}
        self.speed = 0j

    def advance(self, move):
        gaps = [self.places["me"] - at for key, at in self.places.items() if key != "me"]
        self.speed = 0.8 * self.speed + 1.5 * move + sum(0.6 * max(23 - abs(gap), 0) * gap / abs(gap) for gap in gaps)
        self.speed *= min(6 / (abs(self.speed) + 1e-9), 1)
        self.places["me"] += self.speed


def test_a_push_and_a_top_speed_come_out_exact():
    dynamics = fit(Bumpers(), play(Bumpers(), 40))[0]
    stiffness, _, length, _ = dynamics.statistics.springs[0, 1]
    assert (stiffness, length, dynamics.statistics.top_speed[0]) == pytest.approx((0.6, 23, 6), rel=0.01)
    assert score_ticks(dynamics, play(Bumpers(), 10, seed=1))["step_errors"] == 0


class Pen(Game):
    """Sheep wander on a grid, one after another, and never onto each other."""

    spec = Spec(
        "Pen", (200, 100), (Kind("me", (10, 10), "player"), Kind("sheep", (10, 10))), tick_rate=5, camera=(0, 0)
    )
    ticks = 60

    def start(self):
        self.places = {f"sheep {x} {y}": complex(x, y) for x, y in itertools.product((0, 20), repeat=2)} | {"me": 90j}

    def advance(self, move):
        for key, at in self.places.items():
            ahead = at + 10 * 1j ** int(self.rng.integers(4))
            if key != "me" and ahead not in self.places.values() and 0 <= ahead.real <= 30 and 0 <= ahead.imag <= 30:
                self.places[key] = ahead


def test_bodies_that_never_overlap_do_not_take_the_same_place():
    dynamics, dataset = fit(Pen(), play(Pen(), 30))
    sheep = dataset.transitions.rows["kind"] == 1
    before, after = (
        points(each[sheep]).reshape(-1, 4)
        for each in (dataset.transitions.rows["values"], predicted(dynamics, dataset).values)
    )
    assert (before != after).mean() > 0.3
    assert all(len({*places}) == 4 for places in after.tolist())


class Watch(Game):
    """A guard stands still, and faces the player as nearly as its eight facings allow."""

    spec = Spec(
        "Watch",
        (200, 100),
        (Kind("me", (10, 10), "player"), Kind("guard", (10, 10), facings=8)),
        tick_rate=10,
        camera=(0, 0),
    )

    def start(self):
        self.me, self.angle = 15 * np.exp(1j * self.rng.uniform(0, 7)), 0

    def advance(self, move):
        self.angle = round(np.angle(self.me, deg=True) / 45) % 8 * 45
        self.me += 3 * move - 0.1 * self.me

    def scene(self):
        entities = [Entity("me", "me", self.me.real, self.me.imag), Entity("guard", "guard", 0, 0, self.angle)]
        return Scene(entities, over=self.tick == self.ticks)


def test_one_with_eight_facings_takes_the_one_that_is_nearest_to_the_player():
    dynamics, dataset = fit(Watch(), play(Watch(), 30))
    shown = dataset.transitions
    guard = shown.rows["kind"] == 1
    made, true = predicted(dynamics, dataset).values[guard, ANGLE], shown.outcome[guard, ANGLE]
    turns = true != shown.rows["values"][guard, ANGLE]
    assert {*made % 45} == {0}
    assert (made == true)[turns].mean() > 0.95


class Corridor(Watch):
    """The guard turns every few ticks, and runs the way that it faces. At either wall it slides."""

    def start(self):
        self.me, self.guard, self.angle = 0j, 0j, 0

    def advance(self, move):
        self.angle = 45 * int(self.rng.choice([0, 1, 3, 4, 5, 7])) if self.tick % 4 == 0 else self.angle
        ahead = self.guard + 2 * 1j ** (self.angle / 90)
        self.guard = ahead if abs(ahead.imag) < 4 else complex(ahead.real, self.guard.imag)

    def scene(self):
        guard = Entity("guard", "guard", self.guard.real, self.guard.imag, self.angle)
        return Scene([Entity("me", "me", 0, 0), guard], over=self.tick == self.ticks)


def test_one_that_slides_along_a_wall_can_keep_its_facing(monkeypatch):
    monkeypatch.setattr("agora_ray.training.dynamics.fitting._STRATUM", 200)  # As in long captures, turns are favoured.
    laws = fit(Corridor(), play(Corridor(), 30))[0].phases[Phase.TURNING].laws
    own = laws.coefficients[0][:, laws.prior[1, 0, : laws.count] > 0]
    assert not own.any(0).all()


class Siege(Game):
    """Foes of several kinds wear away, and it ends as the last of them goes."""

    spec = Spec(
        "Siege",
        (200, 100),
        (Kind("me", (10, 10), "player"), *(Kind(name, (10, 10)) for name in "abcdef"), Kind("tree", (10, 10))),
        tick_rate=10,
        camera=(0, 0),
    )

    def start(self):
        self.health = {f"{self.rng.choice([*'abcdef'])} {index}": int(self.rng.integers(2, 40)) for index in range(9)}

    def advance(self, move):
        self.health = {key: health - 1 for key, health in self.health.items() if health > 1}

    def scene(self):
        foes = [Entity(key, key[0], 20 * int(key[2]), 30, health=health) for key, health in self.health.items()]
        return Scene([Entity("me", "me", 0, 0), Entity("tree", "tree", 9, 9), *foes], over=not foes)


def test_a_game_ends_with_its_last_foe_though_each_kind_was_seldom_that():
    dynamics = fit(Siege(), play(Siege(), 10))[0]
    events = score_ticks(dynamics, play(Siege(), 20, seed=1))["events"]
    (ending,) = (each for each in events if each["name"] == "the game ends")
    assert (ending["count"], ending["precision"], ending["recall"]) == (20, 1, 1)
    assert not dynamics.phases[Phase.ENDING].laws.chosen.any(), "one law should leave nothing to chance"


def test_three_wins_show_that_a_game_ends_with_its_last_foe():
    laws = fit(Siege(), play(Siege(), 3))[0].phases[Phase.ENDING].laws
    assert [np.flatnonzero(law).tolist() for law in laws.coefficients[0].T] == [[ANCHOR]]


class Patrol(Corridor):
    """The guard walks the way that it faces for half of the time. Walking or not, it turns away from the player."""

    def advance(self, move):
        self.me += 3 * move
        if self.rng.random() < 0.3:
            self.angle = 45 * (round(np.angle(self.guard - self.me, deg=True) / 45) + self.rng.integers(-1, 2)) % 360
        self.guard += 2 * 1j ** (self.angle / 90) * (self.rng.random() < 0.5)

    def scene(self):
        guard = Entity("guard", "guard", self.guard.real, self.guard.imag, self.angle)
        return Scene([Entity("me", "me", self.me.real, self.me.imag), guard], over=self.tick == self.ticks)


def test_one_that_turns_on_the_spot_steps_the_way_that_it_has_just_turned():
    dynamics, dataset = fit(Patrol(), play(Patrol(), 30))
    guard = dataset.transitions.rows["kind"] == 1
    before, made = dataset.transitions.rows["values"][guard], predicted(dynamics, dataset).values[guard]
    step = points(made) - points(before)
    turns = (made[:, ANGLE] != before[:, ANGLE]) & (np.abs(step.real * step.imag) > 0.1)
    assert dynamics.statistics.turns_first.tolist() == [False, True, False]
    assert turns.sum() > 20
    np.testing.assert_allclose(step[turns], 2 * 1j ** (made[turns, ANGLE] / 90), atol=0.01)


def test_one_with_eight_facings_may_still_aim_a_child_straight_at_the_player():
    dynamics, dataset = fit(Patrol(), play(Patrol(), 5))
    shown = dataset.transitions
    index = np.flatnonzero((shown.rows["kind"] == 1) & (shown.rows["age"] > 9))
    births = Queries(index, 0 * index, 0 * index, np.zeros((len(index), dynamics.schema.columns + 1)))
    turns = dynamics.featurizer.terms(Phase.BIRTHS, shown, births, np.array([ANGLE]))[:, 0]
    to_player = points(shown.rows["values"][index - 1]) - points(shown.outcome[index])
    wanted = np.angle(to_player, deg=True) - shown.outcome[index, ANGLE]
    assert dynamics.statistics.turns_first[1]
    assert (np.abs(wrapped(turns - wanted[:, None])).max(0) < 0.01).any()


@pytest.mark.parametrize("game", [Watch, Corridor])
def test_one_that_only_turns_or_never_stops_is_not_taken_to_turn_first(game):
    assert not fit(game(), play(game(), 10))[0].statistics.turns_first.any()


class Alarm(Game):
    """A sleeper wakes by chance. Its clock is wound up on that tick, and runs down to the next."""

    spec = Spec(
        "Alarm",
        (200, 100),
        (Kind("me", (10, 10), "player"), Kind("sleeper", (10, 10), attributes=("clock", "awake"), markov=True)),
        tick_rate=10,
        camera=(0, 0),
    )

    def start(self):
        self.clock = 0

    def advance(self, move):
        self.clock = self.clock - 1 if self.clock else 6 * (self.rng.random() < 0.2)

    def scene(self):
        sleeper = Entity("it", "sleeper", 30, 0, attributes={"clock": self.clock, "awake": int(self.clock > 0)})
        return Scene([Entity("me", "me", 0, 0), sleeper], over=self.tick == self.ticks)


def test_a_flag_that_rises_by_chance_starts_its_timer_on_the_same_tick():
    dynamics, dataset = fit(Alarm(), play(Alarm(), 30))
    rows, columns = dataset.transitions.rows, [*dynamics.schema.carried[1].values()]
    was_asleep = (rows["kind"] == 1) & (rows["values"][:, columns[1]] == 0)
    clock, awake = predicted(dynamics, dataset).values[was_asleep][:, columns].T
    assert 0.1 < awake.mean() < 0.3
    np.testing.assert_array_equal(clock, 6 * awake)


class Ambush(Game):
    """A walker comes on steadily. A sleeper wakes for good when it is within 40."""

    spec, ticks = Alarm.spec, 18

    def start(self):
        self.x = 5 * int(self.rng.integers(19, 23))

    def advance(self, move):
        self.x -= 5

    def scene(self):
        sleeper = Entity("it", "sleeper", 0, 0, attributes={"clock": self.tick % 2 * 2, "awake": int(self.x <= 40)})
        return Scene([Entity("me", "me", self.x, 0), sleeper], over=self.tick == self.ticks)


def test_a_flag_that_was_missed_at_the_edge_of_its_range_rises_within_it():
    dynamics, dataset = fit(Ambush(), play(Ambush(), 400))
    rows, awake = dataset.transitions.rows, dynamics.schema.carried[1]["awake"]
    sleepers = np.flatnonzero(rows["kind"] == 1)
    is_within = dataset.transitions.outcome[sleepers, awake] > 0
    rows["values"][:, awake] = rows["changes"][:, awake] = 0
    np.testing.assert_array_equal(predicted(dynamics, dataset).values[sleepers, awake], is_within)

    dynamics.phases[Phase.HEALTH].trust[:] = 0  # An untrained network takes it to sleep on.
    assert dynamics.statistics.flag_range[1, awake] == pytest.approx(0.9 * 45)
    np.testing.assert_array_equal(predicted(dynamics, dataset).values[sleepers, awake], is_within)


class Hoard(Game):
    """A heap lasts for five ticks. Then one of two players gets its gold, and mostly that is the nearer."""

    spec = Spec(
        "Hoard",
        (200, 100),
        (Kind("me", (10, 10), "player", attributes=("gold",)), Kind("heap", (10, 10), "loot", attributes=("amount",))),
        tick_rate=10,
        camera=(0, 0),
    )

    def start(self):
        self.gold, self.amount = [0, 0], 7

    def advance(self, move):
        if self.tick % 5 == 0:
            self.gold[int(self.rng.random() < 0.2)] += self.amount
            self.amount = int(self.rng.integers(10, 21))

    def scene(self):
        players = [
            Entity(key, "me", x, 0, attributes={"gold": own})
            for key, x, own in zip(("me", "you"), (0, 40), self.gold, strict=True)
        ]
        heap = Entity(self.tick // 5, "heap", 10, 0, attributes={"amount": self.amount})
        return Scene([*players, heap], over=self.tick == self.ticks)


def test_one_player_gains_what_was_in_a_heap_though_at_times_the_further_one_takes_it():
    dynamics, dataset = fit(Hoard(), play(Hoard(), 10))
    shown, made = dataset.transitions, predicted(dynamics, dataset)
    gold, amount = dynamics.schema.carried[0]["gold"], dynamics.schema.carried[1]["amount"]
    gained = np.bincount(shown.world, made.values[:, gold] - shown.rows["values"][:, gold])
    taken = np.bincount(shown.world, shown.rows["values"][:, amount] * made.goes)
    assert np.count_nonzero(taken) > 200
    np.testing.assert_array_equal(gained, taken)


def test_a_child_does_not_inherit_what_its_kind_never_had():
    dynamics, dataset = fit(Hoard(), play(Hoard(), 10))
    gold = dynamics.schema.carried[0]["gold"]
    dataset.transitions.rows["values"][:, gold] = 3
    births = predicted(dynamics, dataset).births
    assert len(births.kind) > 200
    assert not births.values[:, gold].any()


class Doorway(Game):
    """A walker keeps out of walls, and out of the cell of another player, who stands in one of two by turns."""

    spec = Spec(
        "Doorway",
        (200, 100),
        (Kind("me", (10, 10), "player", steering="four"),),
        tick_rate=10,
        tile=10,
        tiles=(Tile("wall"),),
    )
    tiles = np.pad(np.full((2, 4), -1), 1)[None]

    def start(self):
        self.me, self.you = 15 + 15j, 35 + 19j

    def advance(self, move):
        ahead, there = self.me + 3 * move, complex(35, 41 - self.you.imag)
        if self.tiles[(0, *self.cell(ahead))] < 0 and self.cell(ahead) != self.cell(self.you):
            self.me = ahead
        if self.rng.random() < 0.1 and self.cell(there) != self.cell(self.me):
            self.you = there

    def cell(self, at):
        return int(at.imag // 10), int(at.real // 10)

    def scene(self):
        players = [Entity(key, "me", at.real, at.imag) for key, at in (("me", self.me), ("you", self.you))]
        return Scene(players, self.tiles, over=self.tick == self.ticks)


def test_a_player_who_holds_a_key_walks_on_when_the_way_is_clear_again():
    dynamics, dataset = fit(Doorway(), play(Doorway(), 100))
    shown = dataset.transitions
    rows, before = shown.rows, points(shown.rows["values"])
    is_walker = np.isin(np.arange(len(rows)), shown.starts[:-1])
    is_freed = is_walker & (rows["steps"][:, 0] == 0) & (rows["move"] == rows["last_move"])
    index = np.flatnonzero(is_freed & (points(shown.outcome) != before))
    made = Predictor(dynamics).samplers[Phase.MOTION](shown, Queries(index), np.arange(len(shown.timers)))
    assert len(index) > 10
    np.testing.assert_allclose(made, shown.outcome[index, :2], atol=0.01)
    walkers = np.flatnonzero(is_walker)
    terms = dynamics.featurizer.terms(Phase.MOTION, shown, Queries(walkers), np.arange(2))
    steps = shown.outcome[walkers, :2] - rows["values"][walkers, :2]
    assert (np.abs(terms - steps[..., None]).max((0, 1)) < 0.01).any(), "one term should give starts, steps and stops"
