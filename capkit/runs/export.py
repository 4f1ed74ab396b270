"""Predictions as a file that is safe to open in a spreadsheet."""

import codecs
import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from capkit.utils.storage import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(text: str) -> str:
    """With a leading ' if a spreadsheet would take it for a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text


def check_target(out: Path) -> None:
    """Only earlier predictions may be replaced: a slip must not cost someone their labels."""
    if out.exists():
        with out.open("r+b") as file:  # on Windows, this fails at once if Excel has it open
            header = file.readline(10_000).removeprefix(codecs.BOM_UTF8).strip()
        if header and not (header.startswith(b'"path",') and header.endswith(b',"error"')):
            raise FileExistsError(f"{out} exists and is not a file of predictions. Choose another.")
    out.parent.mkdir(parents=True, exist_ok=True)


def write_predictions(
    table: pd.DataFrame, grade_names: Mapping[str, Sequence[str]], out: Path
) -> None:
    """`Run.predict`'s table, with the grades' names. `warning` and `error` are always there."""
    texts = {
        f"{task}_name": table[task].map(dict(enumerate(names)))
        for task, names in grade_names.items()
    }
    remarks = {name: table.get(name, "") for name in ("warning", "error")}
    table = table.drop(columns=list(remarks), errors="ignore").assign(**texts, **remarks)
    for column in ("path", *texts, *remarks):
        table[column] = table[column].fillna("").map(as_text)
    with replacing(out) as draft:
        # Without a byte-order mark, Excel garbles a name such as Müller.
        text = {"encoding": "utf-8-sig", "errors": "backslashreplace"}
        table.round(6).to_csv(draft, index=False, quoting=csv.QUOTE_NONNUMERIC, **text)
