"""Losses on the order itself: regression (CAP-WAE Eq. 11), CORN and ranking."""

import torch
from torch import Tensor
from torch.nn import functional

from capkit.objectives.precision import widen


def ordinal_loss(severity: Tensor, grades: Tensor, tau: float = 1.0) -> Tensor:
    """CAP-WAE Eq. 11: Huber_τ(s − y) for two (n,) tensors, batch mean.

    It is r²/2 for |r| ≤ τ and τ·(|r| − τ/2) beyond. At τ = 1 that is §4.2's Smooth-L1.
    """
    severity = widen(severity)
    return functional.huber_loss(severity, grades.to(severity.dtype), delta=tau)


def corn_loss(conditionals: Tensor, grades: Tensor) -> Tensor:
    """Shi et al. 2023: `conditionals` (n, C − 1) are the logits of P(y > k given y ≥ k).

    Each is trained on the images with y ≥ k alone, and the mean is over all such pairs.
    """
    conditionals = widen(conditionals)
    steps = torch.arange(conditionals.shape[1], device=conditionals.device)
    asked, above = grades[:, None] >= steps, (grades[:, None] > steps).to(conditionals.dtype)
    losses = functional.binary_cross_entropy_with_logits(conditionals, above, reduction="none")
    return (losses * asked).sum() / asked.sum()


def corn_log_probabilities(conditionals: Tensor) -> Tensor:
    """log P(y = k), (n, C): climb each of the first k steps, and then stop."""
    conditionals = widen(conditionals)
    climbed = functional.pad(functional.logsigmoid(conditionals).cumsum(-1), (1, 0))
    return climbed + functional.pad(functional.logsigmoid(-conditionals), (0, 1))


def ranking_loss(severity: Tensor, grades: Tensor, margin: float = 0.5) -> Tensor:
    """max(0, margin − (s_i − s_j)), averaged over the batch's pairs with y_i > y_j; both (n,)."""
    severity, worse = widen(severity), grades[:, None] > grades
    shortfall = (margin - (severity[:, None] - severity)).relu()
    return (shortfall * worse).sum() / worse.sum().clamp_min(1)
