"""Label tables as people save them: find the header, and the column for each role."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from capkit.data.columns import find_columns, is_header
from capkit.data.names import plain, unknown_name

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
SEPARATORS = ",;\t|"
MOST_BYTES = 50_000_000  # a million rows
DEEPEST_HEADER = 50
FOOTERS = ("total", "totals", "grand total")

Rows = dict[int, list[str]]  # cells by row number, without the empty rows


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]  # the header chosen for each role
    rows: dict[str, dict[str, str]]  # by place, as "file, row 7": the text under each role
    faults: list[str]


class NoHeaderError(ValueError):
    """The file is readable, but is not a table of the kind asked for."""


def read_table(
    path: Path,
    named: Mapping[str, str | bool | None],
    required: Sequence[str] = ("image", "grade"),
    sheet: str | None = None,
) -> Table:
    """The columns for the roles in `named`, which gives a header, None to look, or False to skip.

    The header is the first row with all `required` roles. Rows above it are passed over.
    """
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is over {MOST_BYTES // 10**6} MB, too large for a label table.")
    workbook = path.suffix.lower() in WORKBOOKS
    readings = _sheets(path, sheet) if workbook else dict(_separated(path))
    headers = {}
    for key, rows in readings.items():
        top = list(rows)[:DEEPEST_HEADER]
        if found := next((n for n in top if is_header(rows[n], named, required)), None):
            headers[key] = found
    if not headers:
        raise _no_header(path, readings, named, required)
    if workbook and len(headers) > 1:
        raise ValueError(f"{path} has labels on the sheets {list(headers)}. Name one with sheet=.")
    key = max(headers, key=lambda key: len(readings[key][headers[key]]))
    header = readings[key][headers[key]]
    source = f"{path}, sheet {key}" if workbook and len(readings) > 1 else str(path)
    places = find_columns(header, named, f"{source}, row {headers[key]}")
    table = Table({role: header[at] for role, at in places.items()}, {}, [])
    for number, cells in readings[key].items():
        if number <= headers[key] or cells == header:  # joined tables repeat their header
            continue
        place = f"{source}, row {number}"
        row = {role: cells[at] if at < len(cells) else "" for role, at in places.items()}
        if any(cells[len(header) :]):
            table.faults.append(
                f"{place}: more cells than the header has. Put quotes around text with {key!r}."
            )
        elif any(row.values()) and plain(next(filter(None, cells))) not in FOOTERS:
            table.rows[place] = row
    return table


def _separated(path: Path) -> Iterator[tuple[str, Rows]]:
    """The file's rows under each separator that it could have."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    failure, readable = "", False
    for separator in [mark for mark in SEPARATORS if mark in text] or ",":
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = {}
        try:
            for number, cells in enumerate(reader, 1):
                # An open quote swallows the rows below it, which would be lost without a word.
                if any(_holds_rows(cell, separator, len(cells)) for cell in cells):
                    raise csv.Error(f"a quote opened in row {number} is never closed")
                rows[number] = cells
        except csv.Error as error:
            failure = str(error)
            continue
        readable = True
        yield separator, _tidied(rows)
    if not readable:
        raise ValueError(f"Cannot read the table {path}: {failure}.")


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    below = cell.splitlines()[1:]
    return bool(below) and all(
        line.count(separator) >= max(1, width - 1) and re.search(r"\d", line)
        for line in below
        if line
    )


def _sheets(path: Path, sheet: str | None) -> dict[str, Rows]:
    try:
        book = pd.read_excel(path, None, engine="calamine", header=None, dtype=str, na_filter=False)
    except Exception as error:  # the engine's own have no common base
        raise ValueError(f"Cannot read the workbook {path}: {error}. Save it again.") from error
    chosen = [name for name in book if sheet is None or name.lower() == str(sheet).lower()]
    if not chosen:
        raise unknown_name("sheet", sheet, book)
    cells = {name: book[name].fillna("").to_numpy().tolist() for name in chosen}
    return {name: _tidied(dict(enumerate(rows, 1))) for name, rows in cells.items()}


def _tidied(rows: Rows) -> Rows:
    stripped = {
        number: [cell.strip().strip("\ufeff") for cell in row] for number, row in rows.items()
    }
    return {number: cells for number, cells in stripped.items() if any(cells)}


def _no_header(
    path: Path,
    readings: dict[str, Rows],
    named: Mapping[str, str | bool | None],
    required: Sequence[str],
) -> NoHeaderError:
    top = [cells for rows in readings.values() for cells in list(rows.values())[:DEEPEST_HEADER]]
    if not top:
        return NoHeaderError(f"{path} is empty, or is not text.")

    def lacking(cells: list[str]) -> list[str]:
        return [role for role in required if not is_header(cells, named, [role])]

    likeliest = min(
        top, key=lambda cells: (len(cells) < 2, len(lacking(cells)), -sum(map(bool, cells)))
    )
    roles = lacking(likeliest) or required
    wanted = " or ".join(repr(named[role]) if named[role] else f"the {role}" for role in roles)
    return NoHeaderError(
        f"{path} has no column for {wanted}. "
        f"Its header seems to be {[cell[:40] for cell in likeliest if cell][:20]}. "
        f"Name the column with {' and '.join(f'{role}=' for role in roles)}, or add a header row."
    )
