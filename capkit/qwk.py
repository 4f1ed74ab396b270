"""Quadratic weighted kappa (Cohen 1968), the score by which ordered grades are judged."""

from typing import Any


def quadratic_kappa(truth: Any, predicted: Any, weights: Any) -> Any:
    """1 − the squared error, as a share of what it would be with the answers shuffled.

    All three are float tensors, or all NumPy arrays. `weights` counts each image: ones (n,) give
    the usual score, and (resamples, n) give one for each resample.
    """
    n, y, p = weights.sum(-1), truth, predicted
    by_chance = n * (weights @ (y**2 + p**2)) - 2 * (weights @ y) * (weights @ p)
    return 1 - n * (weights @ (y - p) ** 2) / by_chance
