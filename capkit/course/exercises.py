"""Exercises that check themselves and never stop a notebook, and a clinic to practise on."""

import textwrap
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from capkit.data.dataset import Dataset
from capkit.data.photographs import prepare
from capkit.evaluation.arrays import as_floats
from capkit.utils.messages import unknown_name
from capkit.utils.storage import lessons_folder, replacing

MOST_PHOTOGRAPHS, SIDE = 300, 448
UNSOLVED = "Not solved yet. Replace the ... and run the cell again."


@dataclass(frozen=True)
class Verdict:
    """True if the answer is right. A notebook shows its message."""

    right: bool
    message: str

    def __bool__(self) -> bool:
        return self.right

    def __repr__(self) -> str:
        return self.message


def check(attempt: Callable[[], Any], expected: Any, hint: str, tolerance: float = 1e-4) -> Verdict:
    """Mark an exercise, without raising whatever the answer does.

    A refusal tells what the attempt gave, and the hint. It says nothing of the right answer.

    Parameters
    ----------
    attempt : callable
        Takes nothing and returns the answer. ``...`` means that it is not solved yet.
    expected : number or array-like
        The right answer, in the shape that the attempt must have.
    hint : str
        Shown beside a wrong answer.
    tolerance : float, default 1e-4
        The error allowed, both relative and absolute.

    Returns
    -------
    Verdict
        True if the answer is right. It shows as a message.

    Examples
    --------
    >>> from capkit.course import check
    >>> check(lambda: 2 + 2, 4, "Count.")
    Correct.
    >>> check(lambda: [1, 3], [1, 2], "Count.")
    Not yet: you got [1. 3.], of shape (2,).
    Hint: Count.
    """
    try:
        answer = attempt()
        parts = answer if isinstance(answer, list | tuple) else [answer]
        if any(part is ... for part in parts):
            return Verdict(False, UNSOLVED)
        if any(part is None for part in parts):
            return Verdict(False, "Your function returned nothing. Does it end with `return`?")
        got = as_floats(answer)
    except Exception as error:  # whatever the reader's code raises
        return Verdict(False, f"Your code raised {type(error).__name__}: {error}\nHint: {hint}")
    wanted = as_floats(expected)
    if got.shape != wanted.shape or not np.allclose(got, wanted, rtol=tolerance, atol=tolerance):
        shown = np.array2string(got, precision=3, threshold=10)
        return Verdict(False, f"Not yet: you got {shown}, of shape {got.shape}.\nHint: {hint}")
    return Verdict(True, "Correct.")


def choose(question: str, answer: Any) -> Verdict:
    """Mark a multiple-choice exercise, and say why the chosen option is right or wrong.

    Parameters
    ----------
    question : str
        The lesson's number and the question's name, such as "00/accuracy". That is the table
        ``[accuracy]`` in ``answers/00.toml`` beside capkit's lessons, which holds an explanation
        under each letter, and the right letter under ``right``.
    answer : str
        A letter. ``...`` means that it is not solved yet.

    Returns
    -------
    Verdict
        True if the answer is right. It shows as a message.

    Examples
    --------
    >>> from capkit.course import choose
    >>> choose("00/accuracy", ...)
    Not solved yet. Replace the ... and run the cell again.
    """
    questions = {
        f"{file.stem}/{name}": table
        for file in sorted(lessons_folder().glob("answers/*.toml"))
        for name, table in tomllib.loads(file.read_text(encoding="utf-8")).items()
    }
    if question not in questions:
        raise unknown_name("question", question, questions)
    reasons = questions[question]
    right, letter = reasons.pop("right"), str(answer).strip(" ().").lower()
    if answer is ...:
        return Verdict(False, UNSOLVED)
    if letter not in reasons:
        return Verdict(False, f"Answer with one of {', '.join(map(repr, reasons))}.")
    opening = "Correct." if letter == right else "Not yet."
    return Verdict(letter == right, textwrap.fill(f"{opening} {reasons[letter].strip()}", 88))


def practice_clinic(data: Dataset, folder: str | Path) -> Path:
    """Write a clinic's photographs and spreadsheet, with the faults that real ones have.

    The patients are invented. One grade is mistyped, one photograph is ungraded, one is very dark,
    and one is filed twice with different grades.

    Parameters
    ----------
    data : Dataset
        Lends up to 300 photographs from outside its test split. It needs at least 15.
    folder : str or Path
        Where to write. A table that is already there is left as it is.

    Returns
    -------
    Path
        The table, for `capkit.audit` or `capkit.load`.

    Examples
    --------
    >>> import tempfile
    >>> import capkit
    >>> from capkit.course import practice_clinic
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     practice_clinic(capkit.load("simulated", n=20), folder).name
    'grades.csv'
    """
    table = Path(folder, "grades.csv")
    if table.exists():
        return table
    photographs, task = table.with_name("photos"), data.tasks[0]
    photographs.mkdir(parents=True, exist_ok=True)
    rows = data.table[data.table["split"] != "test"]
    rows = rows.sample(frac=1, random_state=0).head(MOST_PHOTOGRAPHS)
    grades = [data.grade_names[task][grade] for grade in rows[task]]
    pixels = [prepare(path, SIDE, data.crop).pixels for path in rows["path"]]

    grades[4] += "?"  # mistyped
    grades[9] = ""  # ungraded
    pixels[14] = pixels[14] // 8  # very dark
    pixels.append(pixels[0])  # filed twice, under another grade
    grades.append(next(name for name in data.grade_names[task] if name != grades[0]))

    lines = ["Practice clinic: screening round", "", "Patient ID;Photo;Diagnosis"]
    for number, (picture, grade) in enumerate(zip(pixels, grades, strict=True), 1):
        Image.fromarray(picture).save(photographs / f"{number:04d}.JPG", quality=92)
        lines.append(f"P{(number + 1) // 2};{number};{grade}")
    with replacing(table) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8-sig")  # for Excel
    return table
