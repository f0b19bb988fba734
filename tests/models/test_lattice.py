import torch

from agora_ray.models.latent import BASE
from agora_ray.models.lattice import DENSITY, Lattice


def filled(rows=16384):
    torch.manual_seed(0)
    lattice = Lattice(rows, 3).requires_grad_(False)
    lattice.table.uniform_(-1, 1)
    return lattice


def test_a_base_blends_its_rows_by_shares_that_add_up_to_one():
    rows, shares = filled(97).corners(4 * torch.rand(500, BASE) - 2)
    assert (rows.min(), rows.max()) == (0, 96)
    assert shares.min() >= 0
    assert torch.allclose(shares.sum(-1), torch.ones(500))


def test_a_base_on_a_point_gets_one_row_and_points_near_each_other_get_their_own():
    lattice = filled()
    points = torch.cartesian_prod(*[torch.arange(-1.0, 1)] * BASE) / DENSITY
    rows, _ = lattice.corners(points)
    assert torch.equal(lattice(points), lattice.table[rows[:, 0]])
    assert len(rows[:, 0].unique()) == len(points)


def test_what_is_found_never_jumps():
    """A jump would show as flicker on still ground."""
    lattice, step = filled(), 1e-3
    path = torch.arange(-1, 1, step)[:, None, None] * torch.randn(20, BASE).sign() + torch.rand(20, BASE)
    assert lattice(path).diff(dim=0).abs().max() <= 2 * BASE * DENSITY * step
