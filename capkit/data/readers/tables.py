"""Label tables as people save them: their cells and their header."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from capkit.data.readers.columns import Named, find_columns, lacking
from capkit.data.readers.files import Finder
from capkit.data.readers.pictures import PICTURES
from capkit.data.readers.text import cell_text, plain, split_within
from capkit.data.readers.workbooks import WORKBOOKS, read_sheets
from capkit.data.scales import MOST_GRADES

TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
MOST_BYTES = 50_000_000  # a million rows
DEEPEST_HEADER = 50
FRAME_NAME = "table"  # a DataFrame has no name of its own
FOOTERS = ("total", "totals", "grand total")

SEPARATORS = ",;\t|"
END = "end of the table"
# "1.jpg 0", as DDR has it
FILE_AND_GRADE = re.compile(
    rf"(.+(?:{'|'.join(map(re.escape, PICTURES))}))(?:\s+(.*))?", re.IGNORECASE
)

Rows = dict[int, list[str]]  # cells by row number, without the empty rows


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]  # the header chosen for each role
    rows: dict[str, dict[str, str]]  # by place, as "file, row 7": the text under each role
    faults: list[str]
    orders: dict[str, list[str]] = field(default_factory=dict)  # of roles with ordered categories
    headed: bool = True


class NoHeaderError(ValueError):
    """The file is readable, but is not a table of the kind asked for."""


def read_table(
    path: Path, named: Named, required: Sequence[str] = ("image", "grade"), sheet: str | None = None
) -> Table:
    """The columns of a CSV file or a workbook that play the roles in `named`.

    The header is the first row with all `required` roles. Rows above it are passed over.
    A list of file names with their grades needs none.
    """
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is over {MOST_BYTES // 10**6} MB, too large for a label table.")
    # A reading is a workbook's sheet, or a CSV file under one of its possible separators.
    workbook = path.suffix.lower() in WORKBOOKS
    if workbook:
        sheets, failure = read_sheets(path, sheet), ""
        readings = {name: _tidied(rows) for name, rows in sheets.items()}
    else:
        readings, failure = _csv_readings(path)
    header_rows = {}
    for key, rows in readings.items():
        for number in list(rows)[:DEEPEST_HEADER]:
            if not lacking(rows[number], named, required):
                header_rows[key] = number
                break
    if failure and not header_rows and b"\0\0" not in path.read_bytes():
        raise ValueError(f"Cannot read the table {path}: {failure}")
    if not header_rows:
        if not named.get("image") and not named.get("grade") and (rows := _unheaded(readings)):
            table = _table(str(path), {0: ["image", "grade"], **rows}, 0, named, ",")
            return replace(table, headed=False)
        raise _no_header(path, readings, named, required)

    def read(key: str) -> Table:
        source = f"{path}, sheet {key}" if workbook and len(readings) > 1 else str(path)
        return _table(source, readings[key], header_rows[key], named, key)

    if not workbook or len(header_rows) == 1:
        return read(max(header_rows, key=lambda key: len(readings[key][header_rows[key]])))
    if "split" not in named or not all(map(split_within, header_rows)):
        raise ValueError(
            f"{path} has labels on the sheets {list(header_rows)}. Name one with sheet=."
        )
    tables = {f"{path}, sheet {key}": (read(key), split_within(key)) for key in header_rows}
    return joined(tables)


def joined(tables: Mapping[str, tuple[Table, str | None]]) -> Table:
    """One table from several, each by its name and with the split that it is for."""
    (first_name, (first, _)), *_ = tables.items()
    whole = Table({role: name for role, name in first.columns.items() if role != "split"}, {}, [])
    for name, (table, split) in tables.items():
        if differing := (table.columns.keys() ^ first.columns.keys()) - {"split"}:
            role = min(differing)
            raise ValueError(
                f"Only one of {first_name} and {name} has a {role} column. "
                f"Add it to the other, or pass {role}=False."
            )
        whole.rows.update({at: {"split": split or "", **row} for at, row in table.rows.items()})
        whole.faults.extend(table.faults)
    return whole


def first_cells(path: Path) -> list[str]:
    """Of each row of a text file."""
    readings, _ = _csv_readings(path)
    return [cells[0] for cells in next(iter(readings.values()), {}).values()]


def _unheaded(readings: dict[str, Rows]) -> Rows:
    """The rows of a table that starts at once with a picture file and one more cell."""
    for rows in readings.values():
        parted = {}
        for number, cells in rows.items():
            spaced = FILE_AND_GRADE.fullmatch(cells[0]) if not any(cells[1:]) else None
            parted[number] = list(spaced.groups("")) if spaced else cells
        top = list(parted.values())[:DEEPEST_HEADER]
        graded = [cells for cells in top if any(cells[1:2]) and not any(cells[2:])]
        if len(graded) > len(top) / 2 and top[0][0].lower().endswith(PICTURES):
            return parted
    return {}


def _table(source: str, rows: Rows, header_row: int, named: Named, key: str) -> Table:
    header = rows[header_row]
    body = [cells for number, cells in rows.items() if number > header_row and cells != header]

    def column(at: int) -> list[str]:
        return [cells[at] if at < len(cells) else "" for cells in body]

    positions = find_columns(header, column, named, f"{source}, row {header_row}")
    table = Table({role: header[at] for role, at in positions.items()}, {}, [])
    for number, cells in rows.items():
        place = f"{source}, row {number}"
        row = {role: cells[at] if at < len(cells) else "" for role, at in positions.items()}
        if number <= header_row or _is_header_or_footer(row, cells, table.columns):
            continue
        if any(cells[len(header) :]):
            table.faults.append(
                f"{place}: more cells than the header has. Put quotes around text with {key!r}."
            )
        elif any(row.values()):
            table.rows[place] = row
    return table


def read_frame(frame: pd.DataFrame, named: Named) -> Table:
    """The columns of a DataFrame that play the roles in `named`. Its index counts as columns."""
    if frame.columns.empty:
        raise ValueError(f"The {FRAME_NAME} is empty: it needs columns for the image and grade.")
    named = {role: _header_asked_for(name) for role, name in named.items()}
    header, columns = _frame_columns(frame)
    if _is_dataset_table(header):
        # The simulator's truth must not compete with the labels, and an empty patient is meant.
        for at, name in enumerate(header):
            if name in ("true_dr", "true_dme") and name not in named.values():
                header[at] = ""
            elif name == "patient":
                columns[at] = columns[at].astype(object).replace("", "unknown")
    named["image"] = _image_header(frame, header, named)
    if lacking(header, named, ("image", "grade")):
        raise _no_header(f"The {FRAME_NAME}", {"": {0: header}}, named, ("image", "grade"))

    def column(at: int) -> list[str]:
        numbers = pd.api.types.is_float_dtype(columns[at]) and columns[at].nunique() > MOST_GRADES
        return [""] * len(frame) if numbers else _column_texts(columns[at])

    positions = find_columns(header, column, named, FRAME_NAME)
    table = Table({role: header[at] for role, at in positions.items()}, {}, [])
    for role, at in positions.items():
        dtype = columns[at].dtype
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
            table.orders[role] = [_frame_text(category) for category in dtype.categories]
    # Other columns may hold thousands of numbers, so only the first is read: a footer starts there.
    texts = {at: _column_texts(columns[at]) for at in sorted({0, *positions.values()})}
    for number, place in enumerate(_frame_places(frame.index)):
        row = {role: texts[at][number] for role, at in positions.items()}
        cells = [text[number] for text in texts.values()]
        if any(row.values()) and not _is_header_or_footer(row, cells, table.columns):
            table.rows[place] = row
    return table


def images_in(frame: pd.DataFrame) -> list[object]:
    """The column that `read_frame` takes for the images. Names are found as `load` finds them."""
    header, columns = _frame_columns(frame)
    named = {"image": _image_header(frame, header, {"image": None})}
    try:
        (at,) = find_columns(header, lambda at: _column_texts(columns[at]), named, "").values()
    except ValueError:
        raise ValueError(f"Pass the column of photographs alone, from among {header}.") from None
    finder = Finder(Path.cwd(), as_given=True, moved=False)
    finder.expect(cell for cell in columns[at] if isinstance(cell, str))
    return [
        (isinstance(cell, str | int) and finder.find(_frame_text(cell))) or cell
        for cell in columns[at]
    ]


def _image_header(frame: pd.DataFrame, header: list[str], named: Named) -> str | bool | None:
    textual = frame.index.names == [None] and frame.index.inferred_type in ("string", "mixed")
    unnamed = named["image"] is None and lacking(header, named, ["image"])
    return "index" if textual and unnamed else named["image"]


def _frame_columns(frame: pd.DataFrame) -> tuple[list[str], list[pd.Series]]:
    """The header, and the column under each cell of it. An index without a name is "index"."""
    header = [_frame_header(label) for label in frame.columns]
    columns = [frame.iloc[:, at] for at in range(len(header))]
    for level, label in enumerate(frame.index.names):
        name = "index" if label is None else _frame_header(label)
        if name not in header:  # `set_index(drop=False)` leaves the column too
            header.append(name)
            columns.append(pd.Series(frame.index.get_level_values(level)))
    return header, columns


def _is_dataset_table(header: list[str]) -> bool:
    """Whether this is a `Dataset.table`. In a run's predictions, "dr" is not the label."""
    return {"path", "split", "dr"} <= set(header) and "dr_p0" not in header


