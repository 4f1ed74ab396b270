"""The stored answers, joined again to the reader's own copy of the grades, and resampled."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import FOLDS, SCALES, Job, idrid, other_clinic

from capkit.data.cache import surveyed
from capkit.data.scales import DR_GRADES, MERGES, SEVEN_GRADES
from capkit.data.splits import patient_groups
from capkit.evaluation.bootstrap import interval, resamples
from capkit.evaluation.scores import weighted_scores


class Eyes:
    """Graded photographs by name, with one set of resamples for all runs: that is the pairing."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table.set_index(table["path"].map(lambda path: Path(path).stem))
        self.weights = resamples(patient_groups(table, surveyed(table["path"]).groups))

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
    """What `train.py` stored of one run."""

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

    def answers(
        self, part: str, task: str, when: int | str = "kept"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows among `eyes(part)`, their true grades, and the probabilities."""
        known = self.eyes(part)
        rows = known.rows(self.arrays[f"{part}/photographs"])
        probabilities = np.exp(self.arrays[f"{part}/{task}/{when}"].astype(float))
        return rows, known.table[task].to_numpy(int)[rows], probabilities

    def p_t(self, task: str, epoch: int) -> pd.Series:
        """The probability given to each training eye's grade, by its row among `eyes("train")`."""
        rows, truth, p = self.answers("train", task, epoch)
        return pd.Series(p[np.arange(len(p)), truth], rows)


class Scale:
    """The records of "paper" or of "folds". A repeat that lacks a fold is not among `repeats`."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        files = {job: folder / f"{job.name}.npz" for job in SCALES[name]()}
        self.records = [Record(job, file) for job, file in files.items() if file.exists()]
        found = defaultdict(list)
        for record in self.records:
            found[record.job.arm, record.job.seed].append(record)
        whole = FOLDS if name == "folds" else 1
        self.repeats = {key: records for key, records in found.items() if len(records) == whole}
        self.arms = list(dict.fromkeys(arm for arm, _ in self.repeats))

    def of(self, arm: str, *others: str) -> list[Record]:
        """The arm's runs, in whole repeats or not, that have a partner in each of the `others`."""
        done = {record.job for record in self.records}
        own = [record for record in self.records if record.job.arm == arm]
        return [r for r in own if all(replace(r.job, arm=other) in done for other in others)]

    def seeds(self, *arms: str) -> list[int]:
        """Those that all of these arms have."""
        each = [{seed for own, seed in self.repeats if own == arm} for arm in arms]
        return sorted(set.intersection(*each))

    def scores(
        self, arm: str, seeds: list[int], part: str, task: str, score: str, when: int | str = "kept"
    ) -> np.ndarray:
        """(seeds, 1 + resamples). Folds are pooled at home, but for AUC, which ranks within one."""
        values = []
        for seed in seeds:
            records = self.repeats[arm, seed]
            weights = records[0].eyes(part).weights
            gradings = [record.answers(part, task, when) for record in records]
            if part == "home" and not score.startswith("auc"):
                gradings = [tuple(map(np.concatenate, zip(*gradings, strict=True)))]
            each = [
                weighted_scores(truth, p, p.argmax(1), weights[:, rows], [score])[score]
                for rows, truth, p in gradings
            ]
            values.append(np.nanmean(each, axis=0))
        return np.stack(values)

    def summary(self, values: np.ndarray, part: str) -> dict[str, float]:
        """As for any study: docs/evidence.md gives the interval."""
        inflation = FOLDS / (FOLDS - 1) if self.name == "folds" and part == "home" else 1
        return interval(values, inflation, 0.95) | {"repeats": len(values)}
