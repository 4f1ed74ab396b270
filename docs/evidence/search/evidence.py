"""The photographs that the search may see, the four ways to score on them, and paired gains."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import capkit
from capkit.data.cache import surveyed
from capkit.data.scales import DR_GRADES, MERGES, SEVEN_GRADES
from capkit.data.splits import fold_numbers, patient_groups
from capkit.evaluation.bootstrap import mean_of_replicates
from capkit.evaluation.scores import weighted_scores

NAMES = IDRID, ZENODO = "idrid", "zenodo-dr-7"
WAYS = {  # trained on, scored on
    "idrid": (IDRID, IDRID),
    "zenodo": (ZENODO, ZENODO),
    "idrid_to_zenodo": (IDRID, ZENODO),
    "zenodo_to_idrid": (ZENODO, IDRID),
}
FOLDS, SEEDS, RESAMPLES = 5, (0, 1, 2), 1000

Graded = dict[str, np.ndarray]  # "way task" to probabilities (seeds, photographs, grades)


@dataclass(frozen=True, eq=False)
class Cohort:
    data: capkit.Dataset
    groups: np.ndarray  # copies, and for Zenodo-DR-7 neighbouring file numbers, share a number

    @property
    def table(self) -> pd.DataFrame:
        return self.data.table

    def folds(self, seed: int) -> np.ndarray:
        return fold_numbers(self.table["dr"], self.groups, FOLDS, seed)


@cache
def cohort(name: str) -> Cohort:
    """What is in the training split under every protocol on which the recipe will be tested."""
    ways = [{"neighbours": 1}, {"neighbours": 10}] if name == ZENODO else [{}]
    protocols = [capkit.load(name, **way) for way in ways]
    tested = pd.concat([one.table.query("split == 'test'")["path"] for one in protocols])
    data = protocols[-1]
    table = data.table[~data.table["path"].isin(tested)].reset_index(drop=True)
    groups = patient_groups(table, surveyed(table["path"]).duplicates)
    return Cohort(capkit.Dataset(name, table, data.grade_names), groups)


@dataclass(frozen=True)
class Trial:
    way: str
    seed: int
    train: np.ndarray  # rows of the cohort that is trained on
    scored: np.ndarray  # rows of the cohort that is scored


def trials(seed: int) -> Iterator[Trial]:
    for way, (source, target) in WAYS.items():
        ours, theirs = (np.arange(len(cohort(name).table)) for name in (source, target))
        if source != target:
            yield Trial(way, seed, ours, theirs)
            continue
        folds = cohort(source).folds(seed)
        for fold in range(FOLDS):
            yield Trial(way, seed, ours[folds != fold], ours[folds == fold])


def grades(name: str, way: str, task: str = "dr") -> np.ndarray:
    """Zenodo-DR-7's seven grades become IDRiD's five wherever the two sets meet."""
    own = cohort(name).table[task].to_numpy()
    merge = name == ZENODO and way != "zenodo"
    return np.asarray(MERGES[SEVEN_GRADES, DR_GRADES])[own] if merge else own


@cache
def _weights(name: str) -> np.ndarray:
    """All photographs once, then resamples of whole groups: the same for every candidate."""
    _, groups = np.unique(cohort(name).groups, return_inverse=True)
    count = groups.max() + 1
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return np.vstack([np.ones(count), drawn])[:, groups]


def resampled(graded: Graded, way: str, task: str = "dr", name: str = "qwk") -> np.ndarray:
    """(seeds, 1 + resamples). Photographs that were not graded have NaN, and are left out."""
    target, values = WAYS[way][1], []
    for chances in graded[f"{way} {task}"]:
        kept = np.isfinite(chances).all(1)
        truth, weights = grades(target, way, task)[kept], _weights(target)[:, kept]
        scores = weighted_scores(truth, chances[kept], chances[kept].argmax(1), weights, [name])
        values.append(scores[name])
    return np.array(values)


def merit(graded: Graded) -> np.ndarray:
    """The mean DR QWK of the ways that were run."""
    return np.mean([resampled(graded, way) for way in WAYS if f"{way} dr" in graded], axis=0)


def interval(values: np.ndarray) -> dict[str, float]:
    return mean_of_replicates(values[:, 0], values[:, 1:], 0.95)


def gain(ours: Graded, theirs: Graded) -> np.ndarray:
    """Our merit less theirs, on the ways, seeds and photographs that both have."""
    pair: tuple[Graded, Graded] = ({}, {})
    for key in {f"{way} dr" for way in WAYS} & ours.keys() & theirs.keys():
        seeds = min(len(ours[key]), len(theirs[key]))
        gaps = 0 * ours[key][:seeds] * theirs[key][:seeds]  # NaN where either has no answer
        pair[0][key], pair[1][key] = ours[key][:seeds] + gaps, theirs[key][:seeds] + gaps
    return merit(pair[0]) - merit(pair[1])
