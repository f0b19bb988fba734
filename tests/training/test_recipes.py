import pytest
from hypothesis import given
from hypothesis import strategies as st

from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.models.tiers import TIERS
from agora_ray.training.recipes import budgets, recipe

STAGES = recipe(SPEC, "cpu", TIERS["cpu"])
NAMES = [stage.name for stage in STAGES]


def test_a_new_run_divides_its_time_by_the_shares():
    assert budgets(STAGES, 100, {}, ()) == pytest.approx({stage.name: 100 * stage.share for stage in STAGES})


@pytest.mark.parametrize(
    ("tier", "names"),
    [
        ("cpu", ["stamps", "codec", "joint"]),
        ("gpu", ["stamps", "codec", "flow 1", "flow 2"]),
        ("reference", ["codec", "flow 1", "flow 2"]),
    ],
)
def test_the_sprites_come_before_the_networks_that_are_laid_over_them(tier, names):
    assert [stage.name for stage in recipe(SPEC, tier, TIERS[tier])] == ["simulation", *SPEC.roles, *names]


def test_a_resumed_run_keeps_its_plan():
    plan = budgets(STAGES, 100, {}, ())
    spent = {name: plan[name] for name in NAMES[:-1]} | {"joint": 1}
    assert budgets(STAGES, 100, spent, NAMES[:-1]) == pytest.approx({n: plan[n] for n in NAMES if n != "codec"})


@given(st.floats(0, 1e4), st.dictionaries(st.sampled_from(NAMES), st.floats(0, 1e3)), st.sets(st.sampled_from(NAMES)))
def test_the_time_left_is_used_up_and_no_pretraining_runs_twice(seconds, spent, finished):
    allowed = budgets(STAGES, seconds, spent, finished)
    more = [allowed[name] - spent.get(name, 0) for name in allowed]
    assert min(more) >= 0
    assert sum(more) == pytest.approx(max(seconds - sum(spent.values()), 0), abs=1e-6)
    assert not allowed.keys() & finished & {"codec"}
