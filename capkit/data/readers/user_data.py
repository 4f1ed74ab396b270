"""A user's own photographs: a label table, a DataFrame, arrays, or a folder for each grade."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from capkit.data.readers import folders, npz, paths
from capkit.data.readers.columns import USUAL, Named
from capkit.data.readers.files import Finder, is_hidden, unpacking_advice
from capkit.data.readers.manifest import TASKS, Manifest, checked
from capkit.data.readers.sheets import NoHeaderError
from capkit.data.readers.tables import FRAME_NAME, Table, read_frame, read_table
from capkit.data.scales import is_ungraded, refuse_sorted, scale_of, titles
from capkit.utils.messages import summarised

Order = Sequence[object] | str | None


@dataclass(frozen=True, kw_only=True)
class Keywords:
    """Those of `load` that are for a user's own data. It explains each."""

    image: str | None = None
    grade: str | None = None
    dme: str | bool | None = None
    patient: str | bool | None = None
    split: str | bool | None = None
    sheet: str | None = None
    images: str | Path | None = None
    grades: Order = None
    dme_grades: Order = None
    ungraded: Order = None

    @property
    def named(self) -> Named:
        return {role: getattr(self, role) for role in USUAL}

    @property
    def folder(self) -> Path | None:
        return Path(str(self.images)).expanduser().absolute() if self.images else None


def read(source: Path | pd.DataFrame, asked: Keywords) -> Manifest:
    """The rows of `source`, with the split and the patients that its files and paths state."""
    table, notes = _table(source, asked)
    rows, ungraded = table.rows, as_list(asked.ungraded)
    if asked.split is False:
        rows = rows.drop(columns="split", errors="ignore")
    elif "split" not in rows:
        rows = paths.with_split(rows, notes)
    if "patient" in rows:
        unnamed = rows.index[(rows["patient"] == "") & (rows["image"] != "")]
        if len(rows) / 4 <= len(unnamed) < len(rows):
            table.faults.append(
                f"{unnamed[0]}, and {len(unnamed) - 1} more: no patient. If it is the one above, "
                "fill it down. Otherwise write 'unknown', or pass patient=False."
            )

    orders = {"dr": _order("dr", asked.grades, table, ungraded)}
    if "dme" in rows:
        orders["dme"] = _order("dme", asked.dme_grades, table, ungraded)
        written = {text for text in set(rows["dme"]) if not is_ungraded(text)}
        if orders["dme"] is None and len(written) < 2:
            notes.append(f"{table.headers['dme']!r} is not used: it has fewer than two grades.")
            del orders["dme"]
    manifest = checked(rows, orders, ungraded)

    found = {task: names for task, names in manifest.grade_names.items() if names}
    scales = [f"Scale of {task}: {', '.join(titles(names))}." for task, names in found.items()]
    manifest.notes = [*notes, *scales, *manifest.notes]
    manifest.faults[:0] = table.faults
    if manifest.advice and isinstance(source, Path):
        manifest.advice = unpacking_advice(asked.folder or source) or manifest.advice
    is_implied = "split" in manifest.table and "split" not in table.headers
    if is_implied and manifest.table["split"].nunique() == 1:
        del manifest.table["split"]  # the other tables' grades are withheld
    if asked.patient is None and "patient" not in manifest.table and len(manifest.table):
        paths.add_patients(manifest)
    return manifest


def _table(source: Path | pd.DataFrame, asked: Keywords) -> tuple[Table, list[str]]:
    """Any source's rows, each with its photograph's path, and notes on what was read."""
    if isinstance(source, pd.DataFrame):
        table = read_frame(source, asked.named, ("image", "grade"))
        table.rows = frame_finder(asked.folder).locate(table.rows)
        return table, [_columns(FRAME_NAME, table)]
    inside = [p for p in source.iterdir() if not is_hidden(p.name)] if source.is_dir() else [source]
    if len(inside) == 1 and inside[0].suffix.lower() == ".npz":
        return Table(npz.rows_in(inside[0]), {}), []
    if source.is_dir():
        return _in_folder(source, asked)
    tables = {source: read_table(source, asked.named, sheet=asked.sheet)}
    table = folders.as_one(source.parent, tables, asked.folder)
    return table, [_columns(source.name, table)]


