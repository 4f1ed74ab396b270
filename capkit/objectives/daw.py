"""The difficulty-aware weighted loss, DAW, and its schedule (Che et al. 2022, Eq. 2)."""

import torch
from torch import Tensor, nn

from capkit.objectives.tensors import (
    MISSING,
    Reduction,
    as_grades,
    reduce,
    to_float32,
    weighted_grades,
)

GAMMA_START, GAMMA_END = 1.0, 0.15  # the paper's, for DETACH
NOT_STARTED = -1.0  # the epoch of a `DawLoss` until it is told one


def daw_loss(
    logits: Tensor,
    grades: Tensor,
    gamma: float,
    *,
    weight: Tensor | None = None,
    reduction: Reduction = "mean",
    ignore_index: int = MISSING,
) -> Tensor:
    """DAW's Eq. 2: −α^γ · log p_t, where p_t is the probability given to the true grade.

    α is the value of p_t, without its gradient. So an image counts as far as the network already
    believes its grade. At γ = 0 this is cross-entropy, and at γ = 1 the hardest images are nearly
    ignored. The three keywords mean what they do in `torch.nn.functional.cross_entropy`.

    Examples
    --------
    >>> import torch, capkit
    >>> logits = torch.tensor([[0.9, 0.1], [0.1, 0.9]]).log()  # an easy image, and a hard one
    >>> capkit.daw_loss(logits, torch.tensor([0, 0]), gamma=1.0, reduction="none")
    tensor([0.0948, 0.2303])
    """
    if gamma < 0:
        raise ValueError(f"gamma must not be negative, not {gamma}.")
    grades, weights = weighted_grades(logits, grades, weight, ignore_index)
    log_p = log_p_true(logits, grades)
    # α^γ is exp(γ · log p_t). Left attached, it would reverse the gradient on the hardest images.
    losses = -torch.exp(gamma * log_p).detach() * log_p
    return reduce(losses, reduction, weights)


def daw_weight(logits: Tensor, grades: Tensor, gamma: float) -> Tensor:
    """α^γ, the weight from 0 to 1 that `daw_loss` gives each image."""
    log_p = log_p_true(logits, as_grades(grades, logits.shape[-1], logits))
    return torch.exp(gamma * log_p).detach()


def log_p_true(logits: Tensor, grades: Tensor) -> Tensor:
    """log p_t, the log probability of each image's true grade."""
    return to_float32(logits).log_softmax(-1).gather(-1, grades[..., None])[..., 0]


def gamma_schedule(
    epoch: float, start: float = GAMMA_START, end: float = GAMMA_END, epochs: int = 400
) -> float:
    """DAW's curriculum (§2): γ falls in a straight line, so that hard images come to count.

    γ is `start` at epoch 0, and `end` from epoch `epochs` on. The paper's fall takes 400 of its
    500 epochs.
    """
    if epoch < 0 or epochs < 0:
        raise ValueError(f"epoch and epochs must not be negative, not {epoch} and {epochs}.")
    return end if epoch >= epochs else start + (end - start) * epoch / epochs


class DawLoss(nn.Module):
    """`daw_loss` under `gamma_schedule`, to use in place of `torch.nn.CrossEntropyLoss`.

    Call `set_epoch` as each epoch starts, and then `loss(logits, grades)`. The epoch is saved in
    the `state_dict`. To resist wrong labels, keep both `start` and `end` high.

    Examples
    --------
    >>> import torch, capkit
    >>> loss = capkit.DawLoss(start=1.0, end=0.0, epochs=4)
    >>> loss.set_epoch(3)
    >>> loss.gamma, loss(torch.zeros(2, 5), torch.tensor([0, 4]))
    (0.25, tensor(1.0763))
    """

    weight: Tensor | None

    def __init__(
        self,
        start: float = GAMMA_START,
        end: float = GAMMA_END,
        epochs: int = 400,
        weight: Tensor | None = None,
        reduction: Reduction = "mean",
        *,
        ignore_index: int = MISSING,
    ) -> None:
        super().__init__()
        if min(start, end, epochs) < 0:
            raise ValueError(f"γ and epochs must not be negative, and are {start, end, epochs}.")
        self.start, self.end, self.epochs, self.epoch = start, end, epochs, NOT_STARTED
        self.reduction, self.ignore_index = reduction, ignore_index
        self.register_buffer("weight", None if weight is None else to_float32(weight).clone())

    def set_epoch(self, epoch: float) -> None:
        """Move γ to its place in the schedule. Epochs count from 0."""
        if epoch < 0:
            raise ValueError(f"epoch must not be negative, not {epoch}.")
        self.epoch = epoch

    @property
    def gamma(self) -> float:
        return gamma_schedule(max(self.epoch, 0), self.start, self.end, self.epochs)

    def forward(self, logits: Tensor, grades: Tensor) -> Tensor:
        learning = self.training and logits.requires_grad
        if learning and self.epoch == NOT_STARTED and self.gamma != self.end:
            raise RuntimeError(
                f"γ would stay at {self.gamma} for ever. As each epoch starts, call the DawLoss's "
                "set_epoch(epoch), or else train a capkit model with capkit.fit."
            )
        return daw_loss(
            logits,
            grades,
            self.gamma,
            weight=self.weight,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
        )

    # These two put the epoch in the `state_dict`. As a buffer it would be slow to read on a GPU.
    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.epoch, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.epoch = float(state)
