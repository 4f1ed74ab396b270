"""Which photographs train, validate and test.

A split that capkit makes is seeded and stratified, and keeps each group together: a patient's
photographs, and their duplicates. In any split, `gives_way` finds the rows that still leak.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from capkit.data.cache import surveyed
from capkit.data.dataset import SPLITS, Dataset, true_where
from capkit.data.groups import patient_groups, patient_keys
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


def _shuffled_by_grade(grades: ArrayLike, groups: ArrayLike, seed: int) -> list[NDArray[np.int64]]:
    """The groups whose worst grade is the mildest, then the next, and so on."""
    worst = pd.Series(np.asarray(grades)).groupby(np.asarray(groups)).max()
    rng = np.random.default_rng(seed)
    return [rng.permutation(worst.index[worst == g].to_numpy()) for g in np.unique(worst)]


def gives_way(splits: pd.Series, groups: ArrayLike) -> NDArray[np.bool_]:
    """The rows that must go so that no group is in two splits: training's, then validation's."""
    ranks = pd.Series(pd.Index(SPLITS).get_indexer(pd.Index(splits.astype(str))))
    return (ranks < ranks.groupby(np.asarray(groups)).transform("max")).to_numpy()


def with_patients_settled(table: pd.DataFrame, same_patients: bool | None) -> pd.DataFrame:
    """Where a test patient's ID also trains, and may be another person's, the user must say."""
    keys, tested = patient_keys(table), table["split"] == "test"
    shared = tested & keys.isin(keys[~tested].dropna())
    if shared.any() and same_patients is None:
        raise ValueError(
            f"The patients {some_of(table.loc[shared, 'patient'].unique())} are both trained and "
            "tested on. If they are the same people, load with same_patients=True, and training "
            "leaves them out. If others have the same IDs, load with same_patients=False."
        )
    return table.assign(namesake=shared) if shared.any() and not same_patients else table


def with_test(data: Dataset, seed: int, folds: int | None = None, fold: int = 0) -> Dataset:
    """With a fifth of each grade for testing, or one fold. A given test split is in no fold."""
    notes, given = list(data.notes), data.table["split"] == "test"
    if given.any():
        notes.append(f"The {given.sum()} photographs of the given test split are in no fold.")
    data = replace(data, table=true_where(data.table[~given].reset_index(drop=True), False))
    # A seed must always give the same split, so this rule is fixed. Training gives up other copies.
    duplicates = surveyed(data.table["path"], crop=data.crop).duplicates
    grades, groups = data.grades(), patient_groups(data.table, duplicates)
    if folds:
        held = fold_numbers(grades, groups, folds, seed) == fold
        kind = f"fold {fold} of {folds}, counted from 0"
    else:
        held = hold_out(grades, groups, TEST_SHARE, seed)
        kind = f"{held.sum()} of {len(held)} photographs"
    together = "patients and copies" if "patient" in data.table else "copies"
    if held.any():
        notes.append(f"The test split is {kind}, with seed {seed} and {together} kept together.")
        numbers = data.table[data.tasks[0]]
        if untested := sorted(set(numbers) - set(numbers[held])):
            notes.append(
                f"It has no photograph of grade {some_of(untested)}, as there are too few."
            )
    else:
        notes.append(
            f"No test split could be made. With {together} kept together, there are only "
            f"{len(set(groups))} groups, and none of the grades has two. Add more, or pass test=."
        )
    table = true_where(data.table, held).assign(split=np.where(held, "test", "train"))
    return replace(data, table=table, notes=notes)


def dealt_again(data: Dataset, seed: int, folds: int, fold: int) -> Dataset:
    """`data` is a fold already, so its test split is no given one, and goes back into the pack."""
    return with_test(replace(data, table=data.table.assign(split="train")), seed, folds, fold)
