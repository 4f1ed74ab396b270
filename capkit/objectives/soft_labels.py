"""Asymmetric Gaussian soft labels (CAP-WAE Eq. 9 and 10)."""

import math

import torch
from torch import Tensor

from capkit.objectives.precision import widen

EPSILON = 1e-8


def soft_labels(
    grades: Tensor, sigma_left: Tensor | float, sigma_right: Tensor | float, num_grades: int
) -> Tensor:
    """CAP-WAE Eq. 9: p(j) ∝ exp(−(j − y)² / (2σ² + ε)), with σℓ below grade y and σr above it.

    `grades` is (n,), each σ a number or (n,); the result is (n, num_grades). The paper's σ_mid
    divides zero, so it has no effect and does not appear.

    >>> soft_labels(torch.tensor([1]), 0.2, 1.0, 3).round(decimals=2)
    tensor([[0.0000, 0.6200, 0.3800]])
    """
    grades = torch.as_tensor(grades)
    gap = torch.arange(num_grades, device=grades.device) - grades[..., None]
    left, right = (
        widen(sigma).to(grades.device, non_blocking=True)[..., None]
        for sigma in (sigma_left, sigma_right)
    )
    sigma = torch.where(gap < 0, left, right)
    return torch.softmax(-(gap**2) / (2 * sigma**2 + EPSILON), dim=-1)


def soft_label_loss(logits: Tensor, targets: Tensor, *, kl: bool = False) -> Tensor:
    """CAP-WAE Eq. 10: −Σ_j target_j · log softmax(logits)_j for two (n, C) tensors, batch mean.

    The gradient reaches the targets too. `kl` subtracts their entropy, which gives the KL
    divergence: it moves the logits in the same way but does not reward a sharp target.
    """
    targets, surprise = widen(targets), -widen(logits).log_softmax(-1)
    if kl:
        surprise = surprise + targets.clamp_min(1e-30).log()
    return (targets * surprise).sum(-1).mean()


def clamp_sigma(log_sigma: Tensor, low: float = 0.2, high: float = 5.0) -> Tensor:
    """σ = exp(log_sigma), softly clamped to [low, high] (CAP-WAE §3.3, §4.2); any shape."""
    middle, reach = math.log(high * low) / 2, math.log(high / low) / 2
    return torch.exp(middle + reach * torch.tanh((widen(log_sigma) - middle) / reach))


def anchored_widths(raw: Tensor) -> Tensor:
    """A factor on σ for each of `raw` (n,), between 1/e and e, whose geometric mean is 1.

    It is capkit's repair of Eq. 10: a head can move width from easy images to hard ones, but
    cannot take it from all of them.
    """
    bounded = widen(raw).tanh() / 2
    return (bounded - bounded.mean()).exp()


def width_loss(widths: Tensor, errors: Tensor) -> Tensor:
    """Σ (error / width)² / Σ error², for `anchored_widths` (n,) and detached `errors` (n,).

    It is 1 for equal widths, and least when each is proportional to its image's error.
    """
    squares = widen(errors).detach() ** 2
    return (squares / widths**2).sum() / squares.sum().clamp_min(1e-12)
