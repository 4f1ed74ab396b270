"""Bootstrap intervals for the scores."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from capkit.evaluation.scores import checked, score, weighted_scores

RESAMPLES_AT_ONCE = 200  # bounds memory on large test splits


def intervals(
    grades: ArrayLike,
    probabilities: ArrayLike,
    *,
    predicted: ArrayLike | None = None,
    level: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each score of `score`: its value and percentile-bootstrap `low` and `high`.

    Images are resampled, so the interval covers the luck of the sample and not that of training.
    A resample on which a score is undefined is left out of that score's interval.
    """
    if not 0 < level < 1 or resamples < 1:
        raise ValueError("level must lie between 0 and 1, and resamples must be at least 1.")
    truth, chances, chosen = checked(grades, probabilities, predicted)
    random, evenly = np.random.default_rng(seed), np.full(len(truth), 1 / len(truth))
    parts = []
    for done in range(0, resamples, RESAMPLES_AT_ONCE):
        copies = random.multinomial(len(truth), evenly, min(RESAMPLES_AT_ONCE, resamples - done))
        parts.append(pd.DataFrame(weighted_scores(truth, chances, chosen, copies.astype(float))))
    resampled = pd.concat(parts)
    return pd.DataFrame(
        {
            "value": pd.Series(score(truth, chances, predicted=chosen)),
            "low": resampled.quantile((1 - level) / 2),
            "high": resampled.quantile((1 + level) / 2),
        }
    ).rename_axis("score")
