"""A workbook's cells as text, the broken ones included.

calamine gives #REF! and its like as empty cells, which would pass for ungraded. So they are
retyped as text before it reads them, or, in the binary .xls, looked up afterwards.
"""

import io
import re
import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook

from capkit.data.readers.text import cell_text
from capkit.utils.messages import unknown_name

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# A pattern in a workbook's XML, and what makes that cell text.
RETYPINGS = (
    # .xlsx: a formula that a program wrote, and no spreadsheet ever calculated
    (
        rb"""<(\w+:|)c\s(?![^>]*\bt=["'][^ne])[^>]*?\b(r=["']\w+["'])[^>]*>\s*"""
        rb"<\1f\b[^>]*(?:/>|>[^<]*</\1f>)\s*(?:<\1v\s*/>|<\1v></\1v>)?\s*</\1c>",
        rb'<\1c \2 t="str"><\1v>#FORMULA!</\1v></\1c>',
    ),
    # .xlsx: an error
    (rb"""(<(?:\w+:)?c\s[^>]*\bt=)["']e["']""", rb'\1"str"'),
    # .ods: an error, as LibreOffice marks it
    (
        rb'office:value-type="\w+"(?:\s+office:[\w-]+="[^"]*")*\s+calcext:value-type="error"',
        rb'office:value-type="string"',
    ),
)


def read_sheets(path: Path, only: str | None) -> dict[str, list[list[str]]]:
    """Each sheet's rows. A cell merged down a column, such as a patient's, counts in each row."""
    sheets, merges = {}, {}
    zipped = path.read_bytes().startswith(b"PK")
    try:
        with CalamineWorkbook.from_object(_retyped(path) if zipped else path) as book:
            names = book.sheet_names
            for name in names:
                if only is None or name.lower() == str(only).lower():
                    sheet = book.get_sheet_by_name(name)
                    sheets[name] = [list(map(cell_text, row)) for row in sheet.to_python(False)]
                    merges[name] = sheet.merged_cell_ranges or ()
    except (CalamineError, BadZipFile, zlib.error) as error:
        raise ValueError(f"Cannot read the workbook {path}: {error}. Save it again.") from error
    if not sheets:
        raise unknown_name("sheet", only, names)
    if not zipped:
        _add_errors_of_xls(path, sheets)
    for name, rows in sheets.items():
        for (top, column), (bottom, _) in merges[name]:
            for cells in rows[top + 1 : bottom + 1]:
                cells[column : column + 1] = rows[top][column : column + 1]
    return sheets


def _retyped(path: Path) -> io.BytesIO:
    """A copy in memory, in which the broken cells are text."""
    copy = io.BytesIO()
    with ZipFile(path) as book, ZipFile(copy, "w") as retyped:
        for name in book.namelist():
            part = book.read(name)
            for pattern, replacement in RETYPINGS:
                part = re.sub(pattern, replacement, part)
            retyped.writestr(name, part)
    copy.seek(0)
    return copy


def _add_errors_of_xls(path: Path, sheets: dict[str, list[list[str]]]) -> None:
    import xlrd

    try:
        book = xlrd.open_workbook(path, logfile=io.StringIO(), ignore_workbook_corruption=True)
    except xlrd.XLRDError as error:
        raise ValueError(f"Cannot read the workbook {path}: {error}. Save it again.") from error
    for sheet in book.sheets():
        for texts, cells in zip(sheets.get(sheet.name, []), sheet.get_rows(), strict=False):
            for column, cell in enumerate(cells):
                if cell.ctype == xlrd.XL_CELL_ERROR:
                    texts[column] = xlrd.error_text_from_code[cell.value]
