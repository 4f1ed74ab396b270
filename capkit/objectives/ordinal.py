"""Losses on the order of the grades: regression (CAP-WAE Eq. 11), CORN and ranking."""

import torch
from torch import Tensor
from torch.nn import functional

from capkit.objectives.tensors import Reduction, as_grades, per_image, to_float32


def ordinal_loss(
    severity: Tensor, grades: Tensor, tau: float = 1.0, *, reduction: Reduction = "mean"
) -> Tensor:
    """CAP-WAE Eq. 11: Huber_τ(s − y), a regression of the `severity` s on the grade y as a number.

    For the error r it is r²/2 up to |r| = τ, and τ · (|r| − τ/2) beyond. At τ = 1 this is
    Smooth-L1, which the paper uses (§4.2).
    """
    severity = per_image("severity", to_float32(severity))
    grades = per_image("grades", grades, severity.shape).to(severity)
    return functional.huber_loss(severity, grades, reduction=reduction, delta=tau)


def corn_loss(conditionals: Tensor, grades: Tensor) -> Tensor:
    """CORN (Shi et al. 2023): binary cross-entropy on each question "is y > k, given y ≥ k?".

    `conditionals` (n, C − 1) are the logits of those questions, for k from 0. Question k is asked
    only of the images of grade k or worse.
    """
    conditionals = to_float32(conditionals)
    grades = as_grades(grades, conditionals.shape[1] + 1, conditionals)
    k = torch.arange(conditionals.shape[1], device=conditionals.device)
    asked, above = grades[:, None] >= k, (grades[:, None] > k).to(conditionals.dtype)
    losses = functional.binary_cross_entropy_with_logits(conditionals, above, reduction="none")
    return (losses * asked).sum() / asked.sum()


def corn_log_probabilities(conditionals: Tensor) -> Tensor:
    """CORN's answers as log P(y = k): answer yes to each of the first k questions, and then no."""
    conditionals = to_float32(conditionals)
    yes_so_far = functional.pad(functional.logsigmoid(conditionals).cumsum(-1), (1, 0))
    return yes_so_far + functional.pad(functional.logsigmoid(-conditionals), (0, 1))


def ranking_loss(severity: Tensor, grades: Tensor, margin: float = 0.5) -> Tensor:
    """MTMR-net's ranking (Liu et al. 2019): max(0, margin − (s_i − s_j)), wherever y_i > y_j."""
    severity = per_image("severity", to_float32(severity))
    grades = per_image("grades", grades, severity.shape)
    worse = grades[:, None] > grades
    shortfall = (margin - (severity[:, None] - severity)).relu()
    return (shortfall * worse).sum() / worse.sum().clamp_min(1)
