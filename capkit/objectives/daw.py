"""The difficulty-aware weighted loss and its schedule (Che et al. 2022, Eq. 2)."""

import warnings

import torch
from torch import Tensor, nn

from capkit.objectives.tensors import (
    Reduction,
    as_grades,
    check_reduction,
    is_overdue,
    reduce,
    to_float32,
    weighted_grades,
)


def daw_loss(
    logits: Tensor,
    grades: Tensor,
    gamma: float,
    *,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    ignore_index: int = -100,
) -> Tensor:
    """DAW's Eq. 2: cross-entropy in which an image counts as far as the network believes its grade.

    With p the probability of the true grade, the loss is −α^γ · log p, where α is the value of p
    and carries no gradient. Its gradient is that of `gce_loss` with q = γ.

    Parameters
    ----------
    logits : Tensor of shape (n, C)
    grades : Tensor of shape (n,)
        The true grades, from 0 to C − 1.
    gamma : float
        At 0 this is cross-entropy. At 1 it nearly ignores the images that it finds hardest.
    weight : Tensor of shape (C,), optional
        A weight for each grade, as in `torch.nn.functional.cross_entropy`.
    reduction : {"mean", "sum", "none"}
    ignore_index : int
        An image with this grade adds nothing, and does not count in the mean.

    Returns
    -------
    Tensor
        A scalar, or of shape (n,) if `reduction` is "none".

    Examples
    --------
    >>> import torch, capkit
    >>> logits = torch.tensor([[0.9, 0.1], [0.1, 0.9]]).log()  # an easy image, and a hard one
    >>> capkit.daw_loss(logits, torch.tensor([0, 0]), gamma=1.0, reduction="none")
    tensor([0.0948, 0.2303])
    """
    grades, weights = weighted_grades(logits, grades, weight, ignore_index)
    log_p = log_p_true(logits, grades)
    return reduce(-_confidence(log_p, gamma) * log_p, reduction, weights)


def daw_weight(logits: Tensor, grades: Tensor, gamma: float) -> Tensor:
    """The weight α^γ that `daw_loss` gives each image.

    Parameters
    ----------
    logits : Tensor of shape (n, C)
    grades : Tensor of shape (n,)
    gamma : float

    Returns
    -------
    Tensor of shape (n,)
        From 0 to 1, without a gradient.

    Examples
    --------
    >>> import torch
    >>> from capkit.objectives import daw_weight
    >>> daw_weight(torch.tensor([[0.25, 0.75]]).log(), torch.tensor([0]), gamma=0.5)
    tensor([0.5000])
    """
    return _confidence(log_p_true(logits, as_grades(grades, logits.shape[-1], logits)), gamma)


def _confidence(log_p: Tensor, gamma: float) -> Tensor:
    if gamma < 0:
        raise ValueError(f"gamma must not be negative, not {gamma}.")
    # Left attached, this would reverse the gradient wherever p < exp(−1/γ).
    return torch.exp(gamma * log_p).detach()


def log_p_true(logits: Tensor, grades: Tensor) -> Tensor:
    """The log probability of each image's true grade."""
    return to_float32(logits).log_softmax(-1).gather(-1, grades[..., None])[..., 0]


def gamma_schedule(epoch: float, start: float = 1.0, end: float = 0.15, epochs: int = 400) -> float:
    """DAW's curriculum (§2): γ falls in a straight line, so hard images come to count.

    Parameters
    ----------
    epoch : float
        Counted from 0.
    start, end : float
        γ at epoch 0, and from epoch `epochs` on.
    epochs : int
        The length of the fall. The paper's takes 400 of its 500 epochs.

    Returns
    -------
    float

    Examples
    --------
    >>> import capkit
    >>> [capkit.gamma_schedule(epoch, 1.0, 0.0, 4) for epoch in (0, 1, 4, 9)]
    [1.0, 0.75, 0.0, 0.0]
    """
    if epoch < 0 or epochs < 0:
        raise ValueError(f"epoch and epochs must not be negative, not {epoch} and {epochs}.")
    return end if epoch >= epochs else start + (end - start) * epoch / epochs


class DawLoss(nn.Module):
    """`daw_loss` with its schedule, to use in place of `torch.nn.CrossEntropyLoss`.

    Call `set_epoch` as each epoch starts, and then `loss(logits, grades)` with shapes (n, C) and
    (n,). The epoch is saved by `state_dict()`.

    Parameters
    ----------
    start, end : float
        γ at epoch 0, and from epoch `epochs` on. Keep both high to resist wrong labels.
    epochs : int
        The length of the fall. The paper's is four fifths of its run.
    weight, reduction, ignore_index
        As in `daw_loss`.

    Attributes
    ----------
    epoch : float
    gamma : float
        The present γ.

    Examples
    --------
    >>> import torch, capkit
    >>> loss = capkit.DawLoss(start=1.0, end=0.0, epochs=4)
    >>> loss.set_epoch(3)
    >>> loss.gamma
    0.25
    >>> loss(torch.zeros(2, 5), torch.tensor([0, 4]))
    tensor(1.0763)
    """

    weight: Tensor | None
    ignore_index, _steps, _is_scheduled = -100, 0, False

    def __init__(
        self,
        start: float = 1.0,
        end: float = 0.15,
        epochs: int = 400,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        *,
        ignore_index: int = -100,
    ) -> None:
        super().__init__()
        if min(start, end, epochs) < 0:
            raise ValueError(f"start, end and epochs must not be negative: {start, end, epochs}.")
        self.start, self.end, self.epochs = start, end, epochs
        self.reduction, self.ignore_index = check_reduction(reduction), ignore_index
        self.register_buffer("weight", None if weight is None else to_float32(weight).clone())
        self.epoch, self.gamma = 0.0, gamma_schedule(0, start, end, epochs)

    def set_epoch(self, epoch: float) -> None:
        """Move γ to its place in the schedule. Epochs count from 0."""
        self.gamma = gamma_schedule(epoch, self.start, self.end, self.epochs)
        self.epoch, self._is_scheduled = epoch, True

    def forward(self, logits: Tensor, grades: Tensor) -> Tensor:
        if is_overdue(self) and not self._is_scheduled and self.gamma != self.end:
            message = f"γ is still {self.gamma}. Call DawLoss.set_epoch as each epoch starts."
            warnings.warn(message, stacklevel=4)
        options = {name: getattr(self, name) for name in ("weight", "reduction", "ignore_index")}
        return daw_loss(logits, grades, self.gamma, **options)

    # The epoch is no buffer, since reading a buffer on a GPU would make every step wait.
    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.epoch, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.set_epoch(float(state))
        self._is_scheduled = self.epoch > 0

    def extra_repr(self) -> str:
        return f"start={self.start}, end={self.end}, epochs={self.epochs}"
