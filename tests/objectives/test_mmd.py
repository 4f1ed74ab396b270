import math
from itertools import permutations, product
from statistics import mean

import pytest
import torch

from capkit import mmd2
from capkit.objectives import witness


def by_loops(x, y, k):
    def average(pairs):
        return mean(k(float((a - b).square().sum())) for a, b in pairs)

    return average(permutations(x, 2)) + average(permutations(y, 2)) - 2 * average(product(x, y))


@pytest.mark.parametrize("seed", range(4))
def test_equation_6_term_by_term(seed):
    torch.manual_seed(seed)
    x, y = torch.randn(5 + seed, 3).double() + 1, torch.randn(4, 3).double()
    constants = [s * 2 * float(y.var(0).sum()) for s in (0.1, 0.2, 0.5, 1, 2, 5, 10)]
    assert mmd2(x, y) == pytest.approx(
        by_loops(x, y, lambda d: sum(c / (c + d) for c in constants))
    )
    rbf = by_loops(x, y, lambda d: math.exp(-d / 8))
    assert mmd2(x, y, kernel="rbf", bandwidth=2.0) == pytest.approx(rbf)
    each = mean(float(mmd2(x[:, [j]], y[:, [j]])) for j in range(3))
    assert mmd2(x, y, per_coordinate=True) == pytest.approx(each)
    assert mmd2(3 * x.flip(0) + 7, 3 * y + 7) == pytest.approx(float(mmd2(x, y)))


def test_it_is_unbiased_for_two_gaussians():
    def estimates(shift):
        pairs = torch.randn(400, 2, 32, 1)
        return torch.stack([mmd2(x + shift, y, kernel="rbf", bandwidth=1.0) for x, y in pairs])

    assert estimates(1.0).mean() == pytest.approx(2 * (1 - math.exp(-1 / 6)) / 3**0.5, abs=0.02)
    same = estimates(0.0)
    assert abs(same.mean()) < 0.004 and 0.4 < (same < 0).float().mean() < 0.75


@pytest.mark.parametrize("kernel", ["imq", "rbf"])
def test_gradients(kernel):
    x, y = (torch.randn(4, 2, dtype=torch.float64, requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(lambda a, b: mmd2(a, b, kernel=kernel), (x, y))


@pytest.mark.parametrize("each", [False, True])
def test_identical_rows_and_constant_coordinates_stay_finite(each):
    x = torch.ones(4, 3, requires_grad=True)
    value = mmd2(x, torch.ones(4, 3), per_coordinate=each)
    value.backward()
    assert abs(value.item()) < 1e-5
    assert x.grad.isfinite().all()


def test_half_precision_is_widened_even_under_autocast():
    x, y = (300 * torch.randn(2, 16, 64)).half()
    with torch.autocast("cpu", torch.bfloat16):
        value = mmd2(x, y)
    assert value.dtype == torch.float32 and value == mmd2(x.float(), y.float())


def test_witness_by_hand():
    x, y = torch.zeros(1, 1), torch.ones(1, 1)
    assert witness(x, x, y, kernel="rbf", bandwidth=1.0).item() == pytest.approx(1 - math.exp(-0.5))


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="two samples"):
        mmd2(torch.randn(1, 2), torch.randn(5, 2))
    with pytest.raises(ValueError, match="'rbf'"):
        mmd2(torch.randn(3, 2), torch.randn(5, 2), kernel="gauss")
