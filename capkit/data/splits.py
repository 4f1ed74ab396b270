"""Which photographs train and which test: a made split, a fold, or another data set.

A made split is seeded and stratified, and keeps a patient, and copies of a photograph, together.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from capkit.data.cache import surveyed
from capkit.data.dataset import Dataset, true_where
from capkit.data.groups import joined_groups
from capkit.data.scales import MERGES, merge_onto, same_scale, usual_names
from capkit.utils.messages import some_of

TEST_SHARE = 0.2


def hold_out(grades: ArrayLike, groups: ArrayLike, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Mark about `fraction` of each grade, in whole groups. No grade loses its last group."""
    held: list[int] = []
    for members in _shuffled_by_grade(grades, groups, seed):
        wanted = max(1, round(fraction * len(members)))
        held += list(members[: min(wanted, len(members) - 1)])
    return np.isin(groups, held)


def fold_numbers(grades: ArrayLike, groups: ArrayLike, folds: int, seed: int) -> NDArray[np.int64]:
    """Deal whole groups to the folds in turn, one grade after another."""
    order = np.concatenate(_shuffled_by_grade(grades, groups, seed))
    if len(order) < folds:
        raise ValueError(
            f"{folds} folds need as many patients or distinct photographs, not {len(order)}."
        )
    return pd.Index(order).get_indexer(np.asarray(groups)) % folds


def patient_groups(table: pd.DataFrame, copies: ArrayLike) -> NDArray[np.int64]:
    """A number for each row, shared by a patient's photographs and by all copies of them."""
    if "patient" not in table:
        return np.asarray(copies)
    patients = table["patient"].mask(table["patient"].isin([""]))
    return pd.factorize(joined_groups(copies, patients))[0]


def _shuffled_by_grade(grades: ArrayLike, groups: ArrayLike, seed: int) -> list[NDArray[np.int64]]:
    """The groups whose worst grade is 0, then 1, and so on."""
    worst = pd.Series(np.asarray(grades)).groupby(np.asarray(groups)).max()
    rng = np.random.default_rng(seed)
    return [rng.permutation(worst.index[worst == g].to_numpy()) for g in np.unique(worst)]


def with_validation(
    table: pd.DataFrame, task: str, copies: ArrayLike, fraction: float, seed: int
) -> pd.DataFrame:
    """`table` with validation rows carved from train, unless it has them already."""
    table = table.reset_index(drop=True).astype({"split": str})
    if not (table["split"] == "validation").any():
        train = np.flatnonzero(table["split"] == "train")
        groups = patient_groups(table, copies)
        held = hold_out(table[task].iloc[train], groups[train], fraction, seed)
        table.loc[train[held], "split"] = "validation"
    sizes = table["split"].value_counts()
    if sizes.get("train", 0) < 2 or "validation" not in sizes:
        raise ValueError(
            "Too few distinct training photographs: two must be left to train on after "
            "some are held out for validation."
        )
    return table


def split(
    table: pd.DataFrame, crop: bool, seed: int, folds: int | None, fold: int, task: str = "dr"
) -> tuple[pd.DataFrame, list[str]]:
    """`table` with a split stratified by `task`, and notes on it.

    A split that the table came with stays, unless `folds` are asked for.
    """
    if "split" in table and not folds:
        return table, []
    notes = []
    if "split" in table and (official := table["split"] == "test").any():
        table = table[~official].reset_index(drop=True)
        notes.append(f"The {official.sum()} photographs of the given test split are in no fold.")
    table = true_where(table, False)  # it may have been a fold before
    groups = patient_groups(table, surveyed(table["path"], crop=crop).groups)
    if folds:
        held = fold_numbers(table[task], groups, folds, seed) == fold
    else:
        held = hold_out(table[task], groups, TEST_SHARE, seed)
    together = "patients and copies" if "patient" in table else "copies"
    shortfall = _shortfall(table[task], groups, held, 1 / folds if folds else TEST_SHARE, together)
    if folds:
        kind = f"fold {fold} of {folds}, counted from 0"
    else:
        kind = f"{held.sum()} of {len(held)} photographs" if shortfall else "a fifth of each grade"
    if held.any():
        notes.append(f"The test split is {kind}, with seed {seed} and {together} kept together.")
    if shortfall:
        notes.append(shortfall)
        if not held.any() or held.mean() > 0.6:
            warnings.warn(shortfall, stacklevel=2)
    table = true_where(table, held).assign(split=np.where(held, "test", "train"))
    return table[["path", "split", *table.columns.drop(["path", "split"])]], notes


