"""Learned loss weights (CAP-WAE Eq. 13; Kendall et al. 2018)."""

import torch
from torch import Tensor

from capkit.objectives.tensors import same_shape


def learned_weighting(losses: Tensor, log_variances: Tensor) -> Tensor:
    """The adaptive part of CAP-WAE Eq. 13: Σ_k exp(−s_k) · L_k + s_k.

    The `log_variances` s_k start at 0 and are trained with the network. Each loss L_k gets the
    weight exp(−s_k), and adding s_k stops that weight from falling to zero. The best s_k is
    log L_k, which leaves 1 + log L_k, so a total below zero is normal.
    """
    losses, s = same_shape(losses=losses, log_variances=log_variances)
    return (torch.exp(-s) * losses + s).sum()
