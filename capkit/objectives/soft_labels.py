"""Asymmetric Gaussian soft labels (CAP-WAE Eq. 9 and 10), and capkit's repair of their widths."""

import math

import torch
from torch import Tensor, nn

from capkit.objectives.tensors import (
    MISSING,
    Reduction,
    on_scale,
    per_image,
    reduce,
    same_shape,
    to_float32,
    weighted_grades,
)

EPSILON = 1e-8


def soft_labels(
    grades: Tensor, sigma_left: Tensor | float, sigma_right: Tensor | float, num_grades: int
) -> Tensor:
    """CAP-WAE Eq. 9: p(j) ∝ exp(−(j − y)² / (2σ² + ε)), with σℓ below the grade y and σr above.

    The result (n, C) is a target that shares some belief with the true grade's neighbours. Each
    width is one number, or one for each image. A wider right side makes a grade too high the lesser
    error. The paper's third width, σ_mid, applies only where j − y is zero, so it has no effect.

    Examples
    --------
    >>> import torch, capkit
    >>> capkit.soft_labels(torch.tensor([1]), 0.2, 1.0, 3).round(decimals=2)
    tensor([[0.0000, 0.6200, 0.3800]])
    """
    grades = per_image("grades", grades)  # a fraction, such as two graders' mean, is allowed
    on_scale(torch.stack([grades.float().floor(), grades.float().ceil()]).detach(), num_grades)
    left = _as_column("sigma_left", sigma_left, grades)
    right = _as_column("sigma_right", sigma_right, grades)
    gap = torch.arange(num_grades, device=grades.device) - grades[..., None]
    sigma = torch.where(gap < 0, left, right)
    return torch.softmax(-(gap**2) / (2 * sigma**2 + EPSILON), dim=-1)


def _as_column(name: str, sigma: Tensor | float, grades: Tensor) -> Tensor:
    sigma = to_float32(sigma)
    shape = grades.shape if sigma.numel() > 1 and grades.numel() > 1 else None
    return per_image(name, sigma, shape).to(grades.device, non_blocking=grades.is_cuda)[..., None]


def soft_label_loss(
    logits: Tensor, targets: Tensor, *, kl: bool = False, reduction: Reduction = "mean"
) -> Tensor:
    """CAP-WAE Eq. 10: cross-entropy against a soft target, −Σ_j target_j · log softmax(logits)_j.

    The gradient reaches the `targets` too, which is how CAP-WAE trains its widths. With `kl`, the
    targets' entropy is subtracted. That moves the logits in the same way, but does not reward a
    narrow target.
    """
    logits, targets = same_shape(logits=logits, targets=targets)
    surprise = -logits.log_softmax(-1)
    if kl:
        surprise = surprise + targets.clamp_min(1e-30).log()
    return reduce((targets * surprise).sum(-1), reduction)


def clamp_sigma(log_sigma: Tensor, low: float = 0.2, high: float = 5.0) -> Tensor:
    """A head's output as a width: exp(log_sigma), softly clamped (CAP-WAE §3.3 and §4.2).

    The clamp is a tanh, so the head keeps a gradient near `low` and `high`.
    """
    middle, reach = math.log(high * low) / 2, math.log(high / low) / 2
    return torch.exp(middle + reach * torch.tanh((to_float32(log_sigma) - middle) / reach))


class SoftLabelLoss(nn.Module):
    """Eq. 9 and 10 with fixed widths, to use in place of `torch.nn.CrossEntropyLoss`.

    With the right side the wider, the network under-grades less and over-grades more. To give each
    image its own widths, call it as `loss(logits, grades, sigma)`, with `sigma` of shape (n, 2).

    Examples
    --------
    >>> import torch, capkit
    >>> loss = capkit.SoftLabelLoss(sigma_left=0.4, sigma_right=1.2, reduction="none")
    >>> too_low_and_too_high = torch.tensor([[4.0, 0, 0], [0, 0, 4.0]])
    >>> loss(too_low_and_too_high, torch.tensor([1, 1]))
    tensor([3.9356, 2.4213])
    """

    weight: Tensor | None

    def __init__(
        self,
        sigma_left: float = 0.4,
        sigma_right: float = 1.2,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        *,
        kl: bool = False,
        ignore_index: int = MISSING,
    ) -> None:
        super().__init__()
        if not (sigma_left > 0 and sigma_right > 0):
            raise ValueError(f"Widths must be positive, not {sigma_left} and {sigma_right}.")
        self.sigma_left, self.sigma_right, self.kl = sigma_left, sigma_right, kl
        self.reduction, self.ignore_index = reduction, ignore_index
        self.register_buffer("weight", None if weight is None else to_float32(weight).clone())

    def forward(self, logits: Tensor, grades: Tensor, sigma: Tensor | None = None) -> Tensor:
        logits = to_float32(logits)
        grades, weights = weighted_grades(logits, grades, self.weight, self.ignore_index)
        if sigma is None:
            sigma = torch.tensor([self.sigma_left, self.sigma_right], dtype=logits.dtype)
        elif sigma.shape != (*grades.shape, 2):
            raise ValueError(f"sigma must have shape (n, 2), not {tuple(sigma.shape)}.")
        targets = soft_labels(grades, sigma[..., 0], sigma[..., 1], logits.shape[-1])
        losses = soft_label_loss(logits, targets, kl=self.kl, reduction="none")
        return reduce(losses, self.reduction, weights)


def anchored_widths(raw: Tensor) -> Tensor:
    """capkit's repair: a factor w on each image's widths, with a geometric mean of 1 in the batch.

    A head gives `raw` (n,). It can move width from easy images to hard ones, by a factor of up to
    e, but it cannot take width from all of them, as it does under Eq. 10.
    """
    bounded = per_image("raw", to_float32(raw)).tanh() / 2
    return (bounded - bounded.mean()).exp()


def width_loss(widths: Tensor, errors: Tensor) -> Tensor:
    """The loss that trains `anchored_widths`: Σ (error / w)² / Σ error².

    It is 1 for equal widths, and least when each is in proportion to its image's error. No
    gradient flows to the errors.
    """
    widths = per_image("widths", widths)
    squares = per_image("errors", to_float32(errors), widths.shape).detach() ** 2
    return (squares / widths**2).sum() / squares.sum().clamp_min(1e-12)
