"""The screen's probe: ridge regression on the grade, which is quick and has no luck in it."""

import numpy as np
from scipy.linalg import eigh

PENALTIES = np.logspace(-2, 1, 7)  # times the number of features


def standard(known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and spread by which `capkit.train` standardises frozen features."""
    spread = known.std(0, ddof=1)
    return known.mean(0), spread.clip(0.1 * spread.mean())


def graded(
    known: np.ndarray,
    grades: np.ndarray,
    groups: np.ndarray,
    asked: np.ndarray,
    thresholds: bool,
    first: tuple[np.ndarray, np.ndarray] | None,
) -> np.ndarray:
    """Probabilities for `asked` (copies, photographs, features), as `regression` gives them.

    `first` holds features and grades to learn from before; then only what is left is fitted.
    """
    count, asked = grades.max() + 1, asked.mean(0)  # a linear answer may be averaged beforehand
    before = np.zeros(len(known) + len(asked))
    if first is not None and len(np.unique(grades)) > 3:  # the other set has no DME
        before = _fitted(*first, np.arange(len(first[1])), np.vstack([known, asked]))[1]
        before *= (count - 1) / first[1].max()
    left_out, severity = _fitted(known, grades - before[: len(known)], groups, asked)
    severity += before[len(known) :]
    if thresholds:
        # Cut where the out-of-fold answers give each grade its true share, and move the cuts to
        # the midpoints between grades.
        shares = np.bincount(grades, minlength=count).cumsum()[:-1] / len(grades)
        cuts = np.quantile(left_out + before[: len(known)], shares)
        places = np.arange(count - 1) + 0.5
        ends = [cuts[0] - 9, *cuts, cuts[-1] + 9], [places[0] - 9, *places, places[-1] + 9]
        severity = np.interp(severity, *ends)
    chances = np.exp(-(((np.arange(count) - severity.clip(-2, count + 1)[:, None]) / 0.7) ** 2) / 2)
    return chances / chances.sum(1, keepdims=True)


def _fitted(
    known: np.ndarray, target: np.ndarray, groups: np.ndarray, asked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Answers for `known`, each without its own group, and for `asked`, at the best penalty."""
    mean, spread = standard(known)
    known, asked, level = (known - mean) / spread, (asked - mean) / spread, target.mean()
    values, vectors = eigh((known @ known.T).astype(float), driver="evd")
    # Standardising centred the features, so without this the constant would be fitted for free.
    constant = np.argmax(np.abs(vectors.sum(0)))
    values[constant] = np.inf
    members, fits = [np.flatnonzero(groups == group) for group in np.unique(groups)], []
    for penalty in PENALTIES * known.shape[1]:
        inverse = vectors / (values + penalty) @ vectors.T
        dual, errors = inverse @ (target - level), np.empty(len(target))
        for rows in members:
            errors[rows] = np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
        fits.append((np.mean(errors**2), errors, dual))
    _, errors, dual = min(fits, key=lambda fit: fit[0])
    return target - errors, level + (asked @ known.T) @ dual