def _frame_places(index: pd.Index) -> list[str]:
    """Each row by its index label, and by its position too where the label repeats."""
    labels = [repr(label) if isinstance(label, str) else str(label) for label in index]
    counts = Counter(labels)
    places = []
    for position, label in enumerate(labels):
        which = f" (position {position})" if counts[label] > 1 else ""
        places.append(f"{FRAME_NAME}, row {label}{which}")
    return places


def _header_asked_for(name: object) -> str | bool | None:
    return name if name is None or isinstance(name, bool) else _frame_header(name)


def _frame_header(label: object) -> str:
    levels = label if isinstance(label, tuple) else (label,)
    return " ".join(map(_frame_text, levels)).strip()


def _column_texts(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Beside a NaN, pandas would spell the category (0, 10] as (0.0, 10.0].
        texts = dict(enumerate(map(_frame_text, column.cat.categories)))
        return [texts.get(code, "") for code in column.cat.codes]
    return [_frame_text(cell) for cell in column]


def _frame_text(cell: object) -> str:
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, bytes | os.PathLike):
        return os.fsdecode(cell)
    return cell_text(cell).strip().strip("\ufeff")


def _is_header_or_footer(row: dict[str, str], cells: list[str], columns: dict[str, str]) -> bool:
    if row == columns:  # joined tables repeat their headers
        return True
    first = next(filter(None, cells), "")
    return plain(first) in FOOTERS and plain(row.get("image", "")) in ("", *FOOTERS)


