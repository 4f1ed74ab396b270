"""The manifest that every reader makes: photographs on disk with their grades, and every fault."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from capkit.data.readers.columns import split_in_cell
from capkit.data.readers.files import Finder, unpacking_advice
from capkit.data.readers.pictures import why_unread
from capkit.data.readers.tables import Table
from capkit.data.readers.text import folded, split_named, whole_number
from capkit.data.scales import BROKEN, Scale, is_ungraded
from capkit.utils.messages import some_of

SCALE_KEYWORDS = {"dr": "grades", "dme": "dme_grades"}
IS_BROKEN = "is a formula that failed or was never calculated. Mend it in a spreadsheet, and save."

ScaleReader = Callable[[Sequence[str]], Scale]


@dataclass
class Entry:
    """One row of a table, or one file in a grade's folder."""

    place: str
    name: str
    where: Finder | Path  # where to look for `name`, or the file itself
    grades: dict[str, str]
    split: str | None = None
    patient: str = ""
    of_split: str = ""  # the split that its whole table is for, whose folder holds the file


@dataclass
class Manifest:
    """What a reader found. `load` refuses one that has faults; `audit` reports them."""

    table: pd.DataFrame  # path and grades, and split and patient where they were given
    grade_names: dict[str, tuple[str, ...]]
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)  # a message for each absent path
    left_out: dict[str, int] = field(default_factory=dict)  # rows without a grade, by task
    folds: int | None = None  # where the papers cross-validate
    unread: list[str] = field(default_factory=list)  # a message for each file in another format
    written: dict[str, str] = field(default_factory=dict)  # each path as its row has it
    advice: str = ""  # the fix, if most photographs are missing
    unordered: bool = False  # the user gave no scale, so it was found from the grades

    def scale_notes(self) -> list[str]:
        notes = []
        for task, names in self.grade_names.items():
            levels = [name if name == str(g) else f"{g} = {name}" for g, name in enumerate(names)]
            notes.append(f"Scale of {task}: {', '.join(levels)}.")
        return notes


def entries_of(table: Table, finder: Finder, split: str | None = None) -> list[Entry]:
    finder.expect(row["image"] for row in table.rows.values())
    entries = []
    for place, row in table.rows.items():
        grades = {"dr": row["grade"]}
        if "dme" in row:
            grades["dme"] = row["dme"]
        stated = row.get("split", split)
        if stated is not None and "split" in table.columns:
            stated = split_in_cell(table.columns["split"], stated)
        entries.append(Entry(place, row["image"], finder, grades, stated, row.get("patient", "")))
    return entries


def manifest_of(
    entries: Sequence[Entry],
    readers: Mapping[str, ScaleReader],
    faults: Iterable[str] = (),
    ungraded: Sequence[object] = (),
) -> Manifest:
    """Place each entry's grades on its task's scale, and find its photograph."""
    scales, blanks = {}, {}
    for task, reader in readers.items():
        texts = [entry.grades[task] for entry in entries]
        doubtful = {text for text in set(texts) if is_ungraded(text, ungraded)}
        # On a scale that the user wrote out, even "-" or "unknown" may be a grade.
        words = [text for text in doubtful if is_ungraded(text)]
        blanks[task] = doubtful - reader(words).grades.keys()
        scales[task] = reader([text for text in texts if text not in blanks[task]])
    grade_names = {task: scale.names for task, scale in scales.items()}
    manifest = Manifest(pd.DataFrame(columns=["path", *scales]), grade_names, faults=list(faults))

    rows: dict[str, tuple[Entry, dict[str, object]]] = {}  # by path
    left_out: dict[str, list[str]] = {task: [] for task in scales}
    repeated = 0
    for entry in entries:
        if lacking := [task for task in scales if entry.grades[task] in blanks[task]]:
            left_out[lacking[0]].append(entry.name)
            continue
        row, problems = _row(entry, scales)
        try:
            path = _path(entry, manifest)
        except ValueError as error:
            problems.append(str(error))
        if not problems:
            if path in rows:
                repeated += 1
                problems = _disagreements(entry, row, *rows[path])
            else:
                rows[path] = (entry, row)
        manifest.faults += [f"{entry.place}: {problem}" for problem in problems]

    if rows:
        manifest.table = pd.DataFrame([{"path": path} | row for path, (_, row) in rows.items()])
    manifest.written = {path: entry.name for path, (entry, _) in rows.items()}
    if len(manifest.missing) > len(rows) / 2:
        where = next(entry.where for entry in entries if isinstance(entry.where, Finder))
        manifest.advice = unpacking_advice(where.folder)
    if "patient" in manifest.table:
        unnamed = int((manifest.table["patient"] == "").sum())
        if unnamed == len(rows):
            del manifest.table["patient"]
        elif unnamed:
            manifest.notes.append(
                f"Photographs without a patient, each taken as one of its own: {unnamed}."
            )
    for task, names in left_out.items():
        if names:
            manifest.left_out[task] = len(names)
            what = "ungraded" if task == "dr" else "without a DME grade"
            manifest.notes.append(f"Rows left out as {what}: {len(names)} ({some_of(names)}).")
    if repeated:
        manifest.notes.append(f"Rows that repeat another, counted once: {repeated}.")
    return manifest


