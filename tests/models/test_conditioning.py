"""What the transformer is given: its window, its tokens and its noise, and how it attends to places."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agora_ray.games.cinderkeep.game import VIEWPORT
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.models.attention import PlacedAttention, moments, recentring
from agora_ray.models.noise import noise_field
from agora_ray.models.sprite_layer.rule_layout import RuleLayout
from agora_ray.models.tokens import TOKENS, tokenize
from agora_ray.models.window import CELLS, Window
from agora_ray.world.state import State, to_fixed
from tests.worlds import AGENT, START, arena, fight

LAYOUT = RuleLayout(SPEC, VIEWPORT)
PIXELS = st.tuples(*[st.integers(-5000, 5000)] * 2).map(np.array)


def prefix_of(ticks, floors=False):
    shown = [LAYOUT.show(ticks, row, 0) for row in range(2)]
    return tokenize(LAYOUT, shown, Window.around(list(map(LAYOUT.corner, shown)), LAYOUT.view), floors)


@given(PIXELS, PIXELS, st.tuples(st.integers(16, 1280), st.integers(16, 720)))
def test_any_view_fits_its_window_even_after_a_jump(first, last, view):
    window = Window.around([first, last], view)
    assert (window.views >= 0).all() and (window.views + view <= CELLS * window.cell).all()
    assert (window.origin * window.cell + window.views[-1] == last).all()


@pytest.mark.parametrize("grain", [1, 4])
def test_the_noise_is_standard_and_the_same_for_all_views_of_a_spot(grain):
    here, there = (noise_field(5, 100, np.array(origin), grain) for origin in ((-3, 2), (4, 5)))
    assert np.allclose(here[3:, 7:], there[:-3, :-7], atol=1e-5)
    fields = np.array([noise_field(seed, 3, np.array([1, 2]), grain) for seed in range(20)])
    assert (fields.mean(), fields.std()) == pytest.approx((0, 1), abs=0.03)


def test_the_noise_changes_smoothly_with_time():
    fields = [noise_field(5, clock, np.zeros(2, int), 1).ravel() for clock in range(20)]
    alike = np.corrcoef(fields)
    assert np.diagonal(alike, 1).min() > 0.95
    assert np.abs(np.diagonal(alike, 12)).max() < 0.05


def test_a_token_follows_its_entity_through_the_update_and_stays_for_one_that_goes():
    ticks = State.join([arena([("imp", START + 2), ("ogre", START - 2)])[1]] * 2)
    ticks.prop_kind[:] = -1
    ticks.position[1, AGENT] += to_fixed(0.1 - 0.1j)
    ticks.present[1, AGENT + 1] = False
    prefix = prefix_of(ticks)
    looks = [
        [SPEC.looks[LAYOUT.families[row - 1 - LAYOUT.contexts]].name if row else None for row in rows]
        for rows in prefix.rows[-3:]
    ]
    assert looks == [["knight"] * 2, ["imp"] * 2, ["ogre", None]]
    assert prefix.motion[-3:] == pytest.approx(np.array([(0, 0), (12 / 36, 0), (0, 0)]))


def test_floors_get_tokens_only_where_no_sprites_draw_them():
    with_floors, without = (len(prefix_of(fight()[:2], floors).rows) for floors in (True, False))
    assert 40 < without < with_floors <= TOKENS


def test_attention_depends_on_offsets_alone():
    torch.manual_seed(0)
    layer, x, tokens = PlacedAttention(16, 8, 2, 12, among_cells=True), torch.randn(1, 5, 16), torch.randn(1, 9, 8)
    cells, places = 3 * torch.randn(5, 2), 3 * torch.randn(1, 9, 2)

    def attended(cell_shift, token_shift):
        at = cells + cell_shift
        return layer(
            x, layer.keys(tokens, moments(places + token_shift)), torch.zeros(1, 1, 1, 9), (moments(at), recentring(at))
        )

    shift = torch.tensor([7.0, -4.0])
    torch.testing.assert_close(attended(shift, shift), attended(0, 0), atol=1e-3, rtol=0)
    assert (attended(shift, 0) - attended(0, 0)).abs().max() > 0.1
