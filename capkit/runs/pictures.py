"""What a user hands to a model: pictures in any form, or a table that names them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor

from capkit.data.dataset import Dataset
from capkit.data.photographs import find_photographs
from capkit.data.readers.columns import find_columns
from capkit.data.readers.files import Finder
from capkit.data.readers.sheets import TABLES, read_cells
from capkit.data.readers.tables import read_frame, refuse_garbled, table_of
from capkit.data.readers.text import column_texts
from capkit.data.readers.user_data import frame_finder

PROBABILITY = r"^(dr|dme)_p-?\d+$"
Bytes = bytes | bytearray | memoryview
Picture = str | Path | Bytes | BinaryIO | Image.Image | np.ndarray | Tensor
Images: TypeAlias = Picture | Iterable[Picture] | pd.DataFrame | Dataset


def listed(images: Any, column: str | None = None) -> tuple[list[Any], pd.DataFrame]:
    """An item for each picture, and a table with a row for each: the user's own, if they gave one.

    An item is a Path, a file's bytes, a PIL image, an array, or the error that its row earns.
    """
    if isinstance(images, Dataset):
        return listed(images.table["path"])[0], images.table
    if isinstance(images, pd.DataFrame):
        return _in_frame(images, column), images
    if isinstance(images, str | os.PathLike):
        path = Path(images).expanduser()
        if path.suffix.lower() in TABLES and path.is_file():
            return _in_file(path, column)
        return listed(find_photographs(path))
    is_numeric = isinstance(images, np.ndarray) and images.dtype.kind in "buif"
    is_array = is_numeric or isinstance(images, Tensor)
    is_one = isinstance(images, Image.Image | Bytes) or hasattr(images, "read")
    items = list(map(_plain, [images] if is_one or (is_array and images.ndim != 4) else images))
    return items, pd.DataFrame(index=range(len(items)))


def names_of(items: list[Any]) -> list[str]:
    return [str(one) if isinstance(one, Path) else f"<image {n}>" for n, one in enumerate(items)]


def _plain(picture: Any) -> Any:
    if isinstance(picture, str | os.PathLike):
        return Path(picture).expanduser()
    if hasattr(picture, "read"):
        if getattr(picture, "seekable", bool)():  # one that was just written stands at its end
            picture.seek(0)
        return picture.read()
    return bytes(picture) if isinstance(picture, Bytes) else picture


@contextmanager
def _naming_our_keyword() -> Iterator[None]:
    """The table reader's messages speak of `load`'s keyword."""
    try:
        yield
    except ValueError as error:
        raise ValueError(str(error).replace("image=", "column=")) from None


def _in_frame(frame: pd.DataFrame, column: str | None) -> list[Any]:
    with _naming_our_keyword():
        table = read_frame(frame, {"image": column}, ["image"])
    cells = frame.get(table.headers["image"], ())
    if any(isinstance(cell, Image.Image | Bytes | np.ndarray) for cell in cells):
        return list(map(_plain, cells))
    return _located(table.cells, table.rows, frame_finder())


def _in_file(path: Path, column: str | None) -> tuple[list[Any], pd.DataFrame]:
    with _naming_our_keyword():
        sheets = read_cells(path, {"image": column}, ["image"]).values()
        tables = [table_of(cells, {"image": column}) for cells in sheets]
    finder = Finder(path.absolute().parent)
    if len(tables) > 1:  # a list of staff may have a column "Name" too
        tables = [t for t in tables if any(map(os.path.isfile, finder.locate(t.rows)["path"]))]
    if len(tables) != 1:
        raise ValueError(f"{path} has several sheets. Save the one with the photographs by itself.")
    (table,) = tables
    if table.faults:
        raise ValueError("\n".join(table.faults))
    if table.cells.attrs["code page"]:
        refuse_garbled(table.cells)
    cells = table.cells.drop(index=table.footers)
    own = cells.reset_index(drop=True).apply(_with_numbers)
    own.attrs = {}
    return _located(cells, table.rows, finder), own


def _with_numbers(texts: pd.Series) -> pd.Series:
    """Numbers, if the column has nothing else and that changes none, as it would 007 or 1.10."""
    written = texts[texts != ""]
    if written.empty or not written.str.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0|\.\d*[1-9])?").all():
        return texts
    numbers = pd.to_numeric(texts.mask(texts == ""))
    is_whole = not written.str.contains(".", regex=False).any()
    return numbers.astype("Int64") if is_whole and numbers.hasnans else numbers


def _located(cells: pd.DataFrame, rows: pd.DataFrame, finder: Finder) -> list[Any]:
    """A file for each row of `cells`. Its patient and split tell files of one name apart."""
    rows = rows.reindex(cells.index, fill_value="")
    with suppress(ValueError):  # they need not be known for certain
        hints = find_columns(cells, {"patient": None, "split": None}, "")
        rows = rows.assign(**{role: column_texts(cells.iloc[:, at]) for role, at in hints.items()})
    found = finder.locate(rows).to_dict("records")
    return [ValueError(row["fault"]) if row["fault"] else Path(row["path"]) for row in found]


def beside(own: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The user's table and then our columns. One of theirs whose name we use gets a prefix."""
    new = new.drop(columns="path") if "path" in own else new
    names, is_answered = {}, any(re.match(PROBABILITY, str(name)) for name in own)
    for name in own:
        if name in [*new, "warning", "error"] or re.match(PROBABILITY, str(name)):
            is_truth = name in ("dr", "dme") and not is_answered and f"true_{name}" not in own
            names[name] = f"{'true' if is_truth else 'given'}_{name}"
            while names[name] in own:
                names[name] = f"given_{names[name]}"
    own = own.rename(columns=names)
    return pd.concat([own.reset_index(drop=True), new], axis=1).set_axis(own.index)
