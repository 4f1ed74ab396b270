"""Asymmetric Gaussian soft labels (CAP-WAE Eq. 9 and 10)."""

import math

import torch
from torch import Tensor, nn

from capkit.objectives.tensors import (
    Reduction,
    as_grades,
    check_reduction,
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
    """CAP-WAE Eq. 9: a target that shares some belief with the true grade's neighbours.

    For true grade y, p(j) ∝ exp(−(j − y)² / (2σ² + ε)), with σℓ below y and σr above it. The
    paper's third width, σ_mid, divides zero, so it has no effect and does not appear.

    Parameters
    ----------
    grades : Tensor of shape (n,)
        From 0 to `num_grades` − 1. A fraction, such as two graders' mean, is allowed.
    sigma_left, sigma_right : float or Tensor of shape (n,)
        The widths, in grades. A wider right side makes a grade too high the lesser error.
    num_grades : int

    Returns
    -------
    Tensor of shape (n, num_grades)
        Each row sums to 1.

    Examples
    --------
    >>> import torch, capkit
    >>> capkit.soft_labels(torch.tensor([1]), 0.2, 1.0, 3).round(decimals=2)
    tensor([[0.0000, 0.6200, 0.3800]])
    """
    grades = per_image("grades", grades)
    if grades.is_floating_point():
        as_grades(torch.stack([grades.floor(), grades.ceil()]).detach(), num_grades)
    else:
        grades = as_grades(grades, num_grades)
    gap = torch.arange(num_grades, device=grades.device) - grades[..., None]
    left = _width("sigma_left", sigma_left, grades)
    right = _width("sigma_right", sigma_right, grades)
    sigma = torch.where(gap < 0, left, right)
    return torch.softmax(-(gap**2) / (2 * sigma**2 + EPSILON), dim=-1)


def _width(name: str, sigma: Tensor | float, grades: Tensor) -> Tensor:
    """As a column, to broadcast along the scale."""
    sigma = per_image(name, to_float32(sigma))
    if sigma.numel() > 1 and grades.numel() > 1:
        sigma = per_image(name, sigma, grades.shape)
    return sigma.to(grades.device, non_blocking=grades.is_cuda)[..., None]


def soft_label_loss(
    logits: Tensor, targets: Tensor, *, kl: bool = False, reduction: Reduction = "mean"
) -> Tensor:
    """CAP-WAE Eq. 10: cross-entropy against a soft target, −Σ_j target_j · log softmax(logits)_j.

    Parameters
    ----------
    logits, targets : Tensor of shape (n, C)
        The gradient reaches the targets too, which is how CAP-WAE trains its widths.
    kl : bool
        Subtract the targets' entropy. That gives the KL divergence, which moves the logits in
        the same way but does not reward a sharp target.
    reduction : {"mean", "sum", "none"}

    Returns
    -------
    Tensor
        A scalar, or of shape (n,) if `reduction` is "none".

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import soft_label_loss
    >>> soft_label_loss(torch.zeros(1, 2), torch.tensor([[0.3, 0.7]]))
    tensor(0.6931)
    """
    logits, targets = same_shape(logits=logits, targets=targets)
    nll = -logits.log_softmax(-1)
    if kl:
        nll = nll + targets.clamp_min(1e-30).log()
    return reduce((targets * nll).sum(-1), reduction)


class SoftLabelLoss(nn.Module):
    """Eq. 9 and 10 with fixed widths, to use in place of `torch.nn.CrossEntropyLoss`.

    Call it as `loss(logits, grades)`, with shapes (n, C) and (n,). To give each image its own
    widths, as CAP-WAE does, pass them too: `loss(logits, grades, sigma)` with `sigma` (n, 2).

    Parameters
    ----------
    sigma_left, sigma_right : float
        The label's widths below and above the true grade. With the right side the wider, the
        network under-grades less and over-grades more.
    weight : Tensor of shape (C,), optional
        A weight for each true grade. The mean divides by the sum of the images' weights.
    reduction : {"mean", "sum", "none"}
    kl : bool
        As in `capkit.objectives.soft_label_loss`.
    ignore_index : int
        An image with this grade adds nothing, and does not count in the mean.

    Examples
    --------
    >>> import torch, capkit
    >>> loss = capkit.SoftLabelLoss(sigma_left=0.4, sigma_right=1.2, reduction="none")
    >>> too_low_and_too_high = torch.tensor([[4.0, 0, 0], [0, 0, 4.0]])
    >>> loss(too_low_and_too_high, torch.tensor([1, 1]))
    tensor([3.9356, 2.4213])
    """

    weight: Tensor | None
    ignore_index = -100

    def __init__(
        self,
        sigma_left: float = 0.4,
        sigma_right: float = 1.2,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        *,
        kl: bool = False,
        ignore_index: int = -100,
    ) -> None:
        super().__init__()
        if not (sigma_left > 0 and sigma_right > 0):
            raise ValueError(f"Widths must be positive, not {sigma_left} and {sigma_right}.")
        self.sigma_left, self.sigma_right, self.kl = sigma_left, sigma_right, kl
        self.reduction, self.ignore_index = check_reduction(reduction), ignore_index
        self.register_buffer("weight", None if weight is None else to_float32(weight).clone())

    def forward(self, logits: Tensor, grades: Tensor, sigma: Tensor | None = None) -> Tensor:
        logits = to_float32(logits)
        grades, weights = weighted_grades(logits, grades, self.weight, self.ignore_index)
        if sigma is None:
            widths = (self.sigma_left, self.sigma_right)
            left, right = (torch.as_tensor(width, dtype=logits.dtype) for width in widths)
        elif sigma.shape == (*grades.shape, 2):
            left, right = sigma[..., 0], sigma[..., 1]
        else:
            raise ValueError(f"sigma must have shape (n, 2), not {tuple(sigma.shape)}.")
        targets = soft_labels(grades, left, right, logits.shape[-1])
        losses = soft_label_loss(logits, targets, kl=self.kl, reduction="none")
        return reduce(losses, self.reduction, weights)

    def extra_repr(self) -> str:
        return f"sigma_left={self.sigma_left}, sigma_right={self.sigma_right}"


def clamp_sigma(log_sigma: Tensor, low: float = 0.2, high: float = 5.0) -> Tensor:
    """Turn a head's output into a width: exp(log_sigma), softly clamped (CAP-WAE §3.3, §4.2).

    Parameters
    ----------
    log_sigma : Tensor of any shape
    low, high : float
        The limits. They are approached smoothly, so the head keeps a gradient near them.

    Returns
    -------
    Tensor of the same shape

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import clamp_sigma
    >>> clamp_sigma(torch.tensor([-99.0, 0.0, 99.0]))
    tensor([0.2000, 1.0000, 5.0000])
    """
    middle, reach = math.log(high * low) / 2, math.log(high / low) / 2
    return torch.exp(middle + reach * torch.tanh((to_float32(log_sigma) - middle) / reach))


def anchored_widths(raw: Tensor) -> Tensor:
    """capkit's repair of Eq. 10: factors on σ that cannot all shrink at once.

    A head can move width from easy images to hard ones, but cannot take it from all of them.

    Parameters
    ----------
    raw : Tensor of shape (n,)
        A head's output for each image.

    Returns
    -------
    Tensor of shape (n,)
        Between 1/e and e, with a geometric mean of 1.

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import anchored_widths
    >>> anchored_widths(torch.tensor([-9.0, -9.0]))
    tensor([1., 1.])
    """
    bounded = per_image("raw", to_float32(raw)).tanh() / 2
    return (bounded - bounded.mean()).exp()


def width_loss(widths: Tensor, errors: Tensor) -> Tensor:
    """The loss that trains `anchored_widths`: Σ (error / width)² / Σ error².

    Parameters
    ----------
    widths, errors : Tensor of shape (n,)
        No gradient flows to the errors.

    Returns
    -------
    Tensor
        A scalar: 1 for equal widths, and least when each is proportional to its image's error.

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import width_loss
    >>> width_loss(torch.tensor([0.5, 2.0]), torch.tensor([0.25, 1.0]))
    tensor(0.4706)
    """
    widths = per_image("widths", widths)
    squares = per_image("errors", to_float32(errors), widths.shape).detach() ** 2
    return (squares / widths**2).sum() / squares.sum().clamp_min(1e-12)
