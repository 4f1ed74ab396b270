"""A data set: a table of photographs and the scales on which they are graded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from capkit.data.scales import own_numbers, to_numbers, to_places
from capkit.utils.messages import check_number, unknown_name

SPLITS = ("train", "validation", "test")
KINDS = {"any": "to any other grade", "slip": "one grade up or down", "low": "one grade down"}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Graded photographs, with their split and their scales.

    `load` makes one for you. Make your own for a table that needs no finding or checking of files.

    Parameters
    ----------
    name : str
        What runs and studies call it.
    table : pandas.DataFrame
        A row for each photograph, with the columns "path", "split" ("train", "validation" or
        "test"), a grade for each task, and optionally "patient". A grade is the number in its
        name, so a scale named "1" to "5" runs from 1 to 5. Names without numbers count from 0.
    grade_names : mapping of str to sequence of str
        The scale of each task, such as "dr" or "dme", mildest first.
    credit : str
        Whose photographs and grades they are, and on what terms.
    crop, same_patients
        As in `load`.
    notes : sequence of str
        What was chosen or left out in loading. Printing the data set shows them.
    """

    name: str
    table: pd.DataFrame = field(repr=False)
    grade_names: Mapping[str, Sequence[str]]
    credit: str = ""
    crop: bool = True
    notes: Sequence[str] = ()
    same_patients: bool | None = None

    def __post_init__(self) -> None:
        missing = [name for name in ("path", "split", *self.tasks) if name not in self.table]
        if missing:
            raise ValueError(f"The table of {self.name} lacks the columns {', '.join(missing)}.")
        for task, names in self.grade_names.items():
            if len(names) < 2:
                raise ValueError(
                    f"{self.name} needs two or more grades of {task}, and has {list(names)}."
                )
        allowed = {task: own_numbers(names) for task, names in self.grade_names.items()}
        for column, values in {"split": SPLITS, **allowed}.items():
            wrong = self.table[~self.table[column].isin(values)]
            if len(wrong):
                raise ValueError(
                    f"In {self.name}, {column} must be one of {list(values)}, but is "
                    f"{wrong[column].iloc[0]} for {wrong['path'].iloc[0]} ({len(wrong)} such rows)."
                )

    @property
    def tasks(self) -> tuple[str, ...]:
        """What the photographs are graded for, such as ("dr", "dme")."""
        return tuple(self.grade_names)

    def grades(self, task: str | None = None) -> np.ndarray:
        """Each photograph's grade as a network needs it, counted from 0."""
        task = task or self.tasks[0]
        return to_places(self.table[task], self.grade_names[task])

    def counts(self, task: str = "dr") -> pd.DataFrame:
        """The number of photographs, with a row for each split and a column for each grade."""
        if task == "dr" and len(self.tasks) == 1:
            task = self.tasks[0]
        if task not in self.tasks:
            raise unknown_name("task", task, self.tasks)
        names, splits = self.grade_names[task], self.table["split"].to_numpy()
        counts = {
            split: np.bincount(self.grades(task)[splits == split], minlength=len(names))
            for split in SPLITS
            if split in splits
        }
        return pd.DataFrame(counts, pd.Index(list(names), name=task)).T.rename_axis("split")

    def with_wrong_labels(
        self, share: float, kind: str = "any", seed: int = 0, task: str | None = None
    ) -> "Dataset":
        """Copy the data set with some training labels made wrong, to see what a method withstands.

        Rows whose split is "test" or "validation" keep their grades. A validation split that
        training later carves out of "train" has wrong labels too, as it would in a real clinic.

        Parameters
        ----------
        share : float
            How many of each task's training labels change, from 0 to 1. With the same seed, a
            larger share keeps the mistakes of a smaller one, and adds to them.
        kind : {"any", "slip", "low"}, default "any"
            "any" moves a label to any other grade. "slip" moves it one grade up or down, and
            inwards at the ends of the scale. "low" moves it one grade down: grade 0 cannot fall,
            so `share` is then a share of the labels above 0.
        seed : int, default 0
            Draws the mistakes.
        task : str, optional
            The one task whose labels change. By default all do, each in its own rows.

        Returns
        -------
        Dataset
            The same photographs. Its table keeps the original grades in "true_dr", "true_dme"
            and so on. If it has those columns already, they stay as they are. "spoiled_dr"
            keeps the new labels, so that a row trains on those and is tested on the true ones,
            in whichever fold it falls.
        """
        check_number("share", share, 0, 1)
        check_number("seed", seed, 0, 2**32 - 1, whole=True)
        if kind not in KINDS:
            raise unknown_name("kind", kind, KINDS)
        if task is not None and task not in self.tasks:
            raise unknown_name("task", task, self.tasks)
        labels = _mislabelled(self, share, kind, seed)
        table, notes = self.table.copy(), list(self.notes)
        for name in self.tasks:
            if f"true_{name}" not in table:
                table[f"true_{name}"] = table[name]
            if task in (None, name):
                changed = (table[name] != labels[name]).sum()
                table[name] = table[f"spoiled_{name}"] = labels[name]
                notes.append(
                    f"Training labels of {name.upper()} moved {KINDS[kind]} on purpose: {changed}."
                )
        return replace(self, table=table, notes=notes)

    def __repr__(self) -> str:
        sizes = self.table["split"].value_counts()
        splits = ", ".join(f"{sizes[split]} {split}" for split in SPLITS if split in sizes)
        tasks = " and ".join(task.upper() for task in self.tasks)
        first = f"{self.name}: {splits} photographs, graded for {tasks}. {self.credit}"
        return "\n".join([first.strip(), *self.notes])


def true_where(table: pd.DataFrame, tested: ArrayLike) -> pd.DataFrame:
    """After `with_wrong_labels`: the true grade in `tested` rows, and the spoiled one elsewhere."""
    for task in [name for name in table if {f"true_{name}", f"spoiled_{name}"} <= set(table)]:
        now, true, spoiled = (table[f"{kind}{task}"] for kind in ("", "true_", "spoiled_"))
        untouched = (now == true) | (now == spoiled)  # a grade that the user has set since is meant
        table = table.assign(**{task: np.where(untouched, np.where(tested, true, spoiled), now)})
    return table


def _mislabelled(data: Dataset, share: float, kind: str, seed: int) -> dict[str, np.ndarray]:
    """Each task's grades, with `share` of the training rows wrong."""
    rng = np.random.default_rng([seed, 2 + list(KINDS).index(kind)])  # 0 and 1 draw simulated eyes
    train = np.flatnonzero(data.table["split"] == "train")
    labels = {}
    for task, names in data.grade_names.items():
        grades, top = data.grades(task), len(names) - 1
        # Every row gets its draws whatever the share, so that a larger share only adds mistakes.
        rows = rng.permutation(train)
        if kind == "any":
            wrong = (grades[rows] + rng.integers(1, top + 1, len(rows))) % (top + 1)
        elif kind == "slip":
            steps = rng.choice([-1, 1], len(rows))
            off_scale = (grades[rows] + steps < 0) | (grades[rows] + steps > top)
            wrong = grades[rows] + np.where(off_scale, -steps, steps)
        else:
            rows = rows[grades[rows] > 0]
            wrong = grades[rows] - 1
        count = round(share * len(rows))
        grades[rows[:count]] = wrong[:count]
        labels[task] = to_numbers(grades, names)
    return labels
