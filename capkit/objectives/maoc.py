"""Margin-aware orthogonality and compactness, MAOC (CAP-WAE Eq. 12).

A grade's *prototype* μ_c is the running mean of its latent vectors. `prototypes` have shape (C, d),
and `seen`, of shape (C,), says which grades have occurred so far and so have one.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit.objectives.tensors import as_grades, to_float32


def maoc(
    z: Tensor,
    grades: Tensor,
    prototypes: Tensor,
    *,
    margin: float = 0.1,
    compactness_weight: float = 0.5,
    seen: Tensor | None = None,
) -> Tensor:
    """CAP-WAE Eq. 12: `orthogonality` + γ_cmp · `compactness`.

    It turns the grades' prototypes apart, and draws each image to its own. In a training loop
    use `MaocLoss`, which keeps the prototypes for you.
    """
    spread = compactness(z, grades, prototypes)
    return orthogonality(prototypes, margin, seen) + compactness_weight * spread


def orthogonality(prototypes: Tensor, margin: float = 0.1, seen: Tensor | None = None) -> Tensor:
    """Eq. 12's first term: the mean of max(0, cos(μ_c, μ_c′) − δ)² over pairs of grades.

    Two prototypes are far enough apart once their cosine is below the `margin` δ.
    """
    directions = functional.normalize(to_float32(prototypes), dim=1)
    cosines = (directions[:, None] * directions).sum(-1)  # not @, which autocast would round
    pairs = ~torch.eye(len(prototypes), dtype=torch.bool, device=prototypes.device)
    if seen is not None:
        pairs = pairs & seen & seen[:, None]
    return ((cosines - margin).relu() ** 2 * pairs).sum() / pairs.sum().clamp_min(1)


def compactness(z: Tensor, grades: Tensor, prototypes: Tensor) -> Tensor:
    """Eq. 12's second term: the mean of ‖z − μ_y‖², from each image to its grade's prototype."""
    z, grades = _checked(z, grades, prototypes)
    own = prototypes.index_select(0, grades)  # prototypes[grades], with a repeatable gradient
    return (z - own).square().sum(1).mean()


def update_prototypes(
    z: Tensor, grades: Tensor, running: Tensor, seen: Tensor, momentum: float = 0.9
) -> tuple[Tensor, Tensor]:
    """The prototypes and `seen` after one more batch: μ_c ← m · μ_c + (1 − m) · the batch's mean.

    `running` holds the prototypes so far, which are zeros at first. The batch's share stays
    differentiable, for otherwise the orthogonality term would have no gradient.
    """
    z, grades = _checked(z, grades, running)
    running = running.detach().to(z.dtype)
    counts = torch.zeros_like(running[:, 0]).index_add(0, grades, torch.ones_like(z[:, 0]))
    means = torch.zeros_like(running).index_add(0, grades, z) / counts.clamp_min(1)[:, None]
    blended = torch.where(seen[:, None], momentum * running + (1 - momentum) * means, means)
    in_batch = counts > 0
    return torch.where(in_batch[:, None], blended, running), seen | in_batch


def _checked(z: Tensor, grades: Tensor, prototypes: Tensor) -> tuple[Tensor, Tensor]:
    if z.shape[1:] != prototypes.shape[1:]:
        raise ValueError(f"z must have shape (n, {prototypes.shape[1]}), not {tuple(z.shape)}.")
    return to_float32(z), as_grades(grades, len(prototypes), z)


class MaocLoss(nn.Module):
    """`maoc` with its running prototypes. Call it as `loss(z, grades)`.

    Like batch normalisation, it updates its running means at every call in training mode, and
    leaves them alone after `.eval()`. The paper gives this loss a weight of 0.05.

    Examples
    --------
    >>> import torch, capkit
    >>> encoder, loss = torch.nn.Linear(10, 4), capkit.MaocLoss(num_grades=3, latent_dim=4)
    >>> loss(encoder(torch.randn(4, 10)), torch.tensor([0, 0, 2, 2])).backward()
    >>> loss.seen
    tensor([ True, False,  True])
    """

    prototypes: Tensor

    def __init__(
        self,
        num_grades: int,
        latent_dim: int,
        margin: float = 0.1,
        compactness_weight: float = 0.5,
        momentum: float = 0.9,
    ) -> None:
        super().__init__()
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be from 0 to 1, not {momentum}.")
        self.margin, self.compactness_weight, self.momentum = margin, compactness_weight, momentum
        self.register_buffer("prototypes", torch.zeros(num_grades, latent_dim))

    @property
    def seen(self) -> Tensor:
        """Which grades have a prototype yet. The others' rows are still zero."""
        return (self.prototypes != 0).any(1)

    def forward(self, z: Tensor, grades: Tensor) -> Tensor:
        prototypes, seen = self.prototypes, self.seen
        if self.training:
            prototypes, seen = update_prototypes(z, grades, prototypes, seen, self.momentum)
            # A batch that overflowed in float16 must not spoil the running means for good.
            sound = prototypes.isfinite().all()
            self.prototypes.copy_(torch.where(sound, prototypes.detach(), self.prototypes))
        else:  # an image whose grade has no prototype is pulled nowhere
            z, grades = _checked(z, grades, prototypes)
            z = z * seen[grades, None]
        weight = self.compactness_weight
        return maoc(z, grades, prototypes, margin=self.margin, compactness_weight=weight, seen=seen)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        state.pop(f"{prefix}seen", None)  # capkit 0.1 stored it
        super()._load_from_state_dict(state, prefix, *rest)
