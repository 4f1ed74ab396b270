"""Losses for a long tail: the first rows of CAP-WAE's Table 2.

Each takes `logits` (n, C), `grades` (n,) and the training split's `counts` (C,) of each grade.
"""

import torch
from torch import Tensor
from torch.nn import functional

from capkit.objectives.precision import widen


def balanced_loss(logits: Tensor, grades: Tensor, counts: Tensor) -> Tensor:
    """Cross-entropy as a mean weighted by 1 / count."""
    logits = widen(logits)
    return functional.cross_entropy(logits, grades, weight=1 / _sizes(counts, logits))


def logit_adjusted_loss(logits: Tensor, grades: Tensor, counts: Tensor) -> Tensor:
    """Menon et al. 2021: cross-entropy of logits + log frequency. Predict from the raw logits."""
    logits = widen(logits)
    return functional.cross_entropy(logits + _sizes(counts, logits).log(), grades)


def ldam_loss(
    logits: Tensor, grades: Tensor, counts: Tensor, *, reweight: bool = False, scale: float = 30.0
) -> Tensor:
    """Cao et al. 2019, for `logits` that are `scale` times a cosine.

    The true grade's cosine loses a margin ∝ count^(−1/4), which is 0.5 for the rarest grade.
    `reweight` makes the mean one weighted by (1 − b) / (1 − b^count), with b = 0.9999.
    """
    logits = widen(logits)
    sizes = _sizes(counts, logits)
    margins = 0.5 * (sizes.min() / sizes) ** 0.25
    true = grades[:, None] == torch.arange(logits.shape[1], device=logits.device)
    weights = 1e-4 / (1 - 0.9999**sizes) if reweight else None
    return functional.cross_entropy(logits - scale * margins * true, grades, weight=weights)


def _sizes(counts: Tensor, like: Tensor) -> Tensor:
    # A grade with no training image counts as the commonest, so that nothing favours it.
    counts = torch.as_tensor(counts).to(like)
    return torch.where(counts > 0, counts, counts.max())
