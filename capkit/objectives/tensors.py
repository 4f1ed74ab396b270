"""What every equation does with its arguments and its result: precision, shapes and the mean."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

Reduction = Literal["mean", "sum", "none"]
MISSING = -100  # in place of the grade of an image that has none, as in torch's cross-entropy


def to_float32(values: Tensor | float) -> Tensor:
    """Half precision is for the network, never for a loss. float64 stays as it is."""
    values = torch.as_tensor(values)
    return values if values.dtype == torch.float64 else values.float()


def same_shape(**tensors: Tensor) -> list[Tensor]:
    """The tensors in float32, if none would be broadcast against another."""
    if len({tensor.shape for tensor in tensors.values()}) > 1:
        shapes = " and ".join(str(tuple(tensor.shape)) for tensor in tensors.values())
        raise ValueError(f"{' and '.join(tensors)} must have the same shape, not {shapes}.")
    return [to_float32(tensor) for tensor in tensors.values()]


def per_image(name: str, values: Tensor, shape: Sequence[int] | None = None) -> Tensor:
    """One value for each image, in the batch's `shape`. A column (n, 1) counts as (n,).

    Left alone, (n, 1) would broadcast against (n,) into (n, n), and give a wrong mean.
    """
    values = torch.as_tensor(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if shape is not None and values.shape != tuple(shape):
        raise ValueError(
            f"{name} must have shape {tuple(shape)}, one for each image, not {tuple(values.shape)}."
        )
    return values


def as_grades(grades: Tensor, num_grades: int, batch: Tensor) -> Tensor:
    """`grades` as whole numbers on the scale, one for each row of `batch` and on its device."""
    if batch.ndim > 2:
        raise ValueError(
            f"Give a row for each image, not the shape {tuple(batch.shape)}. From torch's "
            "(n, C, …), that is logits.movedim(1, -1).flatten(0, -2) and grades.flatten()."
        )
    return on_scale(per_image("grades", grades, batch.shape[:-1]), num_grades).to(batch.device)


def on_scale(grades: Tensor, num_grades: int) -> Tensor:
    """Looking each grade up makes torch check it. Reading the values would make a GPU wait."""
    if grades.is_floating_point():
        grades = torch.where(grades == grades.round(), grades, -1)
    scale = torch.arange(num_grades, device=grades.device)
    try:
        return scale.index_select(0, grades.long().flatten()).view(grades.shape)
    except IndexError:
        raise ValueError(f"Grades must be whole numbers from 0 to {num_grades - 1}.") from None


def weighted_grades(
    logits: Tensor, grades: Tensor, weight: Tensor | None = None, ignore_index: int = MISSING
) -> tuple[Tensor, Tensor]:
    """The grades, and each image's weight, given each grade's. An ignored image's weight is 0."""
    grades, num_grades = per_image("grades", grades), logits.shape[-1]
    counted = grades != ignore_index
    grades, counted = as_grades(grades * counted, num_grades, logits), counted.to(logits.device)
    if weight is None:
        return grades, counted
    if len(weight) != num_grades:
        raise ValueError(f"weight must be ({num_grades},), one for each grade, not {len(weight)}.")
    return grades, to_float32(weight).to(logits.device)[grades] * counted


def reduce(losses: Tensor, reduction: Reduction, weights: Tensor | None = None) -> Tensor:
    """As torch's cross-entropy does, except that the mean of no images is 0 and not NaN."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    weights = torch.ones_like(losses) if weights is None else weights.to(losses.dtype)
    losses = losses * weights
    if reduction == "mean":
        return losses.sum() / weights.sum().clamp_min(1e-30)
    return losses.sum() if reduction == "sum" else losses
