"""A workbook's cells as text, the broken ones included."""

import io
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from capkit.utils.messages import unknown_name

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
UNCALCULATED = "#FORMULA!"  # written by a program, and never opened in a spreadsheet

Broken = Iterator[tuple[str, int, int, str]]  # sheet, row and column from 0, and what it shows


def read_sheets(path: Path, only: str | None) -> dict[str, list[list[str]]]:
    """Each sheet's rows. A cell merged down a column, such as a patient's, counts in each row."""
    sheets, merges = {}, {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            for name in names:
                if only is None or name.lower() == str(only).lower():
                    sheet = book.get_sheet_by_name(name)
                    sheets[name] = [list(map(cell_text, row)) for row in sheet.to_python(False)]
                    merges[name] = sheet.merged_cell_ranges or ()
    except CalamineError as error:
        raise ValueError(f"Cannot read the workbook {path}: {error}. Save it again.") from error
    if not sheets:
        raise unknown_name("sheet", only, names)
    # calamine gives #REF! and its like as empty cells, which would pass for ungraded.
    broken = {".xls": _broken_in_xls, ".ods": _broken_in_ods}.get(path.suffix.lower())
    for name, row, column, text in (broken or _broken_in_xlsx)(path):
        for cells in sheets.get(name, [])[row : row + 1]:
            cells += [""] * (column + 1 - len(cells))
            cells[column] = text
    for name, rows in sheets.items():
        for (top, column), (bottom, _) in merges[name]:
            for cells in rows[top + 1 : bottom + 1]:
                cells[column : column + 1] = rows[top][column : column + 1]
    return sheets


def cell_text(cell: object) -> str:
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def _attribute(element: ElementTree.Element, name: str, default: str = "") -> str:
    """In whichever namespace."""
    return next((text for key, text in element.items() if key.endswith(f"}}{name}")), default)


def _broken_in_xlsx(path: Path) -> Broken:
    with ZipFile(path) as book:
        parts = {name.lower().replace("\\", "/"): name for name in book.namelist()}
        links = ElementTree.fromstring(book.read(parts["xl/_rels/workbook.xml.rels"]))
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        for sheet in ElementTree.fromstring(book.read(parts["xl/workbook.xml"])).iterfind(
            "{*}sheets/{*}sheet"
        ):
            target = posixpath.join("xl", targets[_attribute(sheet, "id")]).lstrip("/").lower()
            if target not in parts:
                continue
            for _, cell in ElementTree.iterparse(book.open(parts[target])):
                if cell.tag.endswith("}row"):
                    cell.clear()
                if not cell.tag.endswith("}c"):
                    continue
                kind, value = cell.get("t", "n"), cell.findtext("{*}v")
                if kind == "e" or (kind == "n" and not value and cell.find("{*}f") is not None):
                    for letters, row in re.findall(r"([A-Z]+)(\d+)", cell.get("r", "")):
                        column = sum(26**n * (ord(x) - 64) for n, x in enumerate(letters[::-1]))
                        yield sheet.get("name", ""), int(row) - 1, column - 1, value or UNCALCULATED


def _broken_in_xls(path: Path) -> Broken:
    import xlrd

    try:
        book = xlrd.open_workbook(path, logfile=io.StringIO(), ignore_workbook_corruption=True)
    except xlrd.XLRDError as error:
        raise ValueError(f"Cannot read the workbook {path}: {error}. Save it again.") from error
    for sheet in book.sheets():
        for row, cells in enumerate(sheet.get_rows()):
            for column, cell in enumerate(cells):
                if cell.ctype == xlrd.XL_CELL_ERROR:
                    yield sheet.name, row, column, xlrd.error_text_from_code[cell.value]


def _broken_in_ods(path: Path) -> Broken:
    with ZipFile(path) as book:
        content = ElementTree.fromstring(book.read("content.xml"))
    for sheet in content.iterfind(".//{*}table"):
        row = 0
        for cells in sheet.iterfind(".//{*}table-row"):
            column = 0
            for cell in cells:
                width = int(_attribute(cell, "number-columns-repeated", "1"))
                if "error" in cell.attrib.values():  # as LibreOffice marks its type
                    for at in range(column, column + width):
                        yield _attribute(sheet, "name"), row, at, cell.findtext("{*}p") or "#REF!"
                column += width
            row += int(_attribute(cells, "number-rows-repeated", "1"))