def _disagreements(
    entry: Entry, row: dict[str, object], first: Entry, first_row: dict[str, object]
) -> list[str]:
    """How two rows for one photograph differ."""
    folders = {folded(os.path.dirname(one.name.replace("\\", "/"))) for one in (entry, first)}
    if len({os.path.basename(folder) for folder in folders} - {"", "."}) > 1:
        return [f"{entry.name!r} and {first.name!r} lead to one file. Put each in its folder."]
    problems = []
    for column in row:
        if row[column] != first_row[column]:
            what = "grade" if column == "dr" else column
            problems.append(
                f"{entry.name!r} has another {what} in {first.place}. Keep one of the two rows."
            )
    return problems


def _row(entry: Entry, scales: Mapping[str, Scale]) -> tuple[dict[str, object], list[str]]:
    row: dict[str, object] = {}
    problems = []
    if entry.split is not None:
        row["split"] = split_named(entry.split)
        if row["split"] is None:
            problems.append(
                f"the split {entry.split!r} is not train, validation or test. "
                "Correct it, or pass split=False to have a split made."
            )
    for task, scale in scales.items():
        text = entry.grades[task]
        row[task] = scale.grades.get(text)
        if row[task] is None:
            what = "grade" if task == "dr" else "DME grade"
            if BROKEN.fullmatch(text):
                problems.append(f"the {what} {text!r} {IS_BROKEN}")
                continue
            if scale.grades:
                why = f"is not on the scale {some_of(scale.names)}"
            else:
                why = "has no known order"
            problems.append(
                f"the {what} {text!r} {why}. "
                f"Correct it, list all grades in {SCALE_KEYWORDS[task]}=, mildest first, "
                "or list it in ungraded=."
            )
    if BROKEN.fullmatch(entry.patient):
        problems.append(f"the patient {entry.patient!r} {IS_BROKEN}")
    # "P7" and "p7" are one patient, and so are "007" and "7".
    number = whole_number(entry.patient)
    patient = folded(entry.patient) if number is None else str(number)
    row["patient"] = "" if is_ungraded(patient) else patient
    return row, problems


def _path(entry: Entry, manifest: Manifest) -> str:
    """The entry's photograph, or where it should have been."""
    finder = entry.where
    if isinstance(finder, Path):
        found: Path | None = finder
    elif not entry.name:
        raise ValueError("a grade without an image name. Fill in the name, or delete the row.")
    else:
        split = entry.of_split or entry.split or ""
        found = finder.find(entry.name, entry.patient, split, bound=bool(entry.of_split))
    if found:
        if why := why_unread(found.name):
            manifest.unread.append(f"{entry.place}: {found.name!r} cannot be read. {why}.")
        return str(found)
    assert isinstance(finder, Finder)
    split_folder = "" if os.path.dirname(entry.name) else entry.of_split  # splits reuse names
    path, searched = str(finder.folder / split_folder / entry.name), ""
    if finder.searches_for(entry.name):
        searched = f" in or below {finder.folder}"
        if namesake := finder.namesake(entry.name):
            searched += f" ({str(namesake.relative_to(finder.folder))!r} is another file)"
    manifest.missing[path] = (
        f"{entry.place}: no photograph {entry.name!r}{searched}. "
        "Put it there, correct the name, or delete the row."
    )
    return path
