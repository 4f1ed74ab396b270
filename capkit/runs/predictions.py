"""A grader's probabilities as tables, alone or beside the true grades."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch

from capkit.data.dataset import Dataset
from capkit.data.scales import merge_onto, same_scale
from capkit.method import Tensors

Scales = Mapping[str, Sequence[str]]


def probability_columns(task: str, num_grades: int) -> list[str]:
    return [f"{task}_p{grade}" for grade in range(num_grades)]


def prediction_table(probabilities: Tensors) -> pd.DataFrame:
    """For each task, the likeliest grade and every grade's probability."""
    columns = {}
    for task, tensor in probabilities.items():
        values = tensor.numpy(force=True).astype(np.float64)
        columns[task] = values.argmax(1)
        columns |= dict(zip(probability_columns(task, values.shape[1]), values.T, strict=True))
    return pd.DataFrame(columns)


def shared_tasks(scales: Scales, data: Dataset) -> list[str]:
    """The tasks on which a grader with these `scales` can be scored against `data`."""
    tasks = [task for task in scales if task in data.tasks]
    if not tasks:
        raise ValueError(
            f"The run grades {', '.join(scales)}, and {data.name} is graded for "
            f"{', '.join(data.tasks)}: they share no task."
        )
    for task in tasks:
        ours, theirs = tuple(scales[task]), tuple(data.grade_names[task])
        if not (merge_onto(ours, theirs) or merge_onto(theirs, ours) or same_scale(ours, theirs)):
            raise ValueError(
                f"The run grades {task} as {list(ours)}, and {data.name} as {list(theirs)}. "
                "Load the data on the run's scale, with grades= or merge=."
            )
    return tasks


def graded_table(probabilities: Tensors, scales: Scales, data: Dataset) -> pd.DataFrame:
    """path, true_dr, dr, dr_p0, … for each row of `data`, on the coarser of the two scales."""
    truth, answered = {"path": data.table["path"].to_numpy()}, {}
    for task in shared_tasks(scales, data):
        ours, theirs = tuple(scales[task]), tuple(data.grade_names[task])
        grades, answered[task] = data.table[task].to_numpy(int), probabilities[task].detach().cpu()
        if onto := merge_onto(ours, theirs):
            answered[task] = answered[task] @ torch.eye(len(theirs))[list(onto)]
        elif onto := merge_onto(theirs, ours):
            grades = np.asarray(onto)[grades]
        truth[f"true_{task}"] = grades
    return pd.concat([pd.DataFrame(truth), prediction_table(answered)], axis=1)


def answers(predictions: pd.DataFrame, task: str) -> tuple[np.ndarray, np.ndarray]:
    """The true grades and the probabilities in one split's rows, whatever its scale."""
    probabilities = predictions.filter(regex=rf"^{task}_p\d+$").dropna(axis=1)
    return predictions[f"true_{task}"].to_numpy(int), probabilities.to_numpy(float)
