"""What is wrong with a data set, photograph by photograph."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import capkit
from capkit.data.cache import Photographs, surveyed
from capkit.data.catalogue import Source, load, read
from capkit.data.dataset import Dataset
from capkit.data.groups import patient_keys
from capkit.data.photographs import VERY_DARK
from capkit.data.scales import to_places
from capkit.utils.messages import memory_advice

HEADINGS = {
    "missing": "Missing files",
    "unreadable": "Unreadable files",
    "dark": "Very dark pictures",
    "uncropped": "Pictures with no retina's edge to crop to",
    "duplicates": "Groups of duplicates",
    "conflicts": "Groups of duplicates whose grades conflict",
    "leaks": "Groups of duplicates that leak across splits",
    "patient_leaks": "Patients who leak across splits",
}
LINES_IN_A_NOTEBOOK = 4


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit` found. ``print`` names every file, and a notebook adds a picture.

    Each table has the path, split and grades of the rows of ``data.table`` with that finding.

    Parameters
    ----------
    data : Dataset
        The rows that could be read.
    faults : sequence of str
        A message for each row that could not be read, and for anything else that stops training.
    missing : pandas.DataFrame
        Files that are not there.
    unreadable : pandas.DataFrame
        Files that cannot be decoded, each with its "reason".
    dark : pandas.DataFrame
        Pictures of which nine tenths are below 60 of 255, darkest first, with their "brightness".
    uncropped : pandas.DataFrame
        Pictures with no retina's edge to crop to, which are kept whole.
    duplicates : pandas.DataFrame
        Photographs that are there more than once. Copies share a number in "group".
    conflicts : pandas.DataFrame
        The groups of `duplicates` whose grades differ.
    leaks : pandas.DataFrame
        The groups of `duplicates` that are in more than one split.
    patient_leaks : pandas.DataFrame
        The photographs of each "patient" who is in more than one split. Where no patients are
        known it is empty, and the report says "unknown".
    """

    data: Dataset
    faults: Sequence[str]
    missing: pd.DataFrame
    unreadable: pd.DataFrame
    dark: pd.DataFrame
    uncropped: pd.DataFrame
    duplicates: pd.DataFrame
    conflicts: pd.DataFrame
    leaks: pd.DataFrame
    patient_leaks: pd.DataFrame

    @property
    def trainable(self) -> bool:
        """Whether every row and file can be read. Training gives up the rows that leak."""
        return not (self.faults or len(self.missing) or len(self.unreadable))

    def __str__(self) -> str:
        return "\n".join(self._report(None))

    def __repr__(self) -> str:
        return "\n".join(self._report(LINES_IN_A_NOTEBOOK))

    def _ipython_display_(self) -> None:
        from IPython.display import display  # which only a notebook needs

        print(repr(self))
        display(capkit.plots.audit(self))  # the package's front loads its plots on first use

    def _report(self, most: int | None) -> Iterator[str]:
        """The report's lines, with at most `most` under each heading."""
        yield repr(self.data)
        for task in self.data.tasks:
            yield f"\n{self.data.counts(task).to_string()}"
        folders = [Path(path).absolute().parent for path in self.data.table["path"]]
        root = os.path.commonpath(folders)
        yield "" if most else f"\nFiles are named from {root}"
        sections = {"Faulty rows": list(self.faults)}
        for kind, title in HEADINGS.items():
            sections[title] = self._lines(getattr(self, kind), root)
        for title, lines in sections.items():
            if title == HEADINGS["patient_leaks"] and not knows_patients(self.data):
                yield f"{title}: unknown, since no patients are known"
                continue
            yield f"{title}: {len(lines)}"
            # Thousands of lines would bury the one cause: the wrong folder.
            all_lost = title == HEADINGS["missing"] and len(lines) == len(self.data.table)
            shown = LINES_IN_A_NOTEBOOK if all_lost else most
            for line in lines[:shown]:
                yield f"  {line}"
            if shown and len(lines) > shown:
                where = ": all of them" if all_lost else ", which print() shows"
                yield f"  … and {len(lines) - shown} more{where}"

    def _lines(self, rows: pd.DataFrame, root: str) -> list[str]:
        """A line for each file, or for each group of them."""
        lines: dict[object, list[str]] = {}
        for number, row in enumerate(rows.to_dict("records")):
            scales = self.data.grade_names.items()
            grades = (f"{task} {names[to_places([row[task]], names)[0]]}" for task, names in scales)
            facts = ", ".join([row["split"], *grades])
            text = row.get("reason") or f"{os.path.relpath(row['path'], root)} ({facts})"
            lines.setdefault(row.get("group", row.get("patient", number)), []).append(text)
        if "patient" in rows:
            return [f"{patient}: {', '.join(texts)}" for patient, texts in lines.items()]
        return [" = ".join(texts) for texts in lines.values()]


def audit(data: Dataset | Source = "simulated", **settings: Any) -> Audit:
    """Look for missing, unreadable, dark and duplicated photographs, conflicts and leaks.

    Rows that `load` would refuse are reported, unless `test` or `merge` is given.
    `data` is a data set, or any source and keywords that `load` takes. Print the result to name
    every file.
    """
    faults: list[str] = []
    with memory_advice(doing="auditing"):
        if isinstance(data, Dataset):
            if settings:
                raise ValueError(f"{', '.join(settings)} can be given only with a name or a path.")
        elif settings.keys() & {"test", "merge"}:
            data = load(data, **settings)
        else:
            data, faults = read(data, lenient=True, **settings)
        photographs = surveyed(data.table["path"], crop=data.crop)
        faults += filter(None, [photographs.objection()])
        return Audit(data, faults, **_findings(data, photographs))


def knows_patients(data: Dataset) -> bool:
    return bool(patient_keys(data.table).notna().any())


def _findings(data: Dataset, photographs: Photographs) -> dict[str, pd.DataFrame]:
    """For each kind of finding, the rows of `data.table` that have it. Copies share a `group`."""
    table = data.table.reset_index(drop=True)
    rows = table[["path", "split", *data.tasks]]
    summaries = pd.DataFrame(map(vars, photographs.summaries))
    absent = ~table["path"].map(os.path.lexists)
    unreadable = (summaries["fault"] != "") & ~absent
    dark = summaries["brightness"] < VERY_DARK

    copies = rows.assign(group=photographs.groups)
    copies = copies[copies.duplicated("group", keep=False)].sort_values("group", kind="stable")
    copies["group"] = pd.factorize(copies["group"])[0]
    differs = copies.groupby("group")[["split", *data.tasks]].transform("nunique") > 1

    keys = patient_keys(table).mask(table.get("namesake", pd.Series(False, table.index)))
    splits_of_patient = table["split"].groupby(keys).transform("nunique")
    straddling = keys[splits_of_patient > 1].sort_values(kind="stable")
    return {
        "missing": rows[absent],
        "unreadable": rows.assign(reason=summaries["fault"])[unreadable],
        "dark": rows.assign(brightness=summaries["brightness"])[dark].sort_values("brightness"),
        "uncropped": rows[summaries["whole_frame"]],
        "duplicates": copies,
        "conflicts": copies[differs[list(data.tasks)].any(axis=1)],
        "leaks": copies[differs["split"]],
        "patient_leaks": rows.assign(patient=table.get("patient", "")).loc[straddling.index],
    }
