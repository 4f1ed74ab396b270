"""Seeded, stratified splits that keep a patient, and copies of a photograph, together."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.cluster.hierarchy import DisjointSet


def hold_out(grades: ArrayLike, groups: ArrayLike, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Mark about `fraction` of each grade, in whole groups. No grade loses its last group."""
    held: list[int] = []
    for members in _shuffled_by_grade(grades, groups, seed):
        held += list(members[: min(max(1, round(fraction * len(members))), len(members) - 1)])
    return np.isin(groups, held)


def fold_numbers(grades: ArrayLike, groups: ArrayLike, folds: int, seed: int) -> NDArray[np.int64]:
    """Deal whole groups to the folds in turn, one grade after another."""
    order = np.concatenate(_shuffled_by_grade(grades, groups, seed))
    if len(order) < folds:
        raise ValueError(
            f"{folds} folds need as many patients or distinct photographs, not {len(order)}."
        )
    return pd.Index(order).get_indexer(np.asarray(groups)) % folds


def kin(table: pd.DataFrame, copies: ArrayLike) -> NDArray[np.int64]:
    """A number for each row, shared by a patient's photographs and by all copies of them."""
    if "patient" not in table:
        return np.asarray(copies)
    groups = DisjointSet(range(len(table)))
    first: dict[object, int] = {}
    for row, (copy, patient) in enumerate(
        zip(np.asarray(copies), table["patient"].fillna(""), strict=True)
    ):
        groups.merge(row, copy)
        if patient != "":
            groups.merge(row, first.setdefault(patient, row))
    return pd.factorize(np.array([groups[row] for row in range(len(table))]))[0]


def _shuffled_by_grade(grades: ArrayLike, groups: ArrayLike, seed: int) -> list[NDArray[np.int64]]:
    """The groups whose worst grade is 0, then 1, and so on."""
    worst = pd.Series(np.asarray(grades)).groupby(np.asarray(groups)).max()
    random = np.random.default_rng(seed)
    return [random.permutation(worst.index[worst == g].to_numpy()) for g in np.unique(worst)]


def with_validation(
    table: pd.DataFrame, task: str, copies: ArrayLike, fraction: float, seed: int
) -> pd.DataFrame:
    """`table` with validation rows carved from train, unless it has them already."""
    table = table.reset_index(drop=True).astype({"split": str})
    if not (table["split"] == "validation").any():
        train = np.flatnonzero(table["split"] == "train")
        held = hold_out(table[task].iloc[train], kin(table, copies)[train], fraction, seed)
        table.loc[train[held], "split"] = "validation"
    sizes = table["split"].value_counts()
    if sizes.get("train", 0) < 2 or "validation" not in sizes:
        raise ValueError(
            "Too few distinct training photographs: two must be left to train on after "
            "some are held out for validation."
        )
    return table
