"""How often does a 95% interval from repeated folds hold the truth? python simulate_coverage.py

Each trial draws a new simulated data set, cross-validates graders on it, and gives the difference
in QWK an interval by each rule. The truth is the mean difference over all trials, so a rule has to
allow for the luck of the training eyes as well as that of the test eyes. It writes coverage.csv.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import stats

from capkit.data.splits import fold_numbers
from capkit.evaluation.bootstrap import interval, nadeau_bengio, resamples
from capkit.evaluation.scores import Floats, weighted_scores
from capkit.utils.storage import lessons_folder

TABLE = lessons_folder() / "results/coverage.csv"  # a lesson reads it
EYES, FEATURES, GRADES, FOLDS = 400, 40, 5, 5
CHAINS = (16, 7, 4, 4, 2, 2)  # of 80 patients, joined as Zenodo-DR-7's copies join its files
# Each new grader is set against an old one: nearly its twin, of another kind, or noisy.
PAIRS = {
    "alike": ("stiff regression", "regression"),
    "unlike": ("regression", "classifier"),
    "noisy": ("noisy regression", "noisy classifier"),
}


def draw(rng: np.random.Generator, per_patient: int) -> tuple[Floats, np.ndarray]:
    """Features and grades. A patient's eyes share half of their variance."""
    patients = np.arange(EYES) // per_patient
    own, shared = rng.normal(size=(2, EYES, FEATURES + 1))
    mixed = (own + shared[patients]) / np.sqrt(2)
    features, unseen = mixed[:, 1:], mixed[:, 0]
    severity = 0.9 * features.sum(1) / np.sqrt(FEATURES) + 0.44 * unseen
    return features, np.digitize(severity, [-0.5, -0.3, 0.5, 1.2])


def graded(name: str, x: Floats, y: np.ndarray, new: Floats, rng: np.random.Generator) -> Floats:
    """Ridge regression on the grade or on its one-hot code. A noisy one skips a fifth of eyes."""
    if "noisy" in name:
        kept = rng.random(len(y)) < 0.8
        x, y = x[kept], y[kept]
    targets = np.eye(GRADES)[y] if "classifier" in name else y
    penalty = (60 if "stiff" in name else 10) * np.eye(FEATURES)
    centre, mean = x.mean(0), targets.mean(0)
    x = x - centre
    scores = (new - centre) @ np.linalg.solve(x.T @ x + penalty, x.T @ (targets - mean)) + mean
    return scores.argmax(1) if "classifier" in name else scores.round().clip(0, GRADES - 1)


def _plain_t(by_fold: Floats) -> dict[str, float]:
    error = stats.sem(by_fold, axis=None)
    low, high = stats.t.interval(0.95, by_fold.size - 1, by_fold.mean(), error)
    return {"value": by_fold.mean(), "low": low, "high": high, "error": error}


# Each reads the differences by fold, under resampled eyes, and under resampled patients.
RULES: dict[str, Callable[[Floats, Floats, Floats], dict[str, float]]] = {
    "folds as if independent": lambda folds, _, __: _plain_t(folds),
    "eyes resampled": lambda _, eyes, __: interval(eyes, 1, 0.95),
    "patients resampled": lambda _, __, patients: interval(patients, 1, 0.95),
    "patients resampled, variance × 1.25": lambda _, __, patients: interval(patients, 1.25, 0.95),
    "patients resampled, variance × 1.5": lambda _, __, patients: interval(patients, 1.5, 0.95),
    "patients resampled, variance × 2": lambda _, __, patients: interval(patients, 2, 0.95),
    "Nadeau and Bengio": lambda folds, _, __: nadeau_bengio(folds, 0.95),
}


def _trial(
    rng: np.random.Generator, per_patient: int, groups: np.ndarray, repeats: int, weights: Floats
) -> Iterator[dict[str, object]]:
    x, y = draw(rng, per_patient)
    qwks: dict[str, list[Floats]] = {name: [] for pair in PAIRS.values() for name in pair}
    for _ in range(repeats):
        folds = fold_numbers(y, groups, FOLDS, int(rng.integers(2**32)))
        tested = folds == np.arange(FOLDS)[:, None]
        for name, found in qwks.items():
            answers = np.zeros(EYES, int)
            for at in tested:
                answers[at] = graded(name, x[~at], y[~at], x[at], rng)
            scored = (y, np.eye(GRADES)[answers], answers, np.vstack([tested, weights]), ["qwk"])
            found.append(weighted_scores(*scored)["qwk"])
    for pair, (new, old) in PAIRS.items():
        gaps = np.array(qwks[new]) - np.array(qwks[old])
        parts = gaps[:, :FOLDS], *np.split(gaps[:, FOLDS:], 2, axis=1)
        for rule, estimate in RULES.items():
            yield {"graders": pair, "rule": rule} | estimate(*parts)


def coverage(
    trials: int, per_patient: int, chained: bool = False, repeats: int = 5, seed: int = 0
) -> pd.DataFrame:
    """A row for each pair of graders and rule. `chained` patients make groups of uneven size."""
    rng, eyes = np.random.default_rng(seed), np.arange(EYES)
    groups = eyes // per_patient
    if chained:
        sizes = [*CHAINS, *[1] * (EYES // per_patient - sum(CHAINS))]
        groups = np.repeat(np.arange(len(sizes)), sizes)[groups]
    weights = np.vstack([resamples(eyes), resamples(groups)])
    rows = [
        row for _ in range(trials) for row in _trial(rng, per_patient, groups, repeats, weights)
    ]
    table = pd.DataFrame(rows)
    truth = table.groupby(["graders", "rule"])["value"].transform("mean")
    table["covered"] = truth.between(table["low"], table["high"])
    summary = table.groupby(["graders", "rule"], sort=False).agg(
        coverage=("covered", "mean"), error=("error", "mean"), true_error=("value", "std")
    )
    return summary.reset_index().assign(per_patient=per_patient, chained=chained, trials=trials)


if __name__ == "__main__":
    tables = [coverage(400, 1), coverage(400, 10), coverage(400, 5, chained=True)]
    pd.concat(tables).round(4).to_csv(TABLE, index=False)