def _shortfall(
    grades: pd.Series, groups: np.ndarray, held: np.ndarray, share: float, together: str
) -> str:
    """Where the test split is far from `share` of each grade, and why."""
    counts = pd.Series(held).groupby(grades.to_numpy()).agg(["sum", "size"])
    far = (counts["sum"] - share * counts["size"]).abs() > np.maximum(1, 0.1 * counts["size"])
    off = counts[far | (counts["sum"] == 0) | (counts["sum"] == counts["size"])]
    if off.empty:
        return ""
    sizes = pd.Series(groups).value_counts()
    cause = "those grades have too few photographs"
    if sizes.max() > 1:
        cause = (
            f"{together} stay together, and the {len(groups)} photographs are {len(sizes)} such "
            f"groups, the largest of {sizes.max()}"
        )
    if held.any():
        shares = some_of([f"{got} of {size} for grade {g}" for g, got, size in off.itertuples()])
        return f"The test split is uneven, with {shares}: {cause}."
    fix = "Check the patients, or add" if "patients" in together else "Add"
    return (
        "No test split could be made. Each grade needs two separate photographs, and "
        f"{cause if sizes.max() > 1 else 'each has one'}. {fix} photographs, or pass test=."
    )


def across(source: Dataset, target: Dataset) -> Dataset:
    """Train on `source` and test on `target`, on the tasks that both have and the coarser scale."""
    if {source.name, target.name} == {"messidor", "messidor-2"}:
        raise ValueError(
            "Messidor and Messidor-2 share 1,058 photographs: neither can test the other."
        )
    notes = [f"{data.name}: {note}" for data in (source, target) for note in data.notes]
    tasks = [task for task in source.tasks if task in target.tasks]
    if not tasks:
        raise ValueError(
            f"{source.name} is graded for {', '.join(source.tasks)} and {target.name} for "
            f"{', '.join(target.tasks)}: they share no task."
        )
    for task in tasks:
        ours, theirs = tuple(source.grade_names[task]), tuple(target.grade_names[task])
        if onto := merge_onto(ours, theirs):
            source = merged(source, onto, task, theirs)
            notes.append(f"{source.name}: {source.notes[-1]}")
        elif onto := merge_onto(theirs, ours):
            target = merged(target, onto, task, ours)
            notes.append(f"{target.name}: {target.notes[-1]}")
        elif not same_scale(ours, theirs):
            raise ValueError(
                f"{source.name} grades {task} as {list(ours)} and {target.name} as {list(theirs)}. "
                "Load each on one scale, with grades= or merge=, and pass the second as test=."
            )
    training = source.table[source.table["split"] != "test"]
    testing = true_where(target.table, True).assign(split="test")
    table = pd.concat([training, testing], ignore_index=True)[["path", "split", *tasks]]
    for task in tasks:
        if f"spoiled_{task}" in training:
            for column in training.filter([f"true_{task}", f"spoiled_{task}"]):
                table[column] = [*training[column], *testing[task]]
    if "patient" in source.table:  # the other set's patient numbers are its own
        table["patient"] = list(training["patient"]) + [""] * len(testing)
        test_patients = set(testing.get("patient", ())) - {""}
        if shared := set(training["patient"]) & test_patients:
            notes.append(
                f"Patient ids in both sets, which leak if they are the same people: {len(shared)}."
            )
    groups = patient_groups(table, surveyed(table["path"], crop=source.crop).groups)
    tested = table["split"] == "test"
    leaked = ~tested & np.isin(groups, groups[tested])
    if leaked.sum() == (~tested).sum():
        raise ValueError(f"Every training photograph of {source.name} is also in {target.name}.")
    if leaked.any():
        notes.append(
            f"Training photographs left out because the test set has their like: {leaked.sum()}."
        )
    return Dataset(
        f"{source.name} to {target.name}",
        table[~leaked].reset_index(drop=True),
        {task: source.grade_names[task] for task in tasks},
        f"{source.credit} {target.credit}".strip(),
        source.crop,
        notes,
    )


def merged(
    data: Dataset, onto: Sequence[int], task: str | None = None, names: Sequence[str] = ()
) -> Dataset:
    """`data` on a coarser scale, on which old grade g is `onto[g]`."""
    task = task or data.tasks[0]
    old = data.grade_names[task]
    if len(onto) != len(old) or onto[0] != 0 or onto[-1] < 1 or not set(np.diff(onto)) <= {0, 1}:
        raise ValueError(
            f"merge needs a new grade for each of {list(old)}, rising from 0 in steps of 0 or 1, "
            f"not {list(onto)}."
        )
    joined = []
    for grade in range(onto[-1] + 1):
        members = [name for name, new in zip(old, onto, strict=True) if new == grade]
        joined.append(" or ".join(members))
    for (fine, coarse), known in MERGES.items():
        if not names and fine == usual_names(old) and known == tuple(onto):
            names = coarse
    columns = data.table.columns.intersection([task, f"true_{task}", f"spoiled_{task}"])
    graded = {name: data.table[name].map(dict(enumerate(onto))) for name in columns}
    return replace(
        data,
        table=data.table.assign(**graded),
        grade_names={**data.grade_names, task: tuple(names or joined)},
        notes=[*data.notes, f"Grades of {task} are merged into: {'; '.join(joined)}."],
    )
