import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from agora_ray.models import latent as la


def random_code(seed, batch, height, width, unevenness):
    torch.manual_seed(seed)
    need = unevenness * torch.randn(batch, height, width, la.BLOCKS)
    allotment = la.Budget.of_windows(need).by_need(need)
    detail = torch.randn(*allotment.sent.shape, la.PACKET) * allotment.sent[..., None]
    return la.Code(torch.randn(batch, height, width, la.BASE), detail, allotment), need


CODES = st.builds(
    random_code, st.integers(0, 99), *map(st.integers, (1, 1, 1), (3, 15, 20)), st.sampled_from([0, 1, 9])
)


@settings(max_examples=40, deadline=None)
@given(CODES)
def test_packing_loses_nothing(drawn):
    code, _ = drawn
    latent = la.pack(code)
    assert latent.shape == (*code.base.shape[:3], 32)
    assert torch.equal(la.spread(la.unpack(latent)), la.spread(code))


@settings(max_examples=40, deadline=None)
@given(CODES)
def test_each_window_spends_all_its_packets_where_they_are_worth_most(drawn):
    code, need = drawn
    sent = la.spread(code)[..., la.BASE :].reshape(len(need), -1, la.PACKET).any(-1)
    worth = (need[..., None] - 2 * torch.arange(1, la.LEVELS + 1).log()).flatten(1)
    for own, chosen in zip(worth, sent, strict=True):
        assert chosen.sum() == need.shape[1] * need.shape[2]
        assert own[chosen].min() >= own[~chosen].max()


@settings(max_examples=40, deadline=None)
@given(CODES)
def test_a_row_finds_the_rows_beside_it_and_none_across_an_edge(drawn):
    code, need = drawn
    blocks, sent = code.allotment
    rows = torch.full((need.numel(),), len(blocks))
    rows[blocks[sent[:, 0]]] = torch.arange(len(blocks))[sent[:, 0]]
    grid = la.from_blocks(rows.view(*need.shape, 1), 1, 1)[:, 0, ..., 0]
    window, y, x = (grid < len(blocks)).nonzero().T
    padded = torch.nn.functional.pad(grid, (1, 1, 1, 1), value=len(blocks))
    expected = [padded[window, y + down, x + right] for right, down in ((0, 1), (2, 1), (1, 0), (1, 2))]
    assert torch.equal(la.beside(code.allotment, need.shape)[grid[window, y, x]], torch.stack(expected, 1))


def test_any_numbers_unpack():
    torch.manual_seed(0)
    assert la.spread(la.unpack(9 * torch.randn(2, 15, 20, 32))).isfinite().all()


def test_a_block_holds_one_square_of_both_frames():
    images = torch.arange(2 * 8 * 12 * 3.0).view(1, 2, 8, 12, 3)
    blocks = la.to_blocks(images, 2)
    assert torch.equal(blocks[0, 1, 2, 1], images[0, :, 4:6, 10:12].flatten())
    assert torch.equal(la.from_blocks(blocks, 2, 2), images)
