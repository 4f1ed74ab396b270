"""Means and paired differences over a study's runs, from their predictions."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from capkit.data.groups import joined_groups
from capkit.evaluation.bootstrap import interval, nadeau_bengio, resamples
from capkit.evaluation.scores import Floats, mean_of_defined, weighted_recall, weighted_scores
from capkit.runs.folder import PREDICTIONS, RunFolder
from capkit.runs.predictions import answers
from capkit.studies.folder import EXTERNAL, GROUPS

OF_PREDICTIONS = (
    *("qwk", "accuracy", "macro_f1", "macro_precision", "macro_recall", "auc_ovr", "auc_ovo"),
    *("under_grading", "over_grading", "rare_recall"),
)
# The rest are taken from the table, so no photograph is resampled for them.
SCORES = (*OF_PREDICTIONS, "grade_order", "ece", "ece_calibrated", "temperature", "seconds")
RANGES = dict.fromkeys(SCORES, (0.0, 1.0)) | dict.fromkeys(("qwk", "grade_order"), (-1.0, 1.0))
RANGES |= dict.fromkeys(("temperature", "seconds"), (0.0, np.inf))
SETTING = ["data", "recipe", "split", "task"]
COLUMNS = ["score", "value", "low", "high", "error", "runs", "images"]


@dataclass(frozen=True)
class Replicate:
    """One seed's grading of a whole split."""

    runs: pd.DataFrame  # its rows of the study's table, by fold
    gradings: list[pd.DataFrame]  # its test folds pooled, or each fold's model on an external set

    @property
    def photographs(self) -> list[tuple[str, int]]:
        table, task = self.gradings[0], self.runs["task"].iloc[0]
        return list(zip(map(os.path.basename, table["path"]), answers(table, task)[0], strict=True))

    def within(self, other: "Replicate") -> "Replicate":
        """If `other` had to leave some of these photographs out, then without them."""
        if not set(other.photographs) < set(self.photographs):
            return self
        shared = pd.Index(self.photographs).isin(other.photographs)
        return Replicate(self.runs, [table[shared] for table in self.gradings])


def means(folder: Path, rows: pd.DataFrame, scores: Sequence[str], level: float) -> pd.DataFrame:
    found = []
    for setting, part in rows.groupby(SETTING, sort=False):
        replicates = list(_replicates(folder, part).values())
        found += [(*setting, *row) for row in _summaries(replicates, [], scores, level)]
    return pd.DataFrame(found, columns=pd.Index([*SETTING, *COLUMNS]))


def differences(
    folder: Path, rows: pd.DataFrame, scores: Sequence[str], level: float, against: str, along: str
) -> pd.DataFrame:
    found = []
    for _, together in rows.groupby([key for key in SETTING if key != along], sort=False):
        baseline = together[along] == against
        old = _replicates(folder, together[baseline])
        for setting, part in together[~baseline].groupby(SETTING, sort=False):
            new = _replicates(folder, part)
            seeds = sorted(new.keys() & old.keys())
            ours, theirs = (
                [new[s].within(old[s]) for s in seeds],
                [old[s].within(new[s]) for s in seeds],
            )
            if any(a.photographs != b.photographs for a, b in zip(ours, theirs, strict=True)):
                raise ValueError(
                    f"{part[along].iloc[0]} and {against} were not tested on the same "
                    "photographs, so they cannot be paired."
                )
            gaps = _summaries(ours, theirs, scores, level)
            found += [(*setting, against, *row) for row in gaps]
    return pd.DataFrame(found, columns=pd.Index([*SETTING, "against", *COLUMNS]))


