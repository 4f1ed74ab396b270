"""The bootstrap, and intervals for one model, for several seeds and for folds.

A resample is a row of weights that count the copies of each image, so a thousand resamples are one
array operation.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from capkit.evaluation.arrays import Floats

AT_ONCE = 200  # bounds memory on large test splits
RESAMPLES = 500  # of a comparison, which uses only their variance


def _weights(groups: ArrayLike, count: int, rng: np.random.Generator) -> Iterator[Floats]:
    """`count` resamples of whole groups, in parts. An image without a group stands alone."""
    numbers, known = pd.factorize(np.asarray(groups))
    unknown = numbers < 0
    numbers[unknown] = len(known) + np.arange(unknown.sum())
    size = numbers.max() + 1
    for done in range(0, count, AT_ONCE):
        copies = rng.multinomial(size, np.full(size, 1 / size), min(AT_ONCE, count - done))
        yield copies.astype(float)[:, numbers]


def percentile_intervals(
    values: Mapping[str, float],
    scores: Callable[[Floats], Mapping[str, Floats]],
    groups: ArrayLike,
    rng: np.random.Generator,
    count: int = 2000,
    level: float = 0.95,
) -> pd.DataFrame:
    """Each score's `value`, with the `low` and `high` of what `scores(weights)` gives for it."""
    drawn = pd.concat(pd.DataFrame(scores(weights)) for weights in _weights(groups, count, rng))
    low, high = drawn.quantile((1 - level) / 2), drawn.quantile((1 + level) / 2)
    return pd.DataFrame({"value": pd.Series(values), "low": low, "high": high}).rename_axis("score")


def resamples(groups: ArrayLike) -> Floats:
    """Weights (1 + RESAMPLES, n), the first all ones. Runs are paired by sharing them."""
    drawn = _weights(groups, RESAMPLES, np.random.default_rng(0))
    return np.vstack([np.ones(np.size(groups)), *drawn])


def interval(values: Floats, inflation: float, level: float) -> dict[str, float]:
    """From each seed's score under `resamples`, whose variance is multiplied by `inflation`."""
    return mean_of_replicates(values[:, 0], np.sqrt(inflation) * values[:, 1:], level)


def mean_of_replicates(values: Floats, resampled: Floats | None, level: float) -> dict[str, float]:
    """The mean of `values` (seeds,), which are `resampled` (seeds, resamples) on the same images.

    A normal interval for the images and Student's for the seeds are added in quadrature
    (Banerjee 1961). That errs on the wide side, where Welch's rule covers only 90% with three
    seeds. With one seed the interval covers the images alone.
    """
    seeds = len(values)
    means = np.empty(0) if resampled is None else resampled.mean(0)
    means = means[np.isfinite(means)]
    if seeds < 2 and len(means) < 2:
        return _estimate(values, np.nan, np.nan)
    seed_variance = values.var(ddof=1) / seeds if seeds > 1 else 0.0
    image_variance = means.var(ddof=1) if len(means) > 1 else 0.0
    t = stats.t.ppf((1 + level) / 2, max(seeds - 1, 1))
    z = stats.norm.ppf((1 + level) / 2)
    margin = np.sqrt(t**2 * seed_variance + z**2 * image_variance)
    return _estimate(values, margin, np.sqrt(seed_variance + image_variance))


def nadeau_bengio(values: Floats, level: float) -> dict[str, float]:
    """From each fold's score (seeds, folds), by Nadeau and Bengio's (2003) corrected t-test."""
    # The second term, test size over training size, does not shrink with repeats.
    error = np.sqrt(values.var(ddof=1) * (1 / values.size + 1 / (values.shape[1] - 1)))
    return _estimate(values, stats.t.ppf((1 + level) / 2, values.size - 1) * error, error)


def _estimate(values: Floats, margin: float, error: float) -> dict[str, float]:
    mean = float(values.mean())
    return {"value": mean, "low": mean - margin, "high": mean + margin, "error": error}
