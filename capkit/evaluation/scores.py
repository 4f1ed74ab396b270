"""Scores of a model, and their intervals.

Every score takes a weight for each image, for the bootstrap. The tests hold each to scikit-learn's.
"""

from collections.abc import Sequence
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats
from scipy.spatial.distance import pdist

from capkit.evaluation.arrays import (
    Floats,
    Grades,
    as_floats,
    as_grades,
    check_predictions,
    grade_numbers,
)
from capkit.evaluation.bootstrap import percentile_intervals
from capkit.qwk import quadratic_kappa


class Scores(dict[str, float]):
    """Fractions by name, from `score`. Its `notes` say why one is NaN or leaves a grade out."""

    notes: tuple[str, ...] = ()


def score(
    grades: ArrayLike, probabilities: ArrayLike, *, predicted: ArrayLike | None = None
) -> Scores:
    """Score a model's probabilities against the true grades.

    QWK uses the whole scale, even if a grade is absent. Macro scores average the grades in the
    truth or the prediction, and AUC those in the truth.

    Parameters
    ----------
    grades : array-like of shape (n,)
        The true grades, from 0 to C − 1.
    probabilities : array-like of shape (n, C)
        Each row sums to 1. Apply softmax to logits first. A table with columns such as dr_p1 to
        dr_p5, from a run's predictions, states its own numbers, and the grades then use those.
    predicted : array-like of shape (n,), optional
        The predicted grades, as from `decide`. By default, the likeliest ones.

    Returns
    -------
    Scores
        A dictionary of ``qwk``, ``accuracy``, ``macro_f1``, ``macro_precision``, ``macro_recall``,
        ``auc_ovr``, ``auc_ovo``, ``under_grading`` and ``over_grading``. Its ``notes`` explain
        any that is NaN.

    Examples
    --------
    >>> import capkit
    >>> scores = capkit.score([0, 0, 1, 1], [[0.9, 0.1], [0.7, 0.3], [0.2, 0.8], [0.6, 0.4]])
    >>> scores["qwk"], scores["under_grading"]
    (0.5, 0.25)
    """
    numbers = grade_numbers(probabilities)
    grades, probabilities, predicted = check_predictions(grades, probabilities, predicted)
    values = weighted_scores(grades, probabilities, predicted, np.ones((1, len(grades))))
    scores = Scores({name: float(value[0]) for name, value in values.items()})
    absent = [number for place, number in enumerate(numbers) if place not in grades]
    if np.isnan(scores["qwk"]):
        scores.notes += ("QWK is undefined: truth and prediction are all one grade.",)
    if np.isnan(scores["auc_ovr"]):
        scores.notes += ("AUC is undefined: the truth has only one grade.",)
    elif absent:
        scores.notes += (f"AUC averages the grades present; absent from the truth: {absent}.",)
    return scores


