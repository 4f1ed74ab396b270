import pytest
import torch

from capkit.objectives import maoc, orthogonality, update_prototypes


def test_equation_12_by_hand():
    prototypes = torch.tensor([[2.0, 0], [3, 4], [-1, 0]])  # cosines 0.6, −1 and −0.6
    z, grades = torch.tensor([[2.0, 1], [0, 0]]), torch.tensor([0, 1])
    assert maoc(z, grades, prototypes) == pytest.approx(0.5**2 / 3 + 0.5 * (1 + 25) / 2)
    assert orthogonality(prototypes, seen=torch.tensor([True, True, False])) == pytest.approx(0.25)
    assert orthogonality(prototypes, seen=torch.tensor([True, False, False])) == 0


@pytest.mark.parametrize("seed", range(5))
def test_it_ignores_grade_order_and_rotation(seed):
    torch.manual_seed(seed)
    z, grades, prototypes = torch.randn(20, 6), torch.randint(5, (20,)), torch.rand(5, 6)
    order, turn = torch.randperm(5), torch.linalg.qr(torch.randn(6, 6)).Q
    moved = maoc(z @ turn, order.argsort()[grades], prototypes[order] @ turn)
    torch.testing.assert_close(moved, maoc(z, grades, prototypes))


def test_running_means_blend_start_and_wait():
    running, seen = torch.tensor([[10.0], [0], [7], [0]]), torch.tensor([True, False, True, False])
    z, grades = torch.tensor([[1.0], [3], [5]]), torch.tensor([0, 0, 1])
    prototypes, seen = update_prototypes(z, grades, running, seen)
    assert prototypes[:, 0].tolist() == pytest.approx([9.2, 5, 7, 0])
    assert seen.tolist() == [True, True, True, False]


def test_orthogonality_has_a_gradient_through_the_running_means():
    running, seen = torch.rand(4, 3).double(), torch.tensor([True, True, False, False])
    z, grades = torch.rand(5, 3).double().requires_grad_(), torch.tensor([0, 1, 1, 2, 0])

    def loss(z, weight=0.5):
        prototypes, now = update_prototypes(z, grades, running, seen)
        return maoc(z, grades, prototypes, compactness_weight=weight, seen=now)

    assert torch.autograd.gradcheck(loss, [z])
    assert torch.autograd.grad(loss(z, 0.0), z)[0].abs().sum(1).min() > 0
