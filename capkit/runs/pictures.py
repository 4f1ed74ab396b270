"""What a user hands to a model: pictures in any form, or a table that names them."""

import os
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
    """Cells stay as they were typed, except that a column of plain whole numbers holds numbers."""
    with _naming_our_keyword():
        cells, *others = read_cells(path, {"image": column}, ["image"]).values()
        table = table_of(cells, {"image": column})
    if others:
        raise ValueError(f"{path} has several sheets. Save one by itself.")
    if table.faults:
        raise ValueError("\n".join(table.faults))
    if cells.attrs["code page"]:
        refuse_garbled(cells)
    cells = cells.drop(index=table.footers)
    own = cells.reset_index(drop=True)
    for at in range(own.shape[1]):
        if own.iloc[:, at].str.fullmatch(r"0|-?[1-9]\d{0,14}").all():
            own.isetitem(at, own.iloc[:, at].astype(int).to_numpy())
    own.attrs = {}
    return _located(cells, table.rows, Finder(path.absolute().parent)), own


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
    prefixes = {
        name: "true" if name in ("dr", "dme") and f"true_{name}" not in own else "given"
        for name in [*new, "warning", "error"]
    }
    own = own.rename(columns={name: f"{prefix}_{name}" for name, prefix in prefixes.items()})
    return pd.concat([own.reset_index(drop=True), new], axis=1).set_axis(own.index)
