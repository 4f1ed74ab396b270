"""The ordinal regression term (CAP-WAE Eq. 11)."""

from torch import Tensor
from torch.nn import functional

from capkit.objectives.precision import widen


def ordinal_loss(severity: Tensor, grades: Tensor, tau: float = 1.0) -> Tensor:
    """CAP-WAE Eq. 11: Huber_τ(s − y) for two (n,) tensors, batch mean.

    It is r²/2 for |r| ≤ τ and τ·(|r| − τ/2) beyond. At τ = 1 that is §4.2's Smooth-L1.
    """
    severity = widen(severity)
    return functional.huber_loss(severity, grades.to(severity.dtype), delta=tau)
