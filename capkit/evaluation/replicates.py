"""An interval that covers both the luck of training and the luck of the test images."""

import numpy as np
from scipy import stats

from capkit.evaluation.scores import Floats


def mean_of_replicates(values: Floats, resampled: Floats | None, level: float) -> dict[str, float]:
    """The mean of `values` (seeds,), as `value`, `low`, `high` and its standard `error`.

    `resampled` (seeds, resamples) holds each seed's value on the same bootstrap resamples of the
    images. A normal interval for the images and Student's for the seeds are added in quadrature
    (Banerjee 1961). That errs on the wide side, where Welch's rule covers only 90% with three
    seeds. With one seed the interval covers the images alone.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}.")
    seeds, mean = len(values), float(values.mean())
    by_seeds = values.var(ddof=1) / seeds if seeds > 1 else 0.0
    means = np.empty(0) if resampled is None else resampled.mean(0)
    means = means[np.isfinite(means)]
    by_images = means.var(ddof=1) if len(means) > 1 else 0.0 if seeds > 1 else np.nan
    t, z = stats.t.ppf((1 + level) / 2, max(seeds - 1, 1)), stats.norm.ppf((1 + level) / 2)
    reach, error = np.sqrt([t**2 * by_seeds + z**2 * by_images, by_seeds + by_images])
    return {"value": mean, "low": mean - reach, "high": mean + reach, "error": error}
