"""A CSV file or a workbook, as people save it, becomes DataFrames of text under their headers."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from capkit.data.readers.columns import Named, lacking
from capkit.data.readers.pictures import PICTURES
from capkit.data.readers.workbooks import WORKBOOKS, read_sheets

TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
MOST_BYTES = 50_000_000  # a million rows
DEEPEST_HEADER = 50
END = "end of the table"
FILE_AND_GRADE = re.compile(rf"(.+(?:{'|'.join(map(re.escape, PICTURES))}))\s+(.*)", re.IGNORECASE)

Rows = dict[int, list[str]]  # cells by row number, without the empty rows


class NoHeaderError(ValueError):
    """The file is readable, but is not a table of the kind asked for."""


def read_cells(
    path: Path, named: Named, required: Sequence[str], sheet: str | None = None
) -> dict[str, pd.DataFrame]:
    """By its name, each sheet that has the `required` columns. A CSV file is one sheet.

    The index names each row for a message. `attrs` has the header's "place", the "faults" of rows
    that were left out, and whether the text was in a "code page" and not in Unicode.
    """
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is over {MOST_BYTES // 10**6} MB, too large for a label table.")
    is_workbook, failure, code_page = path.suffix.lower() in WORKBOOKS, "", False
    if is_workbook:
        readings = {name: _numbered(rows) for name, rows in read_sheets(path, sheet).items()}
    else:
        readings, failure, code_page = csv_readings(path)

    found = {}
    for key, rows in readings.items():
        fitting = [n for n in list(rows)[:DEEPEST_HEADER] if not lacking(rows[n], named, required)]
        if fitting:
            top = max(fitting, key=lambda number: _as_a_header(rows[number]))
            source = f"{path}, sheet {key}" if is_workbook and len(readings) > 1 else str(path)
            found[key] = _frame(source, rows, top)
    if found and not is_workbook:  # the right separator gives the most columns
        found = {"": max(found.values(), key=lambda frame: frame.shape[1])}
    if not found and failure and b"\0\0" not in path.read_bytes():
        raise ValueError(f"Cannot read the table {path}: {failure}")
    if not found and not any(named.get(role) for role in required):
        bare = _unheaded(readings, required)
        found = {"": _frame(str(path), bare[0], 0)} if bare else {}
    if not found:
        tops = [list(rows.values())[:DEEPEST_HEADER] for rows in readings.values()]
        raise no_header(path, [row for top in tops for row in top], named, required)
    for frame in found.values():
        frame.attrs["code page"] = code_page
    return found


def _as_a_header(cells: list[str]) -> tuple[bool, int]:
    """A header names no picture, and has more cells than a title. pandas leaves its first blank."""
    names_a_picture = any(cell.lower().endswith(PICTURES) for cell in cells)
    return not names_a_picture, 1 + sum(map(bool, cells[1:]))


def csv_readings(path: Path) -> tuple[dict[str, Rows], str, bool]:
    """The rows under each possible separator, why one of those failed, and if it is no Unicode."""
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"])
    text, readings, failure = decoded.unicode_markup or "", {}, ""
    for separator in [mark for mark in ",;\t|" if mark in text] or [","]:
        # An open quote swallows the rows below it without a word, and with them this last line.
        lines = io.StringIO(f"{text}\n{END}", newline="")
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            failure = f"{error}; is a quote never closed?"
            continue
        swallowing = [n for n, cells in enumerate(rows, 1) if _holds_rows(cells, separator)]
        if swallowing or rows[-1] != [END]:
            failure = f"a quote opened in row {[*swallowing, len(rows)][0]} is never closed."
        else:
            readings[separator] = _numbered(rows[:-1])
    return readings, failure, not (decoded.original_encoding or "utf").startswith("utf")


def no_header(
    source: Path | str, rows: list[list[str]], named: Named, required: Sequence[str]
) -> NoHeaderError:
    if not rows or any(re.search("[\0-\b]", cell) for cells in rows for cell in cells):
        return NoHeaderError(f"{source} is empty, or is not text. Give a CSV file or a workbook.")

    def unlikeness(cells: list[str]) -> tuple[bool, int, int]:
        return len(cells) < 2, len(lacking(cells, named, required)), -sum(map(bool, cells))

    likeliest = min(rows, key=unlikeness)
    roles = lacking(likeliest, named, required) or required
    wanted = " or ".join(repr(named[role]) if named[role] else f"the {role}" for role in roles)
    return NoHeaderError(
        f"{source} has no column for {wanted}. "
        f"Its header seems to be {[cell[:40] for cell in likeliest if cell][:20]}. "
        f"Name the column with {' and '.join(f'{role}=' for role in roles)}, or add a header row."
    )


def _frame(source: str, rows: Rows, top: int) -> pd.DataFrame:
    header, body, faults = rows[top], {}, []
    for number, cells in rows.items():
        place = f"{source}, row {number}"
        if number > top and any(cells[len(header) :]):
            faults.append(f"{place}: more cells than the header has. Put quotes around its text.")
        elif number > top and cells != header:  # joined tables repeat their headers
            body[place] = (cells + [""] * len(header))[: len(header)]
    frame = pd.DataFrame(list(body.values()), list(body), pd.Index(header), dtype=object)
    frame.attrs = {"place": f"{source}, row {top}", "faults": faults, "headed": top > 0}
    return frame


def _unheaded(readings: dict[str, Rows], required: Sequence[str]) -> list[Rows]:
    """The readings that start at once with a picture file and its grade, under a header of ours."""
    found = []
    for rows in readings.values():
        parted = {0: ["image", "grade"]}
        for number, cells in rows.items():  # DDR has "1.jpg 0"
            spaced = FILE_AND_GRADE.fullmatch(cells[0]) if not any(cells[1:]) else None
            parted[number] = list(spaced.groups()) if spaced else cells
        top = list(parted.values())[1:DEEPEST_HEADER]
        fitting = [row for row in top if all(row[: len(required)]) and not any(row[2:])]
        fitting = [row for row in fitting if len(row) >= len(required)]
        if len(fitting) > len(top) / 2 and top[0][0].lower().endswith(PICTURES):
            found.append(parted | {0: parted[0][: max(map(len, fitting))]})
    return found


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a stray quote ran on to a later one: the lines inside a cell look like rows."""
    below = (cell.splitlines()[1:] for cell in cells)
    in_a_row = max(1, len(cells) - 1)
    return any(lines and all(s.count(separator) >= in_a_row for s in lines) for lines in below)


def _numbered(rows: list[list[str]]) -> Rows:
    stripped = ([cell.strip().strip("\ufeff") for cell in row] for row in rows)
    return {number: cells for number, cells in enumerate(stripped, 1) if any(cells)}
