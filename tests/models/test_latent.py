import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from agora_ray.models import latent as la


def random_code(seed, batch, height, width, unevenness):
    torch.manual_seed(seed)
    need = unevenness * torch.randn(batch, height, width, la.BLOCKS)
    allotment = la.allot(need)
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
    worth = (need[..., None] - la.GAIN * torch.arange(la.LEVELS)).flatten(1)
    for own, chosen in zip(worth, sent, strict=True):
        assert chosen.sum() == need.shape[1] * need.shape[2]
        assert own[chosen].min() >= own[~chosen].max()


def test_any_numbers_unpack():
    torch.manual_seed(0)
    assert la.spread(la.unpack(9 * torch.randn(2, 15, 20, 32))).isfinite().all()


def test_a_block_holds_one_square_of_both_frames():
    images = torch.arange(2 * 8 * 12 * 3.0).view(1, 2, 8, 12, 3)
    blocks = la.to_blocks(images, 2)
    assert torch.equal(blocks[0, 1, 2, 1], images[0, :, 4:6, 10:12].flatten())
    assert torch.equal(la.from_blocks(blocks, 2, 2), images)
