"""The stored answers, joined again to the reader's own copy of the grades."""

import json
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import EXPERIMENTS, Job, idrid, jobs, other_clinic

from capkit.data.cache import surveyed
from capkit.data.groups import patient_groups
from capkit.data.scales import DR_GRADES, MERGES, SEVEN_GRADES
from capkit.evaluation.bootstrap import resamples


class Eyes:
    """Graded photographs by name, with one set of resamples for all runs: that is the pairing."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table.set_index(table["path"].map(lambda path: Path(path).stem))
        self.weights = resamples(patient_groups(table, surveyed(table["path"]).duplicates))

    def rows(self, names: np.ndarray) -> np.ndarray:
        rows = self.table.index.get_indexer(names)
        if (rows < 0).any():
            raise ValueError(f"These data lack the photograph {names[rows < 0][0]}.")
        return rows


@cache
def eyes(name: str) -> Eyes:
    """IDRiD's split "train" or "test", or "away": the other clinic, on five grades."""
    if name != "away":
        return Eyes(idrid().table.query("split == @name"))
    table = other_clinic().table
    return Eyes(table.assign(dr=np.asarray(MERGES[SEVEN_GRADES, DR_GRADES])[table["dr"]]))


class Record:
    """What `train.py` stored of one run. Its parts are "train", "home" (held out) and "away"."""

    def __init__(self, job: Job, file: Path) -> None:
        self.job, self.arrays = job, dict(np.load(file))
        self.facts = json.loads(self.arrays["facts"].item())

    @cached_property
    def history(self) -> pd.DataFrame:
        table = pd.DataFrame(self.arrays["history"].T, columns=self.arrays["columns"])
        return table.astype({"epoch": int, "warming_up": bool})

    def tasks(self, part: str) -> list[str]:
        return [task for task in ("dr", "dme") if f"{part}/{task}/kept" in self.arrays]

    def eyes(self, part: str) -> Eyes:
        if part == "home":  # a fold of the training split, or the official test split
            return eyes("test" if self.job.fold is None else "train")
        return eyes(part)

    def rows(self, part: str) -> np.ndarray:
        return self.eyes(part).rows(self.arrays[f"{part}/photographs"])

    def answers(
        self, part: str = "home", task: str = "dr", when: int | str = "kept"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The true grades (n,), the probabilities (n, C), and the resamples' weights (…, n)."""
        known, rows = self.eyes(part), self.rows(part)
        probabilities = np.exp(self.arrays[f"{part}/{task}/{when}"].astype(float))
        return known.table[task].to_numpy(int)[rows], probabilities, known.weights[:, rows]

    def p_t(self, task: str, epoch: int) -> pd.Series:
        """The probability given to each training image's grade, by its row in `eyes("train")`."""
        truth, p, _ = self.answers("train", task, epoch)
        return pd.Series(p[np.arange(len(p)), truth], self.rows("train"))


Arms = dict[tuple[str, str], list[Record]]  # by experiment and arm


def whole_arms(folder: Path) -> Arms:
    """The arms that have all of their runs. One that lacks a fold is in no table."""
    arms = {}
    for name, experiment in EXPERIMENTS.items():
        for arm in experiment.arms:
            files = {job: folder / f"{job.name}.npz" for job in jobs(name) if job.arm == arm}
            if all(file.exists() for file in files.values()):
                arms[name, arm] = [Record(job, file) for job, file in files.items()]
    return arms