def frame_finder(folder: Path | None = None) -> Finder:
    """The working directory may be huge, and its files strangers, so it is searched at need."""
    return Finder(folder or Path.cwd(), as_given=True, moved=bool(folder))


def _in_folder(root: Path, asked: Keywords) -> tuple[Table, list[str]]:
    """Its label table, its table for each split, or else its folder for each grade."""
    tables, refusals = folders.tables_in(root, asked.named, asked.sheet)
    faulty = [path for path, error in refusals.items() if not isinstance(error, NoHeaderError)]
    if not tables:
        reasons = list(map(str, refusals.values()))
        # The folders' names are no stand-in for a table that is faulty, or whose columns are named.
        if faulty or (refusals and any(asked.named.values())):
            raise ValueError(summarised(reasons))
        try:
            rows, notes = folders.grade_folders(root, asked.grades is not None)
        except ValueError as error:
            raise ValueError(summarised([str(error), *reasons])) from None
        return Table(rows, {}), [*notes, *(f"Not used: {reason}" for reason in reasons)]

    lists = {path: split for path in refusals if (split := folders.split_of(path, root))}
    if any(folders.split_of(path, root) for path in tables):
        for path in lists.keys() & faulty:
            raise refusals[path]  # without it, a split that the data state would be lost
    table, names = folders.as_one(root, tables, asked.folder), [p.relative_to(root) for p in tables]
    is_bare_list = len(tables) == 1 and not table.headed
    if is_bare_list and (instead := _folders_instead(root, table, asked)):
        rows, notes = instead
        return Table(rows, {}), [*notes, f"Not used: {names[0]}, which has no header."]
    if "split" not in table.rows:
        texts = {path: split for path, split in lists.items() if path.suffix in (".txt", ".csv")}
        if splits := folders.splits_from_lists(table.rows["image"], texts):
            table.rows["split"], lists = splits, {}
    unused = [f"Not used: {refusals[path]}" for path in refusals if path in faulty or path in lists]
    return table, [_columns(" and ".join(map(str, names)), table), *unused]


def _folders_instead(
    root: Path, listed: Table, asked: Keywords
) -> tuple[pd.DataFrame, list[str]] | None:
    """Without a header, nothing says that a list's second column is a grade. Folders say more."""
    rows, notes = None, list[str]()
    with suppress(ValueError):
        rows, notes = folders.grade_folders(root, asked.grades is not None)
    order = None if asked.grades is None else as_list(asked.grades)
    if rows is None or not rows["grade"].isin(scale_of(rows["grade"], order).places).all():
        return None
    both = rows.merge(listed.rows, on="path")
    are_numbers = order is None and rows["grade"].str.isdecimal().all()
    if are_numbers and any(both["grade_x"] != both["grade_y"]):
        raise ValueError(
            f"The list in {root} and the names of the folders beside it give different grades. "
            "Load the list by its path, or give the folders' names in grades=."
        )
    return rows, notes


def _columns(name: str, table: Table) -> str:
    chosen = ", ".join(f"{role}={header!r}" for role, header in table.headers.items())
    return f"Columns of {name}: {chosen if table.headed else 'a file name, and then its grade'}."


def _order(
    task: str, given: Order, table: Table, ungraded: Sequence[object]
) -> Sequence[object] | None:
    """The scale that was given, or else that of an ordered Categorical, or else none."""
    column, _, keyword = TASKS[task]
    if given is None and column not in table.categories:
        return None
    # A "-" stays, as the mildest of "-", "+" and "++".
    categories = table.categories.get(column, ())
    graded = [name for name in categories if name == "-" or not is_ungraded(name, ungraded)]
    order = graded if given is None else as_list(given)
    refuse_sorted(order, keyword, typed=given is not None)
    return order


def as_list(values: Order) -> Sequence[object]:
    """A list, also when a command line gives it as "a,b,c" or as one number."""
    if values is None:
        return ()
    return str(values).split(",") if isinstance(values, str | int | float) else list(values)
