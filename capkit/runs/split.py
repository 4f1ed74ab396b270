"""A data set as one run sees it: prepared, with some photographs held out for validation."""

import os

import numpy as np
import torch
from torch import Tensor

from capkit.data.cache import cached_photographs
from capkit.data.dataset import Dataset
from capkit.data.splits import with_validation
from capkit.runs.config import Config


class Split:
    """`table`, `photographs` and each task's `grades` have the same rows."""

    def __init__(self, config: Config, data: Dataset, progress: bool = False) -> None:
        settings, tasks = config.settings, config.tasks(data)
        self.photographs = cached_photographs(
            data.table["path"], settings.size, data.crop, progress
        )
        copies, share = self.photographs.groups, settings.validation_fraction
        table = with_validation(data.table, data.tasks[0], copies, share, config.seed)
        table = table.filter(["path", "split", *tasks, "patient"]).astype(dict.fromkeys(tasks, int))
        self.table = table.assign(path=table["path"].map(os.path.abspath))
        self.grades = {task: torch.tensor(table[task].to_numpy()) for task in tasks}
        self.counts = {
            task: truth[self.rows("train")].bincount(minlength=len(data.grade_names[task])).tolist()
            for task, truth in self.grades.items()
        }

    def rows(self, *splits: str) -> Tensor:
        return torch.tensor(np.flatnonzero(self.table["split"].isin(splits)))
