"""What a view shows, and the window around it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agora_ray.games.cinderkeep.game import VIEWPORT, Cinderkeep
from agora_ray.models.window import CELLS, Window
from agora_ray.world.game import Split, make_levels
from agora_ray.world.rules import Rules
from agora_ray.world.state import State, to_fixed
from agora_ray.world.view import CHEST, box_at, joined
from tests.worlds import AGENT, CAMERA, START, arena

RULES = Rules(CAMERA.spec, make_levels(Cinderkeep(), Split.EVALUATION, 0, 1))


@settings(max_examples=25)
@given(st.sampled_from(CAMERA.spec.environments), st.integers(-1100, 600), st.integers(-200, 800))
def test_nothing_pops_in_as_the_view_scrolls(environment, x, y):
    """Every tile's picture that reaches into a view is among those that are found for it."""
    tiles, corner = RULES.new_world(0, environment).tiles[0].tobytes(), np.array([x, y])

    def reaching_in(box):
        poses = joined(CAMERA.floors(tiles, box), CAMERA.covers(tiles, box, 7))
        least = poses.place - CAMERA.anchor[poses.pose] - corner
        shown = ((least > -CAMERA.size[poses.pose]) & (least < VIEWPORT.size)).all(1)
        return sorted(np.column_stack([poses.pose, poses.place])[shown].tolist())

    found = reaching_in(box_at(corner, VIEWPORT.size))
    assert len(found) > 100
    assert found == reaching_in(box_at(corner - 300, np.add(VIEWPORT.size, 600)))


@given(st.complex_numbers(max_magnitude=4), st.complex_numbers(max_magnitude=9))
def test_the_view_fits_the_window_even_after_a_jump(offset, step):
    ticks = State.join([arena()[1]] * 2)
    ticks.position[:, 0] = to_fixed(START + offset + np.array([step, 0]))
    corners = [CAMERA.origin(ticks, row, 0) for row in (0, 1)]
    window = Window.around(corners, VIEWPORT.size)
    assert (window.views >= 0).all() and (window.views + VIEWPORT.size <= CELLS * window.cell).all()
    assert np.array_equal(window.origin * window.cell + window.views[1], corners[1])
    feet = CAMERA.things(ticks, 1).place[0] - corners[1]
    assert feet.tolist() == pytest.approx([320, 240 + CHEST * VIEWPORT.zoom], abs=0.5)


def test_what_stands_lower_on_the_screen_is_in_front():
    _, state = arena([("imp", START - 1), ("imp", START + 1)])
    things = CAMERA.things(state, 0)
    bodies = [slot for slot in things.source[np.argsort(CAMERA.depth(things))] if slot <= AGENT + 1]
    assert bodies == [AGENT, 0, AGENT + 1]