def intervals(
    grades: ArrayLike,
    probabilities: ArrayLike,
    *,
    predicted: ArrayLike | None = None,
    patients: ArrayLike | None = None,
    level: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> pd.DataFrame:
    """Every score of `score`, with its percentile-bootstrap interval.

    There is a row for each score, with its ``value``, ``low`` and ``high``. Images are resampled,
    or whole `patients` if you say whose each image is. So the interval covers the choice of
    images, and not that of the training seed. A resample on which a score is undefined is left out.
    """
    if not 0 < level < 1 or resamples < 1:
        raise ValueError("level must lie between 0 and 1, and resamples must be at least 1.")
    grades, probabilities, predicted = check_predictions(grades, probabilities, predicted)
    owners = np.arange(len(grades)) if patients is None else np.asarray(patients, dtype=object)
    if owners.shape != grades.shape:
        raise ValueError(f"patients must name one for each of the {len(grades)} images.")
    values = score(grades, probabilities, predicted=predicted)
    scores = partial(weighted_scores, grades, probabilities, predicted)
    rng = np.random.default_rng(seed)
    return percentile_intervals(values, scores, owners, rng, resamples, level)


def confusion(grades: ArrayLike, predicted: ArrayLike, num_grades: int) -> Grades:
    """``counts[true, predicted]``, for grades from 0. An absent grade keeps its row and column."""
    cells = as_grades(grades, num_grades) * num_grades + as_grades(predicted, num_grades)
    return np.bincount(cells, minlength=num_grades**2).reshape(num_grades, num_grades)


def grade_order(z: ArrayLike, grades: ArrayLike) -> float:
    """Measure whether a latent space keeps the grades in order.

    It is Spearman's correlation, over pairs of grades, of the gap in grade with the distance
    between their mean `z`. Grades in no order give about 0, and grades evenly spaced along a line
    give 1. Equal gaps tie, so with slightly uneven spacing five grades give 0.95. It is NaN with
    fewer than three grades.
    """
    z, grades = as_floats(z), as_floats(grades)
    present = np.unique(grades)
    if len(present) < 3:
        return float("nan")
    prototypes = np.stack([z[grades == grade].mean(0) for grade in present])
    return float(stats.spearmanr(pdist(present[:, None]), pdist(prototypes)).statistic)


def weighted_scores(
    grades: Grades,
    probabilities: Floats,
    predicted: Grades,
    weights: Floats,
    only: Sequence[str] = (),
) -> dict[str, Floats]:
    """Every score, or `only` some, for each row of `weights` (resamples, n)."""
    size = probabilities.shape[1]
    cells = np.eye(size * size)[grades * size + predicted]  # each image's cell, one-hot
    counts = (weights @ cells).reshape(-1, size, size)  # a confusion matrix for each resample
    shares = counts / counts.sum((1, 2), keepdims=True)
    true_share, predicted_share = shares.sum(2), shares.sum(1)
    correct_share = np.einsum("bii->bi", shares)
    gap = np.arange(size)[None, :] - np.arange(size)[:, None]
    grades_present = np.count_nonzero(true_share + predicted_share, axis=1)

    def macro(numerator: Floats, denominator: Floats) -> Floats:
        return np.nan_to_num(numerator / denominator).sum(1) / grades_present

    def auc(grade: int, others: NDArray[np.bool_]) -> Floats:
        return weighted_auc(probabilities[:, grade], grades == grade, others, weights)

    # Functions, so that a caller who wants only QWK does not pay for AUC.
    scores = {
        "qwk": lambda: quadratic_kappa(1.0 * grades, 1.0 * predicted, weights),
        "accuracy": lambda: np.einsum("bii->b", counts) / weights.sum(1),
        "macro_f1": lambda: macro(2 * correct_share, true_share + predicted_share),
        "macro_precision": lambda: macro(correct_share, predicted_share),
        "macro_recall": lambda: macro(correct_share, true_share),
        "auc_ovr": lambda: mean_of_defined([auc(a, grades != a) for a in range(size)]),
        "auc_ovo": lambda: mean_of_defined(
            [auc(a, grades == b) for a, b in permutations(range(size), 2)]
        ),
        "under_grading": lambda: counts[:, gap < 0].sum(1) / weights.sum(1),
        "over_grading": lambda: counts[:, gap > 0].sum(1) / weights.sum(1),
    }
    with np.errstate(invalid="ignore", divide="ignore"):
        return {name: scores[name]() for name in only or scores}


def weighted_recall(
    grades: Grades, predicted: Grades, weights: Floats, of: Sequence[int]
) -> Floats:
    """The mean recall of the grades `of` that are present, for each row of `weights`."""
    members = grades[:, None] == np.asarray(of, dtype=int)
    found = members & (grades == predicted)[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        return mean_of_defined((weights @ found) / (weights @ members), axis=-1)


def weighted_auc(
    probability: Floats, positive: NDArray[np.bool_], negative: NDArray[np.bool_], weights: Floats
) -> Floats:
    """How often a positive outranks a negative, with ties counting half."""
    order = np.flatnonzero(negative)[np.argsort(probability[negative])]
    below = np.zeros((len(weights), len(order) + 1))  # the weight of the k lowest negatives
    below[:, 1:] = weights[:, order].cumsum(1)
    first = np.searchsorted(probability[order], probability[positive], "left")
    last = np.searchsorted(probability[order], probability[positive], "right")
    wins = (weights[:, positive] * (below[:, first] + below[:, last])).sum(1) / 2
    return wins / (weights[:, positive].sum(1) * below[:, -1])


def mean_of_defined(values: Floats | list[Floats], axis: int = 0) -> Floats:
    """`np.nanmean`, whose warning of an empty slice `np.errstate` cannot silence."""
    return np.nansum(values, axis) / np.isfinite(values).sum(axis)