def _summaries(
    new: Sequence[Replicate], old: Sequence[Replicate], scores: Sequence[str], level: float
) -> Iterator[tuple[Any, ...]]:
    """Of `new` less `old`, seed by seed, or of `new` alone if `old` is empty."""
    if not new:
        return
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}.")
    both = [*new, *old]
    # Photographs that any run keeps together are resampled together for all.
    weights = resamples(joined_groups(*(one.gradings[0]["group"] for one in both)))
    folds = {len(one.runs) for one in both}
    in_folds = max(folds) > 1 and new[0].runs["split"].iloc[0] == "test"
    by_fold = in_folds and len(folds) == 1
    # A photograph counts as a test case, and again through the folds that it trains. The bootstrap
    # sees only the first, so its variance goes by the training size, as Nadeau and Bengio's does.
    inflation = max(folds) / (max(folds) - 1) if in_folds else 1

    def value(one: Replicate, name: str) -> Floats:
        if name in OF_PREDICTIONS:
            return np.mean([_resampled(table, one, name, weights) for table in one.gradings], 0)
        return one.runs[name].to_numpy() if by_fold else np.array([one.runs[name].mean()])

    for name in scores:
        values = np.stack([value(one, name) for one in new])
        if old:
            values = values - np.stack([value(one, name) for one in old])
        if by_fold and name not in OF_PREDICTIONS:
            found = nadeau_bengio(values, level)
        else:
            found = interval(values, inflation, level)
        low, high = RANGES[name]
        limits = (low - high, high - low) if old else (low, high)
        found |= {end: float(np.clip(found[end], *limits)) for end in ("low", "high")}
        yield name, *found.values(), len(new), weights.shape[1]


def _resampled(table: pd.DataFrame, owner: Replicate, name: str, weights: Floats) -> Floats:
    split, task, rare = owner.runs[["split", "task", "rare"]].iloc[0]
    truth, probabilities = answers(table, task)
    chosen = probabilities.argmax(1)
    if name == "rare_recall":
        return weighted_recall(truth, chosen, weights, rare if split == "test" else [])
    # AUC ranks probabilities, and those of two folds' models are not on one scale.
    parts = table["run"].to_numpy() if name.startswith("auc") else np.zeros(len(table))
    with np.errstate(invalid="ignore"):  # a resample may miss a whole fold
        values = [
            weighted_scores(truth[at], probabilities[at], chosen[at], weights[:, at], [name])[name]
            for at in (parts == part for part in np.unique(parts))
        ]
        return mean_of_defined(values)


def _replicates(folder: Path, rows: pd.DataFrame) -> dict[Any, Replicate]:
    """By seed."""
    found: dict[Any, Replicate] = {}
    for seed, runs in rows.sort_values("fold").groupby("seed"):
        if len(runs) < runs["folds"].fillna(1).max():  # some are still to run, or failed
            continue
        split = runs["split"].iloc[0]
        tables = [_grading(folder / run, split) for run in runs["folder"]]
        gradings = [pd.concat(tables)] if split == "test" else tables
        found[seed] = Replicate(runs, [one.sort_values("path", kind="stable") for one in gradings])
    return found


def _grading(run: Path, split: str) -> pd.DataFrame:
    """A run's predictions on a split, with each photograph's group."""
    table = _read(run / (PREDICTIONS if split == "test" else EXTERNAL), split)
    known = (run / GROUPS).exists()  # without it, each photograph is resampled by itself
    numbers = _read(run / GROUPS, split)["group"] if known else range(len(table))
    groups = [f"{run.name}/{number}" for number in numbers]
    return _without_place(table).assign(run=run.name, group=groups)


def _without_place(table: pd.DataFrame) -> pd.DataFrame:
    """Paths from the data's own folder, which may have moved between two runs."""
    folders = [os.path.dirname(path) + os.sep for path in table["path"]]
    root = os.path.commonprefix(folders)  # noqa: RUF071, as commonpath refuses two drives
    return table.assign(path=table["path"].str[root.rfind(os.sep) + 1 :])


def _read(path: Path, split: str) -> pd.DataFrame:
    table = RunFolder(path.parent).read(path.name)
    return table[table["split"] == split]
