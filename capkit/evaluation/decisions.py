"""From probabilities to a grade, and whether a model that says 80% is right four times in five.

Calibration follows Guo et al. (2017).
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from capkit.evaluation.arrays import (
    Floats,
    Grades,
    as_floats,
    as_probabilities,
    check_predictions,
    grade_numbers,
)

TEMPERATURES = (0.05, 50.0)  # a split without an error would otherwise ask for zero


def grading_costs(
    num_grades: int, *, under: float = 1.0, over: float = 1.0, power: float = 1.0
) -> Floats:
    """The cost of each mistake, for `decide`: |gap| ** power, times `under` or `over`.

    It is ``costs[true, predicted]``. `under` is the cost of a grade that is one too low, and `over`
    of one too high. With equal sides, `decide` then gives the mode for a `power` of 0, the median
    for 1, and the grade nearest the mean for 2.

    Examples
    --------
    >>> import capkit
    >>> capkit.grading_costs(3, under=2)
    array([[0., 1., 2.],
           [2., 0., 1.],
           [4., 2., 0.]])
    """
    if min(under, over) <= 0 or power < 0:
        raise ValueError("under and over must be positive, and power must not be negative.")
    gap = np.arange(num_grades)[None, :] - np.arange(num_grades)[:, None]
    costs = np.where(gap < 0, under, over) * np.abs(gap).astype(float) ** power
    np.fill_diagonal(costs, 0)  # 0 ** 0 is 1
    return costs


def decide(probabilities: ArrayLike, costs: ArrayLike | None = None) -> Grades:
    """Choose for each image the grade of least expected cost.

    Without `costs`, the likeliest grade wins. Grades count from 0, unless `probabilities` is a
    table with columns such as dr_p1 to dr_p5.

    Examples
    --------
    >>> import capkit
    >>> capkit.decide([[0.6, 0.4]])
    array([0])
    >>> capkit.decide([[0.6, 0.4]], capkit.grading_costs(2, under=3))
    array([1])
    """
    numbers, probabilities = grade_numbers(probabilities), as_probabilities(probabilities)
    size = len(numbers)
    costs = -np.eye(size) if costs is None else as_floats(costs)
    if costs.shape != (size, size):
        raise ValueError(f"costs must be {size} × {size}, not of shape {costs.shape}.")
    return np.take(numbers, (probabilities @ costs).argmin(1))


def reliability(grades: ArrayLike, probabilities: ArrayLike, bins: int = 10) -> pd.DataFrame:
    """Group the images by confidence, the top probability, and see how often each group is right.

    Each of the equal `bins` that has images gets its mean ``confidence``, its ``accuracy`` and
    its number of ``images``.
    """
    if bins < 1:
        raise ValueError(f"bins must be at least 1, not {bins}.")
    grades, probabilities, predicted = check_predictions(grades, probabilities)
    table = pd.DataFrame({"confidence": probabilities.max(1), "accuracy": predicted == grades})
    # scikit-learn's calibration_curve has the same bins, but does not say how full each is.
    groups = table.groupby(np.ceil(table["confidence"] * bins).clip(1, bins).astype(int) - 1)
    return groups.mean().assign(images=groups.size()).rename_axis("bin")


def calibration_error(grades: ArrayLike, probabilities: ArrayLike, bins: int = 10) -> float:
    """Expected calibration error: the mean, over images, of their bin's |accuracy − confidence|.

    It runs from 0, which is best, to 1. Chance alone can make it 0.1 on a hundred images.
    """
    table = reliability(grades, probabilities, bins)
    gaps = (table["accuracy"] - table["confidence"]).abs()
    return float(np.average(gaps, weights=table["images"]))


def fit_temperature(grades: ArrayLike, probabilities: ArrayLike) -> float:
    """Find the temperature of greatest likelihood. Fit it on validation, not on test.

    It lies between 0.05 and 50, and is for `with_temperature`. Above 1, the model was too sure.
    """
    grades, probabilities, _ = check_predictions(grades, probabilities)
    images = np.arange(len(grades))

    def nll(log_temperature: float) -> float:
        log_probabilities = _scaled_log_probabilities(probabilities, np.exp(log_temperature))
        return -log_probabilities[images, grades].mean()

    return float(np.exp(minimize_scalar(nll, bounds=np.log(TEMPERATURES)).x))


def with_temperature(probabilities: ArrayLike, temperature: float) -> Any:
    """Soften or sharpen probabilities: softmax(log p / temperature).

    Above 1 it softens. The likeliest grade stays the likeliest, and a table stays a table.
    """
    temperature = as_floats(temperature).item()
    if not 0 < temperature < np.inf:
        raise ValueError(f"temperature must be a positive number, not {temperature:g}.")
    scaled = np.exp(_scaled_log_probabilities(as_probabilities(probabilities), temperature))
    if isinstance(probabilities, pd.DataFrame):
        return pd.DataFrame(scaled, probabilities.index, probabilities.columns)
    return scaled


def _scaled_log_probabilities(probabilities: Floats, temperature: float) -> Floats:
    return log_softmax(np.log(probabilities.clip(1e-45)) / temperature, axis=1)
