"""Scores of a grader.

Every score takes a weight for each image, so a thousand bootstrap resamples are one array
operation. The tests hold each score to scikit-learn's.
"""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Grades = NDArray[np.int64]


class Scores(dict[str, float]):
    """Scores by name, as fractions. `notes` says why one is NaN or leaves a grade out."""

    notes: tuple[str, ...] = ()


def score(
    grades: ArrayLike, probabilities: ArrayLike, *, predicted: ArrayLike | None = None
) -> Scores:
    """Score `probabilities` (n, C) against the true `grades` (n,).

    Gives qwk, accuracy, macro_f1, macro_precision, macro_recall, auc_ovr, auc_ovo, under_grading
    and over_grading. The predicted grade is the likeliest one, unless `predicted` (n,) is given.

    >>> score([0, 1, 1], [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])["under_grading"]
    0.3333333333333333
    """
    truth, chances, chosen = checked(grades, probabilities, predicted)
    values = weighted_scores(truth, chances, chosen, np.ones((1, len(truth))))
    scores = Scores({name: float(value[0]) for name, value in values.items()})
    absent = sorted(set(range(chances.shape[1])) - set(truth.tolist()))
    if np.isnan(scores["qwk"]):
        scores.notes += ("QWK is undefined: truth and prediction are all one grade.",)
    if np.isnan(scores["auc_ovr"]):
        scores.notes += ("AUC is undefined: the truth has only one grade.",)
    elif absent:
        scores.notes += (f"AUC averages the grades present; absent from the truth: {absent}.",)
    return scores


def confusion(grades: ArrayLike, predicted: ArrayLike, num_grades: int) -> Grades:
    """Counts, (C, C): a row for each true grade and a column for each predicted one."""
    counts = np.zeros((num_grades, num_grades), dtype=np.int64)
    np.add.at(counts, (_as_grades(grades, num_grades), _as_grades(predicted, num_grades)), 1)
    return counts


def checked(
    grades: ArrayLike, probabilities: ArrayLike, predicted: ArrayLike | None
) -> tuple[Grades, Floats, Grades]:
    """The three as arrays, or a message that says what is wrong with them."""
    chances = as_probabilities(probabilities)
    truth = _as_grades(grades, chances.shape[1])
    chosen = chances.argmax(1) if predicted is None else _as_grades(predicted, chances.shape[1])
    if not len(truth) == len(chosen) == len(chances):
        raise ValueError(
            f"Got {len(truth)} grades, {len(chances)} rows of probabilities "
            f"and {len(chosen)} predictions; each image needs one of each."
        )
    return truth, chances, chosen


def as_probabilities(probabilities: ArrayLike) -> Floats:
    chances = _as_floats(probabilities)
    if chances.ndim != 2 or len(chances) == 0 or chances.shape[1] < 2:
        raise ValueError(f"Probabilities must be (images, grades), not of shape {chances.shape}.")
    if not ((chances >= 0).all() and np.allclose(chances.sum(1), 1, atol=0.02)):
        raise ValueError(
            "Each row of probabilities must be non-negative and sum to 1. "
            "If these are logits, apply softmax first."
        )
    return chances


def weighted_scores(
    truth: Grades, chances: Floats, chosen: Grades, weights: Floats, only: Sequence[str] = ()
) -> dict[str, Floats]:
    """Every score for each row of `weights` (resamples, n), which counts each image's copies."""
    size = chances.shape[1]
    counts = (weights @ np.eye(size * size)[truth * size + chosen]).reshape(-1, size, size)
    shares = counts / counts.sum((1, 2), keepdims=True)
    true, said, right = shares.sum(2), shares.sum(1), np.einsum("bii->bi", shares)
    gap = np.arange(size)[None, :] - np.arange(size)[:, None]
    by_chance = true[:, :, None] * said[:, None, :]
    in_play = true + said > 0

    def macro(top: Floats, bottom: Floats) -> Floats:
        return np.nan_to_num(top / bottom).sum(1) / in_play.sum(1)

    def auc(grade: int, others: NDArray[np.bool_]) -> Floats:
        return _auc(chances[:, grade], truth == grade, others, weights)

    scores = {
        "qwk": lambda: 1 - (shares * gap**2).sum((1, 2)) / (by_chance * gap**2).sum((1, 2)),
        "accuracy": lambda: np.einsum("bii->b", counts) / weights.sum(1),
        "macro_f1": lambda: macro(2 * right, true + said),
        "macro_precision": lambda: macro(right, said),
        "macro_recall": lambda: macro(right, true),
        "auc_ovr": lambda: _mean_of_defined([auc(a, truth != a) for a in range(size)]),
        "auc_ovo": lambda: _mean_of_defined(
            [auc(a, truth == b) for a, b in permutations(range(size), 2)]
        ),
        "under_grading": lambda: counts[:, gap < 0].sum(1) / weights.sum(1),
        "over_grading": lambda: counts[:, gap > 0].sum(1) / weights.sum(1),
    }
    with np.errstate(invalid="ignore", divide="ignore"):
        return {name: scores[name]() for name in only or scores}


def weighted_recall(truth: Grades, chosen: Grades, weights: Floats, of: Sequence[int]) -> Floats:
    """The mean recall of the grades `of` that are present, for each row of `weights`."""
    members = truth[:, None] == np.asarray(of, dtype=int)
    with np.errstate(invalid="ignore", divide="ignore"):
        recalls = weights @ (members & (truth == chosen)[:, None]) / (weights @ members)
        return np.nansum(recalls, axis=1) / np.isfinite(recalls).sum(1)


def _auc(
    chance: Floats, positive: NDArray[np.bool_], negative: NDArray[np.bool_], weights: Floats
) -> Floats:
    """How often a positive outranks a negative, with ties counting half."""
    order = np.flatnonzero(negative)[np.argsort(chance[negative])]
    below = np.zeros((len(weights), len(order) + 1))
    below[:, 1:] = weights[:, order].cumsum(1)
    first = np.searchsorted(chance[order], chance[positive], "left")
    last = np.searchsorted(chance[order], chance[positive], "right")
    wins = (weights[:, positive] * (below[:, first] + below[:, last])).sum(1) / 2
    return wins / (weights[:, positive].sum(1) * below[:, -1])


def _mean_of_defined(values: list[Floats]) -> Floats:
    return np.nansum(values, axis=0) / np.isfinite(values).sum(0)


def _as_floats(values: ArrayLike) -> Floats:
    if hasattr(values, "detach"):  # a tensor, perhaps on a GPU or in half precision
        return values.detach().cpu().double().numpy()
    return np.asarray(values, dtype=np.float64)


def _as_grades(values: ArrayLike, size: int) -> Grades:
    grades = _as_floats(values)
    if grades.ndim != 1 or not np.isin(grades, np.arange(size)).all():
        raise ValueError(f"Grades must be a list of whole numbers from 0 to {size - 1}.")
    return grades.astype(np.int64)
