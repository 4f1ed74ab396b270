"""Whether a latent space keeps the grades in order."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr


def grade_order(z: ArrayLike, grades: ArrayLike) -> float:
    """Spearman's correlation, over pairs of grades, of grade gap with distance between means.

    `z` is (n, d) and `grades` (n,). Grades in order along a line give about 1, and grades in no
    order about 0. It needs three grades, and is NaN with fewer.
    """
    points, truth = np.asarray(z, dtype=float), np.asarray(grades)
    present = np.unique(truth)
    if len(present) < 3:
        return float("nan")
    prototypes = np.stack([points[truth == grade].mean(0) for grade in present])
    return float(spearmanr(pdist(present[:, None]), pdist(prototypes)).statistic)
