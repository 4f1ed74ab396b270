"""What every equation does to its arguments and its result: precision, shapes and reduction.

Nothing here reads a tensor's values, because that would make a GPU wait in every step.
"""

from typing import Any, Literal

import torch
from torch import Tensor

Reduction = Literal["mean", "sum", "none"]
PATIENCE = 2000  # training steps before a loss says that a call which it needs has not come


def to_float32(values: Tensor | float) -> Tensor:
    """Half precision is for the network, never for a loss. float64 stays as it is."""
    if isinstance(values, Tensor) and values.dtype in (torch.float32, torch.float64):
        return values
    values = torch.as_tensor(values)
    return values.to(torch.promote_types(values.dtype, torch.float32))


def per_image(name: str, values: Tensor, shape: torch.Size | None = None) -> Tensor:
    """One value for each image, in the batch's `shape`. A column (n, 1) counts as (n,).

    Left alone, (n, 1) would broadcast against (n,) into (n, n), and give a wrong mean.
    """
    values = torch.as_tensor(values)
    if values.shape != shape and values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if shape is not None and values.shape != shape:
        raise ValueError(
            f"{name} must have shape {tuple(shape)}, one for each image, not {tuple(values.shape)}."
        )
    return values


def as_grades(grades: Tensor, num_grades: int, batch: Tensor | None = None) -> Tensor:
    """`grades` as whole numbers on the scale, one for each row of `batch` and on its device."""
    if batch is not None and batch.ndim > 2 and torch.as_tensor(grades).shape == batch[:, 0].shape:
        raise ValueError(  # torch would look for the grades along axis 1, and we along the last
            f"Give a row for each grade, not {tuple(batch.shape)}. From torch's (n, C, …), that "
            "is logits.movedim(1, -1).flatten(0, -2) and grades.flatten()."
        )
    grades = per_image("grades", grades, None if batch is None else batch.shape[:-1])
    if batch is not None:
        grades = grades.to(batch.device, non_blocking=batch.is_cuda)
    if grades.is_floating_point():
        grades = torch.where(grades == grades.round(), grades, -1)
    # Looking each grade up makes torch check it: here on a CPU, and at its next wait on a GPU.
    scale = torch.arange(num_grades, device=grades.device)
    try:
        return scale.gather(0, grades.long().flatten()).view(grades.shape)
    except RuntimeError as error:
        if "out of bounds" not in str(error):
            raise
        raise ValueError(f"Grades must be whole numbers from 0 to {num_grades - 1}.") from None


def same_shape(**tensors: Tensor) -> list[Tensor]:
    """The tensors in float32, if none would be broadcast against another."""
    found = [to_float32(tensor) for tensor in tensors.values()]
    if any(tensor.shape != found[0].shape for tensor in found):
        shapes = " and ".join(str(tuple(tensor.shape)) for tensor in found)
        raise ValueError(f"{' and '.join(tensors)} must have the same shape, not {shapes}.")
    return found


def reduce(losses: Tensor, reduction: Reduction, weights: Tensor | None = None) -> Tensor:
    """As `torch.nn.CrossEntropyLoss` does: a weighted mean divides by the sum of the `weights`."""
    check_reduction(reduction)
    if weights is not None:
        losses = losses * weights
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    return losses.mean() if weights is None else losses.sum() / weights.sum()


def check_reduction(reduction: Reduction) -> Reduction:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    return reduction


def weighted_grades(
    logits: Tensor, grades: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """The grades, and each image's weight given each grade's. An ignored image's is 0."""
    grades = torch.as_tensor(grades).to(logits.device, non_blocking=logits.is_cuda)
    counted, num_grades = grades != ignore_index, logits.shape[-1]
    grades = as_grades(grades * counted, num_grades, logits)
    counted = counted.reshape(grades.shape)
    if weight is None:
        return grades, counted
    weight = to_float32(weight).to(grades.device)
    if weight.shape != (num_grades,):
        raise ValueError(
            f"weight must be ({num_grades},), one for each grade, not {tuple(weight.shape)}."
        )
    return grades, weight[grades] * counted


def is_overdue(loss: Any) -> bool:
    """Count a module's training steps. It is True once, after thousands of them."""
    if not loss.training or torch.compiler.is_compiling():  # a new count would compile anew
        return False
    loss._steps += 1
    return loss._steps == PATIENCE
