"""A study, read from its folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from capkit.runs.folder import RunFolder
from capkit.runs.results import HEADLINE_SCORES
from capkit.studies import comparisons
from capkit.studies.folder import FAILURES, SCORES, Record, StudyFolder
from capkit.utils.messages import unknown_name

KEYS = ["data", "recipe", "seed", "fold"]
DESCRIBED = ("encoder", "size", "frozen", "epochs")  # settings that `table` always has
Names = str | Iterable[str] | None


def open_study(folder: str | Path) -> "Study":
    """Open a study, finished or not. It needs neither the data nor the weights."""
    return Study(StudyFolder(RunFolder(folder), may_be_new=False))


class Study:
    """Many runs in one table: what `study` and `open_study` return. `folder` is where they are."""

    def __init__(self, folder: StudyFolder, places: Sequence[str] | None = None) -> None:
        self._files, self.folder, self._places = folder, folder.path, places

    def __repr__(self) -> str:
        failed = ["error" in record for record in self._records()]
        return f"A study of {failed.count(False)} finished runs and {failed.count(True)} failed."

    @property
    def table(self) -> pd.DataFrame:
        """A row for each finished run, split and task: its labels, scores and settings."""
        rows = [
            record["key"] | row | record["run"] | {"folder": record["folder"]}
            for record in self._records()
            for row in record.get("rows", ())
        ]
        table = pd.DataFrame(rows, columns=None if rows else pd.Index([*KEYS, "split", "task"]))
        scores = [name for name in table if name in comparisons.SCORES]
        table["folds"] = table.get("folds")
        kinds = {"fold": "Int64", "folds": "Int64"} | dict.fromkeys(scores, float)
        return self._with_grid(table.astype(kinds))

    @property
    def failures(self) -> pd.DataFrame:
        """A row for each run whose last try failed, with its `error`."""
        rows = [r["key"] | {"error": r["error"]} for r in self._records() if "error" in r]
        table = pd.DataFrame(rows, columns=pd.Index([*KEYS, "error"]))
        return self._with_grid(table.astype({"fold": "Int64"}))

    def means(
        self, scores: str | Sequence[str] = "qwk", *, of: Names = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Each recipe's mean score, with an interval that covers both seeds and photographs.

        Validation is left out, since it chose the epoch. A patient's photographs, and copies, are
        resampled together. The test folds of one seed are pooled, and the interval is widened
        because their models share training photographs.

        Parameters
        ----------
        scores : str or list of str
            Any score in `table`, such as "qwk", "auc_ovr" or "under_grading".
        of : str or list of str, optional
            Only these recipes.
        level : float
            Of the interval.

        Returns
        -------
        DataFrame
            A row for each data set, recipe, split, task and score, with its `value`, the interval's
            `low` and `high`, and the standard `error`. Each setting of a grid has a column too.
        """
        rows, scores = self._replicates(of), _known("score", scores, comparisons.SCORES)
        return self._with_grid(comparisons.means(self.folder, rows, scores, level))

    def differences(
        self,
        against: str,
        scores: str | Sequence[str] = "qwk",
        *,
        of: Names = None,
        along: str = "recipe",
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each recipe's score less that of a baseline, paired by seed and by photograph.

        The table is as from `means`, with a column `against` for the baseline's label. With
        along="data" it compares data sets instead, such as two ways to train for the same test.
        """
        if along not in ("recipe", "data"):
            raise unknown_name("along", along, ("recipe", "data"))
        rows = self._replicates(of, along, against)
        scores = _known("score", scores, comparisons.SCORES)
        gaps = comparisons.differences(self.folder, rows, scores, level, against, along)
        return self._with_grid(gaps)

    def _records(self) -> list[Record]:
        return self._files.records(self._places)

    def _with_grid(self, table: pd.DataFrame) -> pd.DataFrame:
        """With a column after `recipe` for each setting of a grid, empty where it did not act."""
        points = {r["key"]["recipe"]: r["grid"] for r in self._records() if "grid" in r}
        names = dict.fromkeys(name for point in points.values() for name in point)
        for name in reversed(names):
            if name in table and name in DESCRIBED:
                continue
            taken = name in table or name in (*comparisons.SCORES, "device", "precision")
            values = [points.get(label, {}).get(name) for label in table["recipe"]]
            table.insert(2, f"grid_{name}" if taken else name, values)
        return table

    def _replicates(self, of: Names, along: str = "recipe", *also: str) -> pd.DataFrame:
        table, failures = self.table.query("split != 'validation'"), self.failures
        of = of if of is None else [of] if isinstance(of, str) else list(of)
        asked = [*also, *(of or ())]
        lost = failures[failures[along].isin(asked) & ~failures[along].isin(table[along])]
        if len(lost):
            raise ValueError(f"Every run of {lost[along].iloc[0]} failed: {lost['error'].iloc[0]}")
        if table.empty:
            raise ValueError("No finished run has a test split. Give the study folds, or wait.")
        known = table[along].unique().tolist()
        wanted = _known(along, known if of is None else of, known) + _known(along, also, known)
        table = table[table[along].isin(wanted)]
        rare = {record["folder"]: record.get("rare", {}) for record in self._records()}
        grades = [rare[run][task] for run, task in zip(table["folder"], table["task"], strict=True)]
        return table.assign(rare=grades)


def _known(kind: str, names: str | Iterable[str], valid: Sequence[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in valid:
            raise unknown_name(kind, name, valid)
    return listed


def report(found: Study, against: str | None) -> str:
    """A study as text, for the command line."""
    lines, table = [f"{found} Every score is in {found.folder / SCORES}"], found.table
    if len(found.failures):
        lines.append(f"The failures are in {found.folder / FAILURES}")
    if (table["split"] != "validation").any():
        lines += ["\nMeans, with 95% intervals:", _text(found.means(HEADLINE_SCORES), "z.2f")]
        against = against or table["recipe"].iloc[0]
        finished = against in set(table["recipe"])
        if finished and len(gaps := found.differences(against, HEADLINE_SCORES)):
            lines += [f"\nPaired differences from {against}:", _text(gaps, "+z.2f")]
    return "\n".join(lines)


def _text(table: pd.DataFrame, style: str) -> str:
    cells = [
        f"{value:{style}} ({low:{style}} to {high:{style}})"
        for value, low, high in table[["value", "low", "high"]].to_numpy()
    ]
    keys = ["data", "split", "task", "recipe", "runs"]
    wide = table.assign(cell=cells).pivot_table("cell", keys, "score", "first", sort=False)
    wide = wide.rename_axis(columns=None).sort_index(level=[0, 1, 2], sort_remaining=False)
    return wide.to_string()
