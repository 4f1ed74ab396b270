"""Seeded, stratified splits that keep copies of a photograph together."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


def hold_out(grades: ArrayLike, groups: ArrayLike, fraction: float, seed: int) -> NDArray[np.bool_]:
    """Mark about `fraction` of each grade, in whole groups. No grade loses its last group."""
    rows = pd.DataFrame({"grade": np.asarray(grades), "group": np.asarray(groups)})
    worst = rows.groupby("group")["grade"].max()
    random, held = np.random.default_rng(seed), []
    for grade in np.unique(worst):
        members = random.permutation(worst.index[worst == grade].to_numpy())
        held += list(members[: min(max(1, round(fraction * len(members))), len(members) - 1)])
    return rows["group"].isin(held).to_numpy()


def with_validation(
    table: pd.DataFrame, task: str, groups: ArrayLike, fraction: float, seed: int
) -> pd.DataFrame:
    """`table` with validation rows carved from train, unless it has them already."""
    table = table.reset_index(drop=True).astype({"split": str})
    if not (table["split"] == "validation").any():
        train = np.flatnonzero(table["split"] == "train")
        held = hold_out(table[task].iloc[train], np.asarray(groups)[train], fraction, seed)
        table.loc[train[held], "split"] = "validation"
    sizes = table["split"].value_counts()
    if sizes.get("train", 0) < 2 or "validation" not in sizes:
        raise ValueError(
            "Too few distinct training photographs: two must be left to train on after "
            "some are held out for validation."
        )
    return table
