"""How scenes become rows, and who gets which body."""

from dataclasses import replace

import numpy as np
import pytest

from agora_ray.adapter import Entity, Kind, Scene, Spec, Tile
from agora_ray.data.transitions.statistics import fit_spec, measure, pick_starts
from agora_ray.world.entities.rules import EntityRules
from agora_ray.world.entities.schema import schema_of
from agora_ray.world.entities.trajectory import TrajectoryWriter
from agora_ray.world.state import SEATS

SPEC = Spec("Chase", (64, 64), (Kind("cat", (8, 8), "player"), Kind("mouse", (8, 8), "player"), Kind("crumb", (4, 4))))
CAT, MOUSE = Entity("c", "cat", 1, 1), Entity("m", "mouse", 9, 9)


def trajectory(spec, *scenes):
    writer = TrajectoryWriter(schema_of(spec))
    for scene in scenes:
        writer.add_scene(scene)
    return writer.finish()


def rules_of(spec, *entities):
    episodes, schema = [trajectory(spec, Scene(entities), Scene(entities))], schema_of(spec)
    fitted = fit_spec(schema, episodes, measure(schema, episodes))
    return EntityRules(fitted, pick_starts(fitted, episodes))


@pytest.mark.parametrize(
    ("games", "foes"),
    [
        ([([2, 1, 0], True), ([2, 2], False)], (1,)),
        ([([2, 1, 0], True), ([2, 0, 2], False)], ()),  # Another wave comes.
        ([([2, 1, 0], False)], ()),
        ([([2, 1], True)], ()),
    ],
)
def test_foes_are_to_be_beaten_only_if_the_last_has_always_ended_the_game(games, foes):
    kinds = Kind("cat", (8, 8), "player"), Kind("rat", (8, 8)), Kind("dog", (8, 8), "companion"), Kind("crumb", (4, 4))
    spec, episodes = Spec("Cellar", (64, 64), kinds), []
    others = [CAT, Entity("d", "dog", 5, 5, health=3), Entity("x", "crumb", 7, 7)]
    for rats, over in games:
        scenes = [Scene([*others, *(Entity(id, "rat", 9, 9, health=2) for id in range(count))]) for count in rats]
        episodes.append(replace(trajectory(spec, *scenes), over=over))
    assert fit_spec(schema_of(spec), episodes, measure(schema_of(spec), episodes)).foes == foes


def test_an_id_that_comes_back_or_changes_its_kind_is_another_entity():
    scenes = [[CAT, Entity(1, "crumb", 0, 0)], [CAT], [CAT, Entity(1, "crumb", 0, 0)], [CAT, Entity(1, "mouse", 0, 0)]]
    assert trajectory(SPEC, *map(Scene, scenes)).id.tolist() == [1, 2, 0, 1, 0, 1, 3, 0, 1, 4, 0]


def test_every_map_comes_back_from_its_changes():
    rng, maps = np.random.default_rng(0), [np.zeros((2, 5, 6), int)]
    for _ in range(30):
        maps.append(np.where(rng.random(maps[0].shape) < 0.03, rng.integers(3, size=maps[0].shape), maps[-1]))
    episode = trajectory(replace(SPEC, tiles=tuple(map(Tile, "abc"))), *(Scene([CAT], each) for each in maps))
    assert np.array_equal([episode.tiles_at(tick) for tick in range(31)], maps)
    assert np.array_equal(episode.cut(11, 20).tiles_at(5), maps[16])


@pytest.mark.parametrize(("seats", "wanted"), [(None, 2), (4, 4)])
def test_seats_are_as_many_as_the_game_had_unless_its_spec_says_more(seats, wanted):
    assert rules_of(replace(SPEC, seats=seats), CAT, MOUSE).spec.seats == wanted


@pytest.mark.parametrize("seed", range(10))
def test_whoever_comes_and_goes_each_seat_has_a_body_and_the_game_keeps_enough(seed):
    rng, rules = np.random.default_rng(seed), rules_of(replace(SPEC, seats=4), CAT, MOUSE, Entity(1, "crumb", 5, 5))
    state = rules.new_world(seed)
    for seat in rng.integers(SEATS, size=60).tolist():
        others = {other: state.id[0, other] for other in np.flatnonzero(state.seated[0]) if other != seat}
        if state.seated[0, seat]:
            rules.leave(state, seat)
        else:
            rules.join(state, seat, [None, "cat", "mouse"][rng.integers(3)])
        assert {other: state.id[0, other] for other in others} == others
        if rng.random() < 0.1:
            rules.begin(state)
        assert state.present[0, :SEATS][state.seated[0]].all()
        assert state.present[0, :SEATS].sum() == max(state.seated.sum(), 2)
        assert len(set(state.id[state.present])) == state.present.sum()


def test_a_player_gets_the_kind_that_they_ask_for():
    rules = rules_of(SPEC, CAT, MOUSE)
    state = rules.new_world(0)
    rules.join(state, 0, "mouse")
    rules.join(state, 1)
    assert state.kind[0, :2].tolist() == [1, 0]
