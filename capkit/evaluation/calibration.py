"""Whether a grader that says 80% is right four times in five (Guo et al. 2017)."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from capkit.evaluation.scores import Floats, as_probabilities, checked

TEMPERATURES = (0.05, 50.0)  # a split without an error would otherwise ask for zero


def reliability(grades: ArrayLike, probabilities: ArrayLike, bins: int = 10) -> pd.DataFrame:
    """A row for each equal bin of confidence that has images: confidence, accuracy, images."""
    if bins < 1:
        raise ValueError(f"bins must be at least 1, not {bins}.")
    truth, chances, chosen = checked(grades, probabilities, None)
    table = pd.DataFrame({"confidence": chances.max(1), "accuracy": chosen == truth})
    groups = table.groupby(np.ceil(table["confidence"] * bins).clip(1, bins).astype(int) - 1)
    return groups.mean().assign(images=groups.size()).rename_axis("bin")


def calibration_error(grades: ArrayLike, probabilities: ArrayLike, bins: int = 10) -> float:
    """Expected calibration error: the mean, over images, of their bin's |accuracy − confidence|.

    Chance alone can make it 0.1 on a hundred images.

    >>> round(calibration_error([0, 1], [[0.9, 0.1], [0.9, 0.1]]), 3)
    0.4
    """
    table = reliability(grades, probabilities, bins)
    gaps = (table["accuracy"] - table["confidence"]).abs()
    return float(np.average(gaps, weights=table["images"]))


def fit_temperature(grades: ArrayLike, probabilities: ArrayLike) -> float:
    """The temperature, from 0.05 to 50, of greatest likelihood. Fit it on validation, not test."""
    truth, chances, _ = checked(grades, probabilities, None)

    def surprise(log_temperature: float) -> float:
        return -_cooled(chances, np.exp(log_temperature))[np.arange(len(truth)), truth].mean()

    return float(np.exp(minimize_scalar(surprise, bounds=np.log(TEMPERATURES)).x))


def with_temperature(probabilities: ArrayLike, temperature: float) -> Floats:
    """softmax(log p / temperature), (n, C). The likeliest grade stays the likeliest."""
    if not 0 < temperature < np.inf:
        raise ValueError(f"temperature must be a positive number, not {temperature}.")
    return np.exp(_cooled(as_probabilities(probabilities), temperature))


def _cooled(chances: Floats, temperature: float) -> Floats:
    return log_softmax(np.log(chances.clip(1e-45)) / temperature, axis=1)
