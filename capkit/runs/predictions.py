"""A model's probabilities as tables, in the user's own grade numbers and names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from capkit.data.dataset import Dataset
from capkit.data.merging import Scales, common_scales, on_scales
from capkit.data.scales import own_numbers, places_on, to_numbers
from capkit.evaluation.arrays import as_floats, check_predictions

Probabilities = Mapping[str, Any]  # for each task, an array or a tensor (n, C)


def probability_columns(task: str, names: Sequence[str]) -> list[str]:
    return [f"{task}_p{number}" for number in own_numbers(names)]


def prediction_table(probabilities: Probabilities, scales: Scales) -> pd.DataFrame:
    """For each task, the likeliest grade and every grade's probability."""
    columns = {}
    for task, names in scales.items():
        values = as_floats(probabilities[task])
        columns[task] = to_numbers(values.argmax(1), names)
        columns |= dict(zip(probability_columns(task, names), values.T, strict=True))
    return pd.DataFrame(columns)


def with_names(table: pd.DataFrame, scales: Scales) -> pd.DataFrame:
    """Where a scale's names say more than its numbers, a column such as dr_name gives them."""
    for task, names in scales.items():
        by_number = dict(zip(own_numbers(names), map(str, names), strict=True))
        if list(by_number.values()) != list(map(str, by_number)):
            columns = table.columns.intersection([f"true_{task}", task])
            table = table.assign(**{f"{name}_name": table[name].map(by_number) for name in columns})
    return table


def graded_table(probabilities: Probabilities, scales: Scales, data: Dataset) -> pd.DataFrame:
    """path, true_dr, dr, dr_p0, … for each row of `data`, on the coarser of the two scales."""
    common = common_scales(scales, "The run", data)
    truth = on_scales(data, common).table[["path", *common]].reset_index(drop=True)
    merged = {
        task: as_floats(probabilities[task]) @ np.eye(len(names))[places_on(names, scales[task])]
        for task, names in common.items()
    }
    truth = truth.rename(columns={task: f"true_{task}" for task in common})
    return pd.concat([truth, prediction_table(merged, common)], axis=1)


def answers(predictions: pd.DataFrame, task: str) -> tuple[np.ndarray, np.ndarray]:
    """One split's true grades, from 0, and its probabilities, whatever its scale."""
    probabilities = predictions.filter(regex=rf"^{task}_p-?\d+$").dropna(axis=1)
    return check_predictions(predictions[f"true_{task}"], probabilities)[:2]
