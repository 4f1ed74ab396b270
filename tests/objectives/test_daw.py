import math

import pytest
import torch
from torch.nn import functional

from capkit import daw_loss, gamma_schedule
from capkit.objectives import focal_loss, gce_loss


def test_each_loss_by_hand():
    logits, grades = torch.tensor([[0.25, 0.75]]).log(), torch.tensor([0])
    assert daw_loss(logits, grades, 0.5) == pytest.approx(0.5 * math.log(4))
    assert focal_loss(logits, grades) == pytest.approx(0.75**2 * math.log(4))
    assert gce_loss(logits, grades, 0.5) == pytest.approx(1)


@pytest.mark.parametrize("loss", [daw_loss, focal_loss, gce_loss])
def test_zero_gives_cross_entropy(loss):
    logits, grades = torch.randn(9, 5), torch.randint(5, (9,))
    torch.testing.assert_close(loss(logits, grades, 0.0), functional.cross_entropy(logits, grades))


@pytest.mark.parametrize("gamma", [0.15, 0.5, 1.0])
def test_daw_has_the_gradient_of_gce_and_never_reverses(gamma):
    logits, grades = (5 * torch.randn(50, 5)).double().requires_grad_(), torch.randint(5, (50,))
    p, truth = logits.softmax(1), functional.one_hot(grades, 5)
    expected = (p * truth).sum(1, keepdim=True) ** gamma * (p - truth) / 50
    for loss in (daw_loss, gce_loss):
        torch.testing.assert_close(
            torch.autograd.grad(loss(logits, grades, gamma), logits)[0], expected
        )


@pytest.mark.parametrize("loss", [daw_loss, focal_loss, gce_loss])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("gamma", [0.0, 0.15, 1.0])
def test_extreme_logits_stay_finite(loss, dtype, gamma):
    logits = torch.tensor([[500, -500], [-100, 100]], dtype=dtype, requires_grad=True)
    for grade in (0, 1):
        value = loss(logits, torch.tensor([grade, grade]), gamma)
        assert value.dtype == torch.float32 and value.isfinite()
        assert torch.autograd.grad(value, logits)[0].isfinite().all()


def test_the_papers_schedule():
    assert [gamma_schedule(epoch) for epoch in (0, 400, 499)] == [1.0, 0.15, 0.15]
    falls = [gamma_schedule(epoch) - gamma_schedule(epoch + 1) for epoch in range(400)]
    assert falls == pytest.approx([0.85 / 400] * 400)
