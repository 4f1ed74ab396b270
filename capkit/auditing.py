"""An audit of a data set, as tables, as text and as a picture."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from capkit.data.catalogue import load, read
from capkit.data.dataset import Dataset
from capkit.data.findings import findings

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
    """Each table has the rows of `data.table` with that finding. `print` names every file."""

    data: Dataset
    faults: Sequence[str]  # rows that could not be read, and so are not in `data`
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
        """Whether every row and file can be read. Duplicates and leaks do not stop a run."""
        return not (self.faults or len(self.missing) or len(self.unreadable))

    def __str__(self) -> str:
        return "\n".join(self._report(None))

    def __repr__(self) -> str:
        return "\n".join(self._report(LINES_IN_A_NOTEBOOK))

    def _ipython_display_(self) -> None:
        from IPython.display import display

        from capkit.plots import audit

        print(repr(self))
        display(audit(self))

    def _report(self, most: int | None) -> Iterator[str]:
        yield repr(self.data)
        yield from (f"\n{self.data.counts(task).to_string()}" for task in self.data.tasks)
        root = os.path.commonpath(
            [Path(path).absolute().parent for path in self.data.table["path"]]
        )
        yield "" if most else f"\nFiles are named from {root}"
        sections = {"Faulty rows": list(self.faults)}
        sections |= {
            title: self._lines(getattr(self, kind), root) for kind, title in HEADINGS.items()
        }
        for title, lines in sections.items():
            yield f"{title}: {len(lines)}"
            yield from (f"  {line}" for line in lines[:most])
            if most and len(lines) > most:
                yield f"  … and {len(lines) - most} more, which print() shows"

    def _lines(self, rows: pd.DataFrame, root: str) -> list[str]:
        """A line for each file, or for each group of them."""
        lines: dict[object, list[str]] = {}
        for number, row in enumerate(rows.to_dict("records")):
            facts = ", ".join([row["split"], *(f"{task} {row[task]}" for task in self.data.tasks)])
            text = row.get("reason") or f"{os.path.relpath(row['path'], root)} ({facts})"
            lines.setdefault(row.get("group", row.get("patient", number)), []).append(text)
        if "patient" in rows:
            return [f"{patient}: {', '.join(texts)}" for patient, texts in lines.items()]
        return [" = ".join(texts) for texts in lines.values()]


def audit(data: Dataset | str | Path = "simulated", **settings: Any) -> Audit:
    """Look for missing, unreadable, dark and duplicated photographs, conflicts and leaks.

    It takes a data set, or what `load` takes. Rows that `load` would refuse are reported.
    """
    faults: list[str] = []
    if isinstance(data, Dataset):
        if settings:
            raise ValueError(f"{', '.join(settings)} can be given only with a name or a path.")
    elif settings.keys() & {"test", "merge"}:
        data = load(data, **settings)
    else:
        data, faults = read(data, lenient=True, **settings)
    return Audit(data, faults, **findings(data))
