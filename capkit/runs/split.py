"""A data set as one run sees it: without leaks, and with a split for validation."""

import os

import numpy as np
import torch
from torch import Tensor

from capkit.data.cache import Photographs
from capkit.data.copies import are_among
from capkit.data.dataset import Dataset
from capkit.data.groups import patient_groups
from capkit.data.splits import gives_way, hold_out
from capkit.runs.config import Config
from capkit.runs.folder import SPLIT, RunFolder
from capkit.runs.leaks import Seen
from capkit.runs.settings import Settings
from capkit.zoo import lesion_probe
from capkit.zoo.encoders import TINY


class Split:
    """`table` has the rows that the run uses. Its index is their row in `data` and `photographs`.

    `seen` is what the run that it starts from has learned. A run that has `begun` keeps its split.
    """

    def __init__(
        self,
        config: Config,
        data: Dataset,
        photographs: Photographs,
        seen: Seen | None = None,
        begun: RunFolder | None = None,
    ) -> None:
        tasks = config.tasks(data)
        self.data, self.photographs, self.notes = data, photographs, list[str]()
        self.scales = {task: data.grade_names[task] for task in tasks}
        self.grades = {task: torch.tensor(data.grades(task)) for task in tasks}
        self.groups = patient_groups(data.table, photographs.groups)
        table = data.table.reset_index(drop=True).filter(["path", "split", *tasks, "patient"])
        table = table.astype({"split": str} | dict.fromkeys(tasks, int))
        self.table = table.assign(path=table["path"].map(os.path.abspath))

        if begun:
            stored = begun.read(SPLIT)
            self.table = self.table.loc[stored["row"]].assign(split=stored["split"].to_numpy())
            trained = np.isin(self.groups[self.table.index], self.groups[self.rows("train")])
            leaking = trained & self._is("test")
            self._leave_out(leaking, "test photographs whose copy or patient was trained on")
        else:
            self._make(config, seen or Seen())

    def rows(self, *splits: str) -> Tensor:
        return torch.tensor(self.table.index[self._is(*splits)].to_numpy())

    @property
    def counts(self) -> dict[str, list[int]]:
        """For each task, the number of training photographs of each grade."""
        return {
            task: self.grades[task][self.rows("train")].bincount(minlength=len(names)).tolist()
            for task, names in self.scales.items()
        }

    def _make(self, config: Config, seen: Seen) -> None:
        if objection := self.photographs.objection():
            raise ValueError(objection)
        same_patients = self.data.same_patients
        taught = taught_the_probe(config.settings, self.photographs)
        leaking = gives_way(self.table["split"], self.groups)
        self._leave_out(leaking, "photographs that share a patient or a copy with a held-out one")
        unscorable = taught[self.table.index] & ~self._is("train")
        self._leave_out(unscorable, "held-out photographs whose masks taught the lesion probe")
        for role in ("test", "validation"):
            seen.refuse(self.table[self._is(role)], self.photographs, same_patients, role)

        if not self._is("validation").any():
            train = self.table[self._is("train")]
            by_photograph, by_patient = seen.knows(train, self.photographs, same_patients)
            known = by_photograph | by_patient | taught[train.index]
            held = self._for_validation(train.index.to_numpy(), known, config)
            self.table.loc[held, "split"] = "validation"
        if self._is("train").sum() < 2 or not self._is("validation").any():
            raise ValueError(
                "Training needs two photographs, and validation needs another patient's, which no "
                f"earlier run has trained on. {self.data.name} has too few. {' '.join(self.notes)}"
            )

    def _for_validation(self, rows: np.ndarray, known: np.ndarray, config: Config) -> np.ndarray:
        """A share of each grade among the training `rows`, in groups of which none is `known`."""
        grades, groups = self.data.grades()[rows], self.groups[rows]
        share, free = config.settings.validation_fraction, ~np.isin(groups, groups[known])
        if not free.any():
            return rows[:0]
        held = hold_out(grades, groups, share, config.seed)
        if (held & ~free).any():
            held = np.zeros_like(free)
            held[free] = hold_out(grades[free], groups[free], share / free.mean(), config.seed)
        if not held.any():  # each grade has only one group, so one grade must do without
            held = groups == np.random.default_rng(config.seed).choice(groups[free])
        return rows[held]

    def _is(self, *splits: str) -> np.ndarray:
        return self.table["split"].isin(splits).to_numpy()

    def _leave_out(self, rows: np.ndarray, what: str) -> None:
        self.table = self.table[~rows].copy()
        if rows.any():
            self.notes.append(f"Left out, so that no score is flattered: {what} ({rows.sum()}).")


def has_a_trained_probe(settings: Settings) -> bool:
    is_trained = settings.weights != "random" and settings.encoder not in TINY
    return settings.pooling == "lesions" and is_trained


def taught_the_probe(settings: Settings, photographs: Photographs) -> np.ndarray:
    """Which photographs the run's lesion probe has learned from."""
    if not has_a_trained_probe(settings):
        return np.zeros(len(photographs), bool)
    # IDRiD published these photographs twice, with different compression, so the limit is wider.
    return are_among(np.load(lesion_probe.SIGNATURES), photographs.signatures, within=2.0)
