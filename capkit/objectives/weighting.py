"""Learned loss weights (CAP-WAE Eq. 13; Kendall et al. 2018)."""

from torch import Tensor

from capkit.objectives.precision import widen


def learned_weighting(losses: Tensor, log_variances: Tensor) -> Tensor:
    """The adaptive part of CAP-WAE Eq. 13: Σ_k exp(−s_k)·L_k + s_k, for two (k,) tensors.

    The best s_k is log L_k, which leaves 1 + log L_k: a total below zero is normal.
    """
    log_variances = widen(log_variances)
    return ((-log_variances).exp() * widen(losses) + log_variances).sum()
