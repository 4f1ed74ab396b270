"""Label tables as people save them: find the header, and the column for each role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from capkit.data.cells import Rows, separated, sheets
from capkit.data.columns import find_columns, is_header
from capkit.data.names import plain

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
MOST_BYTES = 50_000_000  # a million rows
DEEPEST_HEADER = 50
FOOTERS = ("total", "totals", "grand total")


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
    readings, failure = (sheets(path, sheet), "") if workbook else separated(path)
    headers = {}
    for key, rows in readings.items():
        top = list(rows)[:DEEPEST_HEADER]
        if found := next((n for n in top if is_header(rows[n], named, required)), None):
            headers[key] = found
    if failure and not headers:
        raise ValueError(f"Cannot read the table {path}: {failure}")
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
        place = f"{source}, row {number}"
        row = {role: cells[at] if at < len(cells) else "" for role, at in places.items()}
        footer = plain(next(filter(None, cells))) in FOOTERS and plain(row.get("image", "")) in (
            "",
            *FOOTERS,
        )
        if number <= headers[key] or row == table.columns or footer:  # joined tables repeat headers
            continue
        if any(cells[len(header) :]):
            table.faults.append(
                f"{place}: more cells than the header has. Put quotes around text with {key!r}."
            )
        elif any(row.values()):
            table.rows[place] = row
    return table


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
