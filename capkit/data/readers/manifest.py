"""Every source becomes one DataFrame of text, and `checked` turns that into graded photographs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from capkit.data.readers.text import folded, patient_key, split_named
from capkit.data.scales import BROKEN, Scale, is_ungraded, own_numbers, scale_of
from capkit.utils.messages import some_of

# For each task: its column among the rows, what a message calls it, and the keyword for its scale.
TASKS = {"dr": ("grade", "grade", "grades"), "dme": ("dme", "DME grade", "dme_grades")}
IS_BROKEN = "is a formula that failed or was never calculated. Fix it in a spreadsheet, and save."

Row = dict[Any, Any]


@dataclass
class Manifest:
    """What a reader found. `load` refuses its faults and absent files, and `audit` lists them."""

    table: pd.DataFrame  # path and grades, and split and patient where they were given
    grade_names: dict[str, tuple[str, ...]]
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # of rows that are not in the table
    absent: list[str] = field(default_factory=list)  # of rows whose file is lost or unreadable
    advice: str = ""  # the fix, if most files are absent
    patients_guessed: bool = False
    folds: int | None = None  # where the papers cross-validate


def checked(
    rows: pd.DataFrame,
    orders: Mapping[str, Sequence[object] | None],
    ungraded: Sequence[object] = (),
) -> Manifest:
    """Put each row's grades on their task's scale, which is in `orders` or else is found.

    `rows` has the columns image, path and grade, and maybe dme, split, patient, and what
    `Finder.locate` adds. Its index names each row for a message.
    """
    manifest, scales = Manifest(pd.DataFrame(), {}), {}
    for task, order in orders.items():
        texts = rows[TASKS[task][0]]
        blanks = {text for text in set(texts) if is_ungraded(text, ungraded)}
        # On a scale that the user wrote out, even "-" or "unknown" may be a grade.
        blank = texts.isin(blanks - scale_of(filter(is_ungraded, blanks), order).places.keys())
        scales[task] = scale_of(texts[~blank], order)
        manifest.grade_names[task] = scales[task].names
        if "" not in ungraded:
            manifest.faults += _lost_grade(texts, scales[task])
        if blank.any():
            what = "ungraded" if task == "dr" else "without a DME grade (dme=False keeps them)"
            names = rows.loc[blank.to_numpy(), "image"]
            which = some_of([repr(name) for name in names])
            manifest.notes.append(f"Rows left out as {what}: {len(names)}, for {which}.")
        rows = rows[~blank.to_numpy()]

    numbers = {task: own_numbers(scale.names) for task, scale in scales.items()}
    kept: dict[str, Row] = {}  # by path
    for place, row in zip(rows.index, rows.to_dict("records"), strict=True):
        problems = list(_problems(row, scales))
        if not problems:
            clean = {"place": place, "image": row["image"], "path": row["path"]}
            clean |= {"split": split_named(row["split"])} if "split" in row else {}
            for task, scale in scales.items():
                clean[task] = numbers[task][scale.places[row[TASKS[task][0]]]]
            clean["patient"] = "" if is_ungraded(row.get("patient", "")) else row["patient"]
            first = kept.setdefault(row["path"], clean)
            problems = list(_disagreements(clean, first))
            if row.get("absent") and first is clean:
                manifest.absent.append(f"{place}: {row['absent']}")
        manifest.faults += [f"{place}: {problem}" for problem in problems]
    manifest.faults = list(dict.fromkeys(manifest.faults))  # once a folder, and not once a file

    table = pd.DataFrame(kept.values(), columns=None if kept else ["path", "patient", *scales])
    unnamed = int((table["patient"] == "").sum())
    unused = ["place", "image", *(["patient"] if unnamed == len(table) else [])]
    manifest.table = table.drop(columns=unused, errors="ignore")
    if 0 < unnamed < len(table):
        manifest.notes.append(f"Photographs without a patient, each taken as its own: {unnamed}.")
    if len(kept) < len(rows) and not manifest.faults:
        manifest.notes.append(f"Rows that repeat another, counted once: {len(rows) - len(kept)}.")
    if len(manifest.absent) > len(kept) / 2:
        manifest.advice = (
            "Most of the photographs are not where the table says. Name their folder with "
            "images=, or correct the folder or suffix in their names."
        )
    return manifest


def _lost_grade(texts: pd.Series, scale: Scale) -> list[str]:
    """pandas reads the grade "None" as a missing value, which would lose every healthy eye."""
    mildest = scale.names[0] if scale.places else "None"
    is_a_word = not any(map(str.isdecimal, mildest))
    if not (texts == "").any() or 0 in scale.places.values() or not is_a_word:
        return []
    return [
        f"{texts.index[texts == ''][0]}, and {(texts == '').sum() - 1} more: the grade is empty, "
        f"and no row has the mildest, {mildest!r}. pandas reads the word None as empty, unless "
        "read_csv has keep_default_na=False. If these rows are really ungraded, pass ungraded=['']."
    ]


def _problems(row: Row, scales: Mapping[str, Scale]) -> Iterator[str]:
    if "split" in row and not split_named(row["split"]):
        yield (
            f"the split {row['split']!r} is not train, validation or test. "
            "Correct it, or pass split=False to have a split made."
        )
    for task, scale in scales.items():
        column, what, keyword = TASKS[task]
        if BROKEN.fullmatch(row[column]):
            yield f"the {what} {row[column]!r} {IS_BROKEN}"
        elif row[column] not in scale.places:
            why = f"is not on the scale {some_of(scale.names)}"
            yield (
                f"the {what} {row[column]!r} {why if scale.places else 'has no known order'}. "
                f"Correct it, list all grades in {keyword}=, mildest first, "
                "or list it in ungraded=."
            )
    if BROKEN.fullmatch(row.get("patient", "")):
        yield f"the patient {row['patient']!r} {IS_BROKEN}"
    if row.get("fault"):
        yield row["fault"]


def _disagreements(row: Row, first: Row) -> Iterator[str]:
    """How a row differs from the first one for the same file."""
    if row is first:
        return
    names = [one["image"].replace("\\", "/") for one in (row, first)]
    if len({folded(os.path.basename(os.path.dirname(name))) for name in names} - {"", "."}) > 1:
        yield f"{row['image']!r} and {first['image']!r} lead to one file. Put each in its folder."
        return
    words = {"split": "split", "dr": "grade", "dme": "DME grade", "patient": "patient"}
    for column, what in words.items():
        if patient_key(row.get(column)) != patient_key(first.get(column)):
            yield f"{row['image']!r} has another {what} in {first['place']}. Keep one of the rows."
