"""Margin-aware orthogonality and compactness (CAP-WAE Eq. 12)."""

import torch
from torch import Tensor
from torch.nn import functional

from capkit.objectives.precision import widen


def update_prototypes(
    z: Tensor, grades: Tensor, running: Tensor, seen: Tensor, momentum: float = 0.9
) -> tuple[Tensor, Tensor]:
    """The running means μ_c of Eq. 12 after one batch, and which grades have been seen.

    `z` is (n, d), `grades` (n,), `running` (C, d) and `seen` (C,) of bool. The batch's share stays
    differentiable: a plain buffer would give the orthogonality term no gradient.
    """
    z = widen(z)
    counts = torch.zeros_like(seen, dtype=z.dtype).index_add(0, grades, torch.ones_like(z[:, 0]))
    sums = torch.zeros_like(running, dtype=z.dtype).index_add(0, grades, z)
    means = sums / counts.clamp_min(1)[:, None]
    blended = torch.where(seen[:, None], momentum * running + (1 - momentum) * means, means)
    return torch.where(counts[:, None] > 0, blended, running), seen | (counts > 0)


def orthogonality(prototypes: Tensor, margin: float = 0.1, seen: Tensor | None = None) -> Tensor:
    """Eq. 12's first term: the mean of max(0, cos − δ)² over pairs of `prototypes` (C, d)."""
    directions = functional.normalize(widen(prototypes), dim=-1)
    cosines = (directions[:, None] * directions).sum(-1)
    pairs = ~torch.eye(len(prototypes), dtype=torch.bool, device=prototypes.device)
    if seen is not None:
        pairs = pairs & seen & seen[:, None]
    return ((cosines - margin).relu() ** 2 * pairs).sum() / pairs.sum().clamp_min(1)


def compactness(z: Tensor, grades: Tensor, prototypes: Tensor) -> Tensor:
    """Eq. 12's second term: the mean of ‖z_i − μ_{y_i}‖² for `z` (n, d) and `grades` (n,)."""
    # index_select, because the gradient of prototypes[grades] is summed in no fixed order.
    return (widen(z) - prototypes.index_select(0, grades)).square().sum(-1).mean()


def maoc(
    z: Tensor,
    grades: Tensor,
    prototypes: Tensor,
    *,
    margin: float = 0.1,
    compactness_weight: float = 0.5,
    seen: Tensor | None = None,
) -> Tensor:
    """CAP-WAE Eq. 12: orthogonality + γ_cmp · compactness, a scalar.

    `z` is (n, d), `grades` (n,) and `prototypes` (C, d). Grades that `seen` (C,) marks False are
    left out of the pairs.
    """
    spread = compactness(z, grades, prototypes)
    return orthogonality(prototypes, margin, seen) + compactness_weight * spread
