"""Soft labels, the ordinal term and the learned weights."""

import math

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.nn import functional

from capkit import objectives, soft_labels


def test_soft_label_by_hand():
    raw = np.exp([-1 / 0.5, 0, -1 / 8, -4 / 8])
    np.testing.assert_allclose(
        soft_labels(torch.tensor([1]), 0.5, 2.0, 4)[0], raw / raw.sum(), 1e-5
    )


@pytest.mark.parametrize("size", [2, 5, 7])
def test_soft_labels_peak_at_the_grade_and_mirror(size):
    grades, (left, right) = torch.randint(size, (50,)), 0.2 + 4.8 * torch.rand(2, 50)
    labels = soft_labels(grades, left, right, size)
    torch.testing.assert_close(labels.sum(1), torch.ones(50))
    assert torch.equal(labels.argmax(1), grades)
    torch.testing.assert_close(labels.flip(1), soft_labels(size - 1 - grades, right, left, size))


def test_soft_label_loss_against_torch_and_scipy():
    logits, targets = torch.randn(8, 5), soft_labels(torch.randint(5, (8,)), 0.2, 1.5, 5)
    torch.testing.assert_close(
        objectives.soft_label_loss(logits, targets), functional.cross_entropy(logits, targets)
    )
    divergence = stats.entropy(targets, logits.softmax(1), axis=1).mean()
    assert objectives.soft_label_loss(logits, targets, kl=True) == pytest.approx(divergence, 1e-5)


@pytest.mark.parametrize("kl", [False, True])
def test_the_gradient_reaches_sigma(kl):
    def loss(logits, log_sigma):
        targets = soft_labels(torch.tensor([0, 2, 4]), *objectives.clamp_sigma(log_sigma), 5)
        return objectives.soft_label_loss(logits, targets, kl=kl)

    arguments = [torch.randn(shape).double().requires_grad_() for shape in ((3, 5), (2, 3))]
    assert torch.autograd.gradcheck(loss, arguments)


def test_the_clamp_is_exp_in_the_middle_and_bounded_at_the_ends():
    sigma = objectives.clamp_sigma(torch.tensor([-100, 0, 0.05, 100]))
    np.testing.assert_allclose(sigma, [0.2, 1, math.exp(0.05), 5], 1e-4)


@pytest.mark.parametrize("tau", [0.3, 1.0, 2.0])
def test_ordinal_term_is_scipys_huber(tau):
    severity, grades = 3 * torch.randn(40), torch.randint(5, (40,))
    expected = special.huber(tau, (severity - grades).numpy()).mean()
    assert objectives.ordinal_loss(severity, grades, tau) == pytest.approx(expected, 1e-5)


def test_learned_weights_by_hand_and_at_their_optimum():
    losses = torch.tensor([2.0, 0.01])
    value = objectives.learned_weighting(losses, torch.tensor([math.log(2), 0]))
    assert value == pytest.approx(1 + math.log(2) + 0.01)
    best = losses.log().requires_grad_()
    total = objectives.learned_weighting(losses, best)
    total.backward()
    assert total < 0 and best.grad.abs().max() < 1e-6


def test_both_kl_terms_against_torch():
    mean, log_variance = torch.randn(2, 4000, 8)
    posterior = torch.distributions.Normal(mean, (log_variance / 2).exp())
    prior = torch.distributions.Normal(0.0, 1.0)
    exact = torch.distributions.kl_divergence(posterior, prior).mean()
    torch.testing.assert_close(objectives.gaussian_kl(mean, log_variance), exact)
    assert objectives.sampled_kl(posterior.sample(), log_variance, prior) == pytest.approx(
        float(exact), 0.04
    )
