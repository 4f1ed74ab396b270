"""The difficulty-aware weighted loss, its schedule, and the losses it is compared with."""

import torch
from torch import Tensor

from capkit.objectives.precision import widen


def daw_weight(logits: Tensor, grades: Tensor, gamma: float) -> Tensor:
    """α^γ of DAW Eq. 2 for `logits` (n, C) and `grades` (n,), as (n,).

    α is the value of p_t, not a node of the graph. Left attached, it would reverse the gradient
    wherever p_t < exp(−1/γ).
    """
    if gamma < 0:
        raise ValueError(f"gamma must not be negative, not {gamma}.")
    return torch.exp(gamma * _log_p_true(logits, grades)).detach()


def daw_loss(logits: Tensor, grades: Tensor, gamma: float) -> Tensor:
    """DAW Eq. 2: −α^γ · log p_t for `logits` (n, C) and `grades` (n,), batch mean.

    At γ = 0 it is cross-entropy. Its gradient is that of `gce_loss` with q = γ.
    """
    return -(daw_weight(logits, grades, gamma) * _log_p_true(logits, grades)).mean()


def gamma_schedule(epoch: float, start: float = 1.0, end: float = 0.15, epochs: int = 400) -> float:
    """DAW §2: γ is `start` at epoch 0, falls linearly, and is `end` from epoch `epochs` on.

    >>> [gamma_schedule(epoch, 1.0, 0.0, 4) for epoch in (0, 1, 4, 9)]
    [1.0, 0.75, 0.0, 0.0]
    """
    if epoch < 0 or epochs < 0:
        raise ValueError(f"epoch and epochs must not be negative, not {epoch} and {epochs}.")
    return end if epoch >= epochs else start + (end - start) * epoch / epochs


def focal_loss(logits: Tensor, grades: Tensor, gamma: float = 2.0) -> Tensor:
    """Lin et al. 2017: −(1 − p_t)^γ · log p_t for `logits` (n, C), `grades` (n,), batch mean."""
    log_p = _log_p_true(logits, grades)
    # For γ < 1 the slope of the weight is infinite at p_t = 1.
    return -((-log_p.expm1()).clamp_min(1e-12) ** gamma * log_p).mean()


def gce_loss(logits: Tensor, grades: Tensor, q: float = 0.7) -> Tensor:
    """Zhang and Sabuncu 2018: (1 − p_t^q) / q for `logits` (n, C), `grades` (n,), batch mean."""
    log_p = _log_p_true(logits, grades)
    return -(torch.expm1(q * log_p) / q if q else log_p).mean()


def _log_p_true(logits: Tensor, grades: Tensor) -> Tensor:
    logits = widen(logits)
    grades = torch.as_tensor(grades, device=logits.device).long()
    return logits.log_softmax(-1).gather(-1, grades[..., None])[..., 0]
