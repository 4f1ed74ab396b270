"""What a run's folder says of it without its network: history, predictions and scores."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from capkit.clinic import screening
from capkit.data.groups import patient_groups
from capkit.data.scales import place_of
from capkit.evaluation import fit_temperature, intervals, score
from capkit.runs import folder as files
from capkit.runs.config import Config
from capkit.runs.folder import RunFolder
from capkit.runs.predictions import answers, probability_columns
from capkit.schedule import best_epoch
from capkit.utils.messages import unknown_name
from capkit.zoo.recipes import Builder

HEADLINE_SCORES = ("qwk", "accuracy", "macro_f1", "auc_ovr")


class Graded(tuple[np.ndarray, np.ndarray]):
    """A pair of arrays, which also tells a figure the `names` of its grades."""

    names: Sequence[str]


class Results:
    """The half of `Run` that reads tables."""

    def __init__(self, folder: RunFolder, method: Builder | None) -> None:
        self._files, self.folder, self.config = folder, folder.path, folder.config()
        self._config = Config.from_json(self.config, method)
        self.grade_names: dict[str, list[str]] = self.config["data"]["grade_names"]

    def __repr__(self) -> str:
        """Names the recipe, data set, encoder, size, preset and seed."""
        config, settings = self._config, self._config.settings
        return (
            f"{config.recipe} on {self.config['data']['name']}: "
            f"{'frozen ' if settings.frozen else ''}{settings.encoder}, {settings.size} px, "
            f"preset {config.preset}, seed {config.seed}"
            f"{'' if self.finished else ' (unfinished)'}"
        )

    @property
    def finished(self) -> bool:
        """Whether training reached its last epoch. If not, the same call to `train` resumes it."""
        return self._files.has(files.SCORES)

    @property
    def history(self) -> pd.DataFrame:
        """A row for each epoch: raw loss terms, what the method monitors, and validation scores."""
        return self._files.read(files.HISTORY)

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights were kept, counted from 0."""
        history = [dict(row) for row in self.history.to_dict("records")]
        return best_epoch(history, self._config.settings.keep)

    @property
    def table(self) -> pd.DataFrame:
        """The paths and grades that this run used, with their split: train, validation or test."""
        return self._files.read(files.SPLIT).drop(columns="row")

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each validation and test image: path, split, true_dr, dr, dr_p0, dr_p1, …"""
        return self._files.read(files.PREDICTIONS)

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each (split, task) and a column for each score of `capkit.score`."""
        stored = self._files.read(files.SCORES)
        rows = {(split, task): stored[split][task] for split in stored for task in stored[split]}
        index = pd.MultiIndex.from_tuples(list(rows), names=["split", "task"])
        return pd.DataFrame(list(rows.values()), index=index, dtype=float)

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """A row for each (split, task, score): value, and low and high of a 95% interval.

        It resamples patients where they are known, and else photographs.
        """
        parts = {
            (split, task): intervals(*self.graded(split, task), patients=self._patients(split))
            for split, task in self.scores.index
        }
        return pd.concat(parts, names=["split", "task"])

    @property
    def notes(self) -> list[str]:
        """What was left out so that no score is flattered, and why a score is NaN."""
        notes = list(self.config["data"]["notes"])
        for split, task in self.scores.index:
            part, names = split_of(self.predictions, split), self.grade_names[task]
            found = score(part[f"true_{task}"], part[probability_columns(task, names)])
            notes += [f"{split}, {task}: {note}" for note in found.notes]
        return notes

    def graded(self, split: str = "test", task: str | None = None) -> Graded:
        """The true grades (n,) and the probabilities (n, C) on "test" or "validation".

        They are arrays, so grades count from 0, as `capkit.score` and the plots take them. Here
        and below, `task` is by default the run's first.
        """
        task = self._task(task)
        pair = Graded(each.copy() for each in answers(split_of(self.predictions, split), task))
        pair.names = self.grade_names[task]
        return pair

    def temperature(self, task: str | None = None) -> float:
        """The temperature that best calibrates the validation split. Above 1, it was too sure."""
        return fit_temperature(*self.graded("validation", task))

    def screening(
        self,
        grade: int | str | None = None,
        sensitivity: float = 0.9,
        *,
        prevalence: float | None = None,
        by: str = "photograph",
        task: str | None = None,
        split: str = "test",
    ) -> screening.Screening:
        """Judge the model as a screening test, which refers a case or sends it home.

        The threshold is chosen on the validation split, and the scores are those of `split`.

        Parameters
        ----------
        grade : int or str, optional
            Refer this grade and worse ones: its name, or its number on your scale. Names without
            numbers count from 0. By default the third grade, which for DR is "referable DR".
        sensitivity : float
            The share of the validation split's referable cases that the threshold must catch.
        prevalence : float, optional
            The share of referable cases among the people whom you would screen, for the predictive
            values. By default it is that of `split`, which is often far higher.
        by : {"photograph", "patient"}
            A patient is referable, and referred, if any of their photographs is.
        task : {"dr", "dme"}, optional
        split : {"test", "validation"}

        Returns
        -------
        Screening
            `.scores` has AUC, sensitivity, specificity, PPV and NPV with 95% intervals, which
            resample patients where they are known. It also has `.threshold` and `.roc`.
        """
        if by not in ("photograph", "patient"):
            raise unknown_name("value for by", by, ("photograph", "patient"))
        if by == "patient" and "patient" not in self.predictions:
            raise ValueError(
                "This run knows no patients. Train on data with a column of them, as with "
                "load(…, patient=), or screen by='photograph'."
            )
        names = self.grade_names[self._task(task)]
        if grade is None and len(names) < 3:
            raise ValueError(f"On a scale of two grades, ask for grade={names[-1]!r}.")
        place = 2 if grade is None else place_of(grade, names, lowest=1)
        choosing, scored = (
            screening.cases_of(*self.graded(part, task), self._patients(part), place, by)
            for part in ("validation", split)
        )
        return screening.screen(choosing, scored, names, place, by, sensitivity, prevalence)

    def _patients(self, split: str) -> np.ndarray:
        """Whose each held-out photograph is: the patient as first typed, or else its path."""
        part = split_of(self.predictions, split)
        names = part.get("patient", part["path"]).fillna(part["path"]).to_numpy()
        return names[patient_groups(part, np.arange(len(part)))]

    def _task(self, task: str | None) -> str:
        if task is not None and task not in self.grade_names:
            raise unknown_name("task", task, self.grade_names)
        return task or next(iter(self.grade_names))


