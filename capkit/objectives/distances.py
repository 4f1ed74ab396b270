"""Distances between label distributions that know the grades' order (CAP-WAE §2.1).

Each takes two (n, C) tensors of probabilities and gives the batch mean.
"""

import torch
from torch import Tensor

from capkit.objectives.precision import widen


def cad(targets: Tensor, probabilities: Tensor) -> Tensor:
    """CAP-WAE Eq. 1: Σ_k |F_d(k) − F_q(k)|, the 1-Wasserstein distance between the two."""
    return (widen(targets) - widen(probabilities)).cumsum(-1).abs().sum(-1).mean()


def qfd(targets: Tensor, probabilities: Tensor, *, similarity: bool = False) -> Tensor:
    """CAP-WAE Eq. 2: eᵀLe for e = d − q and the Laplacian L of W_ij = |i − j|.

    That is not ordered: from grade 1 of five, answering 0 costs more than answering 3.

    >>> one_hot = torch.eye(5)[:, None]
    >>> qfd(one_hot[1], one_hot[0]), qfd(one_hot[1], one_hot[3])
    (tensor(19.), tensor(18.))

    `similarity` gives eᵀAe with A_ij = 1 − |i − j| / (C − 1), which is ordered (Wen et al. 2023).
    """
    error = widen(targets) - widen(probabilities)
    places = torch.arange(error.shape[-1], device=error.device, dtype=error.dtype)
    gaps = (places[:, None] - places).abs()
    form = 1 - gaps / (len(places) - 1) if similarity else gaps.sum(1).diag_embed() - gaps
    return (error @ form * error).sum(-1).mean()


def cumulative_js(targets: Tensor, probabilities: Tensor) -> Tensor:
    """The Jensen–Shannon divergence of the two answers to "at most grade k?", summed over k."""

    def entropy(below: Tensor) -> Tensor:
        both = torch.stack([below, 1 - below]).clamp_min(1e-12)
        return -(both * both.log()).sum(0)

    d, q = (widen(p).cumsum(-1)[..., :-1] for p in (targets, probabilities))
    return (entropy((d + q) / 2) - (entropy(d) + entropy(q)) / 2).sum(-1).mean()
