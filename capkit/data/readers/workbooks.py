"""A workbook's cells as text, the broken ones included, which must not pass for ungraded."""

import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook, CellError

from capkit.data.readers.text import cell_text
from capkit.utils.messages import unknown_name

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# calamine gives two kinds of broken cell as empty. Each pattern finds one, and makes it text.
RETYPINGS = (
    # .xlsx: a formula that a program wrote, and no spreadsheet ever calculated
    (
        rb"""<(\w+:|)c\s(?![^>]*\bt=["'][^ne])[^>]*?\b(r=["']\w+["'])[^>]*>\s*"""
        rb"<\1f\b[^>]*(?:/>|>[^<]*</\1f>)\s*(?:<\1v\s*/>|<\1v></\1v>)?\s*</\1c>",
        rb'<\1c \2 t="str"><\1v>#FORMULA!</\1v></\1c>',
    ),
    # .ods: an error, as LibreOffice marks it
    (
        rb'office:value-type="\w+"(?:\s+office:[\w-]+="[^"]*")*\s+calcext:value-type="error"',
        rb'office:value-type="string"',
    ),
)
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merge = tuple[tuple[int, int], tuple[int, int]]  # the first and last cell, each as (row, column)


def read_sheets(path: Path, only: str | None) -> dict[str, list[list[str]]]:
    """Each sheet's rows. A cell merged down a column, such as a patient's, counts in each row."""
    sheets = {}
    try:
        ods = _ods_content(path)
        with CalamineWorkbook.from_object(_retyped(path) if is_zipfile(path) else path) as book:
            names = book.sheet_names
            for name in names:
                if only is None or name.lower() == str(only).lower():
                    sheet = book.get_sheet_by_name(name, load_merged_cells=ods is None)
                    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                    merges = sheet.merged_cell_ranges if ods is None else _ods_merges(ods, name)
                    sheets[name] = _filled_down([list(map(_text, row)) for row in cells], merges)
    except (CalamineError, BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise ValueError(f"Cannot read the workbook {path}: {error}. Save it again.") from error
    if not sheets:
        raise unknown_name("sheet", only, names)
    return sheets


def _text(cell: object) -> str:
    return cell.value if isinstance(cell, CellError) else cell_text(cell)


def _filled_down(rows: list[list[str]], merges: list[Merge]) -> list[list[str]]:
    for (top, column), (bottom, _) in merges:
        for cells in rows[top + 1 : bottom + 1]:
            cells[column : column + 1] = rows[top][column : column + 1]
    return rows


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


def _ods_content(path: Path) -> ElementTree.Element | None:
    """The XML of an OpenDocument workbook, or None for any other kind."""
    if not is_zipfile(path):
        return None
    with ZipFile(path) as book:
        is_ods = "content.xml" in book.namelist()
        return ElementTree.fromstring(book.read("content.xml")) if is_ods else None


def _ods_merges(content: ElementTree.Element, name: str) -> list[Merge]:
    """calamine does not report the merged cells of this format."""
    merges = []
    for sheet in content.iter(f"{TABLE}table"):
        if sheet.get(f"{TABLE}name") == name:
            for top, row in _numbered(list(sheet.iter(f"{TABLE}table-row")), "rows"):
                for column, cell in _numbered(list(row), "columns"):
                    if height := cell.get(f"{TABLE}number-rows-spanned"):
                        merges.append(((top, column), (top + int(height) - 1, column)))
    return merges


def _numbered(
    elements: list[ElementTree.Element], kind: str
) -> Iterator[tuple[int, ElementTree.Element]]:
    """Like `enumerate`, for rows or cells, of which one may stand for several that are alike."""
    number = 0
    for element in elements:
        yield number, element
        number += int(element.get(f"{TABLE}number-{kind}-repeated", 1))
