"""Rules that turn per-grade probabilities into one grade."""

import numpy as np
from numpy.typing import ArrayLike

from capkit.evaluation.scores import Floats, Grades, as_probabilities


def grading_costs(
    num_grades: int, *, under: float = 1.0, over: float = 1.0, power: float = 1.0
) -> Floats:
    """costs[true, said], (C, C): |gap|^power, times `under` when too low and `over` when too high.

    With equal sides, `decide` then gives the mode for power 0, the median for power 1, and the
    grade nearest the mean for power 2.
    """
    if min(under, over) <= 0 or power < 0:
        raise ValueError("under and over must be positive, and power must not be negative.")
    gap = np.arange(num_grades)[None, :] - np.arange(num_grades)[:, None]
    return np.where(gap < 0, under, over) * np.abs(gap).astype(float) ** power * (gap != 0)


def decide(probabilities: ArrayLike, costs: ArrayLike | None = None) -> Grades:
    """For each row of `probabilities` (n, C), the grade of least expected cost.

    Without `costs` (C, C) that is the likeliest grade.

    >>> decide([[0.6, 0.4]], grading_costs(2, under=3))
    array([1])
    """
    chances = as_probabilities(probabilities)
    if costs is None:
        return chances.argmax(1)
    size = chances.shape[1]
    if np.shape(costs) != (size, size):
        raise ValueError(f"costs must be {size} × {size}, not of shape {np.shape(costs)}.")
    return (chances @ np.asarray(costs)).argmin(1)