def compare(
    runs: Iterable[Results] | Mapping[str, Results],
    split: str = "test",
    scores: Sequence[str] = HEADLINE_SCORES,
) -> pd.DataFrame:
    """Set runs side by side, in a table to read. `Run.intervals` has the numbers.

    There is a row for each run and task, named by the dict's keys or else by what the run is.
    Each of `scores`, from `capkit.score`, is given with its 95% interval as "value (low to high)".
    Runs that were scored on different photographs are refused.
    """
    runs = [runs] if isinstance(runs, Results) else runs
    named = list(runs.items()) if isinstance(runs, Mapping) else [(str(run), run) for run in runs]
    if not all(isinstance(run, Results) for _, run in named):
        raise TypeError("compare takes runs. capkit.open_run opens one from its folder.")
    index, rows = [], []
    for name, run in named:
        for wanted in scores:
            if wanted not in run.scores:
                raise unknown_name("score", wanted, run.scores.columns)
        run.graded(split)  # names a split that the run lacks
        text = {
            key: "{:z.2f} ({:z.2f} to {:z.2f})".format(*row)
            for key, row in run.intervals.iterrows()
        }
        for task in run.grade_names:
            index.append((name, task))
            rows.append([text[split, task, wanted] for wanted in scores])
    _refuse_other_photographs([run for _, run in named], split)
    return pd.DataFrame(
        rows,
        index=pd.MultiIndex.from_tuples(index, names=["run", "task"]),
        columns=pd.Index(scores, name=split),
    )


def _refuse_other_photographs(runs: Iterable[Results], split: str) -> None:
    """Photographs go by their grades and the ends of their paths, since the data may have moved."""
    found = set()
    for run in runs:
        part = split_of(run.predictions, split)
        folder = os.path.commonpath(list(part["path"].map(os.path.dirname)))
        names = [path.removeprefix(folder).replace("\\", "/") for path in part["path"]]
        for task in run.grade_names:
            rows = zip(names, answers(part, task)[0], strict=True)
            found.add((task, tuple(sorted(rows))))
    if len(found) > len(dict(found)):
        raise ValueError(
            f"These runs differ in their {split} photographs or grades, so a higher score may "
            "only mean easier images. `Run.evaluate` scores each on the same ones."
        )


def split_of(table: pd.DataFrame, split: str) -> pd.DataFrame:
    if split not in set(table["split"]):
        raise unknown_name("split", split, table["split"].unique())
    return table[table["split"] == split]