def _no_header(
    source: Path | str, readings: dict[str, Rows], named: Named, required: Sequence[str]
) -> NoHeaderError:
    top = []
    for rows in readings.values():
        top += list(rows.values())[:DEEPEST_HEADER]
    if not top or any(re.search("[\0-\b]", cell) for cells in top for cell in cells):
        return NoHeaderError(f"{source} is empty, or is not text. Give a CSV file or a workbook.")

    def unlikeness(cells: list[str]) -> tuple[bool, int, int]:
        filled = [cell for cell in cells if cell]
        return len(cells) < 2, len(lacking(cells, named, required)), -len(filled)

    likeliest = min(top, key=unlikeness)
    roles = lacking(likeliest, named, required) or required
    wanted = " or ".join(repr(named[role]) if named[role] else f"the {role}" for role in roles)
    return NoHeaderError(
        f"{source} has no column for {wanted}. "
        f"Its header seems to be {[cell[:40] for cell in likeliest if cell][:20]}. "
        f"Name the column with {' and '.join(f'{role}=' for role in roles)}, or add a header row."
    )


def _csv_readings(path: Path) -> tuple[dict[str, Rows], str]:
    """The file's rows under each separator that it could have, and why one of those failed."""
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    readings, failure = {}, ""
    separators = [mark for mark in SEPARATORS if mark in text] or [","]
    for separator in separators:
        # An open quote swallows the rows below it without a word, and with them this last line.
        lines = io.StringIO(f"{text}\n{END}", newline="")
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            failure = f"{error}; is a quote never closed?"
            continue
        swallowing = [n for n, cells in enumerate(rows, 1) if _holds_rows(cells, separator)]
        if swallowing or rows[-1] != [END]:
            opened = swallowing[0] if swallowing else len(rows)
            failure = f"a quote opened in row {opened} is never closed."
        else:
            readings[separator] = _tidied(rows[:-1])
    return readings, failure


def _holds_rows(cells: list[str], separator: str) -> bool:
    """Whether a stray quote ran on to a later one: the lines inside a cell look like rows."""
    in_a_row = max(1, len(cells) - 1)
    for cell in cells:
        below = cell.splitlines()[1:]
        if below and all(line.count(separator) >= in_a_row for line in below):
            return True
    return False


def _tidied(rows: list[list[str]]) -> Rows:
    stripped = ([cell.strip().strip("\ufeff") for cell in row] for row in rows)
    return {number: cells for number, cells in enumerate(stripped, 1) if any(cells)}
