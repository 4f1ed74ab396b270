"""Which photographs train and which test: a made split, a fold, or another data set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from capkit.data.cache import surveyed
from capkit.data.dataset import Dataset
from capkit.data.scales import MERGES
from capkit.data.splits import fold_numbers, hold_out, kin

TEST_SHARE = 0.2


def split(
    table: pd.DataFrame, crop: bool, seed: int, folds: int | None, fold: int
) -> tuple[pd.DataFrame, list[str]]:
    """`table` with a split, and notes on it. One that it came with stays, unless in `folds`."""
    if "split" in table and not folds:
        return table, []
    notes = []
    if "split" in table and (official := table["split"] == "test").any():
        table = table[~official].reset_index(drop=True)
        notes.append(f"The {official.sum()} photographs of the given test split are in no fold.")
    groups = kin(table, surveyed(table["path"], crop=crop).groups)
    if folds:
        held, kind = (
            fold_numbers(table["dr"], groups, folds, seed) == fold,
            f"fold {fold} of {folds}, counted from 0",
        )
    else:
        held, kind = hold_out(table["dr"], groups, TEST_SHARE, seed), "a fifth of each grade"
    together = "patients and copies" if "patient" in table else "copies"
    notes.append(f"The test split is {kind}, with seed {seed} and {together} kept together.")
    table = table.assign(split=np.where(held, "test", "train"))
    return table[["path", "split", *table.columns.drop(["path", "split"])]], notes


def across(source: Dataset, target: Dataset) -> Dataset:
    """Train on `source` and test on `target`, on the tasks that both have and the coarser scale."""
    if {source.name, target.name} == {"messidor", "messidor-2"}:
        raise ValueError(
            "Messidor and Messidor-2 share 1,058 photographs: neither can test the other."
        )
    notes = [f"{data.name}: {note}" for data in (source, target) for note in data.notes]
    tasks = [task for task in source.tasks if task in target.tasks]
    for task in tasks:
        ours, theirs = tuple(source.grade_names[task]), tuple(target.grade_names[task])
        if (ours, theirs) in MERGES:
            source = merged(source, MERGES[ours, theirs], task, theirs)
            notes.append(f"{source.name}: {source.notes[-1]}")
        elif (theirs, ours) in MERGES:
            target = merged(target, MERGES[theirs, ours], task, ours)
            notes.append(f"{target.name}: {target.notes[-1]}")
        elif not _same_scale(ours, theirs):
            raise ValueError(
                f"{source.name} grades {task} as {list(ours)} and {target.name} as {list(theirs)}. "
                "Load each on one scale, with grades= or merge=, and pass the second as test=."
            )
    sides = [source.table[source.table["split"] != "test"], target.table.assign(split="test")]
    table = pd.concat(sides, ignore_index=True)[["path", "split", *tasks]]
    if "patient" in source.table:  # the other set's patient numbers are its own
        table["patient"] = [*sides[0]["patient"], *[""] * len(sides[1])]
        if shared := set(sides[0]["patient"]) & set(target.table.get("patient", ())) - {""}:
            notes.append(
                f"Patient ids in both sets, which leak if they are the same people: {len(shared)}."
            )
    groups = kin(table, surveyed(table["path"], crop=source.crop).groups)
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


def _same_scale(ours: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
    """Equal, or one is 0, 1, 2, … and the other as many words."""
    plain_numbers = tuple(map(str, range(len(ours))))
    worded = not all(name.isdecimal() for name in ours + theirs)
    return ours == theirs or (
        len(ours) == len(theirs) and worded and plain_numbers in (ours, theirs)
    )


def merged(
    data: Dataset, onto: Sequence[int], task: str = "dr", names: Sequence[str] = ()
) -> Dataset:
    """`data` on a coarser scale, on which old grade g is `onto[g]`."""
    old = data.grade_names[task]
    if len(onto) != len(old) or onto[0] != 0 or onto[-1] < 1 or not set(np.diff(onto)) <= {0, 1}:
        raise ValueError(
            f"merge needs a new grade for each of {list(old)}, rising from 0 in steps of 0 or 1, "
            f"not {list(onto)}."
        )
    joined = [
        " or ".join(n for n, to in zip(old, onto, strict=True) if to == g)
        for g in range(onto[-1] + 1)
    ]
    known = next(
        (
            coarse
            for (fine, coarse), to in MERGES.items()
            if (fine, to) == (tuple(old), tuple(onto))
        ),
        None,
    )
    return replace(
        data,
        table=data.table.assign(**{task: np.asarray(onto)[data.table[task]]}),
        grade_names={**data.grade_names, task: tuple(names or known or joined)},
        notes=[*data.notes, f"Grades of {task} are merged into: {'; '.join(joined)}."],
    )
