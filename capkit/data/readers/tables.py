"""A label table, be it a file or a DataFrame, becomes rows of text with a column for each role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from capkit.data.readers.columns import FLAG, Named, find_columns, lacking
from capkit.data.readers.sheets import no_header, read_cells
from capkit.data.readers.text import cell_text, column_texts, plain, split_within

FRAME_NAME = "table"  # a DataFrame has no name of its own
FOOTERS = ("total", "totals", "grand total")
TRUTHS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass
class Table:
    rows: pd.DataFrame  # its index names each row for a message, as in "grades.csv, row 7"
    headers: dict[str, str]  # of the column that was chosen for each role
    faults: list[str] = field(default_factory=list)
    headed: bool = True
    categories: dict[str, list[str]] = field(default_factory=dict)  # of ordered Categoricals
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)  # every row and column, as they came
    footers: list[str] = field(default_factory=list)  # the rows of `cells` that are totals


def read_table(
    path: Path, named: Named, required: Sequence[str] = ("image", "grade"), sheet: str | None = None
) -> Table:
    """The columns of a CSV file or a workbook that play the roles in `named`."""
    sheets = read_cells(path, named, required, sheet)
    if len(sheets) == 1:
        return table_of(sheets.popitem()[1], named)
    if "split" not in named or not all(map(split_within, sheets)):
        raise ValueError(f"{path} has labels on the sheets {list(sheets)}. Name one with sheet=.")
    tables = {f"{path}, sheet {name}": table_of(cells, named) for name, cells in sheets.items()}
    return joined(tables, [split_within(name) or "" for name in sheets])


def read_frame(frame: pd.DataFrame, named: Named, required: Sequence[str]) -> Table:
    """The same for a DataFrame, whose index counts as a column. No row moves."""
    named = {r: n if n is None or isinstance(n, bool) else _header(n) for r, n in named.items()}
    cells = frame.set_axis([_header(label) for label in frame.columns], axis=1)
    for level, label in enumerate(frame.index.names):
        name = "index" if label is None else _header(label)
        if name not in cells:  # `set_index(drop=False)` leaves the column too
            cells[name] = frame.index.get_level_values(level)
    if {"path", "split", "dr"} <= set(cells) and not any(cells.columns.str.match(r"dr_p\d")):
        # In a `Dataset.table`, the simulated truth is no rival, and an empty patient is meant.
        truths = cells.filter(regex="^(true|spoiled)_(dr|dme)$").columns
        cells = cells.drop(columns=truths.difference(list(filter(None, named.values()))))
        if "patient" in cells:
            cells["patient"] = [text or "unknown" for text in column_texts(cells["patient"])]
    has_names = frame.index.names == [None] and frame.index.inferred_type in ("string", "mixed")
    if has_names and lacking(list(cells), named, ["image"]):
        named["image"] = named["image"] or "index"
    if lacking(list(cells), named, required):
        header = [list(cells)] if len(frame.columns) else []
        raise no_header(f"The {FRAME_NAME}", header, named, required)
    places = [f"{FRAME_NAME}, row {label!r}" for label in frame.index.tolist()]
    for position in frame.index.duplicated(False).nonzero()[0]:
        places[position] += f" (position {position})"
    cells = cells.set_axis(places)
    cells.attrs = {"place": FRAME_NAME}
    return table_of(cells, named)


def table_of(cells: pd.DataFrame, named: Named) -> Table:
    positions = find_columns(cells, named, cells.attrs["place"])
    columns = {role: cells.iloc[:, at] for role, at in positions.items()}
    headers = {role: str(column.name) for role, column in columns.items()}
    rows = pd.DataFrame({r: column_texts(c) for r, c in columns.items()}, cells.index, dtype=object)
    if flag := re.fullmatch(FLAG, plain(headers.get("split", ""))):  # such as is_test
        splits = {
            text: "test" if is_so == (flag[1] == "test") else "train"
            for text, is_so in TRUTHS.items()
        }
        rows["split"] = [splits.get(text.lower(), text) for text in rows["split"]]
    if cells.attrs.get("code page"):
        refuse_garbled(rows)

    firsts = pd.Series(column_texts(cells.iloc[:, 0]), rows.index, dtype=object)
    images = rows.get("image", firsts).str.lower().str.strip(": ")
    is_total = firsts.str.lower().str.strip(": ").isin(FOOTERS) | images.isin(FOOTERS)
    is_header = (rows == list(headers.values())).all(axis=1)
    is_footer = is_total & images.isin(["", *FOOTERS])
    rows = rows[(rows != "").any(axis=1) & ~is_header & ~is_footer]
    categories = {
        role: list(map(cell_text, column.cat.categories))
        for role, column in columns.items()
        if getattr(column.dtype, "ordered", False)
    }
    faults, headed = cells.attrs.get("faults", []), cells.attrs.get("headed", True)
    return Table(rows, headers, faults, headed, categories, cells, list(cells.index[is_footer]))


def refuse_garbled(cells: pd.DataFrame) -> None:
    """Text in another alphabet, read as Windows-1252, has words with no plain letter in them."""
    for place, row in zip(cells.index, cells.to_numpy(), strict=True):
        for text in row:
            if re.search(r"[^\0-\x7f]{3}|^[À-ÿ]+[\W_]?\d", text):
                raise ValueError(
                    f"{place}: {text!r} is garbled, because the file's encoding is neither UTF-8 "
                    "nor Windows-1252. It may be Windows-1251. Save it as CSV UTF-8."
                )


def joined(tables: Mapping[str, Table], splits: Sequence[str]) -> Table:
    """One table from several, each by its name, and each for one of the `splits`."""
    (first_name, first), *_ = tables.items()
    parts = []
    for (name, table), split in zip(tables.items(), splits, strict=True):
        if differing := sorted((table.headers.keys() ^ first.headers.keys()) - {"split"}):
            raise ValueError(
                f"Only one of {first_name} and {name} has a {differing[0]} column. "
                f"Add it to the other, or pass {differing[0]}=False."
            )
        parts.append(table.rows.assign(split=table.rows.get("split", split)))
    headers = {role: header for role, header in first.headers.items() if role != "split"}
    return Table(pd.concat(parts), headers, [f for one in tables.values() for f in one.faults])


def _header(label: object) -> str:
    return " ".join(map(cell_text, label if isinstance(label, tuple) else [label])).strip()
