"""Coarser scales, and training on one data set to test on another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from capkit.data import scales
from capkit.data.cache import surveyed
from capkit.data.dataset import Dataset, true_where
from capkit.data.groups import patient_groups
from capkit.data.splits import gives_way, with_patients_settled

Scales = Mapping[str, Sequence[str]]


def merged(data: Dataset, onto: Sequence[int]) -> Dataset:
    """With the first task on a coarser scale, on which the grade at place g is at `onto[g]`."""
    task = data.tasks[0]
    old = data.grade_names[task]
    if len(onto) != len(old) or onto[0] != 0 or onto[-1] < 1 or not set(np.diff(onto)) <= {0, 1}:
        raise ValueError(
            f"merge needs a new grade for each of {list(old)}, rising from 0 in steps of 0 or 1, "
            f"not {list(onto)}."
        )
    names = tuple(pd.Series(old).groupby(list(onto)).agg(" or ".join))
    for (fine, coarse), known in scales.MERGES.items():
        if fine == scales.usual_names(old) and known == tuple(onto):
            names = coarse
    return _regraded(data, task, names, onto)


def common_scales(ours: Scales, owner: str, data: Dataset) -> dict[str, Sequence[str]]:
    """For each task that `data` shares with the scales of `owner`, the coarser scale of the two."""
    found = {}
    for task in [task for task in ours if task in data.tasks]:
        if not (common := scales.common_scale(ours[task], data.grade_names[task])):
            raise ValueError(
                f"{owner} grades {task} as {list(ours[task])}, and {data.name} as "
                f"{list(data.grade_names[task])}. Load them on one scale, with grades= or merge=."
            )
        found[task] = common
    if not found:
        raise ValueError(
            f"{owner} grades {', '.join(ours)}, and {data.name} is graded for "
            f"{', '.join(data.tasks)}: they share no task."
        )
    return found


def on_scales(data: Dataset, common: Scales) -> Dataset:
    """`data` with only the tasks of its `common_scales`, and on those scales."""
    for task, names in common.items():
        data = _regraded(data, task, names, scales.places_on(names, data.grade_names[task]))
    return replace(data, grade_names=dict(common))


def _regraded(data: Dataset, task: str, names: Sequence[str], onto: Sequence[int]) -> Dataset:
    old, notes = data.grade_names[task], list(data.notes)
    new = dict(zip(scales.own_numbers(old), scales.to_numbers(onto, names), strict=True))
    columns = data.table.columns.intersection([task, f"true_{task}", f"spoiled_{task}"])
    table = data.table.assign(**{name: data.table[name].map(new) for name in columns})
    if len(names) < len(old):
        notes.append(f"Grades of {task} are merged into: {'; '.join(scales.titles(names))}.")
    elif list(new) != list(new.values()):
        notes.append(f"Grades of {task} are read as: {'; '.join(scales.titles(names))}.")
    return replace(data, table=table, grade_names={**data.grade_names, task: names}, notes=notes)


def across(source: Dataset, target: Dataset) -> Dataset:
    """Train on `source` and test on `target`, on the tasks that both have and the coarser scale."""
    if {source.name, target.name} == {"messidor", "messidor-2"}:
        raise ValueError("Messidor and Messidor-2 share 1,058 eyes: neither can test the other.")
    common = common_scales(source.grade_names, source.name, target)
    source, target = on_scales(source, common), on_scales(target, common)
    training = source.table[source.table["split"] != "test"]
    testing = true_where(target.table, True).assign(split="test")
    spoiled = [task for task in common if f"spoiled_{task}" in training]
    truths = {f"{kind}_{task}": testing[task] for task in spoiled for kind in ("true", "spoiled")}
    table = pd.concat([training, testing.assign(**truths)], ignore_index=True)
    table = table.filter(["path", "split", *common, *truths, "patient"]).fillna({"patient": ""})
    same_patients = target.same_patients if source.same_patients is None else source.same_patients
    both = replace(
        source,
        name=f"{source.name} to {target.name}",
        table=with_patients_settled(table, same_patients),
        credit=f"{source.credit} {target.credit}".strip(),
    )

    notes = [f"{data.name}: {note}" for data in (source, target) for note in data.notes]
    groups = patient_groups(both.table, surveyed(table["path"], crop=both.crop).groups)
    leaking = gives_way(table["split"].replace("validation", "train"), groups)
    if leaking.sum() == len(training):
        raise ValueError(f"Every training photograph of {source.name} is also in {target.name}.")
    if leaking.any():
        notes.append(f"Left out of training, as the test set has their like: {leaking.sum()}.")
    return replace(both, table=both.table[~leaking].reset_index(drop=True), notes=notes)
