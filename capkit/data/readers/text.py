"""Names and numbers as people type them."""

import os
import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}


def plain(text: str) -> str:
    """Lower-case words and numbers with one space between: "PatientID" is "patient id"."""
    between_words = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})"
    spaced = re.sub(between_words, " ", folded(text, case=False))
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


def folded(text: str, *, case: bool = True) -> str:
    """The same for any letter case, width of letter, or way of storing an accent."""
    composed = unicodedata.normalize("NFKC", text)
    return composed.casefold() if case else composed


@lru_cache(maxsize=1024)
def split_named(text: str) -> str | None:
    return SPLIT_WORDS.get(re.sub(" ?(set|data|images)$", "", plain(text)))


def split_within(text: str) -> str | None:
    """The split of a longer name, as "b. Testing Set" or "trainLabels", if it names just one."""
    words = (re.sub("(set|data|images|labels)$", "", word) for word in plain(text).split())
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def whole_number(text: str) -> int | None:
    """The number that a cell holds, be it written 7, 007, 7.0, 7,0 or 7E+00."""
    typed = folded(text).strip().replace(",", ".")
    if not re.fullmatch(r"-?[0-9]{1,25}(\.[0-9]*)?(e[+-][0-9]{1,2})?", typed):
        return None
    value = Decimal(typed)
    return int(value) if value == int(value) else None


def patient_key(patient: object) -> str:
    """One spelling for "P7" and "p7", and for "007" and 7. It is empty if there is no patient."""
    text = cell_text(patient)
    number = whole_number(text)
    return folded(text) if number is None else str(number)


def cell_text(cell: Any) -> str:
    """A spreadsheet's 7.0 is "7", and a missing value is empty."""
    if isinstance(cell, bytes | os.PathLike):
        return os.fsdecode(cell)
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell).strip().strip("\ufeff")


def column_texts(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Beside a NaN, pandas would spell the category (0, 10] as (0.0, 10.0].
        texts = [*map(cell_text, column.cat.categories), ""]
        return [texts[code] for code in column.cat.codes]
    return list(map(cell_text, column))


def file_name(written: str) -> str:
    """Folded, and without its folders, whichever system wrote them."""
    return re.split(r"[\\/]", folded(written))[-1]


def file_stem(written: str) -> str:
    return PurePath(file_name(written)).stem
