"""Lists, arrays and tensors as checked NumPy arrays."""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Grades = NDArray[np.int64]


def to_numpy(values: Any) -> np.ndarray:
    """Like `np.asarray`, but takes any tensor too, and lists of tensors."""
    if isinstance(values, list | tuple):
        return np.asarray([to_numpy(value) for value in values])
    if hasattr(values, "detach"):  # a tensor, known without importing torch
        tensor = values.detach().cpu()
        if tensor.is_floating_point():
            tensor = tensor.double()  # NumPy has no bfloat16
        return tensor.numpy()
    if hasattr(values, "isna") and values.isna().to_numpy().any():  # pandas' NA is no float
        return values.to_numpy(float, na_value=np.nan)
    return np.asarray(values)


def as_floats(values: Any) -> Floats:
    return to_numpy(values).astype(np.float64, copy=False)


def as_grades(values: ArrayLike, num_grades: int) -> Grades:
    grades = as_floats(values)
    if grades.ndim != 1 or not np.isin(grades, np.arange(num_grades)).all():
        raise ValueError(f"Grades must be a list of whole numbers from 0 to {num_grades - 1}.")
    return grades.astype(np.int64)


def as_probabilities(values: ArrayLike) -> Floats:
    probabilities = as_floats(values)
    shape = probabilities.shape
    if len(shape) != 2 or shape[0] == 0 or shape[1] < 2:
        raise ValueError(f"Probabilities must be (images, grades), not of shape {shape}.")
    if not ((probabilities >= 0).all() and np.allclose(probabilities.sum(1), 1, atol=0.02)):
        raise ValueError(
            "Each row of probabilities must be non-negative and sum to 1. "
            "If these are logits, apply softmax first."
        )
    return probabilities


def grade_numbers(probabilities: Any) -> list[int]:
    """The grade of each column: its own number under a header such as dr_p1, or else its place."""
    headers = getattr(probabilities, "columns", [""])
    found = [re.fullmatch(r".+_p(-?\d+)", str(header)) for header in headers]
    numbers = [int(match[1]) for match in found if match]
    return numbers if all(found) else list(range(as_probabilities(probabilities).shape[1]))


def check_predictions(
    grades: ArrayLike, probabilities: ArrayLike, predicted: ArrayLike | None = None
) -> tuple[Grades, Floats, Grades]:
    """The three as arrays, with grades from 0, or a message that says what is wrong with them."""
    numbers, probabilities = grade_numbers(probabilities), as_probabilities(probabilities)

    def places(values: ArrayLike) -> Grades:
        given = as_floats(values)
        if given.ndim != 1 or not np.isin(given, numbers).all():
            raise ValueError(
                f"Grades must be a list of whole numbers from {numbers[0]} to {numbers[-1]}. For "
                "others, give the probabilities as a table with columns such as dr_p1 to dr_p5."
            )
        return (given[:, None] == numbers).argmax(1)

    grades = places(grades)
    predicted = probabilities.argmax(1) if predicted is None else places(predicted)
    if not len(grades) == len(predicted) == len(probabilities):
        raise ValueError(
            f"Got {len(grades)} grades, {len(probabilities)} rows of probabilities "
            f"and {len(predicted)} predictions; each image needs one of each."
        )
    return grades, probabilities, predicted
