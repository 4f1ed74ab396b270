"""Scores, and measures of each part's mechanism, on held-out images.

Each is an array with an entry for the images as they are, and then one for each resample of them.
"""

import warnings

import numpy as np
import torch
from protocol import FOLDS
from records import Record
from scipy import stats

import capkit
from capkit.evaluation.bootstrap import interval
from capkit.evaluation.scores import weighted_recall, weighted_scores
from capkit.objectives import kernel_matrix

Measures = dict[str, np.ndarray]
SCORES = ("qwk", "accuracy", "macro_f1", "auc_ovr", "under_grading", "over_grading")
RARE = (1, 3, 4)  # the grades with less than an even share of IDRiD
DRAWS = 1000  # from the prior


def summary(values: np.ndarray, in_folds: bool) -> dict[str, float]:
    """The value and its 95% interval, as for any study. Several seeds are a row each."""
    return interval(np.atleast_2d(values), FOLDS / (FOLDS - 1) if in_folds else 1, 0.95)


def pooled(parts: list[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    truth, values, weights = zip(*parts, strict=True)
    return np.concatenate(truth), np.concatenate(values), np.hstack(weights)


def score(
    records: list[Record], name: str, part: str = "home", task: str = "dr", when: int | str = "kept"
) -> np.ndarray:
    """At home the folds are pooled, except for AUC, which ranks one model's answers."""
    parts = [record.answers(part, task, when) for record in records]
    if part == "home" and not name.startswith("auc"):
        parts = [pooled(parts)]
    each = [weighted_scores(y, p, p.argmax(1), w, [name])[name] for y, p, w in parts]
    return np.nanmean(each, axis=0)


def mechanisms(records: list[Record]) -> Measures:
    """Everything that the ablation measures of one arm."""
    truth, p, weights = pooled([record.answers() for record in records])
    found = {name: score(records, name) for name in SCORES}
    found["rare_recall"] = weighted_recall(truth, p.argmax(1), weights, RARE)
    for grade in range(p.shape[1]):
        found[f"recall_{grade}"] = weighted_recall(truth, p.argmax(1), weights, [grade])

    def mean(key: str, among: np.ndarray | bool = True, column: object = ...) -> np.ndarray:
        values = np.concatenate([record.arrays[key] for record in records]).astype(float)
        return (weights * among) @ values[:, column] / (weights * among).sum(1)

    if "errors/decoder" in records[0].arrays:
        found |= {"decoder_error": mean("errors/decoder"), "mean_image_error": mean("errors/mean")}
    if "home/sigma" in records[0].arrays:
        for grade in range(p.shape[1] - 1):  # the lowest grade has no left, the highest no right
            found[f"sigma_left_{grade + 1}"] = mean("home/sigma", truth == grade + 1, 0)
            found[f"sigma_right_{grade}"] = mean("home/sigma", truth == grade, 1)
    # Each fold's model has a latent space of its own, so these are averaged and not pooled.
    each = [geometry(record) | fit_to_prior(record) for record in records]
    with warnings.catch_warnings(action="ignore"):  # a resample may lack a grade in every fold
        return found | {name: np.nanmean([fold[name] for fold in each], 0) for name in each[0]}


def geometry(record: Record) -> Measures:
    """The between-grade share of the latents' variance, and `capkit.grade_order`."""
    truth, _, weights = record.answers()
    z = record.arrays["home/latent"].astype(float)
    z, grades = z - z.mean(0), np.unique(truth)
    members = weights[:, None] * (truth == grades[:, None])  # (resamples, grades, n)
    with np.errstate(invalid="ignore"):
        means, centre = (
            members @ z / members.sum(2)[..., None],
            weights @ z / weights.sum(1)[:, None],
        )
    between = np.nansum(members.sum(2) * np.square(means - centre[:, None]).sum(2), axis=1)
    total = weights @ np.square(z).sum(1) - weights.sum(1) * np.square(centre).sum(1)

    a, b = np.triu_indices(len(grades), 1)
    distances = stats.rankdata(np.linalg.norm(means[:, a] - means[:, b], axis=2), axis=1)
    order = stats.pearsonr(distances, stats.rankdata(grades[b] - grades[a])[None], axis=1).statistic
    return {"between_grades": between / total, "grade_order": order}


def fit_to_prior(record: Record) -> Measures:
    """MMD² to the prior, and again once shuffling has made the coordinates independent."""
    if "prior/loc" not in record.arrays:
        return {}
    arrays, weights, rng = record.arrays, record.answers()[2], np.random.default_rng(0)
    z = arrays["home/latent"].astype(float)
    if "home/log_variance" in arrays:  # a VAE's latents are draws, and not their means
        z = rng.normal(z, np.exp(arrays["home/log_variance"].astype(float) / 2))
    torch.manual_seed(0)
    sides = (torch.tensor(arrays[f"prior/{name}"]) for name in ("loc", "shape", "left", "right"))
    draws = capkit.AGGD(*sides).sample((DRAWS,)).numpy()
    return {
        "mmd": weighted_mmd2(z, draws, weights),
        "shuffled_mmd": weighted_mmd2(rng.permuted(z, axis=0), draws, weights),
    }


def weighted_mmd2(z: np.ndarray, draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`capkit.mmd2` under each row of `weights`. No image is paired with a copy of itself."""
    bandwidth = float(np.sqrt(2 * draws.var(0, ddof=1).sum()))

    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return kernel_matrix(
            torch.tensor(a).float(), torch.tensor(b).float(), "imq", bandwidth
        ).numpy()

    others = 1 - np.eye(len(z))
    pairs = (weights @ others * weights).sum(1)
    within = (weights @ (kernel(z, z) * others) * weights).sum(1) / pairs
    across = weights @ kernel(z, draws).mean(1) / weights.sum(1)
    return within + kernel(draws, draws)[np.triu_indices(len(draws), 1)].mean() - 2 * across
