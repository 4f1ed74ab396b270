"""The losses that the two papers compare their own with.

p_t is the probability given to the true grade. `counts` (C,) says how many training images each
grade has. `targets` and `probabilities` have shape (n, C), and each of their rows sums to 1.
"""

import math

import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn import functional

from capkit.objectives.daw import log_p_true
from capkit.objectives.tensors import as_grades, reduce, same_shape, to_float32, weighted_grades


def focal_loss(logits: Tensor, grades: Tensor, gamma: float = 2.0) -> Tensor:
    """Focal loss (Lin et al. 2017): −(1 − p_t)^γ · log p_t, which discounts the easy images."""
    grades, weights = weighted_grades(logits, grades)
    log_p = log_p_true(logits, grades)
    doubt = (-log_p.expm1()).clamp_min(1e-12)  # 1 − p_t, kept from 0, where the slope is infinite
    return reduce(-(doubt**gamma) * log_p, "mean", weights)


def gce_loss(logits: Tensor, grades: Tensor, q: float = 0.7) -> Tensor:
    """Generalised cross-entropy (Zhang and Sabuncu 2018): (1 − p_t^q) / q, for noisy labels.

    As q falls to 0 it becomes cross-entropy. Its gradient is that of `daw_loss` with γ = q.
    """
    grades, weights = weighted_grades(logits, grades)
    log_p = log_p_true(logits, grades)
    return reduce(-torch.expm1(q * log_p) / q if q else -log_p, "mean", weights)


def balanced_loss(logits: Tensor, grades: Tensor, counts: Tensor) -> Tensor:
    """Cross-entropy weighted by 1 / count, so that every grade has an equal say."""
    logits, grades, counts = _checked(logits, grades, counts)
    return functional.cross_entropy(logits, grades, weight=1 / counts)


def logit_adjusted_loss(logits: Tensor, grades: Tensor, counts: Tensor) -> Tensor:
    """Menon et al. 2021: cross-entropy of logits + log count. Predict from the raw logits."""
    logits, grades, counts = _checked(logits, grades, counts)
    return functional.cross_entropy(logits + counts.log(), grades)


def ldam_loss(
    logits: Tensor, grades: Tensor, counts: Tensor, *, reweight: bool = False, scale: float = 30.0
) -> Tensor:
    """LDAM (Cao et al. 2019): the true grade must win by a margin ∝ count^(−1/4), of at most 0.5.

    The logits are `scale` times a cosine. `reweight` also weights each grade by
    (1 − b) / (1 − b^count), with b = 0.9999.
    """
    logits, grades, counts = _checked(logits, grades, counts)
    margins = 0.5 * (counts.min() / counts) ** 0.25
    is_true = grades[:, None] == torch.arange(logits.shape[1], device=logits.device)
    weights = 1e-4 / (1 - 0.9999**counts) if reweight else None
    return functional.cross_entropy(logits - scale * margins * is_true, grades, weight=weights)


def _checked(logits: Tensor, grades: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    logits = to_float32(logits)
    counts, wanted = torch.as_tensor(counts).to(logits), (logits.shape[-1],)
    if counts.shape != wanted:
        raise ValueError(f"counts must have shape {wanted}, not {tuple(counts.shape)}.")
    # A grade with no training image counts as the commonest, so that nothing favours it.
    counts = torch.where(counts > 0, counts, counts.max())
    return logits, as_grades(grades, len(counts), logits), counts


def cad(targets: Tensor, probabilities: Tensor) -> Tensor:
    """CAP-WAE Eq. 1: Σ_k |F_target(k) − F(k)|, where F is the cumulative probability.

    It is how many grades the probability must be moved, or the 1-Wasserstein distance.
    """
    targets, probabilities = same_shape(targets=targets, probabilities=probabilities)
    return (targets - probabilities).cumsum(-1).abs().sum(-1).mean()


def qfd(targets: Tensor, probabilities: Tensor, *, similarity: bool = False) -> Tensor:
    """CAP-WAE Eq. 2: eᵀLe, for the error e and the Laplacian L of W_ij = |i − j|.

    That is not ordered: from grade 1 of five, answering 0 costs 19 and answering 3 costs 18.
    `similarity` gives eᵀAe with A_ij = 1 − |i − j| / (C − 1), which is ordered (Wen et al. 2023).
    """
    targets, probabilities = same_shape(targets=targets, probabilities=probabilities)
    error = targets - probabilities
    scale = torch.arange(error.shape[-1], device=error.device, dtype=error.dtype)
    gaps = (scale[:, None] - scale).abs()
    form = 1 - gaps / (len(scale) - 1) if similarity else gaps.sum(1).diag_embed() - gaps
    return (error @ form * error).sum(-1).mean()


def cumulative_js(targets: Tensor, probabilities: Tensor) -> Tensor:
    """The Jensen–Shannon divergence of the two answers to "is y ≤ k?", summed over k."""

    def entropy(yes: Tensor) -> Tensor:
        both = torch.stack([yes, 1 - yes]).clamp_min(1e-12)
        return -(both * both.log()).sum(0)

    targets, probabilities = same_shape(targets=targets, probabilities=probabilities)
    d, q = targets.cumsum(-1)[..., :-1], probabilities.cumsum(-1)[..., :-1]
    return (entropy((d + q) / 2) - (entropy(d) + entropy(q)) / 2).sum(-1).mean()


def gaussian_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """A variational autoencoder's penalty (CAP-WAE Eq. 4): KL(N(mean, variance) ‖ N(0, 1)).

    Each image has its own Gaussian, and the result is the mean over images and coordinates.
    """
    mean, log_variance = to_float32(mean), to_float32(log_variance)
    return (mean**2 + log_variance.exp() - 1 - log_variance).mean() / 2


def sampled_kl(draws: Tensor, log_variance: Tensor, prior: Distribution) -> Tensor:
    """The same penalty for any `prior`: −entropy − log prior(z), at one draw z for each image."""
    entropy = (to_float32(log_variance) + math.log(2 * math.pi * math.e)) / 2
    return -(entropy + prior.log_prob(to_float32(draws))).mean()
